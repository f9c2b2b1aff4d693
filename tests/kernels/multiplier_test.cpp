// The int12 and bf16 micro-kernels and their packing, against the same arithmetic in plain loops.
#include <numeric>
#include <random>

#include "kernels/gemm.h"
#include "kernels/processor.h"
#include "stretto/tensor/kernel_call.h"
#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

using kernels::Arithmetic;

TEST_SUITE_BEGIN("kernels");

struct MicroKernel {
  Isa isa;
  Arithmetic arithmetic;
  bool dot_instructions;
};

// Those of every instruction set that this processor runs. The plain twins run on any.
std::vector<MicroKernel> micro_kernels(Arithmetic arithmetic) {
  std::vector<MicroKernel> all;
  for (const Isa isa : available_isas()) {
    if (isa != Isa::none) all.push_back({isa, arithmetic, false});
    if (kernels::has_dot_instructions(isa, arithmetic)) all.push_back({isa, arithmetic, true});
  }
  return all;
}

// On one thread, so that K isn't split and the blocks of scales start at multiples of 256.
Tensor multiply(const MicroKernel& kernel, const Tensor& a, const Tensor& b) {
  const KernelCall call("test", Device::cpu());
  kernels::Context context = call;
  context.threads = 1;
  context.isa = kernel.isa;
  context.arithmetic = kernel.arithmetic;
  context.dot_instructions = kernel.dot_instructions;
  const auto matrix = [](const Tensor& x) {
    return kernels::Matrices{array_of(x), 0, x.strides()[0], x.strides()[1]};
  };
  Tensor out = empty({a.size(0), b.size(1)});
  kernels::gemm(context, {1, a.size(0), b.size(1), a.size(1), matrix(a), matrix(b), array_of(out)});
  return out;
}

// The values that the multiplier sees in each row of `x`.
std::vector<double> rounded_rows(const Tensor& x, Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::bf16) return x.to(DType::bf16).to_vector<double>();
  std::vector<double> values = x.to_vector<double>();
  const int64_t length = x.size(1);
  for (int64_t row = 0; row < x.size(0); ++row) {
    for (int64_t k = 0; k < length; k += 256) {
      const std::span block(&values[row * length + k], std::min<int64_t>(256, length - k));
      const auto terms = static_cast<double>(block.size() + block.size() % 2);
      const auto levels = static_cast<float>(std::floor(std::sqrt(0x1p31 / terms)) - 1);
      float largest = 0;
      for (const double value : block) largest = std::max<float>(largest, std::abs(value));
      for (double& value : block)
        value = std::nearbyint(value * (levels / largest)) * (largest / levels);
    }
  }
  return values;
}

std::vector<double> plain_product(const Tensor& a, const Tensor& b, Arithmetic arithmetic) {
  const std::vector<double> rows = rounded_rows(a, arithmetic);
  const std::vector<double> columns = rounded_rows(b.t(), arithmetic);
  const int64_t depth = a.size(1);
  std::vector<double> out;
  for (int64_t i = 0; i < a.size(0); ++i) {
    for (int64_t j = 0; j < b.size(1); ++j) {
      const double* row = &rows[i * depth];
      out.push_back(std::inner_product(row, row + depth, &columns[j * depth], 0.0));
    }
  }
  return out;
}

// The same values by rows, by columns, or with no contiguous side.
Tensor laid_out(const Tensor& x, unsigned way) {
  if (way == 0) return x;
  if (way == 1) return x.t().contiguous().t();
  return stack({x, x}, 2).select(2, 0);
}

TEST_CASE("every micro-kernel gives the sums of the rounded values, for any shape and layout") {
  std::mt19937 engine(1);
  manual_seed(1);
  const std::array depths{24, 31, 33, 255, 256, 257, 513, 801};
  const std::array types{DType::f32, DType::bf16, DType::f16};
  for (int round = 0; round < 24; ++round) {
    const int64_t m = 24 + static_cast<int64_t>(engine() % (round % 6 == 0 ? 180 : 12));
    const int64_t n = 24 + static_cast<int64_t>(engine() % (round % 6 == 1 ? 560 : 48));
    const int64_t k = depths[round % depths.size()];
    // Lines of very different sizes, so that a misplaced scale shows.
    const Tensor rows = randn({m, k}) * exp(randn({m, 1}));
    const Tensor columns = randn({k, n}) * exp(randn({1, n}));
    const Tensor a = laid_out(rows.to(types[engine() % 3]), engine() % 3);
    const Tensor b = laid_out(columns.to(types[engine() % 3]), engine() % 3);
    for (const Arithmetic arithmetic : {Arithmetic::int12, Arithmetic::bf16}) {
      const std::vector<double> expected = plain_product(a, b, arithmetic);
      for (const MicroKernel& kernel : micro_kernels(arithmetic)) {
        INFO(formatted("round {} with {}, dot {}", round, kernel.isa, kernel.dot_instructions));
        // Without FMA, a value within an ulp of a tie may round to the other level.
        const bool may_differ =
            (kernel.isa == Isa::sse4 || sizeof(void*) == 4) && arithmetic == Arithmetic::int12;
        CHECK(relative_error(multiply(kernel, a, b), expected) < (may_differ ? 2e-4 : 2e-6));
      }
    }
  }
}

TEST_CASE("VNNI and its plain twin agree bit for bit") {
  manual_seed(2);
  const Tensor a = randn({29, 700});
  const Tensor b = randn({700, 83});
  for (MicroKernel kernel : micro_kernels(Arithmetic::int12)) {
    const Tensor own = multiply(kernel, a, b);
    kernel.dot_instructions = false;
    CHECK(equal(own, multiply(kernel, a, b)));
  }
}

TEST_CASE("int12 sums don't overflow when every value is the largest, at any magnitude") {
  for (const MicroKernel& kernel : micro_kernels(Arithmetic::int12)) {
    for (const int64_t k : {24, 25, 64, 255, 256, 258, 1025}) {
      for (const auto& [left, right] : {std::pair(1.0, 1.0), {-3e37, 1e-20}, {1e-12, 1e-12}}) {
        const Tensor product = multiply(kernel, full({24, k}, left), full({k, 24}, right));
        CHECK(relative_error(product, full({24, 24}, left * right * k, DType::f64)) < 1e-6);
      }
    }
    CHECK(equal(multiply(kernel, zeros({24, 300}), randn({300, 24})), zeros({24, 24})));
  }
}

TEST_CASE("a NaN or an infinity reaches its own row or column of the result, and no other") {
  manual_seed(3);
  for (const Arithmetic arithmetic : {Arithmetic::int12, Arithmetic::bf16}) {
    for (const MicroKernel& kernel : micro_kernels(arithmetic)) {
      for (const float wild : {NAN, -NAN, INFINITY, -INFINITY}) {
        const Tensor a = randn({30, 301});
        const Tensor b = randn({301, 37});
        a[7][300].fill_(wild);
        b[3][36].fill_(wild);
        const Tensor expected = (arange(30) != 7).unsqueeze(1) & (arange(37) != 36);
        for (const unsigned way : {0U, 1U})
          CHECK(equal(isfinite(multiply(kernel, laid_out(a, way), laid_out(b, way))), expected));
      }
    }
  }
}

TEST_CASE("int12 is more exact than bf16") {
  manual_seed(4);
  const Tensor a = randn({48, 768});
  const Tensor b = randn({768, 48});
  const Tensor exact = matmul(a.to(DType::f64), b.to(DType::f64));
  const auto error = [&](Arithmetic arithmetic) {
    return relative_error(multiply({scope().isa, arithmetic, false}, a, b), exact);
  };
  if (scope().isa != Isa::none) CHECK(4 * error(Arithmetic::int12) < error(Arithmetic::bf16));
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
