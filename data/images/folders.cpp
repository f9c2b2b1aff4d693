#include "data/images/folders.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <mutex>

#include "base/format.h"
#include "stretto/tensor/scope.h"

namespace stretto::detail {
namespace {

namespace fs = std::filesystem;

std::pair<FileKind, std::size_t> ending_of(std::string path) {
  for (char& letter : path)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  for (const std::string_view ending :
       {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".nii", ".nii.gz"}) {
    if (path.ends_with(ending))
      return {ending.starts_with(".nii") ? FileKind::volume : FileKind::image, ending.size()};
  }
  return {FileKind::other, 0};
}

// Calls `visit(name, is a folder)`.
template <class Visit>
void for_each_entry(const fs::path& folder, Visit visit) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    std::error_code broken_link;
    if (!name.starts_with('.') && name != "__MACOSX") visit(name, entry.is_directory(broken_link));
  }
  if (error) fail<FileError>("cannot read the folder '{}': {}.", folder.string(), error.message());
}

// `above` holds the folders on the way down, so that a link back to one ends there.
void collect(const fs::path& root, const std::string& prefix, std::vector<fs::path> above,
             std::vector<std::string>& files) {
  std::error_code unreadable;
  const fs::path here = fs::canonical(root / prefix, unreadable);
  if (std::find(above.begin(), above.end(), here) != above.end()) return;
  above.push_back(here);
  for_each_entry(root / prefix, [&](const std::string& name, bool is_folder) {
    if (is_folder) collect(root, prefix + name + "/", above, files);
    else files.push_back(prefix + name);
  });
}

int workers_for(const data::FolderOptions& options) {
  return options.workers > 0 ? options.workers : scope().threads;
}

}  // namespace

FileKind kind_of(const std::string& path) { return ending_of(path).first; }

std::string stem_of(const std::string& path) {
  return path.substr(0, path.size() - ending_of(path).second);
}

std::vector<std::string> subfolders(const fs::path& folder) {
  std::vector<std::string> names;
  for_each_entry(folder, [&](const std::string& name, bool is_folder) {
    if (is_folder) names.push_back(name);
  });
  std::sort(names.begin(), names.end());
  return names;
}

std::vector<std::string> files_below(const fs::path& folder) {
  std::vector<std::string> files;
  collect(folder, "", {}, files);
  std::sort(files.begin(), files.end());
  return files;
}

std::vector<bool> in_split(const std::vector<std::string>& names, data::Split split,
                           const data::FolderOptions& options) {
  const double eval_fraction =
      options.folds > 0 ? 1 / static_cast<double>(options.folds) : options.eval_fraction;
  const int64_t count = std::ssize(names);
  std::vector<bool> marks(count, eval_fraction == 0 || split == data::Split::train);
  if (eval_fraction == 0 || count < 2) return marks;
  std::vector<std::pair<std::uint64_t, int64_t>> order;
  for (int64_t i = 0; i < count; ++i) order.emplace_back(mix_key(0, names[i]), i);
  std::sort(order.begin(), order.end());
  const int64_t held =
      std::clamp<int64_t>(std::llround(eval_fraction * static_cast<double>(count)), 1, count - 1);
  for (int64_t place = 0; place < count; ++place) {
    if (options.folds > 0 ? place % options.folds == options.fold : place < held)
      marks[order[place].second].flip();
  }
  return marks;
}

// Plain threads, since a second OpenMP team would spin beside the one that trains.
void on_workers(int64_t count, int workers, const std::function<void(int64_t)>& work) {
  const Scope settings{.grad_enabled = false,
                       .backend = scope().backend,
                       .isa = scope().isa,
                       .threads = 1,
                       .allocator = scope().allocator};
  std::atomic<int64_t> next = 0;
  std::mutex mutex;
  std::map<int64_t, std::exception_ptr> errors;
  const auto run = [&] {
    const Override own(scope(), settings);
    for (int64_t i = 0; (i = next++) < count;) {
      try {
        work(i);
      } catch (...) {
        const std::lock_guard lock(mutex);
        errors[i] = std::current_exception();
        next = count;
      }
    }
  };
  std::vector<std::future<void>> others;  // each waits for its thread when it goes
  while (std::ssize(others) + 1 < std::min<int64_t>(workers, count))
    others.push_back(std::async(std::launch::async | std::launch::deferred, run));
  run();
  others.clear();
  if (!errors.empty()) std::rethrow_exception(errors.begin()->second);
}

std::vector<bool> try_each(int64_t count, const data::FolderOptions& options,
                           const std::function<void(int64_t)>& attempt) {
  std::vector<std::string> complaints(count);
  on_workers(count, workers_for(options), [&](int64_t i) {
    try {
      attempt(i);
    } catch (const FileError& error) {
      if (!options.skip_bad)
        fail<FileError>("{} Set skip_bad to leave such files out.", error.what());
      complaints[i] = error.what();
    }
  });
  std::vector<bool> marks;
  for (const std::string& complaint : complaints) {
    marks.push_back(complaint.empty());
    if (!complaint.empty()) notify("Skipping: " + complaint);
  }
  const auto skipped = std::count(marks.begin(), marks.end(), false);
  if (skipped > 0) notify(formatted("Skipped {} of {} samples.", skipped, count));
  if (skipped > 0 && skipped == count)
    fail<FileError>("no sample is left. The first: {}", complaints[0]);
  return marks;
}

data::Dataset dataset_of(int64_t size, const data::FolderOptions& options, SampleReader read) {
  const auto read_batch = [read = std::move(read), workers = workers_for(options)](
                              const std::vector<int64_t>& indices, std::span<RandomStream> rng) {
    const int64_t count = std::ssize(indices);
    Tensor inputs;
    Tensor labels;
    std::mutex mutex;
    on_workers(count, workers, [&](int64_t i) {
      try {
        const auto [input, label] = read(indices[i], rng[i]);
        const std::lock_guard lock(mutex);
        if (!labels.defined()) {
          inputs = empty(input.unsqueeze(0).expand({count, -1, -1, -1}).shape(), input.dtype(),
                         MemoryFormat::channels_last);
          labels =
              empty(label.dim() == 0 ? Shape{count} : Shape{count, label.size(0), label.size(1)},
                    DType::i64);
        }
        inputs[i].copy_(input);
        labels[i].copy_(label);
      } catch (const FileError& error) {
        fail<FileError>("{} Set skip_bad to leave such files out.", error.what());
      }
    });
    return count == 0 ? Batch() : Batch{{"inputs", inputs}, {"labels", labels}};
  };
  return {size, read_batch, options.class_names};
}

}  // namespace stretto::detail

std::vector<std::string> stretto::data::find_images(const std::string& folder) {
  std::vector<std::string> paths;
  for (const std::string& name : detail::files_below(folder)) {
    if (detail::kind_of(name) == detail::FileKind::image)
      paths.push_back(std::filesystem::path(folder) / name);
  }
  return paths;
}
