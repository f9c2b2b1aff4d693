// Tensor maths, under PyTorch's names and with its broadcasting and type promotion.
// Views, conversions and writes in place are methods of Tensor.
#pragma once

#include <optional>
#include <string_view>

#include "stretto/tensor/factories.h"

namespace stretto {

/// The type that an op on these gives: a number or a zero-dimensional tensor raises the type only
/// from bool to integer or from integer to floating.
DType result_type(std::initializer_list<Operand> operands);

// Arithmetic.
Tensor add(const Operand& a, const Operand& b);  ///< a + b
Tensor sub(const Operand& a, const Operand& b);  ///< a - b
Tensor mul(const Operand& a, const Operand& b);  ///< a * b
/// True division: integers give f32.
Tensor div(const Operand& a, const Operand& b);
Tensor floor_divide(const Operand& a, const Operand& b);  ///< The quotient, rounded down.
/// Has the sign of the divisor, as in Python.
Tensor remainder(const Operand& a, const Operand& b);
/// Has the sign of the dividend, as in C.
Tensor fmod(const Tensor& a, const Operand& b);
Tensor logaddexp(const Tensor& a, const Tensor& b);  ///< log(exp(a) + exp(b)), computed stably.
Tensor atan2(const Tensor& y, const Tensor& x);      ///< The angle of the point (x, y).
Tensor pow(const Operand& base, const Operand& exponent);  ///< The base to a power.
Tensor maximum(const Operand& a, const Operand& b);        ///< The larger of each pair.
Tensor minimum(const Operand& a, const Operand& b);        ///< The smaller of each pair.
Tensor clamp(const Tensor& x, Scalar low, Scalar high);    ///< Limited on both sides.
Tensor clamp_min(const Tensor& x, Scalar low);             ///< Limited from below.
Tensor clamp_max(const Tensor& x, Scalar high);            ///< Limited from above.
/// start + weight * (end - start)
Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight);
/// a where true, else b.
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);
Tensor masked_fill(const Tensor& x, const Tensor& mask, Scalar value);  ///< The value where true.

// Functions of one tensor. Those with real results turn integers into f32.
Tensor neg(const Tensor& x);         ///< -x
Tensor abs(const Tensor& x);         ///< |x|
Tensor sign(const Tensor& x);        ///< -1, 0 or 1.
Tensor square(const Tensor& x);      ///< x * x
Tensor reciprocal(const Tensor& x);  ///< 1 / x
Tensor sqrt(const Tensor& x);        ///< The square root.
Tensor rsqrt(const Tensor& x);       ///< 1 / sqrt(x)
Tensor exp(const Tensor& x);         ///< e to the x.
Tensor expm1(const Tensor& x);       ///< exp(x) - 1, exact near 0.
Tensor log(const Tensor& x);         ///< The natural logarithm.
Tensor log1p(const Tensor& x);       ///< log(1 + x), exact near 0.
Tensor log2(const Tensor& x);        ///< To base 2.
Tensor log10(const Tensor& x);       ///< To base 10.
Tensor sin(const Tensor& x);         ///< Of radians.
Tensor cos(const Tensor& x);         ///< Of radians.
Tensor tan(const Tensor& x);         ///< Of radians.
Tensor asin(const Tensor& x);        ///< In radians.
Tensor acos(const Tensor& x);        ///< In radians.
Tensor atan(const Tensor& x);        ///< In radians.
Tensor sinh(const Tensor& x);        ///< The hyperbolic sine.
Tensor cosh(const Tensor& x);        ///< The hyperbolic cosine.
Tensor asinh(const Tensor& x);       ///< The inverse of `sinh`.
Tensor acosh(const Tensor& x);       ///< The inverse of `cosh`.
Tensor atanh(const Tensor& x);       ///< The inverse of `tanh`.
Tensor tanh(const Tensor& x);        ///< The hyperbolic tangent.
Tensor sigmoid(const Tensor& x);     ///< 1 / (1 + exp(-x))
Tensor erf(const Tensor& x);         ///< Gauss's error function.
Tensor floor(const Tensor& x);       ///< Rounded down.
Tensor ceil(const Tensor& x);        ///< Rounded up.
/// Halves go to the even neighbour.
Tensor round(const Tensor& x);
Tensor trunc(const Tensor& x);  ///< Rounded towards zero.

// Comparisons and logic give bool tensors.
Tensor eq(const Operand& a, const Operand& b);           ///< a == b
Tensor ne(const Operand& a, const Operand& b);           ///< a != b
Tensor lt(const Operand& a, const Operand& b);           ///< a < b
Tensor le(const Operand& a, const Operand& b);           ///< a <= b
Tensor gt(const Operand& a, const Operand& b);           ///< a > b
Tensor ge(const Operand& a, const Operand& b);           ///< a >= b
Tensor logical_and(const Operand& a, const Operand& b);  ///< Both are non-zero.
Tensor logical_or(const Operand& a, const Operand& b);   ///< Either is.
Tensor logical_xor(const Operand& a, const Operand& b);  ///< Exactly one is.
Tensor logical_not(const Tensor& x);                     ///< It is zero.
Tensor isnan(const Tensor& x);                           ///< Not a number.
Tensor isinf(const Tensor& x);                           ///< Infinite, of either sign.
Tensor isfinite(const Tensor& x);                        ///< Neither of those.
/// |a - b| <= atol + rtol * |b|
Tensor isclose(const Tensor& a, const Tensor& b, double rtol = 1e-5, double atol = 1e-8);
/// Whether `isclose` holds everywhere.
bool allclose(const Tensor& a, const Tensor& b, double rtol = 1e-5, double atol = 1e-8);
/// Whether the shapes and all the values are the same.
bool equal(const Tensor& a, const Tensor& b);

inline Tensor operator+(const Operand& a, const Operand& b) { return add(a, b); }
inline Tensor operator-(const Operand& a, const Operand& b) { return sub(a, b); }
inline Tensor operator*(const Operand& a, const Operand& b) { return mul(a, b); }
inline Tensor operator/(const Operand& a, const Operand& b) { return div(a, b); }
inline Tensor operator%(const Operand& a, const Operand& b) { return remainder(a, b); }
inline Tensor operator-(const Tensor& x) { return neg(x); }
inline Tensor operator==(const Operand& a, const Operand& b) { return eq(a, b); }
inline Tensor operator!=(const Operand& a, const Operand& b) { return ne(a, b); }
inline Tensor operator<(const Operand& a, const Operand& b) { return lt(a, b); }
inline Tensor operator<=(const Operand& a, const Operand& b) { return le(a, b); }
inline Tensor operator>(const Operand& a, const Operand& b) { return gt(a, b); }
inline Tensor operator>=(const Operand& a, const Operand& b) { return ge(a, b); }
/// These four take bool tensors only.
Tensor operator&(const Tensor& a, const Tensor& b);
Tensor operator|(const Tensor& a, const Tensor& b);
Tensor operator^(const Tensor& a, const Tensor& b);
Tensor operator~(const Tensor& x);
/// These four write in place, like `add_`. Where a gradient is needed, write `x = x + y`.
inline Tensor operator+=(const Tensor& x, const Operand& other) { return x.add_(other); }
inline Tensor operator-=(const Tensor& x, const Operand& other) { return x.sub_(other); }
inline Tensor operator*=(const Tensor& x, const Operand& other) { return x.mul_(other); }
inline Tensor operator/=(const Tensor& x, const Operand& other) { return x.div_(other); }

// Reductions, over all dimensions unless some are named. Sums of integers are i64.
Tensor sum(const Tensor& x, const Dims& dims = {}, bool keepdim = false);   ///< The total.
Tensor mean(const Tensor& x, const Dims& dims = {}, bool keepdim = false);  ///< The average.
Tensor prod(const Tensor& x, const Dims& dims = {}, bool keepdim = false);  ///< The product.
Tensor amax(const Tensor& x, const Dims& dims = {}, bool keepdim = false);  ///< The largest.
Tensor amin(const Tensor& x, const Dims& dims = {}, bool keepdim = false);  ///< The smallest.
Tensor all(const Tensor& x, const Dims& dims = {}, bool keepdim = false);   ///< None is zero.
Tensor any(const Tensor& x, const Dims& dims = {}, bool keepdim = false);   ///< One isn't zero.
/// The p-norm, for any positive p up to infinity.
Tensor norm(const Tensor& x, double p = 2, const Dims& dims = {}, bool keepdim = false);
/// log(sum(exp(x))), computed stably.
Tensor logsumexp(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
/// Divides by the count less `correction`.
Tensor var(const Tensor& x, const Dims& dims = {}, int64_t correction = 1, bool keepdim = false);
/// PyTorch's `std`, a name that C++ has taken.
Tensor stddev(const Tensor& x, const Dims& dims = {}, int64_t correction = 1, bool keepdim = false);
Tensor cumsum(const Tensor& x, int64_t dim);        ///< The running total.
Tensor cumprod(const Tensor& x, int64_t dim);       ///< The running product.
Tensor logcumsumexp(const Tensor& x, int64_t dim);  ///< The running `logsumexp`.

/// Values picked along a dimension, and where they were.
struct Selection {
  Tensor values;
  Tensor indices;
};

// Order. NaN counts as the largest value, and ties keep their order.
/// The values in order.
Selection sort(const Tensor& x, int64_t dim = -1, bool descending = false);
Tensor argsort(const Tensor& x, int64_t dim = -1, bool descending = false);  ///< Their places.
/// The first k of that order.
Selection topk(const Tensor& x, int64_t k, int64_t dim = -1, bool largest = true);
/// Unlike `sort`, these six pick a NaN over any number.
Selection max(const Tensor& x, int64_t dim, bool keepdim = false);
/// The smallest, and its place.
Selection min(const Tensor& x, int64_t dim, bool keepdim = false);
/// The largest's place; without `dim`, in the flattened tensor.
Tensor argmax(const Tensor& x, std::optional<int64_t> dim = {}, bool keepdim = false);
/// The same for the smallest.
Tensor argmin(const Tensor& x, std::optional<int64_t> dim = {}, bool keepdim = false);
inline Tensor max(const Tensor& x) { return amax(x); }
inline Tensor min(const Tensor& x) { return amin(x); }

// Indexing by tensors of i32 or i64. Negative indices count from the end.
/// Whole slices along a dimension.
Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index);
/// x with the source's slices added at those places.
Tensor index_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source);
Tensor gather(const Tensor& x, int64_t dim, const Tensor& index);  ///< One element for each index.
/// Where an index repeats, the last value stays.
Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, const Operand& source);
/// As `scatter`, but it adds.
Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source);
/// How `scatter_reduce` combines the values that meet.
enum class ScatterReduction : std::uint8_t { sum, prod, mean, amax, amin };
/// As `scatter`, but it combines the values for each place, with x's own if `include_self`.
Tensor scatter_reduce(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                      ScatterReduction reduce, bool include_self = true);
/// A copy of x in which `x[indices]` is `values`, or with `accumulate` has had them added.
Tensor index_put(const Tensor& x, const TensorIndices& indices, const Tensor& values,
                 bool accumulate = false);
Tensor masked_select(const Tensor& x, const Tensor& mask);  ///< A list of the chosen elements.
/// The coordinates of each non-zero element, one to a row.
Tensor nonzero(const Tensor& x);
/// A last dimension that is 1 at the label.
Tensor one_hot(const Tensor& labels, int64_t num_classes);

/// What `pad` fills a border with.
enum class PadMode : std::uint8_t { constant, reflect, replicate, circular };

// Joining, cutting and rearranging.
/// Joined along a dimension that they have.
Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0);
Tensor stack(const std::vector<Tensor>& tensors, int64_t dim = 0);  ///< Joined along a new one.
/// Views of `size` entries each; the last may be shorter.
std::vector<Tensor> split(const Tensor& x, int64_t size, int64_t dim = 0);
/// Views of these sizes, which must add up to the whole.
std::vector<Tensor> split(const Tensor& x, const std::vector<int64_t>& sizes, int64_t dim = 0);
/// At most `chunks` views of equal size; the last may be shorter.
std::vector<Tensor> chunk(const Tensor& x, int64_t chunks, int64_t dim = 0);
std::vector<Tensor> unbind(const Tensor& x, int64_t dim = 0);  ///< A view of each slice.
/// `amounts` holds a (before, after) pair for each dimension, from the last one backwards.
Tensor pad(const Tensor& x, const std::vector<int64_t>& amounts, PadMode mode = PadMode::constant,
           Scalar value = 0);
Tensor flip(const Tensor& x, const Dims& dims);            ///< In reverse order.
Tensor roll(const Tensor& x, int64_t shift, int64_t dim);  ///< Shifted, with the end brought round.
/// Tiles the tensor, as PyTorch's method of this name does.
Tensor repeat(const Tensor& x, const Shape& repeats);
/// Each entry so many times in a row.
Tensor repeat_interleave(const Tensor& x, int64_t repeats, int64_t dim);
/// A copy of each window of `size` entries, `step` apart. The entries are a new last dimension.
Tensor unfold(const Tensor& x, int64_t dim, int64_t size, int64_t step);
Tensor tril(const Tensor& x, int64_t diagonal = 0);  ///< Zero above a diagonal.
Tensor triu(const Tensor& x, int64_t diagonal = 0);  ///< Zero below it.

/// The matrix product, with leading dimensions broadcast as a batch. Vectors work as in PyTorch.
Tensor matmul(const Tensor& a, const Tensor& b);
/// `matmul` for exactly two matrices, two batches of matrices, and two vectors.
Tensor mm(const Tensor& a, const Tensor& b);
Tensor bmm(const Tensor& a, const Tensor& b);    ///< For two batches.
Tensor dot(const Tensor& a, const Tensor& b);    ///< For two vectors.
Tensor outer(const Tensor& a, const Tensor& b);  ///< Each of one vector times each of another.
/// Sums of products in Einstein's notation, such as "bhqd,bhkd->bhqk". It works from left to right.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);

}  // namespace stretto
