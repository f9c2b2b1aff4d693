// Text files as editors and spreadsheets save them, a block or a line at a time.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "data/byte_stream.h"

namespace stretto::detail {

// Also the limit for a table's row, and for a document in JSON Lines.
constexpr std::size_t kMaxLineBytes = 64 << 20;
// Throws if `text` is longer. Otherwise it makes room, so that a long line is never held twice.
void require_short_line(std::string& text, const std::string& path, std::int64_t line);

// Gives UTF-8 with "\n" between its lines, whatever the file was saved as.
class TextReader {
 public:
  explicit TextReader(const std::string& path) : path_(path), stream_(open_text_stream(path)) {}

  // Appends the next block. False if there is none.
  bool read_more(std::string& text);

 private:
  enum class Encoding : std::uint8_t { unread, bytes, utf16_little, utf16_big };

  std::string take_utf16();
  std::string take_bytes();

  std::string path_;
  ByteStream stream_;
  std::string undecoded_;
  Encoding encoding_ = Encoding::unread;
  bool is_at_end_ = false;
  bool follows_return_ = false;
  bool has_multibyte_ = false;
  std::int64_t line_ = 1;
  std::int64_t first_invalid_line_ = 0;
};

class LineReader {
 public:
  explicit LineReader(const std::string& file) : path(file), reader_(file) {}
  // Reads text that is in memory already. `name` is for errors.
  LineReader(std::string name, std::string text) : path(std::move(name)), held_(std::move(text)) {}

  // The next line without its end, valid until the next call.
  std::optional<std::string_view> next();
  // The next megabyte or so of whole lines, which stay unread.
  std::string_view peek();

  std::string path;
  std::int64_t line = 0;  // the number of the latest

 private:
  // The length of what is unread up to the first line end from `least` on, or else of all of it.
  std::size_t length_to_line_end(std::size_t least);

  std::optional<TextReader> reader_;
  std::string held_;
  std::size_t start_ = 0;
};

std::string read_text(const std::string& path);
std::vector<std::string> read_lines(const std::string& path);

// Without the spaces around it, no-break ones included.
std::string_view trimmed(std::string_view text);
// Only the letters of ASCII change.
std::string lowercase(std::string_view text);
// The form in which column names are compared.
std::string comparable_name(std::string_view name);
// The ending of a file's name in lower case, such as ".csv", passing over a ".gz".
std::string text_extension(const std::string& path);

}  // namespace stretto::detail
