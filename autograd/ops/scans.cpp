// Running products, and reductions by index. Each is a parallel scan (Hillis and Steele, 1986) of
// element-wise ops, so it takes log2(n) passes on any device, and has a gradient even at zeros.
#include "autograd/ops/common.h"

namespace stretto {
namespace {

using Combine = Tensor (*)(const Tensor& earlier, const Tensor& later);

// Given sorted `segments`, only values of the same segment are combined.
Tensor scan(Tensor x, int64_t dim, Combine combine, const Tensor& segments = {}) {
  const int64_t size = x.size(dim);
  x = size > 1 ? detail::with_fixed_size(x, dim) : x.clone();
  for (int64_t reach = 1; reach < size; reach *= 2) {
    const auto earlier = [&](const Tensor& v) { return v.slice(dim, 0, size - reach); };
    const auto later = [&](const Tensor& v) { return v.slice(dim, reach, size); };
    Tensor combined = combine(earlier(x), later(x));
    if (segments.defined())
      combined = where(earlier(segments) == later(segments), combined, later(x));
    x = cat({x.slice(dim, 0, reach), combined}, dim);
  }
  return x;
}

Tensor product_of(const Tensor& a, const Tensor& b) { return a * b; }
Tensor larger_of(const Tensor& a, const Tensor& b) { return maximum(a, b); }
Tensor smaller_of(const Tensor& a, const Tensor& b) { return minimum(a, b); }

Tensor reduce_by_index(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                       ScatterReduction reduce, bool include_self) {
  using enum ScatterReduction;
  const Tensor counts =
      scatter_add(zeros_like(x, DType::i64), dim, index, ones_like(source, DType::i64));
  if (reduce == sum || reduce == mean) {
    const Tensor total =
        scatter_add(include_self ? x : where(counts > 0, 0, x), dim, index, source);
    const Tensor terms =
        reduce == sum ? ones({}, options_of(counts)) : clamp_min(counts + int{include_self}, 1);
    return is_floating(x.dtype()) ? total / terms : floor_divide(total, terms).to(x.dtype());
  }
  // After sorting, each place's last value has them all, and that is the one which `scatter` keeps.
  const Combine combine = reduce == prod ? product_of : reduce == amax ? larger_of : smaller_of;
  const Selection places = sort(index % x.size(dim), dim);
  const Tensor running = scan(gather(source, dim, places.indices), dim, combine, places.values);
  const Tensor reduced = scatter(x, dim, places.values, running);
  return include_self ? where(counts > 0, combine(x, reduced), x) : reduced;
}

}  // namespace

Tensor cumprod(const Tensor& x, int64_t dim) {
  dim = detail::wrap_dim("cumprod", dim, x.dim());
  if (!is_floating(x.dtype())) return scan(x.to(DType::i64), dim, product_of);
  // The product of a stretch may overflow f32 where no running product does.
  return scan(x.to(DType::f64), dim, product_of).to(x.dtype());
}

Tensor logcumsumexp(const Tensor& x, int64_t dim) {
  dim = detail::wrap_dim("logcumsumexp", dim, x.dim());
  return detail::composed([=](const Tensor& v) { return scan(v, dim, logaddexp); }, x);
}

Tensor scatter_reduce(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                      ScatterReduction reduce, bool include_self) {
  dim = detail::wrap_dim("scatter_reduce", dim, x.dim());
  detail::require_same_type("scatter_reduce", x, "source", source);
  const auto compose = [&](const Tensor& own, const Tensor& values) {
    return reduce_by_index(own, dim, index, values, reduce, include_self);
  };
  return is_floating(x.dtype()) ? detail::composed(compose, x, source) : compose(x, source);
}

}  // namespace stretto
