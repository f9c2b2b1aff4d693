// Scans, as single NIfTI-1 or NIfTI-2 files, gzipped or not, in either byte order.
#pragma once

#include "stretto/tensor/tensor.h"

namespace stretto::data {

/// A larger volume is refused before it is read.
inline constexpr int64_t kMaxVoxels = int64_t{1} << 30;

/// The scaled values, as f32 [channels, z, y, x]. The file's fourth dimension is the channels.
Tensor read_nifti(const std::string& path);
/// Writes a mask [z, y, x] as a .nii file with the affine of the volume in `like`.
void write_nifti_mask(const std::string& path, const Tensor& mask, const std::string& like);

/// A scan as a model takes it: f32 [z, channels, y, x], with the files' channels in order. Each
/// channel's non-zero voxels get a mean of 0 and a deviation of 1.
Tensor load_slices(const std::vector<std::string>& paths);

}  // namespace stretto::data
