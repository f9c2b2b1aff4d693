// What the two formats of series share.
#pragma once

#include "data/text_file.h"
#include "stretto/data/series.h"

namespace stretto::detail {

data::SeriesFile read_ts(LineReader lines);
data::SeriesFile read_long_table(const std::string& path, const data::SeriesColumns& columns);

// From each channel's values, with NaN for a missing one. Steps at the end that have no value at
// all are padding. `place` is for errors.
Tensor series_values(std::vector<std::vector<float>> channels, const std::string& place);

}  // namespace stretto::detail
