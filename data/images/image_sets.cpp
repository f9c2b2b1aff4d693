#include "stretto/data/image_sets.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/files.h"
#include "base/format.h"
#include "stretto/autograd/ops.h"
#include "tensor/raw.h"

namespace stretto::data {
namespace {

namespace fs = std::filesystem;

Dataset transformed(Dataset dataset, const ImageOptions& options, const Normalization& usual) {
  if (options.flip)
    dataset = dataset.augment(options.alternates ? alternating_flip() : random_flip());
  if (options.shift != 0)
    dataset = dataset.augment((options.reflects ? reflected_shift : random_shift)(options.shift));
  return dataset.map(normalize(options.normalize.value_or(usual)));
}

// The names of a folder's entries, sorted.
std::vector<std::string> entries_of(const std::string& folder, const char* expected) {
  std::vector<std::string> names;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error))
    names.push_back(entry.path().filename());
  if (error)
    fail<FileError>("cannot read the folder '{}': {}. Set the path to the folder that holds {}.",
                    folder, error.message(), expected);
  std::sort(names.begin(), names.end());
  return names;
}

// Archives and browsers differ over the dash or dot before "idx", and over the ".gz".
std::string idx_path(const std::string& folder, Split split, const std::string& kind, int rank) {
  const std::string stem = (split == Split::train ? "train-" : "t10k-") + kind;
  const std::string usual = formatted("{}-idx{}-ubyte", stem, rank);
  const std::string dotted = formatted("{}.idx{}-ubyte", stem, rank);
  for (const std::string& name : entries_of(folder, usual.c_str())) {
    const bool matches =
        name == usual || name == dotted || name == usual + ".gz" || name == dotted + ".gz";
    if (const fs::path path = fs::path(folder) / name; matches && !fs::is_directory(path))
      return path;
  }
  fail<FileError>(
      "the folder '{}' has no {}, gzipped or not. Set the path to the folder that holds it.",
      folder, usual);
}

constexpr int64_t kCifarClasses = 10;
constexpr int64_t kCifarPlane = 1024;
constexpr int64_t kCifarRecord =
    1 + 3 * kCifarPlane;  // a label, then a red, a green and a blue plane

std::vector<std::string> cifar_paths(const std::string& path, Split split) {
  if (std::error_code unreadable; fs::is_regular_file(path, unreadable)) return {path};
  const char* expected = split == Split::train ? "data_batch_1.bin" : "test_batch.bin";
  std::vector<std::string> paths;
  for (const std::string& name : entries_of(path, expected)) {
    const bool matches = split == Split::train
                             ? name.starts_with("data_batch_") && name.ends_with(".bin")
                             : name == expected;
    if (matches) paths.push_back(fs::path(path) / name);
  }
  if (paths.empty())
    fail<FileError>(
        "the folder '{}' has no {}. Set the path to CIFAR-10's binary version "
        "(cifar-10-batches-bin), not its Python one.",
        path, expected);
  return paths;
}

// Records are read as they are needed, so the data set takes no memory.
class CifarRecords {
 public:
  explicit CifarRecords(const std::vector<std::string>& paths) {
    for (const std::string& path : paths) {
      const detail::InputFile& file = files_.emplace_back(path);
      if (file.size() == 0 || file.size() % kCifarRecord != 0) {
        fail<FileError>(
            "'{}' is cut short or isn't CIFAR-10: its {} bytes are not a whole number of {}-byte "
            "records. Copy or download it again.",
            path, file.size(), kCifarRecord);
      }
      ends_.push_back(size() + file.size() / kCifarRecord);
      check_labels(file, path);
    }
  }

  int64_t size() const { return ends_.empty() ? 0 : ends_.back(); }

  Batch read(const std::vector<int64_t>& indices) const {
    const Tensor images =
        empty({std::ssize(indices), 3, 32, 32}, DType::u8, MemoryFormat::channels_last);
    auto* to = array_of(images).as<std::uint8_t>();
    std::vector<int64_t> labels;
    std::array<std::uint8_t, kCifarRecord> record{};
    for (const int64_t index : indices) {
      const auto end = std::upper_bound(ends_.begin(), ends_.end(), index);
      const detail::InputFile& file = files_[end - ends_.begin()];
      file.read(file.size() - (*end - index) * kCifarRecord, record.data(), kCifarRecord);
      labels.push_back(record[0]);
      for (int64_t i = 1; i <= kCifarPlane; ++i, to += 3) {
        to[0] = record[i];
        to[1] = record[i + kCifarPlane];
        to[2] = record[i + 2 * kCifarPlane];
      }
    }
    return {{"inputs", images}, {"labels", tensor(labels)}};
  }

 private:
  static void check_labels(const detail::InputFile& file, const std::string& path) {
    for (int64_t record = 0; record < file.size() / kCifarRecord; ++record) {
      std::uint8_t label = 0;
      file.read(record * kCifarRecord, &label, 1);
      if (label >= kCifarClasses)
        fail<FileError>("'{}' isn't CIFAR-10: record {} has label {}, and labels go from 0 to 9.",
                        path, record, int{label});
    }
  }

  std::vector<detail::InputFile> files_;
  std::vector<int64_t> ends_;  // of each file's records
};

}  // namespace

Normalization mnist_normalization() { return {{0.1307}, {0.3081}}; }
Normalization cifar10_normalization() { return {{0.4914, 0.4822, 0.4465}, {0.247, 0.243, 0.261}}; }

Dataset mnist(const std::string& folder, Split split, const ImageOptions& options) {
  const std::string images_path = idx_path(folder, split, "images", 3);
  const std::string labels_path = idx_path(folder, split, "labels", 1);
  const Tensor images = read_idx(images_path);
  const Tensor labels = read_idx(labels_path);
  if (images.dim() != 3 || images.dtype() != DType::u8 || images.numel() == 0) {
    fail<FileError>("'{}' must hold images as bytes [count, height, width]; it holds {} {}.",
                    images_path, images.dtype(), images.shape());
  }
  if (labels.shape() != Shape{images.size(0)} || labels.dtype() != DType::u8) {
    fail<FileError>("'{}' must hold one byte for each of the {} images; it holds {} {}.",
                    labels_path, images.size(0), labels.dtype(), labels.shape());
  }
  std::vector<std::string> class_names(labels.max().item<int64_t>() + 1);
  for (std::size_t label = 0; label < class_names.size(); ++label)
    class_names[label] = std::to_string(label);
  return transformed(
      from_tensors({{"inputs", images.unsqueeze(1)}, {"labels", labels.to(DType::i64)}},
                   class_names),
      options, mnist_normalization());
}

Dataset cifar10(const std::string& path, Split split, const ImageOptions& options) {
  const auto records = std::make_shared<const CifarRecords>(cifar_paths(path, split));
  const Dataset dataset(
      records->size(),
      [records](const std::vector<int64_t>& indices) { return records->read(indices); },
      {"airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"});
  return transformed(dataset, options, cifar10_normalization());
}

}  // namespace stretto::data
