#include <cfloat>

#include "stretto/kernels/parallel.h"
#include "tensor/raw.h"
#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

// Whether this thread computes with denormals, rather than treating them as zero.
bool sees_denormals() {
  const volatile float tiny = 1e-40F;
  return tiny * 2 != 0;
}

TEST_CASE("every 16-bit value converts exactly, and halves round to even") {
  std::vector<std::uint16_t> patterns(1 << 16);
  for (std::size_t i = 0; i < patterns.size(); ++i) patterns[i] = static_cast<std::uint16_t>(i);
  for (const auto& [dtype, fraction_bits] :
       {std::pair(DType::f16, 10), std::pair(DType::bf16, 7)}) {
    // The positive normal numbers in order, by the format's definition.
    const int first = 1 << fraction_bits;
    const int infinity = 0x8000 - first;
    std::vector<double> values;
    for (int bits = first; bits < infinity; ++bits)
      values.push_back(
          std::ldexp(first + bits % first, bits / first - (infinity / first) / 2 - fraction_bits));
    const Tensor exact = tensor(values);
    const Tensor halfway = ((exact.slice(0, 1) + exact.slice(0, 0, -1)) / 2).to(DType::f32);
    const Tensor even =
        where(arange(halfway.numel()) % 2 == 0, exact.slice(0, 0, -1), exact.slice(0, 1));
    const Tensor stored = from_blob(patterns.data(), {1 << 16}, dtype).slice(0, first, infinity);
    on_every_backend([&, dtype = dtype] {
      CHECK(equal(stored.to(DType::f32).to(DType::f64), exact));
      CHECK(equal(halfway.to(dtype).to(DType::f64), even));
      CHECK(relative_error(tensor({INFINITY, -INFINITY, NAN, FLT_MAX}).to(dtype).to(DType::f32),
                           {INFINITY, -INFINITY, NAN, INFINITY}) == 0);
    });
  }
  on_every_backend([] {
    CHECK(relative_error(tensor({0x1p-24, 0x1.8p-24, 0x1p-25}).to(DType::f16).to(DType::f32),
                         {0x1p-24, 0x1p-23, 0}) == 0);
  });
}

TEST_CASE("SIMD maths agrees with the standard library at the edges, value by value") {
  const Tensor x = tensor({0.0F,    -0.0F,      1e-30F, -1e-30F, 1e-6F,    -1e-3F,    0.49F, 0.51F,
                           -1.0F,   1.0F,       2.5F,   -9.0F,   20.0F,    -80.0F,    88.0F, 89.0F,
                           -200.0F, 12345.678F, 1e30F,  -1e30F,  INFINITY, -INFINITY, NAN});
  using Function = Tensor (*)(const Tensor&);
  const std::map<std::string, Function> functions = {
      {"exp", exp},     {"expm1", expm1},     {"log", log},           {"log1p", log1p},
      {"sin", sin},     {"cos", cos},         {"tanh", tanh},         {"erf", erf},
      {"sqrt", sqrt},   {"sigmoid", sigmoid}, {"softplus", softplus}, {"relu", relu},
      {"floor", floor}, {"ceil", ceil},       {"round", round},       {"trunc", trunc},
      {"sign", sign}};
  for (const auto& [name, function] : functions) {
    const Tensor expected = function(x.to(DType::f64)).to(DType::f32);
    on_every_backend([&, &name = name, function = function] {
      const Tensor actual = function(x);
      for (int64_t i = 0; i < x.numel(); ++i) {
        INFO(formatted("{}({})", name, x[i].item()));
        CHECK(relative_error(actual[i], expected[i]) <= 8 * FLT_EPSILON);
      }
    });
  }
}

TEST_CASE("NaN is never lost in a maximum, and a masked logit is harmless") {
  on_every_backend([] {
    const Tensor x = arange(36.0);
    x[20].fill_(NAN);
    for (const Tensor& result :
         {x.max(), x.min(), max(x, 0).values, min(x, 0).values, maximum(x, 1)[20],
          minimum(1, x)[20], max_pool2d(x.view({1, 1, 6, 6}), 6), softmax(x, 0)[0]})
      CHECK(std::isnan(result.item()));
    const Tensor logits = tensor({0.0F, -INFINITY, 0.0F}).view({1, 3}).requires_grad_();
    const Tensor loss = cross_entropy(logits, tensor({0}));
    loss.backward();
    CHECK(loss.item() == doctest::Approx(std::log(2)));
    CHECK(relative_error(logits.grad(), {-0.5, 0, 0.5}) < 1e-6);
  });
}

TEST_CASE("integers are exact beyond 2^53, wrap on overflow, and never trap") {
  constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();
  const Tensor large = tensor({(int64_t{1} << 60) + 1, int64_t{1}});
  CHECK(sum(large * 2 - large).item<int64_t>() == (int64_t{1} << 60) + 2);
  CHECK(floor_divide(tensor({kLeast}), -1).item<int64_t>() == kLeast);
  CHECK((tensor({kLeast}) - 1).item<int64_t>() == std::numeric_limits<int64_t>::max());
  CHECK(tensor({-1e30}).to(DType::i64).item<int64_t>() == kLeast);
  CHECK_ERROR(large % 0, ValueError, "division by zero");
}

TEST_CASE("a long f32 sum loses no terms") {
  const Tensor values = full({1}, 1e-3).expand({100'000'000});
  CHECK(norm(values).item() == doctest::Approx(10).epsilon(1e-4));
  CHECK(relative_error(sum(full({1, 2}, 0.1).expand({5'000'000, 2}), 0), {5e5, 5e5}) < 1e-5);
}

TEST_CASE("a large mean doesn't cancel the variance") {
  on_every_backend([] {
    const Tensor x = tensor({10000.0, 10001.0, 10002.0, 10003.0});
    const std::vector<double> expected{-1.34164, -0.44721, 0.44721, 1.34164};
    CHECK(relative_error(layer_norm(x, {4}), expected) < 1e-4);
    CHECK(relative_error(batch_norm(repeat(x, {5000}).unsqueeze(1)).slice(0, 0, 4), expected) <
          1e-4);
    CHECK(var(x).item() == doctest::Approx(5.0 / 3));
  });
}

TEST_CASE("kernels flush denormals on every thread, and leave the caller's mode alone") {
  // The stall comes from computing with denormals, so this checks that none is; timing isn't
  // needed.
  std::vector<float> tiny(16UL * 16 * 3 * 3, 1e-40F);
  const Tensor weight = from_blob(tiny.data(), {16, 3, 3, 16}).permute({0, 3, 1, 2});  // not copied
  const Override threads(scope().threads, 4);
  on_every_backend([&] {
    const Tensor y = conv2d(full({8, 16, 16, 16}, 1e10), weight);
    CHECK(abs(y).max().item() == 0);
    CHECK(sees_denormals());
  });
  std::array<bool, 4> seen{true, true, true, true};
  kernels::parallel_for({.threads = 4}, 4, kernels::kMinWorkPerThread,
                        [&](kernels::Range range) { seen.at(range.worker) = sees_denormals(); });
  CHECK((seen == std::array<bool, 4>{}));
}

TEST_CASE("parallel_for covers each item once, and carries the first exception out") {
  std::vector<int> visits(1001);
  kernels::parallel_for({.threads = 7}, 1001, kernels::kMinWorkPerThread,
                        [&](kernels::Range range) {
                          for (int64_t i = range.begin; i < range.end; ++i) ++visits[i];
                        });
  CHECK((visits == std::vector(1001, 1)));
  const auto throws_after_first = [](kernels::Range range) {
    if (range.worker > 0) fail<ValueError>("from worker {}", range.worker);
  };
  CHECK_ERROR(
      kernels::parallel_for({.threads = 3}, 3, kernels::kMinWorkPerThread, throws_after_first),
      ValueError, "worker 1");
  CHECK(sees_denormals());
}

TEST_CASE("property: balanced_for's chunks tile the range in order, whoever takes them") {
  RandomStream draws(3);
  for (int trial = 0; trial < 60; ++trial) {
    const Override threads(scope().threads, static_cast<int>(draws.integer(1, 9)));
    const KernelCall call("test", Device::cpu());
    const int64_t count = draws.integer(1, 400);
    const int64_t work = int64_t{1} << draws.integer(8, 20);
    const int64_t max_chunks_per_worker = draws.integer(0, 7);
    std::vector<kernels::Range> chunks(
        kernels::chunk_count(call, count, work, max_chunks_per_worker));
    kernels::balanced_for(
        call, count, work, [&](kernels::Range range) { chunks.at(range.chunk) = range; },
        max_chunks_per_worker);
    int64_t next = 0;
    for (const kernels::Range& chunk : chunks) {
      CHECK(chunk.begin == std::exchange(next, chunk.end));
      CHECK(chunk.end > chunk.begin);
      CHECK(chunk.worker < kernels::worker_count(call, count, work));
    }
    CHECK(next == count);
  }
}

}  // namespace
}  // namespace stretto::testing
