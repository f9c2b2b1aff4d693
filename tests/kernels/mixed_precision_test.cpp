// Products under mixed precision, at sizes that take the int12 and bf16 kernels.
#include <random>

#include "autograd/ops/lora_linear.h"
#include "tensor/quantized.h"
#include "tests/kernels/op_checks.h"
#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

TEST_SUITE_BEGIN("kernels");

struct Product {
  std::string name;
  TensorFunction run;
  std::vector<Shape> shapes;  // the first is the activations'
};

Product convolution(const Shape& x, int64_t outputs, int64_t taps, const ConvOptions<Size2d>& o) {
  return {formatted("conv2d of {} to {}, {} taps, {} groups", x, outputs, taps, o.groups),
          [=](In in) { return conv2d(in[0], in[1], in[2], o); },
          {x, {outputs, x[1] / o.groups, taps, taps}, {outputs}}};
}

Product attention_of(const Shape& qkv, const AttentionOptions& options) {
  return {formatted("attention of {}", qkv),
          [=](In in) { return self_attention(in[0], options); },
          {qkv}};
}

Tensor frozen(const Shape& shape, Quantization format) {
  Tensor values = randn(shape) / std::sqrt(shape[1]);
  if (format == Quantization::none) return values;
  Tensor blocks = detail::empty_quantized(shape, format);
  detail::quantize_into(blocks, values);
  return blocks;
}

Product lora_on(Quantization format) {
  const Tensor weight = frozen({70, 288}, format);
  return {"LoRA",
          [=](In in) {
            const bool is_exact = in[0].dtype() == DType::f64;
            return detail::lora_linear(in[0],
                                       is_exact ? detail::widened(weight).to(DType::f64) : weight,
                                       {}, {in[0], in[1], in[2], 2});
          },
          {{40, 288}, {4, 288}, {70, 4}}};
}

// Each way of dividing the threads, each convolution algorithm, and ragged edges throughout.
std::vector<Product> products() {
  const auto dense = [](In in) { return linear(in[0], in[1], in[2], Activation::gelu); };
  return {
      {"linear by panels", dense, {{25, 601}, {75, 601}, {75}}},
      {"linear by rows, and split-K", dense, {{700, 33}, {41, 33}, {41}}},
      {"linear with buffered sums", dense, {{1160, 520}, {33, 520}, {33}}},
      {"linear used twice",
       [](In in) { return linear(linear(in[0], in[1]), in[1]) + in[0]; },
       {{30, 40}, {40, 40}}},
      {"bmm", [](In in) { return matmul(in[0], in[1]); }, {{3, 26, 50}, {3, 50, 35}}},
      {"head",
       [](In in) { return linear_cross_entropy(in[0], in[1], {}, arange(150) * 7 % 301); },
       {{150, 40}, {301, 40}}},
      lora_on(Quantization::none),
      lora_on(Quantization::int4),
      convolution({2, 37, 5, 7}, 26, 1, {}),
      convolution({2, 60, 13, 11}, 52, 3, {.stride = 2, .padding = 1, .groups = 2}),
      convolution({3, 3, 21, 9}, 25, 5, {.padding = 2, .dilation = 2}),
      convolution({2, 9, 7, 7}, 17, 3, {.padding = 1}),    // Winograd, multiplying f32
      convolution({61, 49, 3, 3}, 50, 3, {.padding = 1}),  // by tiles
      convolution({49, 66, 3, 3}, 65, 3, {.padding = 1}),  // by filters
      convolution({2, 19, 9, 10}, 19, 3, {.stride = 2, .padding = 1, .groups = 19}),
      {"conv_transpose2d",
       [](In in) { return conv_transpose2d(in[0], in[1], in[2], {.stride = 2}); },
       {{2, 25, 4, 5}, {25, 27, 2, 2}, {27}}},
      attention_of({2, 51, 3 * 2 * 25}, {.heads = 2}),
      attention_of({1, 350, 3 * 24}, {.heads = 1, .causal = true, .sliding_window = 40}),
  };
}

// The output and every gradient. Only the activations may be 16-bit, as in a model.
std::vector<Tensor> run_with(const Product& product, const std::vector<Tensor>& values,
                             DType activations, DType weights) {
  std::vector<Tensor> inputs;
  for (const Tensor& value : values)
    inputs.push_back(value.to(inputs.empty() ? activations : weights).detach().requires_grad_());
  std::vector<Tensor> all{product.run(inputs)};
  const Grads grads = grad(all[0], inputs, probe_weights(all[0].shape()).to(all[0].dtype()));
  for (std::size_t i = 0; i < grads.size(); ++i) CHECK(grads[i].dtype() == inputs[i].dtype());
  all.insert(all.end(), grads.begin(), grads.end());
  return all;
}

TEST_CASE("mixed precision follows f64 in every product and gradient, on every kernel") {
  manual_seed(1);
  for (const Product& product : products()) {
    INFO(product.name);
    std::vector<Tensor> values;
    for (const Shape& shape : product.shapes) {
      const double fan_in =
          values.empty() ? 1.0 : static_cast<double>(shape.slice(1, shape.size()).numel());
      values.push_back((randn(shape) / std::sqrt(fan_in)).to(DType::bf16));
    }
    const std::vector<Tensor> expected = run_with(product, values, DType::f64, DType::f64);
    on_every_backend([&] {
      if (scope().backend == Backend::reference && values[0].numel() > 2000) return;
      for (const Precision precision : {Precision::amp_int12, Precision::amp_bf16}) {
        for (const bool is_plain : {false, true}) {
          const Override chosen(scope().precision, precision);
          const Override dots(scope().dot_instructions, !is_plain);
          const Override threads(scope().threads, is_plain ? 1 : 3);
          INFO(formatted("{} on {} thread(s)", to_string(precision), scope().threads));
          // A bf16 is within 2^-8 of its value, and a result has been rounded up to three times.
          check_against(expected,
                        run_with(product, values, is_plain ? DType::f32 : DType::bf16, DType::f32),
                        3 * 0x1p-8);
        }
      }
    });
  }
}

TEST_CASE("Winograd in int12 errs by less than one rounding to bf16, over two blocks of scales") {
  manual_seed(2);
  const Tensor x = randn({12, 270, 8, 8}).to(DType::bf16).to(DType::f32);
  const Tensor weight = randn({48, 270, 3, 3}).requires_grad_();
  const Tensor dy = randn({12, 48, 8, 8}).to(DType::bf16);
  const Tensor exact = conv2d(x, weight, {}, {.padding = 1});
  const Override chosen(scope().precision, Precision::amp_int12);
  const Tensor y = conv2d(x, weight, {}, {.padding = 1});
  const auto error = [](const Tensor& actual, const Tensor& wanted) {
    return std::sqrt((sum(square(actual - wanted)) / sum(square(wanted))).item());
  };
  CHECK(error(y, exact) < 0x1p-8);
  const double of_gradient =
      error(grad(y, {weight}, dy)[0], grad(exact, {weight}, dy.to(DType::f32))[0]);
  CHECK(of_gradient < 0x1p-8);
  if (scope().isa != Isa::none) CHECK(of_gradient > 1e-5);  // so the backward pass was in int12 too
}

TEST_CASE("depthwise convolution matches the reference for any window, over several strips") {
  std::mt19937 engine(1);
  manual_seed(1);
  const auto up_to = [&](unsigned most) { return static_cast<int64_t>(engine() % most) + 1; };
  for (int round = 0; round < 60; ++round) {
    const int64_t channels = up_to(20) + 1;
    const Size2d taps{up_to(3), up_to(5)};
    const ConvOptions<Size2d> o{
        {up_to(3), up_to(4)}, {up_to(4) - 1, up_to(8) - 1}, {up_to(2), up_to(3)}, channels};
    const Shape x{
        up_to(2), channels,
        std::max<int64_t>((taps.height - 1) * o.dilation.height - 2 * o.padding.height, 0) +
            up_to(4),
        std::max<int64_t>((taps.width - 1) * o.dilation.width - 2 * o.padding.width, 0) +
            up_to(round % 4 == 0 ? 600 : 9)};
    const Product product{"", [=](In in) { return conv2d(in[0], in[1], in[2], o); }};
    const std::vector values{randn(x), randn({channels, 1, taps.height, taps.width}),
                             randn({channels})};
    INFO(round);
    const std::vector<Tensor> expected = run_with(product, values, DType::f64, DType::f64);
    const Override threads(scope().threads, 3);
    const Override isa(scope().isa, available_isas()[round % available_isas().size()]);
    check_against(expected, run_with(product, values, DType::f32, DType::f32), 1e-5);
  }
  constexpr int64_t kHuge = int64_t{1} << 30;
  const Tensor y = conv2d(ones({1, 2, 1, 1}), ones({2, 1, 1, 1}), {}, {kHuge, kHuge, 1, 2});
  CHECK(y[0][1].to_vector<float>() == std::vector<float>{0, 0, 0, 0, 1, 0, 0, 0, 0});
}

TEST_CASE("a frozen head gives a certain token no loss, however its logits are rounded") {
  manual_seed(4);
  const Tensor table = randn({2100, 64});
  const Tensor labels = arange(30) * 72;
  const Override chosen(scope().precision, Precision::amp_int12);
  CHECK(linear_cross_entropy(10 * table[labels], table, {}, labels).item() == 0);
}

TEST_CASE("a NaN comes through every product in int12") {
  manual_seed(3);
  const Override chosen(scope().precision, Precision::amp_int12);
  for (const Product& product : products()) {
    INFO(product.name);
    std::vector<Tensor> values;
    for (const Shape& shape : product.shapes) values.push_back(randn(shape));
    values[0].flatten()[0].fill_(NAN);
    CHECK(any(isnan(product.run(values))).item<bool>());
  }
}

TEST_CASE("in int12 a narrow layer gives f32, a wide one bf16, and f64 is left alone") {
  const Override chosen(scope().precision, Precision::amp_int12);
  CHECK(linear(ones({2, 64}, DType::bf16), ones({32, 64})).dtype() == DType::f32);
  CHECK(linear(ones({2, 64}), ones({33, 64})).dtype() == DType::bf16);
  CHECK(linear(ones({2, 64}, DType::f64), ones({33, 64}, DType::f64)).dtype() == DType::f64);
  CHECK_ERROR(linear(ones({2, 64}), ones({33, 64}, DType::f64)), DTypeError, "weight is f64");
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
