// What one pass over a table learns about its columns.
#pragma once

#include <map>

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

// A feature is numbers, or else words that each become an input of 0 or 1.
class FeatureSurvey {
 public:
  FeatureSurvey(const data::Table& table, std::size_t column, bool is_categorical)
      : table_(&table), column_(column), is_categorical_(is_categorical) {}

  void add(const data::Table::Row& row);
  std::size_t column() const { return column_; }
  // None for numbers. Throws if the column is of no use either way.
  std::vector<std::string> categories() const;
  bool looks_like_an_id() const;

  RunningMoments numbers;

 private:
  [[noreturn]] void refuse_first_word(bool is_beside_numbers) const;

  const data::Table* table_;
  std::size_t column_;
  bool is_categorical_;
  std::map<std::string, std::string> words_;  // from a word in lower case to its first spelling
  std::int64_t word_rows_ = 0;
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
  RunningMoments values_;
  std::exception_ptr first_word_;  // the error to give if they are values
  bool has_fractions_ = false;
  bool has_none_ = false;
  bool has_other_words_ = false;
};

}  // namespace stretto::detail
