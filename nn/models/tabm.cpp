#include "stretto/nn/tabm.h"

#include <cmath>

#include "base/format.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/init.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/stateless.h"

namespace stretto::models {
namespace {

// A linear layer for each member, from [batch, members, width].
struct MemberHeads final : nn::WeightedLayer {
  MemberHeads(int64_t members, int64_t width, int64_t outputs) {
    weight = Parameter(empty({outputs, members, width}));
    bias = Parameter(empty({outputs, members}));
    if (!scope().skips_initialisers) reset_parameters();
  }

  Tensor forward(const Tensor& x) override {
    return matmul(x.transpose(0, 1), weight.permute({1, 2, 0})).transpose(0, 1) + bias.t();
  }

  void reset_parameters() override {
    const double bound = 1 / std::sqrt(weight.size(2));
    nn::init::uniform_(weight, -bound, bound);
    nn::init::zeros_(bias);
  }
};

}  // namespace

TabM::TabM(const TabMOptions& options) : input_count_(std::ssize(options.inputs)) {
  const int64_t size = options.embedding_size;
  if (input_count_ == 0 || std::min({options.members, size, options.num_classes}) < 1)
    fail<ValueError>("TabM: needs an input, and positive members, embedding_size and num_classes.");
  if (!(options.dropout >= 0 && options.dropout < 1))
    fail<ValueError>("TabM: dropout must be at least 0 and below 1; got {}.", options.dropout);
  std::vector<int64_t> numbers, words, first_rows;
  int64_t rows = 0;
  int64_t pieces = 1;
  for (int64_t i = 0; i < input_count_; ++i) {
    const TabularInput& input = options.inputs[i];
    (input.categories > 0 ? words : numbers).push_back(i);
    if (input.categories > 0) first_rows.push_back(std::exchange(rows, rows + input.categories));
    pieces = std::max<int64_t>(pieces, std::ssize(input.knots) - 1);
  }
  if (!words.empty()) {
    category_columns_ = tensor(words);
    first_rows_ = tensor(first_rows);
    categories = nn::Embedding(rows, size, {.stddev = 0.1});
  }
  if (const int64_t count = std::ssize(numbers); count > 0) {
    // A column with fewer knots has pieces of no slope for the rest.
    std::vector<float> knots(count * pieces), inverse_widths(count * pieces);
    for (int64_t i = 0; i < count; ++i) {
      const std::vector<double>& own = options.inputs[numbers[i]].knots;
      for (int64_t k = 0; k + 1 < std::ssize(own); ++k) {
        if (!(own[k + 1] > own[k]))
          fail<ValueError>("TabM: the knots of input {} must rise.", numbers[i]);
        knots[i * pieces + k] = static_cast<float>(own[k]);
        inverse_widths[i * pieces + k] = static_cast<float>(1 / (own[k + 1] - own[k]));
      }
    }
    number_columns_ = tensor(numbers);
    knots_ = tensor(knots).view({count, 1, pieces});
    inverse_widths_ = tensor(inverse_widths).view({count, 1, pieces});
    slopes_ = Parameter(empty({count, 1, size}));
    steps_ = Parameter(empty({count, pieces, size}));
    offsets_ = Parameter(empty({count, 1, size}));
  }
  int64_t width = input_count_ * size;
  scales_ = Parameter(empty({options.members, width}));
  nn::Sequential shared;
  for (const int64_t next : options.hidden)
    shared.layers.insert(shared.layers.end(), {nn::Linear(std::exchange(width, next), next),
                                               nn::ReLU(), nn::Dropout(options.dropout)});
  body = shared;
  classifier = MemberHeads(options.members, width, options.num_classes);
  if (!scope().skips_initialisers) reset_parameters();
}

// The steps start at zero, so each embedding starts as a straight line.
void TabM::reset_parameters() {
  if (slopes_.defined()) {
    const double bound = 1 / std::sqrt(slopes_.size(2));
    nn::init::uniform_(slopes_, -bound, bound);
    nn::init::uniform_(offsets_, -bound, bound);
    nn::init::zeros_(steps_);
  }
  nn::init::normal_(scales_);
}

Tensor TabM::embed_numbers(const Tensor& x) const {
  const Tensor values = index_select(x, 1, number_columns_).t().unsqueeze(2);
  const Tensor filled = clamp((values - knots_) * inverse_widths_, 0, 1);
  return (values * slopes_ + offsets_ + matmul(filled, steps_)).transpose(0, 1).flatten(1);
}

Tensor TabM::each_member(const Tensor& x) const {
  if (x.dim() != 2 || x.size(1) != input_count_)
    fail<ShapeError>("TabM: the input must be [batch, {}]; got {}.", input_count_, x.shape());
  std::vector<Tensor> parts;
  if (slopes_.defined()) parts.push_back(embed_numbers(x));
  if (categories.defined())
    parts.push_back(
        categories(index_select(x, 1, category_columns_).to(DType::i64) + first_rows_).flatten(1));
  const Tensor states = body((parts.size() == 1 ? parts[0] : cat(parts, 1)).unsqueeze(1) * scales_);
  const Tensor outputs = classifier(states);
  return output.defined() ? output(outputs) : outputs;
}

Tensor TabM::forward(const Tensor& x) { return mean(each_member(x), 1); }

void TabM::members(nn::Members& list) {
  list.buffer("numbers.knots", knots_);
  list.buffer("numbers.inverse_widths", inverse_widths_);
  list.parameter("numbers.slopes", slopes_);
  list.parameter("numbers.steps", steps_);
  list.parameter("numbers.offsets", offsets_);
  list.child("categories", categories);
  list.parameter("scales", scales_);
  list.child("body", body);
  list.child("classifier", classifier);
  list.child("output", output);
}

}  // namespace stretto::models
