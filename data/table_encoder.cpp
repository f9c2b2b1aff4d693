#include "stretto/data/table_encoder.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/format.h"
#include "data/table_text.h"
#include "stretto/autograd/ops.h"
#include "tensor/raw.h"

namespace stretto::data {
namespace {

using Rows = std::vector<const Table::Row*>;

constexpr std::size_t kMostAutomaticClasses = 20;
constexpr double kLargestClassIndex = 65535;

std::vector<std::size_t> positions_of(const Table& table, const std::vector<std::string>& names) {
  std::vector<std::size_t> positions;
  positions.reserve(names.size());
  for (const std::string& name : names) positions.push_back(table.column(name));
  return positions;
}

bool has_words(const Table& table, std::size_t column) {
  return std::any_of(table.rows.begin(), table.rows.end(), [&](const Table::Row& row) {
    return !Table::is_missing(row.cells[column]) && !table.parse_number(row.cells[column]);
  });
}

// The rows that the rule for missing values lets through.
Rows usable_rows(const TableOptions& o, const Table& table, bool with_label) {
  Rows rows;
  if (table.rows.empty()) return rows;
  std::vector<std::size_t> needed = positions_of(table, o.ids);
  const std::vector<std::size_t> features = positions_of(table, o.features);
  if (o.missing != Missing::mean) needed.insert(needed.end(), features.begin(), features.end());
  if (with_label) needed.push_back(table.column(o.label));
  // Among classes that are words, "none" is one more.
  const bool none_is_a_class = with_label && has_words(table, needed.back());
  for (const Table::Row& row : table.rows) {
    const auto gap = std::find_if(needed.begin(), needed.end(), [&](std::size_t column) {
      return Table::is_missing(row.cells[column]) &&
             !(none_is_a_class && column == needed.back() &&
               detail::comparable_name(row.cells[column]) == "none");
    });
    if (gap == needed.end()) rows.push_back(&row);
    else if (!with_label)
      table.refuse(
          row, *gap,
          "the value is missing, and this run fills none in. Fill it in, or remove the row.");
    else if (o.missing != Missing::drop)
      table.refuse(row, *gap, "the value is missing. Fill it in, or set missing to drop.");
  }
  return rows;
}

// A column's mean and standard deviation. A constant column is left at its own scale.
std::pair<double, double> moments(const Table& table, const Rows& rows, const std::string& name) {
  const std::size_t column = table.column(name);
  std::vector<double> values;
  for (const Table::Row* row : rows) {
    if (!Table::is_missing(row->cells[column])) values.push_back(table.number(*row, column));
  }
  if (values.empty())
    fail<FileError>(
        "'{}': column '{}' has no value in any training row. Leave it out by listing the features.",
        table.source, name);
  const Tensor all = tensor(values);
  const bool is_constant = all.min().item() == all.max().item();
  return {mean(all).item(), is_constant ? 1 : stddev(all, {}, 0).item()};
}

// Ids and classes that are whole numbers have one name however they are written: 7, 7.0 or 7,0.
std::string canonical(const Table& table, const std::string& cell) {
  const std::optional<double> number = table.parse_number(cell);
  return number && std::abs(*number) < 0x1p53 ? formatted("{}", *number + 0.0) : cell;
}

// What the label column holds.
struct LabelSurvey {
  std::map<std::string, int64_t> names;     // and how many rows have each
  std::optional<double> largest_index = 0;  // if all can be class indices
  bool has_words = false;
  bool has_fractions = false;

  void add(const Table& table, const Rows& rows, const std::string& label) {
    const std::size_t column = rows.empty() ? 0 : table.column(label);
    for (const Table::Row* row : rows) {
      const std::optional<double> number = table.parse_number(row->cells[column]);
      ++names[canonical(table, row->cells[column])];
      has_words |= !number;
      has_fractions |= number && *number != std::floor(*number);
      const bool is_index =
          number && !has_fractions && *number >= 0 && *number <= kLargestClassIndex;
      largest_index = is_index && largest_index ? std::optional(std::max(*largest_index, *number))
                                                : std::nullopt;
    }
  }

  // Fractions beside words are values with a slip among them, which reading them will name.
  Task likely_task() const {
    return !has_fractions && (has_words || names.size() <= kMostAutomaticClasses)
               ? Task::classification
               : Task::regression;
  }

  std::vector<std::string> class_names() const {
    if (!largest_index) {
      std::vector<std::string> words;
      for (const auto& [name, rows] : names) {
        words.push_back(name);
        if (rows == 1)
          notify(
              formatted("Only one row has the label '{}'. If it is misspelt, correct it.", name));
      }
      return words;
    }
    std::vector<std::string> numbers(static_cast<std::size_t>(*largest_index) + 1);
    for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = std::to_string(i);
    return numbers;
  }
};

std::map<std::string, int64_t> numbered(const std::vector<std::string>& names, int64_t first) {
  std::map<std::string, int64_t> numbers;
  for (const std::string& name : names) numbers.emplace(name, first++);
  return numbers;
}

TableOptions settled_columns(TableOptions o, const Table& table) {
  if (int{!o.ids.empty()} + int{!o.text.empty()} + int{!o.features.empty() || o.window > 0} > 1)
    fail<ValueError>(
        "a table's inputs are ids, or text, or features with an optional window, but only one of "
        "these.");
  if (o.text.size() > 2 || (!o.text.empty() && !o.tokenizer))
    fail<ValueError>("text is one column or a pair, and needs a tokenizer; got {} column(s).",
                     o.text.size());
  if (o.window < 0 || o.stride < 1)
    fail<ValueError>("window must not be negative, and stride must be positive; got {} and {}.",
                     o.window, o.stride);
  if (o.window > 0 && o.missing == Missing::drop)
    fail<ValueError>(
        "dropping rows would leave gaps inside windows. Set missing to mean or error.");
  const std::size_t label = table.column(o.label);
  const bool takes_all = o.input_columns().empty();
  for (std::size_t i = 0; takes_all && i < table.columns.size(); ++i) {
    if (i != label && !table.columns[i].empty()) o.features.push_back(table.columns[i]);
  }
  if (o.input_columns().empty())
    fail<FileError>("'{}' has no column but its label. If that is wrong, set its delimiter.",
                    table.source);
  const std::vector<std::size_t> inputs = positions_of(table, o.input_columns());
  if (std::find(inputs.begin(), inputs.end(), label) != inputs.end())
    fail<ValueError>("the label '{}' is among the inputs too, so the model would see its answer.",
                     o.label);
  return o;
}

Tensor encode_ids(const TableEncoder& encoder, const Table& table, const Rows& rows) {
  std::vector<Tensor> columns;
  for (std::size_t k = 0; k < encoder.options.ids.size(); ++k) {
    const std::size_t column = table.column(encoder.options.ids[k]);
    const std::map<std::string, int64_t> numbers = numbered(encoder.id_values[k], 1);
    std::vector<int64_t> ids;
    for (const Table::Row* row : rows) {
      const auto known = numbers.find(canonical(table, row->cells[column]));
      ids.push_back(known != numbers.end() ? known->second : 0);
    }
    columns.push_back(tensor(ids));
  }
  return stack(columns, 1).contiguous();
}

// One input for each sample. Windows overlap in memory, so a series is stored only once.
Tensor encode_rows(const TableEncoder& encoder, const Table& table, const Rows& rows) {
  const TableOptions& o = encoder.options;
  const int64_t count = std::ssize(rows);
  if (count < std::max<int64_t>(o.window, 1))
    fail<FileError>(
        "'{}': {} usable rows are too few for a sample{}.", table.source, count,
        o.window > 0 ? formatted(" of {}. Use a shorter window, or more rows", o.window) : "");
  if (!o.ids.empty()) return encode_ids(encoder, table, rows);
  const std::vector<std::size_t> columns = positions_of(table, o.features);
  const int64_t width = std::ssize(columns);
  Tensor values = empty({count, width});
  float* to = values.data<float>();
  for (const Table::Row* row : rows) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      *to++ = Table::is_missing(row->cells[columns[i]])
                  ? 0
                  : static_cast<float>((table.number(*row, columns[i]) - encoder.means[i]) /
                                       encoder.stddevs[i]);
    }
  }
  if (o.window == 0) return values;
  return detail::view_of(values, {{(count - o.window) / o.stride + 1, width, o.window},
                                  {std::min(o.stride, count) * width, 1, width}});
}

Tensor gather_windows(const Tensor& all, const std::vector<int64_t>& indices) {
  Tensor windows =
      empty({std::ssize(indices), all.size(1), all.size(2)}, {}, MemoryFormat::channels_last);
  for (int64_t i = 0; i < windows.size(0); ++i) windows[i].copy_(all[indices[i]]);
  return windows;
}

Tensor encode_labels(const TableEncoder& encoder, const Table& table, const Rows& rows,
                     int64_t samples) {
  const std::size_t column = table.column(encoder.options.label);
  const bool is_regression = encoder.options.task == Task::regression;
  const std::map<std::string, int64_t> classes = numbered(encoder.class_names, 0);
  std::vector<double> labels(samples);
  for (int64_t i = 0; i < samples; ++i) {
    const Table::Row& row = *rows[encoder.last_row(i)];
    const auto known = classes.find(canonical(table, row.cells[column]));
    if (!is_regression && known == classes.end())
      table.refuse(
          row, column,
          formatted("'{}' is not one of the {} classes that training knew. Check its spelling.",
                    row.cells[column], classes.size()));
    labels[i] = is_regression ? table.number(row, column) : static_cast<double>(known->second);
  }
  return tensor(labels, is_regression ? DType::f32 : DType::i64);
}

std::vector<Encoding> encode_texts(const TableOptions& o, const Table& table, const Rows& rows) {
  if (!o.tokenizer) fail<ValueError>("a table of text needs its tokenizer.");
  const std::vector<std::size_t> columns = positions_of(table, o.text);
  std::vector<Text> texts;
  for (const Table::Row* row : rows) {
    texts.push_back({row->cells[columns[0]]});
    if (columns.size() > 1) texts.back().second = row->cells[columns[1]];
  }
  return o.tokenizer->encode_all(texts, {.max_length = o.max_length});
}

Dataset encode_samples(const TableEncoder& encoder, const Table& table, bool with_labels) {
  const Rows rows = usable_rows(encoder.options, table, with_labels);
  const auto labels_of = [&](int64_t samples) {
    return with_labels ? encode_labels(encoder, table, rows, samples) : Tensor();
  };
  if (!encoder.options.text.empty())
    return from_encodings(encode_texts(encoder.options, table, rows), labels_of(std::ssize(rows)),
                          encoder.class_names);
  const Tensor inputs = encode_rows(encoder, table, rows);
  const auto read = [inputs,
                     labels = labels_of(inputs.size(0))](const std::vector<int64_t>& indices) {
    Batch batch{
        {"inputs", inputs.dim() == 2 ? inputs[tensor(indices)] : gather_windows(inputs, indices)}};
    if (labels.defined()) batch.set("labels", labels[tensor(indices)]);
    return batch;
  };
  return {inputs.size(0), read, encoder.class_names};
}

}  // namespace

TableEncoder TableEncoder::fit(const TableOptions& options, const Table& train,
                               const Table& held_out) {
  TableEncoder encoder{settled_columns(options, train)};
  TableOptions& o = encoder.options;
  const Rows rows = usable_rows(o, train, true);
  if (rows.empty())
    fail<FileError>("'{}' has no training row without a missing value.", train.source);
  for (const std::string& name : o.features)
    std::tie(encoder.means.emplace_back(), encoder.stddevs.emplace_back()) =
        moments(train, rows, name);
  for (const std::size_t column : positions_of(train, o.ids)) {
    std::set<std::string> values;
    for (const Table::Row* row : rows) values.insert(canonical(train, row->cells[column]));
    encoder.id_values.emplace_back(values.begin(), values.end());
  }

  LabelSurvey labels;
  labels.add(train, rows, o.label);
  labels.add(held_out, usable_rows(o, held_out, true), o.label);
  if (o.task == Task::automatic) o.task = labels.likely_task();
  if (o.task == Task::regression)
    std::tie(encoder.label_mean, encoder.label_stddev) = moments(train, rows, o.label);
  else encoder.class_names = labels.class_names();
  if (labels.names.size() < 2)
    fail<FileError>("'{}': every row has the same label, so there is nothing to learn.",
                    train.source);
  return encoder;
}

Table TableEncoder::read(const std::string& path) const {
  return read_table(path, options.format, options.input_columns());
}

Dataset TableEncoder::encode(const Table& table) const {
  return encode_samples(*this, table, true);
}

Dataset TableEncoder::encode_inputs(const Table& table) const {
  return encode_samples(*this, table, false);
}

}  // namespace stretto::data
