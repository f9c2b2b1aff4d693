#include "data/tables/label_sets.h"

#include "base/format.h"
#include "base/json.h"
#include "data/tables/dates.h"
#include "data/text_file.h"

namespace stretto::detail {

LabelSets::LabelSets(const data::TableOptions& options, const data::Table& table,
                     const std::vector<std::string>& classes)
    : options_(options),
      table_(table),
      columns_(positions_of(table, options.labels())),
      index_(classes, true),
      count_(classes.size()) {}

// JSON Lines has lists of its own, and pandas writes one as ['a', 'b'].
std::vector<std::string> LabelSets::listed_in(const data::Table::Row& row) const {
  std::string_view cell = row.cells[columns_[0]];
  std::vector<std::string> names;
  const bool is_list = cell.starts_with('[') && cell.ends_with(']');
  if (const Json list = is_list ? try_parse_json(cell) : Json(); list.is_array()) {
    for (const Json& item : list)
      names.push_back(item.is_string() ? item.get<std::string>() : dump_json(item));
    return names;
  }
  if (is_list) cell = cell.substr(1, cell.size() - 2);
  while (!cell.empty()) {
    const std::size_t end =
        std::min(cell.find_first_of(is_list ? "," : options_.label_separators), cell.size());
    std::string_view name = trimmed(cell.substr(0, end));
    if (is_list && name.size() > 1 && name.front() == '\'' && name.back() == '\'')
      name = name.substr(1, name.size() - 2);
    if (!name.empty()) names.emplace_back(name);
    cell.remove_prefix(std::min(end + 1, cell.size()));
  }
  return names;
}

void LabelSets::survey(const data::Table::Row& row, std::set<std::string>& classes) const {
  constexpr std::size_t kMostClasses = 1 << 14;
  if (!options_.label_columns.empty()) return;
  for (std::string& name : listed_in(row)) classes.insert(std::move(name));
  if (classes.size() > kMostClasses)
    table_.refuse(
        row, columns_[0],
        formatted("there are over {} different labels, which is the limit for several on a row.",
                  kMostClasses));
}

std::vector<double> LabelSets::encode(const data::Table::Row& row) const {
  std::vector<double> marks(count_);
  if (!options_.label_columns.empty()) {
    for (std::size_t i = 0; i < count_; ++i) {
      const std::string& cell = row.cells[columns_[i]];
      if (!parse_boolean(table_, cell))
        table_.refuse(row, columns_[i],
                      formatted("'{}' is neither yes nor no, which each of several labels must be. "
                                "For other labels, train a run for each.",
                                cell));
      marks[i] = static_cast<double>(boolean_in(table_, row, columns_[i]));
    }
    return marks;
  }
  for (const std::string& name : listed_in(row)) {
    const int64_t known = index_.find(table_, name);
    if (known < 0)
      table_.refuse(
          row, columns_[0],
          formatted("'{}' is not one of the {} classes that training knew. Check its spelling.",
                    name, count_));
    marks[known] = 1;
  }
  return marks;
}

}  // namespace stretto::detail
