// Data sets that stay in their files. Only the list of names is held in memory.
#pragma once

#include "stretto/data/image_sets.h"
#include "stretto/data/images.h"

namespace stretto::data {

/// Random changes to the training split.
struct Augmentation {
  /// For classes, the range of a crop's share of the area. For masks, that of the zoom.
  double min_scale = 0.08;
  double max_scale = 1;
  bool flip = true;
  double color_jitter = 0;  ///< The most by which brightness, contrast and saturation change.
  bool alternates = false;  ///< Whether flips alternate between epochs, as in `alternating_flip`.
};

/// How a folder of images is read.
struct FolderOptions {
  ImagePreprocessing preprocessing;
  std::optional<Augmentation> augment;
  /// The share of the files that `Split::test` takes from `Split::train`. With 0, each has all.
  double eval_fraction = 0;
  /// The training data's, for data to evaluate on. By default they come from the files.
  std::vector<std::string> class_names;
  /// Whether to try every file first, and leave out the bad ones, with a warning to `scope().log`.
  bool skip_bad = false;
  int workers = 0;  ///< Threads that decode a batch; `scope().threads` by default.
  /// For cross-validation: if positive, the test split is this fold of so many, counted from 0.
  int64_t folds = 0;
  int64_t fold = 0;
};

/// ImageNet's layout: a folder for each class, with its images anywhere below. The classes are
/// numbered in the order of their names.
Dataset image_folder(const std::string& folder, Split split, const FolderOptions& options = {});

/// How masks' values become classes.
struct MaskOptions {
  int64_t ignore_index = 255;      ///< Pixels of this value get the label -100.
  bool reduce_zero_label = false;  ///< Whether 0 is ignored too, and the classes start at 1.
  std::string cache;  ///< For volumes' slices; $STRETTO_CACHE or ~/.cache/stretto by default.
  /// The value of each class, such as 0, 127 and 255, unless the values are the classes' numbers.
  std::vector<int64_t> values;
};

/// Images with "labels" [height, width], or the slices of volumes. docs/vision.md has the layouts.
/// An image is stretched to the size. A slice keeps its scale: it is padded, or for training cut.
Dataset segmentation(const std::string& folder, Split split, const FolderOptions& options = {},
                     const MaskOptions& masks = {});

/// Every JPEG, PNG and WebP below a folder that isn't hidden, sorted.
std::vector<std::string> find_images(const std::string& folder);

}  // namespace stretto::data
