#include "kernels/dropout.h"

#include "autograd/ops/sequences.h"

namespace stretto {

Tensor detail::dropped(const kernels::DropoutMask& mask, const Packing& samples, const Tensor& x) {
  if (mask.p == 0 || x.numel() == 0) return x;
  const Tensor values = conformed(x, x.dtype());
  Tensor y = empty(x.shape(), options_of(x));
  kernels::dropout(KernelCall("dropout", x.device()), {mask,
                                                       sequences_of(samples),
                                                       x.numel() / samples.tokens(),
                                                       array_of(values),
                                                       {},
                                                       array_of(y)});
  return y;
}

Tensor dropout(const Tensor& x, double p, bool training) {
  const kernels::DropoutMask mask = detail::next_mask("dropout", p, training);
  if (mask.p == 0) return x;
  detail::require_floating("dropout", x);
  const Packing samples =
      detail::is_packed(x) ? scope().packing : Packing::uniform(x.dim() > 0 ? x.size(0) : 1, 1);
  // The mask is generated again for the gradient, so nothing is saved.
  return record("dropout", detail::dropped(mask, samples, x), {x}, {},
                [=](const Tensor& dy, Saved /*saved*/, Needs /*needs*/) {
                  return Grads{detail::dropped(mask, samples, dy)};
                });
}

Tensor feature_dropout(const Tensor& x, double p, bool training) {
  if (x.dim() < 2)
    fail<ShapeError>("feature_dropout: the input must be [batch, channels, ...]; got {}.",
                     x.shape());
  if (!training || p == 0) return dropout(x, p, training);
  Shape channels = x.shape().slice(0, 2);
  while (channels.size() < x.dim()) channels.push_back(1);
  return x * dropout(ones(channels, options_of(x)), p);
}

}  // namespace stretto
