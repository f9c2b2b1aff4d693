// Predicts a table's rows, or a file's lines, as they are read.
#include <algorithm>

#include "base/format.h"
#include "data/tables/encoding.h"
#include "recipes/predict.h"

namespace stretto::recipe {
namespace {

using data::Table;

// A text on each line, with a tab inside a pair.
class TextLines final : public detail::TableReader {
 public:
  TextLines(detail::LineReader text, const std::vector<std::string>& columns)
      : TableReader(std::move(text), {}) {
    head.columns = columns;
  }

 private:
  Found read(Table::Row& row) override {
    const std::optional<std::string_view> text = lines.next();
    if (!text) return Found::end;
    row = {lines.line, std::string(*text), {std::string(*text)}};
    if (detail::trimmed(*text).empty()) return Found::empty_row;
    if (head.columns.size() == 1) return Found::row;
    const data::Text pair = data::Text::from_line(*text);
    if (pair.second) row.cells = {pair.first, *pair.second};
    else refuse_row(row.line, "this run takes a pair of texts. Put a tab between them.");
    return Found::row;
  }
  bool rules_out_decimal_comma() const override { return true; }
};

// Standard input has no name to tell by, so its first line must have the text's column.
bool holds_a_table(detail::LineReader& lines, const std::string& column) {
  const std::string ending = detail::text_extension(lines.path);
  if (!ending.empty()) return ending == ".csv" || ending == ".tsv" || ending == ".jsonl";
  const std::string first_line(lines.peek().substr(0, lines.peek().find('\n')));
  try {
    const auto scout = detail::open_table(detail::LineReader(lines.path, first_line), {});
    scout->survey();
    scout->head.column(column);
    return true;
  } catch (const FileError&) {
    return false;
  }
}

// Holds the rows of the samples that are yet to be predicted.
class RowPredictor {
 public:
  RowPredictor(const Run& run, const data::TableEncoder& encoder, const Table& head,
               const Run::Sink& sink)
      : run_(run),
        encoder_(encoder),
        sink_(sink),
        writer_(encoder, head, false),
        columns_(std::make_shared<std::vector<std::string>>(head.columns)),
        stride_(encoder.options.window > 0 ? encoder.options.stride : 1) {
    constexpr int64_t kCellsAtOnce = 1 << 15;
    const int64_t batches =
        kCellsAtOnce / (std::max<int64_t>(std::ssize(head.columns), 16) * stride_ * run.batch_size);
    const int64_t samples = std::max<int64_t>(batches, 1) * run.batch_size;
    rows_at_once_ = std::max(encoder.last_row(samples - 1) + 1, samples * stride_);
  }

  void add(const Table::Row& row) {
    writer_.add(row);
    rows_.push_back(
        encoder_.options.window > 0 || run_.keeps_cells ? row : Table::Row{row.line, row.text});
    if (std::ssize(rows_) == rows_at_once_) predict(writer_.take());
  }

  void flush() { predict(writer_.take()); }
  // Throws if there has been no sample at all.
  void finish(const std::string& path) {
    if (!has_predicted_ && rows_.empty()) fail<FileError>("'{}' has no text.", path);
    predict(has_predicted_ ? writer_.take() : writer_.finish());
  }

 private:
  void predict(const data::Dataset& inputs) {
    if (inputs.size() == 0) return;
    Run::Samples samples{.inputs = inputs};
    for (int64_t i = 0; i < inputs.size(); ++i)
      samples.names.push_back(rows_[encoder_.last_row(i)].text);
    std::vector<Prediction> predictions = predict_samples(run_, samples);
    for (int64_t i = 0; run_.keeps_cells && i < inputs.size(); ++i) {
      predictions[i].cells = rows_[encoder_.last_row(i)].cells;
      predictions[i].columns = columns_;
    }
    has_predicted_ = true;
    // The next window may begin among these rows.
    rows_.erase(rows_.begin(),
                rows_.begin() + std::min<int64_t>(inputs.size() * stride_, std::ssize(rows_)));
    sink_(predictions);
    for (const Table::Row& row : rows_) writer_.add(row);
  }

  const Run& run_;
  const data::TableEncoder& encoder_;
  const Run::Sink& sink_;
  detail::SampleWriter writer_;
  std::shared_ptr<const std::vector<std::string>> columns_;
  int64_t stride_;
  int64_t rows_at_once_;
  std::vector<Table::Row> rows_;
  bool has_predicted_ = false;
};

}  // namespace

std::unique_ptr<detail::TableReader> open_input(const Run& run, detail::LineReader lines) {
  const data::TableOptions& o = run.table->options;
  if (!o.text.empty() && !holds_a_table(lines, o.text[0]))
    return std::make_unique<TextLines>(std::move(lines), o.text);
  auto reader =
      detail::open_surveyed(std::move(lines), {o.format, o.input_columns(), !run.keeps_cells});
  try {
    detail::positions_of(reader->head, o.text);
  } catch (const FileError& error) {
    fail<FileError>("{} `stretto predict --text` names another.", error.what());
  }
  return reader;
}

void predict_rows(const Run& run, const data::TableEncoder& encoder, const std::string& path,
                  const Run::Sink& sink) {
  const std::unique_ptr<detail::TableReader> reader = open_input(run, detail::LineReader(path));
  RowPredictor predictor(run, encoder, reader->head, sink);
  try {
    for (Table::Row row; reader->next(row);) predictor.add(row);
  } catch (const FileError&) {
    predictor.flush();
    throw;
  }
  predictor.finish(path);
  if (reader->empty_rows > 0)
    notify(formatted(
        "'{}' has {} empty row(s) among the others, the first on line {}. They get no prediction.",
        path, reader->empty_rows, reader->first_empty_line));
}

}  // namespace stretto::recipe
