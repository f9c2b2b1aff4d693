// Weights in blocks of 32 small integers with one scale. The bytes are GGUF's Q8_0 and Q4_0.
#pragma once

#include <array>

#include "stretto/base/quantization.h"
#include "stretto/kernels/context.h"

namespace stretto::kernels {

inline constexpr int64_t kBlockValues = 32;

// Value i is scale * levels[i].
struct Int8Block {
  Float16 scale;
  std::array<std::int8_t, kBlockValues> levels;
};

// Value i is scale * (level - 8). Byte i holds level i in its low half, and level i + 16 above it.
struct Int4Block {
  Float16 scale;
  std::array<std::uint8_t, kBlockValues / 2> levels;
};

static_assert(sizeof(Int8Block) == 34 && sizeof(Int4Block) == 18);

// Here and below, `format` must not be `none`.
constexpr int64_t block_bytes(Quantization format) {
  return format == Quantization::int8 ? sizeof(Int8Block) : sizeof(Int4Block);
}

// Quantises `count` values, a multiple of kBlockValues: one row, or several. The bytes are the same
// on every processor. Throws if a value is not finite, or is too large for an f16 scale.
void quantize_rows(const Context& context, Quantization format, const float* values, int64_t count,
                   void* blocks);
// The `count` values that those blocks stand for.
void dequantize_rows(const Context& context, Quantization format, const void* blocks, int64_t count,
                     float* values);

}  // namespace stretto::kernels
