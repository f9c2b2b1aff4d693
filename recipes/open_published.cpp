// A model that someone else has trained, opened as if it were a run.

#include <algorithm>

#include "base/files.h"
#include "recipes/entries/entries.h"
#include "recipes/parts.h"
#include "recipes/pretrained_head.h"
#include "recipes/run.h"
#include "stretto/data/hub.h"

namespace stretto::recipe {
namespace {

// A mistyped run is not looked for on the hub.
bool is_published(const std::string& name) {
  if (detail::is_present(name))
    return detail::is_present(name + "/config.json") && !detail::is_present(name + "/run.json") &&
           !detail::is_present(name + "/" + kRecipeFile);
  const std::size_t slash = name.find('/');
  return std::ranges::count(name, '/') == 1 && slash > 0 && name.back() != '/' &&
         !name.starts_with("runs/") && !detail::is_present(name.substr(0, slash));
}

// The entries for its model and for its kind of data.
std::pair<const char*, const char*> entries_for(const std::string& name, const Setting& config) {
  const Setting* listed = config.find("architectures");
  const std::string head = listed != nullptr && !listed->items.empty() ? listed->items[0].text : "";
  if (config.find("architecture") != nullptr || head.ends_with("ForImageClassification"))
    return {"image_classifier", "image_folder"};
  if (head.ends_with("ForSequenceClassification")) return {"text_classifier", "table"};
  if (head.ends_with("ForTokenClassification")) return {"token_classifier", "conll"};
  if (detail::is_present(hub::fetch(name, hub::Files::pooling) + "/modules.json"))
    return {"text_embedder", "pairs"};
  fail<ValueError>(
      "'{}' is a {}, with no trained head for classes, values, tags or embeddings. Fine-tune it "
      "first, as model.pretrained.",
      name, head.empty() ? "model" : head);
}

int64_t outputs_in(const Setting& config) {
  if (const Setting* names = config.find("id2label")) return std::ssize(names->items);
  for (const char* key : {"num_classes", "num_labels"}) {
    if (const Setting* count = config.find(key))
      return std::min<int64_t>(count->integer(1), 1 << 20);
  }
  return 2;
}

void describe_head(const std::string& name, const Setting& config, ModelContext& context) {
  const std::string folder = hub::fetch(name, hub::Files::weights);
  const int64_t outputs = outputs_in(config);
  if (!has_head(folder, outputs))
    fail<FileError>(
        "the config.json of '{}' promises a head of {} outputs, and its weights have none.", name,
        outputs);
  context.has_values = outputs == 1;
  if (context.has_values) return;
  context.class_names = classes_of(folder, outputs);
  while (std::ssize(context.class_names) < outputs)
    context.class_names.push_back(std::to_string(context.class_names.size()));
}

data::TableEncoder text_column_for(const Setting& config, const ModelContext& context) {
  const Setting* problem = config.find("problem_type");
  data::TableEncoder encoder = text_reader(*context.text, {});
  encoder.class_names = context.class_names;
  if (problem != nullptr && problem->text == "multi_label_classification")
    encoder.options.task = data::Task::multilabel;
  if (problem != nullptr && problem->text == "regression" && !context.has_values)
    fail<ValueError>("this model gives several values, and Stretto predicts only one.");
  return encoder;
}

}  // namespace

FinishedRun open_model(const Catalogue& catalogue, const std::string& name) {
  if (!is_published(name)) return open_run(catalogue, name);
  FinishedRun run{.folder = hub::fetch(name, hub::Files::config)};
  const Setting config = Setting{.path = name}.naming_errors(
      [&] { return parse_json_setting(detail::read_file(run.folder + "/config.json")); });
  const auto [model, data] = entries_for(name, config);
  run.recipe = parse_yaml(
      formatted("{{model: {{name: {}}}, data: {{name: {}, train: .}}, max_duration: 1ep}}", model,
                data),
      name);
  run.recipe.entry("model").entry("pretrained").assign(to_setting(name));
  run.recipe = resolve_recipe(catalogue, run.recipe);
  prepare_tasks(catalogue, run.recipe, run.context);
  if (std::string_view(model) != "text_embedder") describe_head(name, config, run.context);
  if (std::string_view(model) == "text_classifier")
    run.context.table = text_column_for(config, run.context);
  if (!run.context.text) {
    const Setting& size = run.recipe["data"]["image_size"];
    run.context.input_shape = {3, size.is_null() ? 224 : size.list().front().integer(1),
                               size.is_null() ? 224 : size.list().back().integer(1)};
  }
  run.model = make_model(catalogue, run.recipe, run.context);
  return run;
}

}  // namespace stretto::recipe
