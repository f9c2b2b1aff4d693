// Tones, and WAV files written by hand.
#pragma once

#include <bit>
#include <numbers>

#include "tests/support/testing.h"

namespace stretto::testing {

// It fades in and out, so it has no other frequency.
inline Tensor tone(double hertz, int64_t rate, double seconds = 0.25) {
  const Tensor time = arange(std::llround(seconds * static_cast<double>(rate)), DType::f64) / rate;
  return (0.5 * sin(2 * std::numbers::pi * hertz * time) *
          square(sin(std::numbers::pi / seconds * time)))
      .to(DType::f32);
}

inline std::string little_endian(int64_t value, int64_t bytes) {
  std::string text;
  for (int64_t i = 0; i < bytes; ++i) text += static_cast<char>(value >> (8 * i));
  return text;
}

// 8 bits are unsigned, and 32 are floats.
inline std::string pcm_bytes(const Tensor& sound, int64_t bits = 16, int64_t channels = 1) {
  std::string data;
  for (const float sample : sound.to_vector<float>()) {
    const int64_t value =
        bits == 32
            ? std::bit_cast<std::int32_t>(sample)
            : std::llround(std::ldexp(sample, static_cast<int>(bits) - 1)) + (bits == 8 ? 128 : 0);
    for (int64_t channel = 0; channel < channels; ++channel) data += little_endian(value, bits / 8);
  }
  return data;
}

inline std::string wav_bytes(const Tensor& sound, int64_t rate, int64_t bits = 16,
                             int64_t channels = 1) {
  const std::string data = pcm_bytes(sound, bits, channels);
  return "RIFF" + little_endian(36 + std::ssize(data), 4) + "WAVEfmt " + little_endian(16, 4) +
         little_endian(bits == 32 ? 3 : 1, 2) + little_endian(channels, 2) +
         little_endian(rate, 4) + little_endian(rate * channels * bits / 8, 4) +
         little_endian(channels * bits / 8, 2) + little_endian(bits, 2) + "data" +
         little_endian(std::ssize(data), 4) + data;
}

}  // namespace stretto::testing
