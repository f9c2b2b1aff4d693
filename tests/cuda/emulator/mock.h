// What the mocks of the vendors' libraries share.
#pragma once

#include <bit>
#include <cstring>

#include "stretto/kernels/array.h"
#include "tests/cuda/emulator/machine.h"

namespace stretto::emulator {

// Some of the device's memory, read and written as numbers.
class Numbers {
 public:
  Numbers(const void* data, DType dtype, int64_t count)
      : access_(data, count * size_of(dtype)), array_{const_cast<void*>(data), dtype} {}

  double operator[](int64_t index) const { return array_[index]; }
  void set(int64_t index, double value) const { array_.set(index, value); }
  // All of them, as a tensor core takes f32 if `as_tf32`.
  std::vector<double> read(int64_t count, bool as_tf32) const {
    std::vector<double> values(count);
    for (int64_t i = 0; i < count; ++i)
      values[i] = as_tf32
                      ? std::bit_cast<float>(
                            std::bit_cast<std::uint32_t>(static_cast<float>(array_[i])) & ~0x1FFFU)
                      : array_[i];
    return values;
  }

 private:
  Access access_;
  kernels::Target array_;
};

inline bool is_aligned(const void* data, std::size_t bytes) {
  return reinterpret_cast<std::uintptr_t>(data) % bytes == 0;
}

// A library may leave anything in its workspace.
inline void use_workspace(void* workspace, std::size_t bytes) {
  if (bytes == 0) return;
  require(is_aligned(workspace, 256), "a workspace must be aligned to 256 bytes");
  const Access access(workspace, bytes);
  std::memset(workspace, kPoison, bytes);
}

}  // namespace stretto::emulator
