// Predictions for a spreadsheet or a script: the input's columns, the prediction, and named scores.
#pragma once

#include "base/files.h"
#include "stretto/run.h"

namespace stretto::cli {

class PredictionFile {
 public:
  // `format` is csv, tsv or jsonl; by default the path's ending. Without a path, it prints.
  PredictionFile(const Run& run, std::string path, std::string format);
  void add(const std::vector<Prediction>& predictions);
  void commit();

 private:
  std::string free_name(std::string name) const;
  std::string begin(const Prediction& first);
  std::string delimited(std::vector<std::string> cells) const;
  std::string table_row(const Prediction& prediction) const;
  std::string json_row(const Prediction& prediction) const;

  const Run& run_;
  std::string path_;
  std::string format_;
  std::optional<detail::AtomicFile> file_;
  std::vector<std::string> columns_;  // the input's
  std::shared_ptr<const std::vector<std::string>> source_columns_;
  bool is_ascii_ = true;
};

// The members that a tagger's prediction adds to a JSON object, each after a comma.
std::string tags_as_json(const Prediction& prediction);

}  // namespace stretto::cli
