// Small tokenizers, and the real ones where they are at hand.
#pragma once

#include "tests/support/testing.h"

namespace stretto::testing {

// Writes NAME/vocab.txt: five special tokens, and then these. Returns the folder.
std::string write_vocabulary(const TemporaryFolder& folder, const std::string& words,
                             const std::string& name = "wordpiece");
// Writes a byte-level BPE whose ids below 256 are the bytes, with a few merges and <|endoftext|>.
std::string write_byte_pairs(const TemporaryFolder& folder);

// A hub model's folder in the user's cache, or "" if it isn't there. Nothing is downloaded.
std::string cached_model(const std::string& name);

// Sets an environment variable for as long as it lives.
class Variable {
 public:
  Variable(const char* name, const std::string& value);
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable();

 private:
  const char* name_;
  std::optional<std::string> previous_;
};

// Collects what the library tells `scope().log`.
struct Notes {
  std::string text;
  Override<decltype(Scope::log)> sink{scope().log,
                                      [this](const std::string& line) { text += line + "\n"; }};
};

}  // namespace stretto::testing
