// The arguments of the kernels that only a GPU has. On a CPU, their ops compose other kernels.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "stretto/kernels/context.h"

namespace stretto::kernels::cuda {

// The largest power of two, up to `most`, that divides the address.
inline std::uint32_t alignment_of(const void* data, std::uint32_t most) {
  const std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(data) | most;
  return static_cast<std::uint32_t>(bits & -bits);
}

constexpr int kVector = 8;  // values, so that even 16-bit ones fill a load of 16 bytes

// Whether rows of this length, in these arrays, can be read a vector at a time.
inline bool can_vectorize(int64_t length, std::initializer_list<Source> arrays) {
  return length % kVector == 0 && std::all_of(arrays.begin(), arrays.end(), [](Source array) {
           return alignment_of(array.data, 16) >=
                  std::min<int64_t>(kVector * size_of(array.dtype), 16);
         });
}

constexpr int kWidestFlashHead = 128;

// dz = dy * activation'(z), and dbias = its sum down the rows. With no activation, dz isn't
// written.
struct BiasGradient {
  int64_t rows;
  int64_t columns;
  Activation activation;
  Source dy;
  Source z;
  Target dz;
  Target dbias;
};

// Of activation(gate) * up.
struct GatedGradients {
  int64_t count;
  Activation activation;
  Source dy;
  Source gate;
  Source up;
  Target dgate;
  Target dup;
};

// Each result is optional.
struct LayerNormGradients {
  Source dy;
  Target dx;
  Target dweight;
  Target dbias;
  bool accumulate_dx = false;
  bool branch_takes_accumulated = false;  // otherwise its gradient comes from this norm's dx alone
};

// What a language model's head adds to Logits.
struct HeadLogits {
  int64_t classes;  // the rest of each row is padding, whose gradient is 0
  double gradient_scale = 1;
};

}  // namespace stretto::kernels::cuda
