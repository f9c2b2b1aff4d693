// What each type of feature gives the model.
#pragma once

#include "data/tables/cells.h"
#include "stretto/data/table_encoder.h"

namespace stretto::detail {

// The ids of an embedded category. Those that training knew follow.
constexpr int64_t kMissingCategory = 0;
constexpr int64_t kRareCategory = 1;
constexpr int64_t kFirstCategory = 2;

// A feature's inputs, in their order.
struct FeatureLayout {
  data::FeatureType type;
  bool has_value;  // standardised, and 0 if it is missing
  std::vector<double>
      periods;  // in days; a date gives the sine and the cosine of its place in each
  bool marks_missing;
  int64_t one_hot;  // so many of 0 or 1,
  int64_t ids;      // or else, if this is positive, one id below it

  FeatureLayout(const data::TableEncoder& encoder, std::size_t feature);
  int64_t width() const {
    return int{has_value} + 2 * std::ssize(periods) + int{marks_missing} + one_hot + int{ids > 0};
  }
};

class FeatureWriter {
 public:
  FeatureWriter(const data::TableEncoder& encoder, const data::Table& table);
  // Appends the inputs of one feature.
  void write(std::size_t feature, const data::Table::Row& row, std::size_t column, bool is_missing,
             std::vector<float>& inputs);

 private:
  int64_t category_of(std::size_t feature, const data::Table::Row& row, std::size_t column);

  const data::TableEncoder& encoder_;
  const data::Table& table_;
  std::vector<FeatureLayout> layouts_;
  std::vector<NameIndex> categories_;
  bool has_warned_ = false;
};

std::string to_string(data::FeatureType type);

}  // namespace stretto::detail
