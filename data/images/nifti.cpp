// The reference library prints its complaints and fills a cut file with zeros, so the few fields
// that matter are read here.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/files.h"
#include "base/format.h"
#include "data/byte_stream.h"
#include "data/images/voxel_grid.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/volumes.h"

namespace stretto::data {
namespace {

constexpr int kInt16 = 4;
constexpr int kNoExtensions = 4;  // the bytes between a header and its values
constexpr int kIntentLabel = 1002;

// Calls `body(T{})` with the type of one of the format's codes. False if it isn't a plain number.
template <class Body>
bool with_voxel_type(int code, Body body) {
  const auto attempt = [&](int known, auto type) {
    if (code == known) body(type);
    return code == known;
  };
  return attempt(2, std::uint8_t{}) || attempt(kInt16, std::int16_t{}) ||
         attempt(8, std::int32_t{}) || attempt(16, float{}) || attempt(64, double{}) ||
         attempt(256, std::int8_t{}) || attempt(512, std::uint16_t{}) ||
         attempt(768, std::uint32_t{}) || attempt(1024, std::int64_t{}) ||
         attempt(1280, std::uint64_t{});
}

template <class T>
T in_order(T value, bool swapped) {
  auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(value);
  if (swapped) std::reverse(bytes.begin(), bytes.end());
  return std::bit_cast<T>(bytes);
}

// A field's offset, and its type's code.
struct Field {
  int64_t offset;
  int type;
};

struct Version {
  std::int32_t size;
  int64_t magic;
  Field datatype, bitpix, rank, data_offset, slope, intercept;
  int64_t size_bytes;  // each dimension's size follows the rank
  Field display_max, intent, qform_code, sform_code;
  Field spacing, quaternion, sform;  // each is the first of several reals

  Field real(Field first, int64_t i) const {
    return {first.offset + i * (first.type == 16 ? 4 : 8), first.type};
  }
  Field dimension(int64_t i) const { return {rank.offset + i * size_bytes, rank.type}; }
};

constexpr std::array<Version, 2> kVersions = {{{348,
                                                344,
                                                {70, 4},
                                                {72, 4},
                                                {40, 4},
                                                {108, 16},
                                                {112, 16},
                                                {116, 16},
                                                2,
                                                {124, 16},
                                                {68, 4},
                                                {252, 4},
                                                {254, 4},
                                                {76, 16},
                                                {256, 16},
                                                {280, 16}},
                                               {540,
                                                4,
                                                {12, 4},
                                                {14, 4},
                                                {16, 1024},
                                                {168, 1024},
                                                {176, 64},
                                                {184, 64},
                                                8,
                                                {192, 64},
                                                {504, 8},
                                                {344, 8},
                                                {348, 8},
                                                {104, 64},
                                                {352, 64},
                                                {400, 64}}}};

class NiftiFile {
 public:
  explicit NiftiFile(const std::string& path) : path_(path), stream_(detail::open_stream(path)) {
    std::int32_t size = 0;
    read(&size, sizeof size);
    swapped = size != kVersions[0].size && size != kVersions[1].size;
    version = kVersions[in_order(size, swapped) == kVersions[1].size ? 1 : 0];
    if (in_order(size, swapped) != version.size) refuse("it doesn't begin with a header's size");
    header.resize(version.size);
    std::memcpy(header.data(), &size, sizeof size);
    read(&header[sizeof size], version.size - int64_t{sizeof size});
    if (header.compare(version.magic, 2, "n+") != 0)
      refuse("its header and its values must be in one file");
  }

  double get(Field field) const {
    double result = 0;
    with_voxel_type(field.type, [&]<class T>(T value) {
      std::memcpy(&value, &header[field.offset], sizeof value);
      result = static_cast<double>(in_order(value, swapped));
    });
    return result;
  }

  void set(Field field, double number) {
    with_voxel_type(field.type, [&]<class T>(T value) {
      value = in_order(static_cast<T>(number), swapped);
      std::memcpy(&header[field.offset], &value, sizeof value);
    });
  }

  // Dimensions beyond the third all count as channels.
  Shape shape() const {
    const double rank = get(version.rank);
    if (rank < 2 || rank > 7) refuse(formatted("it claims {} dimensions", rank));
    Shape sizes{1, 1, 1, 1};
    double voxels = 1;
    for (int64_t i = 1; i <= static_cast<int64_t>(rank); ++i) {
      const double size = get(version.dimension(i));
      if (size < 1) refuse(formatted("it claims a size of {}", size));
      voxels *= size;
      if (voxels > kMaxVoxels) refuse(formatted("it is over the limit of {} voxels", kMaxVoxels));
      sizes[std::max<int64_t>(4 - i, 0)] *= static_cast<int64_t>(size);
    }
    return sizes;
  }

  // The sform if there is one, as nibabel has it, and otherwise the qform.
  std::optional<detail::Affine> affine() const {
    const auto real = [&](Field first, int64_t i) { return get(version.real(first, i)); };
    detail::Affine result{};
    if (get(version.sform_code) > 0) {
      for (int64_t i = 0; i < 12; ++i) result[i / 4][i % 4] = real(version.sform, i);
      return result;
    }
    if (!(get(version.qform_code) > 0)) return std::nullopt;
    const double b = real(version.quaternion, 0);
    const double c = real(version.quaternion, 1);
    const double d = real(version.quaternion, 2);
    const double a = std::sqrt(std::max(1 - b * b - c * c - d * d, 0.0));
    result = {{{a * a + b * b - c * c - d * d, 2 * (b * c - a * d), 2 * (b * d + a * c)},
               {2 * (b * c + a * d), a * a + c * c - b * b - d * d, 2 * (c * d - a * b)},
               {2 * (b * d - a * c), 2 * (c * d + a * b), a * a + d * d - b * b - c * c}}};
    for (int64_t row = 0; row < 3; ++row) {
      for (int64_t axis = 0; axis < 3; ++axis) result[row][axis] *= real(version.spacing, axis + 1);
      if (real(version.spacing, 0) < 0) result[row][2] *= -1;
      result[row][3] = real(version.quaternion, 3 + row);
    }
    return result;
  }

  Tensor values() {
    const Shape sizes = shape();
    const double gap = std::max<double>(get(version.data_offset) - version.size, kNoExtensions);
    if (!(gap < 1e8)) refuse("its values start at an impossible place");
    std::string extensions(static_cast<std::size_t>(gap), '\0');
    read(extensions.data(), std::ssize(extensions));
    const bool is_scaled = std::isfinite(get(version.slope)) && get(version.slope) != 0;
    const double slope = is_scaled ? get(version.slope) : 1;
    const double intercept =
        is_scaled && std::isfinite(get(version.intercept)) ? get(version.intercept) : 0;
    Tensor result = empty(sizes);
    const auto convert = [&]<class T>(T) {
      std::vector<T> row(sizes[3]);
      float* to = result.data<float>();
      for (int64_t left = sizes.numel(); left > 0; left -= sizes[3]) {
        read(row.data(), sizes[3] * int64_t{sizeof(T)});
        for (const T value : row)
          *to++ =
              static_cast<float>(static_cast<double>(in_order(value, swapped)) * slope + intercept);
      }
    };
    if (!with_voxel_type(static_cast<int>(get(version.datatype)), convert))
      refuse(formatted("its data type, {}, is not a plain integer or real one",
                       get(version.datatype)));
    return result;
  }

  Version version{};
  bool swapped = false;
  std::string header;

 private:
  [[noreturn]] void refuse(const std::string& reason) const {
    fail<FileError>("'{}' can't be read as NIfTI: {}.", path_, reason);
  }
  void read(void* to, int64_t bytes) {
    if (stream_(to, bytes) != bytes) refuse("it is cut short");
  }

  std::string path_;
  detail::ByteStream stream_;
};

}  // namespace

Tensor read_nifti(const std::string& path) { return NiftiFile(path).values(); }

void write_nifti_mask(const std::string& path, const Tensor& mask, const std::string& like) {
  NiftiFile file(like);
  if (mask.shape() != file.shape().slice(1, 4))
    fail<ShapeError>("write_nifti_mask: '{}' is {}, but the mask is {}.", like,
                     file.shape().slice(1, 4), mask.shape());
  const Version& v = file.version;
  for (const auto& [field, value] : {std::pair(v.datatype, kInt16),
                                     {v.bitpix, 16},
                                     {v.rank, 3},
                                     {v.dimension(3), static_cast<int>(mask.size(0))},
                                     {v.dimension(4), 1},
                                     {v.data_offset, v.size + kNoExtensions},
                                     {v.slope, 1},
                                     {v.intercept, 0},
                                     {v.display_max, 0},
                                     {v.real(v.display_max, 1), 0},
                                     {v.intent, kIntentLabel}})
    file.set(field, value);
  std::string bytes = file.header + std::string(kNoExtensions, '\0');
  for (const std::int32_t label : mask.to_vector<std::int32_t>()) {
    const auto pair = std::bit_cast<std::array<char, 2>>(
        in_order(static_cast<std::int16_t>(label), file.swapped));
    bytes.append(pair.begin(), pair.end());
  }
  detail::write_file(path, bytes);
}

Tensor load_slices(const std::vector<std::string>& paths) {
  std::vector<Tensor> channels;
  for (const std::string& path : paths) {
    if (&path != paths.data()) detail::require_same_grid(paths[0], path);
    for (const Tensor& raw : unbind(read_nifti(path))) {
      if (!channels.empty() && raw.shape() != channels[0].shape())
        fail<FileError>("'{}' is {}, but '{}' is {}. A scan's files must be alike.", path,
                        raw.shape(), paths[0], channels[0].shape());
      const Tensor inside = (raw != 0) & isfinite(raw);
      const Tensor count = clamp_min(sum(inside), 1);
      const Tensor centred = where(inside, raw - sum(where(inside, raw, 0)) / count, 0);
      channels.push_back(centred / clamp_min(norm(centred) / sqrt(count), 1e-20));
    }
  }
  return stack(channels, 1);
}

}  // namespace stretto::data

stretto::detail::VoxelGrid stretto::detail::voxel_grid_of(const std::string& path) {
  const data::NiftiFile file(path);
  return {file.shape().slice(1, 4), file.affine()};
}
