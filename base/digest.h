// Digests that tell files apart. They find accidents, and are no defence against forgery.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace stretto::detail {

// XXH64. Runs record these, so the algorithm must stay.
class Digest {
 public:
  Digest();
  void add(std::string_view bytes) const;
  void add_file(const std::string& path) const;
  // "xxh64:" and 16 hexadecimal digits.
  std::string text() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Of the files' bytes in order.
std::string digest_of_files(const std::vector<std::string>& paths);

}  // namespace stretto::detail
