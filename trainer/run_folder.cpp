#include <sys/file.h>
#include <sys/resource.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "build_config.h"
#include "kernels/format.h"
#include "stretto/tensor/safetensors.h"
#include "stretto/trainer/loggers.h"
#include "tensor/files.h"

namespace stretto {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr const char* kDescription = "run.json";
constexpr const char* kMetrics = "metrics.jsonl";
constexpr const char* kWeights = "model.safetensors";
constexpr const char* kSummary = "summary.json";  // written last, so it marks a finished run

bool is_present(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable);
}

std::string text_of(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json describe(const State& state) {
  const Shape shape = state.batch.contains("inputs") ? state.batch["inputs"].shape() : Shape{0};
  return {{"format_version", RunFolder::kFormatVersion},
          {"stretto_version", STRETTO_VERSION},
          {"input_shape", std::vector(shape.begin() + 1, shape.end())},
          {"class_names", state.train.dataset().class_names()}};
}

}  // namespace

class RunFolder::Writer {
 public:
  Writer(const std::string& path, RunFolderOptions options)
      : folder_(path), options_(std::move(options)) {
    std::error_code error;
    is_new_ = fs::create_directories(folder_, error);
    if (!error) lock_.reset(std::fopen(path.c_str(), "re"));
    if (!lock_)
      fail<WriteError>("cannot make the folder '{}': {}.", path,
                       error ? error.message() : "it can't be opened");
    if (flock(fileno(lock_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
      fail<ValueError>("another run is writing '{}'. Give this one its own save_folder.", path);
    if (!options_.overwrite) refuse_to_replace();
  }
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  ~Writer() {
    std::error_code not_empty;
    if (is_new_ && !metrics_) fs::remove(folder_, not_empty);
  }

  void log(const Scalars& record, const State& state) {
    const Timestamp& now = state.timestamp;
    Json line{{"batch", now.batch},
              {"epoch", now.epoch},
              {"train_s", now.train_seconds},
              {"wall_s", now.wall_seconds}};
    for (const auto& [name, value] : record) line[name] = value;
    if (!metrics_) start(state);
    metrics_->write(text_of(line, -1));
    metrics_->flush();
    summary_.update(line);
  }

  void finish(const State& state) {
    save_safetensors(folder_ / kWeights, state.model.module.state_dict(), {{"format", "pt"}});
    summary_["peak_rss_mb"] = peak_rss_mb();
    detail::write_file(folder_ / kSummary, text_of(summary_, 2));
  }

 private:
  // What an unfinished run left may go. A finished run's files, or a stranger's, may not.
  void refuse_to_replace() const {
    constexpr const char* kRemedy = "Choose another save_folder, or set save_overwrite to true.";
    if (is_present(folder_ / kSummary))
      fail<ValueError>("'{}' already holds a finished run. {}", folder_.string(), kRemedy);
    std::vector<std::string> names{kWeights};
    if (!is_present(folder_ / kDescription)) {
      names.emplace_back(kMetrics);
      for (const auto& [name, contents] : options_.files) names.push_back(name);
    }
    for (const std::string& name : names) {
      if (is_present(folder_ / name))
        fail<ValueError>("'{}' already holds a {}, which this run would replace. {}",
                         folder_.string(), name, kRemedy);
    }
  }

  void start(const State& state) {
    std::error_code absent;
    for (const char* name : {kSummary, kWeights}) fs::remove(folder_ / name, absent);
    detail::write_file(folder_ / kDescription, text_of(describe(state), 2));
    for (const auto& [name, contents] : options_.files)
      detail::write_file(folder_ / name, contents);
    metrics_ = std::make_unique<detail::OutputFile>(folder_ / kMetrics);
  }

  fs::path folder_;
  RunFolderOptions options_;
  bool is_new_ = false;
  detail::FileHandle lock_;
  std::unique_ptr<detail::OutputFile> metrics_;
  Json summary_ = Json::object();
};

RunFolder::RunFolder(const std::string& path, RunFolderOptions options)
    : writer_(std::make_shared<Writer>(path, std::move(options))) {}

void RunFolder::log(const Scalars& record, const State& state) { writer_->log(record, state); }
void RunFolder::finish(const State& state) { writer_->finish(state); }

SavedRun read_run_folder(const std::string& path) {
  const fs::path description = fs::path(path) / kDescription;
  if (!is_present(description))
    fail<FileError>("'{}' is not a run folder: it has no {}. Give the save_folder of a run.", path,
                    kDescription);
  SavedRun run;
  try {
    const Json json = Json::parse(detail::read_file(description));
    if (const int version = json.at("format_version").get<int>();
        version > RunFolder::kFormatVersion) {
      fail<FileError>(
          "'{}' has format version {}, and this Stretto reads up to {}. Use a later release.", path,
          version, RunFolder::kFormatVersion);
    }
    run.input_shape = Shape(json.at("input_shape").get<std::vector<int64_t>>());
    run.class_names = json.at("class_names").get<std::vector<std::string>>();
  } catch (const Json::exception& error) {
    fail<FileError>("'{}' is damaged: {}", description.string(), error.what());
  }
  if (!is_present(fs::path(path) / kWeights))
    fail<FileError>("'{}' has no {}: its run didn't finish. Train it again.", path, kWeights);
  run.weights = load_safetensors(fs::path(path) / kWeights);
  return run;
}

double peak_rss_mb() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

}  // namespace stretto
