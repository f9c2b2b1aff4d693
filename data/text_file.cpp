#include "data/text_file.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/format.h"
#include "data/text/utf8.h"

namespace stretto::detail {
namespace {

constexpr std::size_t kTextBlockBytes = 1 << 16;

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

bool is_ascii(std::string_view bytes) {
  unsigned all = 0;
  for (const char byte : bytes) all |= static_cast<unsigned char>(byte);
  return all < 0x80;
}

}  // namespace

void require_short_line(std::string& text, const std::string& path, std::int64_t line) {
  if (text.size() > kMaxLineBytes)
    fail<FileError>(
        "'{}', line {}: this is longer than {} MiB, the limit for a line, a row or a document. "
        "Split it, or check that no quote is left open.",
        path, line, kMaxLineBytes >> 20U);
  // Pages that are never written take no memory.
  if (text.size() > kMaxLineBytes / 16) text.reserve(kMaxLineBytes + 4 * kTextBlockBytes);
}

std::string TextReader::take_utf16() {
  const int high = encoding_ == Encoding::utf16_big ? 0 : 1;
  const auto unit = [&](std::size_t i) -> std::uint32_t {
    return static_cast<unsigned char>(undecoded_[i + high]) * 256U +
           static_cast<unsigned char>(undecoded_[i + 1 - high]);
  };
  std::string text;
  std::size_t at = 0;
  for (; at + 2 <= undecoded_.size(); at += 2) {
    std::uint32_t code = unit(at);
    if (code >> 10U == 0xD800U >> 10U) {
      if (at + 4 > undecoded_.size()) break;
      code = 0x10000 + ((code & 0x3FFU) << 10U) + (unit(at += 2) & 0x3FFU);
    }
    append_utf8(text, code);
  }
  undecoded_.erase(0, at);
  if (is_at_end_ && !undecoded_.empty())
    fail<FileError>("'{}' is cut short in the middle of a UTF-16 character. Save it again.", path_);
  return text;
}

std::string TextReader::take_bytes() {
  // A character that may go on in the next block waits for it.
  std::size_t whole = undecoded_.size();
  for (std::size_t back = 1; !is_at_end_ && back <= 3; ++back) {
    if (static_cast<unsigned char>(undecoded_[undecoded_.size() - back]) < 0xC0) continue;
    whole -= back;
    break;
  }
  std::string bytes = std::exchange(undecoded_, undecoded_.substr(whole));
  bytes.resize(whole);
  if (is_ascii(bytes)) return bytes;
  const Utf8Survey survey(bytes);
  has_multibyte_ |= survey.has_valid_multibyte;
  if (!survey.is_valid() && first_invalid_line_ == 0)
    first_invalid_line_ = line_ + std::count(bytes.data(), &bytes[survey.first_invalid], '\n');
  if (first_invalid_line_ == 0) return bytes;
  if (!has_multibyte_ || bytes.find('\0') != std::string::npos) return from_windows_1252(bytes);
  fail<FileError>(
      "'{}', line {}: this is not valid UTF-8, though other text in the file is. Correct it, or "
      "save the file as UTF-8 again.",
      path_, first_invalid_line_);
}

bool TextReader::read_more(std::string& text) {
  if (is_at_end_) return false;
  const std::size_t before = undecoded_.size();
  undecoded_.resize(before + kTextBlockBytes);
  undecoded_.resize(before + stream_(&undecoded_[before], kTextBlockBytes));
  is_at_end_ = undecoded_.size() < before + kTextBlockBytes;
  if (encoding_ == Encoding::unread) {
    encoding_ = undecoded_.starts_with("\xFF\xFE")   ? Encoding::utf16_little
                : undecoded_.starts_with("\xFE\xFF") ? Encoding::utf16_big
                                                     : Encoding::bytes;
    if (encoding_ != Encoding::bytes) undecoded_.erase(0, 2);
    else if (undecoded_.starts_with("\xEF\xBB\xBF")) undecoded_.erase(0, 3);
  }
  std::string block = encoding_ == Encoding::bytes ? take_bytes() : take_utf16();
  if (block.find('\0') != std::string::npos)
    fail<FileError>("'{}' is not a text file. If it is a workbook, save the sheet as CSV.", path_);
  if (follows_return_ || block.find('\r') != std::string::npos) {
    std::size_t length = 0;
    for (const char letter : block) {
      if (letter != '\n' || !follows_return_) block[length++] = letter == '\r' ? '\n' : letter;
      follows_return_ = letter == '\r';
    }
    block.resize(length);
  }
  line_ += std::ranges::count(block, '\n');
  text += block;
  return true;
}

std::size_t LineReader::length_to_line_end(std::size_t least) {
  for (;;) {
    const std::size_t end = held_.find('\n', start_ + least);
    if (end != std::string::npos) return end - start_;
    if (!reader_) return held_.size() - start_;
    held_.erase(0, std::exchange(start_, 0));
    const std::int64_t whole_lines =
        held_.size() > kMaxLineBytes ? std::ranges::count(held_, '\n') : 0;
    require_short_line(held_, path, line + 1 + whole_lines);
    least = std::max(least, held_.size());
    if (!reader_->read_more(held_)) reader_.reset();
  }
}

std::optional<std::string_view> LineReader::next() {
  const std::size_t length = length_to_line_end(0);
  if (start_ == held_.size()) return std::nullopt;
  ++line;
  const std::string_view text(&held_[start_], length);
  start_ = std::min(start_ + length + 1, held_.size());
  return text;
}

std::string_view LineReader::peek() {
  const std::size_t length = length_to_line_end(1 << 20);
  return {&held_[start_], length};
}

std::string read_text(const std::string& path) {
  std::string text;
  for (TextReader reader(path); reader.read_more(text);) {
  }
  return text;
}

std::vector<std::string> read_lines(const std::string& path) {
  std::vector<std::string> lines;
  LineReader reader(path);
  while (const auto line = reader.next()) lines.emplace_back(*line);
  return lines;
}

std::string_view trimmed(std::string_view text) {
  const auto is_visible = [](unsigned char byte) { return byte > ' ' && byte < 0x7F; };
  if (text.empty() || (is_visible(text.front()) && is_visible(text.back()))) return text;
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

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return lower;
}

std::string text_extension(const std::string& path) {
  const std::filesystem::path name = lowercase(path);
  return (name.extension() == ".gz" ? name.stem() : name).extension();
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
