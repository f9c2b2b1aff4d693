// Where a volume's voxels lie in space.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "stretto/base/shape.h"

namespace stretto::detail {

// From a voxel's (x, y, z, 1) to millimetres.
using Affine = std::array<std::array<double, 4>, 3>;

struct VoxelGrid {
  Shape shape;  // [z, y, x]
  std::optional<Affine> affine;
};

// From a NIfTI file's header.
VoxelGrid voxel_grid_of(const std::string& path);

// Throws if two volumes of one shape have a voxel in different places. Returns false if that can't
// be told, since only one of them says where it lies.
bool require_same_grid(const std::string& scan, const std::string& other);

}  // namespace stretto::detail
