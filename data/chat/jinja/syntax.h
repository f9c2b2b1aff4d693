// A template as tokens, and as a tree.
#pragma once

#include "data/chat/jinja/builtins.h"

namespace stretto::jinja {

struct Token {
  // A symbol is an operator, a bracket or one of {{ }} {% %}.
  enum class Kind : std::uint8_t { text, name, string, number, symbol, end };

  Kind kind;
  std::string text;
  int line;
};

struct Node {
  // Each comment lists the children.
  enum class Kind : std::uint8_t {
    literal,
    variable,
    list,         // the items
    tuple,        // the items
    dict,         // key, value, key, value...
    item,         // container, key
    slice,        // container, start, stop, step
    operation,    // left, right
    negation,     // operand
    either,       // left, right
    both,         // left, right
    conditional,  // test, if true, if false
    builtin,      // self, the arguments in the order of its parameters
    macro_call,   // the arguments
    keyword,      // value; an argument or a parameter with a name

    sequence,  // the statements
    scope,     // body; its value is what that prints
    branches,  // test, body, test, body...
    loop,      // target, items, filter, body, body if there are none
    set,       // target, value
    macro,     // the parameters, body
    leave,     // none; `break` or `continue`
  };

  Kind kind = Kind::literal;
  int line = 0;
  std::string name;  // of a variable, an operator, a macro or a keyword
  std::vector<Node> children;
  Value value;  // a literal's
  const Builtin* builtin = nullptr;
  int height = 0;
};

// The last one is `end`.
std::vector<Token> tokenize(std::string_view source);
Node parse(std::vector<Token> tokens);

[[noreturn]] void refuse_at(int line, std::string_view problem);

}  // namespace stretto::jinja
