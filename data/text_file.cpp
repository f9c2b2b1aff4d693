// Decodes text as editors and spreadsheets save it.
#include <algorithm>
#include <array>

#include "base/format.h"
#include "data/byte_stream.h"
#include "data/table_text.h"
#include "data/text/utf8.h"

namespace stretto::detail {
namespace {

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
  const Utf8Survey survey(bytes);
  if (survey.is_valid()) return std::string(bytes);
  if (!survey.has_valid_multibyte) return from_windows_1252(bytes);
  fail<FileError>(
      "'{}', line {}: this is not valid UTF-8, though other text in the file is. Correct it, or "
      "save the file as UTF-8 again.",
      path, std::count(bytes.begin(), bytes.begin() + survey.first_invalid, '\n') + 1);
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

std::vector<std::string> read_lines(const std::string& path) {
  const std::string text = read_text(path);
  std::vector<std::string> lines;
  for (std::size_t start = 0; start < text.size(); start += lines.back().size() + 1)
    lines.push_back(text.substr(start, text.find('\n', start) - start));
  return lines;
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
