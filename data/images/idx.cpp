// The IDX format: two zero bytes, a type code, the rank, the sizes, then the values, all
// big-endian.
#include <algorithm>

#include "base/format.h"
#include "data/byte_stream.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/image_sets.h"
#include "tensor/raw.h"

namespace stretto::data {
namespace {

struct IdxType {
  std::uint8_t code;
  int64_t bytes;
  DType dtype;
};

constexpr std::array kTypes = {IdxType{0x08, 1, DType::u8},  IdxType{0x09, 1, DType::i32},
                               IdxType{0x0B, 2, DType::i32}, IdxType{0x0C, 4, DType::i32},
                               IdxType{0x0D, 4, DType::f32}, IdxType{0x0E, 8, DType::f64}};

class IdxReader {
 public:
  explicit IdxReader(const std::string& path) : path_(path), stream_(detail::open_stream(path)) {}

  Tensor read() {
    const auto magic = read_word();
    const auto type = std::find_if(kTypes.begin(), kTypes.end(),
                                   [&](const IdxType& t) { return t.code == magic[2]; });
    if (magic[0] != 0 || magic[1] != 0 || type == kTypes.end() || magic[3] >= Shape::kMaxRank) {
      fail<FileError>("'{}' is not an IDX file: it doesn't begin with an IDX header.", path_);
    }
    Shape shape;
    double promised = 1;
    for (int dim = 0; dim < magic[3]; ++dim) {
      int64_t size = 0;
      for (const std::uint8_t byte : read_word()) size = size * 256 + byte;
      shape.push_back(size);
      promised *= static_cast<double>(std::max<int64_t>(size, 1));
    }
    if (promised > 0x1p50) refuse_cut(shape);
    return decode(read_values(shape, type->bytes), *type).view(shape);
  }

 private:
  [[noreturn]] void refuse_cut(const Shape& shape) const {
    fail<FileError>(
        "'{}' is cut short: it holds fewer values than its header's shape, {}. Copy or download it "
        "again.",
        path_, shape);
  }

  std::array<std::uint8_t, 4> read_word() {
    std::array<std::uint8_t, 4> word{};
    if (stream_(word.data(), 4) != 4)
      fail<FileError>("'{}' is cut short inside its header. Copy or download it again.", path_);
    return word;
  }

  // Memory is taken only as the values arrive, so a wrong header can't claim any.
  Tensor read_values(const Shape& shape, int64_t value_bytes) {
    constexpr int64_t kFirstPiece = int64_t{1} << 26;
    const int64_t total = shape.numel() * value_bytes;
    Tensor bytes = empty({0}, DType::u8);
    while (bytes.numel() < total) {
      const int64_t done = bytes.numel();
      const Tensor grown = empty({std::min(total, std::max(kFirstPiece, 2 * done))}, DType::u8);
      grown.slice(0, 0, done).copy_(bytes);
      bytes = grown;
      if (stream_(bytes.data<std::uint8_t>() + done, bytes.numel() - done) != bytes.numel() - done)
        refuse_cut(shape);
    }
    if (char extra = 0; stream_(&extra, 1) != 0)
      fail<FileError>("'{}' holds more values than its header's shape, {}.", path_, shape);
    return bytes;
  }

  static Tensor decode(const Tensor& bytes, const IdxType& type) {
    if (type.dtype == DType::u8) return bytes;
    const int64_t width = size_of(type.dtype);
    Tensor values = empty({bytes.numel() / type.bytes}, type.dtype);
    const std::uint8_t* from = bytes.data<std::uint8_t>();
    auto* to = array_of(values).as<std::uint8_t>();
    for (int64_t i = values.numel(); i > 0; --i, from += type.bytes, to += width) {
      std::fill_n(to, width, *from >= 0x80 ? 0xFF : 0);  // extends a narrow integer's sign
      std::reverse_copy(from, from + type.bytes, to);
    }
    return values;
  }

  std::string path_;
  detail::ByteStream stream_;
};

}  // namespace

Tensor read_idx(const std::string& path) { return IdxReader(path).read(); }

}  // namespace stretto::data
