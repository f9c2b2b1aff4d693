#include "recipes/options.h"

#include "recipes/ranks.h"
#include "stretto/algorithms/surgery.h"

namespace stretto::recipe {
namespace {

constexpr int64_t kMaxThreads = 4096;

// Zero stands for "all" in the Trainer; a recipe says so with null or, as in Composer, -1.
int64_t count_or_all(const Setting& count) {
  return count.is_null() || count.text == "-1" ? 0 : count.integer(1);
}

Device device_of(const Setting& recipe, const parallel::World& world) {
  return recipe["device"].naming_errors(
      [&] { return device_named(recipe["device"].string(), world); });
}

void add_saving(const Setting& recipe, TrainerOptions& options) {
  if (!recipe["save_folder"].is_null()) options.save_folder = recipe["save_folder"].string();
  options.save_interval = recipe["save_interval"].time();
  options.save_num_checkpoints_to_keep = recipe["save_num_checkpoints_to_keep"].integer(-1);
  options.save_weights_only = recipe["save_weights_only"].boolean();
  options.save_overwrite = recipe["save_overwrite"].boolean();
  options.autoresume = recipe["autoresume"].boolean();
  if (!recipe["load_path"].is_null()) options.load_path = recipe["load_path"].string();
  options.load_weights_only = recipe["load_weights_only"].boolean();
  options.surgeries = algorithms::builtin_surgeries();
  // Leave to overwrite was given once, and must not travel with the recipe.
  Setting saved = recipe;
  saved.entry("save_overwrite").text = "false";
  options.save_files[kRecipeFile] = to_yaml(saved);
}

void add_listeners(const Catalogue& catalogue, const Setting& recipe, TrainerOptions& options) {
  for (const Setting& item : recipe["algorithms"].list())
    options.algorithms.push_back(make(catalogue.algorithms, item));
  for (const Setting& item : recipe["callbacks"].list())
    options.callbacks.push_back(make(catalogue.callbacks, item));
  for (const Setting& item : recipe["loggers"].list())
    options.loggers.push_back(make(catalogue.loggers, item, options.save_folder));
}

Goal goal_of(const Setting& keys) {
  const Setting& direction = keys["lower_is_better"];
  Goal goal{keys["metric"].string(),
            keys["thresholds"].reals(),
            {},
            direction.is_null() ? std::nullopt : std::optional(direction.boolean()),
            keys["stop"].boolean()};
  for (const Setting& time : keys["times"].list())
    goal.times.push_back(time.text.ends_with("sec") ? time.time().value : time.real());
  return goal;
}

}  // namespace

Precision precision_of(const Setting& name) {
  return name.choice<Precision>({{"fp32", Precision::fp32},
                                 {"amp_bf16", Precision::amp_bf16},
                                 {"amp_fp16", Precision::amp_fp16},
                                 {"amp", Precision::amp_fp16}});
}

Scope scope_for(const Setting& recipe, const parallel::World& world) {
  Scope settings{
      .threads = scope().threads, .allocator = scope().allocator.fresh(), .log = scope().log};
  settings.tf32 = recipe["tf32"].boolean();
  settings.deterministic = recipe["deterministic"].boolean();
  settings.backend =
      recipe["backend"].naming_errors([&] { return parse_backend(recipe["backend"].string()); });
  if (const Setting& threads = recipe["threads"]; !threads.is_null()) {
    if (threads.integer(1) > kMaxThreads) threads.refuse(formatted("at most {}", kMaxThreads));
    settings.threads = static_cast<int>(threads.integer(1));
  }
  if (!recipe["memory_limit"].is_null())
    settings.allocator.set_limit(recipe["memory_limit"].bytes(), device_of(recipe, world));
  return settings;
}

TrainerOptions common_options(const Setting& recipe, const parallel::World& world) {
  const Setting& microbatch = recipe["microbatch_size"];
  return {.train_subset_num_batches = count_or_all(recipe["train_subset_num_batches"]),
          .eval_subset_num_batches = count_or_all(recipe["eval_subset_num_batches"]),
          .device = device_of(recipe, world),
          .precision = precision_of(recipe["precision"]),
          .microbatch_size = microbatch.text == "auto" ? kAutoMicrobatch : count_or_all(microbatch),
          .seed = static_cast<std::uint64_t>(recipe["seed"].integer())};
}

TrainerOptions training_options(const Catalogue& catalogue, const Setting& recipe,
                                const parallel::World& world) {
  TrainerOptions options = common_options(recipe, world);
  options.parallel = parallel_options(recipe["parallel"], world);
  options.eval_mode = recipe["eval_mode"].choice<EvalMode>({{"in_line", EvalMode::in_line},
                                                            {"snapshots", EvalMode::snapshots},
                                                            {"rank", EvalMode::rank}});
  options.time_to_accuracy = goal_of(recipe["time_to_accuracy"]);
  options.max_duration = recipe["max_duration"].time();
  options.eval_interval = recipe["eval_interval"].time();
  options.scale_schedule_ratio = recipe["scale_schedule_ratio"].real();
  std::vector<optim::Scheduler> schedulers;
  for (const Setting& item : recipe["scheduler"].list())
    schedulers.push_back(make(catalogue.schedulers, item));
  options.scheduler = optim::product(schedulers);
  options.recompute_activations = recipe["recompute_activations"].boolean();
  add_saving(recipe, options);
  add_listeners(catalogue, recipe, options);
  return options;
}

}  // namespace stretto::recipe
