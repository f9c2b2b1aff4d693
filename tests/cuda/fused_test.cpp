// The fused and vectorized kernels, at sizes that reach them, against the CPU.
#include "stretto/algorithms/lora.h"
#include "tensor/quantized.h"
#include "tests/cuda/runs.h"
#include "tests/kernels/op_checks.h"

namespace stretto::testing {
namespace {

OpCase case_of(const char* name, const TensorFunction& run, const std::vector<Shape>& shapes) {
  OpCase op{.name = name, .run = [run](In x) {
              const Override same_dropout(scope().random, {.seed = 4});
              return run(x);
            }};
  for (const Shape& shape : shapes) op.inputs.push_back(randn(shape, DType::f64));
  return op;
}

std::vector<OpCase> vectorized_cases() {
  const auto normed = [](In x, Activation activation) {
    return batch_norm(x[0], {.weight = x[1],
                             .bias = x[2],
                             .training = true,
                             .residual = x[3],
                             .activation = activation});
  };
  const std::vector<Shape> images{{5, 24, 9, 13}, {24}, {24}, {5, 24, 9, 13}};
  return {
      case_of(
          "batch norm and ReLU", [=](In x) { return normed(x, Activation::relu); }, images),
      case_of(
          "batch norm and SiLU", [=](In x) { return normed(x, Activation::silu); }, images),
      case_of("layer norm of a residual stream",
              [](In x) { return x[0] + layer_norm(x[0], {328}, x[1], x[2]); },
              {{70, 328}, {328}, {328}}),
      case_of("RMS norm whose sums don't fit shared memory",
              [](In x) { return rms_norm(x[0], {4104}, x[1]); }, {{6, 4104}, {4104}}),
      case_of("dropout, sum and norm",
              [](In x) { return residual_layer_norm(x[0], x[1], {x[2], x[3], 1e-5, 0.2}); },
              {{3, 7, 64}, {3, 7, 64}, {64}, {64}}),
      case_of("linear and GELU", [](In x) { return linear(x[0], x[1], x[2], Activation::gelu); },
              {{600, 8}, {16, 8}, {16}}),
      case_of("SwiGLU", [](In x) { return gated_activation(x[0], x[1], Activation::silu); },
              {{9, 40}, {9, 40}}),
      case_of("rotary",
              [](In x) {
                return rotary_embedding(x[0], arange(9) * 1000,
                                        (arange(32.0) * -0.3).exp().to_vector<double>());
              },
              {{9, 192}}),
      case_of("a few rows, each named very often",
              [](In x) { return embedding(minimum(arange(700) % 11, 2), x[0]); }, {{4, 8}}),
      case_of("the same along each line",
              [](In x) {
                return gather(x[0], 1,
                              (arange(2 * 300 * 3) % 7 > 0).to(DType::i64).view({2, 300, 3}));
              },
              {{2, 2, 3}}),
      case_of("max pooling", [](In x) { return max_pool2d(x[0], 3, {.stride = 2, .padding = 1}); },
              {{2, 16, 7, 7}}),
  };
}

TEST_SUITE_BEGIN("fast paths");

TEST_CASE("vectorized and fused kernels match the reference" * needs_gpu()) {
  const Uncached memory;
  for (OpCase op : vectorized_cases()) {
    for (const DType dtype : {DType::f32, DType::bf16}) {
      INFO(op.name, " in ", to_string(dtype));
      op.inputs = rounded_to(dtype, op.inputs);
      const std::vector<Tensor> expected = reference_results(op, op.inputs);
      in_each_order([&] {
        check_against(expected, results(op, op.inputs, dtype, Layout::channels_last, kGpu),
                      dtype == DType::f32 ? 3e-5 : tolerance_in_16_bits(dtype));
      });
    }
  }
}

// With 5,003 classes, most probabilities are subnormal in f16.
TEST_CASE("a language model's head in 16 bits gives the loss and the gradients" * needs_gpu()) {
  const Uncached memory;
  const Tensor labels = tensor({5002, -100, 0, 17, 17});
  const OpCase op = case_of(
      "head", [&](In x) { return linear_cross_entropy(x[0], x[1] * 0.3, x[2], labels, 0.1); },
      {{5, 16}, {5003, 16}, {5003}});
  const std::vector<Tensor> expected = reference_results(op, op.inputs);
  for (const auto& [precision, tolerance] : {std::pair(Precision::fp32, 1e-5),
                                             {Precision::amp_bf16, 0.02},
                                             {Precision::amp_fp16, 0.003}}) {
    const Override mixed(scope().precision, precision);
    in_each_order([&, tolerance = tolerance] {
      const std::vector<Tensor> actual =
          results(op, op.inputs, DType::f32, Layout::contiguous, kGpu);
      check_against(expected, actual, tolerance);
      // The classes that are no label have small gradients, which must be right too.
      CHECK(relative_error(actual[2].slice(0, 18, 5002), expected[2].slice(0, 18, 5002)) <
            2 * tolerance);
    });
  }
}

TEST_CASE("quantised and 16-bit weights multiply as their values do" * needs_gpu()) {
  const Uncached memory;
  const Tensor values = randn({21, 96});
  std::vector<Tensor> weights{values.to(DType::bf16), values.to(DType::f16)};
  for (const Quantization format : {Quantization::int8, Quantization::int4})
    detail::quantize_into(weights.emplace_back(detail::empty_quantized(values.shape(), format)),
                          values);
  for (const Tensor& weight : weights) {
    for (const int64_t rows : {1, 3, 9}) {  // the GEMV, and then the GEMM
      const OpCase op = case_of("linear",
                                [&](In x) {
                                  const Tensor own = x[0].dtype() == DType::f64
                                                         ? detail::widened(weight).to(DType::f64)
                                                         : weight.to(kGpu);
                                  return linear(x[0], own, x[1], Activation::silu);
                                },
                                {{rows, 96}, {21}});
      const std::vector<Tensor> expected = reference_results(op, op.inputs);
      in_each_order([&] {
        check_against(expected, results(op, op.inputs, DType::f32, Layout::contiguous, kGpu), 1e-5);
      });
      const Override mixed(scope().precision, Precision::amp_bf16);
      check_against(expected, results(op, op.inputs, DType::f32, Layout::contiguous, kGpu), 0.05);
    }
  }
}

TEST_CASE("a weight's 16-bit copy follows every change to it" * needs_gpu()) {
  const Override mixed(scope().precision, Precision::amp_bf16);
  const Parameter weight(ones({8, 8}, kGpu));
  const auto result = [&] { return linear(ones({1, 8}, kGpu), weight); };
  CHECK(result()[0][0].item() == 8);
  sum(result()).backward();
  optim::SGD({weight}, {.lr = 0.5}).step();
  CHECK(result()[0][0].item() == 4);
  weight.detach()[0].fill_(2);
  CHECK(result()[0][0].item() == 16);
  CHECK(linear(ones({1, 8}, kGpu), weight.t())[0][0].item() == 5.5);
  CHECK(linear(ones({1, 8}, kGpu), weight.slice(0, 1))[0][0].item() == 4);
  weight.set_data(zeros({8, 8}, kGpu));
  CHECK(result()[0][0].item() == 0);
}

// As one vector, since some, such as that of the keys' bias, are zero but for rounding.
Tensor first_gradients(TrainerOptions options, Precision precision) {
  std::vector<Tensor> parts;
  options.precision = precision;
  options.max_duration = 1_ba;
  options.eval = {};
  options.callbacks = {OnEvent(Event::after_train_batch, [&](State& state) {
    for (const Parameter& parameter : state.model.module.parameters()) {
      if (parameter.requires_grad())
        parts.push_back(parameter.grad().to(Device::cpu()).flatten().clone());
    }
  })};
  fit(options);
  return cat(parts);
}

TEST_CASE("transformers' gradients in bf16 are the CPU's in fp32, with no fallback" * needs_gpu()) {
  const Uncached memory;
  for (const std::string name :
       {"bert", "bert_pretraining", "gpt2", "llama", "lora", "int4 lora"}) {
    CAPTURE(name);
    const Tensor expected = first_gradients(small_run(name, Device::cpu()), Precision::fp32);
    const int64_t fallbacks = fallbacks_so_far();
    for (const bool recomputes : {false, true}) {
      TrainerOptions options = small_run(name, kGpu);
      options.recompute_activations = recomputes;
      options.microbatch_size = recomputes ? 3 : 0;
      CHECK(norm(first_gradients(options, Precision::amp_bf16) - expected).item() <
            0.02 * norm(expected).item());
    }
    CHECK(fallbacks_so_far() == fallbacks);
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
