#include "tests/kernels/op_checks.h"

#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

// A copy that lies in memory another way.
Tensor laid_out(const Tensor& x, Layout layout) {
  if (layout == Layout::contiguous) return x.clone();
  if (layout == Layout::channels_last) return x.clone().contiguous(MemoryFormat::channels_last);
  Shape reversed;
  for (int64_t dim = 0; dim < x.dim(); ++dim) reversed.insert(0, dim);
  Shape doubled = x.shape().permuted(reversed);
  doubled.push_back(2);
  return full(doubled, 7, options_of(x)).select(-1, 1).permute(reversed).copy_(x);
}

}  // namespace

Tensor probe_weights(const Shape& shape) {
  std::vector<double> weights(shape.numel());
  for (std::size_t i = 0; i < weights.size(); ++i)
    weights[i] = static_cast<double>((i * 37 + 11) % 61) / 32 - 0.9375 + 1.0 / 64;
  return tensor(weights).view(shape);
}

std::vector<Tensor> results(const OpCase& op, const std::vector<Tensor>& values, DType dtype,
                            Layout layout, Device device) {
  manual_seed(1);
  std::vector<Tensor> inputs;
  std::vector<Tensor> leaves;
  for (const Tensor& value : values) {
    inputs.push_back(
        laid_out((is_floating(value.dtype()) ? value.to(dtype) : value).to(device), layout));
    if (is_floating(value.dtype())) leaves.push_back(inputs.back().requires_grad_());
  }
  std::vector<Tensor> all{op.run(inputs)};
  if (!all[0].requires_grad()) return all;
  const Grads grads =
      grad(all[0], leaves,
           laid_out(probe_weights(all[0].shape()).to(all[0].dtype()).to(device), layout));
  all.insert(all.end(), grads.begin(), grads.end());
  return all;
}

std::vector<Tensor> reference_results(const OpCase& op, const std::vector<Tensor>& values) {
  const Override backend(scope().backend, Backend::reference);
  return results(op, values, DType::f64, Layout::contiguous);
}

void check_against(const std::vector<Tensor>& expected, const std::vector<Tensor>& actual,
                   double tolerance) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    INFO((i == 0 ? std::string("the output")
                 : formatted("the gradient of floating input {}", i - 1)));
    // Inputs are of size 1, so that is the scale of the rounding in a result that happens to
    // cancel.
    CHECK(relative_error(actual[i], expected[i], 1) <=
          (is_floating(expected[i].dtype()) ? tolerance : 0));
  }
}

std::vector<Tensor> rounded_to(DType dtype, std::vector<Tensor> values) {
  for (Tensor& value : values) value = is_floating(value.dtype()) ? value.to(dtype) : value;
  return values;
}

}  // namespace stretto::testing
