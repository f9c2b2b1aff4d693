#include <algorithm>

#include "base/format.h"
#include "data/images/folders.h"
#include "data/images/windows.h"
#include "stretto/tensor/scope.h"

namespace stretto::data {
namespace {

namespace fs = std::filesystem;

struct Labelled {
  std::string name;  // below its class's folder
  int64_t label;
};

void refuse_other_layouts(const std::string& folder, const std::vector<std::string>& classes) {
  if (classes.empty())
    fail<FileError>(
        "'{}' has no folders. Put each class's images in a folder of its name, such as cats/1.jpg.",
        folder);
  const auto is_split = [](std::string name) {
    for (char& letter : name) letter = static_cast<char>(letter | 0x20);  // lower case
    return name.starts_with("train") || name.starts_with("test") || name.starts_with("val");
  };
  if (std::all_of(classes.begin(), classes.end(), is_split))
    fail<FileError>("'{}' holds splits ({}), and not classes. Name one of those folders.", folder,
                    join(classes));
}

// Fills in the class names, if the options have none.
std::vector<Labelled> list_images(const std::string& folder, Split split, FolderOptions& options) {
  const std::vector<std::string> classes = detail::subfolders(folder);
  refuse_other_layouts(folder, classes);
  std::vector<std::string>& known = options.class_names;
  const bool is_learning = known.empty();
  std::vector<Labelled> images;
  std::vector<std::string> others;
  for (const std::string& name : classes) {
    std::vector<std::string> files;
    for (const std::string& file : detail::files_below(fs::path(folder) / name)) {
      if (detail::kind_of(file) == detail::FileKind::image) files.push_back(file);
      else others.push_back(name + "/" + file);
    }
    if (files.empty()) {
      notify(
          formatted("'{}' has no JPEG, PNG or WebP in '{}', so that is no class.", folder, name));
      continue;
    }
    if (is_learning) known.push_back(name);
    const int64_t label = std::find(known.begin(), known.end(), name) - known.begin();
    if (label == std::ssize(known))
      fail<FileError>("'{}' has the class '{}', which the training data lacks.", folder, name);
    detail::keep_marked(files, detail::in_split(files, split, options));
    for (std::string& file : files) images.push_back({std::move(file), label});
  }
  if (!others.empty())
    notify(formatted(
        "'{}' has {} file(s) not named as a JPEG, PNG or WebP, such as '{}'. They are not used.",
        folder, others.size(), others[0]));
  if (known.size() == 1)
    fail<FileError>("'{}' has only the class '{}'. Give each of at least two classes a folder.",
                    folder, known[0]);
  if (images.empty() && (split == Split::train || options.eval_fraction == 0 || options.folds > 0))
    fail<FileError>("'{}' has no JPEG, PNG or WebP files in its folders.", folder);
  return images;
}

}  // namespace

Dataset image_folder(const std::string& folder, Split split, const FolderOptions& options) {
  return detail::image_folder(folder, split, options, nullptr);
}

}  // namespace stretto::data

stretto::data::Dataset stretto::detail::image_folder(const std::string& folder, data::Split split,
                                                     const data::FolderOptions& options,
                                                     std::vector<std::string>* paths) {
  using namespace data;
  detail::check(options);
  FolderOptions o = options;
  if (split == Split::test) o.augment.reset();
  std::vector<Labelled> images = list_images(folder, split, o);
  const auto path_of = [folder, names = o.class_names](const Labelled& image) -> std::string {
    return std::filesystem::path(folder) / names[image.label] / image.name;
  };
  if (o.skip_bad) {
    detail::keep_marked(images, detail::try_each(std::ssize(images), o, [&](int64_t i) {
                          detail::decode_image(path_of(images[i]),
                                               [](Size2d /*size*/) { return 8.0; });
                        }));
  }
  if (paths != nullptr) std::ranges::transform(images, std::back_inserter(*paths), path_of);
  const auto list = std::make_shared<const std::vector<Labelled>>(std::move(images));
  const auto read = [=](int64_t index, RandomStream& rng) {
    detail::Image image =
        detail::load_window(path_of((*list)[index]), o.preprocessing, [&](Size2d size) {
          return o.augment ? detail::random_crop(size, *o.augment, rng)
                           : detail::evaluation_window(size, o.preprocessing);
        });
    if (o.augment) detail::jitter_colors(image, o.augment->color_jitter, rng);
    return std::pair(detail::tensor_of(image), scalar_tensor((*list)[index].label));
  };
  return detail::dataset_of(std::ssize(*list), o, read).map(normalize(o.preprocessing.normalize));
}
