#include "data/text/documents.h"

#include <glob.h>

#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "base/format.h"
#include "data/byte_stream.h"
#include "data/tables/reader.h"
#include "data/text/utf8.h"
#include "stretto/tensor/scope.h"

namespace stretto::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kPieceBytes = 1 << 16;

std::vector<std::string> matches_of(const std::string& pattern) {
  if (is_present(pattern)) return {pattern};
  glob_t found{};
  glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

void add_files(const fs::path& path, std::vector<std::string>& files) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return files.push_back(path);
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    if (!entry.path().filename().string().starts_with('.')) add_files(entry.path(), files);
  }
  if (error) fail<FileError>("cannot read the folder '{}': {}.", path.string(), error.message());
}

// Holds as much of a file as has been read and not yet taken.
class Reader {
 public:
  explicit Reader(const std::string& path) : path_(path), stream_(open_text_stream(path)) {
    read_more();
    if (held.starts_with("\xEF\xBB\xBF")) held.erase(0, 3);
    if (held.substr(0, 256).find('\0') != std::string::npos || held.starts_with("\xFF\xFE"))
      fail<FileError>("'{}' is not UTF-8 text or JSON Lines. Save it as UTF-8, or leave it out.",
                      path);
  }

  bool read_more() {
    const std::size_t before = held.size();
    held.resize(before + kPieceBytes);
    held.resize(before + stream_(&held[before], kPieceBytes));
    return held.size() > before;
  }

  // The length of the next line, without its end. It reads on until it holds all of it.
  std::size_t line_length() {
    for (std::size_t searched = 0;;) {
      if (const std::size_t end = held.find('\n', searched); end != std::string::npos) return end;
      require_short_line(held, path_, line);
      searched = held.size();
      if (!read_more()) return searched;
    }
  }

  std::string take(std::size_t count) {
    std::string text = held.substr(0, count);
    held.erase(0, count);
    const auto lines_before = [&](std::size_t end) {
      return std::count(text.data(), text.data() + end, '\n');
    };
    if (const Utf8Survey survey(text); !survey.is_valid()) {
      if (!std::exchange(has_warned_, true))
        notify(formatted("'{}', line {}: this is not valid UTF-8. Such bytes are read as U+FFFD.",
                         path_, line + lines_before(survey.first_invalid)));
      text = to_utf8(from_utf8(text));
    }
    line += lines_before(text.size());
    return text;
  }

  std::string held;
  std::int64_t line = 1;  // of what is taken next

 private:
  std::string path_;
  ByteStream stream_;
  bool has_warned_ = false;
};

bool is_json_lines(const std::string& path, Reader& reader) {
  const std::string ending = text_extension(path);
  if (ending == ".json" || ending == ".jsonl" || ending == ".ndjson") return true;
  if (!reader.held.starts_with("{\"")) return false;
  const std::size_t last = reader.held.find_last_not_of(" \r", reader.line_length() - 1);
  return reader.held[last] == '}';
}

// Every tokenizer starts a new word at a space that follows a visible character.
std::size_t safe_cut(std::string_view text) {
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(text[i]); };
  for (const bool is_picky : {true, false}) {
    for (std::size_t i = text.size() - 1; i > 0; --i) {
      if (byte(i - 1) <= ' ') continue;
      if (is_picky ? text[i] == ' ' && byte(i - 1) < 0x7F : byte(i) <= ' ') return i;
    }
  }
  std::size_t cut = text.size() - 1;
  while (cut + 4 > text.size() && (byte(cut) & 0xC0U) == 0x80) --cut;
  return cut;
}

std::string with_plain_line_ends(std::string text) {
  std::size_t length = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r' || text[i + 1] != '\n') text[length++] = text[i];
  }
  text.resize(length);
  return text;
}

void hand_over(std::string_view document, const PieceSink& sink) {
  while (document.size() > 4 * kPieceBytes) {
    const std::size_t cut = safe_cut(document.substr(0, kPieceBytes));
    sink(std::string(document.substr(0, cut)), false);
    document.remove_prefix(cut);
  }
  sink(std::string(document), true);
}

void read_column(const std::string& path, const std::string& field, const PieceSink& sink) {
  const auto table = open_delimited(LineReader(path), {.expected = {field}});
  std::size_t column = 0;
  try {
    column = table->head.column(field);
  } catch (const FileError& error) {
    fail<FileError>(
        "{} Set field to the one with the text, or name the file .txt to learn all of it.",
        error.what());
  }
  for (data::Table::Row row; table->next(row);) hand_over(row.cells[column], sink);
}

}  // namespace

std::vector<std::string> corpus_files(const std::vector<std::string>& paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    const std::ptrdiff_t before = std::ssize(files);
    for (const std::string& match : matches_of(path)) add_files(match, files);
    if (std::ssize(files) == before)
      fail<FileError>("there is no file at '{}'. Check the path.", path);
    std::sort(files.begin() + before, files.end());
  }
  return files;
}

bool read_documents(const std::string& path, const std::string& field, const PieceSink& sink) {
  if (const std::string ending = text_extension(path); ending == ".csv" || ending == ".tsv") {
    read_column(path, field, sink);
    return true;
  }
  Reader reader(path);
  if (!is_json_lines(path, reader)) {
    do {
      if (reader.held.size() >= kPieceBytes)
        sink(with_plain_line_ends(reader.take(safe_cut(reader.held))), false);
    } while (reader.read_more());
    sink(with_plain_line_ends(reader.take(reader.held.size())), true);
    return false;
  }
  while (!reader.held.empty() || reader.read_more()) {
    const std::int64_t line = reader.line;
    const std::string text = reader.take(reader.line_length() + 1);
    if (text.find_first_not_of(" \t\r\n") != std::string::npos)
      hand_over(json_line_field(path, line, text, field), sink);
  }
  return true;
}

}  // namespace stretto::detail
