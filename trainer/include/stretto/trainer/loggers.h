#pragma once

#include "stretto/trainer/state.h"

namespace stretto {

struct ProgressOptions {
  /// Where the text goes; standard error by default.
  std::function<void(const std::string& text)> write;
  /// Whether to redraw one line, or else print a line for each twentieth of the run. By default,
  /// whether the text goes to a terminal.
  std::optional<bool> redraw;
};

/// Shows the loss, the throughput and the time left, and each evaluation's results.
class ProgressBar final : public Logger {
 public:
  explicit ProgressBar(ProgressOptions options = {});

  void on(Event event, State& state) override;
  void log(const Scalars& record, const State& state) override;

 private:
  void show_progress(const State& state);
  void print_line(const std::string& line);

  ProgressOptions options_;
  Clock start_;            // of this fit
  Clock shown_;            // when the line was last shown
  double loss_total_ = 0;  // since then
  bool line_is_open_ = false;
};

/// Keeps every record, for a program to read afterwards.
class InMemoryLogger final : public Logger {
 public:
  struct Record {
    Timestamp timestamp;
    Scalars values;
  };
  std::vector<Record> records;

  void log(const Scalars& record, const State& state) override {
    records.push_back({state.timestamp, record});
  }
  /// Every value logged under a name, in order.
  std::vector<double> series(const std::string& name) const;
};

struct RunFolderOptions {
  bool overwrite = false;  ///< Whether a finished run in the folder may be replaced.
  std::map<std::string, std::string> files;  ///< Further files to put there: names and contents.
};

/// Writes a run's folder: `metrics.jsonl` as it goes, then `model.safetensors` and `summary.json`.
/// Nothing in the folder is touched until the first batch has succeeded.
class RunFolder final : public Logger {
 public:
  /// The `format_version` in `run.json`.
  static constexpr int kFormatVersion = 1;

  /// Claims the folder. Throws if another run is writing it, or a finished one is in it.
  explicit RunFolder(const std::string& path, RunFolderOptions options = {});

  void log(const Scalars& record, const State& state) override;
  void finish(const State& state) override;

 private:
  class Writer;
  std::shared_ptr<Writer> writer_;
};

/// What a finished run's folder says about its model.
struct SavedRun {
  Shape input_shape;  ///< Of one sample.
  std::vector<std::string> class_names;
  NamedTensors weights;
};

/// Throws FileError if the folder holds no finished run, or one from a later version of Stretto.
SavedRun read_run_folder(const std::string& path);

/// The most memory that this process has had resident, in MiB.
double peak_rss_mb();

}  // namespace stretto
