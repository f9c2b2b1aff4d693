#include "kernels/rotary.h"

#include "autograd/ops/common.h"

namespace stretto {
namespace {

constexpr const char* kRotary = "rotary_embedding";

Tensor rotated(const Tensor& x, const Tensor& positions, const std::vector<double>& frequencies) {
  const Tensor values = detail::conformed(x, x.dtype());
  Tensor y = empty(x.shape(), options_of(x));
  const int64_t pairs = std::ssize(frequencies);
  kernels::rotate(KernelCall(kRotary, y.device()),
                  {positions.numel(), x.size(-1) / (2 * pairs), pairs,
                   array_of(positions).as<int64_t>(), frequencies.data()},
                  array_of(values), array_of(y));
  return y;
}

}  // namespace

Tensor rotary_embedding(const Tensor& x, const Tensor& positions,
                        const std::vector<double>& frequencies) {
  STRETTO_TRACE(rotary_embedding(x, positions, frequencies), "rotary", {x, positions},
                {frequencies.begin(), frequencies.end()});
  detail::require_floating(kRotary, x);
  if (x.dim() == 0 || frequencies.empty() || x.size(-1) % (2 * std::ssize(frequencies)) != 0)
    fail<ShapeError>(
        "{}: {} frequencies need heads of {} values, and the last size of {} doesn't divide into "
        "those.",
        kRotary, frequencies.size(), 2 * frequencies.size(), x.shape());
  const Shape tokens = x.shape().slice(0, x.dim() - 1);
  if (!detail::broadcasts_to(positions.shape(), tokens))
    fail<ShapeError>("{}: an input of shape {} needs positions of shape {}; got {}.", kRotary,
                     x.shape(), tokens, positions.shape());
  const Tensor places = detail::as_indices(kRotary, positions.expand(tokens), x.device());
  // A rotation's gradient is the opposite rotation.
  return record(kRotary, rotated(x, places, frequencies), {x}, save(places),
                [frequencies](const Tensor& dy, Saved saved, Needs /*needs*/) {
                  std::vector<double> opposite = frequencies;
                  for (double& frequency : opposite) frequency = -frequency;
                  return Grads{rotated(dy, saved[0], opposite)};
                });
}

}  // namespace stretto
