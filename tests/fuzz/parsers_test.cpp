#include "tests/fuzz/parsers.h"

#include "recipes/yaml.h"
#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

TEST_CASE("each parser takes its seeds, and answers cut or changed ones with its own errors") {
  const TemporaryFolder folder;
  RandomStream draws(1);
  for (const Parser& parser : parsers()) {
    const std::vector<std::string> seeds = parser.seeds();
    for (const std::string& seed : seeds) {
      INFO(parser.name, ": ", seed);
      CHECK_NOTHROW(parser.parse(seed, folder.path()));
    }
    for (int i = 0; i < 60; ++i) {
      std::string bytes = seeds[i % seeds.size()];
      const int64_t place = draws.integer(0, std::ssize(bytes));
      if (i % 3 == 0) bytes.resize(place);
      else bytes[place] = static_cast<char>(draws.integer(0, 256));
      INFO(parser.name, ": ", bytes);
      CHECK_NOTHROW(accepts(parser, bytes, folder.path()));
    }
  }
}

TEST_CASE("a stray comma in a recipe is refused, and not read for ever") {
  for (const char* text : {",", ", model: mlp", "{model: mlp},\n"})
    CHECK_ERROR(recipe::parse_yaml(text, "it"), FileError, "not valid YAML");
}

}  // namespace
}  // namespace stretto::testing
