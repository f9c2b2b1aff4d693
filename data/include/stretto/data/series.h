// Whole series of unequal lengths, each with several channels and a label.
#pragma once

#include <optional>

#include "stretto/data/batch.h"
#include "stretto/data/table.h"

namespace stretto::data {

/// One series.
struct Series {
  std::string name;   ///< Its id, or else its line.
  int64_t line = 0;   ///< Where it starts in its file.
  Tensor values;      ///< [channels, steps]
  std::string label;  ///< As written; empty if it has none.
};

/// A file's series.
struct SeriesFile {
  std::vector<std::string> channels;  ///< In a .ts file, "0", "1" and so on.
  std::vector<Series> series;
  std::optional<bool> has_values;  ///< Whether the labels are values, if the file says.
  char decimal = '.';              ///< The labels'.
};

/// The columns of a table that has a row for each step of each series.
struct SeriesColumns {
  std::string id = "id";
  /// What orders the steps: numbers or dates. By default a column named time, timestamp, date or
  /// step, and without one, the order of the rows.
  std::string time;
  std::string label = "label";        ///< A table may lack it.
  std::vector<std::string> channels;  ///< By default all the others, in the order of their names.
  TableFormat format;
};

/// Reads a .ts file, as the UCR and UEA archives have them, or else a table. A missing value is
/// interpolated from its neighbours. Steps count as evenly spaced.
SeriesFile read_series(const std::string& path, const SeriesColumns& columns = {});

/// "inputs" [N, channels, longest], padded with zeros, and their "lengths".
Batch pad_series(const std::vector<Tensor>& series);

}  // namespace stretto::data
