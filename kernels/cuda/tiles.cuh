// Products of 64 x 64 tiles in shared memory. Each of a block's threads holds a 4 x 4 patch of the
// result: four neighbouring columns, of rows that lie 16 apart.
#pragma once

#include "kernels/cuda/values.cuh"

namespace stretto::kernels::cuda {

constexpr int kTile = 64;
constexpr int kPatch = 4;
constexpr int kRowThreads = kTile / kPatch;  // that share the rows of a patch
constexpr int kTileStride = kTile + 1;       // so that a column's values lie in different banks
static_assert(kRowThreads * kRowThreads == kBlock);

__device__ inline int patch_row(int i) { return threadIdx.x / kRowThreads + i * kRowThreads; }
__device__ inline int patch_column() { return threadIdx.x % kRowThreads * kPatch; }

template <class T>
struct Patch {
  Pack<T, kPatch> rows[kPatch] = {};
};

template <class Visit>
__device__ void for_patch_rows(Visit visit) {
#pragma unroll
  for (int i = 0; i < kPatch; ++i) visit(i);
}

// Part of a matrix in device memory. What lies beyond its rows and columns counts as zero.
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

// As `for_each_task`, for a block with Tiles<T>. Its patches may take all the registers there are.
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
  __device__ void add_product(Patch<T>& result, const Region<Source>& a,
                              const Region<Source>& b) const {
    for (int64_t k = 0; k < a.columns; k += kTile) {
      __syncthreads();  // all have finished with the old tiles
      fill(left_, a.from(0, k));
      fill(right_, b.from(0, k));
      multiply(result, a.columns - k);
    }
  }

  // result += a b, or a^T b, where the threads hold a, and b is one tile.
  template <bool kTransposed>
  __device__ void add_product(Patch<T>& result, const Patch<T>& a, const Region<Source>& b) const {
    __syncthreads();
    for_patch_rows([&](int i) {
#pragma unroll
      for (int j = 0; j < kPatch; ++j) {
        const int column = patch_column() + j;
        left_[kTransposed ? column * kTileStride + patch_row(i)
                          : patch_row(i) * kTileStride + column] = a.rows[i].at[j];
      }
    });
    fill(right_, b.transposed());
    multiply(result, b.rows);
  }

 private:
  // Neighbouring threads read neighbours in memory, whichever way the matrix lies.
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

  __device__ void multiply(Patch<T>& result, int64_t depth) const {
    __syncthreads();  // the new tiles are whole
    const int count = depth < kTile ? static_cast<int>(depth) : kTile;

#pragma unroll 2
    for (int k = 0; k < count; ++k) {
      const auto b = Pack<T, kPatch>::of(
          [&](int j) { return right_[(patch_column() + j) * kTileStride + k]; });
      for_patch_rows([&](int i) {
        result.rows[i] = result.rows[i] + b * left_[patch_row(i) * kTileStride + k];
      });
    }
  }

  T* left_ = shared_memory<T>();
  T* right_ = left_ + kTile * kTileStride;
};

// Calls `visit(offset, value)` for each of a patch's values that lies inside the region.
template <class T, class Visit>
__device__ void for_each_inside(const Patch<T>& patch, const Region<Target>& region, Visit visit) {
  for_patch_rows([&](int i) {
#pragma unroll
    for (int j = 0; j < kPatch; ++j) {
      if (patch_row(i) < region.rows && patch_column() + j < region.columns)
        visit(patch_row(i) * region.row_stride + patch_column() + j, patch.rows[i].at[j]);
    }
  });
}

template <class T>
__device__ void store_patch(const Region<Target>& to, const Patch<T>& patch) {
  for_each_inside(patch, to, [&](int64_t offset, T value) { store_one(to.values, offset, value); });
}

}  // namespace stretto::kernels::cuda
