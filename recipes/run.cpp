#include "recipes/run.h"

#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "nn/tree.h"
#include "recipes/base_model.h"
#include "stretto/nn/layers.h"
#include "stretto/optim/optimizers.h"
#include "trainer/checkpoint/base_weights.h"
#include "trainer/checkpoint/checkpoint.h"
#include "trainer/checkpoint/run_folder.h"

namespace stretto::recipe {
namespace {

using data::Split;

template <class Entries>
const Task& task_of(const Entries& entries, const Setting& keys) {
  return entries.at(keys["name"].string()).task;
}

bool go_together(const Task& model, const Task& data) {
  const bool agree = model.target == data.target || model.target == Task::Target::any ||
                     data.target == Task::Target::any;
  return agree && (data.has_text || !model.has_text);
}

void check_data_suits_model(const Catalogue& catalogue, const Setting& recipe) {
  const Task& model = task_of(catalogue.models, recipe["model"]);
  const Task& data = task_of(catalogue.data, recipe["data"]);
  if (go_together(model, data)) return;
  const auto in_words = [](const Task& task) {
    constexpr std::array kTargets = {"a label for each sample", "a label for each pixel",
                                     "a corpus's own tokens as labels", "any labels"};
    return kTargets.at(static_cast<std::size_t>(task.target));
  };
  std::vector<std::string> models, sets;
  for (const ModelEntry& entry : catalogue.models) {
    if (go_together(entry.task, data)) models.push_back(entry.name);
  }
  for (const DataEntry& entry : catalogue.data) {
    if (go_together(model, entry.task) && entry.task.target != Task::Target::any)
      sets.push_back(entry.name);
  }
  const bool lacks_text = model.has_text && !data.has_text;
  fail<ValueError>(
      "the model '{}' needs {}, but the data set '{}' has {}. Data for this model: {}. Models for "
      "this data: {}.",
      recipe["model"]["name"].text, lacks_text ? "text" : in_words(model),
      recipe["data"]["name"].text, lacks_text ? "none" : in_words(data), join(sets), join(models));
}

void prepare_tasks(const Catalogue& catalogue, Setting& recipe, ModelContext& context) {
  context.catalogue = &catalogue;
  check_data_suits_model(catalogue, recipe);
  for (const Task& task :
       {task_of(catalogue.models, recipe["model"]), task_of(catalogue.data, recipe["data"])}) {
    if (task.prepare) task.prepare(recipe, context);
  }
}

data::Loader make_loader(const Setting& keys, const data::Dataset& dataset, Split split) {
  const auto o = read_fields(keys, LoaderKeys(), /*ignores_others=*/true);
  if (split == Split::test)
    return data::Loader(dataset, {.batch_size = o.eval_batch_size.value_or(o.batch_size)});
  return data::Loader(dataset,
                      {.batch_size = o.batch_size, .shuffle = o.shuffle, .drop_last = o.drop_last});
}

// Other data could run through a convolutional model and give a number that means nothing.
Evaluators make_evaluators(const Setting& keys, const DataSource& source,
                           const ModelContext& trained) {
  if (!source.read)
    fail<ValueError>("'{}' data comes only through the C API. Name a data set.", keys["name"].text);
  const data::Dataset dataset = source.read(Split::test);
  if (dataset.size() == 0) return {};
  const Shape shape = dataset.get({0})["inputs"][0].shape();
  if (source.has_any_size ? shape[0] != trained.input_shape[0]
                          : !trained.text && shape != trained.input_shape) {
    fail<ShapeError>(
        "the samples to evaluate are {}, but those trained on are {}. Use data of the same kind.",
        shape, trained.input_shape);
  }
  if (dataset.class_names().size() > trained.class_names.size()) {
    fail<IndexError>(
        "the samples to evaluate have label {}, but those trained on have only {} classes.",
        dataset.class_names().size() - 1, trained.class_names.size());
  }
  return make_loader(keys, dataset, Split::test);
}

bool has_values(const Task& data, const ModelContext& context) {
  return context.class_names.empty() && data.target == Task::Target::sample;
}

void learn_samples(const data::Dataset& train, const Task& task, ModelContext& context) {
  const Batch sample = train.get({0});
  context.input_shape = sample["inputs"][0].shape();
  context.class_names = train.class_names();
  context.has_values = has_values(task, context);
  if (context.has_values && sample.contains("labels") && !is_floating(sample["labels"].dtype()))
    fail<ValueError>(
        "the labels are integers, but the data set has no class names. Name the classes or, for "
        "regression, give floating labels.");
}

DataSource add_data(const Catalogue& catalogue, const Setting& keys, ModelContext& context,
                    TrainerOptions& options) {
  DataSource source = catalogue.data.make(keys, context);
  if (!source.read) return source;
  keys.naming_errors([&] {
    options.train = make_loader(keys, source.read(Split::train), Split::train);
    learn_samples(options.train.dataset(), task_of(catalogue.data, keys), context);
    context.table = source.table;
    if (options.eval_interval.value > 0) options.eval = make_evaluators(keys, source, context);
  });
  return source;
}

nn::Module meta_model(const Catalogue& catalogue, const Setting& keys, ModelContext context) {
  context.is_finished = true;
  if (context.text) context.text->pretrained.clear();
  return nn::detail::uninitialized([&] { return catalogue.models.make(keys, context).module; });
}

// If the weights don't fit under the limit, the error says how large they are.
Model make_bare_model(const Catalogue& catalogue, const Setting& keys,
                      const ModelContext& context) {
  try {
    return catalogue.models.make(keys, context);
  } catch (const OutOfMemoryError&) {
    if (scope().allocator.limit() == 0) throw;
  }
  const nn::Module meta = meta_model(catalogue, keys, context);
  fail<OutOfMemoryError>(
      "memory_limit is {} MiB, and the model's weights alone need {} MiB beside the data. Training "
      "all of them needs 3 times that with momentum, or 4 with Adam, and room for activations.",
      scope().allocator.limit() >> 20, (meta.num_parameters() >> 18) + 1);
}

Model make_model(const Catalogue& catalogue, const Setting& recipe, const ModelContext& context) {
  Model model = make_bare_model(catalogue, recipe["model"], context);
  for (const Setting& item : recipe["metrics"].list()) {
    const Handle<Metric> metric = catalogue.metrics.make(item);
    if (std::none_of(model.metrics.begin(), model.metrics.end(),
                     [&](const Handle<Metric>& own) { return own->name() == metric->name(); }))
      model.metrics.push_back(metric);
  }
  return model;
}

// Of two optimizers, the sparse one takes the sparse tables and the dense one the rest.
optim::Optimizer make_optimizer(const Catalogue& catalogue, const Setting& section,
                                const nn::Module& module) {
  const std::vector<Setting> items = section.list();
  if (items.size() == 1) return catalogue.optimizers.make(items[0], module.parameters(), catalogue);
  const auto is_sparse = [&](const Setting& item) {
    return catalogue.optimizers.at(item["name"].string()).is_sparse;
  };
  if (items.size() != 2 || is_sparse(items[0]) == is_sparse(items[1]))
    section.refuse("one optimizer, or a list of a sparse and a dense one");
  std::vector<optim::Optimizer> parts;
  for (const Setting& item : items) {
    std::vector<Parameter> parameters = module.parameters();
    std::erase_if(parameters, [&](const Parameter& parameter) {
      const std::size_t dot = parameter.path().rfind('.');
      const auto* table =
          module.submodule(parameter.path().substr(0, dot == std::string::npos ? 0 : dot))
              .as<nn::Embedding>();
      return (table != nullptr && table->options.sparse) != is_sparse(item);
    });
    if (!parameters.empty())
      parts.push_back(catalogue.optimizers.make(item, parameters, catalogue));
  }
  return optim::combine(parts);
}

// Empty unless the recipe goes on from a checkpoint in its own folder.
std::string folder_to_resume(const Setting& recipe) {
  const std::string& folder = recipe["save_folder"].text;
  const bool resumes = recipe["autoresume"].boolean() &&
                       !detail::list_checkpoints(folder).empty() &&
                       detail::is_present(folder + "/" + kRecipeFile);
  return resumes ? folder : "";
}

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

// The checkpoint would silently overrule some changes, and others would spoil the run's record.
void check_is_same_run(const Catalogue& catalogue, const Setting& recipe, const DataSource& source,
                       const std::filesystem::path& folder) {
  constexpr const char* kRemedy =
      "To start from its weights instead, use another save_folder with load_path and "
      "load_weights_only.";
  const Setting before = resolve_recipe(catalogue, folder / kRecipeFile, {});
  for (const char* key : {"model", "optimizer", "scheduler", "algorithms", "seed"}) {
    if (const Setting* changed = recipe[key].first_difference(before[key])) {
      fail<ValueError>("autoresume: {} is not what it was in '{}'. {}", changed->path,
                       (folder / kRecipeFile).string(), kRemedy);
    }
  }
  for (const auto& [name, contents] : source.files) {
    if (contents != detail::read_file(folder / name))
      fail<ValueError>(
          "autoresume: the data, or how it is read, has changed since '{}' was begun: its {} "
          "differs. {}",
          folder.string(), name, kRemedy);
  }
}

// A run that another program wrote may name entries that this one doesn't have.
void require_entries(const Catalogue& catalogue, const Setting& recipe, const std::string& folder) {
  for_each_section(catalogue, [&](const Section& section, const auto& entries) {
    const Setting* items = recipe.find(section.key);
    for (const Setting& item : items != nullptr ? items->list() : std::vector<Setting>()) {
      const Setting* name = item.find("name");
      if (name != nullptr && entries.find(name->text) == nullptr)
        fail<ValueError>(
            "the run '{}' needs the {} '{}', which this program's catalogue lacks. Open it with "
            "the program that trained it, or add that entry.",
            folder, entries.noun(), name->text);
    }
  });
}

// Files that the caller has put there already stay.
void add_run_files(Setting recipe, const ModelContext& context, const DataSource& source,
                   TrainerOptions& options) {
  recipe.entry("save_overwrite").text = "false";  // that was allowed once, and not for every rerun
  options.save_files[kRecipeFile] = to_yaml(recipe);
  options.save_files.insert(context.files.begin(), context.files.end());
  options.save_files.insert(source.files.begin(), source.files.end());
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
  }
  options.save_files[kTableFile] = encoder.to_json();
  context.table = encoder;
}

data::Table rows_to_show(const Setting& count, const DataSource& source) {
  if (count.integer() == 0) return {};
  if (!source.table || source.table->options.text.empty())
    count.refuse("0, unless the data is a table of text");
  data::Table first = *source.held_out;
  first.rows.resize(std::min(count.integer(), std::ssize(first.rows)));
  return first;
}

}  // namespace

Training prepare_training(const Catalogue& catalogue, Setting recipe, const parallel::World& world,
                          std::string checkpoint) {
  require_data(catalogue, recipe["data"]);
  ModelContext context{.run_folder = folder_to_resume(recipe)};
  from_setting(recipe["seed"], context.seed);
  if (!context.run_folder.empty())
    context.base_model = base_of_file(detail::list_checkpoints(context.run_folder).back());
  prepare_tasks(catalogue, recipe, context);  // first, since it may fill in the recipe

  const Override settings(scope(), scope_for(recipe, world));
  TrainerOptions options = training_options(catalogue, recipe, world);
  options.load_bytes = std::move(checkpoint);
  const DataSource source = add_data(catalogue, recipe["data"], context, options);
  if (!context.run_folder.empty()) check_is_same_run(catalogue, recipe, source, context.run_folder);
  add_run_files(recipe, context, source, options);
  options.model = make_model(catalogue, recipe, context);
  options.base_model = context.base_model;
  if (context.run_folder.empty() && context.text && !context.text->saves_base &&
      !context.text->pretrained.empty())
    options.base_model = identify_base(context.text->pretrained);
  options.optimizer = make_optimizer(catalogue, recipe["optimizer"], options.model.module);
  data::Table examples = rows_to_show(recipe["show_predictions"], source);
  return {Trainer(std::move(options)), context, std::move(examples)};
}

std::pair<data::Dataset, data::Tokenizer> read_token_samples(const Catalogue& catalogue,
                                                             Setting recipe) {
  ModelContext context;
  prepare_tasks(catalogue, recipe, context);
  const DataSource source = catalogue.data.make(recipe["data"], context);
  if (!source.read || !context.text || context.text->objective == TextSetup::Objective::label)
    fail<ValueError>("only a language model's samples can be shown.");
  return {source.read(Split::train), context.text->tokenizer};
}

FinishedRun open_run(const Catalogue& catalogue, const std::string& folder,
                     const std::vector<std::string>& overrides) {
  const detail::SavedRun saved = detail::read_run_folder(folder);
  if (!detail::is_present(folder + "/" + kRecipeFile))
    fail<FileError>(
        "'{}' has no {}, so its model is unknown. For a run that C++ saves, call recipe::describe "
        "on the Trainer's options.",
        folder, kRecipeFile);
  const Setting recipe = read_recipe(catalogue, folder + "/" + kRecipeFile);
  require_entries(catalogue, recipe, folder);
  FinishedRun run{resolve_recipe(catalogue, recipe, overrides),
                  {.input_shape = saved.input_shape,
                   .class_names = saved.class_names,
                   .run_folder = folder,
                   .is_finished = true,
                   .base_model = detail::base_model_in(saved.metadata)}};
  from_setting(run.recipe["seed"], run.context.seed);
  run.context.has_values = has_values(task_of(catalogue.data, run.recipe["data"]), run.context);
  prepare_tasks(catalogue, run.recipe, run.context);
  run.model = make_model(catalogue, run.recipe, run.context);
  load_trained(run.model.module, saved.weights, saved.metadata, catalogue.surgeries);
  return run;
}

Trainer prepare_evaluation(const Catalogue& catalogue, const std::string& folder,
                           const std::vector<std::string>& overrides) {
  const FinishedRun run = open_run(catalogue, folder, overrides);
  const Override settings(scope(), scope_for(run.recipe));
  TrainerOptions options = evaluation_options(run.recipe);
  const Setting& keys = run.recipe["data"];
  options.model = run.model;
  options.eval = keys.naming_errors(
      [&] { return make_evaluators(keys, catalogue.data.make(keys, run.context), run.context); });
  if (options.eval.empty()) fail<ValueError>("this run held no data out. Give data.eval=FILE.");
  return Trainer(std::move(options));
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
  if (source.table) describe_table(*source.table, context, options);

  const nn::Module described = meta_model(catalogue, recipe["model"], context);
  recipe["model"].naming_errors([&] {
    nn::replay_surgery(described, nn::surgery_metadata(options.model.module), catalogue.surgeries);
    described.check_state_dict(options.model.module.state_dict());
  });
  add_run_files(recipe, context, source, options);
}

}  // namespace stretto::recipe
