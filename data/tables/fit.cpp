// What a TableEncoder learns from the training rows, in one pass over them.
#include <algorithm>
#include <cmath>
#include <set>

#include "base/format.h"
#include "data/tables/encoding.h"
#include "data/tables/features.h"
#include "data/tables/label_sets.h"
#include "data/tables/surveys.h"
#include "stretto/tensor/scope.h"

namespace stretto::detail {
namespace {

using data::Missing;
using data::Table;
using data::TableOptions;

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
  if (o.window == 0 && o.stride != 1)
    fail<ValueError>(
        "stride is the step from one window to the next. Set window too, or leave it out.");
  if (o.horizon < 0 || (o.horizon > 0 && o.window == 0))
    fail<ValueError>(
        "horizon counts the rows from a window's last to its label. Set window too, and make it "
        "positive.");
  if (!o.label_columns.empty()) {
    if (o.task != data::Task::automatic && o.task != data::Task::multilabel)
      fail<ValueError>(
          "several labels are each yes or no, so task must be multilabel or left out.");
    o.task = data::Task::multilabel;
    o.label = o.label_columns[0];
  }
  std::vector<std::size_t> labels = positions_of(table, o.labels());
  if (o.horizon > 0) labels.clear();  // their past is no secret
  std::set<std::size_t> left_out(labels.begin(), labels.end());
  for (const std::size_t column : positions_of(table, o.exclude)) left_out.insert(column);
  const bool takes_all = o.input_columns().empty();
  for (std::size_t i = 0; takes_all && i < table.columns.size(); ++i) {
    if (!left_out.contains(i) && !table.columns[i].empty()) o.features.push_back(table.columns[i]);
  }
  if (o.input_columns().empty())
    fail<FileError>("'{}' has no column but its label. If that is wrong, set its delimiter.",
                    table.source);
  for (const std::size_t column : positions_of(table, o.input_columns())) {
    if (std::ranges::count(labels, column) > 0)
      fail<ValueError>("the label '{}' is among the inputs too, so the model would see its answer.",
                       table.columns[column]);
    if (left_out.contains(column))
      fail<ValueError>("'{}' is both an input and excluded.", table.columns[column]);
  }
  return o;
}

// By column.
using GivenTypes = std::map<std::size_t, data::FeatureType>;

std::vector<FeatureSurvey> feature_surveys(const TableOptions& o, const Table& table,
                                           GivenTypes types) {
  const std::size_t sample_size =
      o.embeds_categories
          ? std::clamp<std::size_t>((1 << 20) / (o.features.size() + 1), 64, 1 << 15)
          : 64;
  std::vector<FeatureSurvey> surveys;
  for (const std::size_t column : positions_of(table, o.features)) {
    const auto given = types.extract(column);
    surveys.emplace_back(table, column, given ? std::optional(given.mapped()) : std::nullopt,
                         sample_size);
  }
  if (!types.empty())
    fail<ValueError>("types names '{}', which is not among the features.",
                     table.columns[types.begin()->first]);
  return surveys;
}

struct TableSurvey {
  std::vector<FeatureSurvey> features;
  std::vector<std::set<std::string>> ids;
  LabelSurvey labels;
  std::set<std::string> listed_classes;
  int64_t training_rows = 0;

  TableSurvey(const TableOptions& o, const Rows& train, const Rows& held_out,
              const GivenTypes& types, bool none_is_a_class)
      : features(feature_surveys(o, *train.head, types)),
        ids(o.ids.size()),
        labels(o.label, o.task) {
    add(o, train, true, none_is_a_class);
    if (held_out.count > 0) add(o, held_out, false, none_is_a_class);
  }

  void add(const TableOptions& o, const Rows& rows, bool is_training, bool none_is_a_class) {
    const Table& table = *rows.head;
    MissingRule missing(o, table, true, none_is_a_class);
    const std::size_t label = table.column(o.label);
    const std::vector<std::size_t> id_columns = positions_of(table, o.ids);
    const LabelSets sets(o, table, {});
    rows.for_each([&](const Table::Row& row) {
      if (!missing.admits(row)) return;
      if (o.task == data::Task::multilabel) sets.survey(row, listed_classes);
      else labels.add(table, row, label, is_training);
      if (!is_training) return;
      ++training_rows;
      for (FeatureSurvey& feature : features) {
        if (!missing.is_missing(row.cells[feature.column()])) feature.add(row);
      }
      for (std::size_t k = 0; k < ids.size(); ++k) {
        const std::string& cell = row.cells[id_columns[k]];
        ids[k].insert(whole_number_name(table, cell).value_or(cell));
      }
    });
  }
};

// More rows can tell more pieces apart. A very wide table must do with few.
int64_t pieces_for(int64_t rows, int64_t features) {
  return std::clamp<int64_t>(std::min(std::llround(std::sqrt(rows) / 3), 1024LL / features), 1, 48);
}

// Returns what to tell of it.
std::string learn_feature(const FeatureSurvey& feature, const TableSurvey& survey,
                          data::TableEncoder& encoder) {
  constexpr std::size_t kMostOneHot = 1000;
  const TableOptions& o = encoder.options;
  const data::FeatureType type = encoder.types.emplace_back(feature.type());
  const bool has_value = type != data::FeatureType::category;
  const std::size_t kept =
      encoder.categories
          .emplace_back(has_value ? std::vector<std::string>() : feature.categories(o.min_count))
          .size();
  if (kept > kMostOneHot && !o.embeds_categories)
    fail<FileError>(
        "column '{}' has {} categories, and a model without embeddings takes {}. Exclude it, or "
        "raise min_count.",
        o.features.back(), kept, kMostOneHot);
  encoder.means.push_back(has_value ? feature.values.mean : 0);
  encoder.stddevs.push_back(has_value ? feature.values.scale() : 1);
  const int64_t missing = survey.training_rows - feature.rows;
  if (o.embeds_categories) {
    encoder.marks_missing.push_back(has_value && missing > 0);
    encoder.knots.push_back(
        feature.sample.knots(pieces_for(feature.rows, std::ssize(survey.features)),
                             encoder.means.back(), encoder.stddevs.back()));
  }
  std::vector<std::string> facts;
  if (!has_value) facts.push_back(formatted("{} values", feature.distinct_words()));
  if (const int64_t rare = feature.distinct_words() - static_cast<int64_t>(kept);
      !has_value && rare > 0)
    facts.push_back(formatted("{} of them rare", rare));
  if (missing > 0) facts.push_back(formatted("{} missing", missing));
  return o.features.back() + (facts.empty() ? "" : " (" + join(facts) + ")");
}

void learn_features(const TableSurvey& survey, const TableOptions& given, const Table& table,
                    data::TableEncoder& encoder) {
  std::map<data::FeatureType, std::vector<std::string>> by_type;
  std::vector<std::string> left_out, numbering;
  const std::vector<std::string> names = std::exchange(encoder.options.features, {});
  for (std::size_t i = 0; i < names.size(); ++i) {
    const FeatureSurvey& feature = survey.features[i];
    if (const std::string flaw = feature.flaw(); !flaw.empty()) {
      const auto is_typed = [&](const auto& entry) {
        return table.column(entry.first) == feature.column();
      };
      if (!given.features.empty() || std::ranges::any_of(given.types, is_typed))
        fail<FileError>("'{}': column '{}' {}. Leave it out.", table.source, names[i], flaw);
      left_out.push_back(formatted("'{}' {}", names[i], flaw));
      continue;
    }
    encoder.options.features.push_back(names[i]);
    const std::string told = learn_feature(feature, survey, encoder);
    by_type[encoder.types.back()].push_back(told);
    if (given.features.empty() && feature.looks_like_an_id())
      numbering.push_back("'" + names[i] + "'");
  }
  if (names.empty()) return;
  if (by_type.empty())
    fail<FileError>(
        "'{}' has no column to learn from: {}. For texts, use the recipe finetune-text.",
        table.source, some_of(left_out));
  std::string text = "The features, whose types `types` can change:";
  for (const auto& [type, told] : by_type)
    text += formatted("\n  {}: {}", detail::to_string(type), some_of(told, 30));
  if (!left_out.empty()) text += "\n  left out: " + some_of(left_out, 30);
  notify(text);
  if (!numbering.empty())
    notify(
        formatted("The feature {} seems only to number the rows. If they are sorted, it gives the "
                  "label away, and the scores won't hold for new rows. Leave it out with exclude.",
                  some_of(numbering)));
  if (by_type.size() > 1 || !by_type.contains(data::FeatureType::number)) return;
  encoder.types.clear();
  encoder.categories.clear();
}

}  // namespace

data::TableEncoder fit_encoder(const TableOptions& options, const Rows& train,
                               const Rows& held_out) {
  data::TableEncoder encoder{settled_columns(options, *train.head)};
  const TableOptions& o = encoder.options;
  GivenTypes types;
  for (const auto& [name, type] : o.types) types[train.head->column(name)] = type;
  TableSurvey survey(o, train, held_out, types, o.task != data::Task::regression);
  for (const FeatureSurvey& feature : survey.features) {
    if (feature.holds_codes()) types[feature.column()] = data::FeatureType::category;
  }
  if (const bool none_is_missing = survey.labels.has_only_none_for_a_word();
      none_is_missing || types.size() > o.types.size())
    survey = TableSurvey(o, train, held_out, types,
                         o.task != data::Task::regression && !none_is_missing);
  if (survey.training_rows == 0)
    fail<FileError>("'{}' has no training row without a missing value.", train.head->source);
  learn_features(survey, options, *train.head, encoder);
  encoder.date_order = train.head->date_order;
  for (const std::set<std::string>& values : survey.ids)
    encoder.id_values.emplace_back(values.begin(), values.end());
  if (o.task != data::Task::multilabel) {
    survey.labels.decide(encoder, train.head->source);
    return encoder;
  }
  encoder.class_names = o.label_columns;
  encoder.class_names.insert(encoder.class_names.end(), survey.listed_classes.begin(),
                             survey.listed_classes.end());
  if (encoder.class_names.size() < 2)
    fail<FileError>("'{}' has fewer than two classes, so its task is not multilabel.",
                    train.head->source);
  notify(formatted("A row may have any of {} classes: {}.", encoder.class_names.size(),
                   some_of(encoder.class_names)));
  return encoder;
}

}  // namespace stretto::detail

stretto::data::TableEncoder stretto::data::TableEncoder::fit(const TableOptions& options,
                                                             const Table& train,
                                                             const Table& held_out) {
  return detail::fit_encoder(options, detail::rows_of(train), detail::rows_of(held_out));
}
