// Miniature folders in the layouts of real data sets.
#pragma once

#include <filesystem>

#include "tests/support/testing.h"

namespace stretto::testing {

inline std::string with_parents(const std::string& path) {
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  return path;
}

inline void write_picture(const std::string& path, const Tensor& values) {
  data::write_png(with_parents(path), values.to(DType::u8));
}

// Red and blue pictures of several sizes.
inline void write_classes(const std::string& folder, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const Tensor noise = randint(0, 60, {3, 20 + i, 31 - i});
    write_picture(formatted("{}/red/{}.JPEG", folder, i),
                  noise + tensor({190, 0, 0}).view({3, 1, 1}));
    write_picture(formatted("{}/blue/{}.png", folder, i),
                  noise + tensor({0, 0, 190}).view({3, 1, 1}));
  }
}

// Each pixel's brightness is 80 times its class, which is 1, 2 or 3.
inline void write_pair(const std::string& image, const std::string& mask, int64_t variant) {
  const Tensor classes =
      (floor_divide(arange(24), 8).view({1, -1, 1}) + floor_divide(arange(32), 16) + variant) % 3 +
      1;
  write_picture(image, classes * 80);
  write_picture(mask, classes);
}

// 2 slices of 3 by 4 voxels.
inline void write_volume(const std::string& path, const Tensor& values) {
  data::write_nifti_mask(with_parents(path), values.view({2, 3, 4}),
                         fixture_path("images/i2.nii.gz"));
}

inline void write_brats(const std::string& folder, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const std::string stem =
        formatted("{0}/{1}/case_{2}/case_{2}", folder, i % 2 == 0 ? "HGG" : "LGG", i);
    for (const char* channel : {"flair", "t1", "t1ce", "t2"})
      write_volume(formatted("{}_{}.nii", stem, channel), randint(1, 900, {24}));
    write_volume(stem + "_seg.nii", tensor({0, 1, 2, 4})[arange(24) % 4]);
  }
}

}  // namespace stretto::testing
