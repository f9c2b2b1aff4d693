#include <cmath>

#include "base/format.h"
#include "tests/kernels/op_table.h"

namespace stretto::testing {
namespace {

Tensor draw(const Input& input, RandomStream& draws) {
  std::vector<double> values(input.shape.numel());
  for (double& value : values) {
    value = input.low + (input.high - input.low) * draws.uniform();
    value = is_floating(input.dtype) ? static_cast<float>(value) : std::floor(value);
  }
  return tensor(values, input.dtype).view(input.shape);
}

}  // namespace

std::vector<OpCase> op_cases() {
  std::vector<OpCase> cases;
  for (const OpRow& row : op_table()) {
    for (const std::vector<Input>& inputs : row.input_sets) {
      OpCase one{row.torch + " on", row.torch, row.run};
      for (const Input& input : inputs)
        one.name +=
            formatted(" {}{}", is_floating(input.dtype) ? "" : to_string(input.dtype), input.shape);
      RandomStream draws(mix_key(0, one.name));
      for (const Input& input : inputs) one.inputs.push_back(draw(input, draws));
      cases.push_back(std::move(one));
    }
  }
  return cases;
}

}  // namespace stretto::testing
