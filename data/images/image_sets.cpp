#include "stretto/data/image_sets.h"

#include <algorithm>
#include <filesystem>

#include "kernels/format.h"
#include "stretto/autograd/ops.h"
#include "tensor/files.h"

namespace stretto::data {
namespace {

namespace fs = std::filesystem;

Dataset image_set(const Tensor& images, const Tensor& labels, std::vector<std::string> class_names,
                  const ImageOptions& options, const Normalization& usual) {
  Dataset dataset =
      from_tensors({{"inputs", images}, {"labels", labels.to(DType::i64)}}, std::move(class_names));
  if (options.flip) dataset = dataset.augment(random_flip());
  if (options.shift != 0) dataset = dataset.augment(random_shift(options.shift));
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
constexpr int64_t kCifarRecord = 1 + 3 * 32 * 32;  // a label, then a red, a green and a blue plane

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

int64_t count_records(const std::string& path) {
  const int64_t size = detail::InputFile(path).size();
  if (size == 0 || size % kCifarRecord != 0) {
    fail<FileError>(
        "'{}' is cut short or isn't CIFAR-10: its {} bytes are not a whole number of {}-byte "
        "records. Copy or download it again.",
        path, size, kCifarRecord);
  }
  return size / kCifarRecord;
}

// Reads a piece at a time, so that the file is never in memory beside its images.
void read_records(const std::string& path, const Tensor& images, const Tensor& labels) {
  constexpr int64_t kPiece = 256;
  const detail::InputFile file(path);
  for (int64_t first = 0; first < labels.numel(); first += kPiece) {
    const int64_t count = std::min(kPiece, labels.numel() - first);
    const Tensor records = empty({count, kCifarRecord}, DType::u8);
    file.read(first * kCifarRecord, records.data<std::uint8_t>(), records.numel());
    labels.narrow(0, first, count).copy_(records.select(1, 0));
    for (int64_t channel = 0; channel < 3; ++channel) {
      images.narrow(0, first, count)
          .select(1, channel)
          .copy_(records.slice(1, 1).view({count, 3, 32, 32}).select(1, channel));
    }
  }
  if (const auto [label, record] = max(labels, 0); label.item<int64_t>() >= kCifarClasses) {
    fail<FileError>("'{}' isn't CIFAR-10: record {} has label {}, and labels go from 0 to 9.", path,
                    record.item<int64_t>(), label.item<int64_t>());
  }
}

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
  return image_set(images.unsqueeze(1), labels, class_names, options, mnist_normalization());
}

Dataset cifar10(const std::string& path, Split split, const ImageOptions& options) {
  const std::vector<std::string> paths = cifar_paths(path, split);
  std::vector<int64_t> starts{0};
  for (const std::string& file : paths) starts.push_back(starts.back() + count_records(file));
  const Tensor images = empty({starts.back(), 3, 32, 32}, DType::u8, MemoryFormat::channels_last);
  const Tensor labels = empty({starts.back()}, DType::u8);
  for (std::size_t i = 0; i < paths.size(); ++i)
    read_records(paths[i], images.slice(0, starts[i], starts[i + 1]),
                 labels.slice(0, starts[i], starts[i + 1]));
  return image_set(
      images, labels,
      {"airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"},
      options, cifar10_normalization());
}

}  // namespace stretto::data
