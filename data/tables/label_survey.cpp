#include <algorithm>
#include <cmath>
#include <set>

#include "base/format.h"
#include "data/tables/cells.h"
#include "data/tables/surveys.h"
#include "data/text_file.h"
#include "stretto/tensor/scope.h"

namespace stretto::detail {
namespace {

constexpr std::size_t kMostAutomaticClasses = 20;
constexpr std::size_t kMostClasses = 1 << 18;
// Beyond this many different numbers they are surely values, so no more are kept.
constexpr std::size_t kMostNumbersKept = 1000;

// Numbers from 0 that leave few gaps are their own indices. A -1 beside them comes last.
std::vector<std::string> classes_of_numbers(std::set<int64_t> numbers) {
  const bool has_minus_one = numbers.contains(0) && numbers.size() > 2 && numbers.erase(-1) > 0;
  const int64_t largest = *numbers.rbegin();
  if (*numbers.begin() >= 0 && largest <= 2 * std::ssize(numbers)) {
    for (int64_t index = 0; index < largest; ++index) numbers.insert(index);
  }
  std::vector<std::string> names;
  for (const int64_t number : numbers) names.push_back(std::to_string(number));
  if (!has_minus_one) return names;
  notify(
      "The label -1 is a class of its own. If it means \"not labelled\", set missing_labels to "
      "[-1] "
      "and missing to drop.");
  names.emplace_back("-1");
  return names;
}

}  // namespace

void LabelSurvey::add(const data::Table& table, const data::Table::Row& row, std::size_t column,
                      bool is_training) {
  const std::string& cell = row.cells[column];
  const std::optional<double> number = table.parse_number(cell);
  const bool fits = number && std::abs(*number) <= std::numeric_limits<float>::max();
  if (fits && is_training) values_.add(*number);
  has_fractions_ |= number && *number != std::floor(*number);
  if (!number) (lowercase(cell) == "none" ? has_none_ : has_other_words_) = true;
  if (!fits && !first_word_) {
    try {
      if (number || evident_decimal(cell) != 0 ||
          cell.find_first_not_of("-0123456789.,") == std::string::npos)
        table.number(row, column);
      table.refuse(row, column,
                   formatted("'{}' is not a number, but the labels are values. {}, or set task to "
                             "classification.",
                             cell,
                             is_amount(cell) ? "Save them without their unit"
                                             : "Correct it, add it to missing_labels"));
    } catch (const FileError&) {
      first_word_ = std::current_exception();
    }
  }
  if (task_ != data::Task::classification && number && spellings_.size() > kMostNumbersKept) return;
  if (!is_training && !number && !spellings_.contains(cell)) {
    if (!trained_) {
      std::vector<std::string> names;
      for (const auto& [text, spelling] : spellings_) names.push_back(text);
      trained_.emplace(names, true);
    }
    if (trained_->find(table, cell) >= 0) return;  // another file's spelling of a known class
  }
  const auto [entry, is_new] = spellings_.try_emplace(cell);
  if (is_new) entry->second = {0, number, whole_number_name(table, cell)};
  ++entry->second.rows;
  if (spellings_.size() > kMostClasses)
    table.refuse(
        row, column,
        formatted("there are over {} different labels, which is the limit.", kMostClasses));
}

// Words among many numbers are slips, and not classes.
bool LabelSurvey::are_values() const {
  if (task_ != data::Task::automatic) return task_ == data::Task::regression;
  std::set<std::string> amounts;
  std::size_t words = 0;
  for (const auto& [text, spelling] : spellings_) {
    if (spelling.number || is_amount(text)) amounts.insert(spelling.whole_name.value_or(text));
    else ++words;
  }
  return has_fractions_ || amounts.size() > std::max(kMostAutomaticClasses, 2 * words);
}

std::vector<std::string> LabelSurvey::class_names() const {
  std::vector<std::string> names;
  std::set<int64_t> numbers;
  bool are_all_whole = true;
  for (const auto& [text, spelling] : spellings_) {
    names.push_back(text);
    are_all_whole &= spelling.whole_name.has_value();
    if (spelling.whole_name) numbers.insert(std::stoll(*spelling.whole_name));
  }
  if (!are_all_whole) warn_of_slips(names);
  if (!are_all_whole) return names;
  return numbers.size() < 2 ? std::vector<std::string>(1) : classes_of_numbers(numbers);
}

void LabelSurvey::warn_of_slips(const std::vector<std::string>& classes) const {
  std::vector<std::string> rare;
  std::vector<std::string> twins;
  std::map<std::string, std::string> by_loose_form;
  for (const std::string& name : classes) {
    const Spelling& spelling = spellings_.at(name);
    if (spelling.rows == 1) rare.push_back("'" + name + "'");
    const auto [first, is_new] = by_loose_form.emplace(
        spelling.number ? formatted("{}", *spelling.number) : comparable_name(name), name);
    if (!is_new) twins.push_back(formatted("'{}' and '{}'", first->second, name));
  }
  if (!twins.empty())
    notify(
        formatted("These labels are spelt almost alike, and are separate classes: {}. If they mean "
                  "the same, spell them the same.",
                  some_of(twins)));
  if (!rare.empty())
    notify(formatted("Only one row has the label {}. If it is misspelt, correct it.",
                     some_of(rare, 5)));
}

void LabelSurvey::decide(data::TableEncoder& encoder, const std::string& source) const {
  const bool is_regression = are_values();
  if (is_regression && first_word_) std::rethrow_exception(first_word_);
  if (!is_regression) encoder.class_names = class_names();
  if ((is_regression ? spellings_.size() : encoder.class_names.size()) < 2)
    fail<FileError>("'{}': every row has the same label, so there is nothing to learn.", source);
  encoder.options.task = is_regression ? data::Task::regression : data::Task::classification;
  if (is_regression) {
    encoder.label_mean = values_.mean;
    encoder.label_stddev = values_.scale();
  }
  if (task_ != data::Task::automatic) return;
  if (is_regression)
    notify(formatted("The label '{}' is taken as a value. For classes, set task to classification.",
                     label_));
  else
    notify(formatted("The label '{}' is taken as {} classes: {}.{}", label_,
                     encoder.class_names.size(), some_of(encoder.class_names),
                     first_word_ ? "" : " For values, set task to regression."));
}

}  // namespace stretto::detail
