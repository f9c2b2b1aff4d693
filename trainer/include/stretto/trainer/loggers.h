#pragma once

#include "stretto/trainer/state.h"

namespace stretto {

/// The settings of `ProgressBar`.
struct ProgressOptions {
  /// Where the text goes; standard error by default.
  std::function<void(const std::string& text)> write;
  /// Whether to redraw one line, or else print a line for each twentieth of the run. By default,
  /// whether the text goes to a terminal.
  std::optional<bool> redraw;
};

/// Shows the loss, the throughput and the time left, each evaluation's results, and any warnings
/// that `scope().log` doesn't take.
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

/// The base of loggers that add to one file. It replaces the file at its first record, and a run
/// that resumes by itself cuts the file back to where its checkpoint was.
class FileLogger : public Logger {
 public:
  void finish(const State& /*state*/) override { open(); }
  NamedTensors state_dict() const override;
  void load_state_dict(const NamedTensors& state) override;

 protected:
  explicit FileLogger(std::string path) : path_(std::move(path)) {}
  void append(const std::string& bytes);
  bool is_empty();
  void switch_to(std::string path);  ///< Goes on in a new file.

 private:
  struct Output;
  void open();

  std::string path_;
  std::shared_ptr<Output> output_;
  int64_t length_ = 0;
};

/// Writes each record as a line of JSON, with its time. What isn't finite is null.
class JsonLinesLogger final : public FileLogger {
 public:
  explicit JsonLinesLogger(std::string path) : FileLogger(std::move(path)) {}
  void log(const Scalars& record, const State& state) override { write(record, state.timestamp); }
  void write(const Scalars& record, const Timestamp& time);  ///< Appends a record of any moment.
};

/// Writes plain scalars into a folder that TensorBoard reads, with the batch as their step. Each
/// start has a file of its own, since TensorBoard never reads a file's beginning again.
class TensorBoardLogger final : public FileLogger {
 public:
  explicit TensorBoardLogger(const std::string& folder);
  /// Whether this build can write them.
  static bool is_available();
  void on(Event event, State& state) override;
  void log(const Scalars& record, const State& state) override;
  void finish(const State& /*state*/) override {}
  void load_state_dict(const NamedTensors& /*state*/) override { is_resumed_ = true; }

 private:
  void begin_file();

  std::string folder_;
  bool is_resumed_ = false;
  bool has_begun_ = false;
  int64_t first_new_step_ = 0;
};

}  // namespace stretto
