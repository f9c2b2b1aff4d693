// sktime's .ts format. After "@" lines that end with "@data", each line is a series: its channels
// and then any label, with colons between them, and commas between a channel's values.
#include <cmath>
#include <limits>
#include <sstream>

#include "base/format.h"
#include "data/series/series.h"

namespace stretto::detail {
namespace {

std::vector<std::string> parts_between(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    parts.emplace_back(trimmed(text.substr(start, end - start)));
    start = end + 1;
  }
  return parts;
}

// Whether each series has a label.
bool read_ts_header(LineReader& lines, data::SeriesFile& file) {
  while (const std::optional<std::string_view> line = lines.next()) {
    std::string tag, value;
    std::istringstream(lowercase(trimmed(*line))) >> tag >> value;
    if (tag == "@data") return file.has_values.has_value();
    if (tag == "@timestamps" && value == "true")
      fail<FileError>(
          "'{}' has a time stamp on each value. Write it as a table, with columns id and time.",
          lines.path);
    if ((tag == "@classlabel" || tag == "@targetlabel") && value == "true")
      file.has_values = tag == "@targetlabel";
  }
  fail<FileError>("'{}' has no line @data, so it is not a .ts file of series.", lines.path);
}

std::vector<float> channel_of(const std::string& text, const std::string& place) {
  const data::Table numbers{.decimal = '.'};
  std::vector<float> values;
  for (const std::string& cell : parts_between(text, ',')) {
    const std::optional<double> number =
        data::Table::is_missing(cell) ? NAN : numbers.parse_number(cell);
    if (!number || std::abs(*number) > std::numeric_limits<float>::max())
      fail<FileError>("{}: '{}' is not a number that f32 holds. Write ? for a missing one.", place,
                      cell.substr(0, 40));
    values.push_back(static_cast<float>(*number));
  }
  return values;
}

}  // namespace

data::SeriesFile read_ts(LineReader lines) {
  data::SeriesFile file;
  const bool has_labels = read_ts_header(lines, file);
  while (const std::optional<std::string_view> line = lines.next()) {
    const std::string_view text = trimmed(*line);
    if (text.empty() || text.starts_with('#') || text.starts_with('%')) continue;
    const std::string place = formatted("'{}', line {}", lines.path, lines.line);
    std::vector<std::string> parts = parts_between(text, ':');
    data::Series series{formatted("line {}", lines.line), lines.line};
    if (has_labels &&
        (parts.size() < 2 || parts.back().empty() || parts.back().find(',') != std::string::npos))
      fail<FileError>("{}: it has no label after a last colon. The file may be cut short.", place);
    if (has_labels) {
      series.label = parts.back();
      parts.pop_back();
    }
    while (file.series.empty() && file.channels.size() < parts.size())
      file.channels.push_back(std::to_string(file.channels.size()));
    if (parts.size() != file.channels.size())
      fail<FileError>("{}: it has {} channel(s), and the first series has {}.", place, parts.size(),
                      file.channels.size());
    std::vector<std::vector<float>> channels;
    channels.reserve(parts.size());
    for (const std::string& part : parts) channels.push_back(channel_of(part, place));
    series.values = series_values(std::move(channels), place);
    file.series.push_back(std::move(series));
  }
  return file;
}

}  // namespace stretto::detail
