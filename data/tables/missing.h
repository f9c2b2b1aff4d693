// The rule for missing values.
#pragma once

#include "stretto/data/table_encoder.h"

namespace stretto::detail {

class MissingRule {
 public:
  // Among classes that are words, "none" is one more.
  MissingRule(const data::TableOptions& options, const data::Table& table, bool with_label,
              bool none_is_a_class);

  bool is_missing(const std::string& feature) const { return matches(feature, values_); }
  // False for a row that is to be dropped. Throws if it can be neither used nor dropped.
  bool admits(const data::Table::Row& row);
  // Says how many rows have been dropped, if any.
  void report() const;

 private:
  using Words = std::optional<std::vector<std::string>>;  // none for the usual ones
  static bool matches(const std::string& cell, const Words& words);
  bool drop(const data::Table::Row& row, std::size_t column, const std::string& advice);

  const data::Table& table_;
  Words values_;
  Words labels_;
  std::vector<std::size_t> needed_;
  std::optional<std::size_t> label_;
  bool none_is_a_class_;
  bool lists_labels_;  // and a list may be empty
  bool drops_;
  bool may_drop_;  // a window can have no gap
  std::int64_t dropped_ = 0;
  std::string first_dropped_;
};

}  // namespace stretto::detail
