#include "recipes/export/gguf_file.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/files.h"
#include "base/format.h"
#include "kernels/quantized.h"
#include "stretto/autograd/ops.h"
#include "tensor/quantized.h"

namespace stretto::recipe {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::uint32_t kGgufVersion = 3;
constexpr int64_t kGgufAlignment = 32;

namespace value_type {
constexpr std::uint32_t kU32 = 4, kI32 = 5, kF32 = 6, kBool = 7, kString = 8, kArray = 9;
}
namespace ggml_type {
constexpr std::uint32_t kF32 = 0, kF16 = 1, kQ4_0 = 2, kQ8_0 = 8;
}

template <class Number>
void put_number(std::string& bytes, Number value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

void put_string(std::string& bytes, const std::string& text) {
  put_number<std::uint64_t>(bytes, text.size());
  bytes += text;
}

int64_t padding_after(int64_t bytes) {
  return (kGgufAlignment - bytes % kGgufAlignment) % kGgufAlignment;
}

std::uint32_t ggml_type_of(const Shape& shape, Quantization format) {
  if (format == Quantization::none) return shape.size() == 1 ? ggml_type::kF32 : ggml_type::kF16;
  return format == Quantization::int8 ? ggml_type::kQ8_0 : ggml_type::kQ4_0;
}

int64_t stored_bytes(const Shape& shape, Quantization format) {
  if (format == Quantization::none) return shape.numel() * (shape.size() == 1 ? 4 : 2);
  return shape.numel() / kernels::kBlockValues * kernels::block_bytes(format);
}

void write_rows(const detail::OutputFile& file, const std::string& name, const Tensor& rows,
                Quantization format) {
  const bool is_f16 = format == Quantization::none && rows.dim() == 2;
  const Tensor values = rows.to(Device::cpu()).to(is_f16 ? DType::f16 : DType::f32).contiguous();
  if (!all(isfinite(values)).item<bool>())
    fail<ValueError>("{} has values that are not finite in {}. Its training may have diverged.",
                     name, values.dtype());
  const auto write = [&](const void* data) {
    file.write({static_cast<const char*>(data),
                static_cast<std::size_t>(stored_bytes(rows.shape(), format))});
  };
  if (is_f16) return write(values.data<Float16>());
  if (format == Quantization::none) return write(values.data<float>());
  const Tensor blocks = detail::empty_quantized(rows.shape(), format);
  detail::quantize_into(blocks, values);
  write(blocks.data<std::uint8_t>());
}

}  // namespace

void GgufFile::begin_key(const std::string& key, std::uint32_t type) {
  ++key_count_;
  put_string(keys_, key);
  put_number(keys_, type);
}

void GgufFile::begin_array(const std::string& key, std::uint32_t type, std::size_t count) {
  begin_key(key, value_type::kArray);
  put_number(keys_, type);
  put_number<std::uint64_t>(keys_, count);
}

void GgufFile::add_bool(const std::string& key, bool value) {
  begin_key(key, value_type::kBool);
  put_number<std::uint8_t>(keys_, value ? 1 : 0);
}

void GgufFile::add_u32(const std::string& key, int64_t value) {
  if (!std::in_range<std::uint32_t>(value))
    fail<ValueError>("GGUF's {} can't hold {}.", key, value);
  begin_key(key, value_type::kU32);
  put_number(keys_, static_cast<std::uint32_t>(value));
}

void GgufFile::add_i32(const std::string& key, int64_t value) {
  if (!std::in_range<std::int32_t>(value)) fail<ValueError>("GGUF's {} can't hold {}.", key, value);
  begin_key(key, value_type::kI32);
  put_number(keys_, static_cast<std::int32_t>(value));
}

void GgufFile::add_f32(const std::string& key, double value) {
  begin_key(key, value_type::kF32);
  put_number(keys_, static_cast<float>(value));
}

void GgufFile::add_string(const std::string& key, const std::string& value) {
  begin_key(key, value_type::kString);
  put_string(keys_, value);
}

void GgufFile::add_array(const std::string& key, const std::vector<std::string>& values) {
  begin_array(key, value_type::kString, values.size());
  for (const std::string& value : values) put_string(keys_, value);
}

void GgufFile::add_array(const std::string& key, const std::vector<std::int32_t>& values) {
  begin_array(key, value_type::kI32, values.size());
  for (const std::int32_t value : values) put_number(keys_, value);
}

void GgufFile::add_array(const std::string& key, const std::vector<float>& values) {
  begin_array(key, value_type::kF32, values.size());
  for (const float value : values) put_number(keys_, value);
}

void GgufFile::add_tensor(const std::string& name, const Shape& shape, Quantization format,
                          int64_t step, RowReader read) {
  tensors_.push_back({name, shape, format, step, std::move(read)});
}

void GgufFile::write(const std::string& path) const {
  std::string header = "GGUF";
  put_number(header, kGgufVersion);
  put_number<std::uint64_t>(header, tensors_.size());
  put_number(header, key_count_);
  header += keys_;
  int64_t offset = 0;
  for (const Entry& entry : tensors_) {
    put_string(header, entry.name);
    put_number(header, static_cast<std::uint32_t>(entry.shape.size()));
    // ggml lists the sizes from the innermost.
    for (int64_t dim = entry.shape.size(); dim-- > 0;)
      put_number<int64_t>(header, entry.shape[dim]);
    put_number(header, ggml_type_of(entry.shape, entry.format));
    put_number(header, offset);
    offset += stored_bytes(entry.shape, entry.format);
    offset += padding_after(offset);
  }
  header.append(padding_after(std::ssize(header)), '\0');

  const detail::OutputFile file(path);
  file.write(header);
  for (const Entry& entry : tensors_) {
    for (int64_t first = 0; first < entry.shape[0]; first += entry.step)
      write_rows(file, entry.name, entry.read(first, std::min(entry.step, entry.shape[0] - first)),
                 entry.format);
    file.write(std::string(padding_after(stored_bytes(entry.shape, entry.format)), '\0'));
  }
  file.sync();
}

}  // namespace stretto::recipe
