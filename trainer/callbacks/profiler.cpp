#include "stretto/trainer/profiler.h"

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "base/files.h"
#include "base/format.h"
#include "kernels/cuda/cuda.h"
#include "stretto/base/fields.h"
#include "stretto/tensor/kernel_call.h"

namespace stretto::callbacks {

struct Span {
  std::string name;
  double start;  // microseconds
  double length;
};

namespace {

std::string table(const char* heading, const std::vector<Span>& spans, double total,
                  int64_t batches) {
  std::map<std::string, std::pair<double, int64_t>> sums;
  for (const Span& span : spans) {
    sums[span.name].first += span.length;
    ++sums[span.name].second;
  }
  std::vector<std::pair<std::string, std::pair<double, int64_t>>> rows(sums.begin(), sums.end());
  std::sort(rows.begin(), rows.end(),
            [](const auto& a, const auto& b) { return a.second > b.second; });
  const auto each = [&](auto amount) {
    return static_cast<double>(amount) / static_cast<double>(batches);
  };
  std::string text =
      formatted("\n{:<44}{:>10}{:>8}{:>13}\n", heading, "ms/batch", "share", "calls/batch");
  for (const auto& [name, sum] : rows)
    text += formatted("{:<44}{:>10.3f}{:>7.1f}%{:>13.4g}\n", name, each(sum.first) / 1000,
                      100 * sum.first / total, each(sum.second));
  return text;
}

void add_trace_events(std::vector<std::string>& events, const std::vector<Span>& spans,
                      const char* category) {
  for (const Span& span : spans) {
    events.push_back(
        formatted(R"({{"name":{},"cat":"{}","ph":"X","pid":0,"tid":0,"ts":{:.3f},"dur":{:.3f}}})",
                  json_quoted(span.name), category, span.start, span.length));
  }
}

}  // namespace

class Profiler::Recorder final : public detail::OpObserver {
 public:
  explicit Recorder(ProfilerOptions options) : options_(std::move(options)) {}

  void op_started() override { op_start_ = now(); }
  void op_finished(const char* name, bool is_backward) noexcept override {
    kernels::cuda::wait(device_);
    ops_.push_back(
        {std::string(name) + (is_backward ? " backward" : ""), op_start_, now() - op_start_});
  }

  void on(Event event, const State& state) {
    if (is_recording_)
      intervals_.push_back(
          {to_string(last_event_) + " to " + to_string(event), last_time_, now() - last_time_});
    if (event == Event::before_dataloader && batches_seen_++ == options_.skip) is_recording_ = true;
    if (!is_recording_) return;
    device_ = *state.device;
    // The scope is the Trainer's own for each fit, so nothing is left pointing here afterwards.
    scope().op_observer = this;
    const int64_t batches = batches_seen_ - options_.skip;
    if ((event == Event::batch_end && batches == options_.batches) || event == Event::fit_end)
      report(state, batches);
    last_event_ = event;
    last_time_ = now();
  }

 private:
  using Instant = std::chrono::steady_clock;

  double now() const {
    return std::chrono::duration<double, std::micro>(Instant::now() - origin_).count();
  }

  void report(const State& state, int64_t batches) {
    is_recording_ = false;
    scope().op_observer = nullptr;
    double total = 0;
    for (const Span& interval : intervals_) total += interval.length;
    std::string text =
        table("op", ops_, total, batches) + table("between events", intervals_, total, batches);

    const std::string path = options_.trace_path.empty() && !state.save_folder.empty()
                                 ? state.save_folder + "/trace.json"
                                 : options_.trace_path;
    if (!path.empty()) {
      std::vector<std::string> events;
      add_trace_events(events, intervals_, "event");
      add_trace_events(events, ops_, "op");
      detail::write_file(path, "{\"traceEvents\":[\n" + join(events, ",\n") + "\n]}\n");
      text += formatted("\nThe trace of {} batches is in {}\n", batches, path);
    }
    if (options_.write) options_.write(text);
    else std::fputs(text.c_str(), stderr);
  }

  ProfilerOptions options_;
  Instant::time_point origin_ = Instant::now();
  int64_t batches_seen_ = 0;
  Device device_;
  bool is_recording_ = false;
  Event last_event_ = Event::init;
  double last_time_ = 0;
  double op_start_ = 0;
  std::vector<Span> ops_;
  std::vector<Span> intervals_;
};

void fields(ProfilerOptions& o, Fields& list) {
  list.add("skip", o.skip, "batches to let pass first").at_least(0);
  list.add("batches", o.batches, "batches to time").at_least(1);
}

Profiler::Profiler(ProfilerOptions options)
    : recorder_(std::make_shared<Recorder>(check_fields("profiler", std::move(options)))) {}

void Profiler::on(Event event, State& state) { recorder_->on(event, state); }

}  // namespace stretto::callbacks
