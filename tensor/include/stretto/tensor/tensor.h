#pragma once

#include <functional>
#include <iosfwd>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "stretto/base/device.h"
#include "stretto/base/dtype.h"
#include "stretto/base/error.h"
#include "stretto/base/shape.h"

namespace stretto {

namespace detail {
struct TensorImpl;
}

class Operand;
struct RowGradient;
struct Subscript;
struct TensorIndices;

/// The order of a dense tensor's elements in memory. It changes strides, never the shape.
enum class MemoryFormat : std::uint8_t {
  contiguous,     ///< The last dimension varies fastest.
  channels_last,  ///< Dimension 1 varies fastest.
};

/// One dimension or several; negative ones count from the end. None means all.
struct Dims : Shape {
  using Shape::Shape;
  Dims(int64_t dim) : Shape{dim} {}
  Dims(const Shape& dims) : Shape(dims) {}
};

/// An n-dimensional array. Copies and views share their memory; `clone` copies it.
class Tensor {
 public:
  /// An undefined tensor, which stands for "none".
  Tensor() = default;
  explicit Tensor(std::shared_ptr<detail::TensorImpl> impl) : impl_(std::move(impl)) {}
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  /// Assignment points this handle elsewhere. So `x[0] = y` doesn't compile: use `x[0].copy_(y)`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;
  ~Tensor() = default;

  bool defined() const { return impl_ != nullptr; }  ///< False for no tensor.
  /// True for copies of one handle, false for views.
  bool is_same(const Tensor& other) const { return impl_ == other.impl_; }
  const Shape& shape() const&;               ///< All its sizes.
  Shape shape() const&& { return shape(); }  // a temporary's must outlive it
  /// The step along each dimension, in elements.
  const Shape& strides() const&;
  Shape strides() const&& { return strides(); }
  int64_t size(int64_t dim) const;  ///< One dimension's; a negative one counts from the end.
  int64_t dim() const { return shape().size(); }     ///< The rank.
  int64_t numel() const { return shape().numel(); }  ///< The number of elements.
  DType dtype() const;                               ///< Their type.
  Device device() const;                             ///< Where they are stored.
  /// Whether it is stored in that order, with no gaps.
  bool is_contiguous(MemoryFormat format = MemoryFormat::contiguous) const;

  /// The values in host memory, in row-major order. The tensor must be on the CPU, be contiguous,
  /// and store T.
  template <class T>
  T* data() const {
    return static_cast<T*>(checked_data(dtype_of<T>()));
  }
  /// The value of a tensor of one element.
  template <class T = double>
  T item() const {
    if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, bool>)
      return static_cast<T>(scalar().real());
    else return static_cast<T>(scalar().integer());
  }
  /// Every value, in row-major order, converted to T.
  template <class T = float>
  std::vector<T> to_vector() const {
    std::vector<T> values(numel());
    export_values(values.data(), dtype_of<T>());
    return values;
  }

  // The methods from here on are defined in the autograd layer.

  bool requires_grad() const;  ///< Whether gradients flow to it.
  /// False for the recorded result of an op.
  bool is_leaf() const;
  /// Makes this a leaf whose gradient `backward` computes, or stops that.
  Tensor requires_grad_(bool enabled = true) const;
  /// A leaf's gradient; undefined until a backward pass reaches it. Throws if it is sparse.
  Tensor grad() const;
  /// A leaf's gradient if it is sparse; otherwise undefined.
  RowGradient sparse_grad() const;
  /// The numbers of either kind of gradient, to measure or to scale in place.
  Tensor grad_values() const;
  /// Replaces a leaf's gradient of either kind, or drops it if given none.
  void set_grad(const Tensor& gradient) const;
  /// Adds this tensor's gradient to each leaf's. `gradient` is needed unless it is one number.
  void backward(const Tensor& gradient = {}, bool retain_graph = false) const;
  /// Calls `hook(grad_values())` in each backward pass, as soon as nothing more will be added.
  void on_grad_ready(std::function<void(const Tensor&)> hook) const;
  /// The same memory, cut off from the tape.
  Tensor detach() const;
  /// Points every handle of this leaf at other memory, and drops its gradient.
  void set_data(const Tensor& values) const;

  /// A copy of the values.
  Tensor clone() const;
  /// These three return the tensor itself if it already fits.
  Tensor to(DType dtype) const;
  Tensor to(Device device) const;
  /// Itself, or a copy that is stored in that order.
  Tensor contiguous(MemoryFormat format = MemoryFormat::contiguous) const;

  /// The same values in row-major order, as a view if the strides allow. One size may be -1.
  Tensor reshape(const Shape& shape) const;
  /// As `reshape`, but throws instead of copying.
  Tensor view(const Shape& shape) const;
  /// Merges a range of dimensions.
  Tensor flatten(int64_t start_dim = 0, int64_t end_dim = -1) const;
  /// Drops those of the dimensions whose size is 1.
  Tensor squeeze(const Dims& dims = {}) const;
  Tensor unsqueeze(int64_t dim) const;                 ///< Adds a dimension of size 1.
  Tensor permute(const Shape& order) const;            ///< Reorders the dimensions.
  Tensor transpose(int64_t dim0, int64_t dim1) const;  ///< Swaps two.
  /// Swaps the last two dimensions.
  Tensor t() const { return dim() < 2 ? *this : transpose(-2, -1); }
  /// Repeats dimensions of size 1 without copying. A size of -1 stays as it is.
  Tensor expand(const Shape& shape) const;
  /// So many entries of a dimension.
  Tensor narrow(int64_t dim, int64_t start, int64_t length) const;
  /// Python's `start:end:step` along one dimension.
  Tensor slice(int64_t dim, int64_t start, int64_t end = std::numeric_limits<int64_t>::max(),
               int64_t step = 1) const;
  Tensor select(int64_t dim, int64_t index) const;  ///< One entry, without its dimension.
  /// Python's `x[1:3, ..., None, 0]` is `x.index({Slice{1, 3}, ellipsis, new_axis, 0})`.
  Tensor index(const std::vector<Subscript>& subscripts) const;
  Tensor operator[](int64_t index) const { return select(0, index); }
  /// Copies the rows that integers name, or the entries that a boolean mask marks.
  Tensor operator[](const Tensor& indices) const;
  /// Python's `x[:, i, j]` is `x[{Tensor(), i, j}]`. The indices are integers or masks.
  Tensor operator[](const TensorIndices& indices) const;

  /// The free functions of the same names, for chaining.
  Tensor sum(const Dims& dims = {}, bool keepdim = false) const;
  Tensor mean(const Dims& dims = {}, bool keepdim = false) const;                ///< `mean(x)`
  Tensor norm(double p = 2, const Dims& dims = {}, bool keepdim = false) const;  ///< `norm(x)`
  Tensor max() const;                                                            ///< `max(x)`
  Tensor min() const;                                                            ///< `min(x)`
  Tensor argmax(int64_t dim, bool keepdim = false) const;                        ///< `argmax(x)`
  Tensor all() const;                                                            ///< `all(x)`
  Tensor any() const;                                                            ///< `any(x)`
  Tensor abs() const;                                                            ///< `abs(x)`
  Tensor square() const;                                                         ///< `square(x)`
  Tensor sqrt() const;                                                           ///< `sqrt(x)`
  Tensor exp() const;                                                            ///< `exp(x)`
  Tensor log() const;                                                            ///< `log(x)`
  Tensor pow(const Operand& exponent) const;                                     ///< `pow(x)`
  Tensor matmul(const Tensor& other) const;                                      ///< `matmul(x)`

  /// These write in place. The tape doesn't record them, so they refuse what needs a gradient
  /// unless under `no_grad`.
  Tensor copy_(const Tensor& source) const;
  Tensor fill_(Scalar value) const;                              ///< x = value
  Tensor zero_() const { return fill_(0); }                      ///< x = 0
  Tensor add_(const Operand& other) const;                       ///< x += other
  Tensor sub_(const Operand& other) const;                       ///< x -= other
  Tensor mul_(const Operand& other) const;                       ///< x *= other
  Tensor div_(const Operand& other) const;                       ///< x /= other
  Tensor lerp_(const Tensor& end, const Operand& weight) const;  ///< x += weight * (end - x)
  Tensor clamp_(const Operand& low, const Operand& high) const;  ///< Limits it on both sides.

  /// For Stretto's own layers. Throws if the tensor is undefined.
  detail::TensorImpl& impl() const;
  /// Whether no other handle or view can see this memory.
  bool is_sole_owner() const;

 private:
  void* checked_data(DType expected) const;
  Scalar scalar() const;
  void export_values(void* to, DType dtype) const;

  std::shared_ptr<detail::TensorImpl> impl_;
};

/// A gradient that is zero but for some rows. A leaf's has sorted, distinct i64 indices.
struct RowGradient {
  Tensor indices;
  Tensor rows;

  bool defined() const { return indices.defined(); }  ///< Whether there is one.
};

/// A tensor or a plain number, for ops that take either.
class Operand {
 public:
  Operand(Tensor tensor) : tensor_(std::move(tensor)) { tensor_.impl(); }
  Operand(Scalar number) : number_(number) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : number_(number) {}

  bool is_tensor() const { return tensor_.defined(); }  ///< Otherwise it is a number.
  /// Undefined for a number.
  const Tensor& tensor() const { return tensor_; }
  Scalar number() const { return number_; }                                        ///< That number.
  DType dtype() const { return is_tensor() ? tensor_.dtype() : number_.dtype(); }  ///< Of either.

 private:
  Tensor tensor_;
  Scalar number_;
};

/// Python's `start:end:step`.
struct Slice {
  int64_t start = 0;
  int64_t end = std::numeric_limits<int64_t>::max();
  int64_t step = 1;
};

/// One entry of `Tensor::index`: a position, a Slice, `ellipsis` or `new_axis`.
struct Subscript {
  enum class Kind : std::uint8_t { position, slice, ellipsis, new_axis };
  Kind kind;
  Slice range;

  constexpr Subscript(int64_t position) : kind(Kind::position), range{position} {}
  constexpr Subscript(Slice slice) : kind(Kind::slice), range(slice) {}
  constexpr explicit Subscript(Kind marker) : kind(marker) {}
};

inline constexpr Subscript ellipsis{Subscript::Kind::ellipsis};
inline constexpr Subscript new_axis{Subscript::Kind::new_axis};

/// A list of tensors that index. Unlike a vector, it doesn't take `{2, i}` for two copies of i.
struct TensorIndices {
  std::vector<Tensor> list;
  TensorIndices(std::initializer_list<Tensor> tensors) : list(tensors) {}
  TensorIndices(std::vector<Tensor> tensors) : list(std::move(tensors)) {}
};

/// Tensors by name, such as a state dict.
using NamedTensors = std::map<std::string, Tensor>;

/// The values laid out as PyTorch prints them, with the middle of a large tensor left out.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Shape& shape);

}  // namespace stretto
