// The data sets of images that a recipe can name.
#include <cmath>
#include <filesystem>

#include "data/images/folders.h"
#include "recipes/data_digest.h"
#include "recipes/entries/entries.h"
#include "recipes/entries/hold_out_keys.h"
#include "stretto/data/image_folders.h"

namespace stretto::recipe {
namespace {

using data::PublicSet;
using data::Split;

struct NormalizeKeys : data::Normalization {};

void fields(NormalizeKeys& o, Fields& list) {
  list.add("mean", o.mean, "each channel's mean, from 0 to 1").required();
  list.add("std", o.stddev, "each channel's standard deviation").required();
}

// Both of these are true, false or a map.
struct ImageKeys {
  Setting normalize = to_setting(true);
  Setting augment = to_setting(false);

  void add_to(Fields& list, const char* augment_help) {
    list.add("normalize", normalize,
             "true for the usual values or the pretrained model's, false to scale to [0, 1], or "
             "{mean: [..], std: [..]}");
    list.add("augment", augment, augment_help);
  }
  data::Normalization normalization(const data::Normalization& usual) const {
    if (normalize.is_map()) return read_fields<NormalizeKeys>(normalize);
    return normalize.boolean() ? usual : data::Normalization();
  }
};

// MNIST and CIFAR-10.
struct SmallSetKeys : ImageKeys {
  PublicSet kind = PublicSet::mnist;
  Setting path, eval;
  double eval_fraction = 0;
  Setting download = to_setting(false);

  bool is_cifar() const { return kind == PublicSet::cifar10; }
  data::Normalization usual() const {
    return is_cifar() ? data::cifar10_normalization() : data::mnist_normalization();
  }
};

void fields(SmallSetKeys& o, Fields& list) {
  list.add("path", o.path,
           o.is_cifar() ? "the folder that holds data_batch_*.bin and test_batch.bin"
                        : "the folder that holds the four IDX files")
      .required()
      .path();
  list.add("eval", o.eval, "where to read the test split, if not from path").path();
  list.add("eval_fraction", o.eval_fraction,
           "or the share at the training data's end to evaluate on instead")
      .at_least(0)
      .below(1);
  o.add_to(list, o.is_cifar() ? "true for flips and shifts of 4 pixels, or {flip: true or "
                                "alternate, shift: PIXELS, reflect: true}"
                              : "true for shifts of 2 pixels, or {flip: true or alternate, shift: "
                                "PIXELS, reflect: true}");
  list.add("download", o.download, "whether to fetch what path lacks; or a mirror's address");
  if (!o.is_cifar())
    list.add("kind", o.kind, "which to download: digits or fashion",
             {{"digits", PublicSet::mnist}, {"fashion", PublicSet::fashion_mnist}})
        .may_be_null();
}

// `flip` is true, false or alternate.
template <class Options>
Options with_flip(Options options, const Setting& flip) {
  options.alternates = flip.text == "alternate";
  try {
    if (!flip.is_null()) options.flip = options.alternates || flip.boolean();
  } catch (const ValueError&) {
    flip.refuse("true, false or alternate");
  }
  return options;
}

struct ShiftKeys {
  Setting flip;
  data::ImageOptions rest;
};

void fields(ShiftKeys& o, Fields& list) {
  list.add("flip", o.flip);
  list.add("shift", o.rest.shift).at_least(0);
  list.add("reflect", o.rest.reflects);
}

data::ImageOptions small_set_options(const SmallSetKeys& o, Split split) {
  data::ImageOptions options;
  if (o.augment.is_map()) {
    const auto keys = read_fields<ShiftKeys>(o.augment);
    options = with_flip(keys.rest, keys.flip);
  } else if (o.augment.boolean()) {
    options = {.flip = o.is_cifar(), .shift = o.is_cifar() ? 4 : 2};
  }
  if (split == Split::test) options = {};
  options.normalize = o.normalization(o.usual());
  return options;
}

data::Dataset read_small_set(const SmallSetKeys& o, Split split,
                             const data::ImageOptions& options) {
  const bool has_own_path = split == Split::test && !o.eval.is_null();
  const Setting& path = has_own_path ? o.eval : o.path;
  if (std::error_code unreadable; split == Split::test && !has_own_path &&
                                  std::filesystem::is_regular_file(path.string(), unreadable))
    path.refuse("a folder, unless data.eval names the test data");
  const bool has_mirror = o.download.text.starts_with("http");
  if (!has_own_path && (has_mirror || o.download.boolean()))
    data::download(o.kind, o.path.string(), has_mirror ? o.download.text : "");
  return path.naming_errors(
      [&] { return (o.is_cifar() ? data::cifar10 : data::mnist)(path.string(), split, options); });
}

DataSource small_set_source(const SmallSetKeys& o, const ModelContext& /*known*/) {
  const auto read = [o](Split split) {
    const data::ImageOptions options = small_set_options(o, split);
    if (o.eval_fraction == 0 || !o.eval.is_null()) return read_small_set(o, split, options);
    const data::Dataset all = read_small_set(o, Split::train, options);
    const int64_t cut =
        all.size() - std::llround(o.eval_fraction * static_cast<double>(all.size()));
    return split == Split::train ? all.subset(0, cut) : all.subset(cut, all.size());
  };
  const auto is_for_training = [](const std::string& name) {
    return name.find('/') == std::string::npos &&
           (name.starts_with("data_batch") || name.starts_with("train"));
  };
  return {.read = read,
          .digest = [=] { return digest_of_folder(o.path.text, is_for_training); },
          .holds_out = o.eval_fraction > 0 && o.eval.is_null()};
}

void add_small_set(Catalogue& catalogue, const char* name, const char* summary, PublicSet kind) {
  const SmallSetKeys defaults{.kind = kind};
  const auto read_alike = [defaults](const Setting& recipe, const ModelContext& context, Run& run) {
    const SmallSetKeys o = read_fields(recipe["data"], defaults, /*ignores_others=*/true);
    const bool is_grey = context.image_channels() == 1;
    run.images = {{context.input_shape[1], context.input_shape[2]},
                  1,
                  Interpolation::bilinear,
                  o.normalization(o.usual()),
                  is_grey};
  };
  catalogue.add_data(name, summary, {.prepare_prediction = read_alike}, small_set_source, defaults);
}

// Folders of images, with a class for each or with masks.
struct FolderKeys : ImageKeys {
  bool has_masks = false;
  Setting train, eval, image_size, eval_image_size, interpolation;
  data::FolderOptions folder{.eval_fraction = 0.2};
  std::optional<double> crop_fraction;
  std::optional<bool> stretch;
  std::optional<int64_t> num_classes;
  data::MaskOptions masks;
};

void fields(FolderKeys& o, Fields& list) {
  list.add("train", o.train,
           o.has_masks ? "a folder with images/ and labels/, or in ADE20K's, BraTS's or the "
                         "Decathlon's layout"
                       : "the folder that holds the classes' folders")
      .required()
      .path();
  list.add("eval", o.eval,
           "a folder to evaluate on; without it, some of train's files are held out")
      .path();
  list.add("eval_fraction", o.folder.eval_fraction, "the share to hold out").may_be_null();
  list.add("image_size", o.image_size,
           "a side, or [height, width]; 224 or the pretrained model's by default");
  list.add("eval_image_size", o.eval_image_size,
           "the same for evaluation and prediction; image_size by default");
  list.add("interpolation", o.interpolation,
           "bilinear or bicubic; by default the former, or the pretrained model's");
  o.add_to(list,
           o.has_masks
               ? "true for {scale: [0.5, 2], flip: true, color_jitter: 0}, where scale is the zoom"
               : "true for {scale: [0.08, 1], flip: true, color_jitter: 0}, where scale is a "
                 "crop's share of the area");
  list.add("skip_bad", o.folder.skip_bad,
           "whether to try every file first, and leave out the bad ones");
  list.add("workers", o.folder.workers, "threads that decode; by default as many as compute")
      .at_least(1)
      .null_is(0);
  if (!o.has_masks) {
    add_fold_keys(o.folder.folds, o.folder.fold, list);
    list.add("crop_fraction", o.crop_fraction,
             "the share of the shorter side that evaluation keeps; 0.875 or the pretrained model's "
             "by default");
    list.add("stretch", o.stretch,
             "whether evaluation stretches the whole image instead; by default as the pretrained "
             "model does");
    return;
  }
  list.add("num_classes", o.num_classes, "by default, all the masks are read to count them")
      .within(2, 32767);
  list.add("class_names", o.folder.class_names, "by default their numbers");
  list.add("mask_values", o.masks.values,
           "each class's value in the masks, such as [0, 127, 255]; by default its number")
      .within(-32768, 65535);
  list.add("ignore_index", o.masks.ignore_index, "the value of pixels that have no label")
      .at_least(-32768);
  list.add("reduce_zero_label", o.masks.reduce_zero_label,
           "whether 0 is ignored too, and the classes start at 1");
  list.add("cache", o.masks.cache,
           "where volumes' slices go; $STRETTO_CACHE or ~/.cache/stretto by default")
      .path();
}

data::ImagePreprocessing folder_preprocessing(const FolderKeys& o, Split split) {
  data::ImagePreprocessing result{.normalize = o.normalization(data::imagenet_normalization())};
  const Setting& size =
      split == Split::test && !o.eval_image_size.is_null() ? o.eval_image_size : o.image_size;
  if (!size.is_null()) {
    const std::vector<Setting> sides = size.list();
    if (sides.empty() || sides.size() > 2) size.refuse("a side, or [height, width]");
    result.size = {sides.front().integer(1), sides.back().integer(1)};
  }
  if (o.interpolation.text == "bicubic") result.interpolation = Interpolation::bicubic;
  else if (!o.interpolation.is_null() && o.interpolation.text != "bilinear")
    o.interpolation.refuse("one of bilinear, bicubic");
  if (o.has_masks || o.crop_fraction) result.crop_fraction = o.crop_fraction;
  if (o.stretch == true && o.crop_fraction)
    fail<ValueError>("data.crop_fraction must be left out with stretch.");
  if (o.stretch == true) result.crop_fraction.reset();
  return result;
}

struct AugmentKeys {
  std::vector<double> scale;
  data::Augmentation rest;
  Setting flip;
};

void fields(AugmentKeys& o, Fields& list) {
  list.add("scale", o.scale);
  list.add("flip", o.flip);
  list.add("color_jitter", o.rest.color_jitter);
}

std::optional<data::Augmentation> augmentation_of(const FolderKeys& keys) {
  AugmentKeys o{keys.has_masks ? std::vector{0.5, 2.0} : std::vector{0.08, 1.0}};
  if (keys.augment.is_map()) o = read_fields(keys.augment, o);
  else if (!keys.augment.boolean()) return std::nullopt;
  if (o.scale.empty() || o.scale.size() > 2)
    keys.augment["scale"].refuse("a number, or [least, most]");
  return with_flip(
      data::Augmentation{o.scale.front(), o.scale.back(), o.rest.flip, o.rest.color_jitter},
      o.flip);
}

DataSource folder_source(FolderKeys o, const ModelContext& known) {
  std::vector<std::string>& classes = o.folder.class_names;
  if (o.num_classes && !classes.empty() && o.num_classes != std::ssize(classes))
    fail<ValueError>("data.num_classes must be the number of class_names, {}; got {}.",
                     classes.size(), *o.num_classes);
  while (std::ssize(classes) < o.num_classes) classes.push_back(std::to_string(classes.size()));
  if (!known.class_names.empty()) classes = known.class_names;
  check_folds(o.folder.folds, o.folder.fold, o.eval);
  if (!o.eval.is_null()) o.folder.eval_fraction = 0;
  const bool holds_out = o.folder.eval_fraction > 0 || o.folder.folds > 0;
  o.folder.workers = std::min(o.folder.workers, 1024);
  o.folder.augment = augmentation_of(o);
  const auto paths = std::make_shared<std::vector<std::string>>();  // of the test split
  const auto read = [o, paths, holds_out](Split split) mutable {
    paths->clear();
    const bool has_own_path = split == Split::test && !o.eval.is_null();
    if (split == Split::test && !has_own_path && !holds_out) return data::Dataset();
    o.folder.preprocessing = folder_preprocessing(o, split);
    const Setting& path = has_own_path ? o.eval : o.train;
    data::Dataset dataset = path.naming_errors([&] {
      return o.has_masks ? data::segmentation(path.string(), split, o.folder, o.masks)
                         : detail::image_folder(path.string(), split, o.folder,
                                                split == Split::test ? paths.get() : nullptr);
    });
    // The training split is read first, and decides the classes.
    if (split == Split::train) o.folder.class_names = dataset.class_names();
    return dataset;
  };
  const auto is_picture = [](const std::string& name) {
    return detail::kind_of(name) != detail::FileKind::other;
  };
  return {.read = read,
          .has_any_size = true,
          .digest = [=] { return digest_of_folder(o.train.text, is_picture); },
          .holds_out = holds_out,
          .describe = describe_by([paths](int64_t sample) { return paths->at(sample); })};
}

void add_folder_set(Catalogue& catalogue, const char* name, const char* summary,
                    Task::Target target) {
  const FolderKeys defaults{.has_masks = target == Task::Target::pixel};
  const auto read_alike = [defaults](const Setting& recipe, const ModelContext& /*context*/,
                                     Run& run) {
    const FolderKeys o = read_fields(recipe["data"], defaults, /*ignores_others=*/true);
    run.images = folder_preprocessing(o, Split::test);
    run.first_mask_value = o.masks.reduce_zero_label ? 1 : 0;
    run.mask_values = o.masks.values;
  };
  catalogue.add_data(name, summary, {.target = target, .prepare_prediction = read_alike},
                     folder_source, defaults);
}

}  // namespace

void add_image_data(Catalogue& c) {
  add_small_set(c, "mnist", "MNIST or Fashion-MNIST, as IDX files, gzipped or not",
                PublicSet::mnist);
  add_small_set(c, "cifar10", "CIFAR-10's binary version", PublicSet::cifar10);
  add_folder_set(c, "image_folder",
                 "JPEGs, PNGs and WebPs in a folder for each class, as ImageNet has them",
                 Task::Target::sample);
  add_folder_set(c, "segmentation", "images with masks, or the slices of NIfTI volumes",
                 Task::Target::pixel);
}

}  // namespace stretto::recipe
