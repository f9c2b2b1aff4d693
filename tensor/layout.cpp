#include "tensor/layout.h"

#include <algorithm>

#include "base/format.h"

namespace stretto::detail {

int64_t wrap_dim(const char* op, int64_t dim, int64_t rank) {
  if (dim < -rank || dim >= rank) {
    if (rank == 0)
      fail<IndexError>(
          "{}: a tensor of no dimensions has no dimension {}. Reshape it to [1] first.", op, dim);
    fail<IndexError>("{}: dimension {} is out of range; use {} to {}.", op, dim, -rank, rank - 1);
  }
  return dim < 0 ? dim + rank : dim;
}

unsigned dim_mask(const char* op, const Dims& dims, int64_t rank) {
  if (dims.empty()) return (1U << rank) - 1;
  unsigned mask = 0;
  for (const int64_t given : dims) {
    const int64_t dim = wrap_dim(op, given, rank);
    if (has_dim(mask, dim))
      fail<IndexError>("{}: dimension {} appears twice in {}.", op, dim, dims);
    mask |= 1U << dim;
  }
  return mask;
}

Shape order_of(MemoryFormat format, int64_t rank) {
  Shape order;
  for (int64_t dim = 0; dim < rank; ++dim) order.push_back(dim);
  if (format == MemoryFormat::channels_last && rank > 2)
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Shape memory_order(const Layout& layout) {
  return is_broadcast(layout) ? order_of(MemoryFormat::contiguous, layout.shape.size())
                              : layout.strides.descending_order();
}

Shape inverse_order(const Shape& order) {
  Shape inverse = order;
  for (int64_t i = 0; i < order.size(); ++i) inverse[order[i]] = i;
  return inverse;
}

Shape dense_strides(const Shape& shape, const Shape& order) {
  Shape strides = shape;
  int64_t stride = 1;
  for (int64_t i = order.size() - 1; i >= 0; --i) {
    strides[order[i]] = stride;
    stride *= std::max<int64_t>(shape[order[i]], 1);
  }
  return strides;
}

bool same_strides(const Shape& shape, const Shape& a, const Shape& b) {
  for (int64_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] > 1 && a[dim] != b[dim]) return shape.numel() == 0;
  }
  return true;
}

bool is_dense(const Layout& layout) {
  return same_strides(layout.shape, layout.strides,
                      dense_strides(layout.shape, memory_order(layout)));
}

bool is_broadcast(const Layout& layout) {
  for (int64_t dim = 0; dim < layout.shape.size(); ++dim) {
    if (layout.shape[dim] > 1 && layout.strides[dim] == 0) return true;
  }
  return false;
}

Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b) {
  Shape result = a.size() > b.size() ? a : b;
  const Shape& shorter = a.size() > b.size() ? b : a;
  for (int64_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (shorter[i] != size && shorter[i] != 1) {
      fail<ShapeError>(
          "{}: shapes {} and {} don't broadcast. Counting from the end, sizes must be equal or 1; "
          "reshape or unsqueeze one of them.",
          op, a, b);
    }
  }
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  const int64_t added = to.size() - from.size();
  return added >= 0 &&
         std::equal(from.begin(), from.end(), to.begin() + added,
                    [](int64_t size, int64_t target) { return size == target || size == 1; });
}

Shape broadcast_strides(const Layout& layout, const Shape& shape) {
  const int64_t added = shape.size() - layout.shape.size();
  Shape strides = Shape::filled(shape.size(), 0);
  for (int64_t dim = 0; dim < layout.shape.size(); ++dim) {
    if (layout.shape[dim] == shape[added + dim]) strides[added + dim] = layout.strides[dim];
  }
  return strides;
}

std::optional<Shape> reshaped_strides(const Layout& layout, const Shape& shape) {
  Shape strides = dense_strides(shape, order_of(MemoryFormat::contiguous, shape.size()));
  if (shape.numel() == 0) return strides;
  // From the inside out, each new dimension takes its elements from a run of evenly spaced ones.
  int64_t next = layout.shape.size() - 1;
  int64_t run = 1;
  int64_t stride = 1;
  for (int64_t dim = shape.size() - 1; dim >= 0; --dim) {
    for (; run % shape[dim] != 0; run *= layout.shape[next--]) {
      if (layout.shape[next] == 1) continue;
      if (run == 1) stride = layout.strides[next];
      else if (layout.strides[next] != run * stride) return std::nullopt;
    }
    strides[dim] = stride;
    stride *= shape[dim];
    run /= shape[dim];
  }
  return strides;
}

}  // namespace stretto::detail
