// The scope, KernelCall, and the unrecorded tensor operations of raw.h.
#include "tensor/raw.h"

#include <algorithm>

#include "base/format.h"
#include "kernels/cuda/cuda.h"
#include "kernels/processor.h"
#include "stretto/tensor/scope.h"
#include "tensor/precision.h"

namespace stretto {

Scope& scope() {
  thread_local Scope settings;
  return settings;
}

KernelCall::KernelCall(const char* op, Device place) : span_(op) {
  static const std::vector<Isa> isas = available_isas();
  const Scope& settings = scope();
  if (settings.threads < 1)
    fail<ValueError>("threads must be at least 1; got {}.", settings.threads);
  if (settings.isa != Isa::none &&
      std::find(isas.begin(), isas.end(), settings.isa) == isas.end()) {
    fail<ValueError>("this processor lacks {}. Use one of available_isas().", settings.isa);
  }
  // Under mixed precision, a GEMM that stays in f32 may use TF32: the 16-bit ones are no finer.
  static_cast<Context&>(*this) = {
      place,
      detail::is_gpu(place) ? kernels::cuda::activate(place.index) : nullptr,
      settings.threads,
      settings.backend,
      settings.isa,
      this,
      settings.tf32 || settings.precision != Precision::fp32 ||
          settings.product_precision != Precision::fp32,
      settings.deterministic};
  if (settings.product_precision == Precision::fp32) return;
  arithmetic = detail::arithmetic_of(settings.product_precision);
  dot_instructions =
      settings.dot_instructions && kernels::has_dot_instructions(settings.isa, arithmetic);
}

kernels::Target array_of(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  const detail::TensorImpl& impl = tensor.impl();
  return kernels::Target{impl.storage->data, impl.dtype} + impl.layout.offset;
}

namespace detail {

Tensor empty_in_order(const Shape& shape, const Shape& order, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(DType::f32);
  const int64_t bytes = shape.numel() * size_of(dtype);
  auto storage = std::make_shared<Storage>();
  storage->device = options.device;
  storage->data = storage->owner.emplace(scope().allocator).allocate(bytes, options.device);
  return Tensor(std::make_shared<TensorImpl>(
      TensorImpl{std::move(storage), dtype, {shape, dense_strides(shape, order)}}));
}

Tensor view_of(const Tensor& base, const Layout& layout) {
  return Tensor(
      std::make_shared<TensorImpl>(TensorImpl{base.impl().storage, base.dtype(), layout}));
}

Tensor permuted_view(const Tensor& base, const Shape& order) {
  const Layout& layout = layout_of(base);
  return view_of(base,
                 {layout.shape.permuted(order), layout.strides.permuted(order), layout.offset});
}

void map_into(const char* name, const Tensor& out, kernels::MapOp op, DType dtype,
              std::initializer_list<Operand> inputs) {
  std::array<kernels::MapInput, kernels::kMaxMapInputs> arrays;
  std::array<Tensor, kernels::kMaxMapInputs> followers;
  std::size_t count = 0;
  for (const Operand& input : inputs) {
    kernels::MapInput& array = arrays.at(count++);
    array.constant = input.number();
    if (!input.is_tensor()) continue;
    const Tensor* tensor = &input.tensor();
    if (tensor->device() != out.device())
      tensor = &(followers[count - 1] = operand_on(name, out.device(), *tensor));
    array.values = array_of(*tensor);
    array.strides = broadcast_strides(layout_of(*tensor), out.shape());
  }
  kernels::map(KernelCall(name, out.device()), op, dtype, out.shape(), {arrays.data(), count},
               array_of(out), out.strides());
}

namespace {

// A trace takes numbers as tensors.
std::vector<Tensor> operands_as_tensors(std::initializer_list<Operand> operands) {
  const Override untraced(scope().tracer, nullptr);
  std::vector<Tensor> tensors;
  for (const Operand& operand : operands)
    tensors.push_back(operand.is_tensor()
                          ? operand.tensor()
                          : scalar_tensor(operand.number(),
                                          is_floating(operand.dtype()) ? DType::f64 : DType::i64));
  return tensors;
}

}  // namespace

Tensor map(const char* name, kernels::MapOp op, DType dtype, std::initializer_list<Operand> inputs,
           std::optional<DType> result) {
  STRETTO_TRACE(map(name, op, dtype, inputs, result), "map", operands_as_tensors(inputs),
                {static_cast<int>(op), static_cast<int>(dtype)});
  Shape shape;
  Device device;
  for (const Operand& input : inputs) {
    if (!input.is_tensor()) continue;
    shape = broadcast_shapes(name, shape, input.tensor().shape());
    if (!is_gpu(device)) device = input.tensor().device();
  }
  const auto* const model = std::find_if(inputs.begin(), inputs.end(), [&](const Operand& input) {
    return input.is_tensor() && input.tensor().shape() == shape &&
           !is_broadcast(layout_of(input.tensor()));
  });
  const Shape order = model == inputs.end() ? order_of(MemoryFormat::contiguous, shape.size())
                                            : memory_order(layout_of(model->tensor()));
  Tensor out = empty_in_order(shape, order, {result.value_or(dtype), device});
  map_into(name, out, op, dtype, inputs);
  return out;
}

void copy_into(const Tensor& out, const Operand& source) {
  if (source.is_tensor() && source.tensor().device() != out.device())
    return copy_into(out, moved_to(source.tensor(), out.device()));
  // Bytes are exact in f32, which has the SIMD conversions. A number is rounded only once.
  DType through = size_of(source.dtype()) == 1 ? DType::f32 : source.dtype();
  if (!source.is_tensor() && is_floating(through))
    through = is_floating(out.dtype()) ? out.dtype() : DType::f64;
  map_into("copy", out, kernels::MapOp::copy, through, {source});
}

Tensor conformed(const Tensor& tensor, const Shape& order, DType dtype) {
  const Shape& shape = tensor.shape();
  if (tensor.dtype() == dtype && same_strides(shape, tensor.strides(), dense_strides(shape, order)))
    return tensor;
  Tensor copy = empty_in_order(shape, order, {dtype, tensor.device()});
  copy_into(copy, tensor);
  return copy;
}

Tensor conformed(const Tensor& tensor, DType dtype, MemoryFormat format) {
  return tensor.defined() ? conformed(tensor, order_of(format, tensor.dim()), dtype) : tensor;
}

}  // namespace detail
}  // namespace stretto
