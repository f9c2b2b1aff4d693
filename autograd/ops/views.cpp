// Ops that show the same memory in another shape.
#include <algorithm>

#include "autograd/ops/common.h"

namespace stretto {
namespace {

using detail::Layout;
using detail::layout_of;
using detail::view_of;
using detail::wrap_dim;

Tensor record_reshape(const char* name, const Tensor& y, const Tensor& x) {
  return record(name, y, {x}, {},
                [shape = x.shape()](const Tensor& dy, Saved /*saved*/, Needs /*needs*/) {
                  return Grads{dy.reshape(shape)};
                });
}

// Fills in a size given as -1, and checks the count.
Shape resolved_shape(const char* op, const Tensor& x, const Shape& wanted) {
  Shape shape = wanted;
  if (auto* const unknown = std::find(shape.begin(), shape.end(), -1); unknown != shape.end()) {
    *unknown = 1;
    if (std::any_of(shape.begin(), shape.end(), [](int64_t size) { return size <= 0; })) {
      fail<ShapeError>(
          "{}: can't work out the -1 in {}. Give one -1 at most, beside positive sizes.", op,
          wanted);
    }
    *unknown = x.numel() / shape.numel();
  }
  if (shape.numel() != x.numel())
    fail<ShapeError>("{}: shape {} doesn't fit the {} elements of a tensor of shape {}.", op,
                     wanted, x.numel(), x.shape());
  return shape;
}

// `length` entries, `step` apart, which the caller has checked.
Tensor strided_part(const char* name, const Tensor& x, int64_t dim, int64_t start, int64_t length,
                    int64_t step) {
  STRETTO_TRACE(strided_part(name, x, dim, start, length, step), "slice", {x},
                {dim, start, start + (length - 1) * step + 1, step});
  const auto part_of = [=](const Tensor& whole) {
    Layout layout = layout_of(whole);
    if (length > 0 && whole.numel() > 0) layout.offset += start * layout.strides[dim];
    layout.shape[dim] = length;
    if (length > 1) layout.strides[dim] *= step;
    return view_of(whole, layout);
  };
  return record(name, part_of(x), {x}, {},
                [=, shape = x.shape(), order = detail::memory_order(layout_of(x))](
                    const Tensor& dy, Saved /*saved*/, Needs needs) {
                  // Slices in a loop share one sum, or else their cost would be quadratic.
                  if (const Tensor& sum = needs.accumulator(0); sum.defined()) {
                    part_of(sum).add_(dy);
                    return Grads{sum};
                  }
                  const Tensor dx = detail::empty_in_order(shape, order, options_of(dy)).zero_();
                  part_of(dx).copy_(dy);
                  return Grads{dx};
                });
}

}  // namespace

Tensor Tensor::reshape(const Shape& shape) const {
  STRETTO_TRACE(reshape(shape), "reshape", {*this});
  const Shape sizes = resolved_shape("reshape", *this, shape);
  return (detail::reshaped_strides(impl().layout, sizes) ? *this : contiguous()).view(sizes);
}

Tensor Tensor::view(const Shape& shape) const {
  STRETTO_TRACE(view(shape), "reshape", {*this});
  const Shape sizes = resolved_shape("view", *this, shape);
  const auto strides = detail::reshaped_strides(impl().layout, sizes);
  if (!strides)
    fail<ShapeError>(
        "view: shape {} with strides {} can't be seen as {} without a copy. Use reshape.",
        this->shape(), this->strides(), sizes);
  return record_reshape("view", view_of(*this, {sizes, *strides, impl().layout.offset}), *this);
}

Tensor Tensor::flatten(int64_t start_dim, int64_t end_dim) const {
  if (dim() == 0) return reshape({1});
  const int64_t first = wrap_dim("flatten", start_dim, dim());
  const int64_t last = wrap_dim("flatten", end_dim, dim());
  if (first > last)
    fail<IndexError>("flatten: start_dim {} comes after end_dim {}.", start_dim, end_dim);
  Shape sizes = detail::with_size(shape(), first, shape().slice(first, last + 1).numel());
  for (int64_t merged = last; merged > first; --merged) sizes.erase(merged);
  return reshape(sizes);
}

Tensor Tensor::squeeze(const Dims& dims) const {
  const unsigned mask = detail::dim_mask("squeeze", dims, dim());
  Shape sizes;
  for (int64_t d = 0; d < dim(); ++d) {
    if (shape()[d] != 1 || !detail::has_dim(mask, d)) sizes.push_back(shape()[d]);
  }
  return view(sizes);
}

Tensor Tensor::unsqueeze(int64_t dim) const {
  Shape sizes = shape();
  sizes.insert(wrap_dim("unsqueeze", dim, this->dim() + 1), 1);
  return view(sizes);
}

Tensor Tensor::permute(const Shape& order) const {
  STRETTO_TRACE(permute(order), "permute", {*this}, {order.begin(), order.end()});
  if (order.size() != dim())
    fail<ShapeError>("permute: the order {} must name each of the {} dimensions of {} once.", order,
                     dim(), shape());
  detail::dim_mask("permute", order, dim());
  Shape dims = order;
  for (int64_t& d : dims) d = wrap_dim("permute", d, dim());
  return record(
      "permute", detail::permuted_view(*this, dims), {*this}, {},
      [inverse = detail::inverse_order(dims)](const Tensor& dy, Saved /*saved*/, Needs /*needs*/) {
        return Grads{dy.permute(inverse)};
      });
}

Tensor Tensor::transpose(int64_t dim0, int64_t dim1) const {
  Shape order = detail::order_of(MemoryFormat::contiguous, dim());
  std::swap(order[wrap_dim("transpose", dim0, dim())], order[wrap_dim("transpose", dim1, dim())]);
  return permute(order);
}

Tensor Tensor::expand(const Shape& shape) const {
  STRETTO_TRACE(expand(shape), "expand", {*this});
  Shape sizes = shape;
  for (int64_t back = 1; back <= std::min(dim(), sizes.size()); ++back) {
    if (sizes[sizes.size() - back] == -1) sizes[sizes.size() - back] = size(-back);
  }
  sizes.numel();
  if (!detail::broadcasts_to(this->shape(), sizes))
    fail<ShapeError>(
        "expand: can't expand {} to {}. Only sizes of 1 can grow, and new dimensions go in front.",
        this->shape(), shape);
  const Layout& layout = impl().layout;
  return record(
      "expand", view_of(*this, {sizes, detail::broadcast_strides(layout, sizes), layout.offset}),
      {*this}, {}, [](const Tensor& dy, Saved /*saved*/, Needs /*needs*/) { return Grads{dy}; });
}

Tensor Tensor::narrow(int64_t dim, int64_t start, int64_t length) const {
  dim = wrap_dim("narrow", dim, this->dim());
  const int64_t first = start < 0 ? start + size(dim) : start;
  if (first < 0 || length < 0 || length > size(dim) - first)
    fail<IndexError>("narrow: {} entries from {} don't fit in dimension {} of {}.", length, start,
                     dim, shape());
  return strided_part("narrow", *this, dim, first, length, 1);
}

Tensor Tensor::slice(int64_t dim, int64_t start, int64_t end, int64_t step) const {
  dim = wrap_dim("slice", dim, this->dim());
  if (step < 1)
    fail<ValueError>("slice: the step must be positive; got {}. To reverse, use flip.", step);
  const auto bound = [&](int64_t i) {
    return std::clamp<int64_t>(i < 0 ? i + size(dim) : i, 0, size(dim));
  };
  const int64_t span = bound(end) - bound(start);
  return strided_part("slice", *this, dim, bound(start), span > 0 ? (span - 1) / step + 1 : 0,
                      step);
}

Tensor Tensor::select(int64_t dim, int64_t index) const {
  dim = wrap_dim("select", dim, this->dim());
  if (index < -size(dim) || index >= size(dim))
    fail<IndexError>("select: index {} is out of range for dimension {} of {}.", index, dim,
                     shape());
  return narrow(dim, index, 1).squeeze(dim);
}

Tensor Tensor::index(const std::vector<Subscript>& subscripts) const {
  using Kind = Subscript::Kind;
  const auto count = [&](Kind kind) {
    return std::count_if(subscripts.begin(), subscripts.end(),
                         [=](const Subscript& s) { return s.kind == kind; });
  };
  const int64_t named = count(Kind::position) + count(Kind::slice);
  if (named > dim())
    fail<IndexError>("index: {} subscripts are too many for shape {}.", named, shape());
  if (count(Kind::ellipsis) > 1) fail<IndexError>("index: only one ellipsis is allowed.");

  Tensor result = *this;
  int64_t next = 0;
  for (const auto& [kind, range] : subscripts) {
    if (kind == Kind::position) result = result.select(next, range.start);
    else if (kind == Kind::slice) result = result.slice(next++, range.start, range.end, range.step);
    else if (kind == Kind::new_axis) result = result.unsqueeze(next++);
    else next += dim() - named;
  }
  return result;
}

}  // namespace stretto
