// What a TableEncoder learns from the training rows, in one pass over them.
#include <algorithm>
#include <set>

#include "base/format.h"
#include "data/tables/encoding.h"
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

std::vector<FeatureSurvey> feature_surveys(const TableOptions& o, const Table& table) {
  const std::vector<std::size_t> listed = positions_of(table, o.categorical);
  std::set<std::size_t> categorical(listed.begin(), listed.end());
  std::vector<FeatureSurvey> surveys;
  for (const std::size_t column : positions_of(table, o.features))
    surveys.emplace_back(table, column, categorical.erase(column) > 0);
  if (!categorical.empty())
    fail<ValueError>("categorical lists '{}', which is not among the features.",
                     table.columns[*categorical.begin()]);
  return surveys;
}

struct TableSurvey {
  std::vector<FeatureSurvey> features;
  std::vector<std::set<std::string>> ids;
  LabelSurvey labels;
  int64_t training_rows = 0;

  TableSurvey(const TableOptions& o, const Rows& train, const Rows& held_out, bool none_is_a_class)
      : features(feature_surveys(o, *train.head)), ids(o.ids.size()), labels(o.label, o.task) {
    add(o, train, true, none_is_a_class);
    if (held_out.count > 0) add(o, held_out, false, none_is_a_class);
  }

  void add(const TableOptions& o, const Rows& rows, bool is_training, bool none_is_a_class) {
    const Table& table = *rows.head;
    MissingRule missing(o, table, true, none_is_a_class);
    const std::size_t label = table.column(o.label);
    const std::vector<std::size_t> id_columns = positions_of(table, o.ids);
    rows.for_each([&](const Table::Row& row) {
      if (!missing.admits(row)) return;
      labels.add(table, row, label, is_training);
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

void learn_features(const std::vector<FeatureSurvey>& features, bool were_listed,
                    data::TableEncoder& encoder) {
  std::vector<std::string> worded;
  std::vector<std::string> numbering;
  for (std::size_t i = 0; i < features.size(); ++i) {
    const std::string& name = encoder.options.features[i];
    const std::size_t count = encoder.categories.emplace_back(features[i].categories()).size();
    encoder.means.push_back(features[i].numbers.mean);
    encoder.stddevs.push_back(count > 0 ? 1 : features[i].numbers.scale());
    if (count > 0) worded.push_back(formatted("'{}' has {}", name, count));
    if (!were_listed && features[i].looks_like_an_id()) numbering.push_back("'" + name + "'");
  }
  if (worded.empty()) encoder.categories.clear();
  else notify(formatted("Some features are taken as categories: {}.", some_of(worded)));
  if (!numbering.empty())
    notify(
        formatted("The feature {} seems only to number the rows. If they are sorted, it gives the "
                  "label away, "
                  "and the scores won't hold for new rows. Leave it out by listing the features.",
                  some_of(numbering)));
}

}  // namespace

data::TableEncoder fit_encoder(const TableOptions& options, const Rows& train,
                               const Rows& held_out) {
  data::TableEncoder encoder{settled_columns(options, *train.head)};
  const TableOptions& o = encoder.options;
  TableSurvey survey(o, train, held_out, o.task != data::Task::regression);
  if (survey.labels.has_only_none_for_a_word()) survey = TableSurvey(o, train, held_out, false);
  if (survey.training_rows == 0)
    fail<FileError>("'{}' has no training row without a missing value.", train.head->source);
  learn_features(survey.features, !options.features.empty(), encoder);
  for (const std::set<std::string>& values : survey.ids)
    encoder.id_values.emplace_back(values.begin(), values.end());
  survey.labels.decide(encoder, train.head->source);
  return encoder;
}

}  // namespace stretto::detail

stretto::data::TableEncoder stretto::data::TableEncoder::fit(const TableOptions& options,
                                                             const Table& train,
                                                             const Table& held_out) {
  return detail::fit_encoder(options, detail::rows_of(train), detail::rows_of(held_out));
}
