#include <filesystem>

#include "base/files.h"
#include "base/format.h"
#include "stretto/tensor/factories.h"
#include "stretto/trainer/loggers.h"

namespace stretto {

namespace fs = std::filesystem;

struct FileLogger::Output : detail::OutputFile {
  using OutputFile::OutputFile;
};

void FileLogger::open() {
  if (output_) return;
  if (fs::path(path_).has_parent_path()) detail::make_folder(fs::path(path_).parent_path());
  // What lies beyond the length belongs to an earlier run, or to batches that will be done again.
  std::error_code absent;
  const auto size = static_cast<int64_t>(fs::file_size(path_, absent));
  length_ = absent ? 0 : std::min(length_, size);
  if (!absent) fs::resize_file(path_, length_, absent);
  output_ = std::make_shared<Output>(path_, length_ > 0);
}

void FileLogger::switch_to(std::string path) {
  path_ = std::move(path);
  output_.reset();
  length_ = 0;
}

bool FileLogger::is_empty() {
  open();
  return length_ == 0;
}

void FileLogger::append(const std::string& bytes) {
  open();
  output_->write(bytes);
  output_->flush();
  length_ += std::ssize(bytes);
}

NamedTensors FileLogger::state_dict() const {
  if (output_) output_->sync();  // a checkpoint must not outlive the log that leads up to it
  return {{"length", scalar_tensor(length_)}};
}

void FileLogger::load_state_dict(const NamedTensors& state) {
  length_ = std::max<int64_t>(state.at("length").item<int64_t>(), 0);
}

}  // namespace stretto
