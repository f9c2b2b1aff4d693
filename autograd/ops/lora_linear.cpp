// The adapter's product is a low-rank term of the frozen weight's GEMM. The input's gradient is
// made in the same way, so nothing of either size is a temporary.
//
// The adapter's hidden values are kept transposed, as [rank, rows]. That makes each of the other
// four products a GEMV, which reads its large operand once and in place. On a GPU they only
// look transposed, since tensor cores want aligned rows, and the number of tokens is arbitrary.
#include "autograd/ops/lora_linear.h"

#include "autograd/ops/gemm.h"

namespace stretto::detail {
namespace {

// The product of a few rows and a large matrix.
Tensor thin_product(const Tensor& few_rows, const Tensor& matrix, DType dtype) {
  const TensorOptions options{dtype, matrix.device()};
  if (is_gpu(matrix.device())) {
    const Tensor transposed = empty({matrix.size(1), few_rows.size(0)}, options);
    gemm_into(transposed, matrix.t(), few_rows.t());
    return transposed.t();
  }
  Tensor out = empty({few_rows.size(0), matrix.size(1)}, options);
  gemm_into(out, few_rows.contiguous(), matrix, {.is_thin = true});
  return out;
}

// The inputs are x, the adapter's own input if it has one, down and up.
Grads lora_gradients(double scale, bool shares_input, const Tensor& dy, Saved saved, Needs needs) {
  const Tensor& weight = saved[0];
  const Tensor& input = saved[1];
  const Tensor& down = saved[2];
  const Tensor& up = saved[3];
  const Tensor& hidden = saved[4];
  const Tensor dhidden = thin_product(up.t(), dy.t(), up.dtype()).mul_(scale);
  Grads grads(4);
  if (needs[3]) grads[3] = thin_product(hidden, dy, needs.dtype(3)).t();
  if (needs[2]) grads[2] = thin_product(dhidden, input, needs.dtype(2));
  if (needs[1])
    gemm_into(grads[1] = empty({dy.size(0), down.size(1)}, {needs.dtype(1), dy.device()}),
              dhidden.t(), down);
  if (!needs[0]) return grads;
  const GradientTarget dx(needs, 0, {dy.size(0), down.size(1)}, dy, MemoryFormat::contiguous);
  input_gradient_into(dx.tensor, dy, weight,
                      {.accumulate = dx.accumulate,
                       .low_rank_a = shares_input ? dhidden.t() : Tensor(),
                       .low_rank_b = down});
  grads[0] = dx.tensor;
  return grads;
}

// `dropped` is undefined if the adapter takes x itself.
Tensor fused_lora(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& dropped,
                  const Tensor& down, const Tensor& up, double scale) {
  check_linear(x, weight, bias);
  require_same_type("linear", x, "adapter", down);
  require_same_type("linear", x, "adapter", up);
  const bool shares_input = !dropped.defined();
  if (x.dim() != 2) {
    return fused_lora(as_rows(x), weight, bias, shares_input ? dropped : as_rows(dropped), down, up,
                      scale)
        .view(with_size(x.shape(), x.dim() - 1, weight.size(0)));
  }
  const Tensor rows = as_factor(x);
  const Tensor input = shares_input ? rows : as_factor(dropped);
  const Tensor matrix = as_factor(weight);
  const Tensor first = as_factor(down).detach();
  const Tensor second = as_factor(up).detach();
  const Tensor hidden = thin_product(first, input.detach().t(), first.dtype()).mul_(scale);
  const Tensor y = empty_linear_output(x, weight);
  linear_into(y, rows, matrix,
              {.bias = dense_bias(as_factor(bias)),
               .is_thin = is_inference(weight),
               .low_rank_a = hidden.t(),
               .low_rank_b = second.t()});
  return record("lora_linear", y, {x, dropped, down, up},
                save(needed_by(x, matrix), needed_by(down, input), first, second, hidden),
                [scale, shares_input](const Tensor& dy, Saved saved, Needs needs) {
                  return lora_gradients(scale, shares_input, dy, saved, needs);
                });
}

}  // namespace

Tensor lora_linear(const Tensor& x, const Tensor& weight, const Tensor& bias,
                   const Adapter& adapter) {
  // The composed form, for export, and for a base layer that trains too.
  if (is_tracked(weight) || is_tracked(bias) || is_tracing()) {
    return linear(x, weight, bias) +
           linear(linear(adapter.input, adapter.down) * adapter.scale, adapter.up);
  }
  const InProduct running(x.device());
  return fused_lora(x, weight, bias, adapter.input.is_same(x) ? Tensor() : adapter.input,
                    adapter.down, adapter.up, adapter.scale);
}

}  // namespace stretto::detail
