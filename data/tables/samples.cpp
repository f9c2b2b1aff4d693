// A table's rows as samples.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/format.h"
#include "data/spill_buffer.h"
#include "data/tables/encoding.h"
#include "stretto/tensor/factories.h"
#include "stretto/tensor/scope.h"
#include "tensor/raw.h"

namespace stretto::detail {
namespace {

using data::Table;

struct StoredToken {
  std::int32_t id;
  std::int32_t type;
};

bool has_class_none(const data::TableEncoder& encoder) {
  return std::ranges::any_of(encoder.class_names,
                             [](const std::string& name) { return lowercase(name) == "none"; });
}

}  // namespace

struct SampleWriter::Stored {
  SpillBuffer inputs;  // for each row its features, its ids or its tokens
  SpillBuffer ends;    // for text, where each row's tokens end
  SpillBuffer labels;  // as doubles
  int64_t rows = 0;

  explicit Stored(Keeping keeping)
      : inputs(keeping != Keeping::in_memory),
        ends(keeping != Keeping::in_memory),
        labels(keeping != Keeping::in_memory) {}

  Batch read_texts(const std::vector<int64_t>& indices) const {
    std::vector<data::Encoding> samples;
    for (const int64_t row : indices) {
      std::array<int64_t, 2> bounds{};
      if (row == 0) ends.read(0, &bounds[1], sizeof(int64_t));
      else ends.read((row - 1) * int64_t{sizeof(int64_t)}, bounds.data(), sizeof bounds);
      std::vector<StoredToken> tokens((bounds[1] - bounds[0]) / sizeof(StoredToken));
      inputs.read(bounds[0], tokens.data(), bounds[1] - bounds[0]);
      data::Encoding& sample = samples.emplace_back();
      for (const StoredToken token : tokens) {
        sample.ids.push_back(token.id);
        sample.type_ids.push_back(token.type);
      }
    }
    return data::pad_batch(samples);
  }

  // In channels-last order a window is consecutive rows, so a series is stored only once.
  Tensor read_numbers(const std::vector<int64_t>& indices, DType dtype, int64_t window,
                      int64_t stride) const {
    const int64_t row_bytes = inputs.size() / rows;
    const int64_t width = row_bytes / size_of(dtype);
    const int64_t count = std::ssize(indices);
    Tensor values = window > 0 ? empty({count, width, window}, dtype, MemoryFormat::channels_last)
                               : empty({count, width}, dtype);
    auto* to = static_cast<std::byte*>(array_of(values).data);
    const int64_t bytes = std::max<int64_t>(window, 1) * row_bytes;
    for (int64_t i = 0; i < count; ++i)
      inputs.read(indices[i] * stride * row_bytes, to + i * bytes, bytes);
    return values;
  }

  // `span` counts the rows from a sample's first to its label's.
  Tensor read_labels(const std::vector<int64_t>& indices, DType dtype, int64_t span,
                     int64_t stride) const {
    const int64_t row_bytes = labels.size() / rows;
    const int64_t width = row_bytes / int64_t{sizeof(double)};
    std::vector<double> values(indices.size() * width);
    for (std::size_t i = 0; i < indices.size(); ++i) {
      const int64_t last_row = indices[i] * stride + span - 1;
      labels.read(last_row * row_bytes, &values[i * width], row_bytes);
    }
    return width == 1 ? tensor(values, dtype)
                      : tensor(values, dtype).view({std::ssize(indices), width});
  }
};

bool needs_f64_labels(const data::TableEncoder& encoder) {
  constexpr double kMostDeviationsFromZero = 1000;  // f32 then still resolves 1/8000 of one
  return encoder.options.ids.empty() &&
         std::abs(encoder.label_mean) > kMostDeviationsFromZero * encoder.label_stddev;
}

SampleWriter::SampleWriter(const data::TableEncoder& encoder, const Table& table, bool with_labels,
                           Keeping keeping)
    : encoder_(encoder),
      table_(table),
      keeping_(keeping),
      missing_(encoder.options, table, with_labels, has_class_none(encoder)),
      columns_(positions_of(table, encoder.options.input_columns())),
      classes_(encoder.class_names, true),
      feature_writer_(encoder, table),
      stored_(std::make_shared<Stored>(keeping)) {
  if (!encoder.options.text.empty() && !encoder.options.tokenizer)
    fail<ValueError>("a table of text needs its tokenizer.");
  const std::vector<std::string>& features = encoder.options.features;
  if (encoder.options.horizon > 0 &&
      std::ranges::count(features, comparable_name(encoder.options.label), comparable_name) > 0)
    forecast_ = table.column(encoder.options.label);
  if (with_labels) label_ = table.column(encoder.options.label);
  for (const std::vector<std::string>& ids : encoder.id_values) names_.emplace_back(ids, false);
  if (with_labels && encoder.options.task == data::Task::multilabel)
    label_sets_.emplace(encoder.options, table, encoder.class_names);
}

double SampleWriter::label_of(const Table::Row& row) const {
  if (!label_) return 0;
  if (encoder_.options.task == data::Task::regression) return table_.number(row, *label_);
  const int64_t known = classes_.find(table_, row.cells[*label_]);
  if (known < 0)
    table_.refuse(
        row, *label_,
        formatted("'{}' is not one of the {} classes that training knew. Check its spelling.",
                  row.cells[*label_], encoder_.class_names.size()));
  return static_cast<double>(known);
}

void SampleWriter::add(const Table::Row& row) {
  constexpr std::size_t kBytesToTokenizeAtOnce = 1 << 18;
  if (!missing_.admits(row)) return;
  if (forecast_ && missing_.is_missing(row.cells[*forecast_]))
    table_.refuse(row, *forecast_,
                  "the value is missing, and forecasts start from it. Fill it in. Rows for the "
                  "future are not needed.");
  const std::vector<double> marks = label_sets_ ? label_sets_->encode(row) : std::vector<double>();
  const double label = label_sets_ ? 0 : label_of(row);
  if (!encoder_.options.text.empty()) {
    texts_.push_back({row.cells[columns_[0]]});
    if (columns_.size() > 1) texts_.back().second = row.cells[columns_[1]];
    text_bytes_ += row.text.size() + 1;
    if (text_bytes_ >= kBytesToTokenizeAtOnce) tokenize_pending();
  } else if (!encoder_.options.ids.empty()) {
    for (std::size_t k = 0; k < columns_.size(); ++k) {
      const int64_t id = names_[k].find(table_, row.cells[columns_[k]]) + 1;
      stored_->inputs.append(&id, sizeof id);
    }
  } else {
    features_.clear();
    for (std::size_t i = 0; i < columns_.size(); ++i)
      feature_writer_.write(i, row, columns_[i], missing_.is_missing(row.cells[columns_[i]]),
                            features_);
    stored_->inputs.append(features_.data(), std::ssize(features_) * int64_t{sizeof(float)});
  }
  if (label_sets_)
    stored_->labels.append(marks.data(), std::ssize(marks) * int64_t{sizeof(double)});
  else if (label_) stored_->labels.append(&label, sizeof label);
  ++stored_->rows;
}

void SampleWriter::tokenize_pending() {
  const data::TableOptions& o = encoder_.options;
  if (texts_.empty() || !o.tokenizer) return;
  for (const data::Encoding& text : o.tokenizer->encode_all(texts_, {.max_length = o.max_length})) {
    std::vector<StoredToken> tokens;
    for (std::size_t i = 0; i < text.ids.size(); ++i)
      tokens.push_back({static_cast<std::int32_t>(text.ids[i]), text.type_ids[i]});
    stored_->inputs.append(tokens.data(), std::ssize(tokens) * int64_t{sizeof(StoredToken)});
    const int64_t end = stored_->inputs.size();
    stored_->ends.append(&end, sizeof end);
  }
  texts_.clear();
  text_bytes_ = 0;
}

data::Dataset SampleWriter::take() {
  tokenize_pending();
  const std::shared_ptr<const Stored> stored =
      std::exchange(stored_, std::make_shared<Stored>(keeping_));
  for (const SpillBuffer* buffer : {&stored->inputs, &stored->ends, &stored->labels})
    buffer->flush();
  const data::TableOptions& o = encoder_.options;
  const int64_t window = o.window;
  const int64_t stride = window > 0 ? o.stride : 1;
  const int64_t span = std::max<int64_t>(window, 1) + (label_ ? o.horizon : 0);
  const int64_t spare_rows = stored->rows - span;
  if (spare_rows < 0) return {};
  const DType input_type = o.ids.empty() ? DType::f32 : DType::i64;
  const DType label_type = o.task == data::Task::multilabel   ? DType::f32
                           : o.task != data::Task::regression ? DType::i64
                           : needs_f64_labels(encoder_)       ? DType::f64
                                                              : DType::f32;
  const auto read = [=, is_text = !o.text.empty()](const std::vector<int64_t>& indices) {
    Batch batch =
        is_text ? stored->read_texts(indices)
                : Batch{{"inputs", stored->read_numbers(indices, input_type, window, stride)}};
    if (stored->labels.size() > 0)
      batch.set("labels", stored->read_labels(indices, label_type, span, stride));
    return batch;
  };
  return {spare_rows / stride + 1, read, encoder_.class_names};
}

data::Dataset SampleWriter::finish() {
  const int64_t rows = stored_->rows;
  const int64_t window = encoder_.options.window + (label_ ? encoder_.options.horizon : 0);
  missing_.report();
  data::Dataset samples = take();
  if (samples.size() == 0 && encoder_.options.text.empty())
    fail<FileError>(
        "'{}': {} usable rows are too few for a sample{}.", table_.source, rows,
        window > 0 ? formatted(" of {}. Use a shorter window, or more rows", window) : "");
  return samples;
}

std::map<int64_t, Table::Row> rows_of_samples(const data::TableEncoder& encoder, const Rows& rows,
                                              const std::vector<int64_t>& samples) {
  std::map<int64_t, int64_t> by_row;
  for (const int64_t sample : samples) by_row[encoder.last_row(sample)] = sample;
  MissingRule missing(encoder.options, *rows.head, true, has_class_none(encoder));
  std::map<int64_t, Table::Row> found;
  int64_t admitted = 0;
  rows.for_each([&](const Table::Row& row) {
    if (!missing.admits(row)) return;
    if (const auto wanted = by_row.find(admitted++); wanted != by_row.end())
      found[wanted->second] = row;
  });
  return found;
}

data::Dataset encode_rows(const data::TableEncoder& encoder, const Rows& rows, bool with_labels,
                          Keeping keeping) {
  SampleWriter writer(encoder, *rows.head, with_labels, keeping);
  rows.for_each([&](const Table::Row& row) { writer.add(row); });
  return writer.finish();
}

}  // namespace stretto::detail

namespace stretto::data {

Table TableEncoder::read(const std::string& path) const {
  return read_table(path, options.format, options.input_columns());
}

Dataset TableEncoder::encode(const Table& table) const {
  return detail::encode_rows(*this, detail::rows_of(table), true, detail::Keeping::in_memory);
}

Dataset TableEncoder::encode_inputs(const Table& table) const {
  return detail::encode_rows(*this, detail::rows_of(table), false, detail::Keeping::in_memory);
}

}  // namespace stretto::data
