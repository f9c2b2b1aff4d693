// Our own GEMM, for what cuBLASLt refuses, and the epilogue that adds a bias and an activation.
//
// A block computes one 64 x 64 tile of the result, and walks K in steps of 64: see tiles.cuh. The
// epilogue is a separate element-wise kernel, so that it can follow cuBLASLt's GEMM too.
#include "kernels/cuda/own.h"
#include "kernels/cuda/tiles.cuh"

namespace stretto::kernels::cuda::own {
namespace {

template <class T>
void tiled_gemm(const Context& context, const Gemm& p) {
  const int64_t row_tiles = divide_up(p.m, kTile);
  const int64_t column_tiles = divide_up(p.n, kTile);
  for_each_tile_task<T>(
      context, p.batch * row_tiles * column_tiles, [=] __device__(int64_t matrix) {
        const int64_t column = take(matrix, column_tiles) * kTile;
        const int64_t row = take(matrix, row_tiles) * kTile;
        const Region<Source> a{p.a.values + matrix * p.a.batch_stride, p.m, p.k, p.a.row_stride,
                               p.a.column_stride};
        const Region<Source> b{p.b.values + matrix * p.b.batch_stride, p.n, p.k, p.b.column_stride,
                               p.b.row_stride};
        const auto out =
            Region<Target>{p.out + matrix * p.m * p.n, p.m, p.n, p.n}.from(row, column);
        Fragment<T> sums;
        Tiles<T>().add_gemm(sums, a.from(row, 0), b.from(column, 0));
        for_each_inside(sums, out, [&](int64_t offset, T sum) {
          store_one(out.values, offset, p.accumulate ? sum + load_one<T>(out.values, offset) : sum);
        });
      });
}

template <class P>
void bias_and_activation(const Context& context, const Gemm& p) {
  for_each_index(context, p.batch * p.m * p.n / P::kSize, [=] __device__(int64_t pack) {
    const int64_t index = pack * P::kSize;
    int64_t row = index;
    const P sum = load<P>(p.out, index) + load_or<P>(p.bias, take(row, p.n), 0);
    if (p.activated && p.bias) store(p.out, index, sum);
    store(p.activated ? p.activated : p.out, index, activate(p.activation, sum));
  });
}

}  // namespace

void gemm(const Context& context, const Gemm& problem) {
  (problem.out.dtype == DType::f64 ? tiled_gemm<double> : tiled_gemm<float>)(context, problem);
  gemm_epilogue(context, problem);
}

void gemm_epilogue(const Context& context, const Gemm& p) {
  if (!p.bias && p.activation == Activation::none) return;
  with_pack(p.out.dtype, can_vectorize(p.n, {p.out, p.bias, p.activated}),
            [&]<class P>(P) { bias_and_activation<P>(context, p); });
}

}  // namespace stretto::kernels::cuda::own
