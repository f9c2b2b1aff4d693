// One row for each op. A row is checked on every back end, instruction set, type and layout
// against the reference, and its gradient against finite differences.
#pragma once

#include <stretto/stretto.h>

namespace stretto::testing {

// An input's shape, and the range that its values are drawn from.
struct Input {
  Shape shape;
  DType dtype = DType::f64;  // floating inputs are run in every floating type
  double low = -2;
  double high = 2;

  Input(std::initializer_list<int64_t> sizes) : shape(sizes) {}
  Input(const Shape& sizes, DType type, double from, double to)
      : shape(sizes), dtype(type), low(from), high(to) {}
};

using In = const std::vector<Tensor>&;
using InputSets = std::vector<std::vector<Input>>;

struct OpRow {
  std::string torch;  // its name: the same op in PyTorch, which tests/fixtures evaluates
  TensorFunction run;
  InputSets input_sets;
};

std::vector<OpRow> op_table();

// One row with one of its input sets.
struct OpCase {
  std::string name;
  std::string torch;
  TensorFunction run;
  std::vector<Tensor> inputs;  // floating ones are f64, with values that f32 holds exactly
};

std::vector<OpCase> op_cases();

}  // namespace stretto::testing
