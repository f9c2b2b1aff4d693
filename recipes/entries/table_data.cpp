// The `table` data set: CSV, TSV or JSON Lines.
#include <algorithm>
#include <cmath>

#include "base/files.h"
#include "data/tables/encoding.h"
#include "recipes/continuing.h"
#include "recipes/data_digest.h"
#include "recipes/entries/entries.h"
#include "recipes/entries/table_keys.h"
#include "recipes/entries/table_windows.h"

namespace stretto::recipe {
namespace {

data::Table first_rows(const detail::Rows& rows) {
  struct Enough : std::exception {};
  data::Table table = *rows.head;
  std::size_t bytes = 0;
  try {
    rows.for_each([&](const data::Table::Row& row) {
      table.rows.push_back(row);
      bytes += row.text.size() + sizeof(std::string) * row.cells.size();
      if (bytes > 1 << 20) throw Enough();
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
    own.types = earlier.types;
    own.marks_missing = earlier.marks_missing;
    own.knots = earlier.knots;
    own.options.embeds_categories = earlier.options.embeds_categories;
    own.id_values = earlier.id_values;
  }
  const detail::NameIndex classes(earlier.class_names, true);
  const auto is_known = [&](const std::string& name) { return classes.find({}, name) >= 0; };
  if (!own.class_names.empty() && own.options.label_columns.empty() &&
      std::ranges::all_of(own.class_names, is_known))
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

// A text alone, or else the row with its columns' names.
std::string describe_row(const data::TableOptions& o, const data::Table& table,
                         const data::Table::Row& row) {
  constexpr std::size_t kMostCells = 30;
  std::vector<std::string> parts;
  for (const std::size_t column : detail::positions_of(table, o.input_columns()))
    parts.push_back(o.text.empty() ? table.columns[column] + " = " + row.cells[column]
                                   : row.cells[column]);
  return formatted("line {}: {}", row.line,
                   o.text.empty() ? some_of(parts, kMostCells) : join(parts, " | "));
}

DataSource table_source(TableKeys o, const ModelContext& known) {
  o.table = o.options();
  o.table.embeds_categories = known.embeds_categories && o.table.window == 0 && o.table.ids.empty();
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
  const SplitRows rows = open_tables(o, !known.is_finished);
  const data::TableEncoder encoder = known.table ? *known.table : learn_encoder(o, rows, known);
  if (known.table && !known.is_finished &&
      !detail::is_present(known.run_folder + "/" + kDigestFile))
    require_same_means(encoder, learn_encoder(o, rows, known));
  if (!known.is_finished) warn_unless_in_time_order(encoder, rows.train);
  const auto read = [=](data::Split split) {
    const detail::Rows& part = split == data::Split::train ? rows.train : rows.held_out;
    return part.count == 0
               ? data::Dataset()
               : detail::encode_rows(encoder, part, true, detail::Keeping::spilling_to_disk);
  };
  const auto describe = [=](const std::vector<SamplePlace>& wanted) {
    std::vector<int64_t> samples;
    for (const SamplePlace& place : wanted) samples.push_back(place.sample);
    const std::map<int64_t, data::Table::Row> found =
        detail::rows_of_samples(encoder, rows.held_out, samples);
    std::vector<std::string> texts;
    for (const int64_t sample : samples)
      texts.push_back(describe_row(encoder.options, *rows.held_out.head, found.at(sample)));
    return texts;
  };
  return {.read = read,
          .files = {{kTableFile, encoder.to_json()}},
          .table = encoder,
          .held_out = std::make_shared<data::Table>(first_rows(rows.held_out)),
          .digest = [path = o.train.text] { return digest_of_data({path}); },
          .holds_out = o.eval.is_null(),
          .describe = describe,
          .baseline = persistence_scores(encoder, rows.held_out),
          .baseline_answer = "repeating each window's last value"};
}

// A run keeps its encoder. In evaluation, the keys that only say how to read a file may change.
void restore_encoder(Setting& recipe, ModelContext& context) {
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
  const data::TableOptions t = keys.options();
  follow("task", saved.task, t.task, false);
  follow("features", saved.features, t.features, false);
  follow("exclude", saved.exclude, t.exclude, false);
  follow("types", saved.types, t.types, false);
  follow("min_count", saved.min_count, t.min_count, false);
  follow("label_separators", saved.label_separators, t.label_separators, true);
  follow("ids", saved.ids, t.ids, false);
  follow("window", saved.window, t.window, false);
  follow("horizon", saved.horizon, t.horizon, false);
  follow("text", saved.text, t.text, t.text.size() == saved.text.size());
  follow("label", saved.label_columns, t.label_columns,
         t.label_columns.size() == saved.label_columns.size());
  follow("label", saved.label, t.label, true);
  follow("stride", saved.stride, t.stride, true);
  follow("header", saved.format.header, t.format.header, true);
  follow("missing", saved.missing, t.missing, true);
  follow("missing_values", saved.missing_values, t.missing_values, true);
  follow("missing_labels", saved.missing_labels, t.missing_labels, true);
  if (context.text)
    follow("max_length", saved.max_length, max_length_for(keys.max_length, *context.text), true);
}

void prepare_table(Setting& recipe, ModelContext& context) {
  context.body_rate = context.embeds_categories && recipe["data"]["window"].is_null() ? 1e-2 : 3e-3;
  if (!context.is_finished &&
      lacks_header(read_fields(recipe["data"], TableKeys(), /*ignores_others=*/true))) {
    notify("The first row is data, so the columns are named 0, 1 and so on.");
    recipe.entry("data").entry("header").assign(to_setting(false));
  }
  if (!context.run_folder.empty()) restore_encoder(recipe, context);
}

}  // namespace

void add_table_data(Catalogue& catalogue) {
  catalogue.add_data<TableKeys>(
      "table", "rows of numbers, words, dates, ids or text with a label, or windows of a series",
      {.has_text = true, .prepare = prepare_table}, table_source);
}

}  // namespace stretto::recipe
