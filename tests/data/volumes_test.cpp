// Scans and their masks. The offsets are those of nifti1.h.
#include <cstring>

#include "base/files.h"
#include "data/images/voxel_grid.h"
#include "tests/support/pictures.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

// 4 by 3 by 2 voxels of 2 mm, whose bytes count up from 0.
struct HandMadeNifti {
  std::string bytes = std::string(352, '\0');

  HandMadeNifti() {
    set<std::int32_t>(0, {348}).set<std::int16_t>(40, {3, 4, 3, 2}).set<std::int16_t>(70, {2, 8});
    set<float>(76, {1, 2, 2, 2}).set<float>(108, {352}).set<char>(344, {'n', '+', '1'});
    set<std::int16_t>(254, {1}).set<float>(280, {2, 0, 0, 10, 0, 2, 0, 20, 0, 0, 2, 30});
    for (char value = 0; value < 24; ++value) bytes += static_cast<char>(value % 3);
  }

  template <class T>
  HandMadeNifti& set(std::size_t offset, std::initializer_list<T> values) {
    std::memcpy(&bytes[offset], values.begin(), values.size() * sizeof(T));
    return *this;
  }
  std::string save(const std::string& path) const {
    detail::write_file(with_parents(path), bytes);
    return path;
  }
};

TEST_CASE("a mask or a channel that lies elsewhere in space is refused") {
  const TemporaryFolder folder;
  const Notes notes;
  const std::string scan = HandMadeNifti().save(folder / "set/images/a.nii");
  const auto with_mask = [&](const HandMadeNifti& mask) {
    mask.save(folder / "set/labels/a.nii");
    return data::segmentation(folder / "set", data::Split::train, {}, {.cache = folder / "cache"})
        .size();
  };
  const HandMadeNifti flipped = HandMadeNifti().set<float>(280, {-2, 0, 0, 16});
  CHECK_ERROR(with_mask(flipped), FileError, "up to 6 mm apart");
  CHECK_ERROR(data::load_slices({scan, flipped.save(folder / "b.nii")}), FileError,
              "one is flipped");
  // The same grid as a quaternion, and then that turned about z by 180 degrees.
  HandMadeNifti by_quaternion =
      HandMadeNifti().set<std::int16_t>(252, {1, 0}).set<float>(268, {10, 20, 30});
  CHECK(with_mask(by_quaternion) == 2);
  CHECK_ERROR(with_mask(by_quaternion.set<float>(264, {1})), FileError, "mm apart");
  CHECK(with_mask(HandMadeNifti().set<float>(280, {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0})) == 2);
  check_says(notes.text, "1 mask(s) don't say where they lie");
}

TEST_CASE("values never start before byte 352, and a written mask is marked as labels") {
  const TemporaryFolder folder;
  for (const float offset : {0.0F, 348.0F})
    CHECK(equal(data::read_nifti(HandMadeNifti().set<float>(108, {offset}).save(folder / "a.nii"))
                    .flatten(),
                arange(24) % 3 * 1.0F));
  data::write_nifti_mask(folder / "mask.nii", zeros({2, 3, 4}),
                         HandMadeNifti().set<float>(124, {3000, 10}).save(folder / "a.nii"));
  const std::string mask = detail::read_file(folder / "mask.nii");
  CHECK(mask.substr(124, 8) == std::string(8, '\0'));
  CHECK(mask.substr(68, 2) == "\xEA\x03");  // 1002
}

TEST_CASE("nnU-Net's numbered files are a scan's channels") {
  const TemporaryFolder folder;
  for (const char* name :
       {"imagesTr/liver_001_0000", "imagesTr/liver_001_0001", "labelsTr/liver_001"})
    HandMadeNifti().save(folder / formatted("set/{}.nii", name));
  CHECK(data::segmentation(folder / "set", data::Split::train, {.preprocessing = {.size = 4}},
                           {.cache = folder / "cache"})
            .get({1})["inputs"]
            .shape() == Shape{1, 2, 4, 4});
}

}  // namespace
}  // namespace stretto::testing
