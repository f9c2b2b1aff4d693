// Element-wise ops on operands of any type, strides and broadcasting.
//
// The maths is in kernels/formulas-inl.h, and this file is the loop around it. Elements are visited
// in the output's memory order, in blocks of 512. StridedView (strided_view.h) hands over each
// operand's block as a plain array of the compute type: in place if it is one already, and
// otherwise gathered and converted into a buffer in L1. So each formula is compiled once for each
// compute type, and not for every mix of types and layouts. Threads divide the blocks.
//
// Read `map` at the bottom first, then BlockMap::run.
#include "kernels/elementwise.h"

#include "build_config.h"
#include "kernels/cpu/scalar_maths.h"
#include "kernels/cpu/strided_view.h"
#include "kernels/cuda/cuda.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/simd_maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

// `count` is a whole number of vectors.
void map_block(MapOp op, const float* const* inputs, float* out, int64_t count) {
  const float* a = inputs[0];
  const float* b = inputs[1];
  const float* c = inputs[2];
  with_formula<Vec>(op, [=]<class Formula>(Formula formula) {
    for (int64_t i = 0; i < count; i += kLanes) {
      if constexpr (std::is_invocable_v<Formula, Vec>) store(formula(load(a + i)), out + i);
      else if constexpr (std::is_invocable_v<Formula, Vec, Vec>)
        store(formula(load(a + i), load(b + i)), out + i);
      else store(formula(load(a + i), load(b + i), load(c + i)), out + i);
    }
  });
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {
namespace reference {
namespace {

#include "kernels/integer_formulas-inl.h"

template <class Value>
void map_block(MapOp op, const Value* const* in, Value* out, int64_t count) {
  const auto apply = [&]<class Formula>(Formula formula) {
    for (int64_t i = 0; i < count; ++i) {
      if constexpr (std::is_invocable_v<Formula, Value>) out[i] = formula(in[0][i]);
      else if constexpr (std::is_invocable_v<Formula, Value, Value>)
        out[i] = formula(in[0][i], in[1][i]);
      else out[i] = formula(in[0][i], in[1][i], in[2][i]);
    }
  };
  if constexpr (std::is_integral_v<Value>) {
    with_integer_formula(op, apply, [op] {
      throw ValueError(op == MapOp::pow
                           ? "pow: integers take no negative power. Convert to f32 first."
                           : "integer division by zero. Convert to f32 to get inf or NaN.");
    });
  } else {
    with_formula<double>(op, apply);
  }
}

}  // namespace
}  // namespace reference

namespace {

constexpr int64_t kWidestVector = 16;

// One element-wise op, with its operands in the output's memory order.
template <class Value>
struct BlockMap {
  using Block = std::array<Value, kBlockSize>;

  MapOp op;
  void (*map_block)(MapOp, const Value* const*, Value*, int64_t);
  int64_t multiple;  // `map_block` takes only counts that are multiples of this
  std::span<const MapInput> inputs;
  std::array<StridedView<Value>, kMaxMapInputs> views;
  StridedView<Value> out;

  void run(int64_t begin, int64_t end) const {
    alignas(64) std::array<Block, kMaxMapInputs + 1> buffers;
    std::array<const Value*, kMaxMapInputs> blocks{};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].values) continue;
      const auto value = inputs[i].constant_as<Value>();
      std::fill_n(buffers[i].data(), std::min(kBlockSize, round_up(end - begin, multiple)), value);
      blocks[i] = buffers[i].data();
    }
    for (int64_t position = begin; position < end; position += kBlockSize) {
      const int64_t count = std::min(kBlockSize, end - position);
      const int64_t padded = round_up(count, multiple);
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (!inputs[i].values) continue;
        blocks[i] = views[i].read(position, count, buffers[i].data());
        if (padded > count) blocks[i] = zero_padded(blocks[i], count, padded, buffers[i].data());
      }
      Value* in_place = padded == count ? out.in_place(position) : nullptr;
      map_block(op, blocks.data(), in_place ? in_place : buffers.back().data(), padded);
      if (!in_place) out.write(position, count, buffers.back().data());
    }
  }

  // A ragged last block is filled out with zeros, so that the formulas need no tail loop.
  static const Value* zero_padded(const Value* block, int64_t count, int64_t padded,
                                  Value* buffer) {
    if (block != buffer) std::copy_n(block, count, buffer);
    std::fill(buffer + count, buffer + padded, Value{0});
    return buffer;
  }
};

}  // namespace

void map(const Context& context, MapOp op, DType dtype, const Shape& shape,
         std::span<const MapInput> inputs, Target out, const Shape& out_strides) {
  const int64_t count = shape.numel();
  if (count == 0) return;
  if (!is_floating(dtype) && op >= MapOp::div)
    throw DTypeError("this element-wise op needs a floating type.");
  if (context.is_gpu()) return cuda::map(context, op, dtype, shape, inputs, out, out_strides);
  const Shape order = out_strides.descending_order();
  const Shape sizes = shape.permuted(order);
  with_compute_type(dtype, [&]<class Value>(Value) {
    BlockMap<Value> task{op, reference::map_block<Value>,
                         1,  inputs,
                         {}, {context, out, sizes, out_strides.permuted(order)}};
    if constexpr (std::is_same_v<Value, float>) {
      if (context.uses_simd(dtype)) {
        task.map_block = STRETTO_SIMD(context, map_block);
        task.multiple = kWidestVector;
      }
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].values) continue;
      task.views[i] = {context, inputs[i].values, sizes, inputs[i].strides.permuted(order)};
    }
    balanced_for(context, divide_up(count, kBlockSize), kBlockSize, [&](Range blocks) {
      task.run(blocks.begin * kBlockSize, std::min(count, blocks.end * kBlockSize));
    });
  });
}

void cast(const Context& context, Source from, Target to, int64_t count) {
  const std::array inputs = {MapInput{.values = from, .strides = {1}}};
  // f64 is rounded through f32 in any case, and only f32 has SIMD conversions.
  const bool narrows = from.dtype == DType::f64 && compute_type(to.dtype) == DType::f32;
  map(context, MapOp::copy, narrows ? DType::f32 : from.dtype, {count}, inputs, to, {1});
}

}  // namespace stretto::kernels
#endif
