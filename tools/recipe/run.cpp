#include "tools/recipe/run.h"

#include "stretto/trainer/trainer.h"

namespace stretto::recipe {
namespace {

using data::Split;

constexpr int64_t kMaxThreads = 4096;

template <class Entries, class... Arguments>
auto make(const Entries& entries, const Setting& section, const Arguments&... arguments) {
  return section.naming_errors([&] {
    return find_named(entries, section.path, section["name"].string()).make(section, arguments...);
  });
}

// Zero stands for "all" in the Trainer; a recipe says so with null or, as in Composer, -1.
int64_t count_or_all(const Setting& count) {
  return count.is_null() || count.text == "-1" ? 0 : count.integer(1);
}

Scope scope_for(const Setting& recipe) {
  Scope settings;
  parse_device(recipe["device"].string());
  settings.backend =
      recipe["backend"].naming_errors([&] { return parse_backend(recipe["backend"].string()); });
  if (recipe["precision"].string() != "fp32")
    recipe["precision"].refuse("fp32, the only precision in this version");
  if (const Setting& threads = recipe["threads"]; !threads.is_null()) {
    if (threads.integer(1) > kMaxThreads) threads.refuse(formatted("at most {}", kMaxThreads));
    settings.threads = static_cast<int>(threads.integer(1));
  }
  if (!recipe["memory_limit"].is_null())
    settings.allocator.set_limit(recipe["memory_limit"].bytes());
  return settings;
}

data::Loader make_loader(const Catalogue& catalogue, const Setting& keys, Split split) {
  data::LoaderOptions options{.batch_size = keys["batch_size"].integer(1)};
  if (split == Split::train) {
    options.shuffle = keys["shuffle"].boolean();
    options.drop_last = keys["drop_last"].boolean();
  } else if (!keys["eval_batch_size"].is_null()) {
    options.batch_size = keys["eval_batch_size"].integer(1);
  }
  const data::Dataset dataset = make(catalogue.data, keys, split);
  return keys.naming_errors([&] { return data::Loader(dataset, options); });
}

Shape sample_shape(const Setting& recipe, const data::Loader& loader) {
  return recipe["data"].naming_errors(
      [&] { return loader.dataset().get({0})["inputs"][0].shape(); });
}

// Other data could run through a convolutional model and give a number that means nothing.
void check_fit(const Setting& recipe, const data::Loader& eval, const ModelContext& trained) {
  if (const Shape shape = sample_shape(recipe, eval); shape != trained.input_shape) {
    fail<ShapeError>(
        "data: the samples to evaluate are {}, but those trained on are {}. Use data of the same "
        "kind.",
        shape, trained.input_shape);
  }
  if (const auto classes = std::ssize(eval.dataset().class_names());
      classes > trained.num_classes) {
    fail<IndexError>(
        "data: the samples to evaluate have label {}, but those trained on have only {} classes.",
        classes - 1, trained.num_classes);
  }
}

// What training and evaluation share.
TrainerOptions common_options(const Setting& recipe) {
  return {.microbatch_size = count_or_all(recipe["microbatch_size"]),
          .train_subset_num_batches = count_or_all(recipe["train_subset_num_batches"]),
          .eval_subset_num_batches = count_or_all(recipe["eval_subset_num_batches"]),
          .seed = static_cast<std::uint64_t>(recipe["seed"].integer())};
}

}  // namespace

Scalars train(const Catalogue& catalogue, const Setting& recipe,
              const std::vector<Handle<Logger>>& loggers,
              const std::function<void(const std::string&)>& announce) {
  const Override settings(scope(), scope_for(recipe));
  TrainerOptions options = common_options(recipe);
  options.max_duration = recipe["max_duration"].time();
  options.eval_interval = recipe["eval_interval"].time();
  std::vector<optim::Scheduler> schedulers;
  for (const Setting& item : recipe["scheduler"].list())
    schedulers.push_back(make(catalogue.schedulers, item));
  options.scheduler = optim::product(schedulers);
  for (const Setting& item : recipe["algorithms"].list())
    options.algorithms.push_back(make(catalogue.algorithms, item));
  options.loggers = loggers;
  options.loggers.emplace_back(
      RunFolder(recipe["save_folder"].string(),
                {recipe["save_overwrite"].boolean(), {{kRecipeFile, to_yaml(recipe)}}}));

  options.train = make_loader(catalogue, recipe["data"], Split::train);
  const ModelContext context{sample_shape(recipe, options.train),
                             std::ssize(options.train.dataset().class_names()), options.seed};
  if (options.eval_interval.value > 0) {
    options.eval = make_loader(catalogue, recipe["data"], Split::test);
    check_fit(recipe, options.eval[0].loader, context);
  }
  options.model = make(catalogue.models, recipe["model"], context);
  options.optimizer =
      make(catalogue.optimizers, recipe["optimizer"], options.model.module.parameters());
  announce(
      formatted("Training {} ({} parameters) on {} samples for {}: {} back end, {}, {} thread(s).",
                recipe["model"]["name"].string(), options.model.module.num_parameters(),
                options.train.dataset().size(), options.max_duration, scope().backend, scope().isa,
                scope().threads));

  Trainer trainer(std::move(options));
  trainer.fit();
  Scalars results = trainer.state().eval_metrics;
  results.insert(trainer.state().train_metrics.begin(), trainer.state().train_metrics.end());
  return results;
}

Scalars evaluate(const Catalogue& catalogue, const std::string& folder,
                 const std::vector<std::string>& overrides) {
  const SavedRun run = read_run_folder(folder);
  const Setting recipe = resolve_recipe(catalogue, folder + "/" + kRecipeFile, overrides);
  const Override settings(scope(), scope_for(recipe));
  TrainerOptions options = common_options(recipe);
  const ModelContext context{run.input_shape, std::ssize(run.class_names), options.seed};
  options.eval = make_loader(catalogue, recipe["data"], Split::test);
  check_fit(recipe, options.eval[0].loader, context);
  options.model = make(catalogue.models, recipe["model"], context);
  options.model.module.load_state_dict(run.weights);
  return Trainer(std::move(options)).eval();
}

}  // namespace stretto::recipe
