#include "tests/support/text.h"

#include <algorithm>

#include "base/files.h"
#include "data/text/utf8.h"

namespace stretto::testing {

std::string write_vocabulary(const TemporaryFolder& folder, const std::string& words,
                             const std::string& name) {
  std::string lines = "[PAD] [UNK] [CLS] [SEP] [MASK] " + words + " ";
  std::replace(lines.begin(), lines.end(), ' ', '\n');
  detail::make_folder(folder / name);
  folder.write(name + "/vocab.txt", lines);
  return folder / name;
}

std::string write_byte_pairs(const TemporaryFolder& folder) {
  std::string vocabulary = "{";
  for (char32_t byte = 0, spare = 256; byte < 256; ++byte) {
    const bool is_printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    vocabulary += formatted(
        "{}: {}, ", json_quoted(detail::to_utf8(std::u32string(1, is_printable ? byte : spare++))),
        static_cast<int>(byte));
  }
  detail::make_folder(folder / "bpe");
  folder.write(
      "bpe/vocab.json",
      vocabulary + R"("aa": 256, "ab": 257, "Ġab": 258, "aaaa": 259, "<|endoftext|>": 260})");
  folder.write("bpe/merges.txt", "#version: 0.2\na a\na b\nĠ ab\naa aa\n");
  return folder / "bpe";
}

std::string cached_model(const std::string& name) {
  const Variable offline("HF_HUB_OFFLINE", "1");
  try {
    hub::fetch(name, hub::Files::config);
    if (!contains(name, "resnet")) hub::fetch(name, hub::Files::tokenizer);
    return hub::fetch(name, hub::Files::weights);
  } catch (const FileError&) {
    return "";
  }
}

Variable::Variable(const char* name, const std::string& value) : name_(name) {
  if (const char* previous = std::getenv(name)) previous_ = previous;
  setenv(name, value.c_str(), 1);
}

Variable::~Variable() {
  if (previous_) setenv(name_, previous_->c_str(), 1);
  else unsetenv(name_);
}

}  // namespace stretto::testing
