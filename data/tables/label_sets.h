// The labels of a table whose rows may each have any number of classes.
#pragma once

#include <set>

#include "data/tables/cells.h"
#include "stretto/data/table_encoder.h"

namespace stretto::detail {

class LabelSets {
 public:
  LabelSets(const data::TableOptions& options, const data::Table& table,
            const std::vector<std::string>& classes);
  // Checks a row, and adds the classes that its cell lists.
  void survey(const data::Table::Row& row, std::set<std::string>& classes) const;
  // A 0 or a 1 for each class.
  std::vector<double> encode(const data::Table::Row& row) const;

 private:
  std::vector<std::string> listed_in(const data::Table::Row& row) const;

  const data::TableOptions& options_;
  const data::Table& table_;
  std::vector<std::size_t> columns_;
  NameIndex index_;
  std::size_t count_;
};

}  // namespace stretto::detail
