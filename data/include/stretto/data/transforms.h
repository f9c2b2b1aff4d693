// Transforms of a batch's "inputs", which are images [N, C, H, W] of any type.
#pragma once

#include "stretto/data/dataset.h"

namespace stretto::data {

/// Mirrors each image left to right, with this probability.
Transform random_flip(double probability = 0.5);
/// Mirrors half of the images, and in the next epoch the other half. So any two epochs in a row
/// show every image both ways (Jordan, 2024).
Transform alternating_flip();

/// Moves each image by up to this many pixels each way. What is uncovered becomes zero.
Transform random_shift(int64_t pixels);
/// The same, where what is uncovered is a reflection of the edge.
Transform reflected_shift(int64_t pixels);

/// Each channel's mean and standard deviation, on a scale from 0 to 1. One value serves them all.
struct Normalization {
  std::vector<double> mean = {0};
  std::vector<double> stddev = {1};
};

/// Gives (x - mean) / stddev as f32, where a u8 image's x is its value / 255.
Transform normalize(const Normalization& normalization = {});

}  // namespace stretto::data
