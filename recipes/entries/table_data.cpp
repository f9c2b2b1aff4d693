// The `table` data set: CSV, TSV or JSON Lines.
#include <algorithm>
#include <cmath>

#include "base/files.h"
#include "data/tables/encoding.h"
#include "data/tables/split.h"
#include "recipes/continuing.h"
#include "recipes/data_digest.h"
#include "recipes/entries/entries.h"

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
           "the columns of numbers or categories to predict from; by default all the others");
  list.add("categorical", t.categorical, "features that are categories, though they hold numbers");
  list.add("ids", t.ids, "or else columns of ids, for a model with embeddings");
  list.add("text", t.text, "or else a column of text, or a pair of them, for a model of text");
  list.add("max_length", o.max_length,
           "the most tokens to keep of a text; by default all that the model takes")
      .at_least(1);
  list.add("missing", t.missing,
           "for a missing value: mean fills a feature in, drop leaves the row out, error stops",
           {{"mean", mean}, {"drop", drop}, {"error", error}});
  list.add("missing_values", t.missing_values,
           "what stands for one, besides an empty cell; by default NA, N/A, #N/A, NaN, null, None "
           "and ?");
  list.add("missing_labels", t.missing_labels, "the same for the label, if it differs");
  list.add("window", t.window, "rows in each sample of a series, whose label is its last row's")
      .at_least(1)
      .null_is(0);
  list.add("stride", t.stride, "rows from one window to the next").at_least(1);
  list.add("header", t.format.header, "if false, the columns are named 0, 1 and so on");
  list.add("delimiter", o.delimiter, "one character, or tab");
  list.add("decimal", o.decimal, "the decimal mark: '.' or ','");
  list.add("skip_bad", t.format.skip_bad,
           "whether rows with too few or too many cells are left out, and counted");
}

char character(const Setting& setting) {
  if (setting.text == "auto") return 0;
  if (setting.text == "tab") return '\t';
  if (setting.text.size() != 1) setting.refuse("auto, or one character in quotes");
  return setting.text[0];
}

struct SplitRows {
  detail::Rows train;
  detail::Rows held_out;
};

detail::Rows open_rows(const Setting& path, const data::TableOptions& o) {
  detail::TableRequest request{o.format, o.input_columns(), !o.input_columns().empty()};
  request.expected.push_back(o.label);
  return path.naming_errors([&] { return detail::rows_in_file(path.string(), request); });
}

SplitRows open_tables(const TableKeys& o, bool needs_train) {
  if (!o.eval.is_null())
    return {needs_train ? open_rows(o.train, o.table) : detail::Rows(), open_rows(o.eval, o.table)};
  if (o.eval_every && o.table.window > 0)
    fail<ValueError>(
        "data.eval_every must be left out when there is a window, whose rows must follow one "
        "another.");
  const detail::Rows all = open_rows(o.train, o.table);
  const auto marks = std::make_shared<const std::vector<bool>>(
      o.eval_every ? detail::marks_on_every(all.count, *o.eval_every)
                   : (o.table.window > 0 ? detail::marks_on_tail : detail::marks_at_random)(
                         all.count, o.eval_fraction));
  return {all.where(marks, false), all.where(marks, true)};
}

data::Table first_rows(const detail::Rows& rows) {
  struct Enough : std::exception {};
  data::Table table = *rows.head;
  std::size_t bytes = 0;
  try {
    rows.for_each([&](const data::Table::Row& row) {
      table.rows.push_back(row);
      if ((bytes += row.text.size() + sizeof(std::string) * row.cells.size()) > 1 << 20)
        throw Enough();
    });
  } catch (const Enough&) {
    return table;
  }
  return table;
}

// A new head of text starts near 0 and learns slowly, which suits only labels of about that size.
bool is_far_from_standard(const data::TableEncoder& encoder) {
  return std::abs(encoder.label_mean) > 5 || encoder.label_stddev > 5 || encoder.label_stddev < 0.2;
}

// Loaded weights go on seeing their inputs, and giving their outputs, as they learned to.
void inherit(data::TableEncoder& own, const data::TableEncoder& earlier) {
  const auto sorted = [](std::vector<std::string> names) {
    std::ranges::transform(names, names.begin(), detail::comparable_name);
    std::ranges::sort(names);
    return names;
  };
  if (own.options.text.empty()) {
    if (sorted(own.options.input_columns()) != sorted(earlier.options.input_columns()))
      fail<ValueError>(
          "the weights in load_path were trained on the columns {}, and this run has {}. Use the "
          "same.",
          some_of(earlier.options.input_columns(), 30), some_of(own.options.input_columns(), 30));
    own.options.features = earlier.options.features;
    own.options.ids = earlier.options.ids;
    own.means = earlier.means;
    own.stddevs = earlier.stddevs;
    own.categories = earlier.categories;
    own.id_values = earlier.id_values;
  }
  const detail::NameIndex classes(earlier.class_names, true);
  const auto is_known = [&](const std::string& name) { return classes.find({}, name) >= 0; };
  if (!own.class_names.empty() && std::ranges::all_of(own.class_names, is_known))
    own.class_names = earlier.class_names;
  if (!own.class_names.empty() || !earlier.class_names.empty()) return;
  if (detail::comparable_name(own.options.label) != detail::comparable_name(earlier.options.label))
    return notify(
        formatted("The weights in load_path learned '{}', so '{}' gets a scale of its own.",
                  earlier.options.label, own.options.label));
  own.label_mean = earlier.label_mean;
  own.label_stddev = earlier.label_stddev;
  own.scales_text_label = earlier.scales_text_label;
}

data::TableEncoder learn_encoder(const TableKeys& o, const SplitRows& rows,
                                 const ModelContext& known) {
  data::TableEncoder encoder = detail::fit_encoder(o.table, rows.train, rows.held_out);
  encoder.scales_text_label = known.text && is_far_from_standard(encoder);
  if (known.loaded_table) inherit(encoder, *known.loaded_table);
  return encoder;
}

// The first release kept no digest, so its runs know their table only by these.
void require_same_means(const data::TableEncoder& saved, const data::TableEncoder& now) {
  const auto is_near = [](double a, double b) {
    return std::abs(a - b) <= 1e-9 * (1 + std::abs(a));
  };
  if (!std::ranges::equal(saved.means, now.means, is_near) ||
      !is_near(saved.label_mean, now.label_mean))
    fail<ValueError>(
        "autoresume: the table has changed since the run was begun: its means differ.");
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
  } else if (o.max_length) {
    fail<ValueError>("data.max_length must be left out, since it counts the tokens of a text.");
  }
  o.table.format.delimiter = character(o.delimiter);
  o.table.format.decimal = character(o.decimal);
  const SplitRows rows = open_tables(o, !known.is_finished);
  const data::TableEncoder encoder = known.table ? *known.table : learn_encoder(o, rows, known);
  if (known.table && !known.is_finished &&
      !detail::is_present(known.run_folder + "/" + kDigestFile))
    require_same_means(encoder, learn_encoder(o, rows, known));
  const auto read = [=](data::Split split) {
    const detail::Rows& part = split == data::Split::train ? rows.train : rows.held_out;
    return part.count == 0
               ? data::Dataset()
               : detail::encode_rows(encoder, part, true, detail::Keeping::spilling_to_disk);
  };
  return {.read = read,
          .files = {{kTableFile, encoder.to_json()}},
          .table = encoder,
          .held_out = std::make_shared<data::Table>(first_rows(rows.held_out)),
          .digest = [path = o.train.text] { return digest_of_data({path}); },
          .holds_out = o.eval.is_null()};
}

// A run keeps its encoder. In evaluation, the keys that only say how to read a file may change.
void restore_encoder(Setting& recipe, ModelContext& context) {
  if (context.run_folder.empty()) return;
  data::TableOptions& saved =
      context.table.emplace(data::TableEncoder::from_json(context.saved_file(kTableFile))).options;
  if (context.text) saved.tokenizer = context.text->tokenizer;
  const Setting before = saved_recipe(*context.catalogue, context.run_folder)["data"];
  const auto keys = read_fields(recipe["data"], TableKeys(), /*ignores_others=*/true);
  const auto follow = [&](const char* key, auto& member, const auto& value, bool may_change) {
    const Setting& now = recipe["data"][key];
    if (before.find(key) == nullptr || now.first_difference(before[key]) == nullptr) return;
    if (!may_change || !context.is_finished)
      fail<ValueError>(
          "{} is not what it was when '{}' learned from its table. Leave it as it was.", now.path,
          context.run_folder);
    member = value;
  };
  const data::TableOptions& t = keys.table;
  follow("task", saved.task, t.task, false);
  follow("features", saved.features, t.features, false);
  follow("categorical", saved.categorical, t.categorical, false);
  follow("ids", saved.ids, t.ids, false);
  follow("window", saved.window, t.window, false);
  follow("text", saved.text, t.text, t.text.size() == saved.text.size());
  follow("label", saved.label, t.label, true);
  follow("stride", saved.stride, t.stride, true);
  follow("header", saved.format.header, t.format.header, true);
  follow("missing", saved.missing, t.missing, true);
  follow("missing_values", saved.missing_values, t.missing_values, true);
  follow("missing_labels", saved.missing_labels, t.missing_labels, true);
  if (context.text)
    follow("max_length", saved.max_length, max_length_for(keys.max_length, *context.text), true);
}

}  // namespace

void add_table_data(Catalogue& catalogue) {
  catalogue.add_data<TableKeys>("table",
                                "rows of numbers, ids or text with a label, or windows of a series",
                                {.has_text = true, .prepare = restore_encoder}, table_source);
}

}  // namespace stretto::recipe
