#include <cfloat>

#include "tests/cuda/gpu.h"
#include "tests/kernels/op_checks.h"

namespace stretto::testing {
namespace {

// cuDNN may use Winograd's method or Fourier transforms, which round more. TF32 would still show.
double f32_tolerance() { return is_emulated() ? 64 * FLT_EPSILON : 1e-4; }

// $STRETTO_OPS keeps the cases whose names hold that text.
std::vector<OpCase> chosen_cases() {
  std::vector<OpCase> cases = op_cases();
  if (const char* text = std::getenv("STRETTO_OPS"))
    std::erase_if(cases, [&](const OpCase& op) { return !contains(op.name, text); });
  REQUIRE(!cases.empty());
  return cases;
}

// An op with no CUDA path throws here, and so does one that computes on the host.
void check_on(Device device, const OpCase& op, DType dtype, Layout layout,
              const std::vector<Tensor>& expected, double tolerance) {
  INFO(op.name, " in ", to_string(dtype), ", layout ", static_cast<int>(layout));
  std::vector<Tensor> actual;
  CHECK_NOTHROW(actual = results(op, rounded_to(dtype, op.inputs), dtype, layout, device));
  for (const Tensor& result : actual) CHECK(result.device() == device);
  if (!actual.empty()) check_against(expected, actual, tolerance);
}

TEST_SUITE_BEGIN("op table");

TEST_CASE("f32 and f64 match the reference on a GPU" * needs_gpu()) {
  const Uncached memory;
  for (const OpCase& op : chosen_cases()) {
    const std::vector<Tensor> expected = reference_results(op, op.inputs);
    in_each_order(
        [&] { check_on(kGpu, op, DType::f32, Layout::channels_last, expected, f32_tolerance()); });
    check_on(kGpu, op, DType::f32, Layout::scattered, expected, f32_tolerance());
    check_on(kGpu, op, DType::f64, Layout::contiguous, expected,
             expected[0].dtype() == DType::f32 ? 1e-6 : 1e-12);
  }
}

TEST_CASE("16-bit types match the reference on a GPU" * needs_gpu()) {
  const Uncached memory;
  for (const OpCase& op : chosen_cases()) {
    for (const DType dtype : {DType::bf16, DType::f16})
      check_on(kGpu, op, dtype, Layout::contiguous,
               reference_results(op, rounded_to(dtype, op.inputs)), tolerance_in_16_bits(dtype));
  }
}

// On the emulator's cuda:1 the libraries refuse what is fused, and on cuda:2 everything.
TEST_CASE("GEMMs and convolutions are right when a vendor's library refuses them" *
          doctest::skip(!is_emulated())) {
  const Uncached memory;
  for (const OpCase& op : chosen_cases()) {
    if (!contains(op.torch, "conv") && !contains(op.torch, "linear") && !contains(op.torch, "@"))
      continue;
    const std::vector<Tensor> expected = reference_results(op, op.inputs);
    if (!contains(op.torch, "conv"))
      check_on(Device::cuda(1), op, DType::f32, Layout::contiguous, expected, f32_tolerance());
    in_each_order([&] {
      check_on(Device::cuda(2), op, DType::f32, Layout::contiguous, expected, f32_tolerance());
    });
    check_on(Device::cuda(1), op, DType::bf16, Layout::contiguous,
             reference_results(op, rounded_to(DType::bf16, op.inputs)),
             tolerance_in_16_bits(DType::bf16));
  }
}

TEST_CASE("an input left on the host either follows the others, or is refused" * needs_gpu()) {
  std::string previous;
  for (const OpCase& op : chosen_cases()) {
    if (op.inputs.size() < 2 || op.inputs[0].numel() < 2 ||
        std::exchange(previous, op.torch) == op.torch)
      continue;
    for (std::size_t left = 0; left < op.inputs.size(); ++left) {
      INFO(op.name, ", input ", left);
      std::vector<Tensor> inputs = op.inputs;
      for (std::size_t i = 0; i < inputs.size(); ++i)
        inputs[i] = inputs[i].to(i == left ? Device::cpu() : kGpu);
      manual_seed(1);
      try {
        const Tensor output = op.run(inputs);
        CHECK(output.device() == kGpu);
        CHECK(relative_error(output, reference_results(op, op.inputs)[0], 1) < 1e-6);
      } catch (const ValueError& error) {
        CHECK(contains(error.what(), "Move them to one device"));
      }
    }
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
