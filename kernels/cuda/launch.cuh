// How kernels are launched, and how a block's threads reduce values together.
//
// Most kernels are a lambda that is passed to one of two functions. `for_each_index` gives each
// thread one index at a time, and `for_each_task` gives each block one task at a time, such as a
// row. Both are grid-stride loops: the grid is only as large as fills the GPU, and loops over the
// rest. Reductions use shuffles within a warp, and shared memory between warps.
//
// Only this file and instructions.cuh differ between nvcc and the tests' emulator.
#pragma once

#include <algorithm>
#include <bit>

#include <cmath>
#include "kernels/cuda/runtime.h"

namespace stretto::kernels::cuda {

constexpr int kWarp = 32;
constexpr int kBlock = 256;
constexpr int kLargestBlock = 1024;
constexpr unsigned kAllLanes = 0xFFFFFFFF;

struct Grid {
  int64_t tasks;  // a block takes one at a time
  int threads = kBlock;
  int shared_bytes = 0;
  bool loops = true;  // or else each task gets a block, which balances tasks of unequal lengths
};

template <class... Arguments>
void launch(const Context& context, void (*kernel)(Arguments...), const Grid& grid,
            std::type_identity_t<Arguments>... arguments) {
  constexpr int kUsualSharedBytes = 48 << 10;
  if (grid.tasks == 0) return;
  const auto blocks =
      static_cast<unsigned>(grid.loops ? std::min(grid.tasks, most_blocks(context)) : grid.tasks);
  if (grid.shared_bytes > kUsualSharedBytes) {
    check(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel),
                               cudaFuncAttributeMaxDynamicSharedMemorySize, grid.shared_bytes),
          "cudaFuncSetAttribute");
  }
#ifdef __CUDACC__
  kernel<<<blocks, grid.threads, grid.shared_bytes, stream_of(context)>>>(arguments...);
#else
  emulator::launch(kernel, {blocks, grid.threads, grid.shared_bytes, stream_of(context)},
                   arguments...);
#endif
  check(cudaGetLastError(), "a launch");
}

// The block's `Grid::shared_bytes`.
template <class T>
__device__ T* shared_memory() {
#ifdef __CUDACC__
  extern __shared__ __align__(16) unsigned char shared_bytes[];
  return reinterpret_cast<T*>(shared_bytes);
#else
  return static_cast<T*>(emulator::shared_memory());
#endif
}

template <class Body>
__global__ void __launch_bounds__(kBlock) each_index(int64_t count, Body body) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += step) body(i);
}

template <int kMostThreads, class Body>
__global__ void __launch_bounds__(kMostThreads) each_task(int64_t count, Body body) {
  for (int64_t task = blockIdx.x; task < count; task += gridDim.x) body(task);
}

// Calls `body(i)` for each i below `count`, with neighbouring threads on neighbouring numbers.
template <class Body>
void for_each_index(const Context& context, int64_t count, const Body& body) {
  launch(context, each_index<Body>, {divide_up(count, kBlock)}, count, body);
}

// Calls `body(task)` on all the threads of one block, for each task.
template <int kMostThreads = kBlock, class Body>
void for_each_task(const Context& context, const Grid& grid, const Body& body) {
  launch(context, each_task<kMostThreads, Body>, grid, grid.tasks, body);
}

// A block for each row, with a thread for each of its items if it can, and room for `block_reduce`.
inline Grid grid_for_rows(int64_t rows, int64_t items, int most_threads = kBlock) {
  return {rows, static_cast<int>(std::clamp<int64_t>(round_up(items, kWarp), kWarp, most_threads)),
          kLargestBlock / kWarp * sizeof(double)};
}

struct Plus {
  template <class T>
  __device__ T operator()(const T& a, const T& b) const {
    return a + b;
  }
};

struct Larger {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return std::fmax(a, b);
  }
};

// A butterfly reduction over each `kLanes` neighbouring threads, which all get the result.
template <int kLanes, class T, class Merge>
__device__ T warp_reduce(T value, Merge merge) {
  for (int step = kLanes / 2; step > 0; step /= 2)
    value = merge(value, __shfl_xor_sync(kAllLanes, value, step));
  return value;
}

// The same for a whole block, in a fixed order.
template <class T, class Merge>
__device__ T block_reduce(T value, Merge merge) {
  value = warp_reduce<kWarp>(value, merge);
  if (blockDim.x == kWarp) return value;
  T* of_warps = shared_memory<T>();
  if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = of_warps[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) value = merge(value, of_warps[warp]);
  __syncthreads();  // every thread has read, so the next call may write
  return value;
}

template <class T>
__device__ T block_sum(T value) {
  return block_reduce(value, Plus{});
}

__device__ inline void raise(FaultFlag flag, Fault::Kind kind, int64_t value = 0,
                             int64_t limit = 0) {
  if (atomicCAS(&flag.fault->kind, Fault::none, kind) != Fault::none) return;
  flag.fault->op = flag.op;
  flag.fault->value = value;
  flag.fault->limit = limit;
}

}  // namespace stretto::kernels::cuda
