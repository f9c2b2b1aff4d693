#include <sys/resource.h>

#include <cmath>

#include "base/format.h"
#include "stretto/trainer/callbacks.h"
#include "trainer/loop/phases.h"

namespace stretto {

double peak_rss_mb() {
#ifdef __wasm__
  return static_cast<double>(__builtin_wasm_memory_size(0)) /
         16;  // in pages of 64 KiB; it never shrinks
#else
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
#endif
}

namespace callbacks {

SpeedMonitor::SpeedMonitor(int64_t window_size) : window_size_(window_size) {
  if (window_size < 1) fail<ValueError>("window_size must be at least 1; got {}.", window_size);
}

void SpeedMonitor::on(Event event, State& state) {
  if (event == Event::fit_start) history_ = {state.timestamp};
  if (event != Event::batch_end) return;
  history_.push_back(state.timestamp);
  if (std::ssize(history_) <= window_size_) return;
  const Timestamp& then = history_.front();
  const Timestamp& now = history_.back();
  const auto log_rate = [&](const char* name, int64_t count) {
    state.log(name, static_cast<double>(count) / (now.train_seconds - then.train_seconds));
  };
  log_rate("throughput/batches_per_sec", now.batch - then.batch);
  log_rate("throughput/samples_per_sec", now.sample - then.sample);
  if (now.token > 0) log_rate("throughput/tokens_per_sec", now.token - then.token);
  history_.pop_front();
}

void LRMonitor::on(Event event, State& state) {
  if (event != Event::batch_end) return;
  for (const auto& [phase, optimizer] : state.optimizers()) {
    const auto& groups = optimizer.groups();
    for (std::size_t i = 0; i < groups.size(); ++i)
      state.log(formatted("{}/group{}", detail::key_for_phase("lr", phase), i), groups[i].lr);
  }
}

void MemoryMonitor::on(Event event, State& state) {
  if (event != Event::after_train_batch) return;
  const MemoryStats stats = scope().allocator.stats(*state.device);
  const auto log_size = [&](const char* name, int64_t bytes) {
    state.log(name, static_cast<double>(bytes) / (1 << 20));
  };
  log_size("memory/allocated_mb", stats.allocated);
  log_size("memory/peak_allocated_mb", stats.peak_allocated);
  log_size("memory/reserved_mb", stats.reserved);
  log_size("memory/peak_reserved_mb", stats.peak_reserved);
  state.log("memory/system_requests", static_cast<double>(stats.system_requests));
  state.log("memory/peak_rss_mb", peak_rss_mb());
}

void GradientNormMonitor::on(Event event, State& state) {
  if (event == Event::after_train_batch)
    state.log(detail::key_for_phase("gradient_norm", state.phase),
              optim::gradient_norm(state.optimizer).item());
}

void NaNMonitor::on(Event event, State& state) {
  if (event != Event::after_loss || std::isfinite(state.loss.item())) return;
  fail<Error>(
      "the loss is {} in batch {}, so training stopped before {} changed anything. Lower "
      "the learning rate, or check the data.",
      state.loss.item(), state.timestamp.batch + 1,
      state.phase.empty() ? "that batch" : formatted("its phase '{}'", state.phase));
}

}  // namespace callbacks
}  // namespace stretto
