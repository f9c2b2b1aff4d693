#include "trainer/checkpoint/run_folder.h"

#include <sys/file.h>

#include <filesystem>
#include <fstream>

#include "base/files.h"
#include "base/format.h"
#include "base/json.h"
#include "build_config.h"
#include "stretto/tensor/safetensors.h"
#include "stretto/trainer/callbacks.h"
#include "stretto/trainer/loggers.h"
#include "tensor/weight_files.h"
#include "trainer/checkpoint/base_weights.h"
#include "trainer/checkpoint/checkpoint.h"
#include "trainer/checkpoint/learned.h"
#include "trainer/checkpoint/records.h"
#include "trainer/checkpoint/snapshots.h"
#include "trainer/judging/assessment.h"
#include "trainer/loop/sanity.h"
#include "trainer/loop/steps.h"

namespace stretto::detail {
namespace {

namespace fs = std::filesystem;

void write_json(const fs::path& path, const Json& json) {
  write_file(path, dump_json(json, 2) + "\n");
}

Json describe(const State& state) {
  // Algorithms may have resized the batch, so it serves only where there is no data set.
  const Batch sample = state.train.size() > 0 ? state.train.dataset().get({0}) : state.batch;
  const Shape shape = sample.contains("inputs") ? sample["inputs"].shape() : Shape{0};
  return {{"format_version", frozen_base_weights(state).empty() ? 1 : 2},
          {"stretto_version", STRETTO_VERSION},
          {"ranks", state.parallel.world.size()},
          {"input_shape", std::vector(shape.begin() + 1, shape.end())},
          {"class_names", state.train.dataset().class_names()}};
}

// The last value of each key. It is read from the file, which holds a resumed run's past too.
Json summarise(const fs::path& metrics, const State& state) {
  const Timestamp& end = state.timestamp;
  Json summary = Json::object();
  std::ifstream lines(metrics);
  for (std::string line; std::getline(lines, line);) {
    if (const Json record = try_parse_json(line); record.is_object()) summary.update(record);
  }
  summary.update(time_as_json(end));
  summary["measuring_s"] = end.wall_seconds - end.train_seconds;
  summary["compute_s"] = end.train_seconds - end.data_seconds - end.communication_seconds;
  summary["peak_rss_mb"] = peak_rss_mb();
  summary["precision"] = to_string(state.precision);
  return summary;
}

// The system drops the lock when the process ends, however it ends.
class FolderLock {
 public:
  explicit FolderLock(const std::string& path)
      : path_(path), is_new_(make_folder(path)), folder_(std::fopen(path.c_str(), "re")) {
    if (!folder_) fail<WriteError>("cannot open the folder '{}'.", path);
    if (flock(fileno(folder_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
      fail<ValueError>("another run is writing '{}'. Give this one its own save_folder.", path);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() {
    if (std::error_code not_empty; is_new_) fs::remove(path_, not_empty);
  }

 private:
  fs::path path_;
  bool is_new_;
  FileHandle folder_;
};

// Only the logs of a run that left no weights may go unasked. Nor may a stranger's files.
void refuse_to_lose_anything(const TrainerOptions& options) {
  const fs::path folder = options.save_folder;
  const auto refuse = [&](const std::string& what, const char* also = "") {
    fail<ValueError>(
        "'{}' already holds {}. {}Choose another save_folder, or set save_overwrite to replace it.",
        options.save_folder, what, also);
  };
  const bool has_checkpoints = !list_checkpoints(folder).empty();
  if (options.save_overwrite || (options.autoresume && has_checkpoints)) return;
  if (is_present(folder / kSummaryFile)) refuse("a finished run");
  if (has_checkpoints) refuse("an unfinished run", "Set autoresume to go on with it. ");
  if (!options.autoresume && !list_snapshots(folder).empty()) refuse("snapshots");
  if (is_present(folder / kWeightsFile))
    refuse(formatted("a {}", kWeightsFile),
           options.autoresume ? "It has no checkpoint to resume from. " : "");
  if (!options.autoresume && is_present(folder / kReplacedFolder))
    refuse(formatted("an earlier run in {}/", kReplacedFolder));
  if (is_present(folder / kDescriptionFile)) return;
  if (is_present(folder / kMetricsFile)) refuse(formatted("a {}", kMetricsFile));
  for (const auto& [name, contents] : options.save_files) {
    if (is_present(folder / name)) refuse("a " + name);
  }
}

// The new run may yet fail. If an earlier attempt has done so, what that replaced is the one to
// keep.
void set_earlier_run_aside(const fs::path& folder, const State& state) {
  const fs::path aside = folder / kReplacedFolder;
  if (is_present(aside) || (!is_present(folder / kWeightsFile) && list_checkpoints(folder).empty()))
    return;
  std::vector<std::string> names{kWeightsFile, kCheckpointsFolder, "snapshots",
                                 kSummaryFile, kScoresFile,        kGoalFile,
                                 kMetricsFile, kAssessmentFile,    kBestWeightsFile};
  if (is_present(folder / kDescriptionFile))
    names.insert(names.end(),
                 {kDescriptionFile, kPreprocessingFile, "config.yaml", "config.json",
                  "tokenizer.json", "tokenizer_config.json", "generation_config.json"});
  for (const auto& [name, contents] : state.save_files) names.push_back(name);
  make_folder(aside);
  for (const std::string& name : names) {
    std::error_code error;
    if (is_present(folder / name)) fs::rename(folder / name, aside / name, error);
    if (error)
      fail<WriteError>("cannot move '{}' aside: {}.", (folder / name).string(), error.message());
  }
}

// Every rank reads the latest checkpoint and contributes to the next. Only rank 0 writes it.
class FolderCheckpointer : public Checkpointer {
 public:
  explicit FolderCheckpointer(fs::path folder) : folder_(std::move(folder)) {}

  void save(const State& state) override {
    save_checkpoint(state, checkpoint_path(folder_, state.timestamp), state.save_weights_only);
  }

  bool resume(State& state) override {
    const std::vector<std::string> paths = list_checkpoints(folder_);
    if (!paths.empty()) load_checkpoint(state, paths.back(), Restore::run_and_logs);
    return !paths.empty();
  }

 protected:
  fs::path folder_;
};

// Rank 0's also deletes old checkpoints, and writes the logs and the final weights.
class RunFolder final : public FolderCheckpointer {
 public:
  explicit RunFolder(const TrainerOptions& options)
      : FolderCheckpointer(options.save_folder),
        lock_(std::make_shared<FolderLock>(options.save_folder)),
        metrics_(folder_ / kMetricsFile) {
    refuse_to_lose_anything(options);
  }

  void log(const Scalars& record, const State& state) override {
    if (!has_started_ && record.contains("train/loss")) start(state);
    if (!has_started_ && !appends_to_log_)
      return early_records_.push_back({state.timestamp, record});
    metrics_.log(record, state);
  }

  void on(Event event, State& state) override {
    if (event == Event::fit_start) appends_to_log_ = is_resumed_;
    // A last evaluation that fails, perhaps for lack of memory, must not cost the weights.
    if (event == Event::eval_before_all && has_started_ &&
        state.clock().has_reached(state.max_duration))
      save_run_weights(state, folder_ / kWeightsFile);
  }

  // Older checkpoints go only once the new one is safely on the disk.
  void save(const State& state) override {
    make_folder(folder_ / kCheckpointsFolder);
    FolderCheckpointer::save(state);
    if (state.save_num_checkpoints_to_keep < 0) return;
    const std::vector<std::string> paths = list_checkpoints(folder_);
    for (int64_t i = 0; i < std::ssize(paths) - state.save_num_checkpoints_to_keep; ++i)
      std::remove(paths[i].c_str());
  }

  void finish(const State& state) override {
    metrics_.finish(state);
    save_run_weights(state, folder_ / kWeightsFile);
    write_goal(folder_, state.time_to_accuracy);
    write_json(folder_ / kSummaryFile, summarise(folder_ / kMetricsFile, state));
    std::error_code absent;
    fs::remove(folder_ / kBestWeightsFile, absent);
    fs::remove_all(folder_ / kReplacedFolder, absent);
  }

  NamedTensors state_dict() const override { return metrics_.state_dict(); }
  void load_state_dict(const NamedTensors& state) override {
    metrics_.load_state_dict(state);
    is_resumed_ = true;
  }
  std::string name() const override { return "RunFolder"; }  // part of format 1's keys

 private:
  void start(const State& state) {
    if (!is_resumed_) set_earlier_run_aside(folder_, state);
    std::error_code absent;
    for (const char* file : {kSummaryFile, kWeightsFile, kScoresFile, kGoalFile, kAssessmentFile})
      fs::remove(folder_ / file, absent);
    if (!is_resumed_) fs::remove(folder_ / kBestWeightsFile, absent);
    for (const auto& [batch, path] : list_snapshots(folder_)) {
      if (!is_resumed_ || batch >= state.timestamp.batch) fs::remove(path, absent);
    }
    for (const std::string& path :
         is_resumed_ ? std::vector<std::string>() : list_checkpoints(folder_))
      fs::remove(path, absent);
    for (const fs::directory_entry& entry :
         fs::directory_iterator(folder_ / kCheckpointsFolder, absent)) {
      if (entry.path().extension() == AtomicFile::kUnfinished) fs::remove(entry.path(), absent);
    }
    write_json(folder_ / kDescriptionFile, describe(state));
    for (const auto& [file, contents] : state.save_files) write_file(folder_ / file, contents);
    for (const auto& [timestamp, record] : early_records_) metrics_.write(record, timestamp);
    has_started_ = true;
  }

  std::shared_ptr<FolderLock> lock_;
  JsonLinesLogger metrics_;
  std::vector<InMemoryLogger::Record> early_records_;  // from evaluations before any training
  bool has_started_ = false;
  bool is_resumed_ = false;
  bool appends_to_log_ = false;  // a resumed fit may have only an evaluation left
};

}  // namespace

void save_run_weights(const State& state, const std::string& path, Metadata metadata) {
  require_finite_weights(state);
  metadata.merge(nn::surgery_metadata(state.model.module));
  record_learned(state, metadata);
  request_checksum(metadata);
  metadata["format"] = "pt";
  NamedTensors weights = evaluated_weights(state);
  leave_out_base(state, weights, metadata);
  save_safetensors(path, weights, metadata);
}

Handle<Checkpointer> claim_run_folder(const TrainerOptions& options) {
  if (options.parallel.world.rank() > 0) return FolderCheckpointer(options.save_folder);
  return RunFolder(options);
}

SavedRun read_run_folder(const std::string& path, const std::string& other_weights) {
  const fs::path description = fs::path(path) / kDescriptionFile;
  if (!is_present(description))
    fail<FileError>("'{}' is not a run folder: it has no {}. Give the save_folder of a run.", path,
                    kDescriptionFile);
  SavedRun run;
  try {
    const Json json = try_parse_json(read_file(description));
    if (const int version = json.at("format_version").get<int>(); version > kRunFormatVersion) {
      fail<FileError>(
          "'{}' has format version {}, and this Stretto reads up to {}. Use a later release.", path,
          version, kRunFormatVersion);
    }
    run.input_shape = Shape(json.at("input_shape").get<std::vector<int64_t>>());
    run.class_names = json.at("class_names").get<std::vector<std::string>>();
  } catch (const Json::exception& error) {
    fail<FileError>("'{}' is damaged: {}", description.string(), error.what());
  }
  const fs::path replaced = fs::path(path) / kReplacedFolder;
  if (other_weights.empty() && !is_present(fs::path(path) / kWeightsFile))
    fail<FileError>(
        "'{}' has no {}: its run didn't finish. Train it again with autoresume=true.{}", path,
        kWeightsFile,
        is_present(replaced) ? formatted(" The run before it is in '{}'.", replaced.string()) : "");
  run.weights = weights_to_evaluate(other_weights.empty() ? path : other_weights, run.metadata);
  return run;
}

}  // namespace stretto::detail
