// The PTX instructions that feed and drive tensor cores, from compute capability 8.0 on. The tests'
// emulator has a twin of each. The layouts are in the PTX manual, under "Matrix Fragments for
// mma.m16n8k16" and "ldmatrix".
//
// A matrix is spread over the registers of a warp. Each four neighbouring lanes, a quad, hold one
// row of an 8 x 8 block: lane l has row l / 4, and columns 2 (l % 4) and the next.
#pragma once

#include "kernels/cuda/values.cuh"

namespace stretto::kernels::cuda {

// A lane's part of four 8 x 8 blocks. Each register holds two 16-bit values.
using FourBlocks = Pack<std::uint32_t, 4>;

template <class E>
__device__ std::uint32_t rounded_pair(float first, float second) {
  std::uint32_t bits = 0;
  if constexpr (std::is_same_v<E, __half>) {
    const __half2_raw pair = __floats2half2_rn(first, second);
    memcpy(&bits, &pair, sizeof bits);
  } else {
    const __nv_bfloat162_raw pair = __floats2bfloat162_rn(first, second);
    memcpy(&bits, &pair, sizeof bits);
  }
  return bits;
}

// sums [16, 8] += a [16, 16] b [16, 8], for values of type E, in f32. The blocks of `a` go down and
// then across. Those of b are transposed: a quad holds a column. `sums` has a pair of the top block
// and a pair of the bottom one.
template <class E>
__device__ void mma(Pack<float, 4>& sums, const FourBlocks& a, std::uint32_t b_top,
                    std::uint32_t b_bottom) {
#ifdef __CUDACC__
#define STRETTO_MMA(type)                                                      \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                   \
      ".f32 "                                                                  \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"        \
      : "+f"(sums.at[0]), "+f"(sums.at[1]), "+f"(sums.at[2]), "+f"(sums.at[3]) \
      : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b_top), "r"(b_bottom))
  if constexpr (std::is_same_v<E, __half>) STRETTO_MMA("f16");
  else STRETTO_MMA("bf16");
#undef STRETTO_MMA
#else
  emulator::mma(std::is_same_v<E, __half>, sums.at, a.at, {b_top, b_bottom});
#endif
}

// ldmatrix: four blocks from shared memory. Lanes 8 i to 8 i + 7 give the rows of block i, each of
// which is 16 aligned bytes.
template <bool kTransposes>
__device__ FourBlocks load_blocks(const void* row) {
  FourBlocks blocks;
#ifdef __CUDACC__
#define STRETTO_LDMATRIX(option)                                                                \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" option ".shared.b16 {%0, %1, %2, %3}, [%4];"     \
               : "=r"(blocks.at[0]), "=r"(blocks.at[1]), "=r"(blocks.at[2]), "=r"(blocks.at[3]) \
               : "r"(static_cast<std::uint32_t>(__cvta_generic_to_shared(row))))
  if constexpr (kTransposes) STRETTO_LDMATRIX(".trans");
  else STRETTO_LDMATRIX("");
#undef STRETTO_LDMATRIX
#else
  emulator::ldmatrix(kTransposes, row, blocks.at);
#endif
  return blocks;
}

// cp.async: starts a copy of 8 or 16 aligned bytes from device memory to shared memory, past the
// registers. Unless `is_inside`, it reads nothing and writes zeros.
template <int kBytes>
__device__ void start_copy(void* to, const void* from, bool is_inside) {
#ifdef __CUDACC__
#define STRETTO_CP_ASYNC(cache)                                               \
  asm volatile("cp.async." cache ".shared.global [%0], [%1], %2, %3;" ::"r"(  \
                   static_cast<std::uint32_t>(__cvta_generic_to_shared(to))), \
               "l"(__cvta_generic_to_global(from)), "n"(kBytes), "r"(is_inside ? kBytes : 0))
  if constexpr (kBytes == 16) STRETTO_CP_ASYNC("cg");  // past L1 too
  else STRETTO_CP_ASYNC("ca");
#undef STRETTO_CP_ASYNC
#else
  emulator::cp_async(to, from, kBytes, is_inside ? kBytes : 0);
#endif
}

// Only for this thread's own. To see those of the others takes a barrier as well.
__device__ inline void wait_for_copies() {
#ifdef __CUDACC__
  asm volatile("cp.async.wait_all;" ::: "memory");
#else
  emulator::cp_async_wait_all();
#endif
}

// 2^x in one instruction, to 22 bits.
__device__ inline float fast_exp2(float x) {
#ifdef __CUDACC__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return std::exp2(x);
#endif
}

}  // namespace stretto::kernels::cuda
