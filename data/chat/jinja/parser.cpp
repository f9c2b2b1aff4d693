// Recursive descent, with Jinja's order of operators. Every name that is called is looked up here,
// so a template that can't be rendered is refused before any work is done.
#include <algorithm>
#include <set>
#include <utility>

#include "base/format.h"
#include "data/chat/jinja/strings.h"
#include "data/chat/jinja/syntax.h"

namespace stretto::jinja {
namespace {

constexpr int kMaxHeight = 200;

using Nodes = std::vector<Node>;
using Words = std::initializer_list<std::string_view>;

// A braced list would copy each subtree.
template <class... Parts>
Nodes nodes(Parts... parts) {
  Nodes all;
  (all.push_back(std::move(parts)), ...);
  return all;
}

// The tokens, and the making of nodes at their lines.
class Cursor {
 protected:
  explicit Cursor(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  const std::string& take() { return tokens_[std::min(next_++, tokens_.size() - 1)].text; }
  bool sees(Words words, std::size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.kind == Token::Kind::name || token.kind == Token::Kind::symbol) &&
           std::ranges::count(words, token.text) > 0;
  }
  bool accept(std::string_view word) { return sees({word}) && !take().empty(); }
  void expect(std::string_view word) {
    if (!accept(word)) refuse_next(formatted("'{}'", word));
  }
  const std::string& take_name() {
    if (peek().kind != Token::Kind::name) refuse_next("a name");
    return take();
  }

  [[noreturn]] void refuse(const std::string& problem) const { refuse_at(peek().line, problem); }
  [[noreturn]] void refuse_next(const std::string& wanted) const {
    if (peek().kind == Token::Kind::end) refuse(formatted("it ends where {} is needed.", wanted));
    refuse(formatted("'{}' is not supported here, where {} is needed.", peek().text.substr(0, 40),
                     wanted));
  }

  Node make(Node::Kind kind, Nodes children = {}, std::string name = "") const {
    Node node{kind, peek().line, std::move(name), std::move(children)};
    for (const Node& child : node.children) node.height = std::max(node.height, child.height + 1);
    if (node.height > kMaxHeight)
      refuse(formatted("it chains more than {} operations.", kMaxHeight));
    return node;
  }
  Node constant(Value value) const { return {.line = peek().line, .value = std::move(value)}; }

  // Counts one level of recursion for as long as it lives.
  struct Level {
    explicit Level(Cursor& cursor) : depth(++cursor.depth_) {
      if (depth > kMaxNesting)
        cursor.refuse(formatted("it is nested more than {} deep.", kMaxNesting));
    }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --depth; }
    int& depth;
  };

 private:
  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  int depth_ = 0;
};

class ExpressionParser : public Cursor {
 protected:
  using enum Node::Kind;
  using Cursor::Cursor;

  Node expression() {
    const Level level(*this);
    Node node = disjunction();
    while (accept("if")) {
      Node test = disjunction();
      Node other = accept("else") ? expression() : constant({});
      node = make(conditional, nodes(std::move(test), std::move(node), std::move(other)));
    }
    return node;
  }

  Node disjunction() { return chain({"or"}, either, &ExpressionParser::conjunction); }

  // Expressions with commas between them are a tuple.
  Node expressions() {
    Nodes items = nodes(expression());
    if (!sees({","})) return std::move(items[0]);
    while (accept(",") && !sees({")", "%}", "}}"})) items.push_back(expression());
    return make(tuple, std::move(items));
  }

  Node filters_and_tests(Node node) {
    while (sees({"|", "is"})) {
      if (take() == "is") {
        node = test_of(std::move(node));
      } else {
        const Builtin& filter = named(Builtin::Kind::filter, take_name());
        node = bind(filter, std::move(node), accept("(") ? arguments() : Nodes());
      }
    }
    return node;
  }

  // After the opening bracket.
  Nodes arguments() {
    Nodes all;
    for (; !sees({")"}); end_item(")")) {
      if (sees({"="}, 1)) {
        const std::string name = take_name();
        take();
        all.push_back(make(keyword, nodes(expression()), name));
      } else {
        if (!all.empty() && all.back().kind == keyword) refuse_next("a keyword argument");
        all.push_back(expression());
      }
    }
    take();
    return all;
  }

  std::vector<Token> macro_calls_;

 private:
  static bool is_marked_safe(const Node& node) {
    return node.builtin != nullptr && node.builtin->name == "safe";
  }

  Node chain(Words symbols, Node::Kind kind, Node (ExpressionParser::*operand)()) {
    Node left = (this->*operand)();
    while (sees(symbols)) {
      const std::string symbol = take();
      left = make(kind, nodes(std::move(left), (this->*operand)()), symbol);
      // Jinja would escape the other operand as HTML.
      if (symbol == "+" && std::ranges::any_of(left.children, is_marked_safe))
        refuse("'+' after the filter 'safe' is not supported. Join them with '~'.");
    }
    return left;
  }

  Node conjunction() { return chain({"and"}, both, &ExpressionParser::inversion); }

  Node inversion() {
    if (!accept("not")) return comparison();
    const Level level(*this);
    return make(negation, nodes(inversion()));
  }

  bool sees_comparison() const {
    return sees({"==", "!=", "<", "<=", ">", ">=", "in"}) || (sees({"not"}) && sees({"in"}, 1));
  }

  Node comparison() {
    Node left = sum();
    if (!sees_comparison()) return left;
    const std::string symbol = accept("not") ? "not " + take() : take();
    Node node = make(operation, nodes(std::move(left), sum()), symbol);
    if (sees_comparison()) refuse("a chain of comparisons is not supported. Join them with 'and'.");
    return node;
  }

  Node sum() { return chain({"+", "-"}, operation, &ExpressionParser::concatenation); }
  Node concatenation() { return chain({"~"}, operation, &ExpressionParser::product); }
  Node product() { return chain({"*", "/", "//", "%"}, operation, &ExpressionParser::factor); }
  Node factor() { return filters_and_tests(signed_operand()); }

  Node signed_operand() {
    if (!sees({"-", "+"})) return postfix(primary());
    const Level level(*this);
    const std::string sign = take();
    return make(operation, nodes(constant(Value::integer(0)), signed_operand()), sign);
  }

  void end_item(std::string_view closing) {
    if (!sees({closing})) expect(",");
  }

  Node primary() {
    if (peek().kind == Token::Kind::number)
      return constant(Value::from_setting(Setting::scalar(take())));
    if (peek().kind == Token::Kind::string) {
      std::string text;
      while (peek().kind == Token::Kind::string) text += take();
      return constant(Value::string(text));
    }
    if (sees({"true", "True", "false", "False"}))
      return constant(Value::boolean(take().size() == 4));
    if (accept("none") || accept("None")) return constant(Value::none());
    if (peek().kind == Token::Kind::name) return variable_or_call();
    if (accept("(")) {
      Node inner = sees({")"}) ? make(tuple) : expressions();
      expect(")");
      return inner;
    }
    if (!sees({"[", "{"})) refuse_next("a value");
    const bool is_dict = take() == "{";
    const std::string_view closing = is_dict ? "}" : "]";
    Nodes items;
    for (; !accept(closing); end_item(closing)) {
      items.push_back(expression());
      if (!is_dict) continue;
      expect(":");
      items.push_back(expression());
    }
    return make(is_dict ? dict : list, std::move(items));
  }

  Node variable_or_call() {
    if (sees({"caller", "varargs", "kwargs"}) ||
        (sees({"loop"}) && sees({"."}, 1) && sees({"depth", "depth0"}, 2)))
      refuse(formatted("'{}' is not supported.", sees({"loop"}) ? "loop.depth" : peek().text));
    const Token name = peek();
    take();
    if (!accept("(")) return make(variable, {}, name.text);
    if (const Builtin* function = find_builtin(Builtin::Kind::function, name.text))
      return bind(*function, constant({}), arguments());
    macro_calls_.push_back(name);
    return make(macro_call, arguments(), name.text);
  }

  Node postfix(Node node) {
    while (sees({".", "["})) {
      if (take() == "[") {
        node = subscript(std::move(node));
      } else if (sees({"("}, 1)) {
        const Builtin& method = named(Builtin::Kind::method, take_name());
        take();
        node = bind(method, std::move(node), arguments());
      } else {
        const bool is_index = peek().kind == Token::Kind::number;
        Node key = is_index ? primary() : constant(Value::string(take_name()));
        node = make(item, nodes(std::move(node), std::move(key)));
      }
    }
    return node;
  }

  Node subscript(Node container) {
    Nodes parts = nodes(std::move(container), sees({":"}) ? constant({}) : expression());
    while (parts.size() < 4 && accept(":"))
      parts.push_back(sees({":", "]"}) ? constant({}) : expression());
    expect("]");
    if (parts.size() == 2) return make(item, std::move(parts));
    parts.resize(4);
    return make(slice, std::move(parts));
  }

  Node test_of(Node subject) {
    const bool is_negated = accept("not");
    const Builtin& test = named(Builtin::Kind::test, take_name());
    Nodes given;
    if (accept("(")) given = arguments();
    else if (!test.parameters.empty()) given.push_back(postfix(primary()));
    Node node = bind(test, std::move(subject), std::move(given));
    if (is_negated) node = make(negation, nodes(std::move(node)));
    return node;
  }

  const Builtin& named(Builtin::Kind kind, const std::string& name) const {
    try {
      return builtin_named(kind, name);
    } catch (const ValueError& error) {
      refuse(error.what());
    }
  }

  Node keywords_as_dict(const Builtin& function, Nodes given) const {
    Nodes entries;
    for (Node& argument : given) {
      if (argument.kind != keyword)
        refuse(formatted("'{}' takes only keyword arguments.", function.name));
      entries.push_back(constant(Value::string(argument.name)));
      entries.push_back(std::move(argument.children[0]));
    }
    return make(dict, std::move(entries));
  }

  // Puts each argument in its parameter's place.
  Node bind(const Builtin& function, Node self, Nodes given) const {
    if (function.parameters == "**") given = nodes(keywords_as_dict(function, std::move(given)));
    const Values names = split(function.parameters, {}, -1);
    Nodes bound = nodes(std::move(self));
    for (Node& argument : given) {
      const bool is_named = argument.kind == keyword;
      const std::size_t place =
          is_named
              ? std::find(names.begin(), names.end(), Value::string(argument.name)) - names.begin()
              : bound.size() - 1;
      if (place >= names.size())
        refuse(formatted("'{}' with {} is not supported.", function.name,
                         is_named ? "the argument '" + argument.name + "'" : "so many arguments"));
      // As in select("odd") and map("trim"), a string may name another builtin.
      const std::string& role = names[place].text();
      if (argument.value.is(Value::Kind::string) && (role == "test" || role == "filter"))
        named(role == "test" ? Builtin::Kind::test : Builtin::Kind::filter, argument.value.text());
      bound.resize(std::max(bound.size(), place + 2));
      bound[place + 1] = std::move(is_named ? argument.children[0] : argument);
    }
    Node node = make(builtin, std::move(bound));
    node.builtin = &function;
    return node;
  }
};

class TemplateParser : ExpressionParser {
 public:
  explicit TemplateParser(std::vector<Token> tokens) : ExpressionParser(std::move(tokens)) {}

  Node run() {
    Node root = body({});
    for (const Token& call : macro_calls_) {
      if (!macros_.contains(call.text))
        refuse_at(call.line, formatted("the function '{}' is not supported.", call.text));
    }
    return root;
  }

 private:
  // Up to a tag with one of these names, which is then the next token.
  Node body(Words endings) {
    const Level level(*this);
    Nodes statements;
    while (peek().kind != Token::Kind::end) {
      if (peek().kind == Token::Kind::text) {
        statements.push_back(constant(Value::string(take())));
      } else if (take() == "{{") {
        statements.push_back(expressions());
        expect("}}");
      } else if (sees(endings)) {
        return make(sequence, std::move(statements));
      } else {
        statements.push_back(statement());
        expect("%}");
      }
    }
    if (endings.size() > 0) refuse_next(formatted("'{}'", *std::rbegin(endings)));
    return make(sequence, std::move(statements));
  }

  // The rest of the opening tag, and what follows it.
  Node block(Words endings) {
    expect("%}");
    return body(endings);
  }

  // A block with variables of its own, which `break` can't leave unless it is a loop's.
  Node inner_block(Words endings, bool is_loop = false) {
    const bool was_in_loop = std::exchange(is_in_loop_, is_loop);
    const bool was_inner = std::exchange(is_inner_, true);
    Node node = block(endings);
    is_in_loop_ = was_in_loop;
    is_inner_ = was_inner;
    return node;
  }

  Node captured_block(std::string_view ending) {
    Node node = make(scope, nodes(inner_block({ending})));
    take();
    return node;
  }

  Node statement() {
    const std::string tag = take_name();
    if (tag == "if") return if_statement();
    if (tag == "for") return for_statement();
    if (tag == "set") return set_statement();
    if (tag == "macro") return macro_statement();
    if (tag == "generation") return captured_block("endgeneration");
    const bool leaves = tag == "break" || tag == "continue";
    if (leaves && is_in_loop_) return make(leave, {}, tag);
    const bool is_misplaced = leaves || tag.starts_with("end") || tag.starts_with("el");
    refuse(formatted("the tag '{}' is {}.", tag, is_misplaced ? "out of place" : "not supported"));
  }

  Node if_statement() {
    Nodes parts;
    do {
      parts.push_back(expressions());
      parts.push_back(block({"elif", "else", "endif"}));
    } while (accept("elif"));
    if (accept("else")) {
      parts.push_back(constant(Value::boolean(true)));
      parts.push_back(block({"endif"}));
    }
    take();
    return make(branches, std::move(parts));
  }

  // A name, several to unpack into, or a namespace's attribute.
  Node target() {
    const bool has_brackets = accept("(");
    Nodes names;
    do {
      names.push_back(make(variable, {}, take_name()));
    } while (accept(","));
    if (has_brackets) expect(")");
    if (names.size() > 1) return make(tuple, std::move(names));
    if (!accept(".")) return std::move(names[0]);
    return make(item, nodes(std::move(names[0]), constant(Value::string(take_name()))));
  }

  Node for_statement() {
    Nodes parts = nodes(target());
    expect("in");
    parts.push_back(disjunction());
    parts.push_back(accept("if") ? expression() : constant(Value::boolean(true)));
    parts.push_back(inner_block({"else", "endfor"}, /*is_loop=*/true));
    parts.push_back(accept("else") ? inner_block({"endfor"}) : make(sequence));
    take();
    return make(loop, std::move(parts));
  }

  Node set_statement() {
    Nodes parts = nodes(target());
    parts.push_back(accept("=") ? expressions() : captured_block("endset"));
    return make(set, std::move(parts));
  }

  Node macro_statement() {
    if (is_inner_) refuse("a macro inside a loop or another macro is not supported.");
    const std::string name = take_name();
    macros_.insert(name);
    expect("(");
    Nodes parts = arguments();
    for (const Node& parameter : parts) {
      if (parameter.kind != variable && parameter.kind != keyword)
        refuse("a macro's parameters must be names.");
    }
    parts.push_back(inner_block({"endmacro"}));
    take();
    return make(macro, std::move(parts), name);
  }

  std::set<std::string> macros_;
  bool is_in_loop_ = false;
  bool is_inner_ = false;
};

}  // namespace

Node parse(std::vector<Token> tokens) { return TemplateParser(std::move(tokens)).run(); }

}  // namespace stretto::jinja
