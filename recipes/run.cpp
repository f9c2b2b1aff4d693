#include "recipes/run.h"

#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "nn/tree.h"
#include "recipes/options.h"
#include "stretto/algorithms/surgery.h"
#include "stretto/nn/layers.h"
#include "stretto/optim/optimizers.h"
#include "trainer/checkpoint/checkpoint.h"
#include "trainer/checkpoint/run_folder.h"

namespace stretto::recipe {
namespace {

using data::Split;

constexpr const char* kTableFile = "preprocessing.json";

data::Loader make_loader(const Setting& keys, const data::Dataset& dataset, Split split) {
  data::LoaderOptions options{.batch_size = keys["batch_size"].integer(1)};
  if (split == Split::train) {
    options.shuffle = keys["shuffle"].boolean();
    options.drop_last = keys["drop_last"].boolean();
  } else if (!keys["eval_batch_size"].is_null()) {
    options.batch_size = keys["eval_batch_size"].integer(1);
  }
  return data::Loader(dataset, options);
}

Shape sample_shape(const data::Dataset& dataset) { return dataset.get({0})["inputs"][0].shape(); }

// Other data could run through a convolutional model and give a number that means nothing.
Evaluators make_evaluators(const Setting& keys, const DataSource& source,
                           const ModelContext& trained) {
  const data::Dataset dataset = source.read(Split::test);
  if (dataset.size() == 0) return {};
  const Shape shape = sample_shape(dataset);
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

DataSource add_data(const Catalogue& catalogue, const Setting& keys, ModelContext& context,
                    TrainerOptions& options) {
  DataSource source = make(catalogue.data, keys, context);
  keys.naming_errors([&] {
    options.train = make_loader(keys, source.read(Split::train), Split::train);
    context.input_shape = sample_shape(options.train.dataset());
    context.class_names = options.train.dataset().class_names();
    context.table = source.table;
    if (options.eval_interval.value > 0) options.eval = make_evaluators(keys, source, context);
  });
  return source;
}

// If the weights don't fit under the limit, the error says how large they are.
Model make_bare_model(const Catalogue& catalogue, const Setting& keys, ModelContext context) {
  try {
    return make(catalogue.models, keys, context);
  } catch (const OutOfMemoryError&) {
    if (scope().allocator.limit() == 0) throw;
  }
  context.is_finished = true;
  if (context.text) context.text->pretrained.clear();
  const nn::Module outline =
      nn::detail::outline([&] { return make(catalogue.models, keys, context).module; });
  fail<OutOfMemoryError>(
      "memory_limit is {} MiB, and the model's weights alone need {} MiB beside the data. Training "
      "all of them needs 3 times that with momentum, or 4 with Adam, and room for activations.",
      scope().allocator.limit() >> 20, (outline.num_parameters() >> 18) + 1);
}

Model make_model(const Catalogue& catalogue, const Setting& recipe, const ModelContext& context) {
  Model model = make_bare_model(catalogue, recipe["model"], context);
  for (const Setting& item : recipe["metrics"].list()) {
    const Handle<Metric> metric = make(catalogue.metrics, item);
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
  if (items.size() == 1)
    return make(catalogue.optimizers, items[0], module.parameters(), catalogue);
  const auto is_sparse = [&](const Setting& item) {
    return find_named(catalogue.optimizers, "optimizer", item["name"].string()).is_sparse;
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
      parts.push_back(make(catalogue.optimizers, item, parameters, catalogue));
  }
  return optim::combine(parts);
}

bool is_resuming(const TrainerOptions& options) {
  return options.autoresume && !detail::list_checkpoints(options.save_folder).empty() &&
         detail::is_present(options.save_folder + "/" + kRecipeFile);
}

// Data that isn't there at all gets the recipe's word on where to find it.
void require_data(const Setting& keys) {
  const Setting* path = keys.find(keys.find("train") != nullptr ? "train" : "path");
  if (path == nullptr || keys["source"].is_null() || path->text.empty() || wants_download(keys))
    return;
  const std::size_t wildcard = path->text.find('*');
  if (!detail::is_present(wildcard == std::string::npos
                              ? path->text
                              : path->text.substr(0, path->text.rfind('/', wildcard))))
    fail<FileError>("{}: there is nothing at '{}'. Get {}, and set {} to it.{}", path->path,
                    path->text, keys["source"].text, path->path,
                    keys.find("download") != nullptr ? " Or set data.download=true." : "");
}

// The checkpoint would silently overrule some changes, and others would spoil the run's record.
void check_is_same_run(const Catalogue& catalogue, const Setting& recipe,
                       const TrainerOptions& options) {
  const std::filesystem::path folder = options.save_folder;
  if (!is_resuming(options)) return;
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
  if (const auto table = options.save_files.find(kTableFile);
      table != options.save_files.end() &&
      table->second != detail::read_file(folder / kTableFile)) {
    fail<ValueError>(
        "autoresume: the table, or how it is read, has changed since '{}' was begun. {}",
        options.save_folder, kRemedy);
  }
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
  check_labels_suit_model(recipe);
  require_data(recipe["data"]);
  complete_from_pretrained(recipe);
  const Override settings(scope(), scope_for(recipe, world));
  TrainerOptions options = training_options(catalogue, recipe, world);
  options.load_bytes = std::move(checkpoint);

  const Setting& keys = recipe["data"];
  ModelContext context{
      .seed = options.seed,
      .text = prepare_text(recipe["model"], is_resuming(options) ? options.save_folder : "")};
  if (context.text && recipe["model"]["memory_map"].boolean())  // even on resuming, they stay there
    context.text->pretrained = recipe["model"]["pretrained"].text;
  const DataSource source = describe_host_data(keys, context)
                                ? DataSource()
                                : add_data(catalogue, keys, context, options);
  if (context.table) options.save_files[kTableFile] = context.table->to_json();
  if (context.text) {
    options.save_files["config.json"] = context.text->config;
    options.save_files["tokenizer.json"] = context.text->tokenizer.to_json();
  }
  check_is_same_run(catalogue, recipe, options);
  options.model = make_model(catalogue, recipe, context);
  options.optimizer = make_optimizer(catalogue, recipe["optimizer"], options.model.module);
  data::Table examples = rows_to_show(recipe["show_predictions"], source);
  return {Trainer(std::move(options)), context, std::move(examples)};
}

FinishedRun open_run(const Catalogue& catalogue, const std::string& folder,
                     const std::vector<std::string>& overrides) {
  const detail::SavedRun saved = detail::read_run_folder(folder);
  FinishedRun run{
      resolve_recipe(catalogue, folder + "/" + kRecipeFile, overrides),
      {.input_shape = saved.input_shape, .class_names = saved.class_names, .is_finished = true}};
  describe_host_data(run.recipe["data"], run.context);
  if (run.recipe["data"]["name"].text == "table")
    run.context.table = data::TableEncoder::from_json(detail::read_file(folder + "/" + kTableFile));
  run.context.text = prepare_text(run.recipe["model"], folder);
  if (run.context.table && run.context.text)
    run.context.table->options.tokenizer = run.context.text->tokenizer;
  run.model = make_model(catalogue, run.recipe, run.context);
  nn::replay_surgery(run.model.module, saved.metadata, algorithms::builtin_surgeries());
  run.model.module.load_state_dict(saved.weights);
  return run;
}

Trainer prepare_evaluation(const Catalogue& catalogue, const std::string& folder,
                           const std::vector<std::string>& overrides) {
  const FinishedRun run = open_run(catalogue, folder, overrides);
  const Override settings(scope(), scope_for(run.recipe));
  TrainerOptions options = common_options(run.recipe);
  const Setting& keys = run.recipe["data"];
  options.model = run.model;
  options.eval = keys.naming_errors(
      [&] { return make_evaluators(keys, make(catalogue.data, keys, run.context), run.context); });
  if (options.eval.empty()) fail<ValueError>("this run held no data out. Give data.eval=FILE.");
  return Trainer(std::move(options));
}

}  // namespace stretto::recipe
