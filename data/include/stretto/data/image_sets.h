// Data sets of small images. They become f32 a batch at a time. MNIST's bytes are held in memory,
// and CIFAR-10's are read as they are needed.
#pragma once

#include "stretto/data/transforms.h"

namespace stretto::data {

/// Which part of a data set to read.
enum class Split : std::uint8_t { train, test };

/// How small images are normalised and augmented.
struct ImageOptions {
  /// By default the usual values for the data set; `Normalization{}` only scales to [0, 1].
  std::optional<Normalization> normalize;
  bool flip = false;        ///< Whether to apply `random_flip`.
  int64_t shift = 0;        ///< The distance for `random_shift`.
  bool alternates = false;  ///< Whether `flip` means `alternating_flip`.
  bool reflects = false;    ///< Whether `shift` means `reflected_shift`.
};

/// The usual statistics of each training set.
Normalization mnist_normalization();
Normalization cifar10_normalization();  ///< The same for CIFAR-10.

/// Reads an IDX file, gzipped or not. Its 8- and 16-bit signed integers become i32.
Tensor read_idx(const std::string& path);

/// MNIST, Fashion-MNIST or their like: a folder of IDX files under their usual names.
Dataset mnist(const std::string& folder, Split split, const ImageOptions& options = {});

/// CIFAR-10's binary version: every `data_batch_*.bin` of a folder, or its `test_batch.bin`.
/// `path` may also be one file of records.
Dataset cifar10(const std::string& path, Split split, const ImageOptions& options = {});

/// The data sets that `download` knows.
enum class PublicSet : std::uint8_t { cifar10, fashion_mnist, mnist };

/// Fetches the files that a folder lacks, and keeps each only if its MD5 is the published one.
/// `mirror` is the address of a folder to use instead of the authors' own.
void download(PublicSet set, const std::string& folder, const std::string& mirror = "");

}  // namespace stretto::data
