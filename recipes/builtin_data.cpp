#include "recipes/catalogue.h"

namespace stretto::recipe {
namespace {

using data::Split;

std::vector<Key> table_keys() {
  return with_loader_keys({
      {"train", kRequired, "a CSV, TSV or JSON Lines file"},
      {"eval", "null", "a file to evaluate on; without it, some of train's rows are held out"},
      {"eval_fraction", "0.2",
       "the share to hold out: at random, or the tail if there is a window"},
      {"eval_every", "null", "hold out each n-th row instead"},
      {"label", "label", "the column to predict"},
      {"task", "auto",
       "classification, regression, or auto: classes for words and for up to 20 whole numbers"},
      {"features", "[]", "the numeric columns to predict from; by default all the others"},
      {"ids", "[]", "or else columns of ids, for a model with embeddings"},
      {"text", "[]", "or else a column of text, or a pair of them, for bert_classifier"},
      {"max_length", "null",
       "the most tokens to keep of a text; by default all that the model takes"},
      {"missing", "mean",
       "for a missing value: mean fills a feature in, drop leaves the row out, error stops"},
      {"window", "null", "rows in each sample of a series, whose label is its last row's"},
      {"stride", "1", "rows from one window to the next"},
      {"header", "true", "if false, the columns are named 0, 1 and so on"},
      {"delimiter", "auto", "one character, or tab"},
      {"decimal", "auto", "the decimal mark: '.' or ','"},
  });
}

char character(const Setting& setting) {
  if (setting.text == "auto") return 0;
  if (setting.text == "tab") return '\t';
  if (setting.text.size() != 1) setting.refuse("auto, or one character in quotes");
  return setting.text[0];
}

data::TableOptions table_options(const Setting& keys, const std::optional<TextSetup>& text) {
  if (text && text->objective != TextSetup::Objective::label)
    fail<ValueError>(
        "a language model learns from a corpus, not from a table. Set data.name=text.");
  if (keys["text"].list().empty() == text.has_value())
    keys["text"].refuse(text ? "the column that holds the text, or a pair of them"
                             : "left out, unless the model is bert_classifier");
  using data::Missing;
  using data::Task;
  return {.label = keys["label"].string(),
          .task = keys["task"].choice<Task>({{"auto", Task::automatic},
                                             {"classification", Task::classification},
                                             {"regression", Task::regression}}),
          .features = keys["features"].strings(),
          .ids = keys["ids"].strings(),
          .text = keys["text"].strings(),
          .tokenizer = text ? std::optional(text->tokenizer) : std::nullopt,
          .max_length = text ? max_length_for(keys["max_length"], *text) : 0,
          .missing = keys["missing"].choice<Missing>(
              {{"mean", Missing::mean}, {"drop", Missing::drop}, {"error", Missing::error}}),
          .window = keys["window"].is_null() ? 0 : keys["window"].integer(1),
          .stride = keys["stride"].integer(1),
          .format = {keys["header"].boolean(), character(keys["delimiter"]),
                     character(keys["decimal"])}};
}

data::TableSplit read_tables(const Setting& keys, const data::TableOptions& options,
                             bool needs_train) {
  const auto read = [&](const Setting& path) {
    return path.naming_errors(
        [&] { return data::read_table(path.string(), options.format, {options.label}); });
  };
  if (!keys["eval"].is_null())
    return {needs_train ? read(keys["train"]) : data::Table(), read(keys["eval"])};
  if (!keys["eval_every"].is_null()) {
    if (options.window > 0)
      keys["eval_every"].refuse(
          "left out when there is a window, whose rows must follow one another");
    return data::hold_out_every(read(keys["train"]), keys["eval_every"].integer(2));
  }
  return (options.window > 0 ? data::hold_out_tail : data::hold_out_fraction)(
      read(keys["train"]), keys["eval_fraction"].real());
}

DataSource table_source(const Setting& keys, const ModelContext& known) {
  const std::optional<data::TableEncoder>& saved = known.table;
  const data::TableOptions options = table_options(keys, known.text);
  const auto tables = std::make_shared<const data::TableSplit>(read_tables(keys, options, !saved));
  const data::TableEncoder encoder =
      saved ? *saved : data::TableEncoder::fit(options, tables->train, tables->held_out);
  const auto read = [=](Split split) {
    const data::Table& table = split == Split::train ? tables->train : tables->held_out;
    return table.rows.empty() ? data::Dataset() : encoder.encode(table);
  };
  return {read, encoder, {tables, &tables->held_out}};
}

}  // namespace

std::vector<Key> with_loader_keys(std::vector<Key> keys) {
  keys.insert(keys.end(),
              {{"batch_size", "128", "samples in each step"},
               {"eval_batch_size", "null", "the same for evaluation; batch_size by default"},
               {"shuffle", "true", "whether each epoch has its own order"},
               {"drop_last", "false", "whether to leave out a short last batch in training"},
               {"source", "null", "where to get the files, for the error if they are missing"}});
  return keys;
}

std::vector<DataEntry> builtin_data() {
  std::vector<DataEntry> entries = image_data();
  entries.push_back(
      {{"table", "rows of numbers, ids or text with a label, or windows of a series", table_keys()},
       table_source});
  entries.push_back(text_data());
  entries.push_back({{"host",
                      "batches that a program feeds through the C API",
                      {{"input_shape", "[1]", "the sizes of one sample"},
                       {"num_classes", "null", "without it, each label is a value"}}},
                     [](const Setting& /*keys*/, const ModelContext& /*known*/) -> DataSource {
                       fail<ValueError>(
                           "'host' data comes only through the C API. Name a data set.");
                     }});
  return entries;
}

bool describe_host_data(const Setting& data, ModelContext& context) {
  if (data["name"].text != "host") return false;
  context.input_shape = {};
  for (const Setting& size : data["input_shape"].list())
    context.input_shape.push_back(size.integer(1));
  context.has_values = data["num_classes"].is_null();
  const int64_t classes = context.has_values ? 0 : data["num_classes"].integer(2);
  if (classes > 1'000'000) data["num_classes"].refuse("at most a million");
  for (int64_t i = 0; i < classes; ++i) context.class_names.push_back(std::to_string(i));
  return true;
}

}  // namespace stretto::recipe
