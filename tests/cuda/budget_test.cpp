// What a step of each full-size model costs in bf16, beside what a well-fused step must move.
// emulator/counting.h says how it is counted, and docs/cuda.md has the results.
//
// In a well-fused step, each GEMM, convolution and attention reads its operands and writes its
// result once. Biases, activations, dropout and casts ride on those. A norm is one pass each way,
// with its residual sum. The residual stream and the weights are f32, as under PyTorch's autocast.
#include "cli/workloads.h"
#include "tests/cuda/emulator/machine.h"
#include "tests/cuda/gpu.h"

namespace stretto::testing {
namespace {

using emulator::machine;

constexpr double kHalf = 2;  // bytes
constexpr double kFull = 4;

// It is cast, read by two products, and given a gradient. Then the optimizer reads that, and reads
// and writes the weight and each of its buffers.
constexpr double trained_weight(double buffers) {
  return kFull + kHalf + 2 * kHalf + kFull + kFull + 2 * kFull * (1 + buffers);
}

// The rest are bytes for each token. Each of a layer's three GEMMs meets both sides.
constexpr double linear_layer(double in, double out) { return 3 * kHalf * (in + out); }
// The forward pass writes it both before and after, and the backward pass reads the first.
constexpr double gelu_layer(double width) { return 2 * kHalf * width; }
// Forward: q, k, v and the output. Backward: those and all their gradients.
constexpr double attention_layer(double width, double key_width) {
  return 3 * kHalf * 2 * (width + key_width);
}
// Forward: in go the branch and the stream, and out come the stream and its norm. Backward: the
// gradients of those four, and the stream.
constexpr double pre_norm(double width) { return (2 * (2 * kHalf + 2 * kFull) + kFull) * width; }
// Here the norm is the next stream, so its input is written too.
constexpr double post_norm(double width) { return pre_norm(width) + kFull * width; }
// The logits are written, turned into their gradient, and read by each gradient's GEMM.
constexpr double head(double width, double classes, double gradients) {
  return kHalf * (classes * (3 + gradients) + width * (1 + gradients));
}
// The adapter's second product and its gradient ride on the frozen GEMMs. Its first product and
// that one's gradient read x, and two more products read dy.
constexpr double lora_layer(double in, double out) { return 4 * kHalf * (in + out); }

constexpr double kWidth = 768;
constexpr double kAfterAttention =
    linear_layer(kWidth, kWidth) + 2 * linear_layer(kWidth, 4 * kWidth) + gelu_layer(4 * kWidth);
constexpr double kUpToAttention =
    linear_layer(kWidth, 3 * kWidth) + attention_layer(kWidth, kWidth);

double gpt2_bytes(double tokens) {
  const double block = kUpToAttention + kAfterAttention + 2 * pre_norm(kWidth);
  return tokens * (12 * block + pre_norm(kWidth) + head(kWidth, 50257, 2)) +
         124.4e6 * trained_weight(2);
}

// After the last attention only each text's first token counts.
double bert_bytes(double tokens) {
  return tokens * (12 * kUpToAttention + 11 * (kAfterAttention + 2 * post_norm(kWidth)) +
                   post_norm(kWidth)) +
         85.6e6 * trained_weight(2) +
         23.8e6 * (trained_weight(2) - kFull - 3 * kHalf);  // tables aren't cast
}

double smollm2_lora_bytes(double tokens) {
  constexpr double kModel = 576;
  constexpr double kKeys = 192;
  constexpr double kHidden = 1536;
  const double layers = 2 * lora_layer(kModel, kModel) + 2 * lora_layer(kModel, kKeys) +
                        3 * lora_layer(kModel, kHidden);
  const double shared_inputs =
      3 * kHalf * kModel;  // three layers add to a gradient that another began
  const double rotary = 4 * kHalf * (kModel + kKeys);
  const double swiglu = (3 + 5) * kHalf * kHidden;
  const double block = layers + shared_inputs + rotary + swiglu + attention_layer(kModel, kKeys) +
                       2 * pre_norm(kModel);
  return tokens * (30 * block + pre_norm(kModel) + head(kModel, 49152, 1)) + 134.5e6 * 2 * kHalf +
         2.4e6 * trained_weight(2);
}

double resnet50_bytes(double images) {
  double values = 0;
  // Batch norm needs a pass for its sums before each of its passes: 3 forward and 5 backward.
  const auto conv_and_norm = [&](double in, double out) { values += 3 * (in + out) + 8 * out; };
  conv_and_norm(224 * 224 * 3, 112 * 112 * 64);
  values += 2 * (112 * 112 * 64 + 56 * 56 * 64);  // max pooling
  double side = 56;
  double channels = 64;
  for (const auto& [width, blocks] : {std::pair(64.0, 3), {128, 4}, {256, 6}, {512, 3}}) {
    for (int block = 0; block < blocks; ++block) {
      const double input = side * side * channels;
      const double narrowed = side * side * width;
      side /= block == 0 && width > 64 ? 2 : 1;
      const double output = side * side * (channels = 4 * width);
      conv_and_norm(input, narrowed);
      conv_and_norm(narrowed, output / 4);
      conv_and_norm(output / 4, output);
      if (block == 0) conv_and_norm(input, output);
      values += 2 * output + input;  // the shortcut, its gradient, and the sum of the two gradients
    }
  }
  return images * values * kHalf + 25.6e6 * trained_weight(1);
}

struct Budget {
  const char* workload;
  int64_t samples;
  int64_t length;
  double fused_bytes;
  double least_flops;  // from the published sizes, so that work which goes uncounted shows
  int64_t most_launches;
  double most_uploaded_bytes;
};

struct StepCost {
  std::map<std::string, emulator::Work> kernels;
  int64_t fallbacks = 0;
  int waits_before_update = 0;
  int waits = 0;
  double uploaded_bytes = 0;
};

// Of the second step, whose batch is on the device already.
StepCost cost_of(const Budget& budget) {
  constexpr Device kCounted = Device::cuda(5);
  const Override more_devices(machine().devices, kCounted.index + 1);
  const Override counting(machine().only_counts, true);
  const Uncached memory;
  const Override no_values(scope().skips_initialisers, true);
  cli::Workload workload = cli::make_workload(budget.workload, budget.samples, budget.length);
  workload.preload(kCounted);
  StepCost cost;
  const auto measure = [&](Event event, const std::function<void()>& note) {
    return OnEvent(event, [note](State& /*state*/) { note(); });
  };
  cli::time_steps(workload, 2,
                  {.callbacks = {measure(Event::batch_start,
                                         [] {
                                           machine().work.clear();
                                           machine().host_waits = 0;
                                           machine().uploaded_bytes = 0;
                                         }),
                                 measure(Event::after_train_batch,
                                         [&] { cost.waits_before_update = machine().host_waits; }),
                                 measure(Event::batch_end,
                                         [&] {
                                           cost = {machine().work, fallbacks_so_far(kCounted),
                                                   cost.waits_before_update, machine().host_waits,
                                                   machine().uploaded_bytes};
                                         })},
                   .device = kCounted,
                   .precision = Precision::automatic});
  return cost;
}

TEST_CASE("a full-size step stays within its budget" * doctest::test_suite("budget")) {
  for (const Budget& budget : std::vector<Budget>{
           {"gpt2", 32, 1024, gpt2_bytes(32 * 1024), 6 * 123.5e6 * 32 * 1024, 620, 2e6},
           {"bert-base", 128, 128, bert_bytes(128 * 128), 6 * 79e6 * 128 * 128, 760, 2e6},
           {"smollm2-lora", 32, 512, smollm2_lora_bytes(32 * 512), 4 * 134e6 * 32 * 512, 3300, 2e7},
           {"resnet50", 256, 0, resnet50_bytes(256), 5.9 * 4.09e9 * 256, 820, 1e5}}) {
    INFO(std::string(budget.workload));
    const StepCost cost = cost_of(budget);
    emulator::Work all;
    std::string table;
    for (const auto& [name, work] : cost.kernels) {
      all = {all.launches + work.launches, all.bytes + work.bytes,
             all.tensor_core_flops + work.tensor_core_flops, all.other_flops + work.other_flops};
      table +=
          formatted("\n  {:<32} {:>5} launches {:>8.2f} GB", name, work.launches, work.bytes / 1e9);
    }
    const double flops = all.tensor_core_flops + all.other_flops;
    MESSAGE(
        formatted("{} launches, {} waits, {:.2f} MB uploaded, {:.2f} TFLOP with {:.4f}% on tensor "
                  "cores, {:.1f} GB against {:.1f}: {:.2f} times{}",
                  all.launches, cost.waits, cost.uploaded_bytes / 1e6, flops / 1e12,
                  100 * all.tensor_core_flops / flops, all.bytes / 1e9, budget.fused_bytes / 1e9,
                  all.bytes / budget.fused_bytes, table));
    CHECK(cost.fallbacks == 0);
    CHECK(cost.waits_before_update == 0);
    CHECK(cost.waits <= 2);  // to log the loss, and the accuracy
    CHECK(all.launches <= budget.most_launches);
    CHECK(cost.uploaded_bytes <= budget.most_uploaded_bytes);
    CHECK(flops >= budget.least_flops);
    CHECK(all.tensor_core_flops >= 0.98 * flops);
    CHECK(all.bytes >= budget.fused_bytes);
    CHECK(all.bytes <= 1.3 * budget.fused_bytes);
  }
}

TEST_CASE("the emulator counts the bytes that arithmetic gives" * doctest::test_suite("budget")) {
  constexpr Device kCounted = Device::cuda(5);
  const Override more_devices(machine().devices, kCounted.index + 1);
  const Override counting(machine().only_counts, true);
  const Uncached memory;
  const Tensor x = empty({4096, 1024}, kCounted);
  const auto passes = [&](const std::function<Tensor()>& op) {
    machine().work.clear();
    op();
    double bytes = 0;
    for (const auto& [name, work] : machine().work) bytes += work.bytes;
    return bytes / (kFull * static_cast<double>(x.numel()));
  };
  CHECK(passes([&] { return x + empty_like(x).to(DType::bf16); }) ==
        doctest::Approx(4).epsilon(0.01));
  CHECK(passes([&] { return x.slice(0, 0, 1024).mul_(2); }) == doctest::Approx(0.5).epsilon(0.01));
  CHECK(passes([&] { return layer_norm(x, {1024}); }) == doctest::Approx(2).epsilon(0.01));
  CHECK(passes([&] { return matmul(x, x.slice(0, 0, 1024)); }) == doctest::Approx(2.25));
}

}  // namespace
}  // namespace stretto::testing
