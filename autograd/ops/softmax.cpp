#include "kernels/softmax.h"

#include "autograd/ops/common.h"

namespace stretto {
namespace {

using detail::conformed;

Tensor normalised(const char* op, const Tensor& x, int64_t dim, bool logarithm) {
  STRETTO_TRACE(normalised(op, x, dim, logarithm), "softmax", {x}, {dim, logarithm});
  detail::require_floating(op, x);
  dim = detail::wrap_dim(op, dim, x.dim());
  Shape order = detail::memory_order(detail::layout_of(x));
  order.erase(detail::inverse_order(order)[dim]);
  order.push_back(dim);
  const Tensor rows = conformed(x, order, x.dtype());
  Tensor y = detail::empty_in_order(x.shape(), order, options_of(x));
  if (x.numel() > 0)
    kernels::softmax(KernelCall(op, x.device()),
                     {array_of(rows), x.numel() / x.size(dim), x.size(dim)}, logarithm,
                     array_of(y));
  return y;
}

}  // namespace

Tensor softmax(const Tensor& x, int64_t dim) {
  const Tensor y = normalised("softmax", x, dim, false);
  return record("softmax", y, {x}, save(y), [dim](const Tensor& dy, Saved saved, Needs /*needs*/) {
    const Tensor& y = saved[0];
    return Grads{y * (dy - sum(dy * y, dim, true))};
  });
}

Tensor log_softmax(const Tensor& x, int64_t dim) {
  const Tensor y = normalised("log_softmax", x, dim, true);
  return record("log_softmax", y, {x}, save(y),
                [dim](const Tensor& dy, Saved saved, Needs /*needs*/) {
                  return Grads{dy - exp(saved[0]) * sum(dy, dim, true)};
                });
}

Tensor cross_entropy_rows(const Tensor& logits, const Tensor& labels, int64_t ignore_index,
                          double label_smoothing) {
  constexpr const char* kOp = "cross_entropy";
  detail::require_floating(kOp, logits);
  if (logits.dim() != 2)
    fail<ShapeError>("cross_entropy_rows: the logits must be [rows, classes]; got {}.",
                     logits.shape());
  detail::require_shape(kOp, "labels", labels, {logits.size(0)}, logits);
  if (!(label_smoothing >= 0 && label_smoothing <= 1))
    fail<ValueError>("cross_entropy: label_smoothing must be from 0 to 1; got {}.",
                     label_smoothing);

  const auto logits_of = [](Saved t) {
    return kernels::Logits{array_of(t[0]), t[0].size(0), t[0].size(1)};
  };
  const auto labels_of = [=](Saved t) {
    return kernels::Labels{array_of(t[1]).as<int64_t>(), ignore_index, label_smoothing};
  };
  const std::vector<Tensor> kept =
      save(conformed(logits, logits.dtype()), detail::as_indices(kOp, labels, logits.device()));
  const Tensor losses =
      empty(labels.shape(), {kernels::compute_type(logits.dtype()), logits.device()});
  kernels::cross_entropy_forward(KernelCall(kOp, logits.device()), logits_of(kept), labels_of(kept),
                                 array_of(losses));

  return record(
      kOp, losses, {logits}, kept, [=](const Tensor& gradient, Saved saved, Needs /*needs*/) {
        const Tensor dlosses = conformed(gradient, gradient.dtype());
        const Tensor dx = empty(saved[0].shape(), options_of(saved[0]));
        kernels::cross_entropy_backward(KernelCall(kOp, dx.device()), logits_of(saved),
                                        labels_of(saved), array_of(dlosses), array_of(dx));
        return Grads{dx};
      });
}

}  // namespace stretto
