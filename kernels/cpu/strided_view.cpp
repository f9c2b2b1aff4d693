// StridedView: gathers and scatters blocks of a strided tensor, converting their type on the way.
//
// The constructor merges dimensions that are adjacent in memory, so that most tensors have only one
// or two. A block is then a few runs along the innermost dimension. Runs with stride 1 are
// converted with SIMD where the type allows, and the others one element at a time. There are no
// threads here: elementwise.cpp and reduce.cpp call it from theirs.
//
// Read for_each_run first.
#include "kernels/cpu/strided_view.h"

#include "build_config.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/strided_view.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/memory-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

template <class T>
void widen_run(const void* from, int64_t /*stride*/, int64_t count, float* to) {
  const T* values = static_cast<const T*>(from);
  if constexpr (std::is_same_v<T, float>) copy_row(values, to, count);
  else
    for_each_vector(count,
                    [&](int64_t i, auto lanes) { store(load(values + i, lanes), to + i, lanes); });
}

template <class T>
void narrow_run(const float* from, int64_t count, void* to, int64_t /*stride*/) {
  T* values = static_cast<T*>(to);
  if constexpr (std::is_same_v<T, float>) copy_row(from, values, count);
  else
    for_each_vector(
        count, [&](int64_t i, auto lanes) { store(load(from + i, lanes), values + i, lanes); });
}

void narrow_to_bool(const float* from, int64_t count, void* to, int64_t /*stride*/) {
  for_each_vector(count, [&](int64_t i, auto lanes) {
    const Vec truth = select(load(from + i, lanes) == Vec(0), Vec(0), Vec(1));
    store(truth, static_cast<std::uint8_t*>(to) + i, lanes);
  });
}

// Swaps in the conversions that have a SIMD form, for runs of adjacent elements.
void vectorise(DType dtype, StridedView<float>::Load& load_run,
               StridedView<float>::Store& store_run) {
  if (size_of(dtype) == 1) load_run = widen_run<std::uint8_t>;
  if (dtype == DType::boolean) store_run = narrow_to_bool;
  if (compute_type(dtype) != DType::f32) return;
  with_simd_type(dtype, [&]<class T>(T) {
    load_run = widen_run<T>;
    store_run = narrow_run<T>;
  });
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {
namespace {

template <class T, class Value>
void load_strided(const void* from, int64_t stride, int64_t count, Value* to) {
  const T* values = static_cast<const T*>(from);
  if (stride == 0) std::fill_n(to, count, convert<Value>(*values));
  else
    for (int64_t i = 0; i < count; ++i) to[i] = convert<Value>(values[i * stride]);
}

template <class T, class Value>
void store_strided(const Value* from, int64_t count, void* to, int64_t stride) {
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(to)[i * stride] = convert<T>(from[i]);
}

}  // namespace

template <class Value>
StridedView<Value>::StridedView(const Context& context, Source values, const Shape& shape,
                                const Shape& strides)
    : values_{const_cast<void*>(values.data), values.dtype} {
  for (int64_t dim = shape.size() - 1; dim >= 0; --dim) {
    if (shape[dim] == 1) continue;
    if (!sizes_.empty() && strides[dim] == sizes_.back() * strides_.back()) {
      sizes_[sizes_.size() - 1] *= shape[dim];
    } else {
      sizes_.push_back(shape[dim]);
      strides_.push_back(strides[dim]);
    }
  }
  if (sizes_.empty()) sizes_ = strides_ = {1};
  is_plain_ = sizes_.size() == 1 && strides_[0] == 1 && values.dtype == dtype_of<Value>();

  with_type(values.dtype, [&]<class T>(T) {
    load_ = load_strided<T, Value>;
    store_ = store_strided<T, Value>;
  });
  if constexpr (std::is_same_v<Value, float>) {
    if (context.uses_simd(DType::f32) && strides_[0] == 1) {
      STRETTO_SIMD(context, vectorise)(values.dtype, load_, store_);
    }
  }
}

// Calls `visit(memory, done, length)` for each run along the innermost dimension.
template <class Value>
template <class Visit>
void StridedView<Value>::for_each_run(int64_t position, int64_t count, Visit visit) const {
  std::array<int64_t, Shape::kMaxRank> index{};
  int64_t offset = 0;
  for (int64_t dim = 0; position > 0; position /= sizes_[dim++]) {
    index[dim] = position % sizes_[dim];
    offset += index[dim] * strides_[dim];
  }
  const int64_t element_size = size_of(values_.dtype);
  for (int64_t done = 0; done < count;) {
    const int64_t length = std::min(count - done, sizes_[0] - index[0]);
    visit(values_.as<std::byte>() + offset * element_size, done, length);
    done += length;
    offset -= index[0] * strides_[0];
    index[0] = 0;
    for (int64_t dim = 1; dim < sizes_.size(); ++dim) {
      offset += strides_[dim];
      if (++index[dim] < sizes_[dim]) break;
      offset -= sizes_[dim] * strides_[dim];
      index[dim] = 0;
    }
  }
}

template <class Value>
const Value* StridedView<Value>::read(int64_t position, int64_t count, Value* buffer) const {
  if (is_plain_) return in_place(position);
  for_each_run(position, count, [&](const void* run, int64_t done, int64_t length) {
    load_(run, strides_[0], length, buffer + done);
  });
  return buffer;
}

template <class Value>
void StridedView<Value>::write(int64_t position, int64_t count, const Value* block) const {
  for_each_run(position, count, [&](void* run, int64_t done, int64_t length) {
    store_(block + done, length, run, strides_[0]);
  });
}

template class StridedView<float>;
template class StridedView<double>;
template class StridedView<int64_t>;

}  // namespace stretto::kernels
#endif
