#include "data/images/windows.h"

#include <cmath>

#include "base/format.h"
#include "data/images/image_ops.h"
#include "stretto/autograd/ops.h"

namespace stretto::detail {
namespace {

constexpr const char* kOp = "loading an image";
constexpr double kWidest = 4.0 / 3;

double real(int64_t count) { return static_cast<double>(count); }

// On whole pixels, so that a window at the image's own scale isn't blurred.
PixelSpan placed(int64_t side, double length, double share) {
  return {std::round((real(side) - length) * share), length};
}

ImageWindow placed_at_random(Size2d image, double height, double width,
                             const data::Augmentation& augment, RandomStream& rng) {
  const PixelSpan rows = placed(image.height, height, rng.uniform());
  const PixelSpan columns = placed(image.width, width, rng.uniform());
  if (augment.flip && (augment.alternates ? rng.alternating() : rng.uniform() < 0.5))
    return {rows, {columns.start + width, -width}};
  return {rows, columns};
}

ImageWindow central_window(Size2d image, double height, double width) {
  return {{(real(image.height) - height) / 2, height}, {(real(image.width) - width) / 2, width}};
}

}  // namespace

ImageWindow unscaled_window(Size2d image, Size2d size) {
  return {placed(image.height, real(size.height), 0.5), placed(image.width, real(size.width), 0.5)};
}

ImageWindow evaluation_window(Size2d image, const data::ImagePreprocessing& preprocessing) {
  const auto& [height, width] = preprocessing.size;
  if (!preprocessing.crop_fraction)
    return central_window(image, real(image.height), real(image.width));
  const double scale = *preprocessing.crop_fraction *
                       std::min(real(image.height) / real(height), real(image.width) / real(width));
  return central_window(image, scale * real(height), scale * real(width));
}

ImageWindow random_crop(Size2d image, const data::Augmentation& augment, RandomStream& rng) {
  const auto pixels = [](double length) { return std::max(std::round(length), 1.0); };
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = real(image.height * image.width) *
                        std::lerp(augment.min_scale, augment.max_scale, rng.uniform());
    const double ratio = std::pow(kWidest, 2 * rng.uniform() - 1);
    const double height = pixels(std::sqrt(area / ratio));
    const double width = pixels(std::sqrt(area * ratio));
    if (height <= real(image.height) && width <= real(image.width))
      return placed_at_random(image, height, width, augment, rng);
  }
  return placed_at_random(image, pixels(std::min(real(image.height), kWidest * real(image.width))),
                          pixels(std::min(real(image.width), kWidest * real(image.height))),
                          augment, rng);
}

ImageWindow random_zoom(Size2d image, Size2d unzoomed, const data::Augmentation& augment,
                        RandomStream& rng) {
  const double zoom = std::lerp(augment.min_scale, augment.max_scale, rng.uniform());
  return placed_at_random(image, real(unzoomed.height) / zoom, real(unzoomed.width) / zoom, augment,
                          rng);
}

Tensor cut_out(const Tensor& image, const ImageWindow& window, Size2d size, Interpolation mode) {
  const Resampling rows(image.size(1), size.height, window.rows, mode, true);
  const Resampling columns(image.size(2), size.width, window.columns, mode, true);
  return columns(kOp, rows(kOp, image.unsqueeze(0), 2), 3)[0];
}

Tensor cut_out_labels(const Tensor& labels, const ImageWindow& window, Size2d size) {
  const auto sources = [](const PixelSpan& span, int64_t outputs, int64_t inputs) {
    std::vector<int64_t> places(outputs);
    for (int64_t i = 0; i < outputs; ++i) {
      const double centre = span.centre(i, outputs);
      places[i] = centre >= 0 && centre < real(inputs) ? static_cast<int64_t>(centre) : -1;
    }
    return places;
  };
  const int64_t width = labels.size(1);
  const std::vector<int64_t> columns = sources(window.columns, size.width, width);
  Tensor result = empty({size.height, size.width}, DType::i64);
  const auto* from = labels.data<std::int32_t>();
  auto* to = result.data<int64_t>();
  for (const int64_t row : sources(window.rows, size.height, labels.size(0))) {
    for (const int64_t column : columns)
      *to++ = row < 0 || column < 0 ? kUnlabelled : from[row * width + column];
  }
  return result;
}

Image load_window(const std::string& path, const data::ImagePreprocessing& preprocessing,
                  const std::function<ImageWindow(Size2d)>& choose) {
  const Size2d size = preprocessing.size;
  std::optional<Size2d> whole;
  ImageWindow window{};
  const auto shrinkage = [&](Size2d stored) {
    window = choose(whole.emplace(stored));
    // With twice the pixels that are needed, the decoder's coarse filter hardly shows.
    return std::min(window.rows.length / real(size.height),
                    std::abs(window.columns.length) / real(size.width)) /
           2;
  };
  Image image = decode_image(path, shrinkage);
  if (!whole) shrinkage({image.height, image.width});
  const double divisor = std::exp2(
      std::round(std::log2(real(whole->height + whole->width) / real(image.height + image.width))));
  for (PixelSpan* side : {&window.rows, &window.columns})
    *side = {side->start / divisor, side->length / divisor};
  const Tensor pixels = from_blob(image.values.data(), {image.height, image.width, 3}, DType::u8);
  Tensor cut = cut_out(pixels.permute({2, 0, 1}), window, size, preprocessing.interpolation);
  if (preprocessing.grey) cut = sum(cut * tensor({0.299, 0.587, 0.114}).view({3, 1, 1}), 0, true);
  return image_of(kOp, cut.add_(0.5).clamp_(0, 255).to(DType::u8));
}

void jitter_colors(Image& image, double amount, RandomStream& rng) {
  constexpr std::array kChanges = {enhance_brightness, enhance_contrast, enhance_color};
  if (amount == 0) return;
  for (const int64_t i : rng.permutation(3))
    kChanges.at(i)(image, std::lerp(1 - amount, 1 + amount, rng.uniform()));
}

void check(const data::ImagePreprocessing& preprocessing) {
  const auto& [height, width] = preprocessing.size;
  if (height < 1 || width < 1 || height > data::kMaxImagePixels / width)
    fail<ValueError>("image_size must be positive, with at most {} pixels; got {}.",
                     data::kMaxImagePixels, preprocessing.size);
  if (const double share = preprocessing.crop_fraction.value_or(1); !(share > 0 && share <= 1))
    fail<ValueError>("crop_fraction must be above 0 and at most 1; got {}.", share);
}

void check(const data::FolderOptions& options) {
  check(options.preprocessing);
  if (!(options.eval_fraction >= 0 && options.eval_fraction < 1))
    fail<ValueError>("eval_fraction must be at least 0 and below 1; got {}.",
                     options.eval_fraction);
  const data::Augmentation a = options.augment.value_or(data::Augmentation());
  if (!(a.min_scale >= 1e-3 && a.min_scale <= a.max_scale && a.max_scale <= 1e3))
    fail<ValueError>("augment: the scale must be a range within 0.001 and 1000; got {} to {}.",
                     a.min_scale, a.max_scale);
  if (!(a.color_jitter >= 0 && a.color_jitter <= 1))
    fail<ValueError>("augment: color_jitter must be from 0 to 1; got {}.", a.color_jitter);
}

}  // namespace stretto::detail

namespace stretto::data {

Normalization imagenet_normalization() { return {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}}; }

Tensor load_image(const std::string& path, const ImagePreprocessing& preprocessing) {
  detail::check(preprocessing);
  const detail::Image image = detail::load_window(path, preprocessing, [&](Size2d size) {
    return detail::evaluation_window(size, preprocessing);
  });
  Batch batch{{"inputs", detail::tensor_of(image).unsqueeze(0)}};
  normalize(preprocessing.normalize)(batch, {});
  return batch["inputs"][0];
}

}  // namespace stretto::data
