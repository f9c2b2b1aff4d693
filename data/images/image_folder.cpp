#include <algorithm>

#include "base/format.h"
#include "data/class_folders.h"
#include "data/images/folders.h"
#include "data/images/windows.h"
#include "stretto/tensor/scope.h"

namespace stretto::data {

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
  const auto is_image = [](const std::string& name) { return kind_of(name) == FileKind::image; };
  std::vector<LabelledFile> images =
      list_classes(folder, split, {is_image, "JPEG, PNG or WebP", "images", "cats/1.jpg"}, o);
  if (o.skip_bad) {
    detail::keep_marked(images, detail::try_each(std::ssize(images), o, [&](int64_t i) {
                          detail::decode_image(images[i].path, [](Size2d /*size*/) { return 8.0; });
                        }));
  }
  if (paths != nullptr)
    std::ranges::transform(images, std::back_inserter(*paths), &LabelledFile::path);
  const auto list = std::make_shared<const std::vector<LabelledFile>>(std::move(images));
  const auto read = [=](int64_t index, RandomStream& rng) {
    detail::Image image =
        detail::load_window((*list)[index].path, o.preprocessing, [&](Size2d size) {
          return o.augment ? detail::random_crop(size, *o.augment, rng)
                           : detail::evaluation_window(size, o.preprocessing);
        });
    if (o.augment) detail::jitter_colors(image, o.augment->color_jitter, rng);
    return std::pair(detail::tensor_of(image), scalar_tensor((*list)[index].label));
  };
  return detail::dataset_of(std::ssize(*list), o, read).map(normalize(o.preprocessing.normalize));
}
