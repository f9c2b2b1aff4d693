#include "autograd/node.h"
#include "autograd/ops/common.h"
#include "kernels/reduce.h"

namespace stretto {
namespace {

using detail::has_dim;
using kernels::ReduceOp;

// Which dimensions of a shape a reduction removes. It holds no tensor, so gradients can capture it.
struct ReducedDims {
  const char* name;
  Shape shape;
  unsigned mask;
  Shape kept_shape = shape;  // with 1 for each reduced dimension
  Shape result_shape;
  int64_t count = 1;

  ReducedDims(const char* op, const Tensor& x, const Dims& dims, bool keepdim)
      : name(op), shape(x.shape()), mask(detail::dim_mask(op, dims, x.dim())) {
    for (int64_t dim = 0; dim < shape.size(); ++dim) {
      if (has_dim(mask, dim)) count *= std::exchange(kept_shape[dim], 1);
      if (keepdim || !has_dim(mask, dim)) result_shape.push_back(kept_shape[dim]);
    }
  }

  // Reads x in about its own memory order: kept dimensions, reduced ones, then trailing kept ones.
  Tensor run(ReduceOp op, const Tensor& x, DType dtype, double scale = 1) const {
    STRETTO_TRACE(run(op, x, dtype, scale), "reduce", {x},
                  {static_cast<int>(op), mask, std::string_view(name) == "mean"});
    const Shape memory_order = detail::memory_order(detail::layout_of(x));
    int64_t inner_start = shape.size();
    while (inner_start > 0 && !has_dim(mask, memory_order[inner_start - 1])) --inner_start;
    Shape order;
    int64_t outer_rank = 0;
    for (int64_t i = 0; i < shape.size(); ++i) {
      const bool is_outer = i < inner_start && !has_dim(mask, memory_order[i]);
      order.insert(is_outer ? outer_rank++ : i, memory_order[i]);
    }
    const Shape sizes = shape.permuted(order);
    const kernels::Axis axis{sizes.slice(0, outer_rank).numel(), count,
                             sizes.slice(inner_start, sizes.size()).numel()};
    const Tensor out = detail::empty_in_order(kept_shape, order, {dtype, x.device()});
    kernels::reduce(KernelCall(name, x.device()), op,
                    {array_of(x), sizes, x.strides().permuted(order)}, axis, scale, array_of(out));
    return out.view(result_shape);
  }

  // A result, or its gradient, lined up with the input.
  Tensor spread(const Tensor& result) const { return result.reshape(kept_shape).expand(shape); }
};

DType sum_type(const Tensor& x) { return is_floating(x.dtype()) ? x.dtype() : DType::i64; }

// 16-bit values are widened, so that what is built from several ops is rounded only once.
Tensor widened(const char* op, const Tensor& x) {
  detail::require_floating(op, x);
  return x.to(kernels::compute_type(x.dtype()));
}

Tensor extreme(const char* name, ReduceOp op, const Tensor& x, const Dims& dims, bool keepdim) {
  const ReducedDims r(name, x, dims, keepdim);
  if (r.count == 0)
    fail<ShapeError>("{}: there is nothing to choose from in shape {}.", name, x.shape());
  const Tensor y = r.run(op, x, x.dtype());
  return record(name, y, {x}, save(x, y), [r](const Tensor& dy, Saved saved, Needs /*needs*/) {
    const Tensor is_chosen = saved[0] == r.spread(saved[1]);  // ties share the gradient
    return Grads{r.spread(dy / r.run(ReduceOp::sum, is_chosen, DType::i64)) * is_chosen};
  });
}

}  // namespace

Tensor detail::sum_to_shape(const Tensor& gradient, const Shape& shape) {
  const int64_t added = gradient.dim() - shape.size();
  Shape dims;
  for (int64_t dim = 0; dim < gradient.dim(); ++dim) {
    if (dim < added || shape[dim - added] != gradient.size(dim)) dims.push_back(dim);
  }
  return sum(gradient, dims).view(shape);
}

Tensor sum(const Tensor& x, const Dims& dims, bool keepdim) {
  const ReducedDims r("sum", x, dims, keepdim);
  return record(
      "sum", r.run(ReduceOp::sum, x, sum_type(x)), {x}, {},
      [r](const Tensor& dy, Saved /*saved*/, Needs /*needs*/) { return Grads{r.spread(dy)}; });
}

Tensor mean(const Tensor& x, const Dims& dims, bool keepdim) {
  if (!is_floating(x.dtype()))
    return sum(x, dims, keepdim)
        .to(DType::f64)
        .div_(ReducedDims("mean", x, dims, keepdim).count)
        .to(DType::f32);
  const ReducedDims r("mean", x, dims, keepdim);
  return record("mean", r.run(ReduceOp::sum, x, x.dtype(), 1 / static_cast<double>(r.count)), {x},
                {}, [r](const Tensor& dy, Saved /*saved*/, Needs /*needs*/) {
                  return Grads{r.spread(dy / r.count)};
                });
}

Tensor prod(const Tensor& x, const Dims& dims, bool keepdim) {
  const ReducedDims r("prod", x, dims, keepdim);
  return record(
      "prod", r.run(ReduceOp::product, x, sum_type(x)), {x}, save(x),
      [r](const Tensor& dy, Saved saved, Needs /*needs*/) {
        // Each slope is the product of the other values, which is zero if any of those is.
        const Tensor is_zero = saved[0] == 0;
        const Tensor factors = where(is_zero, 1, saved[0]);
        const Tensor has_other_zero = r.spread(r.run(ReduceOp::sum, is_zero, DType::i64)) > is_zero;
        return Grads{where(has_other_zero, 0,
                           r.spread(dy * r.run(ReduceOp::product, factors, dy.dtype())) / factors)};
      });
}

Tensor amax(const Tensor& x, const Dims& dims, bool keepdim) {
  return extreme("amax", ReduceOp::max, x, dims, keepdim);
}
Tensor amin(const Tensor& x, const Dims& dims, bool keepdim) {
  return extreme("amin", ReduceOp::min, x, dims, keepdim);
}

Tensor all(const Tensor& x, const Dims& dims, bool keepdim) { return ~any(x == 0, dims, keepdim); }

Tensor any(const Tensor& x, const Dims& dims, bool keepdim) {
  return ReducedDims("any", x, dims, keepdim)
      .run(ReduceOp::sum, x.to(DType::boolean), DType::boolean);
}

Tensor norm(const Tensor& x, double p, const Dims& dims, bool keepdim) {
  detail::require_floating("norm", x);
  if (!(p > 0))
    fail<ValueError>("norm: p must be positive; got {}. The dimensions come after it.", p);
  if (std::isinf(p)) return amax(abs(x), dims, keepdim);
  if (p != 2) return pow(sum(pow(abs(widened("norm", x)), p), dims, keepdim), 1 / p).to(x.dtype());
  const ReducedDims r("norm", x, dims, keepdim);
  const Tensor y = sqrt(r.run(ReduceOp::sum_of_squares, x, DType::f64)).to(x.dtype());
  return record("norm", y, {x}, save(x, y), [r](const Tensor& dy, Saved saved, Needs /*needs*/) {
    return Grads{saved[0] * r.spread(where(saved[1] == 0, 0, dy / saved[1]))};
  });
}

Tensor normalize(const Tensor& x, double p, int64_t dim, double eps) {
  return x / clamp_min(norm(x, p, dim, true), eps);
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b, int64_t dim, double eps) {
  const Shape shape = detail::broadcast_shapes("cosine_similarity", a.shape(), b.shape());
  return detail::composed(
      [&](const Tensor& u, const Tensor& v) {
        return sum(
            normalize(u.expand(shape), 2, dim, eps) * normalize(v.expand(shape), 2, dim, eps), dim);
      },
      a, b);
}

Tensor logsumexp(const Tensor& x, const Dims& dims, bool keepdim) {
  const ReducedDims r("logsumexp", x, dims, keepdim);
  const Tensor wide = widened("logsumexp", x);
  const Tensor largest = r.run(ReduceOp::max, wide, wide.dtype());
  const Tensor shift = where(isfinite(largest), largest, 0);
  return (log(sum(exp(wide - r.spread(shift)), dims, keepdim)) + shift).to(x.dtype());
}

Tensor var(const Tensor& x, const Dims& dims, int64_t correction, bool keepdim) {
  const ReducedDims r("var", x, dims, keepdim);
  const Tensor wide = widened("var", x);
  const Tensor squares = sum(square(wide - mean(wide, dims, true)), dims, keepdim);
  return (squares / std::max<int64_t>(r.count - correction, 0)).to(x.dtype());
}

Tensor stddev(const Tensor& x, const Dims& dims, int64_t correction, bool keepdim) {
  const ReducedDims r("stddev", x, dims, keepdim);
  const Tensor wide = widened("stddev", x);
  // Through the norm, whose gradient at zero is zero and not NaN.
  const Tensor spread = norm(wide - mean(wide, dims, true), 2, dims, keepdim);
  return (spread / std::sqrt(std::max<int64_t>(r.count - correction, 0))).to(x.dtype());
}

Tensor cumsum(const Tensor& x, int64_t dim) {
  STRETTO_TRACE(cumsum(x, dim), "cumsum", {x}, {dim});
  dim = detail::wrap_dim("cumsum", dim, x.dim());
  const Tensor values = detail::conformed(x, kernels::compute_type(x.dtype()));
  const Tensor y = empty(x.shape(), options_of(values));
  kernels::cumulative_sum(KernelCall("cumsum", x.device()), array_of(values),
                          detail::axis_of(x.shape(), dim), array_of(y));
  return record("cumsum", y.to(sum_type(x)), {x}, {},
                [dim](const Tensor& dy, Saved /*saved*/, Needs /*needs*/) {
                  return Grads{flip(cumsum(flip(dy, dim), dim), dim)};
                });
}

Tensor Tensor::sum(const Dims& dims, bool keepdim) const {
  return stretto::sum(*this, dims, keepdim);
}
Tensor Tensor::mean(const Dims& dims, bool keepdim) const {
  return stretto::mean(*this, dims, keepdim);
}
Tensor Tensor::norm(double p, const Dims& dims, bool keepdim) const {
  return stretto::norm(*this, p, dims, keepdim);
}
Tensor Tensor::max() const { return amax(*this); }
Tensor Tensor::min() const { return amin(*this); }
Tensor Tensor::all() const { return stretto::all(*this); }
Tensor Tensor::any() const { return stretto::any(*this); }

}  // namespace stretto
