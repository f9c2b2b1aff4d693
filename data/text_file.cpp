// Decodes text as editors and spreadsheets save it.
#include <array>
#include <bit>

#include "data/byte_stream.h"
#include "data/table_text.h"
#include "kernels/format.h"

namespace stretto::detail {
namespace {

void append_utf8(std::string& text, std::uint32_t code) {
  const int extra = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>((extra == 0 ? 0 : 0xFF80U >> extra) | code >> (6 * extra));
  for (int i = extra - 1; i >= 0; --i) text += static_cast<char>(0x80U | (code >> (6 * i) & 0x3FU));
}

std::string from_utf16(const std::string& path, std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t i) -> std::uint32_t {
    if (i + 1 >= bytes.size())
      fail<FileError>("'{}' is cut short in the middle of a UTF-16 character. Save it again.",
                      path);
    return static_cast<unsigned char>(bytes[i + (big_endian ? 0 : 1)]) * 256U +
           static_cast<unsigned char>(bytes[i + (big_endian ? 1 : 0)]);
  };
  std::string text;
  for (std::size_t i = 0; i < bytes.size(); i += 2) {
    std::uint32_t code = unit(i);
    if (code >> 10U == 0xD800U >> 10U)
      code = 0x10000 + ((code & 0x3FFU) << 10U) + (unit(i += 2) & 0x3FFU);
    append_utf8(text, code);
  }
  return text;
}

bool is_utf8(std::string_view bytes) {
  int expected = 0;
  for (const char byte : bytes) {
    const int ones = std::countl_one(static_cast<unsigned char>(byte));
    if ((ones == 1) != (expected > 0) || ones > 4) return false;
    expected = ones > 1 ? ones - 1 : std::max(expected - 1, 0);
  }
  return expected == 0;
}

// It is Latin-1 but for these 32 codes.
std::string from_windows_1252(std::string_view bytes) {
  constexpr std::u16string_view kFrom0x80 =
      u"€\uFFFD‚ƒ„…†‡ˆ‰Š‹Œ\uFFFDŽ\uFFFD\uFFFD‘’“”•–—˜™š›œ\uFFFDžŸ";
  std::string text;
  for (const char byte : bytes) {
    const auto code = static_cast<unsigned char>(byte);
    append_utf8(text, code >= 0x80 && code < 0xA0 ? kFrom0x80[code - 0x80] : code);
  }
  return text;
}

std::string decoded(const std::string& path, std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"))
    return from_utf16(path, bytes.substr(2), bytes[0] == '\xFE');
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  return is_utf8(bytes) ? std::string(bytes) : from_windows_1252(bytes);
}

}  // namespace

std::string read_text(const std::string& path) {
  std::string bytes;
  const ByteStream stream = open_stream(path);
  std::array<char, 1 << 16> piece;
  while (const std::int64_t count = stream(piece.data(), piece.size()))
    bytes.append(piece.data(), count);

  std::string text = decoded(path, bytes);
  if (text.find('\0') != std::string::npos)
    fail<FileError>("'{}' is not a text file. If it is a workbook, save the sheet as CSV.", path);
  std::size_t length = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r' || text[i + 1] != '\n') text[length++] = text[i] == '\r' ? '\n' : text[i];
  }
  text.resize(length);
  return text;
}

std::string_view trimmed(std::string_view text) {
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space :
         {" ", "\t", "\u00A0", "\u202F", "\u200B", "\uFEFF", "\x1A"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string comparable_name(std::string_view name) {
  std::string plain;
  for (name = trimmed(name); !name.empty(); name.remove_prefix(1)) {
    if (name.starts_with("\u00A0")) name.remove_prefix(1);
    else if (name[0] >= 'A' && name[0] <= 'Z') plain += static_cast<char>(name[0] - 'A' + 'a');
    else if (std::string_view(" _-\n").find(name[0]) == std::string_view::npos) plain += name[0];
  }
  return plain;
}

}  // namespace stretto::detail
