#include "data/images/voxel_grid.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"

namespace stretto::detail {
namespace {

// Scripts that know nothing of the scanner save their masks with the identity.
bool is_placed(const VoxelGrid& grid) {
  constexpr Affine kIdentity = {{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}}};
  return grid.affine && *grid.affine != kIdentity;
}

// The map is linear, so the largest distance is at a corner.
double largest_distance(const Affine& a, const Affine& b, const Shape& shape) {
  double largest = 0;
  for (int corner = 0; corner < 8; ++corner) {
    std::array<double, 3> apart{};
    for (int row = 0; row < 3; ++row) {
      apart[row] = a[row][3] - b[row][3];
      for (int axis = 0; axis < 3; ++axis)
        apart[row] += (a[row][axis] - b[row][axis]) *
                      static_cast<double>((corner >> axis & 1) * (shape[2 - axis] - 1));
    }
    largest = std::max(largest, std::hypot(apart[0], apart[1], apart[2]));
  }
  return largest;
}

}  // namespace

bool require_same_grid(const std::string& scan, const std::string& other) {
  const VoxelGrid own = voxel_grid_of(scan);
  const VoxelGrid theirs = voxel_grid_of(other);
  if (own.shape != theirs.shape) return true;  // whoever reads them says so
  if (!own.affine || !theirs.affine) return !is_placed(own) && !is_placed(theirs);
  const Affine& affine = *own.affine;
  double smallest_side = INFINITY;
  for (int axis = 0; axis < 3; ++axis)
    smallest_side =
        std::min(smallest_side, std::hypot(affine[0][axis], affine[1][axis], affine[2][axis]));
  const double distance = largest_distance(affine, *theirs.affine, own.shape);
  if (distance <= smallest_side / 2) return true;
  if (!is_placed(theirs)) return false;
  fail<FileError>(
      "'{}' and '{}' have the same size, but their headers put the same voxel up to {:.3g} mm "
      "apart: "
      "one is flipped, turned or shifted. Resample it onto the other's grid.",
      scan, other, distance);
}

}  // namespace stretto::detail
