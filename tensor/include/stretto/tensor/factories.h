#pragma once

#include <optional>

#include "stretto/tensor/tensor.h"

namespace stretto {

/// What kind of tensor to make. A DType alone will do.
struct TensorOptions {
  std::optional<DType> dtype;  ///< By default f32, or the type of the values given.
  Device device;

  TensorOptions() = default;
  TensorOptions(DType type, Device place = {}) : dtype(type), device(place) {}
  TensorOptions(Device place) : device(place) {}
};

/// The type and device of a tensor.
inline TensorOptions options_of(const Tensor& like) { return {like.dtype(), like.device()}; }

/// Uninitialised memory.
Tensor empty(const Shape& shape, const TensorOptions& options = {},
             MemoryFormat format = MemoryFormat::contiguous);
/// One value everywhere.
Tensor full(const Shape& shape, Scalar value, const TensorOptions& options = {});
/// All 0.
inline Tensor zeros(const Shape& shape, const TensorOptions& options = {}) {
  return full(shape, 0.0, options);
}
/// All 1.
inline Tensor ones(const Shape& shape, const TensorOptions& options = {}) {
  return full(shape, 1.0, options);
}

/// These keep the shape, the device, the order in memory and, by default, the type.
Tensor empty_like(const Tensor& like, std::optional<DType> dtype = {});
/// One value everywhere.
Tensor full_like(const Tensor& like, Scalar value, std::optional<DType> dtype = {});
/// All 0.
inline Tensor zeros_like(const Tensor& like, std::optional<DType> dtype = {}) {
  return full_like(like, 0, dtype);
}
/// All 1.
inline Tensor ones_like(const Tensor& like, std::optional<DType> dtype = {}) {
  return full_like(like, 1, dtype);
}

/// From `start` up to, but without, `end`. It is i64 if all three are integers.
Tensor arange(Scalar start, Scalar end, Scalar step = 1, const TensorOptions& options = {});
inline Tensor arange(Scalar end, const TensorOptions& options = {}) {
  return arange(0, end, 1, options);
}
/// `steps` evenly spaced values, both ends included.
Tensor linspace(double start, double end, int64_t steps, const TensorOptions& options = {});
/// The identity matrix.
Tensor eye(int64_t size, const TensorOptions& options = {});

namespace detail {
Tensor copy_of_values(const void* values, DType dtype, int64_t count, const TensorOptions& options);
}

/// A one-dimensional copy of the values, in their own type.
template <class T>
Tensor tensor(const std::vector<T>& values, const TensorOptions& options = {}) {
  return detail::copy_of_values(values.data(), dtype_of<T>(), std::ssize(values), options);
}

/// As in PyTorch, a list of reals gives f32 and a list of integers i64.
template <class T>
  requires std::is_arithmetic_v<T>
Tensor tensor(std::initializer_list<T> values, TensorOptions options = {}) {
  if (!options.dtype) options.dtype = Scalar(T{}).dtype();
  return detail::copy_of_values(values.begin(), dtype_of<T>(), std::ssize(values), options);
}

/// A tensor of no dimensions.
inline Tensor scalar_tensor(Scalar value, const TensorOptions& options = {}) {
  return full({}, value, options);
}

/// Wraps the caller's contiguous memory without copying. It must outlive the tensor and its views,
/// which hold `owner` for as long as they live.
Tensor from_blob(void* data, const Shape& shape, DType dtype = DType::f32,
                 std::shared_ptr<void> owner = {});

}  // namespace stretto
