// Times training steps on one batch of random data, through the same Trainer as `train`.
#include <algorithm>
#include <chrono>
#include <cmath>

#include "cli/commands.h"
#include "cli/output.h"
#include "kernels/fma_peak.h"
#include "recipes/options.h"
#include "recipes/ranks.h"
#include "stretto/nn/bert.h"
#include "stretto/nn/models.h"
#include "stretto/nn/vision.h"
#include "stretto/optim/optimizers.h"
#include "stretto/trainer/callbacks.h"
#include "stretto/trainer/trainer.h"
#include "tensor/raw.h"

namespace stretto::cli {
namespace {

constexpr int64_t kWarmupSteps = 2;
constexpr int64_t kClasses = 10;

struct Setup {
  Model model;
  Batch batch;
  optim::Optimizer optimizer;
};

struct Workload {
  std::string name;
  int64_t batch_size;
  Setup (*set_up)(int64_t batch_size);
};

Setup on_images(const nn::Module& net, const Shape& shape) {
  return {classifier(net),
          {{"inputs", randn(shape).contiguous(MemoryFormat::channels_last)},
           {"labels", randint(0, kClasses, {shape[0]})}},
          optim::SGD(net.parameters(), {.lr = 0.01, .momentum = 0.9, .weight_decay = 5e-4})};
}

Setup on_text(const Model& model, const Batch& batch) {
  return {model, batch, optim::AdamW(model.module.parameters(), {.lr = 3e-5})};
}

Setup bert_base(int64_t batch_size) {
  const models::BertConfig config;
  return on_text(classifier(models::BertClassifier(config, 2)),
                 {{"inputs", randint(0, config.vocab_size, {batch_size, 128})},
                  {"labels", randint(0, 2, {batch_size})}});
}

Setup gpt2(int64_t batch_size) {
  const models::Gpt2Config config{.resid_pdrop = 0, .embd_pdrop = 0, .attn_pdrop = 0};
  return on_text(language_model(models::Gpt2(config)),
                 {{"inputs", randint(0, config.vocab_size, {batch_size, 256})}});
}

std::vector<Workload> workloads() {
  return {
      {"mlp", 32, [](int64_t n) { return on_images(models::mlp(), {n, 1, 28, 28}); }},
      {"resnet9", 128, [](int64_t n) { return on_images(models::resnet9(), {n, 3, 32, 32}); }},
      {"resnet56", 128,
       [](int64_t n) { return on_images(models::resnet_cifar({.depth = 56}), {n, 3, 32, 32}); }},
      {"resnet50", 16, [](int64_t n) { return on_images(models::resnet(), {n, 3, 224, 224}); }},
      {"bert-base", 16, bert_base},
      {"gpt2", 4, gpt2},
  };
}

std::vector<double> time_steps(const Setup& setup, int64_t steps, Device device,
                               Precision precision, const parallel::World& world) {
  const int64_t batch_size = setup.batch.size();
  const data::Dataset repeated(batch_size * steps, [&](const std::vector<int64_t>& indices) {
    return std::ssize(indices) == batch_size ? setup.batch
                                             : setup.batch.slice(0, std::ssize(indices));
  });
  std::vector<double> seconds;
  double previous = 0;
  const auto take_time = [&](const State& state) {
    seconds.push_back(state.timestamp.train_seconds -
                      std::exchange(previous, state.timestamp.train_seconds));
  };
  Trainer({
              .model = setup.model,
              .train = data::Loader(repeated, {.batch_size = batch_size, .prefetch = 0}),
              .optimizer = setup.optimizer,
              .callbacks = {OnEvent(Event::batch_end, take_time)},
              .device = device,
              .precision = precision,
              .parallel = {world},
          })
      .fit();
  return seconds;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double rounded(double value, double steps_in_one) {
  return std::round(value * steps_in_one) / steps_in_one;
}

void print_fma_peak(const BenchArguments& arguments) {
  if (arguments.threads > 0) scope().threads = arguments.threads;
  using Instant = std::chrono::steady_clock;
  double best = 0;
  for (int run = 0; run < 9; ++run) {
    const Instant::time_point start = Instant::now();
    const double flops = kernels::spin_multiply_adds(KernelCall("fma", Device::cpu()), 30'000'000);
    best = std::max(best, flops / std::chrono::duration<double>(Instant::now() - start).count());
  }
  print_fields({{"workload", "fma"},
                {"threads", int64_t{scope().threads}},
                {"isa", to_string(scope().isa)},
                {"gflops", rounded(best / 1e9, 10)}},
               arguments.json);
}

}  // namespace

void bench(const BenchArguments& arguments) {
  if (arguments.workload == "fma") return print_fma_peak(arguments);
  const std::vector<Workload> known = workloads();
  const Workload& workload = recipe::find_named(known, "workload", arguments.workload);
  const parallel::World world = recipe::join_ranks();
  const Device device = recipe::device_named(arguments.device, world);
  if (arguments.threads > 0) scope().threads = arguments.threads;
  scope().backend = parse_backend(arguments.backend);
  scope().tf32 = arguments.tf32;
  const Precision precision =
      recipe::precision_of({Setting::Kind::scalar, arguments.precision, {}, "", "--precision"});
  Setup setup =
      workload.set_up(arguments.batch_size > 0 ? arguments.batch_size : workload.batch_size);
  if (const Tensor inputs = setup.batch["inputs"]; is_floating(inputs.dtype()))
    setup.batch.set("inputs", inputs.to(device));
  const std::vector<double> seconds =
      time_steps(setup, kWarmupSteps + arguments.steps, device, precision, world);
  if (world.rank() > 0) return;
  const double step = median({seconds.begin() + kWarmupSteps, seconds.end()});
  print_fields({{"workload", workload.name},
                {"channels_last", setup.batch["inputs"].dim() == 4},
                {"compile", false},
                {"steps", arguments.steps},
                {"threads", int64_t{scope().threads}},
                {"ranks", int64_t{world.size()}},
                {"device", to_string(device)},
                {"precision", arguments.precision},
                {"tf32", arguments.tf32},
                {"batch_size", setup.batch.size()},
                {"backend", to_string(scope().backend)},
                {"isa", to_string(scope().isa)},
                {"step_ms", rounded(1e3 * step, 1000)},
                {"samples_per_s", rounded(static_cast<double>(setup.batch.size()) / step, 100)},
                {"first_step_s", rounded(seconds[0], 100)},
                {"peak_allocated_mb", scope().allocator.stats(device).peak_allocated >> 20},
                {"peak_rss_mb", static_cast<int64_t>(peak_rss_mb())}},
               arguments.json);
}

}  // namespace stretto::cli
