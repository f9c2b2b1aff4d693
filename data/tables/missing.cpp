#include "data/tables/missing.h"

#include <algorithm>

#include "base/format.h"
#include "data/tables/cells.h"
#include "data/text_file.h"
#include "stretto/tensor/scope.h"

namespace stretto::detail {

MissingRule::MissingRule(const data::TableOptions& options, const data::Table& table,
                         bool with_label, bool none_is_a_class)
    : table_(table),
      values_(options.missing_values),
      labels_(options.missing_labels ? options.missing_labels : options.missing_values),
      needed_(positions_of(table, options.ids.empty() && options.missing != data::Missing::mean
                                      ? options.features
                                      : options.ids)),
      none_is_a_class_(none_is_a_class && !labels_),
      lists_labels_(options.task == data::Task::multilabel),
      drops_(with_label && options.missing == data::Missing::drop),
      may_drop_(options.window == 0) {
  if (with_label) label_ = table.column(options.label);
  if (with_label) {
    for (const std::size_t column : positions_of(table, options.label_columns))
      needed_.push_back(column);
  }
  for (Words* words : {&values_, &labels_}) {
    if (*words) std::ranges::transform(**words, (*words)->begin(), lowercase);
  }
}

bool MissingRule::matches(const std::string& cell, const Words& words) {
  if (!words) return data::Table::is_missing(cell);
  return cell.empty() || std::ranges::count(*words, lowercase(cell)) > 0;
}

bool MissingRule::admits(const data::Table::Row& row) {
  for (const std::size_t column : needed_) {
    if (is_missing(row.cells[column])) return drop(row, column, "");
  }
  if (!label_ || lists_labels_) return true;
  const std::string& label = row.cells[*label_];
  if (!matches(label, labels_) || (none_is_a_class_ && lowercase(label) == "none")) return true;
  return drop(row, *label_,
              label.empty() || labels_
                  ? ""
                  : formatted(" If '{}' is a class, set missing_labels to [].", label));
}

bool MissingRule::drop(const data::Table::Row& row, std::size_t column, const std::string& advice) {
  if (!label_)
    table_.refuse(
        row, column,
        "the value is missing, and this run fills none in. Fill it in, or remove the row.");
  if (!drops_)
    table_.refuse(row, column,
                  "the value is missing." + advice +
                      (advice.empty() ? " Fill" : " Otherwise fill") +
                      (may_drop_ ? " it in, or set missing to drop." : " it in."));
  if (dropped_++ == 0)
    first_dropped_ = formatted("line {}, column '{}'.{}", row.line, table_.columns[column], advice);
  return false;
}

void MissingRule::report() const {
  if (dropped_ > 0)
    notify(formatted("Left out {} row(s) of '{}' with a missing value, the first at {}", dropped_,
                     table_.source, first_dropped_));
}

}  // namespace stretto::detail
