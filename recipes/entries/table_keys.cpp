#include "recipes/entries/table_keys.h"

#include <algorithm>

#include "recipes/entries/hold_out_keys.h"

namespace stretto::recipe {
namespace {

char character(const Setting& setting) {
  if (setting.text == "auto") return 0;
  if (setting.text == "tab") return '\t';
  if (setting.text.size() != 1) setting.refuse("auto, or one character in quotes");
  return setting.text[0];
}

data::FeatureType feature_type(const Setting& name) {
  using enum data::FeatureType;
  data::FeatureType type{};
  Fields list;
  list.add("", type, "",
           {{"number", number},
            {"category", category},
            {"boolean", boolean},
            {"date", date},
            {"date_and_time", date_and_time}})
      .set(name);
  return type;
}

detail::Rows open_rows(const Setting& path, const data::TableOptions& o) {
  detail::TableRequest request{o.format, o.input_columns(), !o.input_columns().empty()};
  for (const std::vector<std::string>& names : {o.labels(), o.exclude})
    request.expected.insert(request.expected.end(), names.begin(), names.end());
  return path.naming_errors([&] { return detail::rows_in_file(path.string(), request); });
}

std::vector<bool> held_out_marks(const TableKeys& keys, const data::TableOptions& o,
                                 const detail::Rows& all) {
  if (o.window > 0 && (keys.eval_every || keys.part.folds > 0))
    fail<ValueError>(
        "data.{} must be left out when there is a window, whose rows must follow one another.",
        keys.eval_every ? "eval_every" : "folds");
  if (keys.eval_every && keys.part.folds > 0)
    fail<ValueError>("give data.eval_every or data.folds, but not both.");
  if (keys.eval_every) return detail::marks_on_every(all.count, *keys.eval_every);
  if (o.window > 0) return detail::marks_on_tail(all.count, keys.part.fraction);
  if (!keys.stratify && keys.part.folds == 0)
    return detail::marks_at_random(all.count, keys.part.fraction);
  return detail::marks_by_stratum(
      keys.stratify ? detail::strata_of(all, o) : std::vector<std::uint16_t>(all.count), keys.part);
}

}  // namespace

void fields(TableKeys& o, Fields& list) {
  using enum data::DateOrder;
  using enum data::Missing;
  using enum data::Task;
  data::TableOptions& t = o.table;
  list.add("train", o.train, "a CSV, TSV or JSON Lines file").required().path();
  list.add("eval", o.eval, "a file to evaluate on; without it, some of train's rows are held out")
      .path();
  list.add("eval_fraction", o.part.fraction,
           "the share to hold out: at random, or the tail if there is a window")
      .may_be_null();
  list.add("stratify", o.stratify,
           "whether rows that are held out at random keep each class's share");
  list.add("eval_every", o.eval_every, "hold out each n-th row instead").at_least(2);
  add_fold_keys(o.part.folds, o.part.fold, list);
  list.add("label", o.label, "the column to predict, or several of yes or no");
  list.add("task", t.task,
           "classification, regression, multilabel, or auto: classes for words and for up to 20 "
           "whole numbers",
           {{"auto", automatic},
            {"classification", classification},
            {"regression", regression},
            {"multilabel", multilabel}});
  list.add("label_separators", t.label_separators,
           "for multilabel: the characters that part a cell's labels");
  list.add("features", t.features, "the columns to predict from; by default all the others");
  list.add("exclude", t.exclude, "columns to leave out of those");
  list.add("types", o.types,
           "for features that aren't what they seem, such as {zip: category}; or number, boolean "
           "or date");
  list.add("min_count", t.min_count,
           "rarer categories count as one; by default 5, in a column of over 32")
      .at_least(1);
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
  list.add("horizon", t.horizon, "to forecast: take the label from so many rows after a window")
      .within(1, 1e9)
      .null_is(0);
  list.add("stride", t.stride, "rows from one window to the next").at_least(1);
  list.add("header", t.format.header, "if false, the columns are named 0, 1 and so on");
  list.add("delimiter", o.delimiter, "one character, or tab");
  list.add("decimal", o.decimal, "the decimal mark: '.' or ','");
  list.add("date_order", t.format.date_order, "dmy or mdy, for dates such as 01/02/2024",
           {{"auto", unknown}, {"dmy", day_first}, {"mdy", month_first}});
  list.add("skip_bad", t.format.skip_bad,
           "whether rows with too few or too many cells are left out, and counted");
}

data::TableOptions TableKeys::options() const {
  data::TableOptions o = table;
  from_setting(label, o.label_columns);
  if (o.label_columns.empty()) label.refuse("a column, or a list of them");
  o.label = o.label_columns[0];
  if (o.label_columns.size() == 1) o.label_columns.clear();
  if (!types.is_map()) types.refuse("a map such as {zip: category}");
  for (const Setting& item : types.items) o.types[item.key] = feature_type(item);
  if (o.min_count && (!o.text.empty() || !o.ids.empty()))
    fail<ValueError>("data.min_count must be left out, since it is for features.");
  if (o.label_separators != data::TableOptions().label_separators &&
      o.task != data::Task::multilabel)
    fail<ValueError>("data.label_separators must be left out, unless data.task is multilabel.");
  o.format.delimiter = character(delimiter);
  o.format.decimal = character(decimal);
  return o;
}

SplitRows open_tables(const TableKeys& keys, bool needs_train) {
  const data::TableOptions o = keys.options();
  check_folds(keys.part.folds, keys.part.fold, keys.eval);
  if (!keys.eval.is_null())
    return {needs_train ? open_rows(keys.train, o) : detail::Rows(), open_rows(keys.eval, o)};
  const detail::Rows all = open_rows(keys.train, o);
  const auto marks = std::make_shared<const std::vector<bool>>(held_out_marks(keys, o, all));
  return {all.where(marks, false), all.where(marks, true)};
}

// pandas names columns 0, 1 and so on, in a real header.
bool lacks_header(const TableKeys& keys) {
  const data::TableOptions o = keys.options();
  if (!o.format.header || o.label.empty() || o.label.size() > 6 ||
      o.label.find_first_not_of("0123456789") != std::string::npos ||
      detail::is_pipe(keys.train.text))
    return false;
  const data::Table head = keys.train.naming_errors([&] {
    return detail::open_table(detail::LineReader(keys.train.string()), {o.format})->head;
  });
  const std::size_t number = std::stoul(o.label);
  const auto is_other_number = [&](const std::string& name) {
    return name != o.label && head.parse_number(name);
  };
  const auto counts_up = [&](const std::string& name, const std::string& next) {
    return name == std::to_string(number - 1)
               ? next == o.label
               : name == o.label && next == std::to_string(number + 1);
  };
  return number < head.columns.size() && std::ranges::any_of(head.columns, is_other_number) &&
         std::ranges::adjacent_find(head.columns, counts_up) == head.columns.end();
}

}  // namespace stretto::recipe
