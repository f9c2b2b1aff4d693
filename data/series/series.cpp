#include "data/series/series.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "stretto/tensor/factories.h"

namespace stretto {
namespace {

// Before the first value and after the last, it stays level. False if there is none.
bool fill_gaps(std::vector<float>& values) {
  std::optional<std::size_t> known;
  for (std::size_t next = 0; next < values.size(); ++next) {
    if (std::isnan(values[next])) continue;
    for (std::size_t gap = known ? *known + 1 : 0; gap < next; ++gap)
      values[gap] =
          known ? std::lerp(values[*known], values[next],
                            static_cast<float>(gap - *known) / static_cast<float>(next - *known))
                : values[next];
    known = next;
  }
  for (std::size_t gap = known.value_or(values.size()) + 1; known && gap < values.size(); ++gap)
    values[gap] = values[*known];
  return known.has_value();
}

}  // namespace

Tensor detail::series_values(std::vector<std::vector<float>> channels, const std::string& place) {
  std::size_t steps = channels.at(0).size();
  for (const std::vector<float>& channel : channels) {
    if (channel.size() != steps)
      fail<FileError>("{}: its channels have {} and {} steps, and must have the same.", place,
                      steps, channel.size());
  }
  while (steps > 0 && std::ranges::all_of(channels, [&](const std::vector<float>& channel) {
           return std::isnan(channel[steps - 1]);
         }))
    --steps;
  std::vector<float> all;
  for (std::size_t i = 0; i < channels.size(); ++i) {
    channels[i].resize(steps);
    if (!fill_gaps(channels[i]))
      fail<FileError>("{}: its channel {} of {} has no value at all.", place, i + 1,
                      channels.size());
    all.insert(all.end(), channels[i].begin(), channels[i].end());
  }
  return tensor(all).view({std::ssize(channels), -1});
}

data::SeriesFile data::read_series(const std::string& path, const SeriesColumns& columns) {
  SeriesFile file = detail::text_extension(path) == ".ts"
                        ? detail::read_ts(detail::LineReader(path))
                        : detail::read_long_table(path, columns);
  if (file.series.empty()) fail<FileError>("'{}' has no series.", path);
  return file;
}

Batch data::pad_series(const std::vector<Tensor>& series) {
  std::vector<int64_t> lengths;
  for (const Tensor& values : series) {
    if (values.dim() != 2 || values.size(0) != series[0].size(0))
      fail<ShapeError>(
          "pad_series: each series must be [channels, steps], with the same channels; got {}.",
          values.shape());
    lengths.push_back(values.size(1));
  }
  if (series.empty()) return {};
  const Tensor inputs = empty({std::ssize(series), series[0].size(0), std::ranges::max(lengths)},
                              DType::f32, MemoryFormat::channels_last)
                            .zero_();
  for (int64_t i = 0; i < std::ssize(series); ++i)
    inputs[i].slice(1, 0, lengths[i]).copy_(series[i]);
  return {{"inputs", inputs}, {"lengths", tensor(lengths)}};
}

}  // namespace stretto
