#pragma once

#include <cstdint>

namespace stretto {

/// How frozen weights are compressed. Each run of 32 in a row shares one f16 scale.
enum class Quantization : std::uint8_t {
  none,
  int8,  ///< GGUF's Q8_0: 8.5 bits for each weight.
  int4,  ///< GGUF's Q4_0: 4.5 bits.
};

}  // namespace stretto
