// A TableEncoder as it is kept in a run's folder.

#include "base/format.h"
#include "base/json.h"
#include "stretto/data/table_encoder.h"

namespace stretto::data {

NLOHMANN_JSON_SERIALIZE_ENUM(Task, {{Task::automatic, "auto"},
                                    {Task::classification, "classification"},
                                    {Task::regression, "regression"},
                                    {Task::multilabel, "multilabel"}})
NLOHMANN_JSON_SERIALIZE_ENUM(FeatureType, {{FeatureType::number, "number"},
                                           {FeatureType::category, "category"},
                                           {FeatureType::boolean, "boolean"},
                                           {FeatureType::date, "date"},
                                           {FeatureType::date_and_time, "date_and_time"}})
NLOHMANN_JSON_SERIALIZE_ENUM(DateOrder, {{DateOrder::unknown, "auto"},
                                         {DateOrder::day_first, "dmy"},
                                         {DateOrder::month_first, "mdy"},
                                         {DateOrder::mixed, "mixed"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Missing, {{Missing::error, "error"},
                                       {Missing::mean, "mean"},
                                       {Missing::drop, "drop"}})

namespace {

using detail::dump_json;
using detail::Json;
using detail::parse_json;

// The delimiter and the decimal mark aren't kept: they belong to a file, and new files may differ.
template <class Encoder, class Visit>
void for_each_field(Encoder& e, Visit visit) {
  visit("label", e.options.label);
  visit("task", e.options.task);
  visit("header", e.options.format.header);
  visit("missing", e.options.missing);
  visit("window", e.options.window);
  visit("stride", e.options.stride);
  visit("features", e.options.features);
  visit("means", e.means);
  visit("stddevs", e.stddevs);
  visit("class_names", e.class_names);
  visit("label_mean", e.label_mean);
  visit("label_stddev", e.label_stddev);
  visit("ids", e.options.ids);
  visit("id_values", e.id_values);
  visit("text", e.options.text);
  visit("max_length", e.options.max_length);
}

// The first release had none of these, so they are written only where they aren't the default.
template <class Encoder, class Visit>
void for_each_later_field(Encoder& e, Visit visit) {
  const TableEncoder usual;
  visit("types", e.types, usual.types);
  visit("categories", e.categories, usual.categories);
  visit("embeds_categories", e.options.embeds_categories, false);
  visit("marks_missing", e.marks_missing, usual.marks_missing);
  visit("knots", e.knots, usual.knots);
  visit("date_order", e.date_order, usual.date_order);
  visit("label_columns", e.options.label_columns, usual.options.label_columns);
  visit("label_separators", e.options.label_separators, usual.options.label_separators);
  visit("horizon", e.options.horizon, usual.options.horizon);
  visit("scales_text_label", e.scales_text_label, false);
}

bool lists_match(const TableEncoder& e) {
  const TableOptions& o = e.options;
  const std::size_t count = o.features.size();
  const std::size_t embedded = o.embeds_categories ? count : 0;
  return e.means.size() == count && e.stddevs.size() == count &&
         (e.types.empty() || e.types.size() == count) && e.categories.size() == e.types.size() &&
         e.marks_missing.size() == embedded && e.knots.size() == embedded &&
         e.id_values.size() == o.ids.size() &&
         (o.label_columns.empty() || o.label_columns.size() == e.class_names.size());
}

}  // namespace

std::string TableEncoder::to_json() const {
  Json json;
  for_each_field(*this, [&](const char* name, const auto& field) { json[name] = field; });
  for_each_later_field(*this, [&](const char* name, const auto& field, const auto& usual) {
    if (field != usual) json[name] = field;
  });
  if (options.missing_values) json["missing_values"] = *options.missing_values;
  if (options.missing_labels) json["missing_labels"] = *options.missing_labels;
  return dump_json(json, 1) + "\n";
}

TableEncoder TableEncoder::from_json(const std::string& text) {
  TableEncoder encoder;
  try {
    const Json json = parse_json(text);
    for_each_field(encoder, [&](const char* name, auto& field) { json.at(name).get_to(field); });
    for_each_later_field(encoder, [&](const char* name, auto& field, const auto& usual) {
      field = json.value(name, usual);
    });
    if (json.contains("missing_values"))
      json["missing_values"].get_to(encoder.options.missing_values.emplace());
    if (json.contains("missing_labels"))
      json["missing_labels"].get_to(encoder.options.missing_labels.emplace());
  } catch (const std::exception& error) {
    fail<FileError>("the saved preprocessing is damaged: {}", error.what());
  }
  if (!lists_match(encoder) || encoder.options.window < 0 || encoder.options.horizon < 0 ||
      encoder.options.stride < 1) {
    fail<FileError>("the saved preprocessing is damaged: its lists don't match its columns.");
  }
  return encoder;
}

}  // namespace stretto::data
