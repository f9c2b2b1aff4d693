// Applies a finished run to new data. This header needs the `stretto-recipes` library.
#pragma once

#include "stretto/data/table_encoder.h"
#include "stretto/nn/module.h"

namespace stretto {

/// A model's answer for one sample.
struct Prediction {
  std::string input;  ///< The row or line as given; for a window, its last row.
  std::string label;  ///< The likeliest class's name or, for regression, the value.
  /// Each class's probability, in the order of `Run::class_names`, or the value alone.
  std::vector<double> scores;
};

/// A finished run: its model, in evaluation mode, with all that it needs to read new data.
struct Run {
  nn::Module module;
  std::vector<std::string> class_names;      ///< Empty for regression.
  std::optional<data::TableEncoder> table;   ///< If it was trained on one.
  std::optional<data::Tokenizer> tokenizer;  ///< If it is a model of text.
  int64_t batch_size = 64;

  /// One prediction for each row or window. Columns are found by name, and the label is not needed.
  /// For a model of text, a file that isn't named .csv, .tsv or .jsonl has a text on each line,
  /// with a tab inside a pair.
  std::vector<Prediction> predict(const std::string& path) const;
  std::vector<Prediction> predict(const data::Table& rows) const;
  std::vector<Prediction> predict_texts(const std::vector<data::Text>& texts) const;
};

/// Opens a folder that `stretto train` wrote, wherever it now is, and whatever it was trained on.
Run load_run(const std::string& folder, Device device = {});

}  // namespace stretto
