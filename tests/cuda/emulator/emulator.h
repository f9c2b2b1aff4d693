// Lets g++ compile the CUDA kernels unchanged, and runs them with a fiber for each thread.
// A stray access ends the process with a signal; other faults throw std::logic_error.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <numbers>
#include <span>
#include <typeinfo>
#include <vector>

#undef __launch_bounds__
#define __launch_bounds__(...)
#define __syncthreads() ::stretto::emulator::barrier(__LINE__)

inline dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace stretto::emulator {

struct Launch {
  unsigned blocks;
  int threads;
  int shared_bytes;
  cudaStream_t stream;
  const void* kernel = nullptr;
  const char* name = nullptr;  // its mangled type, which names the lambda that it runs
};

// `words` are the arguments, in which it finds the memory that the kernel may touch.
void run(const Launch& launch, std::span<const std::uintptr_t> words,
         const std::function<void()>& thread);

template <class Argument>
void append_words(Argument argument, std::vector<std::uintptr_t>& words) {
#if __has_builtin(__builtin_clear_padding)
  __builtin_clear_padding(&argument);
#endif
  const std::size_t first = words.size();
  words.resize(first + sizeof argument / sizeof(std::uintptr_t));
  std::memcpy(words.data() + first, &argument, (words.size() - first) * sizeof(std::uintptr_t));
}

template <class... Arguments>
void launch(void (*kernel)(Arguments...), Launch settings, const Arguments&... arguments) {
  std::vector<std::uintptr_t> words;
  (append_words(arguments, words), ...);
  settings.kernel = reinterpret_cast<const void*>(kernel);
  settings.name = typeid(kernel).name();
  run(settings, words, [=] { kernel(arguments...); });
}

void* shared_memory();
void barrier(int line);
std::uint64_t shuffle_bits(unsigned mask, std::uint64_t bits, unsigned lane);
void mma(bool is_f16, float (&sums)[4], const std::uint32_t (&a)[4],
         std::array<std::uint32_t, 2> b);
void ldmatrix(bool transposes, const void* row, std::uint32_t (&registers)[4]);
// The destination is NaN until this thread waits.
void cp_async(void* to, const void* from, std::size_t bytes, std::size_t source_bytes);
void cp_async_wait_all();

// A lane beyond the warp gives the thread its own value.
template <class T>
T shuffle(unsigned mask, T value, unsigned lane) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = shuffle_bits(mask, bits, lane < 32 ? lane : threadIdx.x % 32);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

}  // namespace stretto::emulator

template <class T>
T __shfl_sync(unsigned mask, T value, int lane) {
  return stretto::emulator::shuffle(mask, value, lane);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits) {
  return stretto::emulator::shuffle(mask, value, threadIdx.x % 32 ^ bits);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned step) {
  return stretto::emulator::shuffle(mask, value, threadIdx.x % 32 - step);
}

template <class T>
T sinpi(T x) {
  return static_cast<T>(std::sin(std::numbers::pi * x));
}
template <class T>
T cospi(T x) {
  return static_cast<T>(std::cos(std::numbers::pi * x));
}

inline int atomicCAS(int* place, int expected, int value) {
  const int old = *place;
  if (old == expected) *place = value;
  return old;
}
