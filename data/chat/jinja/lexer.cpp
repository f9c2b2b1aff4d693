// Splits a template into tokens, and takes out its comments and the white space that tags control.
#include <algorithm>

#include "base/format.h"
#include "base/from_chars.h"
#include "data/chat/jinja/strings.h"
#include "data/chat/jinja/syntax.h"
#include "data/text/utf8.h"

namespace stretto::jinja {
namespace {

constexpr std::size_t kMaxSourceBytes = 256 << 10;
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNameLetters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      read_text();
      if (rest_.starts_with("{#")) skip_comment();
      else if (!rest_.empty()) read_tag();
    }
    add(Token::Kind::end, "");
    return std::move(tokens_);
  }

 private:
  void add(Token::Kind kind, std::string_view text) {
    tokens_.push_back({kind, std::string(text), line_});
  }

  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    return taken;
  }

  bool take_if(std::string_view prefix) {
    return rest_.starts_with(prefix) && !take(prefix.size()).empty();
  }

  void skip_spaces() { take(rest_.size() - strip_front(rest_).size()); }

  void read_text() {
    const bool starts_line = rest_.size() == source_.size() || rest_.data()[-1] == '\n';
    std::size_t end = rest_.find('{');
    while (end != kNowhere && rest_.substr(end + 1, 1).find_first_of("{%#") == kNowhere)
      end = rest_.find('{', end + 1);
    std::string_view text = take(end);
    const std::string_view sign = rest_.empty() ? "+" : rest_.substr(2, 1);
    if (sign == "-") {
      text = strip_back(text);
    } else if (sign != "+" && !rest_.starts_with("{{")) {  // lstrip_blocks
      const std::size_t margin = text.rfind('\n') + 1;
      if ((margin > 0 || starts_line) && strip_front(text.substr(margin)).empty())
        text = text.substr(0, margin);
    }
    if (!text.empty()) add(Token::Kind::text, text);
  }

  std::string_view take_opening() {
    const std::string_view opening = take(2);
    if (!take_if("-")) take_if("+");
    return opening;
  }

  bool take_closing(const std::string& closing) {
    if (take_if("-" + closing)) {
      skip_spaces();
      return true;
    }
    if (closing == "}}") return take_if(closing);
    return take_if("+" + closing) || take_if(closing + "\n") || take_if(closing);  // trim_blocks
  }

  void skip_comment() {
    take_opening();
    if (find_text(rest_, "#}") == kNowhere) refuse_at(line_, "a comment is never closed.");
    while (!take_closing("#}")) take(1);
  }

  void read_tag() {
    const int first_line = line_;
    add(Token::Kind::symbol, take_opening());
    const std::string closing = tokens_.back().text == "{{" ? "}}" : "%}";
    open_braces_ = 0;
    for (skip_spaces(); open_braces_ > 0 || !take_closing(closing); skip_spaces()) {
      if (rest_.empty()) refuse_at(first_line, "a tag is never closed.");
      if (rest_[0] == '"' || rest_[0] == '\'') read_string();
      else if (kDigits.find(rest_[0]) != kNowhere) read_number();
      else if (kNameLetters.find(rest_[0]) == kNowhere) read_symbol();
      else add(Token::Kind::name, take(rest_.find_first_not_of(kNameLetters)));
    }
    add(Token::Kind::symbol, closing);
  }

  void read_symbol() {
    for (const std::string_view pair : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (take_if(pair)) return add(Token::Kind::symbol, pair);
    }
    open_braces_ += rest_[0] == '{' ? 1 : rest_[0] == '}' ? -1 : 0;
    add(Token::Kind::symbol, take(1));
  }

  void read_number() {
    std::size_t size = rest_.find_first_not_of(kDigits);
    const bool is_index = tokens_.back().kind == Token::Kind::symbol && tokens_.back().text == ".";
    if (double real = 0; !is_index) {
      size = stretto::detail::from_chars(rest_.data(), rest_.data() + rest_.size(), real).ptr -
             rest_.data();
      if (rest_[size - 1] == '.') --size;
    }
    add(Token::Kind::number, take(size));
  }

  void read_string() {
    const int first_line = line_;
    const std::string_view quote = take(1);
    std::string text;
    while (!take_if(quote)) {
      if (rest_.empty()) refuse_at(first_line, "a string is never closed.");
      if (take_if("\\")) read_escape(text);
      else text += take(1);
    }
    add(Token::Kind::string, text);
  }

  void read_escape(std::string& text) {
    if (rest_.empty() || take_if("\n")) return;
    if (const std::size_t known = std::string_view("\\'\"abfnrtv").find(rest_[0]);
        known != kNowhere) {
      take(1);
      text += "\\'\"\a\b\f\n\r\t\v"[known];
    } else if (const std::size_t width = std::string_view("xuU").find(rest_[0]);
               width != kNowhere) {
      take(1);
      read_code(take(2U << width), 16, text);
    } else if (const auto digits =
                   rest_.substr(0, rest_.substr(0, 3).find_first_not_of("01234567"));
               !digits.empty()) {
      read_code(take(std::min<std::size_t>(digits.size(), 3)), 8, text);
    } else if (rest_[0] == 'N') {
      refuse_at(line_, "the escape '\\N' is not supported.");
    } else {
      text += '\\';
    }
  }

  void read_code(std::string_view digits, int base, std::string& text) const {
    std::uint32_t code = 0;
    const char* end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), end, code, base).ptr != end || code > 0x10FFFF)
      refuse_at(line_, formatted("'{}' is not a character's code.", digits));
    detail::append_utf8(text, code);
  }

  std::string_view source_, rest_;
  std::vector<Token> tokens_;
  int line_ = 1;
  int open_braces_ = 0;  // while a dict is open, }} doesn't end the tag
};

}  // namespace

void refuse_at(int line, std::string_view problem) {
  fail<ValueError>("the chat template, at its line {}: {}", line, problem);
}

std::vector<Token> tokenize(std::string_view source) {
  if (source.size() > kMaxSourceBytes)
    fail<ValueError>("the chat template is longer than {} KiB.", kMaxSourceBytes >> 10);
  std::string text = detail::to_utf8(detail::from_utf8(source));
  text = replace(replace(text, "\r\n", "\n", -1), "\r", "\n", -1);
  if (text.ends_with('\n')) text.pop_back();
  return Lexer(text).run();
}

}  // namespace stretto::jinja
