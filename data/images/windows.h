// The part of an image that becomes a sample. Its mask is cut by the same window.
#pragma once

#include "autograd/ops/resampling.h"
#include "data/images/image.h"
#include "stretto/data/image_folders.h"

namespace stretto::detail {

constexpr int kUnlabelled = -100;  // as the losses and metrics have it

// What lies outside the image is zero, and has no label.
struct ImageWindow {
  PixelSpan rows;
  PixelSpan columns;
};

// The middle, pixel for pixel.
ImageWindow unscaled_window(Size2d image, Size2d size);
ImageWindow evaluation_window(Size2d image, const data::ImagePreprocessing& preprocessing);
// Inception's crop: a random share of the area, from 3:4 to 4:3.
ImageWindow random_crop(Size2d image, const data::Augmentation& augment, RandomStream& rng);
// A window of about `unzoomed` pixels, which may reach beyond the image.
ImageWindow random_zoom(Size2d image, Size2d unzoomed, const data::Augmentation& augment,
                        RandomStream& rng);

// [channels, height, width] to f32 of that size.
Tensor cut_out(const Tensor& image, const ImageWindow& window, Size2d size, Interpolation mode);
// i32 [height, width] to i64.
Tensor cut_out_labels(const Tensor& labels, const ImageWindow& window, Size2d size);
// Decodes no finer than the window that `choose` picks needs, and cuts that out.
Image load_window(const std::string& path, const data::ImagePreprocessing& preprocessing,
                  const std::function<ImageWindow(Size2d)>& choose);
void jitter_colors(Image& image, double amount, RandomStream& rng);

void check(const data::ImagePreprocessing& preprocessing);
void check(const data::FolderOptions& options);

}  // namespace stretto::detail
