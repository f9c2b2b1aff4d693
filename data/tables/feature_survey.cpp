#include <algorithm>
#include <cmath>
#include <set>

#include "base/format.h"
#include "data/tables/cells.h"
#include "data/tables/dates.h"
#include "data/tables/surveys.h"
#include "data/text_file.h"

namespace stretto::detail {
namespace {

using data::FeatureType;

constexpr std::size_t kMostCategories = 100'000;
constexpr std::size_t kMostCategoryBytes = 16 << 20;
constexpr std::int64_t kFewValues = 20;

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

void QuantileSample::add(double value) {
  if (seen_++ % stride_ != 0) return;
  values_.push_back(value);
  if (values_.size() < capacity_) return;
  for (std::size_t i = 0; 2 * i < values_.size(); ++i) values_[i] = values_[2 * i];
  values_.resize((values_.size() + 1) / 2);
  stride_ *= 2;
}

std::vector<double> QuantileSample::distinct() const {
  std::vector<double> sorted = values_;
  std::ranges::sort(sorted);
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
  return sorted;
}

std::vector<double> QuantileSample::knots(std::int64_t pieces, double mean, double scale) const {
  constexpr double kSteps = 1 << 12;  // to each deviation, which keeps the knots apart in f32
  std::vector<double> all = values_;
  std::ranges::sort(all);
  std::set<double> knots;
  for (const std::vector<double>& sorted : {all, distinct()}) {
    for (std::int64_t i = 0; i <= pieces && !sorted.empty(); ++i)
      knots.insert(
          std::round((sorted[i * (std::ssize(sorted) - 1) / pieces] - mean) / scale * kSteps) /
          kSteps);
  }
  return {knots.begin(), knots.end()};
}

void FeatureSurvey::add_value(double value) {
  values.add(value);
  sample.add(value);
}

bool FeatureSurvey::add_date(const data::Table::Row& row) {
  const bool is_plainly_words = rows > 2 * date_rows_ + 100;
  if (!given_ && (is_plainly_words || !parse_date(row.cells[column_], data::DateOrder::unknown)))
    return false;
  const DateCell date = date_in(*table_, row, column_, data::DateOrder::unknown);
  has_times_ |= date.has_time;
  ++date_rows_;
  add_value(date.days);
  return true;
}

void FeatureSurvey::add_word(const data::Table::Row& row) {
  const std::string& cell = row.cells[column_];
  if (words_.empty()) first_word_ = {row.line, cell};
  if (words_.size() > kMostCategories || word_bytes_ > kMostCategoryBytes) return;
  const std::string name = whole_number_name(*table_, cell).value_or(cell);
  const auto [word, is_new] = words_.try_emplace(lowercase(name), Word{name});
  word_bytes_ += is_new ? name.size() : 0;
  ++word->second.rows;
}

void FeatureSurvey::add(const data::Table::Row& row) {
  ++rows;
  if (given_ == FeatureType::category) return add_word(row);
  if (given_ == FeatureType::number) return add_value(table_->number(row, column_));
  if (given_ == FeatureType::boolean)
    return add_value(static_cast<double>(boolean_in(*table_, row, column_)));
  const std::string& cell = row.cells[column_];
  const std::optional<double> number = given_ ? std::nullopt : table_->parse_number(cell);
  if (number && std::abs(*number) <= std::numeric_limits<float>::max()) {
    ++number_rows_;
    boolean_rows_ += *number == 0 || *number == 1 ? 1 : 0;
    return add_value(*number);
  }
  if (add_date(row)) return;
  // An amount among words, such as the name "7 Up", is one more word.
  if (rows == 1 + number_rows_ && is_amount(cell))
    table_->number(row, column_);  // throws, and says why
  if (const std::optional<bool> truth =
          boolean_rows_ + 1 == rows ? parse_boolean(*table_, cell) : std::nullopt) {
    ++boolean_rows_;
    add_value(static_cast<double>(*truth));
  }
  add_word(row);
}

// A few words among numbers are slips, or stand for missing values.
bool FeatureSurvey::holds_codes() const {
  const std::int64_t others = number_rows_ + date_rows_;
  const std::int64_t word_rows = rows - others;
  if (given_ || others == 0 || boolean_rows_ == rows || word_rows < 5 || 10 * word_rows < rows)
    return false;
  return words_.size() > 2 || std::ssize(sample.distinct()) <= kFewValues;
}

std::string FeatureSurvey::flaw() const {
  if (rows == 0) return "has no value in any training row";
  if (words_.size() > kMostCategories || word_bytes_ > kMostCategoryBytes)
    return formatted("has over {} different values, too many to be categories", words_.size() - 1);
  // Names and free text mostly occur once.
  if (std::ssize(words_) > kFewValues && 2 * std::ssize(words_) > rows)
    return "holds names or free text, which hardly repeat";
  return "";
}

FeatureType FeatureSurvey::type() const {
  if (given_ && given_ != FeatureType::date) return *given_;
  if (number_rows_ == rows) return FeatureType::number;
  if (date_rows_ == rows) return has_times_ ? FeatureType::date_and_time : FeatureType::date;
  if (boolean_rows_ == rows) return FeatureType::boolean;
  if (number_rows_ + date_rows_ == 0) return FeatureType::category;
  if (words_.empty())
    fail<FileError>("'{}': column '{}' has both dates and numbers. Write each date as 2024-03-25.",
                    table_->source, table_->columns[column_]);
  table_->refuse({first_word_.first}, column_,
                 formatted("'{}' is not a {}, though other cells of the column are. Correct it, "
                           "add it to missing_values, or make the column a category under types.",
                           first_word_.second, number_rows_ > date_rows_ ? "number" : "date"));
}

std::vector<std::string> FeatureSurvey::categories(std::optional<std::int64_t> min_count) const {
  const std::int64_t least = min_count.value_or(words_.size() > 32 ? 5 : 1);
  std::vector<std::string> names;
  for (const auto& [lower, word] : words_) {
    if (word.rows >= least) names.push_back(word.spelling);
  }
  return names;
}

bool FeatureSurvey::looks_like_an_id() const {
  const std::string& name = table_->columns[column_];
  const std::string lower = lowercase(name);
  const bool is_named_so = lower == "id" || lower == "index" || lower.ends_with("_id") ||
                           lower.ends_with(" id") || name.ends_with("Id") || lower == "unnamed: 0";
  return values.is_whole && number_rows_ >= kFewValues && (values.is_rising || is_named_so);
}

}  // namespace stretto::detail
