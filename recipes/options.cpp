#include "recipes/options.h"

#include "recipes/ranks.h"
#include "stretto/trainer/loggers.h"
#include "tensor/precision.h"

namespace stretto::recipe {
namespace {

struct GoalKeys : Goal {
  Setting seconds{Setting::Kind::list};
};

void fields(GoalKeys& o, Fields& list) {
  list.add("metric", o.metric, "any that the run logs");
  list.add("thresholds", o.thresholds, "the run records when it first reached each");
  list.add("times", o.seconds, "and the metric after each of so many seconds");
  list.add("lower_is_better", o.lower_is_better,
           "by default, whether the name is that of a loss or an error");
  list.add("stop", o.stop, "whether the run ends at the hardest threshold");
}

Goal goal_of(const Setting& keys) {
  auto goal = read_fields<GoalKeys>(keys);
  for (const Setting& item : goal.seconds.list()) {
    Time time;
    if (item.text.ends_with("sec")) from_setting(item, time);
    goal.times.push_back(item.text.ends_with("sec") ? time.value : item.real());
  }
  return goal;
}

void add_precision(Precision& precision, Fields& list) {
  using enum Precision;
  list.add("precision", precision,
           "fp32, auto (the fastest that keeps quality here), amp_int12, amp_bf16, or amp_fp16 "
           "(also called amp)",
           {{"fp32", fp32},
            {"amp_bf16", amp_bf16},
            {"amp_fp16", amp_fp16},
            {"amp", amp_fp16},
            {"amp_int12", amp_int12},
            {"auto", automatic}});
}

// The Settings are read later, by the catalogue or because they take several forms.
struct RecipeKeys {
  TrainerOptions trainer;
  Setting model, data;
  Setting optimizer = Setting::scalar("decoupled_sgdw"), scheduler = Setting::scalar("constant");
  Setting algorithms{Setting::Kind::list}, callbacks{Setting::Kind::list},
      metrics{Setting::Kind::list};
  Setting loggers = to_setting(TensorBoardLogger::is_available()
                                   ? std::vector<std::string>{"progress_bar", "tensorboard"}
                                   : std::vector<std::string>{"progress_bar"});
  Setting time_to_accuracy{Setting::Kind::map}, parallel{Setting::Kind::map};
  Setting train_batches, eval_batches, microbatch_size, memory_limit;
  Setting device = Setting::scalar("cpu"), backend = Setting::scalar("auto");
  Setting max_duration, class_weights, threshold;
  Setting keep_best = to_setting(false), test_time_augmentation = to_setting(false);
  int64_t show_predictions = 0;
  bool tf32 = false, deterministic = true;
  std::optional<int> threads;
};

void fields(RecipeKeys& o, Fields& list) {
  using enum EvalMode;
  TrainerOptions& t = o.trainer;
  list.add("model", o.model, "one of `stretto list models`").required();
  list.add("data", o.data, "one of `stretto list data`").required();
  list.add("optimizer", o.optimizer,
           "one of `stretto list optimizers`, or a list of a sparse and a dense one");
  list.add("scheduler", o.scheduler,
           "one of `stretto list schedulers`, or a list, whose factors multiply");
  list.add("algorithms", o.algorithms, "a list from `stretto list algorithms`");
  list.add("callbacks", o.callbacks, "a list from `stretto list callbacks`");
  list.add("loggers", o.loggers,
           "a list from `stretto list loggers`; metrics.jsonl is always written");
  list.add("metrics", o.metrics, "a list from `stretto list metrics`, besides the model's own");
  list.add("show_predictions", o.show_predictions,
           "how many held-out texts to print at the end, with labels and predictions")
      .at_least(0);
  list.add("class_weights", o.class_weights,
           "balanced, or a map such as {fraud: 10}: how much each class counts in the loss");
  list.add(
      "threshold", o.threshold,
      "the probability above which the second of two classes is chosen, or each of several labels");
  list.add("test_time_augmentation", o.test_time_augmentation,
           "true to score each image's mirror too, in evaluation and prediction; or {flip: true, "
           "shift: PIXELS}");
  list.add("keep_best", o.keep_best,
           "auto, or a metric such as eval/accuracy: the run ends with its best weights, and not "
           "its last");
  list.add("max_duration", o.max_duration,
           "how long to train, such as 3ep, 500ba or 60sec; or auto, for a table")
      .required();
  list.add("scale_schedule_ratio", t.scale_schedule_ratio,
           "multiplies max_duration and the schedule's times");
  list.add("eval_interval", t.eval_interval,
           "how often to evaluate, besides at the end; 0ep for never");
  list.add("eval_mode", t.eval_mode,
           "in_line; snapshots, for `stretto score`; or rank, where the last one only evaluates",
           {{"in_line", in_line}, {"snapshots", snapshots}, {"rank", rank}});
  list.add("time_to_accuracy", o.time_to_accuracy,
           "a map: see `stretto list keys time_to_accuracy`");
  list.add("parallel", o.parallel,
           "a map, for runs under mpirun: see `stretto list keys parallel`");
  list.add("train_subset_num_batches", o.train_batches, "the most batches in an epoch");
  list.add("eval_subset_num_batches", o.eval_batches, "the most batches in an evaluation");
  list.add("seed", t.seed, "decides the weights, the order of the data and every random number");
  list.add("save_folder", t.save_folder, "where the run goes; by default a new folder under runs/")
      .path();
  list.add("save_interval", t.save_interval,
           "how often to write a checkpoint, besides at the end; 0ep for never");
  list.add("save_num_checkpoints_to_keep", t.save_num_checkpoints_to_keep,
           "the latest so many; -1 keeps all")
      .at_least(-1);
  list.add("save_weights_only", t.save_weights_only,
           "whether checkpoints leave out what resuming needs");
  list.add("save_overwrite", t.save_overwrite,
           "whether an earlier run in save_folder may be replaced");
  list.add("autoresume", t.autoresume,
           "whether to go on from save_folder's latest checkpoint, if it has one");
  list.add("load_path", t.load_path, "otherwise, a checkpoint or a run's folder to start from")
      .path();
  list.add("load_weights_only", t.load_weights_only, "whether to take only its weights");
  list.add("device", o.device, "where to compute: cpu, cuda (also called gpu), or cuda:N");
  list.add("tf32", o.tf32, "whether a GPU may multiply fp32 on tensor cores, with 10 bits of each");
  list.add("deterministic", o.deterministic,
           "if false, cuDNN may use engines whose sums vary from run to run");
  list.add("cuda_graph", t.cuda_graph,
           "whether each step reaches the GPU as one CUDA graph, for small models");
  list.add("backend", o.backend, "auto (the fastest), native, onednn or reference");
  list.add("threads", o.threads, "by default, as many as the process has processors")
      .within(1, 4096);
  add_precision(t.precision, list);
  list.add(
      "microbatch_size", o.microbatch_size,
      "samples to compute at once, or auto, or a map such as {cpu: 4, cuda: auto}; by default all");
  list.add("recompute_activations", t.recompute_activations,
           "saves memory, at the cost of a second forward pass");
  list.add("memory_limit", o.memory_limit,
           "a cap on the device's tensors, workspace, cache and batches, such as 512MiB");
}

// Zero stands for "all" in the Trainer; a recipe says so with null or, as in Composer, -1.
int64_t count_or_all(const Setting& count) {
  return count.is_null() || count.text == "-1" ? 0 : count.integer(1);
}

int64_t microbatch_on(Device device, const Setting& size) {
  if (size.kind != Setting::Kind::map)
    return size.text == "auto" ? kAutoMicrobatch : count_or_all(size);
  for (const Setting& item : size.items) {
    if (item.key != "cpu" && item.key != "cuda")
      size.refuse("a number, auto, or a map with the keys cpu and cuda");
    microbatch_on(device, item);  // the other device's must be valid too
  }
  const Setting* own = size.find(device.kind == Device::Kind::cuda ? "cuda" : "cpu");
  return own != nullptr ? microbatch_on(device, *own) : 0;
}

RecipeKeys read_recipe_keys(const Setting& recipe, const parallel::World& world) {
  auto o = read_fields<RecipeKeys>(recipe);
  if (o.max_duration.text != "auto") from_setting(o.max_duration, o.trainer.max_duration);
  o.trainer.train_subset_num_batches = count_or_all(o.train_batches);
  o.trainer.eval_subset_num_batches = count_or_all(o.eval_batches);
  o.trainer.device = o.device.naming_errors([&] { return device_named(o.device.string(), world); });
  o.trainer.microbatch_size = microbatch_on(*o.trainer.device, o.microbatch_size);
  return o;
}

}  // namespace

std::vector<Key> top_level_keys() { return default_keys<RecipeKeys>(); }

std::vector<Description> key_maps() {
  return {{"time_to_accuracy", "", default_keys<GoalKeys>()},
          {"parallel", "", default_keys<ParallelKeys>()}};
}

Precision precision_of(const Setting& name) {
  Precision precision{};
  Fields list;
  add_precision(precision, list);
  list.all[0].set(name);
  return precision;
}

Scope scope_for(const Setting& recipe, const parallel::World& world) {
  const RecipeKeys o = read_recipe_keys(recipe, world);
  Scope settings{.threads = o.threads.value_or(scope().threads),
                 .allocator = scope().allocator.fresh(),
                 .log = scope().log};
  settings.tf32 = o.tf32;
  settings.deterministic = o.deterministic;
  settings.backend = o.backend.naming_errors(
      [&] { return detail::backend_named(o.backend.string(), o.trainer.precision); });
  if (!o.memory_limit.is_null())
    settings.allocator.set_limit(o.memory_limit.bytes(), *o.trainer.device);
  return settings;
}

TrainerOptions evaluation_options(const Setting& recipe) {
  const TrainerOptions all = read_recipe_keys(recipe, {}).trainer;
  return {.eval_subset_num_batches = all.eval_subset_num_batches,
          .device = all.device,
          .precision = all.precision,
          .microbatch_size = all.microbatch_size,
          .seed = all.seed};
}

TrainerOptions training_options(const Catalogue& catalogue, const Setting& recipe,
                                const parallel::World& world) {
  const RecipeKeys o = read_recipe_keys(recipe, world);
  TrainerOptions options = o.trainer;
  options.parallel = parallel_options(o.parallel, world);
  options.time_to_accuracy = goal_of(o.time_to_accuracy);
  options.surgeries = catalogue.surgeries;
  std::vector<optim::Scheduler> schedulers;
  for (const Setting& item : o.scheduler.list())
    schedulers.push_back(catalogue.schedulers.make(item));
  options.scheduler = optim::product(schedulers);
  for (const Setting& item : o.algorithms.list())
    options.algorithms.push_back(catalogue.algorithms.make(item));
  for (const Setting& item : o.callbacks.list())
    options.callbacks.push_back(catalogue.callbacks.make(item));
  for (const Setting& item : o.loggers.list())
    options.loggers.push_back(catalogue.loggers.make(item, options.save_folder));
  return options;
}

}  // namespace stretto::recipe
