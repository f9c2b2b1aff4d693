// The libFuzzer target. tools/fuzz runs it in a folder that is named for one of the parsers.
#include <cstdint>
#include <filesystem>

#include "base/files.h"
#include "recipes/sections.h"
#include "tests/fuzz/parsers.h"

namespace {

const stretto::testing::Parser& chosen() {
  static const stretto::testing::Parser parser = stretto::recipe::find_named(
      stretto::testing::parsers(), "parser", std::filesystem::current_path().filename());
  return parser;
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  int number = 0;
  for (const std::string& seed : chosen().seeds())
    stretto::detail::write_file("corpus/seed-" + std::to_string(number++), seed);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  accepts(chosen(), {bytes, bytes + size}, ".");
  return 0;
}
