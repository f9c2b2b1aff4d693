// GEMM, GEMV and LoRA on weights that are 16-bit or quantised.
#include "autograd/ops/lora_linear.h"
#include "tensor/quantized.h"
#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

TEST_SUITE_BEGIN("kernels");

Tensor blocks_of(const Tensor& values, Quantization format) {
  Tensor blocks = detail::empty_quantized(values.shape(), format);
  detail::quantize_into(blocks, values);
  return blocks;
}

// A random weight in each form that can hold it.
std::vector<Tensor> compact_forms(int64_t out, int64_t in) {
  const Tensor values = randn({out, in});
  std::vector<Tensor> forms = {values.to(DType::bf16), values.to(DType::f16),
                               values.t().contiguous().to(DType::bf16).t()};
  if (in % 32 != 0) return forms;
  for (const Quantization format : {Quantization::int8, Quantization::int4})
    forms.push_back(blocks_of(values, format));
  return forms;
}

Tensor exact(const Tensor& values) { return detail::widened(values).detach().to(DType::f64); }

TEST_CASE("blocks have GGUF's bytes") {
  // Level i is i - 16, but for the first, which sets the scale to a half: 0x3800 in f16.
  const Tensor ramp = cat({tensor({-63.5}), (arange(1.0, 32.0) - 16) / 2}).view({1, 32});
  std::vector<int64_t> expected = {0x00, 0x38, 256 - 127};
  for (int i = 1; i < 32; ++i) expected.push_back((256 + i - 16) % 256);
  CHECK(blocks_of(ramp, Quantization::int8).to_vector<int64_t>() == expected);
  CHECK(equal(detail::widened(blocks_of(ramp, Quantization::int8)), ramp));

  // Levels 0 to 15 and back again, at a scale of 2: 0x4000.
  const Tensor hill = (2 * (cat({arange(16.0), 15 - arange(16.0)}) - 8)).view({1, 32});
  expected = {0x00, 0x40};
  for (int i = 0; i < 16; ++i) expected.push_back(i + 16 * (15 - i));
  CHECK(blocks_of(hill, Quantization::int4).to_vector<int64_t>() == expected);
  CHECK(equal(detail::widened(blocks_of(hill, Quantization::int4)), hill));
}

TEST_CASE("quantisation errs by half a step at 8 bits, and at 4 by less than plain rounding") {
  manual_seed(1);
  for (const double size : {1e-3, 1.0, 1e4}) {
    const Tensor x = randn({500, 32}) * size;
    const Tensor extreme = gather(x, 1, argmax(abs(x), 1).unsqueeze(1));
    const Tensor fine = detail::widened(blocks_of(x, Quantization::int8)) - x;
    // The scale is rounded to f16 too, whose steps are never below 2^-24.
    CHECK(all(abs(fine) <= abs(extreme) * (0.5 / 127 + 0x1p-11) + 127 * 0x1p-25).item<bool>());
    const Tensor step = extreme / -8;
    const Tensor plain = clamp(round(x / step), -8, 7) * step - x;
    const Tensor coarse = detail::widened(blocks_of(x, Quantization::int4)) - x;
    CHECK(sum(square(coarse)).item() < 0.95 * sum(square(plain)).item());
  }
  for (const Quantization format : {Quantization::int8, Quantization::int4}) {
    for (const float tiny : {0.0F, 1e-37F, 1e-12F})
      CHECK(equal(detail::widened(blocks_of(full({1, 32}, tiny), format)), zeros({1, 32})));
    for (const float wild : {NAN, -INFINITY, 1e9F})
      CHECK_ERROR(blocks_of(cat({ones({1, 31}), full({1, 1}, wild)}, 1), format), ValueError,
                  "not finite");
  }
}

TEST_CASE("a compact weight gives the same bits as its values in f32") {
  manual_seed(2);
  // Ragged edges, K blocks that end inside a quantised block, and each way to divide the threads.
  const std::vector<std::array<int64_t, 3>> sizes = {{1, 32, 1},    {7, 33, 21},  {13, 288, 70},
                                                     {200, 96, 37}, {3, 1120, 5}, {5, 32, 1100},
                                                     {2, 608, 530}};
  for (const auto& [rows, in, out] : sizes) {
    const Tensor x = randn({rows, in}).requires_grad_();
    const Tensor bias = randn({out});
    const Tensor dy = randn({rows, out});
    for (const Tensor& weight : compact_forms(out, in)) {
      const Tensor wide = detail::widened(weight);
      on_every_backend([&] {
        const Override threads(scope().threads, 2);
        INFO(to_string(weight.shape()), " ", to_string(weight.dtype()));
        const Tensor y = linear(x, weight, bias, Activation::gelu);
        const Tensor expected = linear(x, wide, bias, Activation::gelu);
        const double tolerance = scope().backend == Backend::onednn ? 1e-5 : 0;
        // GELU can make a lone output, or its gradient, much smaller than the sum whose order
        // differs.
        CHECK(relative_error(y, expected, 1) <= tolerance);
        CHECK(relative_error(grad(y, {x}, dy)[0], grad(expected, {x}, dy)[0], 1) <= tolerance);
      });
    }
  }
}

TEST_CASE("GEMV on a frozen weight agrees with sums in f64") {
  manual_seed(3);
  const auto guard = no_grad();
  for (const auto& [rows, in, out] : std::vector<std::array<int64_t, 3>>{{1, 5, 3},
                                                                         {1, 576, 131},
                                                                         {2, 64, 48},
                                                                         {3, 77, 32},
                                                                         {5, 96, 1},
                                                                         {16, 160, 208},
                                                                         {0, 32, 4}}) {
    const Tensor x = randn({rows, in + 3}).slice(1, 0, in);
    const Tensor bias = randn({out});
    std::vector<Tensor> weights = compact_forms(out, in);
    weights.insert(weights.end(), {randn({out, in}), randn({in, out}).t()});
    for (const Tensor& weight : weights) {
      const Tensor expected = relu(matmul(exact(x), exact(weight).t()) + exact(bias));
      on_every_backend([&] {
        const Override threads(scope().threads, 2);
        INFO(to_string(weight.shape()), " ", to_string(weight.dtype()));
        CHECK(relative_error(linear(x, weight, bias, Activation::relu), expected, 1) < 1e-5);
      });
    }
  }
}

TEST_CASE("a compact table serves as an embedding and as a head") {
  manual_seed(4);
  const Tensor ids = randint(0, 45, {3, 100});
  const Tensor x = (randn({300, 64}) / 8).requires_grad_();
  for (const Tensor& table : compact_forms(45, 64)) {
    CHECK(relative_error(embedding(ids, table), embedding(ids, exact(table))) == 0);
    CHECK_ERROR(embedding(tensor({45}), table), IndexError, "45 rows");
    const Tensor loss = linear_cross_entropy(x, table, {}, ids.flatten());
    const Tensor expected =
        sum(cross_entropy_rows(matmul(x.to(DType::f64), exact(table).t()), ids.flatten()));
    CHECK(relative_error(loss, expected) < 1e-5);
    CHECK(relative_error(grad(loss, {x})[0], grad(expected, {x})[0]) < 1e-5);
  }
}

TEST_CASE("a frozen head over a large vocabulary has the plain loss and gradient") {
  manual_seed(6);
  constexpr int64_t kClasses = 4500;
  const Tensor labels = tensor(std::vector<int64_t>{0, 2047, -100, 2048, kClasses - 1});
  for (const Tensor& table : compact_forms(kClasses, 32)) {
    for (const double spread : {0.1, 30.0}) {  // the second makes most probabilities underflow
      const Tensor x = (randn({5, 32}) * spread).requires_grad_();
      const Tensor loss = linear_cross_entropy(x, table, {}, labels);
      const Tensor expected =
          sum(cross_entropy_rows(matmul(x.to(DType::f64), exact(table).t()), labels));
      CHECK(relative_error(loss, expected) < 1e-5);
      CHECK(relative_error(grad(loss, {x})[0], grad(expected, {x})[0]) < 1e-4);
    }
    CHECK_ERROR(linear_cross_entropy(ones({1, 32}), table, {}, tensor({kClasses})), IndexError,
                "4500");
  }
}

TEST_CASE("a 16-bit weight that trains must have the input's type") {
  CHECK_ERROR(linear(ones({1, 2}), ones({2, 2}, DType::bf16).requires_grad_()), DTypeError,
              "the weight is bf16");
  CHECK_ERROR(linear(ones({1, 2}), blocks_of(ones({2, 32}), Quantization::int4)), ShapeError,
              "weight [2, 32]");
}

TEST_CASE("fused LoRA has the values and gradients of its formula") {
  manual_seed(5);
  for (const auto& [rows, in, out, rank] : std::vector<std::array<int64_t, 4>>{{1, 5, 3, 1},
                                                                               {19, 64, 48, 8},
                                                                               {37, 96, 21, 3},
                                                                               {9, 32, 16, 17},
                                                                               {53, 288, 530, 8},
                                                                               {101, 32, 40, 64},
                                                                               {20, 32, 24, 65}}) {
    const Tensor x = randn({2, rows, in}).requires_grad_();
    const Tensor down = randn({rank, in}).requires_grad_();
    const Tensor up = randn({out, rank}).requires_grad_();
    const Tensor bias = randn({out});
    const Tensor mask = rand(x.shape());
    const Tensor dy = randn({2, rows, out});
    std::vector<Tensor> weights = compact_forms(out, in);
    weights.push_back(randn({out, in}));
    for (const Tensor& weight : weights) {
      for (const bool is_masked : {false, true}) {
        const auto input = [&] { return is_masked ? x * mask : x; };
        const auto times = [](const Tensor& a, const Tensor& b) {
          return matmul(a.to(DType::f64), b.to(DType::f64).t());
        };
        const Tensor expected =
            times(x, exact(weight)) + bias + 1.5 * times(times(input(), down), up);
        const Grads wanted = grad(expected, {x, down, up}, dy);
        on_every_backend([&] {
          const Tensor y = detail::lora_linear(x, weight, bias, {input(), down, up, 1.5});
          CHECK(relative_error(y, expected) < 1e-5);
          const Grads grads = grad(y, {x, down, up}, dy);
          for (std::size_t i = 0; i < grads.size(); ++i)
            CHECK(relative_error(grads[i], wanted[i]) < 1e-5);
        });
      }
    }
  }
}

TEST_CASE("fused LoRA adds to the gradient of an input that it shares") {
  const auto twice = [weight = randn({4, 5}, DType::f64)](const std::vector<Tensor>& in) {
    return detail::lora_linear(in[0], weight, {}, {in[0], in[1], in[2], 2}) *
           detail::lora_linear(in[0], weight, {}, {in[0], in[1], in[2], -1});
  };
  std::vector<Tensor> inputs;
  for (const Shape& shape : {Shape{3, 5}, Shape{2, 5}, Shape{4, 2}})
    inputs.push_back(randn(shape, DType::f64).requires_grad_());
  CHECK(gradcheck([&](const auto& in) { return twice({in[0] * 2, in[1], in[2]}); }, inputs));
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
