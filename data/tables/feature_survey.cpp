#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "data/tables/cells.h"
#include "data/tables/surveys.h"
#include "data/text_file.h"

namespace stretto::detail {
namespace {

constexpr std::size_t kMostCategories = 1000;

}  // namespace

void RunningMoments::add(double value) {
  if (count++ == 0) least_ = most_ = value;
  else is_rising &= value > most_;
  has_three_values_ |= least_ != most_ && value != least_ && value != most_;
  is_whole &= value == std::floor(value);
  least_ = std::min(least_, value);
  most_ = std::max(most_, value);
  const double difference = value - mean;
  mean += difference / static_cast<double>(count);
  squares_ += difference * (value - mean);
}

// One fraction may come in two spellings, such as 0.3 and 0.30000001192 after a trip through f32.
double RunningMoments::scale() const {
  const double rounding = is_whole ? 0 : has_three_values_ ? 1e-14 : 0x1p-23;
  const double deviation = std::sqrt(squares_ / static_cast<double>(count));
  return most_ - least_ <= rounding * std::abs(mean) || deviation == 0 ? 1 : deviation;
}

void FeatureSurvey::add(const data::Table::Row& row) {
  const std::string& cell = row.cells[column_];
  if (!is_categorical_) {
    const std::optional<double> number = table_->parse_number(cell);
    if (number && word_rows_ > 0) refuse_first_word(true);
    if (number && std::abs(*number) <= std::numeric_limits<float>::max())
      return numbers.add(*number);
    if (is_amount(cell)) table_->number(row, column_);  // throws, and says why
  }
  if (word_rows_++ == 0) first_word_ = {row.line, cell};
  if (numbers.count > 0) refuse_first_word(true);
  const std::string name = whole_number_name(*table_, cell).value_or(cell);
  words_.emplace(lowercase(name), name);
  if (words_.size() > kMostCategories) refuse_first_word(false);
}

void FeatureSurvey::refuse_first_word(bool is_beside_numbers) const {
  const auto& [line, word] = first_word_;
  table_->refuse(
      {line}, column_,
      is_beside_numbers
          ? formatted(
                "'{}' is not a number, though other cells of the column are. Correct it, add it "
                "to missing_values, or list the column under categorical.",
                word)
          : formatted(
                "'{}' is one of over {} different values, too many to be categories. Leave this "
                "column out by listing the features.",
                word, words_.size() - 1));
}

std::vector<std::string> FeatureSurvey::categories() const {
  if (numbers.count + word_rows_ == 0)
    fail<FileError>(
        "'{}': column '{}' has no value in any training row. Leave it out by listing the features.",
        table_->source, table_->columns[column_]);
  // Names, dates and free text mostly occur once, so nothing can be learned from them.
  if (!is_categorical_ && words_.size() > 20 && 2 * std::ssize(words_) > word_rows_)
    refuse_first_word(false);
  std::vector<std::string> names;
  for (const auto& [lower, spelling] : words_) names.push_back(spelling);
  return names;
}

bool FeatureSurvey::looks_like_an_id() const {
  const std::string& name = table_->columns[column_];
  const std::string lower = lowercase(name);
  const bool is_named_so = lower == "id" || lower == "index" || lower.ends_with("_id") ||
                           lower.ends_with(" id") || name.ends_with("Id") || lower == "unnamed: 0";
  return numbers.is_whole && numbers.count >= 20 && (numbers.is_rising || is_named_so);
}

}  // namespace stretto::detail
