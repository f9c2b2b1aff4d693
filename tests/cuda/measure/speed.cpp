// Timings that `stretto bench` doesn't take.
#include <chrono>

#include "stretto/stretto.h"
#include "tests/cuda/measure/measure.h"

namespace stretto::measure {
namespace {

// The median of a few runs after a warm-up, each timed until the GPU has finished it.
double seconds_for(const std::function<void()>& work, int64_t runs = 7) {
  using Instant = std::chrono::steady_clock;
  std::vector<double> seconds;
  while (std::ssize(seconds) < cli::kWarmupSteps + runs) {
    const Instant::time_point start = Instant::now();
    work();
    synchronize(kGpu);
    seconds.push_back(std::chrono::duration<double>(Instant::now() - start).count());
  }
  return cli::median_after_warmup(seconds);
}

}  // namespace

void rates(int64_t side) {
  const Tensor host = randn({side, side});
  const Tensor x = host.to(kGpu);
  const double gigabytes = 4e-9 * static_cast<double>(x.numel());
  const auto gemm_tflops = [&](const Tensor& a, bool tf32) {
    const Override setting(scope().tf32, tf32);
    return 2e-12 * static_cast<double>(side * side * side) /
           seconds_for([&] { static_cast<void>(matmul(a, a)); });
  };
  // A copy on the device counts both the bytes read and the bytes written.
  cli::print_fields(
      {{"copy_gb_s", 2 * gigabytes / seconds_for([&] { static_cast<void>(x.clone()); })},
       {"upload_gb_s", gigabytes / seconds_for([&] { static_cast<void>(host.to(kGpu)); })},
       {"fp32_tflops", gemm_tflops(x, false)},
       {"tf32_tflops", gemm_tflops(x, true)},
       {"bf16_tflops", gemm_tflops(x.to(DType::bf16), false)}},
      true);
}

void attention_time(int64_t batch_size, int64_t length) {
  constexpr int64_t kHeads = 12;
  constexpr int64_t kWidth = kHeads * 64;
  const Tensor qkv = randn({batch_size, length, 3 * kWidth}).to(kGpu).to(DType::bf16);
  const Tensor dout = randn({batch_size, length, kWidth}).to(kGpu).to(DType::bf16);
  const double seconds = seconds_for([&] {
    self_attention(qkv.detach().requires_grad_(), {.heads = kHeads, .causal = true}).backward(dout);
  });
  cli::print_fields({{"step_ms", 1e3 * seconds}}, true);
}

void generation_rate(const std::string& workload, int64_t tokens) {
  const nn::Module model = Job{workload}.make().model.module;
  model.to(kGpu).eval();
  const auto tokens_per_second = [&](Precision precision) {
    const Override setting(scope().precision, precision);
    std::vector<int64_t> ids;
    const double seconds =
        seconds_for([&] { ids = models::generate(model, {1}, {.max_tokens = tokens}); }, 1);
    return static_cast<double>(ids.size()) / seconds;
  };
  cli::print_fields({{"fp32_tokens_per_s", tokens_per_second(Precision::fp32)},
                     {"bf16_tokens_per_s", tokens_per_second(Precision::amp_bf16)}},
                    true);
}

void loader_step_time(const Job& job) {
  const std::vector<double> seconds = cli::time_steps(
      job.make(), cli::kWarmupSteps + job.steps, {.device = kGpu, .precision = Precision::amp_bf16},
      data::LoaderOptions().prefetch);
  cli::print_fields({{"step_ms", 1e3 * cli::median_after_warmup(seconds)},
                     {"peak_allocated_mb", scope().allocator.stats(kGpu).peak_allocated >> 20}},
                    true);
}

}  // namespace stretto::measure
