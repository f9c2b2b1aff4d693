// Checks of rounding and repeatability on full-size models, which the emulator is too slow for.
#include <cmath>
#include <cstring>

#include "stretto/stretto.h"
#include "tests/cuda/measure/measure.h"

namespace stretto::measure {
namespace {

struct ShortRun {
  double first_loss = 0;
  std::vector<Tensor> first_gradients;  // these two are on the host
  std::vector<Tensor> last_weights;
};

ShortRun train_briefly(const Job& job, Precision precision, int64_t steps) {
  const cli::Workload workload = job.make();
  const auto on_host = [](const Tensor& x) { return x.detach().to(Device::cpu()).contiguous(); };
  ShortRun run;
  const auto keep_gradients = [&](const State& state) {
    if (!run.first_gradients.empty()) return;
    for (const Parameter& parameter : state.model.module.parameters())
      run.first_gradients.push_back(on_host(parameter.grad()));
  };
  const auto keep_loss = [&](const State& state) {
    if (state.timestamp.batch == 1) run.first_loss = state.train_metrics.at("train/loss");
  };
  cli::time_steps(workload, steps,
                  {.callbacks = {OnEvent(Event::after_train_batch, keep_gradients),
                                 OnEvent(Event::batch_end, keep_loss)},
                   .device = kGpu,
                   .precision = precision});
  for (const Parameter& parameter : workload.model.module.parameters())
    run.last_weights.push_back(on_host(parameter));
  return run;
}

bool same_bits(const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
  return std::ranges::equal(a, b, [](const Tensor& x, const Tensor& y) {
    return std::memcmp(x.data<float>(), y.data<float>(), x.numel() * sizeof(float)) == 0;
  });
}

}  // namespace

void compare_gradients(const Job& job) {
  const ShortRun fp32 = train_briefly(job, Precision::fp32, 1);
  const ShortRun bf16 = train_briefly(job, Precision::amp_bf16, job.steps);
  const ShortRun again = train_briefly(job, Precision::amp_bf16, job.steps);
  double fp32_squares = 0;
  double bf16_squares = 0;
  double error_squares = 0;
  for (std::size_t i = 0; i < fp32.first_gradients.size(); ++i) {
    fp32_squares += sum(square(fp32.first_gradients[i])).item();
    bf16_squares += sum(square(bf16.first_gradients[i])).item();
    error_squares += sum(square(bf16.first_gradients[i] - fp32.first_gradients[i])).item();
  }
  cli::print_fields({{"loss_error", std::abs(bf16.first_loss / fp32.first_loss - 1)},
                     {"norm_error", std::abs(std::sqrt(bf16_squares / fp32_squares) - 1)},
                     {"gradient_error", std::sqrt(error_squares / fp32_squares)},
                     {"repeats", same_bits(bf16.first_gradients, again.first_gradients) &&
                                     same_bits(bf16.last_weights, again.last_weights)}},
                    true);
}

}  // namespace stretto::measure
