// From a recipe to a Trainer.
#include "recipes/run.h"

#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "recipes/auto_settings.h"
#include "recipes/base_model.h"
#include "recipes/continuing.h"
#include "recipes/parts.h"

namespace stretto::recipe {
namespace {

using data::Split;
using RunFiles = std::map<std::string, std::string>;

// Data that isn't there at all gets the recipe's word on where to find it.
void require_data(const Catalogue& catalogue, const Setting& keys) {
  const std::vector<Key>& known = catalogue.data.at(keys["name"].string()).keys;
  const auto first = std::ranges::find(known, Field::Path::yes, &Key::path_kind);
  if (first == known.end() || keys.find("source") == nullptr || keys["source"].is_null()) return;
  const Setting* path = &keys[first->name];
  const Setting* download = keys.find("download");
  if (path->text.empty() ||
      (download != nullptr && (download->text.starts_with("http") || download->boolean())))
    return;
  const std::size_t wildcard = path->text.find('*');
  if (!detail::is_present(wildcard == std::string::npos
                              ? path->text
                              : path->text.substr(0, path->text.rfind('/', wildcard))))
    fail<FileError>("{}: there is nothing at '{}'. Get {}, and set {} to it.{}", path->path,
                    path->text, keys["source"].text, path->path,
                    download != nullptr ? " Or set data.download=true." : "");
}

RunFiles files_of(const DataSource& source) {
  RunFiles files = source.files;
  if (source.digest) files[kDigestFile] = source.digest() + "\n";
  return files;
}

// Files that the caller has put there already stay.
void add_run_files(Setting recipe, const ModelContext& context, const RunFiles& data,
                   TrainerOptions& options) {
  recipe.entry("save_overwrite").text = "false";  // that was allowed once, and not for every rerun
  options.save_files[kRecipeFile] = to_yaml(recipe);
  options.save_files.insert(context.files.begin(), context.files.end());
  options.save_files.insert(data.begin(), data.end());
}

// A recipe's regressor gives standardised values, and is scaled to the label's units. One that C++
// trains gives those units itself, so its run must not be scaled.
void describe_table(const data::TableEncoder& fitted, ModelContext& context,
                    TrainerOptions& options) {
  const auto own = options.save_files.find(kTableFile);
  data::TableEncoder encoder =
      own == options.save_files.end() ? fitted : data::TableEncoder::from_json(own->second);
  if (encoder.options.ids.empty()) {
    encoder.label_mean = 0;
    encoder.label_stddev = 1;
    encoder.scales_text_label = false;
  }
  options.save_files[kTableFile] = encoder.to_json();
  context.table = encoder;
}

data::Table rows_to_show(const Setting& count, const DataSource& source) {
  if (count.integer() == 0) return {};
  if (!source.table || source.table->options.text.empty())
    count.refuse("0, unless the data is a table of text");
  data::Table first = *source.held_out;
  first.rows.resize(std::min<int64_t>(count.integer(), std::ssize(first.rows)));
  return first;
}

// Such a run would go on needing the weights that it replaces.
void refuse_to_replace_own_base(const TextSetup& text, const Setting& recipe) {
  const Setting* maps = recipe["model"].find("memory_map");
  std::error_code absent;
  if (((text.is_frozen && !text.saves_base) || (maps != nullptr && maps->boolean())) &&
      std::filesystem::equivalent(text.pretrained, recipe["save_folder"].text, absent))
    fail<ValueError>(
        "save_folder is model.pretrained too, whose weights this run would still need. "
        "Choose another save_folder.");
}

void say_which_class_f1_scores(const Setting& recipe, const ModelContext& context) {
  for (const Setting& metric : recipe["metrics"].list()) {
    if (metric["name"].text == "f1" && metric["positive"].is_null() &&
        context.class_names.size() == 2)
      notify(formatted(
          "f1 is that of the class '{}'. For the other, set metrics=[{{name: f1, positive: {}}}].",
          context.class_names[1], Setting::scalar(context.class_names[0])));
  }
}

}  // namespace

Training prepare_training(const Catalogue& catalogue, Setting recipe, const parallel::World& world,
                          std::string checkpoint) {
  require_data(catalogue, recipe["data"]);
  ModelContext context;
  from_setting(recipe["seed"], context.seed);
  recall_earlier_run(recipe, checkpoint, context);
  const bool resumes = !context.run_folder.empty();
  prepare_tasks(catalogue, recipe, context);  // first, since it may fill in the recipe
  if (context.text && !resumes) refuse_to_replace_own_base(*context.text, recipe);

  const Override settings(scope(), scope_for(recipe, world));
  TrainerOptions options = training_options(catalogue, recipe, world);
  options.load_bytes = std::move(checkpoint);
  const DataSource source = add_data(catalogue, recipe, context, options);
  const RunFiles data_files = files_of(source);
  if (resumes) check_is_same_run(catalogue, recipe, data_files, context.run_folder);
  add_run_files(recipe, context, data_files, options);
  if (!resumes) follow_recipe_after_loading(catalogue, recipe, options);
  options.model = make_model(catalogue, recipe, context);
  say_which_class_f1_scores(recipe, context);
  options.base_model = context.base_model;
  if (!resumes && context.text && !context.text->saves_base && !context.text->pretrained.empty())
    options.base_model = identify_base(context.text->pretrained);
  options.optimizer = make_optimizer(catalogue, recipe["optimizer"], options.model.module);
  data::Table examples = rows_to_show(recipe["show_predictions"], source);
  const std::string best_by = add_best_weights(recipe, context, options);
  return {Trainer(std::move(options)), context, std::move(examples), source, recipe, best_by};
}

std::pair<data::Dataset, data::Tokenizer> read_token_samples(const Catalogue& catalogue,
                                                             Setting recipe) {
  ModelContext context;
  prepare_tasks(catalogue, recipe, context);
  const DataSource source = catalogue.data.make(recipe["data"], context);
  if (!source.read || !context.text ||
      task_of(catalogue.models, recipe["model"]).target != Task::Target::token)
    fail<ValueError>("only a language model's samples can be shown.");
  return {source.read(Split::train), context.text->tokenizer};
}

void describe(TrainerOptions& options, const std::string& yaml, const Catalogue& catalogue) {
  Setting recipe = parse_yaml(yaml, "the description");
  for (const auto& [key, value] : {std::pair("max_duration", to_setting(options.max_duration)),
                                   std::pair("seed", to_setting(options.seed))}) {
    if (recipe.find(key) == nullptr) recipe.entry(key).assign(value);
  }
  recipe = resolve_recipe(catalogue, recipe);
  ModelContext context{.seed = options.seed};
  prepare_tasks(catalogue, recipe, context);
  const DataSource source = catalogue.data.make(recipe["data"], context);
  if (!options.model.module.defined() || options.train.dataset().size() == 0)
    fail<ValueError>("describe: set the options' `model` and `train` first.");
  if (source.read)
    learn_samples(options.train.dataset(), task_of(catalogue.data, recipe["data"]), context);
  context.series = source.series;
  if (source.table) describe_table(*source.table, context, options);

  const nn::Module described = meta_model(catalogue, recipe["model"], context);
  recipe["model"].naming_errors([&] {
    nn::replay_surgery(described, nn::surgery_metadata(options.model.module), catalogue.surgeries);
    described.check_state_dict(options.model.module.state_dict());
  });
  add_run_files(recipe, context, files_of(source), options);
}

}  // namespace stretto::recipe
