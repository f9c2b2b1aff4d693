// Frozen weights that are quantised, or narrower than what they multiply.
//
// A GEMM of many rows first expands them, and runs on tensor cores. With a few rows, as in
// generation, that would cost more than the product, so a GEMV reads them as they are stored: a
// block takes one output, and its threads take interleaved Packs of the dot product.
#include "kernels/cuda/own.h"
#include "kernels/cuda/values.cuh"
#include "kernels/quantized.h"

namespace stretto::kernels::cuda {
namespace {

using Weights = Pack<float, kVector>;

// A block is a scale in f16 and then its levels, so it is aligned only to two bytes.
__device__ Weights weights_at(Source values, Quantization format, int64_t index) {
  if (format == Quantization::none) return load<Weights>(values, index);
  using Pair = Pack<std::uint8_t, 2>;
  const bool is_int8 = format == Quantization::int8;
  const std::uint8_t* block =
      values.as<std::uint8_t>() + index / kBlockValues * block_bytes(format);
  const int64_t place = index % kBlockValues;
  const auto* pairs = reinterpret_cast<const Pair*>(block + sizeof(__half) +
                                                    (is_int8 ? place : place % (kBlockValues / 2)));
  const float scale = __half2float(*reinterpret_cast<const __half*>(block));
  return Weights::of([&](int i) {
    const Pair pair = pairs[i / 2];
    const int byte = pair.at[i % 2];
    const int level =
        is_int8 ? (byte ^ 128) - 128 : (place < kBlockValues / 2 ? byte % 16 : byte / 16) - 8;
    return scale * static_cast<float>(level);
  });
}

}  // namespace

void dequantize(const Context& context, Quantization format, Source blocks, int64_t count,
                Target values) {
  for_each_index(context, count / kVector, [=] __device__(int64_t pack) {
    store(values, pack * kVector, weights_at(blocks, format, pack * kVector));
  });
}

bool own::suits_gemv(const Gemm& p) {
  constexpr int64_t kMostRows = 4;
  return p.batch == 1 && p.m <= kMostRows && p.a.column_stride == 1 && p.b.row_stride == 1 &&
         can_vectorize(p.k | p.a.row_stride | p.b.column_stride, {p.a.values}) &&
         (p.b.quantization != Quantization::none || can_vectorize(0, {p.b.values}));
}

void own::gemv(const Context& context, const Gemm& p) {
  for_each_task(context, grid_for_rows(p.m * p.n, p.k / kVector), [=] __device__(int64_t column) {
    const int64_t row = take(column, p.m);
    float sum = 0;
    for_thread_packs<Weights>(p.k, [&](int64_t k) {
      sum += (load<Weights>(p.a.values, row * p.a.row_stride + k) *
              weights_at(p.b.values, p.b.quantization, column * p.b.column_stride + k))
                 .sum();
    });
    sum = block_sum(sum);
    const int64_t index = row * p.n + column;
    if (threadIdx.x == 0)
      store_one(p.out, index, p.accumulate ? sum + load_one<float>(p.out, index) : sum);
  });
  gemm_epilogue(context, p);
}

}  // namespace stretto::kernels::cuda
