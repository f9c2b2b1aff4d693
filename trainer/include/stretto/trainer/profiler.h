#pragma once

#include "stretto/trainer/state.h"

namespace stretto::callbacks {

/// The settings of `Profiler`.
struct ProfilerOptions {
  int64_t skip = 2;      ///< Batches to let pass first, while caches fill.
  int64_t batches = 10;  ///< Batches to time.
  std::string
      trace_path;  ///< For chrome://tracing or Perfetto; by default trace.json in save_folder.
  /// Where the tables go; standard error by default.
  std::function<void(const std::string& text)> write;
};
void fields(ProfilerOptions& o, Fields& list);

/// Times some batches, then prints the time by op and by event, and writes a Chrome trace.
class Profiler final : public Callback {
 public:
  explicit Profiler(ProfilerOptions options = {});
  void on(Event event, State& state) override;

 private:
  class Recorder;
  std::shared_ptr<Recorder> recorder_;
};

}  // namespace stretto::callbacks
