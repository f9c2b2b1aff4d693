// The part of Jinja that chat templates use, set up as transformers sets it up: with trim_blocks,
// lstrip_blocks, loop controls and no escaping. A template comes with a model from anywhere, so it
// can reach nothing but its variables, and its time and memory are limited.
//
//   lexer.cpp     text to tokens
//   parser.cpp    tokens to a tree, refusing whatever is not supported
//   render.cpp    the tree to text
//   value.cpp     Python's values, and operators.cpp their operators
//   builtins.cpp  filters, tests, methods and functions, with strings.cpp for those on text
#pragma once

#include <ctime>
#include <map>

#include "data/chat/jinja/value.h"

namespace stretto::jinja {

struct Node;
using Variables = std::map<std::string, Value>;

// Failures throw ValueError with the template's line. Any thread may render.
class Template {
 public:
  explicit Template(std::string_view source);
  // `now` is what strftime_now prints.
  std::string render(Variables variables, const std::tm& now) const;

 private:
  std::shared_ptr<const Node> root_;
};

}  // namespace stretto::jinja
