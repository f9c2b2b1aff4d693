// Arithmetic on shapes and strides.
#pragma once

#include <optional>

#include "tensor/impl.h"

namespace stretto::detail {

// Turns a negative dimension into a plain one, or throws, naming the op.
int64_t wrap_dim(const char* op, int64_t dim, int64_t rank);
// A bit for each dimension named, or for all if none is. A repeat throws.
unsigned dim_mask(const char* op, const Dims& dims, int64_t rank);
inline bool has_dim(unsigned mask, int64_t dim) { return (mask >> dim & 1U) != 0; }

// An order lists dimensions from the outermost in memory to the innermost.
Shape order_of(MemoryFormat format, int64_t rank);
// The order of a tensor's own memory; row-major if it is broadcast.
Shape memory_order(const Layout& layout);
Shape inverse_order(const Shape& order);
Shape dense_strides(const Shape& shape, const Shape& order);

// Whether two sets of strides reach the same elements of `shape`.
bool same_strides(const Shape& shape, const Shape& a, const Shape& b);
// Whether the elements fill a block of memory exactly, in any order.
bool is_dense(const Layout& layout);
bool is_broadcast(const Layout& layout);

Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);
Shape broadcast_strides(const Layout& layout, const Shape& shape);
// Strides that show the same elements in the same order as `shape`, if there are any.
std::optional<Shape> reshaped_strides(const Layout& layout, const Shape& shape);

}  // namespace stretto::detail
