// Traces training steps through CUPTI's activity API, which records when each kernel and copy ran
// on the GPU. Stretto's own profiler waits after each op instead, so it can't show idle time.
#include <cupti_activity.h>
#include <cxxabi.h>

#include <algorithm>
#include <mutex>

#include "base/format.h"
#include "stretto/trainer/callbacks.h"
#include "tests/cuda/measure/measure.h"

namespace stretto::measure {
namespace {

struct Activity {
  std::string name;
  std::uint64_t start_ns;
  std::uint64_t end_ns;
};

// CUPTI calls back from a thread of its own, and passes no pointer of ours.
std::mutex activities_mutex;
std::vector<Activity> activities;
std::size_t dropped_records = 0;

void check_cupti(CUptiResult result) {
  if (result == CUPTI_SUCCESS) return;
  const char* reason = "an unknown error";
  cuptiGetResultString(result, &reason);
  fail<DeviceError>("CUPTI refused to trace: {}.", reason);
}

void CUPTIAPI provide_buffer(std::uint8_t** buffer, std::size_t* size, std::size_t* most_records) {
  *size = 8 << 20;
  *buffer = new std::uint8_t[*size]();
  *most_records = 0;  // as many as fit
}

void CUPTIAPI read_buffer(CUcontext context, std::uint32_t stream, std::uint8_t* buffer,
                          std::size_t /*size*/, std::size_t used) {
  const std::lock_guard lock(activities_mutex);
  CUpti_Activity* record = nullptr;
  while (cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS) {
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
      const auto* kernel = reinterpret_cast<const CUpti_ActivityKernel10*>(record);
      activities.push_back({kernel->name, kernel->start, kernel->end});
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
      const auto* copy = reinterpret_cast<const CUpti_ActivityMemcpy6*>(record);
      activities.push_back({"[memcpy]", copy->start, copy->end});
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET) {
      const auto* fill = reinterpret_cast<const CUpti_ActivityMemset4*>(record);
      activities.push_back({"[memset]", fill->start, fill->end});
    }
  }
  std::size_t dropped = 0;
  cuptiActivityGetNumDroppedRecords(context, stream, &dropped);
  dropped_records += dropped;
  delete[] buffer;
}

// Returns what ran on the GPU after the warm-up, in the order in which it started.
std::vector<Activity> record_steps(const Job& job) {
  check_cupti(cuptiActivityRegisterCallbacks(provide_buffer, read_buffer));
  const auto start_after_warmup = [](const State& state) {
    if (state.timestamp.batch != cli::kWarmupSteps) return;
    synchronize(kGpu);
    for (const CUpti_ActivityKind kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                          CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET})
      check_cupti(cuptiActivityEnable(kind));
  };
  cli::Workload workload = job.make();
  workload.preload(kGpu);
  cli::time_steps(workload, cli::kWarmupSteps + job.steps,
                  {.callbacks = {OnEvent(Event::batch_end, start_after_warmup)},
                   .device = kGpu,
                   .precision = Precision::amp_bf16});
  synchronize(kGpu);
  check_cupti(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
  const std::lock_guard lock(activities_mutex);
  std::erase_if(activities, [](const Activity& each) { return each.end_ns == 0; });  // not timed
  if (activities.empty()) throw DeviceError("CUPTI recorded nothing.");
  std::ranges::sort(activities, {}, &Activity::start_ns);
  return activities;
}

std::string demangled(const std::string& name) {
  const std::shared_ptr<char> text(abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr),
                                   [](char* memory) { std::free(memory); });
  return text ? text.get() : name;
}

}  // namespace

void trace_kernels(const Job& job) {
  const std::vector<Activity> recorded = record_steps(job);
  struct Total {
    std::uint64_t launches = 0;
    std::uint64_t ns = 0;
  };
  std::map<std::string, Total> totals;
  std::uint64_t busy_until = recorded[0].start_ns;
  std::uint64_t idle_ns = 0;
  for (const auto& [name, start_ns, end_ns] : recorded) {
    ++totals[name].launches;
    totals[name].ns += end_ns - start_ns;
    idle_ns += std::max(start_ns, busy_until) - busy_until;
    busy_until = std::max(busy_until, end_ns);
  }
  const auto per_step = [&](std::uint64_t total) {
    return static_cast<double>(total) / static_cast<double>(job.steps);
  };
  for (const auto& [name, total] : totals)
    cli::print_fields({{"kernel", demangled(name)},
                       {"launches", per_step(total.launches)},
                       {"ms", 1e-6 * per_step(total.ns)}},
                      true);
  cli::print_fields({{"traced_ms", 1e-6 * per_step(busy_until - recorded[0].start_ns)},
                     {"idle_ms", 1e-6 * per_step(idle_ns)},
                     {"launches", per_step(recorded.size())},
                     {"dropped", static_cast<int64_t>(dropped_records)}},
                    true);
}

}  // namespace stretto::measure
