// GEMMs on tensor cores, as flash_attention.cu needs them.
//
// A block has four warps, and each owns 16 rows of every result, which stay in its registers. The
// operands are Tiles in shared memory. A result has the layout of mma's first operand, so it can go
// into the next GEMM without leaving the registers.
#pragma once

#include "kernels/cuda/instructions.cuh"

namespace stretto::kernels::cuda {

constexpr int kWarpRows = 16;
constexpr int kOwnRows = 64;  // a block's
constexpr int kMmaThreads = kOwnRows / kWarpRows * kWarp;
constexpr int kQuad = 4;

__device__ inline int lane_number() { return static_cast<int>(threadIdx.x % kWarp); }
__device__ inline int first_warp_row() { return static_cast<int>(threadIdx.x / kWarp) * kWarpRows; }
// A thread holds values of two of the block's rows.
__device__ inline int held_row(int which) {
  return first_warp_row() + lane_number() / kQuad + 8 * which;
}

template <int kCount, class Visit>
__device__ void unrolled(Visit visit) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) visit(i);
}

// Part of a matrix in device memory. Its rows are aligned to 16 bytes, and so is their length.
template <class E>
struct Rows {
  E* values;
  int64_t stride;
  int count;
  int columns;
};

template <class E, int kRows, int kColumns>
struct Tile {
  // With 16 bytes of padding, the eight rows of one ldmatrix lie in different banks.
  alignas(16) E at[kRows][kColumns + 8];

  // Starts to fill it, on all the block's threads. What lies beyond `from` becomes zero.
  __device__ void fetch(const Rows<const E>& from) {
    constexpr int kPieces = kColumns / 8;
    unrolled<kRows * kPieces / kMmaThreads>([&](int i) {
      const int row = static_cast<int>(threadIdx.x / kPieces) + i * (kMmaThreads / kPieces);
      const int column = static_cast<int>(threadIdx.x % kPieces) * 8;
      const bool is_inside = row < from.count && column < from.columns;
      start_copy<16>(&at[row][column], from.values + (is_inside ? row * from.stride + column : 0),
                     is_inside);
    });
  }
};

// A thread's part of its warp's 16 rows.
template <int kColumns>
struct WarpMatrix {
  Pack<float, 4> blocks[kColumns / 8] = {};

  // Calls `visit(which of the two held rows, column, value, the others' values there...)`.
  template <class Visit, class... Others>
  __device__ void for_each(Visit visit, Others&... others) {
#pragma unroll
    for (int i = 0; i < kColumns / 2; ++i)
      visit(i / 2 % 2, i / 4 * 8 + lane_number() % kQuad * 2 + i % 2, blocks[i / 4].at[i % 4],
            others.blocks[i / 4].at[i % 4]...);
  }

  // += a b^T
  template <class E, int kDepth>
  __device__ void add_product(const Tile<E, kOwnRows, kDepth>& a,
                              const Tile<E, kColumns, kDepth>& b) {
    const int lane = lane_number();
    unrolled<kDepth / 16>([&](int k) {
      const FourBlocks left =
          load_blocks<false>(&a.at[first_warp_row() + lane % 16][16 * k + lane / 16 * 8]);
      unrolled<kColumns / 16>([&](int n) {
        add<E>(n, left,
               load_blocks<false>(
                   &b.at[16 * n + lane / 16 * 8 + lane % 8][16 * k + lane / 8 % 2 * 8]));
      });
    });
  }

  // += a b, with `a` rounded to E
  template <class E, int kDepth>
  __device__ void add_product(const WarpMatrix<kDepth>& a, const Tile<E, kDepth, kColumns>& b) {
    const int lane = lane_number();
    unrolled<kDepth / 16>([&](int k) {
      const FourBlocks left = FourBlocks::of([&](int i) {
        const Pack<float, 4>& sums = a.blocks[2 * k + i / 2];
        return rounded_pair<E>(sums.at[i % 2 * 2], sums.at[i % 2 * 2 + 1]);
      });
      unrolled<kColumns / 16>([&](int n) {
        add<E>(n, left, load_blocks<true>(&b.at[16 * k + lane % 16][16 * n + lane / 16 * 8]));
      });
    });
  }

  // Multiplies each of the two held rows by its factor on the way.
  template <class E>
  __device__ void write(const Rows<E>& to, const Pack<float, 2>& factors) const {
    unrolled<kColumns / 4>([&](int i) {
      const int which = i % 2;
      const int column = i / 2 * 8 + lane_number() % kQuad * 2;
      const Pack<float, 4> values = blocks[i / 2] * factors.at[which];
      if (held_row(which) < to.count && column < to.columns)
        *reinterpret_cast<std::uint32_t*>(to.values + held_row(which) * to.stride + column) =
            rounded_pair<E>(values.at[2 * which], values.at[2 * which + 1]);
    });
  }

 private:
  // To the 16 columns from 16 n.
  template <class E>
  __device__ void add(int n, const FourBlocks& left, const FourBlocks& right) {
    mma<E>(blocks[2 * n], left, right.at[0], right.at[1]);
    mma<E>(blocks[2 * n + 1], left, right.at[2], right.at[3]);
  }
};

}  // namespace stretto::kernels::cuda
