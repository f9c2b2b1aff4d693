// Each parser that we wrote, with files to start mutating from.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace stretto::testing {

struct Parser {
  std::string name;
  std::function<std::vector<std::string>()> seeds;
  // It may use the folder for files, and may throw only a stretto::Error.
  std::function<void(const std::string& bytes, const std::string& folder)> parse;
};

std::vector<Parser> parsers();

// Under a memory limit, and with any stretto::Error caught. Returns whether there was none.
bool accepts(const Parser& parser, const std::string& bytes, const std::string& folder);

}  // namespace stretto::testing
