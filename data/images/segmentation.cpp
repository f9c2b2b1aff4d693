#include <algorithm>
#include <atomic>
#include <set>

#include "base/format.h"
#include "data/images/folders.h"
#include "data/images/slice_file.h"
#include "data/images/voxel_grid.h"
#include "data/images/windows.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/volumes.h"
#include "stretto/tensor/scope.h"

namespace stretto::data {
namespace {

using detail::Case;
using detail::FileKind;
using detail::ImageWindow;
using detail::SliceFile;

bool is_scan(const Case& c) {
  return detail::kind_of(c.inputs.empty() ? c.mask : c.inputs[0]) == FileKind::volume;
}

void require_whole(const Case& c) {
  if (c.mask.empty()) fail<FileError>("'{}' has no mask.", c.inputs[0]);
  if (c.inputs.empty()) fail<FileError>("the mask '{}' has no scan beside it.", c.mask);
}

void require_known(const Case& c, int64_t largest_label, const FolderOptions& o) {
  if (!o.class_names.empty() && largest_label >= std::ssize(o.class_names))
    fail<FileError>(
        "the mask '{}' has the class {}, but there are only {} classes. If it means no label, make "
        "it the ignore_index.",
        c.mask, largest_label, o.class_names.size());
}

// Masks that were saved to be looked at have a few values far apart, such as 0, 127 and 255.
void refuse_grey_levels(const std::vector<Case>& cases, int64_t largest) {
  constexpr int64_t kLeastGap = 8;
  std::set<int64_t> values;
  for (const Case& c : cases) {
    if (kLeastGap * std::ssize(values) > largest || largest < 2 * kLeastGap) return;
    int64_t previous = -1;
    for (const int64_t value :
         (is_scan(c) ? round(read_nifti(c.mask)) : read_mask(c.mask)).to_vector<int64_t>()) {
      if (std::exchange(previous, value) != value) values.insert(value);
    }
  }
  std::vector<std::string> names;
  for (const int64_t value : values) names.push_back(std::to_string(value));
  if (kLeastGap * std::ssize(values) <= largest)
    fail<FileError>(
        "the masks have only the values {0}, which look like grey levels. To make each a class, "
        "set "
        "mask_values to [{0}]. If they are the classes' numbers, set num_classes.",
        join(names));
}

// Drops the bad cases if asked to, and returns which were kept. Classes without names get numbers.
std::vector<bool> survey(std::vector<Case>& cases, Split split, FolderOptions& o,
                         const std::function<int64_t(int64_t)>& largest_label_of) {
  std::vector<int64_t> largest(cases.size(), -1);
  std::vector<bool> kept = detail::try_each(std::ssize(cases), o, [&](int64_t i) {
    require_whole(cases[i]);
    const int64_t label = largest_label_of(i);
    require_known(cases[i], label, o);
    largest[i] = label;
  });
  const int64_t last = *std::max_element(largest.begin(), largest.end());
  if (last < 1 && (split == Split::train || o.class_names.empty()))
    fail<FileError>(
        "the masks, such as '{}', have no class but the first. If they are black and white, set "
        "mask_values to [0, 255].",
        cases[0].mask);
  detail::keep_marked(cases, kept);
  if (o.class_names.empty()) refuse_grey_levels(cases, last);
  for (int64_t label = std::ssize(o.class_names); label <= last; ++label)
    o.class_names.push_back(std::to_string(label));
  return kept;
}

void require_same_size(const Case& c, Size2d image, const Tensor& labels) {
  if (image != Size2d(labels.size(0), labels.size(1)))
    fail<FileError>("the mask '{}' is {} by {}, but its image is {} by {}.", c.mask, labels.size(1),
                    labels.size(0), image.width, image.height);
}

Dataset of_photos(std::vector<Case> cases, Split split, FolderOptions o, const MaskOptions& masks) {
  const auto read_labels = [masks, is_binary = o.class_names.size() == 2](const Case& c) {
    const Tensor labels = detail::labels_of(read_mask(c.mask), c.mask, masks);
    return is_binary ? where(labels == 255, 1, labels) : labels;
  };
  o.preprocessing.crop_fraction.reset();
  std::atomic<bool> has_seen_a_class = false;
  survey(cases, split, o, [&](int64_t i) -> int64_t {
    // The rest are checked as they are loaded.
    if (!o.skip_bad && !o.class_names.empty() && has_seen_a_class) return 0;
    const Tensor labels = read_labels(cases[i]);
    if (o.skip_bad) {
      const detail::Image image = detail::decode_image(cases[i].inputs[0]);
      require_same_size(cases[i], {image.height, image.width}, labels);
    }
    const auto largest = labels.max().item<int64_t>();
    if (largest > 0) has_seen_a_class = true;
    return largest;
  });
  const auto list = std::make_shared<const std::vector<Case>>(std::move(cases));
  const auto read = [=](int64_t index, RandomStream& rng) {
    const Case& c = (*list)[index];
    const Tensor labels = read_labels(c);
    require_known(c, labels.max().item<int64_t>(), o);
    ImageWindow window{};
    detail::Image image = detail::load_window(c.inputs[0], o.preprocessing, [&](Size2d size) {
      require_same_size(c, size, labels);
      return window = o.augment ? detail::random_zoom(size, size, *o.augment, rng)
                                : detail::evaluation_window(size, o.preprocessing);
    });
    if (o.augment) detail::jitter_colors(image, o.augment->color_jitter, rng);
    return std::pair(detail::tensor_of(image),
                     detail::cut_out_labels(labels, window, o.preprocessing.size));
  };
  return detail::dataset_of(std::ssize(*list), o, read).map(normalize(o.preprocessing.normalize));
}

Dataset of_scans(std::vector<Case> cases, Split split, FolderOptions o, const MaskOptions& masks) {
  std::vector<SliceFile> files(cases.size());
  std::map<std::size_t, int64_t> scans_by_files;
  for (const Case& c : cases) ++scans_by_files[c.inputs.size()];
  const std::size_t usual =
      std::max_element(scans_by_files.begin(), scans_by_files.end(),
                       [](const auto& a, const auto& b) {
                         return std::tie(a.second, a.first) < std::tie(b.second, b.first);
                       })
          ->first;
  std::atomic<int64_t> unplaced = 0;
  const auto unpack = [&](int64_t i) {
    if (cases[i].inputs.size() != usual)
      fail<FileError>("the scan '{}' has {} volume(s), but most have {}.", cases[i].name,
                      cases[i].inputs.size(), usual);
    if (!detail::require_same_grid(cases[i].inputs[0], cases[i].mask)) ++unplaced;
    return (files[i] = SliceFile(cases[i], masks)).header.largest_label;
  };
  detail::keep_marked(files, survey(cases, split, o, unpack));
  if (unplaced > 0 && split == Split::train)
    notify(
        formatted("{} mask(s) don't say where they lie in space. They are taken voxel for voxel.",
                  unplaced.load()));
  Size2d size = o.preprocessing.size;
  std::vector<int64_t> ends;
  for (const SliceFile& file : files) {
    if (file.header.channels != files[0].header.channels)
      fail<FileError>("the scan '{}' has {} channel(s), but '{}' has {}.", cases[ends.size()].name,
                      file.header.channels, cases[0].name, files[0].header.channels);
    ends.push_back((ends.empty() ? 0 : ends.back()) + file.header.slices);
    if (split == Split::test)
      size = {std::max(size.height, file.header.height), std::max(size.width, file.header.width)};
  }
  const auto read = [=](int64_t index, RandomStream& rng) {
    const auto scan = std::upper_bound(ends.begin(), ends.end(), index) - ends.begin();
    auto [slice, labels] = files[scan].read(index - (scan == 0 ? 0 : ends[scan - 1]));
    const Size2d whole(labels.size(0), labels.size(1));
    const ImageWindow window = o.augment ? detail::random_zoom(whole, size, *o.augment, rng)
                                         : detail::unscaled_window(whole, size);
    if (o.augment) slice.mul_(1 + o.augment->color_jitter * (2 * rng.uniform() - 1));
    return std::pair(detail::cut_out(slice, window, size, Interpolation::bilinear),
                     detail::cut_out_labels(labels, window, size));
  };
  return detail::dataset_of(ends.back(), o, read);
}

}  // namespace

Dataset segmentation(const std::string& folder, Split split, const FolderOptions& options,
                     const MaskOptions& masks) {
  detail::check(options);
  FolderOptions o = options;
  if (split == Split::test) o.augment.reset();
  if (const std::size_t count = masks.values.size(); count > 0) {
    if (masks.reduce_zero_label || count < 2 ||
        std::set(masks.values.begin(), masks.values.end()).size() < count ||
        (!o.class_names.empty() && o.class_names.size() != count))
      fail<ValueError>(
          "mask_values needs a different value for each class, and no reduce_zero_label.");
    while (o.class_names.size() < count)
      o.class_names.push_back(std::to_string(masks.values[o.class_names.size()]));
  }
  if (o.folds > 0) fail<ValueError>("segmentation has no folds. Use eval_fraction.");
  std::vector<Case> cases = detail::find_cases(folder, split, o.eval_fraction);
  if (cases.empty()) return {};
  if (is_scan(cases[0])) return of_scans(std::move(cases), split, o, masks);
  return of_photos(std::move(cases), split, o, masks);
}

}  // namespace stretto::data
