#include "stretto/nn/init.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/format.h"
#include "stretto/autograd/ops.h"
#include "stretto/tensor/random.h"
#include "stretto/tensor/scope.h"

namespace stretto::nn::init {
namespace {

// Random numbers are made in f32, so that a model has the same weights in every type, and a few
// rows at a time, so that a huge table needs no second one beside it.
Tensor fill_with(const Tensor& x, Tensor (*sample)(const Shape&, const TensorOptions&),
                 double scale, double shift) {
  constexpr int64_t kValuesAtOnce = 1 << 20;
  if (!is_floating(x.dtype()))
    fail<DTypeError>("initialisers need a floating tensor; got {}.", x.dtype());
  if (scope().skips_initialisers) return x;
  const Tensor rows = x.dim() == 0 ? x.detach().unsqueeze(0) : x.detach();
  const int64_t row_size = std::max<int64_t>(rows.shape().slice(1, rows.dim()).numel(), 1);
  for (const Tensor& part : split(rows, std::max<int64_t>(kValuesAtOnce / row_size, 1)))
    part.copy_(sample(part.shape(), x.device()).mul_(scale).add_(shift));
  return x;
}

Tensor uniform_with_deviation(const Tensor& x, double stddev) {
  return uniform_(x, -std::numbers::sqrt3 * stddev, std::numbers::sqrt3 * stddev);
}

double kaiming_deviation(const Tensor& weight, const KaimingOptions& options) {
  return std::sqrt(2 / (1 + std::pow(options.negative_slope, 2)) /
                   static_cast<double>(fan(weight, options.mode)));
}

double xavier_deviation(const Tensor& weight, double gain) {
  return gain * std::sqrt(2 / static_cast<double>(fan(weight, Fan::in) + fan(weight, Fan::out)));
}

}  // namespace

int64_t fan(const Tensor& weight, Fan mode) {
  if (weight.dim() < 2)
    fail<ShapeError>("a weight's fan needs a shape [out, in, ...]; got {}.", weight.shape());
  return weight.size(mode == Fan::in ? 1 : 0) * weight.shape().slice(2, weight.dim()).numel();
}

Tensor constant_(const Tensor& x, double value) {
  x.detach().fill_(value);
  return x;
}

Tensor uniform_(const Tensor& x, double low, double high) {
  if (!(low <= high))
    fail<ValueError>("uniform_: low must not exceed high; got {} and {}.", low, high);
  return fill_with(x, rand, high - low, low);
}

Tensor normal_(const Tensor& x, double mean, double stddev) {
  if (!(stddev >= 0)) fail<ValueError>("normal_: stddev must not be negative; got {}.", stddev);
  return fill_with(x, randn, stddev, mean);
}

Tensor kaiming_uniform_(const Tensor& weight, const KaimingOptions& options) {
  return uniform_with_deviation(weight, kaiming_deviation(weight, options));
}
Tensor kaiming_normal_(const Tensor& weight, const KaimingOptions& options) {
  return normal_(weight, 0, kaiming_deviation(weight, options));
}
Tensor xavier_uniform_(const Tensor& weight, double gain) {
  return uniform_with_deviation(weight, xavier_deviation(weight, gain));
}
Tensor xavier_normal_(const Tensor& weight, double gain) {
  return normal_(weight, 0, xavier_deviation(weight, gain));
}

Tensor dirac_(const Tensor& weight) {
  if (weight.dim() < 3)
    fail<ShapeError>("dirac_: needs a convolution's weight [out, in, ...]; got {}.",
                     weight.shape());
  Tensor centre = weight.detach().zero_();
  while (centre.dim() > 2) centre = centre.select(-1, centre.size(-1) / 2);
  const int64_t passed = std::min(weight.size(0), weight.size(1));
  centre.narrow(0, 0, passed).narrow(1, 0, passed).copy_(eye(passed, options_of(weight)));
  return weight;
}

}  // namespace stretto::nn::init
