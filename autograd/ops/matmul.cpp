#include "autograd/ops/gemm.h"
#include "kernels/cuda/cuda.h"
#include "kernels/gemm.h"
#include "tensor/quantized.h"

namespace stretto {
namespace {

using detail::as_rows;
using detail::gemm_into;
using detail::needed_by;

kernels::Matrices matrices(const Tensor& x) {
  const Shape& strides = x.strides();
  return {array_of(x), x.dim() == 3 ? strides[0] : 0, strides[x.dim() - 2], strides.back()};
}

kernels::Matrices weight_matrix(const Tensor& weight) {
  const Quantization format = detail::quantization_of(weight);
  if (format == Quantization::none) return matrices(weight);
  return {array_of(weight), 0, detail::logical_shape(weight)[1], 1, format};
}

kernels::LowRankTerm low_rank_term(const detail::Epilogue& epilogue) {
  if (!epilogue.low_rank_a.defined()) return {};
  return {epilogue.low_rank_a.size(1), matrices(epilogue.low_rank_a),
          matrices(epilogue.low_rank_b)};
}

void multiply_into(const Tensor& out, const Tensor& a, const kernels::Matrices& b, int64_t columns,
                   const detail::Epilogue& epilogue) {
  (epilogue.is_thin ? kernels::gemv : kernels::gemm)(
      KernelCall("matmul", a.device()),
      {a.dim() == 3 ? a.size(0) : 1, a.size(-2), columns, a.size(-1), matrices(a), b, array_of(out),
       array_of(epilogue.bias), epilogue.activation, epilogue.accumulate,
       array_of(epilogue.activated), low_rank_term(epilogue)});
}

Tensor product(const Tensor& a, const Tensor& b, DType dtype) {
  Tensor y = empty(detail::with_size(a.shape(), a.dim() - 1, b.size(-1)), {dtype, a.device()});
  gemm_into(y, a, b);
  return y;
}

Tensor recorded_gemm(const Tensor& a, const Tensor& b) {
  return record("matmul", product(a, b, *detail::product_options(a).dtype), {a, b},
                save(needed_by(b, a), needed_by(a, b)),
                [](const Tensor& dy, Saved saved, Needs needs) {
                  return Grads{needs[0] ? product(dy, saved[1].t(), needs.dtype(0)) : Tensor(),
                               needs[1] ? product(saved[0].t(), dy, needs.dtype(1)) : Tensor()};
                });
}

Shape appended(Shape shape, int64_t rows, int64_t columns) {
  shape.push_back(rows);
  shape.push_back(columns);
  return shape;
}

// dy times the activation's slope at z.
Tensor through_activation(Activation activation, const Tensor& dy, const Tensor& z) {
  using kernels::MapOp;
  if (activation == Activation::none) return dy;
  const MapOp slope = activation == Activation::relu   ? MapOp::relu_backward
                      : activation == Activation::gelu ? MapOp::gelu_backward
                      : activation == Activation::silu ? MapOp::silu_backward
                                                       : MapOp::gelu_tanh_backward;
  return detail::map("linear", slope, dy.dtype(), {dy, z});
}

void require_rank(const char* op, const Tensor& a, const Tensor& b, int64_t rank) {
  if (a.dim() != rank || b.dim() != rank)
    fail<ShapeError>("{}: needs two tensors of rank {}; got {} and {}. Use matmul for other ranks.",
                     op, rank, a.shape(), b.shape());
}

}  // namespace

void detail::gemm_into(const Tensor& out, const Tensor& a, const Tensor& b,
                       const Epilogue& epilogue) {
  multiply_into(out, a, matrices(b), b.size(-1), epilogue);
}

void detail::linear_into(const Tensor& out, const Tensor& x, const Tensor& weight,
                         const Epilogue& epilogue) {
  kernels::Matrices transposed = weight_matrix(weight);
  std::swap(transposed.row_stride, transposed.column_stride);
  multiply_into(out, x, transposed, weight.size(0), epilogue);
}

void detail::input_gradient_into(const Tensor& dx, const Tensor& dy, const Tensor& weight,
                                 const Epilogue& epilogue) {
  multiply_into(dx, dy, weight_matrix(weight), dx.size(1), epilogue);
}

std::pair<Tensor, Tensor> detail::gradients_before(Activation activation, const Tensor& dy,
                                                   const Tensor& z, bool needs_bias) {
  if (!needs_bias || !is_gpu(dy.device())) {
    const Tensor dz = through_activation(activation, dy, z);
    return {dz, needs_bias ? sum(dz, 0) : Tensor()};
  }
  const Tensor dense = conformed(dy, dy.dtype());
  const Tensor dz = activation == Activation::none ? dense : empty(dy.shape(), options_of(dy));
  const Tensor dbias = empty({dy.size(1)}, {kernels::compute_type(dy.dtype()), dy.device()});
  kernels::cuda::bias_gradient(KernelCall("linear", dy.device()),
                               {dy.size(0), dy.size(1), activation, array_of(dense), array_of(z),
                                array_of(dz), array_of(dbias)});
  return {dz, dbias};
}

void detail::check_linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  require_floating("linear", x);
  const bool may_differ = is_quantized(weight) ? x.dtype() != DType::f64
                                               : x.dtype() == DType::f32 && is_compact(weight);
  if (may_differ) require_on("linear", x.device(), weight);
  else require_same_type("linear", x, "weight", weight);
  require_same_type("linear", x, "bias", bias);
  const Shape shape = logical_shape(weight);
  if (x.dim() == 0 || shape.size() != 2)
    fail<ShapeError>("linear: needs an input [..., in] and a weight [out, in]; got {} and {}.",
                     x.shape(), shape);
  if (x.size(-1) != shape[1]) {
    fail<ShapeError>(
        "linear: the input's last size must equal the weight's second; got input {} and weight {}. "
        "Flatten the input or set in_features to {}.",
        x.shape(), shape, x.size(-1));
  }
  require_shape("linear", "bias", bias, {shape[0]}, x);
}

Tensor detail::empty_linear_output(const Tensor& x, const Tensor& weight) {
  // So narrow a layer is usually a head. Its scores keep all their digits, which costs nothing.
  constexpr int64_t kNarrow = 32;
  const bool is_head =
      scope().product_precision == Precision::amp_int12 && weight.size(0) <= kNarrow;
  return empty(
      {x.size(0), weight.size(0)},
      is_head ? TensorOptions{kernels::compute_type(x.dtype()), x.device()} : product_options(x));
}

Tensor detail::as_rows(const Tensor& x) {
  return x.dim() == 2 ? x : x.reshape({x.shape().slice(0, x.dim() - 1).numel(), x.size(-1)});
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  STRETTO_TRACE(matmul(a, b), "matmul", {a, b});
  if (scope().precision != Precision::fp32) return detail::with_autocast(matmul, a, b);
  detail::require_floating("matmul", a);
  detail::require_same_type("matmul", a, "other", b);
  if (a.dim() == 0 || b.dim() == 0)
    fail<ShapeError>("matmul: needs at least one dimension each; got {} and {}. Use * to scale.",
                     a.shape(), b.shape());
  if (a.size(-1) != b.size(b.dim() == 1 ? 0 : -2)) {
    fail<ShapeError>(
        "matmul: the first's columns must equal the second's rows; got {} and {}. Transpose or "
        "reshape one of them.",
        a.shape(), b.shape());
  }
  if (b.dim() == 1) return matmul(a, b.unsqueeze(1)).squeeze(-1);
  if (a.dim() == 1) return matmul(a.unsqueeze(0), b).squeeze(-2);
  if (b.dim() == 2)
    return recorded_gemm(as_rows(a), b).view(detail::with_size(a.shape(), a.dim() - 1, b.size(1)));

  const Shape batch = detail::broadcast_shapes("matmul", a.shape().slice(0, a.dim() - 2),
                                               b.shape().slice(0, b.dim() - 2));
  const auto as_batch = [&](const Tensor& x) {
    return x.expand(appended(batch, x.size(-2), x.size(-1)))
        .reshape({batch.numel(), x.size(-2), x.size(-1)});
  };
  return recorded_gemm(as_batch(a), as_batch(b)).view(appended(batch, a.size(-2), b.size(-1)));
}

Tensor mm(const Tensor& a, const Tensor& b) {
  require_rank("mm", a, b, 2);
  return matmul(a, b);
}

Tensor bmm(const Tensor& a, const Tensor& b) {
  require_rank("bmm", a, b, 3);
  return matmul(a, b);
}

Tensor dot(const Tensor& a, const Tensor& b) {
  require_rank("dot", a, b, 1);
  detail::require_shape("dot", "other", b, a.shape(), a);
  return sum(a * b);
}

Tensor outer(const Tensor& a, const Tensor& b) {
  require_rank("outer", a, b, 1);
  return a.unsqueeze(1) * b;
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, Activation activation) {
  STRETTO_TRACE(linear(x, weight, bias, activation), "linear", {x, weight, bias},
                {static_cast<int>(activation)});
  if (scope().precision != Precision::fp32) {
    const detail::InProduct running(x.device());
    return linear(x, weight, bias, activation);
  }
  detail::check_linear(x, weight, bias);
  if (x.dim() != 2)
    return linear(as_rows(x), weight, bias, activation)
        .view(detail::with_size(x.shape(), x.dim() - 1, weight.size(0)));
  // Only ReLU's derivative can be found from its output. The other activations save their input
  // instead.
  const bool keeps_input = activation != Activation::relu && activation != Activation::none &&
                           (is_tracked(x) || is_tracked(weight) || is_tracked(bias));
  const Tensor y = detail::empty_linear_output(x, weight);
  const Tensor z = keeps_input ? empty_like(y) : y;
  const Tensor input = detail::as_factor(x);
  const Tensor matrix = detail::as_factor(weight);
  detail::linear_into(z, input, matrix,
                      {detail::dense_bias(detail::as_factor(bias)), activation, false,
                       keeps_input ? y : Tensor(), detail::is_inference(weight)});
  const Rebuild rebuild = [activation](Saved saved) { return activate(saved[2], activation); };
  return record(
      "linear", y, {x, weight, bias},
      save(needed_by(weight, input), needed_by(x, matrix),
           activation != Activation::none ? z : Tensor()),
      [activation, x_shape = x.shape(), shape = weight.shape()](const Tensor& dy, Saved saved,
                                                                Needs needs) {
        const auto [dz, dbias] = detail::gradients_before(activation, dy, saved[2], needs[2]);
        const detail::GradientTarget dweight(needs, 1, shape, dy, MemoryFormat::contiguous);
        if (needs[1])
          gemm_into(dweight.tensor, dz.t(), saved[0], {.accumulate = dweight.accumulate});
        const detail::GradientTarget dx(needs, 0, x_shape, dy, MemoryFormat::contiguous);
        if (needs[0])
          detail::input_gradient_into(dx.tensor, dz, saved[1], {.accumulate = dx.accumulate});
        return Grads{dx.tensor, dweight.tensor, dbias};
      },
      keeps_input ? rebuild : Rebuild());
}

Tensor Tensor::matmul(const Tensor& other) const { return stretto::matmul(*this, other); }

}  // namespace stretto
