#include "autograd/ops/layer_norm.h"

#include "autograd/ops/sequences.h"
#include "kernels/cuda/cuda.h"
#include "kernels/dropout.h"

namespace stretto {
namespace {

using detail::conformed;

// The dropout in residual + dropout(branch).
struct BranchDropout {
  kernels::DropoutMask mask;
  Packing samples;

  BranchDropout(const char* op, const Tensor& residual, const Tensor& branch, double p)
      : mask(detail::next_mask(op, p)) {
    detail::require_shape(op, "branch", branch, residual.shape(), residual);
    if (residual.dim() < 2)
      fail<ShapeError>("{}: needs tensors [..., tokens, size]; got {}.", op, residual.shape());
    samples = detail::is_packed(residual) && residual.dim() == 2
                  ? scope().packing
                  : Packing::uniform(residual.size(0),
                                     residual.shape().slice(1, residual.dim() - 1).numel());
  }

  kernels::DropoutSum describe(const Tensor& residual, const Tensor& branch,
                               const Tensor& total) const {
    return {mask,
            detail::sequences_of(samples),
            total.size(-1),
            array_of(branch),
            array_of(residual),
            array_of(total)};
  }
};

// Asks a norm's backward pass for the gradient of a branch that was added to its input.
struct Branch {
  const BranchDropout& dropout;
  DType dtype;
  bool takes_accumulated = false;  // also what other ops have already sent to the sum
};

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

  Tensor forward(Saved kept, DType dtype) const {
    Tensor y = empty(kept[0].shape(), {dtype, kept[0].device()});
    kernels::layer_norm_forward(KernelCall(op(), y.device()), describe(kept), array_of(kept[2]),
                                eps_, array_of(y));
    return y;
  }
  // The forward pass is cheap, so the tape runs it again instead of keeping the output.
  Tensor operator()(Saved kept) const { return forward(kept, kept[0].dtype()); }

  // Also computes the input, `kept[0]`, as residual + dropout(branch). `narrow_y` is optional.
  void add_and_forward(const BranchDropout& dropout, const Tensor& residual, const Tensor& branch,
                       Saved kept, const Tensor& y, const Tensor& narrow_y = {}) const {
    const bool converts_as_it_loads = detail::is_gpu(y.device()) && *wide_.dtype == DType::f32 &&
                                      is_floating(branch.dtype()) && is_floating(residual.dtype());
    const auto dense = [&](const Tensor& x) {
      return conformed(x, converts_as_it_loads ? x.dtype() : kept[0].dtype());
    };
    kernels::LayerNorm norm = describe(kept);
    norm.narrow_y = array_of(narrow_y);
    kernels::residual_layer_norm(KernelCall(op(), y.device()),
                                 dropout.describe(dense(residual), dense(branch), kept[0]), norm,
                                 array_of(kept[2]), eps_, array_of(y));
  }

  // Puts `y` on the tape as the norm of `inputs[0]`.
  Tensor recorded(const Tensor& y, const std::vector<Tensor>& inputs,
                  const std::vector<Tensor>& kept) const {
    return record(
        op(), y, inputs, kept,
        [*this](const Tensor& dy, Saved saved, Needs needs) { return backward(dy, saved, needs); },
        *this);
  }

  // The branch's gradient is the fourth.
  Grads backward(const Tensor& gradient, Saved saved, Needs needs,
                 const std::optional<Branch>& branch = {}) const {
    const Tensor dy = conformed(gradient, gradient.dtype());
    const bool is_gpu = detail::is_gpu(dy.device());
    Grads grads{
        {}, needs[1] ? empty(shape_, wide_) : Tensor(), needs[2] ? empty(shape_, wide_) : Tensor()};
    if (is_gpu && needs[0]) grads[0] = needs.accumulator(0);
    const bool accumulates = grads[0].defined() && grads[0].is_contiguous();
    if (!accumulates)
      grads[0] = needs[0] || branch ? empty(dy.shape(), options_of(saved[0])) : Tensor();
    const KernelCall call(op(), dy.device());
    if (!is_gpu) {
      kernels::layer_norm_backward(call, describe(saved), array_of(dy), array_of(grads[0]),
                                   array_of(grads[1]), array_of(grads[2]));
      if (branch)
        grads.push_back(detail::dropped(branch->dropout.mask, branch->dropout.samples, grads[0]));
      return grads;
    }
    std::optional<kernels::DropoutSum> dropping;
    if (branch) {
      grads.push_back(empty(dy.shape(), {branch->dtype, dy.device()}));
      dropping = branch->dropout.describe({}, {}, grads[3]);
    }
    kernels::cuda::layer_norm_backward(
        call, describe(saved),
        {array_of(dy), array_of(grads[0]), array_of(grads[1]), array_of(grads[2]), accumulates,
         branch && branch->takes_accumulated},
        dropping ? &*dropping : nullptr);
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
  return norm.recorded(norm(kept), {input, weight, bias}, kept);
}

Norm norm_of(const detail::RowNorm& a, const Tensor& input) {
  return {a.is_rms ? Norm::Kind::rms : Norm::Kind::layer, input, {a.size}, a.weight, a.bias, a.eps};
}

DType type_for_products(const Tensor& x) {
  return detail::stored_type(detail::resolved(scope().precision, x.device()), x);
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
  const BranchDropout dropping(kOp, residual, branch, p);
  const Tensor total =
      empty(residual.shape(), {result_type({residual, branch}), residual.device()});
  const Norm norm(Norm::Kind::layer, total, {total.size(-1)}, weight, bias, eps);
  const std::vector<Tensor> kept = norm.keep(total, weight, bias);
  const Tensor y = empty_like(total);
  // The result feeds the next residual sum, and the next branch's products.
  const Tensor narrow_y = detail::narrows_products(y.device()) && type_for_products(y) != y.dtype()
                              ? empty(y.shape(), {type_for_products(y), y.device()})
                              : Tensor();
  norm.add_and_forward(dropping, residual, branch, kept, y, narrow_y);
  if (narrow_y.defined()) detail::remember_narrowed(y, narrow_y);
  return record(
      kOp, y, {residual, weight, bias, branch}, kept,
      [=](const Tensor& dy, Saved saved, Needs needs) {
        if (needs[3]) return norm.backward(dy, saved, needs, Branch{dropping, needs.dtype(3)});
        Grads grads = norm.backward(dy, saved, needs);
        grads.emplace_back();
        return grads;
      },
      norm);
}

Tensor detail::norm_for_products(const Tensor& x, const RowNorm& arguments) {
  const Norm norm = norm_of(arguments, x);
  const std::vector<Tensor> kept =
      norm.keep(conformed(x, x.dtype()), arguments.weight, arguments.bias);
  return norm.recorded(norm.forward(kept, type_for_products(x)),
                       {x, arguments.weight, arguments.bias}, kept);
}

std::pair<Tensor, Tensor> detail::add_and_norm_for_products(const Tensor& residual,
                                                            const Tensor& branch, double p,
                                                            const RowNorm& arguments) {
  const BranchDropout dropping("add", residual, branch, p);
  const Tensor values =
      empty(residual.shape(), {result_type({residual, branch}), residual.device()});
  const Norm norm = norm_of(arguments, values);
  const std::vector<Tensor> kept = norm.keep(values, arguments.weight, arguments.bias);
  const Tensor y = empty(values.shape(), {type_for_products(values), values.device()});
  norm.add_and_forward(dropping, residual, branch, kept, y);
  // The norm is usually the last to add to the sum's gradient, so it writes the branch's too. The
  // reference that is held here keeps any later op from adding in place.
  struct Written {
    Tensor of_sum;
    Tensor of_branch;
  };
  const auto written = std::make_shared<Written>();
  const Tensor total = record(
      "add", values, {residual, branch}, {}, [=](const Tensor& dy, Saved /*saved*/, Needs needs) {
        const Written early = std::exchange(*written, {});
        if (early.of_sum.is_same(dy)) return Grads{dy, early.of_branch};
        return Grads{dy, needs[1] ? dropped(dropping.mask, dropping.samples, dy) : Tensor()};
      });
  const auto backward = [=, dtype = branch.dtype()](const Tensor& dy, Saved saved, Needs needs) {
    Grads grads = norm.backward(dy, saved, needs, Branch{dropping, dtype, true});
    *written = {grads[0], grads[3]};
    grads.pop_back();
    return grads;
  };
  return {total, record(norm.op(), y, {total, arguments.weight, arguments.bias}, kept, backward)};
}

}  // namespace stretto
