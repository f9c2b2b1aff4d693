// Recurrent layers, after Appleyard et al. (2016). The caller multiplies the inputs of all the
// times in one GEMM. That leaves two launches for each step: cuBLASLt multiplies the state by the
// recurrent weights, and then a thread takes one hidden unit of one sample through all its gates.
// The cells' formulas are the CPU's own source.
#include "kernels/cuda/values.cuh"

namespace stretto::kernels::cuda {
namespace {

#include "kernels/recurrent_formulas-inl.h"

struct OneUnit : UnitPlace {
  __device__ OneUnit(const Recurrence& r, int64_t step, int64_t row, int64_t unit)
      : UnitPlace(r, step, row, unit) {}
  __device__ static float get(const float* from) { return *from; }
  __device__ static void set(float* to, float x) { *to = x; }
};

}  // namespace

void recurrent_forward(const Context& context, const Recurrence& r, const float* bias) {
  const int64_t width = gate_count(r.cell) * r.hidden;
  const Scratch<float> scratch(context, r.batch * width);
  float* products = scratch.data();
  for (int64_t step = 0; step < r.steps; ++step) {
    const float* state = step > 0 ? r.h + r.time_of(step - 1) * r.batch * r.hidden : r.first_h;
    cuda::gemm(context, {1,
                         r.batch,
                         width,
                         r.hidden,
                         {{state}, 0, r.hidden, 1},
                         {{r.weight}, 0, 1, r.hidden},
                         {products}});
    for_each_index(context, r.batch * r.hidden, [=] __device__(int64_t row) {
      const int64_t unit = take(row, r.hidden);
      forward_cell<float>(r, OneUnit(r, step, row, unit), [&](int64_t gate) {
        const int64_t column = gate * r.hidden + unit;
        return products[row * width + column] + (bias != nullptr ? bias[column] : 0);
      });
    });
  }
}

void recurrent_backward(const Context& context, const Recurrence& r, const RecurrentGradients& d) {
  const int64_t width = gate_count(r.cell) * r.hidden;
  for (int64_t step = r.steps - 1; step >= 0; --step) {
    for_each_index(context, r.batch * r.hidden, [=] __device__(int64_t row) {
      const int64_t unit = take(row, r.hidden);
      backward_cell(r, d, OneUnit(r, step, row, unit), 0.0F);
    });
    // What reaches the earlier state through the gates joins what passes them by.
    cuda::gemm(context, {.batch = 1,
                         .m = r.batch,
                         .n = r.hidden,
                         .k = width,
                         .a = {{d.d_recurrent + r.time_of(step) * r.batch * width}, 0, width, 1},
                         .b = {{r.weight}, 0, r.hidden, 1},
                         .out = {d.d_first_h},
                         .accumulate = true});
  }
}

}  // namespace stretto::kernels::cuda
