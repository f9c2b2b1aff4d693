// The `pairs` data set: texts that belong together, for a model that embeds them.

#include <algorithm>

#include "data/tables/cells.h"
#include "data/tables/reader.h"
#include "recipes/data_digest.h"
#include "recipes/entries/entries.h"
#include "recipes/entries/hold_out_keys.h"
#include "stretto/autograd/ops.h"

namespace stretto::recipe {
namespace {

struct PairKeys : HoldOutKeys {
  std::vector<std::string> text;
  std::string label;
  std::optional<double> label_scale;
  bool header = true;
};

void fields(PairKeys& o, Fields& list) {
  o.add_to(list, "a CSV, TSV or JSON Lines file");
  list.add(
      "text", o.text,
      "the columns of a query, its match, and any texts that don't match; by default the only two");
  list.add("label", o.label,
           "a column that says how alike each pair is; without it, every pair matches");
  list.add("label_scale", o.label_scale,
           "the label of a pair that means the same; by default train's largest")
      .above(0);
  list.add("header", o.header, "if false, the columns are named 0, 1 and so on");
}

struct Pair {
  int64_t line;
  std::vector<std::string> texts;
  double similarity = 0;
};

std::vector<std::size_t> text_columns(const PairKeys& o, const data::Table& table) {
  std::vector<std::size_t> columns = detail::positions_of(table, o.text);
  for (std::size_t i = 0; o.text.empty() && i < table.columns.size(); ++i) {
    if (!table.columns[i].empty() && (o.label.empty() || i != table.column(o.label)))
      columns.push_back(i);
  }
  if (columns.size() < 2 || (columns.size() > 2 && (o.text.empty() || !o.label.empty())))
    fail<ValueError>(
        "'{}' has the columns {}. Set data.text to the two that hold a pair's texts, and "
        "data.label to any that says how alike they are.",
        table.source, some_of(table.columns));
  return columns;
}

std::vector<Pair> read_pairs(const PairKeys& o, const std::string& path) {
  std::vector<std::string> expected = o.text;
  if (!o.label.empty()) expected.push_back(o.label);
  const detail::Rows rows =
      detail::rows_in_file(path, {{.header = o.header}, expected, !o.text.empty()});
  const data::Table& table = *rows.head;
  const std::vector<std::size_t> columns = text_columns(o, table);
  const std::size_t label = o.label.empty() ? 0 : table.column(o.label);
  std::vector<Pair> pairs;
  rows.for_each([&](const data::Table::Row& row) {
    Pair& pair =
        pairs.emplace_back(Pair{row.line, {}, o.label.empty() ? 0 : table.number(row, label)});
    for (const std::size_t column : columns) {
      if (pair.texts.emplace_back(row.cells[column]).empty())
        table.refuse(row, column, "the text is missing. Fill it in, or remove the row.");
    }
  });
  return pairs;
}

data::Dataset pair_samples(const std::vector<Pair>& pairs, const data::Tokenizer& tokenizer,
                           int64_t max_length, std::optional<double> scale) {
  if (pairs.empty()) return {};
  const int64_t width = std::ssize(pairs[0].texts);
  std::map<std::string_view, int64_t> numbers;
  std::vector<data::Text> distinct;
  std::vector<int64_t> cells;
  std::vector<double> similarities;
  for (const Pair& pair : pairs) {
    for (const std::string& text : pair.texts) {
      const auto [entry, is_new] = numbers.emplace(text, distinct.size());
      if (is_new) distinct.push_back({text});
      cells.push_back(entry->second);
    }
    similarities.push_back(pair.similarity / scale.value_or(1));
  }
  const data::Dataset texts =
      data::from_encodings(tokenizer.encode_all(distinct, {.max_length = max_length}));
  const auto read = [=, all = tensor(cells).view({-1, width}),
                     labels =
                         tensor(similarities, DType::f32)](const std::vector<int64_t>& indices) {
    const Tensor chosen = all[tensor(indices)];
    const Batch flat = texts.get(chosen.to_vector<int64_t>());
    Batch batch{{"inputs", flat["inputs"].view({chosen.size(0), width, -1})},
                {"lengths", flat["lengths"].view(chosen.shape())},
                {"matches", chosen}};
    if (scale) batch.set("labels", labels[tensor(indices)]);
    return batch;
  };
  return {std::ssize(pairs), read};
}

// The scale goes into the recipe, so that other files are scored on it too.
void prepare_pairs(Setting& recipe, ModelContext& context) {
  const auto o = read_fields(recipe["data"], PairKeys(), /*ignores_others=*/true);
  context.scores_pairs = !o.label.empty();
  if (o.label.empty() && o.label_scale)
    recipe["data"]["label_scale"].refuse("left out without a label");
  if (o.label.empty() || o.label_scale) return;
  const std::vector<Pair> pairs =
      o.train.naming_errors([&] { return read_pairs(o, o.train.string()); });
  recipe.entry("data")
      .entry("label_scale")
      .assign(to_setting(std::ranges::max(pairs, {}, &Pair::similarity).similarity));
}

DataSource pair_source(const PairKeys& o, const ModelContext& known) {
  if (!known.text) fail<ValueError>("pairs of texts need a model that brings a tokenizer.");
  const auto parts = std::make_shared<const std::array<std::vector<Pair>, 2>>(
      o.split(!known.is_finished, [&](const std::string& path) { return read_pairs(o, path); }));
  const auto read = [=, text = *known.text](data::Split split) {
    return pair_samples(parts->at(split == data::Split::train ? 0 : 1), text.tokenizer,
                        max_length_for(o.max_length, text), o.label_scale);
  };
  const auto describe = [parts](const std::vector<SamplePlace>& wanted) {
    std::vector<std::string> texts;
    for (const SamplePlace& place : wanted) {
      const Pair& pair = parts->at(1)[place.sample];
      texts.push_back(formatted("line {}: {}", pair.line, join(pair.texts, " | ")));
    }
    return texts;
  };
  return {.read = read,
          .digest = [path = o.train.text] { return digest_of_data({path}); },
          .holds_out = o.eval.is_null(),
          .describe = describe};
}

}  // namespace

void add_pair_data(Catalogue& catalogue) {
  catalogue.add_data<PairKeys>(
      "pairs", "texts that match, or that have a similarity, for embeddings",
      {.target = Task::Target::match, .has_text = true, .prepare = prepare_pairs}, pair_source);
}

}  // namespace stretto::recipe
