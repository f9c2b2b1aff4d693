// Runs the op table's cases, and compares their results.
#pragma once

#include "tests/kernels/op_table.h"

namespace stretto::testing {

// Scattered is reversed, offset, and with gaps.
enum class Layout : std::uint8_t { contiguous, channels_last, scattered };

// Fixed weights, exact in every floating type, that tell each position from its neighbours.
// tests/fixtures/make_fixtures.py has the same.
Tensor probe_weights(const Shape& shape);

// The output, then the gradient of each floating input if there is one.
std::vector<Tensor> results(const OpCase& op, const std::vector<Tensor>& values, DType dtype,
                            Layout layout, Device device = {});
std::vector<Tensor> reference_results(const OpCase& op, const std::vector<Tensor>& values);
void check_against(const std::vector<Tensor>& expected, const std::vector<Tensor>& actual,
                   double tolerance);

// The floating ones as this type holds them.
std::vector<Tensor> rounded_to(DType dtype, std::vector<Tensor> values);
// Sums are f32, so only the few roundings between the steps of a composed op count.
inline double tolerance_in_16_bits(DType dtype) {
  return 4 * (dtype == DType::bf16 ? 0x1p-7 : 0x1p-10);
}

}  // namespace stretto::testing
