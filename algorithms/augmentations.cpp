#include "stretto/algorithms/augmentations.h"

#include <cmath>

#include "algorithms/common.h"
#include "data/images/image_ops.h"

namespace stretto {
namespace {

using detail::Image;
using detail::image_of;
using detail::tensor_of;

constexpr int64_t kSafeOperations = 9;
constexpr std::array kEnhancements = {detail::enhance_color, detail::enhance_contrast,
                                      detail::enhance_brightness, detail::enhance_sharpness};

void apply_one(Image& image, RandomStream& rng, double severity, AugmentationSet set) {
  const int64_t choice = rng.integer(
      0, kSafeOperations + (set == AugmentationSet::safe ? 0 : std::ssize(kEnhancements)));
  const double share = rng.uniform();
  const double level = std::lerp(0.1, severity, share) / 10;
  const double sign = rng.uniform() < 0.5 ? -1 : 1;
  const double shift = sign * std::floor(level * static_cast<double>(image.width) / 3);
  switch (choice) {
    case 0: return detail::autocontrast(image);
    case 1: return detail::equalize(image);
    case 2: return detail::posterize(image, 4 - static_cast<int>(4 * level));
    case 3: return detail::solarize(image, 256 - static_cast<int>(256 * level));
    case 4: return detail::rotate(image, sign * std::floor(30 * level));
    case 5: return detail::transform(image, {1, sign * 0.3 * level, 0, 0, 1, 0});
    case 6: return detail::transform(image, {1, 0, 0, sign * 0.3 * level, 1, 0});
    case 7: return detail::transform(image, {1, 0, shift, 0, 1, 0});
    case 8:
      return detail::transform(
          image, {1, 0, 0, 0, 1, sign * std::floor(level * static_cast<double>(image.height) / 3)});
    default: break;
  }
  const auto enhance = kEnhancements.at(choice - kSafeOperations);
  if (set == AugmentationSet::original) return enhance(image, 0.1 + 1.8 * level);
  const double factor = std::lerp(1.0, sign > 0 ? severity : 1 - 0.09 * severity, share);
  enhance(image, enhance == detail::enhance_brightness && factor > 1 ? 0.75 * factor : factor);
}

void add_augmentation_set(AugmentationSet& set, Fields& list) {
  list.add("augmentation_set", set, "all, safe (no changes of colour) or original",
           {{"all", AugmentationSet::all},
            {"safe", AugmentationSet::safe},
            {"original", AugmentationSet::original}});
}

template <class Augment>
void attach(const char* method, Event event, State& state, Augment augment) {
  if (event == Event::fit_start && state.train.size() == 0)
    fail<ValueError>(
        "augmix and randaugment act in the `train` loader, and this Trainer has none.");
  if (event != Event::init || state.train.size() == 0) return;
  const data::Dataset augmented =
      state.train.dataset().augment([=](Batch& batch, std::span<RandomStream> rng) {
        std::vector<Tensor> images = unbind(detail::images_of(method, batch));
        if (batch.contains("labels") && batch["labels"].dim() >= 3)
          fail<ShapeError>("{} moves pixels, and would leave their labels behind.", method);
        const Tensor result =
            empty(batch["inputs"].shape(), DType::u8, MemoryFormat::channels_last);
        for (int64_t i = 0; i < std::ssize(images); ++i)
          result[i].copy_(augment(images[i], rng[i]));
        batch.set("inputs", result);
      });
  augmented.get({0});
  state.train = data::Loader(augmented, state.train.options());
}

}  // namespace

void fields(RandAugmentOptions& o, Fields& list) {
  list.add("severity", o.severity, "from 0 to 10").within(0, 10);
  list.add("depth", o.depth, "operations").at_least(0);
  add_augmentation_set(o.augmentation_set, list);
}

void fields(AugMixOptions& o, Fields& list) {
  list.add("severity", o.severity, "from 0 to 10").within(0, 10);
  list.add("depth", o.depth, "operations in a chain; -1 picks 1 to 3 at random").at_least(-1);
  list.add("width", o.width, "chains").within(1, 1000);
  list.add("alpha", o.alpha, "of the distributions of their weights").at_least(1e-6);
  add_augmentation_set(o.augmentation_set, list);
}

Tensor functional::randaugment_image(const Tensor& image, RandomStream& rng,
                                     const RandAugmentOptions& options) {
  check_fields("randaugment", options);
  Image changed = image_of("randaugment", image);
  for (int64_t i = 0; i < options.depth; ++i)
    apply_one(changed, rng, options.severity, options.augmentation_set);
  return tensor_of(changed);
}

Tensor functional::augmix_image(const Tensor& image, RandomStream& rng,
                                const AugMixOptions& options) {
  check_fields("augmix", options);
  Image original = image_of("augmix", image);
  const double mixing = detail::beta(rng, options.alpha);
  std::vector<float> blend(original.values.begin(), original.values.end());
  for (const double share : detail::dirichlet(rng, options.alpha, options.width)) {
    Image chain = original;
    for (int64_t left = options.depth > 0 ? options.depth : rng.integer(1, 4); left > 0; --left)
      apply_one(chain, rng, options.severity, options.augmentation_set);
    const auto weight = static_cast<float>(mixing * share);
    for (std::size_t i = 0; i < blend.size(); ++i)
      blend[i] += weight * static_cast<float>(chain.values[i] - original.values[i]);
  }
  std::copy(blend.begin(), blend.end(), original.values.begin());
  return tensor_of(original);
}

namespace algorithms {

RandAugment::RandAugment(const RandAugmentOptions& options)
    : options_(check_fields("randaugment", options)) {}

void RandAugment::on(Event event, State& state) {
  attach("randaugment", event, state, [o = options_](const Tensor& image, RandomStream& rng) {
    return functional::randaugment_image(image, rng, o);
  });
}

AugMix::AugMix(const AugMixOptions& options) : options_(check_fields("augmix", options)) {}

void AugMix::on(Event event, State& state) {
  attach("augmix", event, state, [o = options_](const Tensor& image, RandomStream& rng) {
    return functional::augmix_image(image, rng, o);
  });
}

}  // namespace algorithms
}  // namespace stretto
