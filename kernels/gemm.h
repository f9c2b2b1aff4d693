// GEMM: general matrix multiplication, batched, with a fused bias and activation.
#pragma once

#include "stretto/base/quantization.h"
#include "stretto/kernels/context.h"

namespace stretto::kernels {

// A batch of matrices with any strides, so a transpose or a broadcast costs no copy.
struct Matrices {
  Source values;
  int64_t batch_stride;
  int64_t row_stride;
  int64_t column_stride;
  // If it is set, `values` is blocks (quantized.h). Strides still count values: one is 1, and the
  // other whole blocks.
  Quantization quantization = Quantization::none;

  // The number of elements from the first to the last, inclusive.
  int64_t extent(int64_t batch, int64_t rows, int64_t columns) const {
    if (rows * columns == 0) return 0;
    return (batch - 1) * batch_stride + (rows - 1) * row_stride + (columns - 1) * column_stride + 1;
  }
};

inline constexpr int64_t kMaxFusedRank = 64;  // a higher one amortises a pass of its own

// A second product with a short sum, such as LoRA's. Alone, it would spend its time on moving the
// result to and from memory.
struct LowRankTerm {
  int64_t rank = 0;
  Matrices a;  // [m][rank]
  Matrices b;  // [rank][n]
};

// out = activation(a b + bias), or out += a b, in the context's arithmetic. On a CPU each array may
// be f32 or 16-bit, and b quantised; the sums are then, bit for bit, those of its values in f32.
// In f64 all have one type. On a GPU b is converted to a's type, and `out` may be f32 when that is
// 16-bit.
struct Gemm {
  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;
  Matrices a;   // [m][k]
  Matrices b;   // [k][n]
  Target out;   // [batch][m][n], contiguous
  Source bias;  // optional: one value for each column
  Activation activation = Activation::none;
  bool accumulate = false;
  Target activated;      // optional: if given, it gets the activated values and `out` the raw ones
  LowRankTerm low_rank;  // optional: added to a b, with a batch of 1 and no activation
};

void gemm(const Context& context, const Gemm& problem);
// For a kernel that can't fuse the low-rank term: calls `multiply` for each of the two products.
void multiply_terms_apart(const Context& context, Gemm p,
                          void (*multiply)(const Context&, const Gemm&));
// The same, but faster if a has only a few rows. Its sums are in another order.
void gemv(const Context& context, const Gemm& p);

}  // namespace stretto::kernels
