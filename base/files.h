// File access whose every failure names the file and the cause.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace stretto::detail {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using FileHandle = std::unique_ptr<std::FILE, CloseFile>;

// Failures throw FileError.
class InputFile {
 public:
  explicit InputFile(std::string path);

  std::int64_t size() const { return size_; }
  // Lets a reader refuse a cut file before it allocates what the header promises.
  void require_size(std::int64_t bytes) const;
  void read(std::int64_t offset, void* to, std::int64_t bytes) const;
  // The whole file as memory, read as it is touched. Writes to that never reach the file.
  std::shared_ptr<void> map(bool writable) const;

 private:
  std::string path_;
  FileHandle file_;
  std::int64_t size_ = 0;
};

std::string read_file(const std::string& path);
// False too if it can't be told.
bool is_present(const std::string& path);
// Whether a name from elsewhere is safe as one part of a path.
bool is_plain_name(std::string_view name);

// Failures throw WriteError.
class OutputFile {
 public:
  explicit OutputFile(std::string path, bool append = false);

  void write(std::string_view bytes) const;
  // Hands what was written to the system, so that it outlives the process.
  void flush() const;
  // Waits until it is on the disk, so that it outlives a power cut too.
  void sync() const;

 private:
  std::string path_;
  FileHandle file_;
};

// Writes beside the target and then renames, so the target is always the old file or the new one.
class AtomicFile {
 public:
  static constexpr const char* kUnfinished = ".partial";

  explicit AtomicFile(const std::string& path)
      : path_(path), temporary_(path + kUnfinished), file_(temporary_) {}
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile() { std::remove(temporary_.c_str()); }

  void write(std::string_view bytes) const { file_.write(bytes); }
  void commit() const;

 private:
  std::string path_;
  std::string temporary_;
  OutputFile file_;
};

// Waits until no other process holds this file's lock. The system drops it however this one ends.
class FileLock {
 public:
  explicit FileLock(const std::string& path);

 private:
  FileHandle file_;
};

void write_file(const std::string& path, std::string_view bytes);
// Makes its parents too. Returns false if it was there already.
bool make_folder(const std::string& path);

}  // namespace stretto::detail
