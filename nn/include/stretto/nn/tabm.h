// TabM (Gorishniy et al., 2025), for rows of numbers and categories: several MLPs that share all
// their weights but a scale on each input and a head. Each number is first embedded by a piecewise
// linear function (Gorishniy et al., 2022), which lets it learn sharp steps as a tree does.
#pragma once

#include "stretto/nn/module.h"

namespace stretto::models {

/// One of a `TabM`'s inputs.
struct TabularInput {
  int64_t categories = 0;     ///< If positive, the input is an id below this, held in a float.
  std::vector<double> knots;  ///< Otherwise, the rising values at which its embedding may bend.
};

/// The settings of `TabM`.
struct TabMOptions {
  std::vector<TabularInput> inputs;
  int64_t num_classes = 1;  ///< Or the number of values to regress.
  std::vector<int64_t> hidden = {64, 64};
  int64_t members = 4;
  int64_t embedding_size = 8;  ///< Of each input.
  double dropout = 0;
};

/// From [batch, inputs], it gives the mean of its members' outputs. Train it with `ensemble`.
class TabM final : public nn::Layer {
 public:
  nn::Module categories;  ///< One table for all the columns, if there are any.
  nn::Module body;
  nn::Module classifier;
  nn::Module output;  ///< Optional: it changes each member's outputs, such as to a label's units.

  explicit TabM(const TabMOptions& options);
  Tensor forward(const Tensor& x) override;
  Tensor each_member(const Tensor& x) const;  ///< [batch, members, classes]
  void members(nn::Members& list) override;
  void reset_parameters() override;

 private:
  Tensor embed_numbers(const Tensor& x) const;

  int64_t input_count_;
  Tensor number_columns_, category_columns_, first_rows_;
  Tensor knots_, inverse_widths_;  // [numbers, 1, pieces]
  Parameter slopes_, steps_, offsets_, scales_;
};

}  // namespace stretto::models
