// Single files: images, masks and volumes.
#include <zlib.h>

#include "base/files.h"
#include "data/images/image.h"
#include "tests/support/pictures.h"

namespace stretto::testing {
namespace {

std::uint32_t checksum(const void* bytes, std::size_t count) {
  return crc32_z(0, static_cast<const Bytef*>(bytes), count);
}

int64_t check_as_pillow(bool own_fixtures) {
  int64_t count = 0;
  for (const std::string& line : split_text(detail::read_file(fixture_path("decoded.tsv")), '\n')) {
    if (line.empty() || line.starts_with("images/") != own_fixtures) continue;
    const std::string name = line.substr(0, line.find('\t'));
    const detail::Image image =
        detail::decode_image(own_fixtures ? fixture_path(name) : shared_data("formats/" + name));
    CHECK(formatted("{}\t{}x{} {}", name, image.height, image.width,
                    checksum(image.values.data(), image.values.size())) == line);
    ++count;
  }
  return count;
}

TEST_CASE("every colour mode and depth decodes to Pillow's bytes, YCCK included" *
          doctest::skip(!exists(shared_data("formats")))) {
  CHECK(check_as_pillow(false) == 161 + 12);
}

TEST_CASE("EXIF orientation is applied, in JPEGs and PNGs, and CMYK isn't inverted") {
  CHECK(check_as_pillow(true) == 10);
  CHECK(data::read_image(fixture_path("images/turned6.jpg")).shape() == Shape{3, 24, 16});
}

TEST_CASE("a mask is its palette's indices, or all 16 bits of its grey") {
  const Tensor classes = floor_divide(arange(16), 4).unsqueeze(1) + floor_divide(arange(24), 12);
  CHECK(equal(data::read_mask(fixture_path("images/palette_mask.png")), classes));
  CHECK(equal(data::read_mask(fixture_path("images/wide_mask.png")), classes * 300));
  CHECK_ERROR(data::read_mask(fixture_path("images/turned3.png")), FileError, "is in colour");
  CHECK_ERROR(data::read_mask(fixture_path("images/cmyk.jpg")), FileError, "not a PNG");
}

TEST_CASE(
    "a cut or changed file is refused by name or decodes, and a huge one is never allocated") {
  const TemporaryFolder folder;
  RandomStream draws(1);
  for (const char* name : {"images/turned6.jpg", "images/turned5.png"}) {
    const std::string bytes = detail::read_file(fixture_path(name));
    for (std::size_t size = 0; size + 25 < bytes.size(); size += 7)
      CHECK_ERROR(data::read_image(folder.write("cut", bytes.substr(0, size))), FileError, "/cut'");
    for (int i = 0; i < 100; ++i) {
      std::string changed = bytes;
      changed[draws.integer(0, std::ssize(bytes))] = static_cast<char>(draws.bits());
      try {
        CHECK(data::read_image(folder.write("changed", changed)).size(0) == 3);
      } catch (const FileError& error) {
        CHECK(contains(error.what(), "/changed'"));
      }
    }
  }
  std::string jpeg = detail::read_file(fixture_path("images/turned6.jpg"));
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\xF0\xF0\xF0\xF0");
  CHECK_ERROR(data::read_image(folder.write("huge", jpeg)), FileError, "limit is 100000000 pixels");
  std::string png = detail::read_file(fixture_path("images/turned5.png"));
  png[17] = png[21] = 1;
  for (int i = 0; i < 4; ++i)
    png[29 + i] = static_cast<char>(checksum(&png[12], 17) >> (24 - 8 * i));
  CHECK_ERROR(data::read_image(folder.write("huge", png)), FileError, "limit is 100000000 pixels");
}

TEST_CASE("a photograph decoded at a reduced size is nearly the whole one, shrunk" *
          doctest::skip(!exists(shared_data("formats")))) {
  const std::string path = shared_data("formats/jpeg/flower.jpg");
  const Tensor middle = data::read_image(path).narrow(2, 60, 360).unsqueeze(0) / 255;
  for (const int64_t side : {20, 200}) {
    const Tensor loaded = data::load_image(path, {side, 1, Interpolation::bilinear, {}});
    CHECK(abs(loaded - interpolate(middle, side, {.antialias = true})[0]).mean().item() <
          2.0 / 255);
  }
}

TEST_CASE("NIfTI files of every plain type, version and byte order are read and scaled") {
  const TemporaryFolder folder;
  for (const std::string type : {"u1", "i1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"}) {
    const std::string path = fixture_path("images/" + type + ".nii.gz");
    CHECK_MESSAGE(equal(data::read_nifti(path), arange(48).view({2, 2, 3, 4}) * 0.5 + 3), type);
    data::write_nifti_mask(folder / "mask.nii", arange(24).view({2, 3, 4}), path);
    CHECK(equal(data::read_nifti(folder / "mask.nii"), arange(24, DType::f32).view({1, 2, 3, 4})));
  }
  std::string bytes = detail::read_file(folder / "mask.nii");
  CHECK_ERROR(data::read_nifti(folder.write("cut.nii", bytes.substr(0, bytes.size() - 1))),
              FileError, "cut short");
  CHECK_ERROR(data::read_nifti(folder.write("text.nii", "not a volume")), FileError, "text.nii");
  bytes[28] = 1;
  CHECK_ERROR(data::read_nifti(folder.write("huge.nii", bytes)), FileError, "over the limit");
}

TEST_CASE("a scan's channels are standardised where they aren't zero") {
  const TemporaryFolder folder;
  write_volume(folder / "scan.nii", tensor({0, 10, 30})[arange(24) % 3]);
  CHECK(equal(data::load_slices({folder / "scan.nii"}),
              tensor({0.0, -1.0, 1.0})[arange(24) % 3].view({2, 1, 3, 4})));
}

}  // namespace
}  // namespace stretto::testing
