#include "stretto/autograd/gradcheck.h"

#include "base/format.h"
#include "stretto/autograd/ops.h"
#include "stretto/tensor/random.h"
#include "tensor/raw.h"

namespace stretto {
namespace {

// A view of one element, counted in row-major order.
Tensor element(const Tensor& tensor, int64_t position) {
  int64_t offset = detail::layout_of(tensor).offset;
  for (int64_t dim = tensor.dim() - 1; dim >= 0; position /= tensor.size(dim--))
    offset += position % tensor.size(dim) * tensor.strides()[dim];
  return detail::view_of(tensor, {{}, {}, offset});
}

}  // namespace

GradcheckResult gradcheck(const TensorFunction& function, const std::vector<Tensor>& inputs,
                          const GradcheckOptions& options) {
  std::vector<Tensor> checked;
  std::vector<std::size_t> numbers;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined() || !inputs[i].requires_grad()) continue;
    if (inputs[i].dtype() != DType::f64)
      fail<DTypeError>(
          "gradcheck: input {} is {}, too coarse for finite differences. Convert it to f64.", i,
          inputs[i].dtype());
    checked.push_back(inputs[i]);
    numbers.push_back(i);
  }
  if (checked.empty())
    fail<ValueError>(
        "gradcheck: no input requires a gradient. Call requires_grad_() on those to check.");

  const auto evaluate = [&] {
    const Override same_draws(scope().random, scope().random);
    return function(inputs);
  };
  const Tensor output = evaluate();
  Tensor weights;
  {
    const Override own_draws(scope().random, {});
    weights = randn(output.shape(), {DType::f64, output.device()});
  }
  const Grads analytic = grad(output, checked, weights);

  const auto guard = no_grad();
  for (std::size_t i = 0; i < checked.size(); ++i) {
    std::vector<int64_t> positions = RandomStream(i).permutation(checked[i].numel());
    if (options.max_elements > 0 && options.max_elements < std::ssize(positions))
      positions.resize(options.max_elements);
    for (const int64_t position : positions) {
      const Tensor value = element(checked[i], position);
      const double original = value.item();
      const auto moved_by = [&](double step) {
        value.fill_(original + step);
        Tensor result = evaluate().clone();
        value.fill_(original);
        return result;
      };
      const double numeric =
          sum((moved_by(options.eps) - moved_by(-options.eps)) * weights).item() /
          (2 * options.eps);
      const double recorded = element(analytic[i], position).item();
      if (!(std::abs(recorded - numeric) <= options.atol + options.rtol * std::abs(numeric))) {
        return {formatted("input {}, element {}: the tape gives {} and finite differences give {}.",
                          numbers[i], position, recorded, numeric)};
      }
    }
  }
  return {};
}

}  // namespace stretto
