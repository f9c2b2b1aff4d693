// A TableEncoder's work on rows that needn't all be in memory.
#pragma once

#include "data/tables/cells.h"
#include "data/tables/features.h"
#include "data/tables/label_sets.h"
#include "data/tables/missing.h"
#include "data/tables/reader.h"

namespace stretto::detail {

data::TableEncoder fit_encoder(const data::TableOptions& options, const Rows& train,
                               const Rows& held_out);

// Whether f32 would blur the labels, as it does Unix times that span minutes. They are then f64.
bool needs_f64_labels(const data::TableEncoder& encoder);

// Where samples wait for training.
enum class Keeping : std::uint8_t { in_memory, spilling_to_disk };

// Turns rows into samples. The encoder and the table must outlive it, but not its data sets.
class SampleWriter {
 public:
  SampleWriter(const data::TableEncoder& encoder, const data::Table& table, bool with_labels,
               Keeping keeping = Keeping::in_memory);

  // If it throws, the rows so far remain.
  void add(const data::Table::Row& row);
  // The samples of the rows added since the last call.
  data::Dataset take();
  // The same, but it throws if there are none.
  data::Dataset finish();

 private:
  struct Stored;
  double label_of(const data::Table::Row& row) const;
  void tokenize_pending();

  const data::TableEncoder& encoder_;
  const data::Table& table_;
  Keeping keeping_;
  MissingRule missing_;
  std::vector<std::size_t> columns_;
  std::optional<std::size_t> label_;
  std::optional<std::size_t> forecast_;  // the label's column, where its past is a feature
  NameIndex classes_;
  std::vector<NameIndex> names_;  // of each column's ids
  FeatureWriter feature_writer_;
  std::optional<LabelSets> label_sets_;
  std::vector<float> features_;
  std::vector<data::Text> texts_;  // they wait, to be tokenized on all threads
  std::size_t text_bytes_ = 0;
  std::shared_ptr<Stored> stored_;
};

// The rows behind some of the samples, by their numbers.
std::map<int64_t, data::Table::Row> rows_of_samples(const data::TableEncoder& encoder,
                                                    const Rows& rows,
                                                    const std::vector<int64_t>& samples);

data::Dataset encode_rows(const data::TableEncoder& encoder, const Rows& rows, bool with_labels,
                          Keeping keeping);

}  // namespace stretto::detail
