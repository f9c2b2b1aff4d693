// A TableEncoder as it is kept in a run's folder.

#include "base/format.h"
#include "base/json.h"
#include "stretto/data/table_encoder.h"

namespace stretto::data {

NLOHMANN_JSON_SERIALIZE_ENUM(Task, {{Task::automatic, "auto"},
                                    {Task::classification, "classification"},
                                    {Task::regression, "regression"}})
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

}  // namespace

std::string TableEncoder::to_json() const {
  Json json;
  for_each_field(*this, [&](const char* name, const auto& field) { json[name] = field; });
  // Earlier releases had none of these, so they are written only where they matter.
  if (!categories.empty()) json["categories"] = categories;
  if (options.missing_values) json["missing_values"] = *options.missing_values;
  if (options.missing_labels) json["missing_labels"] = *options.missing_labels;
  if (scales_text_label) json["scales_text_label"] = true;
  return dump_json(json, 1) + "\n";
}

TableEncoder TableEncoder::from_json(const std::string& text) {
  TableEncoder encoder;
  try {
    const Json json = parse_json(text);
    for_each_field(encoder, [&](const char* name, auto& field) { json.at(name).get_to(field); });
    encoder.categories = json.value("categories", encoder.categories);
    if (json.contains("missing_values"))
      json["missing_values"].get_to(encoder.options.missing_values.emplace());
    if (json.contains("missing_labels"))
      json["missing_labels"].get_to(encoder.options.missing_labels.emplace());
    encoder.scales_text_label = json.value("scales_text_label", false);
  } catch (const std::exception& error) {
    fail<FileError>("the saved preprocessing is damaged: {}", error.what());
  }
  const TableOptions& o = encoder.options;
  if (encoder.means.size() != o.features.size() || encoder.stddevs.size() != o.features.size() ||
      (!encoder.categories.empty() && encoder.categories.size() != o.features.size()) ||
      encoder.id_values.size() != o.ids.size() || o.window < 0 || o.stride < 1) {
    fail<FileError>("the saved preprocessing is damaged: its lists don't match its columns.");
  }
  return encoder;
}

}  // namespace stretto::data
