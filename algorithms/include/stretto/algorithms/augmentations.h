// Random chains of Pillow's image operations, on u8 images [channels, height, width] of one or
// three channels. The algorithms run in the loader's thread, before its images are normalised.
#pragma once

#include "stretto/trainer/state.h"

namespace stretto {

/// Which image operations to choose from.
enum class AugmentationSet : std::uint8_t {
  all,       ///< The safe ones, and strong changes of colour, contrast, brightness and sharpness.
  safe,      ///< Autocontrast, equalize, posterize, solarize, rotate, shear and translate.
  original,  ///< As `all`, with RandAugment's own factors.
};

/// The settings of `RandAugment`.
struct RandAugmentOptions {
  double severity = 9;  ///< From 0 to 10.
  int64_t depth = 2;
  AugmentationSet augmentation_set = AugmentationSet::all;
};
void fields(RandAugmentOptions& o, Fields& list);

/// The settings of `AugMix`.
struct AugMixOptions {
  double severity = 3;
  int64_t depth = -1;  ///< Operations in a chain; -1 picks 1 to 3 at random.
  int64_t width = 3;   ///< Chains.
  double alpha = 1;
  AugmentationSet augmentation_set = AugmentationSet::all;
};
void fields(AugMixOptions& o, Fields& list);

namespace functional {

/// One image after RandAugment.
Tensor randaugment_image(const Tensor& image, RandomStream& rng,
                         const RandAugmentOptions& options = {});
/// One image after AugMix.
Tensor augmix_image(const Tensor& image, RandomStream& rng, const AugMixOptions& options = {});

}  // namespace functional

namespace algorithms {

/// Puts each image through a few random operations.
class RandAugment final : public Algorithm {
 public:
  explicit RandAugment(const RandAugmentOptions& options = {});
  void on(Event event, State& state) override;

 private:
  RandAugmentOptions options_;
};

/// Blends each image with several random chains of operations on it.
class AugMix final : public Algorithm {
 public:
  explicit AugMix(const AugMixOptions& options = {});
  void on(Event event, State& state) override;

 private:
  AugMixOptions options_;
};

}  // namespace algorithms
}  // namespace stretto
