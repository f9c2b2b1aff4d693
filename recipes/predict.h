#pragma once

#include "data/tables/reader.h"
#include "stretto/run.h"

namespace stretto::recipe {

// With the run's test-time augmentation, if it has any.
Tensor outputs_of(const Run& run, const Batch& batch);
// From the samples' logits, or their values. `names` has one for each.
std::vector<Prediction> predictions_of(const Run& run, std::span<const std::string> names,
                                       const Tensor& outputs);
std::vector<Prediction> predict_samples(const Run& run, const Run::Samples& samples);
// A table, or else a text on each line.
std::unique_ptr<detail::TableReader> open_input(const Run& run, detail::LineReader lines);
// For a run that tags words. A file may also be CoNLL.
void tag_file(const Run& run, const std::string& path, const Run::Sink& sink);
std::vector<Prediction> tag_rows(const Run& run, const data::Table& head,
                                 const std::vector<data::Table::Row>& rows);
// For a table, or a file with a text on each line.
void predict_rows(const Run& run, const data::TableEncoder& encoder, const std::string& path,
                  const Run::Sink& sink);
// For a run with a hop.
void predict_stream(const Run& run, const std::string& path, const Run::Sink& sink);
// One of `Run::samples_in`.
Prediction predict_image(const Run& run, const std::string& sample);
// The files of a sample that is a scan; none for an image.
std::vector<std::string> volumes_of(const std::string& sample);

}  // namespace stretto::recipe
