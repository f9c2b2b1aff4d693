#include "autograd/ops/sequences.h"
#include "kernels/dropout.h"

namespace stretto {
namespace {

using detail::conformed;

// A norm over the last dimensions, and what it saves: its input, weight, bias and statistics.
class Norm {
 public:
  enum class Kind : std::uint8_t { layer, rms };

  Norm(Kind kind, const Tensor& input, const Shape& shape, const Tensor& weight, const Tensor& bias,
       double eps)
      : kind_(kind),
        shape_(shape),
        eps_(eps),
        wide_(kernels::compute_type(input.dtype()), input.device()) {
    detail::require_floating(op(), input);
    const int64_t leading = input.dim() - shape.size();
    if (shape.empty() || leading < 0 || input.shape().slice(leading, input.dim()) != shape) {
      fail<ShapeError>(
          "{}: the input's last sizes must equal normalized_shape; got input {} and {}.", op(),
          input.shape(), shape);
    }
    detail::require_shape(op(), "weight", weight, shape, input);
    detail::require_shape(op(), "bias", bias, shape, input);
    if (!(eps >= 0)) fail<ValueError>("{}: eps must not be negative; got {}.", op(), eps);
    rows_ = input.shape().slice(0, leading).numel();
  }

  const char* op() const { return kind_ == Kind::rms ? "rms_norm" : "layer_norm"; }

  std::vector<Tensor> keep(const Tensor& x, const Tensor& weight, const Tensor& bias) const {
    return save(x, conformed(weight, *wide_.dtype), conformed(bias, *wide_.dtype),
                kind_ == Kind::rms ? Tensor() : empty({rows_}, wide_), empty({rows_}, wide_));
  }

  kernels::LayerNorm describe(Saved t) const {
    return {rows_, shape_.numel(), array_of(t[0]), array_of(t[1]), array_of(t[3]), array_of(t[4])};
  }

  // The forward pass is cheap, so the tape runs it again instead of keeping the output.
  Tensor operator()(Saved kept) const {
    Tensor y = empty(kept[0].shape(), options_of(kept[0]));
    kernels::layer_norm_forward(KernelCall(op(), y.device()), describe(kept), array_of(kept[2]),
                                eps_, array_of(y));
    return y;
  }

  Grads backward(const Tensor& gradient, Saved saved, Needs needs, bool needs_input) const {
    const Tensor dy = conformed(gradient, gradient.dtype());
    Grads grads{needs_input ? empty(dy.shape(), options_of(dy)) : Tensor(),
                needs[1] ? empty(shape_, wide_) : Tensor(),
                needs[2] ? empty(shape_, wide_) : Tensor()};
    kernels::layer_norm_backward(KernelCall(op(), dy.device()), describe(saved), array_of(dy),
                                 array_of(grads[0]), array_of(grads[1]), array_of(grads[2]));
    return grads;
  }

 private:
  Kind kind_;
  Shape shape_;
  double eps_;
  TensorOptions wide_;
  int64_t rows_;
};

Tensor recorded_norm(Norm::Kind kind, const Tensor& input, const Shape& shape, const Tensor& weight,
                     const Tensor& bias, double eps) {
  STRETTO_TRACE(recorded_norm(kind, input, shape, weight, bias, eps),
                kind == Norm::Kind::rms ? "rms_norm" : "layer_norm", {input, weight, bias},
                {eps, shape.size()});
  const Norm norm(kind, input, shape, weight, bias, eps);
  const std::vector<Tensor> kept = norm.keep(conformed(input, input.dtype()), weight, bias);
  return record(
      norm.op(), norm(kept), {input, weight, bias}, kept,
      [norm](const Tensor& dy, Saved saved, Needs needs) {
        return norm.backward(dy, saved, needs, needs[0]);
      },
      norm);
}

}  // namespace

Tensor layer_norm(const Tensor& input, const Shape& normalized_shape, const Tensor& weight,
                  const Tensor& bias, double eps) {
  return recorded_norm(Norm::Kind::layer, input, normalized_shape, weight, bias, eps);
}

Tensor rms_norm(const Tensor& input, const Shape& normalized_shape, const Tensor& weight,
                double eps) {
  return recorded_norm(Norm::Kind::rms, input, normalized_shape, weight, {}, eps);
}

Tensor residual_layer_norm(const Tensor& residual, const Tensor& branch,
                           const ResidualNormArguments& arguments) {
  constexpr const char* kOp = "residual_layer_norm";
  const auto& [weight, bias, eps, p] = arguments;
  if (detail::is_tracing())
    return layer_norm(residual + dropout(branch, p), {residual.size(-1)}, weight, bias, eps);
  detail::require_shape(kOp, "branch", branch, residual.shape(), residual);
  if (residual.dim() < 2)
    fail<ShapeError>("{}: needs tensors [..., tokens, size]; got {}.", kOp, residual.shape());
  const DType dtype = result_type({residual, branch});
  const Tensor total = empty(residual.shape(), {dtype, residual.device()});
  const Norm norm(Norm::Kind::layer, total, {total.size(-1)}, weight, bias, eps);
  const kernels::DropoutMask mask = detail::next_mask(kOp, p);
  const Packing samples =
      detail::is_packed(total) && total.dim() == 2
          ? scope().packing
          : Packing::uniform(total.size(0), total.shape().slice(1, total.dim() - 1).numel());

  const Tensor left = conformed(residual, dtype);
  const Tensor right = conformed(branch, dtype);
  const std::vector<Tensor> kept = norm.keep(total, weight, bias);
  const Tensor y = empty_like(total);
  kernels::residual_layer_norm(KernelCall(kOp, y.device()),
                               {mask, detail::sequences_of(samples), total.size(-1),
                                array_of(right), array_of(left), array_of(total)},
                               norm.describe(kept), array_of(kept[2]), eps, array_of(y));
  return record(
      kOp, y, {residual, weight, bias, branch}, kept,
      [=](const Tensor& dy, Saved saved, Needs needs) {
        Grads grads = norm.backward(dy, saved, needs, needs[0] || needs[3]);
        grads.push_back(needs[3] ? detail::dropped(mask, samples, grads[0]) : Tensor());
        return grads;
      },
      norm);
}

}  // namespace stretto
