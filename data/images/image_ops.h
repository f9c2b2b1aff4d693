// Image operations with the arithmetic of Pillow's.
#pragma once

#include <array>

#include "data/images/image.h"

namespace stretto::detail {

void autocontrast(Image& image);
void equalize(Image& image);
void posterize(Image& image, int bits);
void solarize(Image& image, int threshold);

// The pixel at (x, y) comes from (a x + b y + c, d x + e y + f), bilinearly. Outside is black.
void transform(Image& image, const std::array<double, 6>& matrix);
// Anticlockwise, about the centre.
void rotate(Image& image, double degrees);

// A factor of 1 changes nothing, and 0 leaves none of the quality.
void enhance_color(Image& image, double factor);
void enhance_contrast(Image& image, double factor);
void enhance_brightness(Image& image, double factor);
void enhance_sharpness(Image& image, double factor);

}  // namespace stretto::detail
