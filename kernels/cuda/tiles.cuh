// The tiled GEMM inside own_gemm.cu and tiled_attention.cu. It uses no tensor cores.
//
// A block of 256 threads computes a 64 x 64 tile of the result. For each 64 steps of K, it copies a
// tile of each operand into shared memory, converted to the compute type. Each thread accumulates a
// 4 x 4 Fragment of the result in registers (register blocking): four neighbouring columns, of four
// rows that are 16 apart. So eight loads from shared memory feed 16 multiply-adds.
#pragma once

#include "kernels/cuda/values.cuh"

namespace stretto::kernels::cuda {

constexpr int kTile = 64;
constexpr int kFragment = 4;
constexpr int kRowThreads = kTile / kFragment;  // that share the rows of a fragment
constexpr int kTileStride = kTile + 1;          // padded, to avoid bank conflicts
static_assert(kRowThreads * kRowThreads == kBlock);

__device__ inline int fragment_row(int i) { return threadIdx.x / kRowThreads + i * kRowThreads; }
__device__ inline int fragment_column() { return threadIdx.x % kRowThreads * kFragment; }

template <class T>
struct Fragment {
  Pack<T, kFragment> rows[kFragment] = {};
};

template <class Visit>
__device__ void for_fragment_rows(Visit visit) {
#pragma unroll
  for (int i = 0; i < kFragment; ++i) visit(i);
}

// Part of a matrix in device memory. Anything beyond its rows and columns reads as zero.
template <class Array>
struct Region {
  Array values;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride = 1;

  __device__ Region from(int64_t row, int64_t column) const {
    return {values + (row * row_stride + column * column_stride), rows - row, columns - column,
            row_stride, column_stride};
  }
  __device__ Region transposed() const {
    return {values, columns, rows, column_stride, row_stride};
  }
};

// As `for_each_task`, for a block with Tiles<T>. It may use all the registers there are.
template <class Body>
__global__ void __launch_bounds__(kBlock, 1) each_tile_task(int64_t count, Body body) {
  for (int64_t task = blockIdx.x; task < count; task += gridDim.x) body(task);
}

template <class T, class Body>
void for_each_tile_task(const Context& context, int64_t count, const Body& body) {
  launch(context, each_tile_task<Body>, {count, kBlock, 2 * kTile * kTileStride * sizeof(T)}, count,
         body);
}

// A block's two tiles.
template <class T>
class Tiles {
 public:
  // result += a b^T, for the first 64 rows of each, and all their columns.
  __device__ void add_gemm(Fragment<T>& result, const Region<Source>& a,
                           const Region<Source>& b) const {
    for (int64_t k = 0; k < a.columns; k += kTile) {
      __syncthreads();  // every thread has finished reading the old tiles
      fill(left_, a.from(0, k));
      fill(right_, b.from(0, k));
      multiply(result, a.columns - k);
    }
  }

  // result += a b, or a^T b, where the threads hold a, and b is one tile.
  template <bool kTransposed>
  __device__ void add_gemm(Fragment<T>& result, const Fragment<T>& a,
                           const Region<Source>& b) const {
    __syncthreads();
    for_fragment_rows([&](int i) {
#pragma unroll
      for (int j = 0; j < kFragment; ++j) {
        const int column = fragment_column() + j;
        left_[kTransposed ? column * kTileStride + fragment_row(i)
                          : fragment_row(i) * kTileStride + column] = a.rows[i].at[j];
      }
    });
    fill(right_, b.transposed());
    multiply(result, b.rows);
  }

 private:
  // Neighbouring threads read neighbours in memory, in either layout, so that loads coalesce.
  __device__ static void fill(T* tile, const Region<Source>& from) {
    const bool is_row_major = from.column_stride <= from.row_stride;
    for (int i = threadIdx.x; i < kTile * kTile; i += kBlock) {
      const int row = is_row_major ? i / kTile : i % kTile;
      const int column = is_row_major ? i % kTile : i / kTile;
      tile[row * kTileStride + column] =
          row < from.rows && column < from.columns
              ? load_one<T>(from.values, row * from.row_stride + column * from.column_stride)
              : 0;
    }
  }

  __device__ void multiply(Fragment<T>& result, int64_t k_left) const {
    __syncthreads();  // every thread has finished writing the new tiles
    const int count = k_left < kTile ? static_cast<int>(k_left) : kTile;

#pragma unroll(sizeof(T) == 4 ? 2 : 1)  // f64 has no registers to spare
    for (int k = 0; k < count; ++k) {
      const auto b = Pack<T, kFragment>::of(
          [&](int j) { return right_[(fragment_column() + j) * kTileStride + k]; });
      for_fragment_rows([&](int i) {
        result.rows[i] = multiply_add(
            Pack<T, kFragment>::all(left_[fragment_row(i) * kTileStride + k]), b, result.rows[i]);
      });
    }
  }

  T* left_ = shared_memory<T>();
  T* right_ = left_ + kTile * kTileStride;
};

// Calls `visit(offset, value)` for each of a fragment's values that is inside the region.
template <class T, class Visit>
__device__ void for_each_inside(const Fragment<T>& fragment, const Region<Target>& region,
                                Visit visit) {
  for_fragment_rows([&](int i) {
#pragma unroll
    for (int j = 0; j < kFragment; ++j) {
      if (fragment_row(i) < region.rows && fragment_column() + j < region.columns)
        visit(fragment_row(i) * region.row_stride + fragment_column() + j, fragment.rows[i].at[j]);
    }
  });
}

template <class T>
__device__ void store_fragment(const Region<Target>& to, const Fragment<T>& fragment) {
  for_each_inside(fragment, to,
                  [&](int64_t offset, T value) { store_one(to.values, offset, value); });
}

}  // namespace stretto::kernels::cuda
