#include "data/tables/features.h"

#include <cmath>
#include <numbers>

#include "base/format.h"
#include "data/tables/dates.h"
#include "stretto/tensor/scope.h"

namespace stretto::detail {

using data::FeatureType;

std::string to_string(FeatureType type) {
  constexpr std::array kNames = {"number", "category", "boolean", "date", "date_and_time"};
  return kNames.at(static_cast<std::size_t>(type));
}

FeatureLayout::FeatureLayout(const data::TableEncoder& encoder, std::size_t feature)
    : type(encoder.types.empty() ? FeatureType::number : encoder.types[feature]),
      has_value(type != FeatureType::category),
      marks_missing(!encoder.marks_missing.empty() && encoder.marks_missing[feature]),
      one_hot(has_value || encoder.options.embeds_categories
                  ? 0
                  : std::ssize(encoder.categories[feature])),
      ids(has_value || !encoder.options.embeds_categories
              ? 0
              : kFirstCategory + std::ssize(encoder.categories[feature])) {
  if (type == FeatureType::date || type == FeatureType::date_and_time) periods = {365.2425, 7};
  if (type == FeatureType::date_and_time) periods.push_back(1);
}

FeatureWriter::FeatureWriter(const data::TableEncoder& encoder, const data::Table& table)
    : encoder_(encoder), table_(table) {
  for (std::size_t i = 0; i < encoder.means.size(); ++i) layouts_.emplace_back(encoder, i);
  for (const std::vector<std::string>& words : encoder.categories)
    categories_.emplace_back(words, true);
}

int64_t FeatureWriter::category_of(std::size_t feature, const data::Table::Row& row,
                                   std::size_t column) {
  const int64_t known = categories_[feature].find(table_, row.cells[column]);
  // Where training had many categories, it had rare ones too, and a new one is no surprise.
  constexpr std::size_t kFew = 20;
  if (known < 0 && encoder_.categories[feature].size() <= kFew && !std::exchange(has_warned_, true))
    notify(
        formatted("'{}', line {}, column '{}': training never saw '{}', or too seldom. Such values "
                  "count as one rare category.",
                  table_.source, row.line, table_.columns[column], row.cells[column]));
  return known;
}

void FeatureWriter::write(std::size_t feature, const data::Table::Row& row, std::size_t column,
                          bool is_missing, std::vector<float>& inputs) {
  const FeatureLayout& layout = layouts_[feature];
  const auto add = [&](auto value) { inputs.push_back(static_cast<float>(value)); };
  if (!layout.has_value) {
    const int64_t known = is_missing ? -1 : category_of(feature, row, column);
    if (layout.ids > 0)
      add(is_missing ? kMissingCategory : known < 0 ? kRareCategory : kFirstCategory + known);
    for (int64_t i = 0; i < layout.one_hot; ++i) add(i == known);
    return;
  }
  const double value = is_missing                           ? encoder_.means[feature]
                       : layout.type == FeatureType::number ? table_.number(row, column)
                       : layout.type == FeatureType::boolean
                           ? static_cast<double>(boolean_in(table_, row, column))
                           : date_in(table_, row, column, encoder_.date_order).days;
  add((value - encoder_.means[feature]) / encoder_.stddevs[feature]);
  for (const double period : layout.periods) {
    const double angle = 2 * std::numbers::pi * value / period;
    add(is_missing ? 0 : std::sin(angle));
    add(is_missing ? 0 : std::cos(angle));
  }
  if (layout.marks_missing) add(is_missing);
}

}  // namespace stretto::detail
