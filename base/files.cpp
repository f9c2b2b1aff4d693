#include "base/files.h"

#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "base/format.h"

namespace stretto::detail {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

void check_written(bool succeeded, const std::string& path) {
  if (!succeeded) fail<WriteError>("cannot write '{}': {}.", path, last_error());
}

// On 32 bits, a file's size may not fit a size_t.
std::size_t whole_size(std::int64_t bytes, const std::string& path) {
  if (bytes > PTRDIFF_MAX)
    fail<FileError>("'{}' has {} bytes, more than this system can address.", path, bytes);
  return static_cast<std::size_t>(bytes);
}

}  // namespace

InputFile::InputFile(std::string path)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rbe")) {
  struct stat status{};
  if (!file_ || fstat(fileno(file_.get()), &status) != 0)
    fail<FileError>("cannot read '{}': {}. Check the path.", path_, last_error());
  if (!S_ISREG(status.st_mode)) fail<FileError>("cannot read '{}': it is not a plain file.", path_);
  size_ = status.st_size;
}

void InputFile::require_size(std::int64_t bytes) const {
  if (size_ < bytes)
    fail<FileError>(
        "'{}' is cut short: it has {} bytes and needs at least {}. Copy or download it again.",
        path_, size_, bytes);
}

void InputFile::read(std::int64_t offset, void* to, std::int64_t bytes) const {
  require_size(offset + bytes);
  for (std::int64_t done = 0; done < bytes;) {
    const ssize_t count =
        pread(fileno(file_.get()), static_cast<char*>(to) + done, bytes - done, offset + done);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0)
      fail<FileError>("cannot read '{}': {}.", path_,
                      count == 0 ? "it shrank while being read" : last_error());
    done += count;
  }
}

std::shared_ptr<void> InputFile::map(bool writable) const {
  void* memory =
      mmap(nullptr, whole_size(size_, path_), writable ? PROT_READ | PROT_WRITE : PROT_READ,
           MAP_PRIVATE, fileno(file_.get()), 0);
  if (memory == MAP_FAILED) fail<FileError>("cannot map '{}': {}.", path_, last_error());
  return {memory, [bytes = size_](void* start) { munmap(start, bytes); }};
}

std::string read_file(const std::string& path) {
  const InputFile file(path);
  std::string bytes(whole_size(file.size(), path), '\0');
  file.read(0, bytes.data(), file.size());
  return bytes;
}

bool is_present(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool is_plain_name(std::string_view name) {
  const auto is_plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
           c == '_' || c == '.';
  };
  return !name.empty() && name[0] != '.' && std::all_of(name.begin(), name.end(), is_plain);
}

OutputFile::OutputFile(std::string path, bool append)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), append ? "abe" : "wbe")) {
  check_written(file_ != nullptr, path_);
}

void OutputFile::write(std::string_view bytes) const {
  check_written(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file_.get()) == 1,
                path_);
}

void OutputFile::flush() const { check_written(std::fflush(file_.get()) == 0, path_); }

void OutputFile::sync() const {
  flush();
  check_written(fsync(fileno(file_.get())) == 0, path_);
}

void AtomicFile::commit() const {
  file_.sync();
  check_written(std::rename(temporary_.c_str(), path_.c_str()) == 0, path_);
  // The new name is on the disk only once its folder is. Not every file system can be asked.
  const std::string parent = std::filesystem::path(path_).parent_path() / ".";
  if (const FileHandle folder{std::fopen(parent.c_str(), "re")}) fsync(fileno(folder.get()));
}

FileLock::FileLock(const std::string& path) : file_(std::fopen(path.c_str(), "ae")) {
  check_written(file_ != nullptr, path);
  while (flock(fileno(file_.get()), LOCK_EX) != 0 && errno == EINTR) {
  }
}

void write_file(const std::string& path, std::string_view bytes) {
  const AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

bool make_folder(const std::string& path) {
  std::error_code error;
  const bool is_new = std::filesystem::create_directories(path, error);
  if (error) fail<WriteError>("cannot make the folder '{}': {}.", path, error.message());
  return is_new;
}

}  // namespace stretto::detail
