// What one pass over a table learns about its columns.
#pragma once

#include <map>

#include "data/tables/cells.h"
#include "stretto/data/table_encoder.h"

namespace stretto::detail {

// Welford's running mean and variance.
class RunningMoments {
 public:
  void add(double value);
  // 1 for a constant column, which is left at its own scale.
  double scale() const;

  std::int64_t count = 0;
  double mean = 0;
  bool is_whole = true;
  bool is_rising = true;

 private:
  double squares_ = 0;
  double least_ = 0;
  double most_ = 0;
  bool has_three_values_ = false;
};

// Quantiles of a column, from an evenly spread sample of it.
class QuantileSample {
 public:
  explicit QuantileSample(std::size_t capacity) : capacity_(capacity) {}
  void add(double value);
  std::vector<double> distinct() const;
  // Those of the values, and those of the distinct values, so that a column that is mostly one
  // number still has knots among the rest.
  std::vector<double> knots(std::int64_t pieces, double mean, double scale) const;

 private:
  std::size_t capacity_;
  std::vector<double> values_;
  std::int64_t seen_ = 0;
  std::int64_t stride_ = 1;
};

// Works out what a feature's column holds.
class FeatureSurvey {
 public:
  FeatureSurvey(const data::Table& table, std::size_t column,
                std::optional<data::FeatureType> given, std::size_t sample_size)
      : sample(sample_size), table_(&table), column_(column), given_(given) {}

  void add(const data::Table::Row& row);
  std::size_t column() const { return column_; }
  // Whether it mixes numbers and words as codes do. It must then be surveyed again, as categories.
  bool holds_codes() const;
  // Why nothing can be learned from it, or else "".
  std::string flaw() const;
  data::FeatureType type() const;  // throws at a cell that doesn't fit
  std::vector<std::string> categories(std::optional<std::int64_t> min_count) const;
  std::int64_t distinct_words() const { return std::ssize(words_); }
  bool looks_like_an_id() const;

  RunningMoments values;  // of its numbers, truth values or dates
  QuantileSample sample;
  std::int64_t rows = 0;  // that have a value

 private:
  struct Word {
    std::string spelling;  // its first
    std::int64_t rows = 0;
  };

  void add_value(double value);
  bool add_date(const data::Table::Row& row);
  void add_word(const data::Table::Row& row);

  const data::Table* table_;
  std::size_t column_;
  std::optional<data::FeatureType> given_;
  std::map<std::string, Word> words_;  // by their lower case
  std::size_t word_bytes_ = 0;
  std::int64_t number_rows_ = 0, date_rows_ = 0, boolean_rows_ = 0;
  bool has_times_ = false;
  std::pair<std::int64_t, std::string> first_word_;  // with its line
};

// The one rule that decides between classes and values, and names the classes.
class LabelSurvey {
 public:
  LabelSurvey(std::string label, data::Task task) : label_(std::move(label)), task_(task) {}

  void add(const data::Table& table, const data::Table::Row& row, std::size_t column,
           bool is_training);
  // Whether "none" is the only word, and so stands for a missing number.
  bool has_only_none_for_a_word() const { return has_none_ && !has_other_words_; }
  // Sets the task, and the classes or the label's scale. It says what it decided.
  void decide(data::TableEncoder& encoder, const std::string& source) const;

 private:
  bool are_values() const;
  std::vector<std::string> class_names() const;
  void warn_of_slips(const std::vector<std::string>& classes) const;

  struct Spelling {
    std::int64_t rows = 0;
    std::optional<double> number;
    std::optional<std::string> whole_name;
  };

  std::string label_;
  data::Task task_;
  std::map<std::string, Spelling> spellings_;
  std::optional<NameIndex> trained_;
  RunningMoments values_;
  std::exception_ptr first_word_;  // the error to give if they are values
  bool has_fractions_ = false;
  bool has_none_ = false;
  bool has_other_words_ = false;
};

}  // namespace stretto::detail
