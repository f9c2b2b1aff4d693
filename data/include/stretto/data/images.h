// JPEG, PNG and WebP files, told apart by their contents. Damage throws FileError, naming the file.
#pragma once

#include "stretto/autograd/nn_ops.h"
#include "stretto/data/transforms.h"

namespace stretto::data {

/// A larger image is refused before it is decoded.
inline constexpr int64_t kMaxImagePixels = 100'000'000;

/// RGB as u8 [3, height, width], turned as its EXIF tag says. Alpha is dropped, and of 16 bits the
/// upper 8 are kept.
Tensor read_image(const std::string& path);
/// A PNG's grey values or palette indices, as i32 [height, width].
Tensor read_mask(const std::string& path);
/// From u8 [1 or 3, height, width].
void write_png(const std::string& path, const Tensor& image);

/// The statistics that most pretrained models expect.
Normalization imagenet_normalization();

/// How an image of any size becomes a model's input.
struct ImagePreprocessing {
  Size2d size = 224;
  /// The share of the largest central window of that shape to keep. None stretches the whole image.
  std::optional<double> crop_fraction = 0.875;
  Interpolation interpolation = Interpolation::bilinear;
  Normalization normalize = imagenet_normalization();
  bool grey = false;  ///< Whether to give one channel, and not three.
};

/// A file as a model takes it in evaluation: f32 [channels, height, width].
Tensor load_image(const std::string& path, const ImagePreprocessing& preprocessing = {});

/// An image with each class of a mask [height, width], but 0, tinted in a colour of its own.
Tensor overlay_mask(const Tensor& image, const Tensor& mask);

}  // namespace stretto::data
