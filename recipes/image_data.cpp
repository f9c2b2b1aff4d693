// The data sets of images that a recipe can name.
#include <cmath>
#include <filesystem>

#include "recipes/catalogue.h"
#include "stretto/data/image_folders.h"

namespace stretto::recipe {
namespace {

using data::ImageOptions;
using data::Split;

constexpr Key kNormalize{"normalize", "true",
                         "true for the usual values or the pretrained model's, false to scale to "
                         "[0, 1], or {mean: [..], std: [..]}"};

data::Normalization normalization_of(Setting normalize, const data::Normalization& usual) {
  if (!normalize.is_map()) return normalize.boolean() ? usual : data::Normalization();
  complete_keys(normalize, {{"mean", kRequired, "each channel's mean, from 0 to 1"},
                            {"std", kRequired, "each channel's standard deviation"}});
  return {normalize["mean"].reals(), normalize["std"].reals()};
}

void refuse_text_model(const ModelContext& known) {
  if (known.text) fail<ValueError>("a model of text can't take images. Use a table or a text.");
}

bool is_cifar(const Setting& keys) { return keys["name"].text == "cifar10"; }

data::Normalization small_set_normalization(const Setting& keys) {
  return normalization_of(keys["normalize"], is_cifar(keys) ? data::cifar10_normalization()
                                                            : data::mnist_normalization());
}

std::vector<Key> small_set_keys(const char* path_help, const char* augment_help,
                                std::vector<Key> more = {}) {
  more.insert(
      more.begin(),
      {{"path", kRequired, path_help},
       {"eval", "null", "where to read the test split, if not from path"},
       {"eval_fraction", "0", "or the share at the training data's end to evaluate on instead"},
       kNormalize,
       {"augment", "false", augment_help},
       {"download", "false", "whether to fetch what path lacks; or a mirror's address"}});
  return with_loader_keys(more);
}

ImageOptions small_set_options(const Setting& keys, Split split) {
  ImageOptions options;
  if (Setting augment = keys["augment"]; augment.is_map()) {
    complete_keys(augment, {{"flip", "false", ""}, {"shift", "0", ""}});
    options = {.flip = augment["flip"].boolean(), .shift = augment["shift"].integer()};
  } else if (augment.boolean()) {
    options = {.flip = is_cifar(keys), .shift = is_cifar(keys) ? 4 : 2};
  }
  if (split == Split::test) options = {};
  options.normalize = small_set_normalization(keys);
  return options;
}

void download_if_asked(const Setting& keys) {
  using data::PublicSet;
  if (!wants_download(keys)) return;
  const std::string& mirror = keys["download"].text;
  data::download(is_cifar(keys)
                     ? PublicSet::cifar10
                     : keys["kind"].choice<PublicSet>(
                           {{"digits", PublicSet::mnist}, {"fashion", PublicSet::fashion_mnist}}),
                 keys["path"].string(), mirror.starts_with("http") ? mirror : "");
}

data::Dataset read_small_set(const Setting& keys, Split split, const ImageOptions& options) {
  const bool has_own_path = split == Split::test && !keys["eval"].is_null();
  const Setting& path = keys[has_own_path ? "eval" : "path"];
  if (std::error_code unreadable; split == Split::test && !has_own_path &&
                                  std::filesystem::is_regular_file(path.string(), unreadable))
    path.refuse("a folder, unless data.eval names the test data");
  if (!has_own_path) download_if_asked(keys);
  return path.naming_errors([&] {
    return (is_cifar(keys) ? data::cifar10 : data::mnist)(path.string(), split, options);
  });
}

DataSource small_set_source(const Setting& keys, const ModelContext& known) {
  refuse_text_model(known);
  const double held_out = keys["eval_fraction"].real();
  if (held_out < 0 || held_out >= 1) keys["eval_fraction"].refuse("at least 0 and below 1");
  return {[keys, held_out](Split split) {
    const ImageOptions options = small_set_options(keys, split);
    if (held_out == 0 || !keys["eval"].is_null()) return read_small_set(keys, split, options);
    const data::Dataset all = read_small_set(keys, Split::train, options);
    const int64_t cut = all.size() - std::llround(held_out * static_cast<double>(all.size()));
    return split == Split::train ? all.subset(0, cut) : all.subset(cut, all.size());
  }};
}

std::vector<Key> folder_keys(const char* train_help, const char* augment_help,
                             std::vector<Key> more) {
  more.insert(
      more.begin(),
      {{"train", kRequired, train_help},
       {"eval", "null", "a folder to evaluate on; without it, some of train's files are held out"},
       {"eval_fraction", "0.2", "the share to hold out"},
       {"image_size", "null",
        "a side, or [height, width]; 224 or the pretrained model's by default"},
       {"eval_image_size", "null", "the same for evaluation and prediction; image_size by default"},
       {"interpolation", "null",
        "bilinear or bicubic; by default the former, or the pretrained model's"},
       kNormalize,
       {"augment", "false", augment_help},
       {"skip_bad", "false", "whether to try every file first, and leave out the bad ones"},
       {"workers", "null", "threads that decode; by default as many as compute"}});
  return with_loader_keys(more);
}

data::ImagePreprocessing folder_preprocessing(const Setting& keys, Split split) {
  data::ImagePreprocessing result{
      .normalize = normalization_of(keys["normalize"], data::imagenet_normalization())};
  const Setting& size =
      keys[split == Split::test && !keys["eval_image_size"].is_null() ? "eval_image_size"
                                                                      : "image_size"];
  if (!size.is_null()) {
    const std::vector<Setting> sides = size.list();
    if (sides.empty() || sides.size() > 2) size.refuse("a side, or [height, width]");
    result.size = {sides.front().integer(1), sides.back().integer(1)};
  }
  if (!keys["interpolation"].is_null())
    result.interpolation = keys["interpolation"].choice<Interpolation>(
        {{"bilinear", Interpolation::bilinear}, {"bicubic", Interpolation::bicubic}});
  if (has_masks(keys)) result.crop_fraction.reset();
  else if (!keys["crop_fraction"].is_null()) result.crop_fraction = keys["crop_fraction"].real();
  return result;
}

std::optional<data::Augmentation> augmentation_of(const Setting& keys) {
  Setting augment = keys["augment"];
  if (!augment.is_map() && !augment.boolean()) return std::nullopt;
  if (!augment.is_map()) augment.assign({Setting::Kind::map});
  complete_keys(augment, {{"scale", has_masks(keys) ? "[0.5, 2]" : "[0.08, 1]", ""},
                          {"flip", "true", ""},
                          {"color_jitter", "0", ""}});
  const std::vector<double> scale = augment["scale"].reals();
  if (scale.empty() || scale.size() > 2) augment["scale"].refuse("a number, or [least, most]");
  return data::Augmentation{scale.front(), scale.back(), augment["flip"].boolean(),
                            augment["color_jitter"].real()};
}

std::vector<std::string> given_classes(const Setting& keys) {
  if (!has_masks(keys)) return {};
  std::vector<std::string> names = keys["class_names"].strings();
  if (keys["num_classes"].is_null()) return names;
  const int64_t count = keys["num_classes"].integer(2);
  if (count > 32767 || (!names.empty() && count != std::ssize(names)))
    keys["num_classes"].refuse("at most 32767, and the number of any class_names");
  while (std::ssize(names) < count) names.push_back(std::to_string(names.size()));
  return names;
}

data::Dataset read_folder(const Setting& keys, const std::string& path, Split split,
                          const data::FolderOptions& options) {
  if (!has_masks(keys)) return data::image_folder(path, split, options);
  return data::segmentation(path, split, options,
                            {keys["ignore_index"].integer(-32768),
                             keys["reduce_zero_label"].boolean(), keys["cache"].text});
}

DataSource folder_source(const Setting& keys, const ModelContext& known) {
  refuse_text_model(known);
  // The training split is read first, and decides the classes.
  const auto classes = std::make_shared<std::vector<std::string>>(
      known.class_names.empty() ? given_classes(keys) : known.class_names);
  const auto read = [keys, classes](Split split) {
    const bool has_own_eval = !keys["eval"].is_null();
    const data::FolderOptions options{
        folder_preprocessing(keys, split),
        augmentation_of(keys),
        has_own_eval ? 0 : keys["eval_fraction"].real(),
        *classes,
        keys["skip_bad"].boolean(),
        keys["workers"].is_null()
            ? 0
            : static_cast<int>(std::min<int64_t>(keys["workers"].integer(1), 1024))};
    if (split == Split::test && !has_own_eval && options.eval_fraction == 0) return data::Dataset();
    const Setting& path = keys[split == Split::test && has_own_eval ? "eval" : "train"];
    data::Dataset dataset =
        path.naming_errors([&] { return read_folder(keys, path.string(), split, options); });
    if (split == Split::train) *classes = dataset.class_names();
    return dataset;
  };
  return {.read = read, .has_any_size = true};
}

}  // namespace

bool has_masks(const Setting& data) { return data["name"].text == "segmentation"; }

bool wants_download(const Setting& data) {
  const Setting* download = data.find("download");
  return download != nullptr && (download->text.starts_with("http") || download->boolean());
}

std::optional<data::ImagePreprocessing> image_preprocessing(const Setting& data,
                                                            const Shape& input_shape) {
  if (data.find("image_size") != nullptr) return folder_preprocessing(data, Split::test);
  if (data.find("normalize") == nullptr || input_shape.size() != 3) return std::nullopt;
  return data::ImagePreprocessing{{input_shape[1], input_shape[2]},
                                  1,
                                  Interpolation::bilinear,
                                  small_set_normalization(data),
                                  input_shape[0] == 1};
}

std::vector<DataEntry> image_data() {
  return {
      {{"mnist", "MNIST or Fashion-MNIST, as IDX files, gzipped or not",
        small_set_keys("the folder that holds the four IDX files",
                       "true for shifts of 2 pixels, or {flip: true, shift: PIXELS}",
                       {{"kind", "digits", "which to download: digits or fashion"}})},
       small_set_source},
      {{"cifar10", "CIFAR-10's binary version",
        small_set_keys("the folder that holds data_batch_*.bin and test_batch.bin",
                       "true for flips and shifts of 4 pixels, or {flip: true, shift: PIXELS}")},
       small_set_source},
      {{"image_folder", "JPEGs and PNGs in a folder for each class, as ImageNet has them",
        folder_keys("the folder that holds the classes' folders",
                    "true for {scale: [0.08, 1], flip: true, color_jitter: 0}, where scale is a "
                    "crop's share of the area",
                    {{"crop_fraction", "null",
                      "the share of the shorter side that evaluation keeps; 0.875 or the "
                      "pretrained model's by default"}})},
       folder_source},
      {{"segmentation", "images with masks, or the slices of NIfTI volumes",
        folder_keys(
            "a folder with images/ and labels/, or in ADE20K's, BraTS's or the Decathlon's layout",
            "true for {scale: [0.5, 2], flip: true, color_jitter: 0}, where scale is the zoom",
            {{"num_classes", "null", "by default, all the masks are read to count them"},
             {"class_names", "[]", "by default their numbers"},
             {"ignore_index", "255", "the value of pixels that have no label"},
             {"reduce_zero_label", "false", "whether 0 is ignored too, and the classes start at 1"},
             {"cache", "null",
              "where volumes' slices go; $STRETTO_CACHE or ~/.cache/stretto by default"}})},
       folder_source},
  };
}

}  // namespace stretto::recipe
