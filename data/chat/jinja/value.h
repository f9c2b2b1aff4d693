// A template's values, which behave as Python's do.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "stretto/base/setting.h"

namespace stretto::jinja {

constexpr std::size_t kMaxBytes = 4 << 20;  // of one value, and of the output
constexpr int kMaxNesting = 50;             // of values, of brackets and of tags

class Value;
using Values = std::vector<Value>;

// Copies share their contents. Only a namespace can change, and nothing may hold one, so there are
// no cycles.
class Value {
 public:
  enum class Kind : std::uint8_t {
    undefined,
    none,
    boolean,
    integer,
    real,
    string,
    list,
    tuple,
    generator,  // what `map` and `select` give: it is true even if it is empty
    dict,
    name_space,
    function
  };

  Value() = default;
  static Value undefined(std::string name) { return {Kind::undefined, std::move(name)}; }
  static Value function(std::string name) { return {Kind::function, std::move(name)}; }
  static Value string(std::string_view text) { return {Kind::string, std::string(text)}; }
  static Value none() { return {Kind::none, 0, 0}; }
  static Value boolean(bool truth) { return {Kind::boolean, truth ? 1 : 0, truth ? 1. : 0.}; }
  static Value integer(std::int64_t n) { return {Kind::integer, n, static_cast<double>(n)}; }
  static Value real(double number) { return {Kind::real, 0, number}; }
  static Value sequence(Values items, Kind kind = Kind::list);
  static Value dict(Values keys, Values values, Kind kind = Kind::dict);
  static Value from_setting(const Setting& setting);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_defined() const { return !is(Kind::undefined); }
  bool is_nothing() const { return kind_ <= Kind::none; }
  bool is_whole() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_whole() || is(Kind::real); }
  bool is_sequence() const { return kind_ >= Kind::list && kind_ <= Kind::generator; }
  bool is_true() const;

  // These throw if it is of another kind.
  std::int64_t whole() const;
  double number() const;
  const std::string& text() const;
  [[noreturn]] void refuse(std::string_view expected) const;

  const Values& items() const;   // a sequence's items, or a dict's keys
  const Values& values() const;  // a dict's values
  Values iterated() const;       // what `for` goes through
  const Value* find(const Value& key) const;
  // `value[key]` and `value.key`, which are undefined if there is no such item.
  Value at(const Value& key) const;
  void set_attribute(const Value& key, const Value& value) const;
  // About its bytes, with shared parts counted each time. It bounds the work of going through it.
  std::size_t weight() const;

  std::string printed() const;
  std::string repr() const;

 private:
  struct Contents;
  Value(Kind kind, std::int64_t whole, double number)
      : kind_(kind), whole_(whole), number_(number) {}
  Value(Kind kind, std::string text);

  Kind kind_ = Kind::undefined;
  std::int64_t whole_ = 0;
  double number_ = 0;
  std::shared_ptr<Contents> contents_;
};

// Throws if the text would pass kMaxBytes.
void append(std::string& text, std::string_view more);

bool operator==(const Value& a, const Value& b);
bool operator<(const Value& a, const Value& b);
// Arithmetic, `~`, a comparison, `in` or `not in`.
Value apply_operator(std::string_view symbol, const Value& a, const Value& b);
Value slice(const Value& whole, const Value& start, const Value& stop, const Value& step);

}  // namespace stretto::jinja
