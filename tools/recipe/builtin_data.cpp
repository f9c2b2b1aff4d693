#include "tools/recipe/catalogue.h"

namespace stretto::recipe {
namespace {

using data::ImageOptions;
using data::Split;

std::vector<Key> image_keys(const char* path_help, const char* augment_help) {
  return {
      {"path", kRequired, path_help},
      {"eval", "null", "where to read the test split, if not from path"},
      {"batch_size", "128", "samples in each step"},
      {"eval_batch_size", "null", "the same for evaluation; batch_size by default"},
      {"shuffle", "true", "whether each epoch has its own order"},
      {"drop_last", "false", "whether to leave out a short last batch in training"},
      {"normalize", "true",
       "true for the data set's usual values, false to scale to [0, 1], or {mean: [..], std: "
       "[..]}"},
      {"augment", "false", augment_help},
  };
}

// `usual` is what `augment: true` means.
ImageOptions image_options(const Setting& keys, Split split, const ImageOptions& usual) {
  ImageOptions options;
  if (Setting augment = keys["augment"]; augment.is_map()) {
    complete_keys(augment, {{"flip", "false", ""}, {"shift", "0", ""}});
    options = {.flip = augment["flip"].boolean(), .shift = augment["shift"].integer()};
  } else if (augment.boolean()) {
    options = usual;
  }
  if (split == Split::test) options = {};

  if (Setting normalize = keys["normalize"]; normalize.is_map()) {
    complete_keys(normalize, {{"mean", kRequired, "each channel's mean, from 0 to 1"},
                              {"std", kRequired, "each channel's standard deviation"}});
    options.normalize = {normalize["mean"].reals(), normalize["std"].reals()};
  } else if (!normalize.boolean()) {
    options.normalize = data::Normalization();
  }
  return options;
}

using ImageReader = data::Dataset (*)(const std::string&, Split, const ImageOptions&);

auto reading(ImageReader read, const ImageOptions& usual_augmentation) {
  return [=](const Setting& keys, Split split) {
    const Setting& path = keys[split == Split::test && !keys["eval"].is_null() ? "eval" : "path"];
    const ImageOptions options = image_options(keys, split, usual_augmentation);
    return path.naming_errors([&] { return read(path.string(), split, options); });
  };
}

}  // namespace

std::vector<DataEntry> builtin_data() {
  return {
      {{"mnist", "MNIST or Fashion-MNIST, as IDX files, gzipped or not",
        image_keys("the folder that holds the four IDX files",
                   "true for shifts of 2 pixels, or {flip: true, shift: PIXELS}")},
       reading(data::mnist, {.shift = 2})},
      {{"cifar10", "CIFAR-10's binary version",
        image_keys("the folder that holds data_batch_*.bin and test_batch.bin",
                   "true for flips and shifts of 4 pixels, or {flip: true, shift: PIXELS}")},
       reading(data::cifar10, {.flip = true, .shift = 4})},
  };
}

}  // namespace stretto::recipe
