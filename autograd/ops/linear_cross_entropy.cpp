// The logits exist only a chunk of rows at a time. Each chunk's gradients are taken at once, in the
// forward pass, so no GEMM is computed twice.
#include <algorithm>

#include "autograd/ops/gemm.h"
#include "kernels/softmax.h"

namespace stretto {

using detail::conformed;
using detail::gemm_into;

Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& bias,
                            const Tensor& labels, double label_smoothing) {
  constexpr const char* kOp = "linear_cross_entropy";
  constexpr int64_t kIgnored = -100;
  detail::require_floating(kOp, x);
  if (x.dim() != 2 || weight.dim() != 2 || x.size(1) != weight.size(1))
    fail<ShapeError>("{}: needs an input [rows, size] and a weight [classes, size]; got {} and {}.",
                     kOp, x.shape(), weight.shape());
  detail::require_on(kOp, x.device(), weight);
  detail::require_shape(kOp, "bias", bias, {weight.size(0)}, x);
  detail::require_shape(kOp, "labels", labels, {x.size(0)}, x);
  if (!(label_smoothing >= 0 && label_smoothing <= 1))
    fail<ValueError>("{}: label_smoothing must be from 0 to 1; got {}.", kOp, label_smoothing);

  const DType dtype = kernels::compute_type(result_type({x, weight}));
  const TensorOptions wide{dtype, x.device()};
  const Tensor rows = conformed(x.detach(), dtype);
  const Tensor table = conformed(weight.detach(), dtype);
  const Tensor offsets = conformed(bias, dtype);
  const Tensor targets = detail::as_indices(kOp, labels, x.device());
  const int64_t count = x.size(0);
  const Tensor dx = is_tracked(x) ? empty(x.shape(), wide) : Tensor();
  const Tensor dweight =
      is_tracked(weight) ? (count > 0 ? empty(weight.shape(), wide) : zeros(weight.shape(), wide))
                         : Tensor();
  const Tensor dbias = is_tracked(bias) ? zeros(bias.shape(), wide) : Tensor();

  // A chunk takes about half the weight's memory: enough rows to amortise reading the weight.
  // A GPU needs more to be kept busy.
  const int64_t least_rows = detail::is_gpu(x.device()) ? 2048 : 128;
  const int64_t chunks = kernels::divide_up(count, std::max(x.size(1) / 2, least_rows));
  const int64_t chunk = kernels::divide_up(count, std::max<int64_t>(chunks, 1));
  const Tensor losses = empty({count}, wide);
  for (int64_t first = 0; first < count; first += chunk) {
    const Tensor part = rows.slice(0, first, first + chunk);
    const Tensor logits = empty({part.size(0), table.size(0)}, wide);
    gemm_into(logits, part, table.t(), {offsets});
    const bool needs_gradient = dx.defined() || dweight.defined() || dbias.defined();
    kernels::cross_entropy_forward(
        KernelCall(kOp, x.device()), {array_of(logits), logits.size(0), logits.size(1)},
        {array_of(targets).as<int64_t>() + first, kIgnored, label_smoothing},
        array_of(losses) + first, needs_gradient ? array_of(logits) : kernels::Target());
    if (dx.defined()) gemm_into(dx.slice(0, first, first + chunk), logits, table);
    if (dweight.defined()) gemm_into(dweight, logits.t(), part, {.accumulate = first > 0});
    if (dbias.defined()) dbias.add_(sum(logits, 0));
  }
  return record(kOp, sum(losses), {x, weight, bias}, save(dx, dweight, dbias),
                [](const Tensor& dy, Saved saved, Needs needs) {
                  Grads grads(3);
                  for (std::size_t i = 0; i < grads.size(); ++i) {
                    if (needs[i]) grads[i] = saved[i] * dy;
                  }
                  return grads;
                });
}

}  // namespace stretto
