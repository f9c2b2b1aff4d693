#pragma once

#include "stretto/data/table.h"
#include "stretto/data/tokenizer.h"

namespace stretto::data {

/// What a table's label is. `automatic` means classes if the labels are words, or are whole
/// numbers with at most 20 values. With `multilabel` a row may have any number of the classes.
enum class Task : std::uint8_t { automatic, classification, regression, multilabel };

/// What a feature's column holds.
enum class FeatureType : std::uint8_t { number, category, boolean, date, date_and_time };

/// What becomes of a row with a missing value.
enum class Missing : std::uint8_t {
  mean,  ///< A feature takes its column's mean in training; a missing label is an error.
  drop,  ///< The row is left out. When predicting, it is an error.
  error,
};

/// Which of a table's columns are used, and how.
struct TableOptions {
  std::string label;
  Task task = Task::automatic;
  std::vector<std::string> features;  ///< By default every other named column that is of use.
  std::vector<std::string> ids;       ///< Or else columns of ids, for embeddings.
  std::vector<std::string> text;  ///< Or else a column of text, or a pair. None counts as missing.
  std::optional<Tokenizer> tokenizer;  ///< For text. `to_json` leaves it out.
  int64_t max_length = 0;              ///< If positive, longer texts are cut to this many tokens.
  Missing missing = Missing::mean;
  int64_t window = 0;  ///< If positive, a sample is this many rows, with the last one's label.
  int64_t stride = 1;  ///< Rows from one window to the next.
  TableFormat format;
  std::vector<std::string> exclude;          ///< Columns that are not to be features.
  std::map<std::string, FeatureType> types;  ///< For features that aren't what they seem.
  /// Whether a category is one input that holds an id, as `models::TabM` takes it.
  bool embeds_categories = false;
  /// Categories of fewer training rows count as one. By default 5, in a column of over 32.
  std::optional<int64_t> min_count;
  /// For `multilabel`: a column of yes or no for each class. Otherwise `label` lists a row's
  /// classes,
  std::vector<std::string> label_columns;
  std::string label_separators = "|;,";  ///< with any of these between them.
  /// What stands for a missing value, besides an empty cell. By default `Table::is_missing` says.
  std::optional<std::vector<std::string>> missing_values;
  std::optional<std::vector<std::string>>
      missing_labels;  ///< The same for the label, if it differs.

  /// For forecasting: a window's label is that of so many rows after its last. The label's column
  /// is then a feature too.
  int64_t horizon = 0;

  /// `label_columns`, or else `label`.
  std::vector<std::string> labels() const {
    return label_columns.empty() ? std::vector{label} : label_columns;
  }
  /// Whichever of `features`, `ids` and `text` is in use.
  const std::vector<std::string>& input_columns() const {
    return !text.empty() ? text : !ids.empty() ? ids : features;
  }
};

/// Turns tables into data sets, in the way that it learned from the training rows.
///
/// "inputs" are [N, F], or [N, F, window]; docs/tables.md says what each type of feature gives.
/// With `ids` they are i64 [N, K]:
/// each column's values are numbered from 1, and 0 is one that training never saw.
/// With `text` they are token ids, as `pad_batch` gives them.
struct TableEncoder {
  TableOptions options;  ///< With the task and the features settled.
  std::vector<double> means;
  std::vector<double> stddevs;
  std::vector<std::vector<std::string>> id_values;
  std::vector<std::string> class_names;  ///< Empty for regression.
  double label_mean = 0;                 ///< These two are for regression.
  double label_stddev = 1;
  /// For each feature its categories, or none if it is a number. Empty if all are numbers.
  std::vector<std::vector<std::string>> categories;
  bool scales_text_label = false;  ///< Whether a model of text learns the standardised label.
  std::vector<FeatureType> types;  ///< For each feature. Empty if all are numbers.
  /// With `embeds_categories`, for each feature: whether one more input says that it is missing,
  std::vector<bool> marks_missing;
  std::vector<std::vector<double>> knots;     ///< and some of its standardised quantiles.
  DateOrder date_order = DateOrder::unknown;  ///< The training table's, for one that shows none.

  /// Takes its statistics from `train`, and its classes from that and `held_out`.
  static TableEncoder fit(const TableOptions& options, const Table& train,
                          const Table& held_out = {});

  /// Reads a file of the kind that this was fitted on.
  Table read(const std::string& path) const;
  /// Samples with "inputs" and "labels". Values that f32 would blur, such as Unix times, are f64.
  Dataset encode(const Table& table) const;
  /// The same for a table that need have no label. Sample i ends at `last_row(i)`.
  Dataset encode_inputs(const Table& table) const;
  /// The row at which a sample ends.
  int64_t last_row(int64_t sample) const {
    return options.window > 0 ? sample * options.stride + options.window - 1 : sample;
  }

  std::string to_json() const;  ///< As a run's preprocessing.json holds it.
  static TableEncoder from_json(const std::string& text);  ///< Reads that back.
};

/// A table's rows in two parts.
struct TableSplit {
  Table train;
  Table held_out;
};

/// Holds out a share of the rows at random: the same ones whatever the seed.
TableSplit hold_out_fraction(Table table, double fraction);
/// Holds out the last rows, as a series needs.
TableSplit hold_out_tail(Table table, double fraction);
/// Holds out each `period`-th row.
TableSplit hold_out_every(Table table, int64_t period);

}  // namespace stretto::data
