// Times training steps on one batch of random data, through the same Trainer as `train`.
#include <algorithm>
#include <cmath>

#include "stretto/nn/models.h"
#include "stretto/optim/optimizers.h"
#include "stretto/trainer/callbacks.h"
#include "stretto/trainer/trainer.h"
#include "tools/program/commands.h"
#include "tools/program/output.h"
#include "tools/recipe/catalogue.h"

namespace stretto::program {
namespace {

constexpr int64_t kWarmupSteps = 2;
constexpr int64_t kClasses = 10;

struct Workload {
  std::string name;
  nn::Module (*model)();
  Shape input_shape;
};

std::vector<Workload> workloads() {
  return {
      {"mlp", [] { return models::mlp(); }, {32, 1, 28, 28}},
      {"resnet9", [] { return models::resnet9(); }, {128, 3, 32, 32}},
      {"resnet56", [] { return models::resnet_cifar({.depth = 56}); }, {128, 3, 32, 32}},
  };
}

std::vector<double> time_steps(const Workload& workload, int64_t steps) {
  const int64_t batch_size = workload.input_shape[0];
  const Batch batch{{"inputs", randn(workload.input_shape).contiguous(MemoryFormat::channels_last)},
                    {"labels", randint(0, kClasses, {batch_size})}};
  const data::Dataset repeated(
      batch_size * steps, [&](const std::vector<int64_t>& /*indices*/) { return Batch(batch); });
  const nn::Module model = workload.model();
  std::vector<double> seconds;
  double previous = 0;
  const auto take_time = [&](const State& state) {
    seconds.push_back(state.timestamp.train_seconds -
                      std::exchange(previous, state.timestamp.train_seconds));
  };
  Trainer({
              .model = classifier(model),
              .train = data::Loader(repeated, {.batch_size = batch_size, .prefetch = 0}),
              .optimizer = optim::SGD(model.parameters(),
                                      {.lr = 0.01, .momentum = 0.9, .weight_decay = 5e-4}),
              .callbacks = {OnEvent(Event::batch_end, take_time)},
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

}  // namespace

void bench(const BenchArguments& arguments) {
  const std::vector<Workload> known = workloads();
  const Workload& workload = recipe::find_named(known, "workload", arguments.workload);
  const Device device = parse_device(arguments.device);
  scope().backend = parse_backend(arguments.backend);
  if (arguments.threads > 0) scope().threads = arguments.threads;

  const std::vector<double> seconds = time_steps(workload, kWarmupSteps + arguments.steps);
  const double step = median({seconds.begin() + kWarmupSteps, seconds.end()});
  print_fields(
      {{"workload", workload.name},
       {"channels_last", true},
       {"compile", false},
       {"steps", arguments.steps},
       {"threads", int64_t{scope().threads}},
       {"device", to_string(device)},
       {"backend", to_string(scope().backend)},
       {"isa", to_string(scope().isa)},
       {"step_ms", rounded(1e3 * step, 1000)},
       {"samples_per_s", rounded(static_cast<double>(workload.input_shape[0]) / step, 100)},
       {"first_step_s", rounded(seconds[0], 100)},
       {"peak_rss_mb", static_cast<int64_t>(peak_rss_mb())}},
      arguments.json);
}

}  // namespace stretto::program
