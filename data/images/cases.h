// The layouts in which images and their masks come.
#pragma once

#include "stretto/data/image_folders.h"

namespace stretto::detail {

// One image, or the files of one scan, with its mask.
struct Case {
  std::string name;
  std::vector<std::string> inputs;
  std::string mask;  // empty if it is missing
};

// Those of the split, sorted by name.
std::vector<Case> find_cases(const std::string& folder, data::Split split, double eval_fraction);
// The volumes that are a scan's channels, in a folder of its own as BraTS has them.
std::vector<std::string> channels_in(const std::string& folder);

// This file and, if its name ends in nnU-Net's _0000, those with _0001 and so on.
std::vector<std::string> numbered_channels(const std::string& first);

// A mask's values as labels: i32, with -100 for the ignored.
Tensor labels_of(const Tensor& mask, const std::string& path, const data::MaskOptions& options);

}  // namespace stretto::detail
