#include "stretto/tensor/factories.h"

#include "base/format.h"
#include "tensor/raw.h"

namespace stretto {
namespace {

// A list of `count` values, each computed on the host as `value(i)`.
template <class Value>
Tensor generated(int64_t count, const TensorOptions& options, DType usual, Value value) {
  using T = decltype(value(0));
  const Tensor values = empty({count}, dtype_of<T>());
  T* data = values.data<T>();
  for (int64_t i = 0; i < count; ++i) data[i] = value(i);
  return detail::moved_to(detail::conformed(values, options.dtype.value_or(usual)), options.device);
}

}  // namespace

Tensor empty(const Shape& shape, const TensorOptions& options, MemoryFormat format) {
  return detail::empty_in_order(shape, detail::order_of(format, shape.size()), options);
}

Tensor full(const Shape& shape, Scalar value, const TensorOptions& options) {
  STRETTO_TRACE(full(shape, value, options), "full", {}, {value});
  Tensor result = empty(shape, {options.dtype.value_or(value.dtype()), options.device});
  detail::copy_into(result, value);
  return result;
}

Tensor empty_like(const Tensor& like, std::optional<DType> dtype) {
  return detail::empty_in_order(like.shape(), detail::memory_order(detail::layout_of(like)),
                                {dtype.value_or(like.dtype()), like.device()});
}

Tensor full_like(const Tensor& like, Scalar value, std::optional<DType> dtype) {
  STRETTO_TRACE(full_like(like, value, dtype), "full", {}, {value});
  Tensor result = empty_like(like, dtype);
  detail::copy_into(result, value);
  return result;
}

Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options) {
  STRETTO_TRACE(arange(start, end, step, options), "arange", {}, {start, end, step});
  const bool is_real =
      is_floating(start.dtype()) || is_floating(end.dtype()) || is_floating(step.dtype());
  const auto wide = [&](Scalar x) {
    return is_real ? x.real() : static_cast<long double>(x.integer());
  };
  const long double steps = std::ceil(is_real ? (end.real() - start.real()) / step.real()
                                              : (wide(end) - wide(start)) / wide(step));
  if (!std::isfinite(steps) || steps < 0)
    fail<ValueError>("arange: steps of {} don't lead from {} to {}.", step.real(), start.real(),
                     end.real());
  const auto count = kernels::convert<int64_t>(steps);
  if (is_real)
    return generated(count, options, DType::f32, [&](int64_t i) {
      return start.real() + static_cast<double>(i) * step.real();
    });
  return generated(count, options, DType::i64,
                   [&](int64_t i) { return start.integer() + i * step.integer(); });
}

Tensor linspace(double start, double end, int64_t steps, const TensorOptions& options) {
  return generated(steps, options, DType::f32, [&](int64_t i) {
    return i == 0 ? start
                  : std::lerp(start, end, static_cast<double>(i) / static_cast<double>(steps - 1));
  });
}

Tensor eye(int64_t size, const TensorOptions& options) {
  Tensor result = zeros({size, size}, options);
  detail::copy_into(detail::view_of(result, {{size}, {size + 1}}), 1);
  return result;
}

Tensor detail::copy_of_values(const void* values, DType dtype, int64_t count,
                              const TensorOptions& options) {
  const Tensor result = empty({count}, options.dtype.value_or(dtype));
  if (count > 0) copy_into(result, from_blob(const_cast<void*>(values), {count}, dtype));
  note_origin("values from the host", result);
  return moved_to(result, options.device);
}

Tensor detail::borrowed(void* data, const Layout& layout, const TensorOptions& options,
                        std::shared_ptr<void> lender) {
  auto storage = std::make_shared<Storage>();
  storage->lender = std::move(lender);
  storage->data = data;
  storage->device = options.device;
  return Tensor(std::make_shared<TensorImpl>(
      TensorImpl{std::move(storage), options.dtype.value_or(DType::f32), layout}));
}

Tensor from_blob(void* data, const Shape& shape, DType dtype, std::shared_ptr<void> owner) {
  if (shape.numel() == 0) return empty(shape, dtype);
  if (data == nullptr)
    fail<ValueError>("from_blob: the pointer is null, but the shape is {}.", shape);
  if (shape.numel() > PTRDIFF_MAX / size_of(dtype))
    fail<ShapeError>("from_blob: shape {} is more than this system can address.", shape);
  if (reinterpret_cast<std::uintptr_t>(data) % size_of(dtype) != 0)
    fail<ValueError>("from_blob: {} values must be aligned to {} bytes.", dtype, size_of(dtype));
  const Shape strides =
      detail::dense_strides(shape, detail::order_of(MemoryFormat::contiguous, shape.size()));
  return detail::borrowed(data, {shape, strides}, dtype, std::move(owner));
}

}  // namespace stretto
