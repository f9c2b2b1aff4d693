// Quantisation of weights to Q8_0 and Q4_0 blocks, and back.
//
// Eight bits are fine enough for plain rounding, with the largest magnitude at level 127. With
// four, the scale matters: each block tries 16 of them, refits each to its levels by least squares,
// and keeps the one with the least squared error.
//
// A run quantises its base model again whenever it is opened, so the bytes must not depend on the
// processor. These are therefore plain loops with sums in a fixed order, which the compiler
// vectorises across the candidates. Threads divide the blocks.
//
// GEMM and GEMV read blocks through stored_formats-inl.h; dequantize_rows is the reference for
// that.
#include "kernels/quantized.h"

#include <algorithm>
#include <cmath>

#include "kernels/cuda/cuda.h"
#include "stretto/kernels/parallel.h"

namespace stretto::kernels {
namespace {

constexpr int64_t kHalfBlock = kBlockValues / 2;

// The value of the largest magnitude, with its sign.
float extreme_of(const float* x) {
  constexpr float kLimit = 0x1p18F;  // its scale still fits in an f16
  // The bits of magnitudes sort as the magnitudes do, with NaN last, and integers vectorise.
  std::int32_t most = 0;
#pragma omp simd reduction(max : most)
  for (int64_t i = 0; i < kBlockValues; ++i) {
    const std::int32_t bits = std::bit_cast<std::int32_t>(x[i]) & 0x7FFFFFFF;
    most = bits > most ? bits : most;
  }
  const auto magnitude = std::bit_cast<float>(most);
  if (magnitude < kLimit)
    return std::find(x, x + kBlockValues, magnitude) != x + kBlockValues ? magnitude : -magnitude;
  throw ValueError("a weight is not finite, or is too large to quantise. Check the model's file.");
}

float inverse_or_zero(float scale) { return std::abs(scale) > 0x1p-100F ? 1 / scale : 0; }

void encode(const float* x, Int8Block& block) {
  const float scale = std::abs(extreme_of(x)) / 127;
  const float inverse = inverse_or_zero(scale);
  block.scale = Float16(scale);
  std::int8_t* levels = block.levels.data();
#pragma omp simd
  for (int64_t i = 0; i < kBlockValues; ++i) {
    const float level = x[i] * inverse;  // rounded as std::round would, but without a call
    levels[i] = static_cast<std::int8_t>(level + std::copysign(0x1.fffffep-2F, level));
  }
}

// The nearest whole number from -8 to 7. Adding 1.5 * 2^23 leaves no bits for a fraction.
float nearest_level(float x) {
  const float rounded = (x + 0x1.8p23F) - 0x1.8p23F;
  const float above = rounded + 8;
  const float below = 7 - rounded;
  // Magnitudes clamp it with no comparison, which would keep gcc from vectorising.
  return (std::abs(above) - std::abs(below) - 1) * 0.5F;
}

float best_int4_scale(const float* x) {
  constexpr int kCandidates = 16;
  const float inverse = inverse_or_zero(extreme_of(x));
  // The extreme value goes near level -8, which has no positive twin.
  std::array<float, kCandidates> inverses{};
  for (int c = 0; c < kCandidates; ++c)
    inverses[c] = (-6.8F - 0.15F * static_cast<float>(c)) * inverse;
  std::array<float, kCandidates> products{};
  std::array<float, kCandidates> squares{};
  for (int64_t i = 0; i < kBlockValues; ++i) {
#pragma omp simd
    for (int c = 0; c < kCandidates; ++c) {
      const float level = nearest_level(x[i] * inverses[c]);
      products[c] += level * x[i];
      squares[c] += level * level;
    }
  }
  // The least-squares scale is product / square, and lowers the error by scale * product.
  float best = 0;
  float best_gain = 0;
  for (int c = 0; c < kCandidates; ++c) {
    const float scale = products[c] / std::max(squares[c], 1.0F);
    if (scale * products[c] <= best_gain) continue;
    best = scale;
    best_gain = scale * products[c];
  }
  return best;
}

void encode(const float* x, Int4Block& block) {
  block.scale = Float16(best_int4_scale(x));
  const float inverse = inverse_or_zero(static_cast<float>(block.scale));
  std::uint8_t* levels = block.levels.data();
#pragma omp simd
  for (int64_t i = 0; i < kHalfBlock; ++i) {
    levels[i] = static_cast<std::uint8_t>(nearest_level(x[i] * inverse) + 8 +
                                          16 * (nearest_level(x[i + kHalfBlock] * inverse) + 8));
  }
}

int level_of(const Int8Block& block, int64_t i) { return block.levels[i]; }

int level_of(const Int4Block& block, int64_t i) {
  return (i < kHalfBlock ? block.levels[i] % 16 : block.levels[i - kHalfBlock] / 16) - 8;
}

// Calls `visit(Block{}, index)` for each block, in parallel.
template <class Visit>
void for_each_block(const Context& context, Quantization format, int64_t count, Visit visit) {
  parallel_for(context, count / kBlockValues, 4 * kBlockValues, [&](Range range) {
    for (int64_t i = range.begin; i < range.end; ++i) {
      if (format == Quantization::int8) visit(Int8Block{}, i);
      else visit(Int4Block{}, i);
    }
  });
}

}  // namespace

void quantize_rows(const Context& context, Quantization format, const float* values, int64_t count,
                   void* blocks) {
  for_each_block(context, format, count, [&]<class Block>(Block, int64_t i) {
    encode(values + i * kBlockValues, static_cast<Block*>(blocks)[i]);
  });
}

void dequantize_rows(const Context& context, Quantization format, const void* blocks, int64_t count,
                     float* values) {
  if (context.is_gpu())
    return cuda::dequantize(context, format, {blocks, DType::u8}, count, {values});
  for_each_block(context, format, count, [&]<class Block>(Block, int64_t i) {
    const Block& block = static_cast<const Block*>(blocks)[i];
    const auto scale = static_cast<float>(block.scale);
    for (int64_t j = 0; j < kBlockValues; ++j)
      values[i * kBlockValues + j] = scale * static_cast<float>(level_of(block, j));
  });
}

}  // namespace stretto::kernels
