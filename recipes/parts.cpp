#include "recipes/parts.h"

#include <algorithm>
#include <set>

#include "nn/tree.h"
#include "recipes/auto_settings.h"
#include "recipes/decisions.h"
#include "stretto/nn/layers.h"

namespace stretto::recipe {
namespace {

using data::Split;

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
    constexpr std::array kTargets = {"a label for each sample",
                                     "a label for each pixel",
                                     "a corpus's own tokens as labels",
                                     "any labels",
                                     "a tag for each word",
                                     "texts that match"};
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

data::Loader make_loader(const Setting& keys, const data::Dataset& dataset, Split split) {
  const auto o = read_fields(keys, LoaderKeys(), /*ignores_others=*/true);
  if (split == Split::test)
    return data::Loader(dataset, {.batch_size = o.eval_batch_size.value_or(o.batch_size)});
  return data::Loader(dataset,
                      {.batch_size = o.batch_size, .shuffle = o.shuffle, .drop_last = o.drop_last});
}

// Judged by a few samples, spread over those that an epoch reaches.
void warn_if_sorted(const TrainerOptions& options) {
  constexpr int64_t kProbes = 48;
  const data::Dataset& samples = options.train.dataset();
  int64_t reached = samples.size();
  if (const int64_t batches = options.train_subset_num_batches;
      batches > 0 && batches < options.train.size())
    reached = batches * options.train.options().batch_size;
  if (options.train.options().shuffle || samples.class_names().empty() || reached < kProbes) return;
  std::vector<int64_t> indices(kProbes);
  for (int64_t i = 0; i < kProbes; ++i) indices[i] = i * reached / kProbes;
  const Batch probes = samples.get(indices);
  if (!probes.contains("labels") || probes["labels"].dim() != 1) return;
  std::vector<int64_t> labels = probes["labels"].to_vector<int64_t>();
  labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
  if (labels.size() <= kProbes / 2 &&
      std::set(labels.begin(), labels.end()).size() == labels.size())
    notify(formatted(
        "The samples seem to be sorted by class, and aren't shuffled, so training sees {}. Set "
        "data.shuffle=true.",
        labels.size() == 1 ? "one class only" : "one class at a time"));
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
      "memory_limit is {} MiB, and the model's weights alone need {} MiB beside the data. {}",
      scope().allocator.limit() >> 20, (meta.num_parameters() >> 18) + 1,
      context.is_finished
          ? "Raise it, with memory_limit=SIZE for eval, or else --memory-limit SIZE."
          : "Training all of them needs 3 times that with momentum, or 4 with Adam, and room for "
            "activations.");
}

}  // namespace

void prepare_tasks(const Catalogue& catalogue, Setting& recipe, ModelContext& context) {
  context.catalogue = &catalogue;
  check_data_suits_model(catalogue, recipe);
  for (const Task& task :
       {task_of(catalogue.models, recipe["model"]), task_of(catalogue.data, recipe["data"])}) {
    if (task.prepare) task.prepare(recipe, context);
  }
  settle_rates(recipe, context);
  const bool has_samples = task_of(catalogue.data, recipe["data"]).target == Task::Target::sample;
  if (!has_samples && !recipe["threshold"].is_null() &&
      task_of(catalogue.data, recipe["data"]).target != Task::Target::any)
    recipe["threshold"].refuse("left out, since this data has no class for each sample");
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

DataSource add_data(const Catalogue& catalogue, Setting& recipe, ModelContext& context,
                    TrainerOptions& options) {
  const Setting& keys = recipe["data"];
  DataSource source = catalogue.data.make(keys, context);
  const data::Dataset train =
      keys.naming_errors([&] { return source.read ? source.read(Split::train) : data::Dataset(); });
  settle_sizes(recipe, train.size());
  from_setting(recipe["max_duration"], options.max_duration);
  if (!source.read) return source;
  keys.naming_errors([&] {
    options.train = make_loader(keys, train, Split::train);
    learn_samples(options.train.dataset(), task_of(catalogue.data, keys), context);
    warn_if_sorted(options);
    context.table = source.table;
    context.series = source.series;
    if (options.eval_interval.value > 0) options.eval = make_evaluators(keys, source, context);
  });
  settle_class_weights(recipe, train, context);
  return source;
}

nn::Module meta_model(const Catalogue& catalogue, const Setting& keys, ModelContext context) {
  context.is_finished = true;
  if (context.text) context.text->pretrained.clear();
  return nn::detail::uninitialized([&] { return catalogue.models.make(keys, context).module; });
}

// A recipe names F1's class, and the metric numbers it.
Handle<Metric> make_metric(const Catalogue& catalogue, Setting keys, const ModelContext& context) {
  if (keys["name"].text == "f1" && keys.find("positive") != nullptr &&
      !keys["positive"].is_null()) {
    const std::vector<std::string>& classes = context.class_names;
    const auto named = std::ranges::find(classes, keys["positive"].text);
    if (named == classes.end()) keys["positive"].refuse("one of the classes: " + some_of(classes));
    keys.entry("positive").assign(to_setting(named - classes.begin()));
  }
  return catalogue.metrics.make(keys);
}

Model make_model(const Catalogue& catalogue, const Setting& recipe, const ModelContext& context) {
  Model model = make_bare_model(catalogue, recipe["model"], context);
  for (const Setting& item : recipe["metrics"].list()) {
    const Handle<Metric> metric = make_metric(catalogue, item, context);
    if (std::none_of(model.metrics.begin(), model.metrics.end(),
                     [&](const Handle<Metric>& own) { return own->name() == metric->name(); }))
      model.metrics.push_back(metric);
  }
  apply_decisions(recipe, context, model);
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

}  // namespace stretto::recipe
