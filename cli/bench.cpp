// Times training steps on one batch of random data, through the same Trainer as `train`.
#include <algorithm>
#include <chrono>
#include <cmath>

#include "base/format.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/workloads.h"
#include "kernels/cuda/cuda.h"
#include "kernels/fma_peak.h"
#include "recipes/options.h"
#include "recipes/ranks.h"
#include "stretto/trainer/callbacks.h"
#include "tensor/precision.h"
#include "tensor/raw.h"

namespace stretto::cli {
namespace {

double rounded(double value, double steps_in_one) {
  return std::round(value * steps_in_one) / steps_in_one;
}

Isa isa_named(const std::string& name) {
  std::vector<std::string> names;
  for (const Isa isa : available_isas()) {
    names.push_back(to_string(isa));
    if (names.back() == name) return isa;
  }
  fail<ValueError>("--isa is '{}', but this processor and build have only {}.", name, join(names));
}

void print_fma_peak(const BenchArguments& arguments) {
  if (arguments.sequence_length > 0)
    fail<ValueError>("--sequence-length is only for models of text, and fma runs no model.");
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
  if (!arguments.isa.empty()) scope().isa = isa_named(arguments.isa);
  scope().dot_instructions = !arguments.no_dot_instructions;
  if (arguments.workload == "fma") return print_fma_peak(arguments);
  const parallel::World world = recipe::join_ranks();
  const Device device = recipe::device_named(arguments.device, world);
  if (arguments.threads > 0) scope().threads = arguments.threads;
  scope().tf32 = arguments.tf32;
  const Precision precision =
      recipe::precision_of({Setting::Kind::scalar, arguments.precision, {}, "", "--precision"});
  scope().backend = detail::backend_named(arguments.backend, precision);
  Workload workload =
      make_workload(arguments.workload, arguments.batch_size, arguments.sequence_length);
  workload.preload(device);
  const std::vector<double> seconds = time_steps(workload, kWarmupSteps + arguments.steps,
                                                 {.device = device,
                                                  .precision = precision,
                                                  .parallel = {world},
                                                  .cuda_graph = arguments.cuda_graph});
  if (world.rank() > 0) return;
  const double step = median_after_warmup(seconds);
  const Tensor inputs = workload.batch["inputs"];
  Row fields{{"workload", arguments.workload},
             {"channels_last", inputs.dim() == 4},
             {"compile", false},
             {"steps", arguments.steps},
             {"threads", int64_t{scope().threads}},
             {"ranks", int64_t{world.size()}},
             {"device", to_string(device)},
             {"precision", to_string(detail::resolved(precision, device))},
             {"tf32", arguments.tf32},
             {"batch_size", inputs.size(0)},
             {"backend", to_string(scope().backend)},
             {"isa", to_string(scope().isa)},
             {"step_ms", rounded(1e3 * step, 1000)},
             {"samples_per_s", rounded(static_cast<double>(inputs.size(0)) / step, 100)},
             {"first_step_s", rounded(seconds[0], 100)},
             {"peak_allocated_mb", scope().allocator.stats(device).peak_allocated >> 20},
             {"peak_rss_mb", static_cast<int64_t>(peak_rss_mb())}};
  if (inputs.dim() == 2) fields.emplace_back("sequence_length", inputs.size(1));
  if (detail::is_gpu(device)) {
    fields.emplace_back("cuda_graph", arguments.cuda_graph);
    fields.emplace_back("fallbacks", kernels::cuda::fallback_count(device.index));
  }
  print_fields(fields, arguments.json);
}

}  // namespace stretto::cli
