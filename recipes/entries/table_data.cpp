// The `table` data set: CSV, TSV or JSON Lines.
#include "recipes/entries/entries.h"
#include "recipes/options.h"

namespace stretto::recipe {
namespace {

struct TableKeys {
  Setting train, eval;
  double eval_fraction = 0.2;
  std::optional<int64_t> eval_every;
  data::TableOptions table{.label = "label"};
  std::optional<int64_t> max_length;
  Setting delimiter = Setting::scalar("auto");
  Setting decimal = Setting::scalar("auto");
};

void fields(TableKeys& o, Fields& list) {
  using enum data::Missing;
  using enum data::Task;
  data::TableOptions& t = o.table;
  list.add("train", o.train, "a CSV, TSV or JSON Lines file").required().path();
  list.add("eval", o.eval, "a file to evaluate on; without it, some of train's rows are held out")
      .path();
  list.add("eval_fraction", o.eval_fraction,
           "the share to hold out: at random, or the tail if there is a window")
      .may_be_null();
  list.add("eval_every", o.eval_every, "hold out each n-th row instead").at_least(2);
  list.add("label", t.label, "the column to predict");
  list.add("task", t.task,
           "classification, regression, or auto: classes for words and for up to 20 whole numbers",
           {{"auto", automatic}, {"classification", classification}, {"regression", regression}});
  list.add("features", t.features,
           "the numeric columns to predict from; by default all the others");
  list.add("ids", t.ids, "or else columns of ids, for a model with embeddings");
  list.add("text", t.text, "or else a column of text, or a pair of them, for a model of text");
  list.add("max_length", o.max_length,
           "the most tokens to keep of a text; by default all that the model takes")
      .at_least(1);
  list.add("missing", t.missing,
           "for a missing value: mean fills a feature in, drop leaves the row out, error stops",
           {{"mean", mean}, {"drop", drop}, {"error", error}});
  list.add("window", t.window, "rows in each sample of a series, whose label is its last row's")
      .at_least(1)
      .null_is(0);
  list.add("stride", t.stride, "rows from one window to the next").at_least(1);
  list.add("header", t.format.header, "if false, the columns are named 0, 1 and so on");
  list.add("delimiter", o.delimiter, "one character, or tab");
  list.add("decimal", o.decimal, "the decimal mark: '.' or ','");
}

char character(const Setting& setting) {
  if (setting.text == "auto") return 0;
  if (setting.text == "tab") return '\t';
  if (setting.text.size() != 1) setting.refuse("auto, or one character in quotes");
  return setting.text[0];
}

data::TableSplit read_tables(const TableKeys& o, bool needs_train) {
  const auto read = [&](const Setting& path) {
    return path.naming_errors(
        [&] { return data::read_table(path.string(), o.table.format, {o.table.label}); });
  };
  if (!o.eval.is_null()) return {needs_train ? read(o.train) : data::Table(), read(o.eval)};
  if (o.eval_every && o.table.window > 0)
    fail<ValueError>(
        "data.eval_every must be left out when there is a window, whose rows must follow one "
        "another.");
  if (o.eval_every) return data::hold_out_every(read(o.train), *o.eval_every);
  return (o.table.window > 0 ? data::hold_out_tail : data::hold_out_fraction)(read(o.train),
                                                                              o.eval_fraction);
}

DataSource table_source(TableKeys o, const ModelContext& known) {
  if (o.table.text.empty() == known.text.has_value())
    fail<ValueError>("data.text must be {}.",
                     known.text
                         ? "the column that holds the text, or a pair of them"
                         : "left out, unless the model is one of text, such as bert_classifier");
  if (known.text) {
    o.table.tokenizer = known.text->tokenizer;
    o.table.max_length = max_length_for(o.max_length, *known.text);
  }
  o.table.format.delimiter = character(o.delimiter);
  o.table.format.decimal = character(o.decimal);
  const auto tables = std::make_shared<const data::TableSplit>(read_tables(o, !known.table));
  const data::TableEncoder encoder =
      known.table ? *known.table
                  : data::TableEncoder::fit(o.table, tables->train, tables->held_out);
  const auto read = [=](data::Split split) {
    const data::Table& table = split == data::Split::train ? tables->train : tables->held_out;
    return table.rows.empty() ? data::Dataset() : encoder.encode(table);
  };
  return {.read = read,
          .files = {{kTableFile, encoder.to_json()}},
          .table = encoder,
          .held_out = {tables, &tables->held_out}};
}

void restore_encoder(Setting& /*recipe*/, ModelContext& context) {
  if (!context.is_finished) return;
  context.table = data::TableEncoder::from_json(context.saved_file(kTableFile));
  if (context.text) context.table->options.tokenizer = context.text->tokenizer;
}

}  // namespace

void add_table_data(Catalogue& catalogue) {
  catalogue.add_data<TableKeys>("table",
                                "rows of numbers, ids or text with a label, or windows of a series",
                                {.has_text = true, .prepare = restore_encoder}, table_source);
}

}  // namespace stretto::recipe
