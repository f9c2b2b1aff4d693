// From a run's folder to its model.
#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "recipes/base_model.h"
#include "recipes/continuing.h"
#include "recipes/parts.h"
#include "recipes/pretrained_head.h"
#include "recipes/run.h"
#include "trainer/checkpoint/base_weights.h"
#include "trainer/checkpoint/learned.h"
#include "trainer/checkpoint/run_folder.h"

namespace stretto::recipe {
namespace {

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

Setting recipe_of_run(const Catalogue& catalogue, const std::string& folder,
                      const std::vector<std::string>& overrides) {
  if (!detail::is_present(folder + "/" + kRecipeFile)) {
    detail::read_run_folder(folder);  // it has more to say about a folder that is no run
    fail<FileError>(
        "'{}' has no {}, so its model is unknown. For a run that C++ saves, call recipe::describe "
        "on the Trainer's options.",
        folder, kRecipeFile);
  }
  const Setting recipe = read_recipe(catalogue, folder + "/" + kRecipeFile);
  require_entries(catalogue, recipe, folder);
  return resolve_recipe(catalogue, recipe, overrides);
}

// A run's folder, and any file that takes the place of its last weights.
std::pair<std::string, std::string> folder_and_weights(const std::string& path) {
  std::error_code unreadable;
  if (!std::filesystem::is_regular_file(path, unreadable)) return {path, ""};
  const std::string folder = detail::run_folder_around(path);
  if (folder.empty())
    fail<FileError>(
        "'{}' is not in a run folder, so its model is unknown. Give a run, or one of its "
        "checkpoints.",
        path);
  return {folder, path};
}

void require_same_learning(const detail::SavedRun& saved, const std::string& folder,
                           const std::string& weights) {
  const detail::Learned theirs = detail::learned_in(saved.metadata, weights);
  const detail::Learned own = detail::learned_in({}, folder);
  if ((!theirs.class_names.empty() && theirs.class_names != own.class_names) ||
      (!theirs.preprocessing.empty() && theirs.preprocessing != own.preprocessing))
    fail<ValueError>(
        "load_path: '{}' was trained with other classes or scaling than '{}'. Evaluate its own "
        "run.",
        weights, folder);
}

// `other_weights` take the place of the run's last.
FinishedRun open_as_trained(const Catalogue& catalogue, const std::string& folder,
                            const Setting& recipe, const std::string& other_weights) {
  const detail::SavedRun saved = detail::read_run_folder(folder, other_weights);
  if (!other_weights.empty()) require_same_learning(saved, folder, other_weights);
  FinishedRun run{recipe,
                  {.input_shape = saved.input_shape,
                   .class_names = saved.class_names,
                   .run_folder = folder,
                   .is_finished = true,
                   .base_model = detail::base_model_in(saved.metadata)}};
  run.folder = folder;
  from_setting(run.recipe["seed"], run.context.seed);
  run.context.has_values = has_values(task_of(catalogue.data, run.recipe["data"]), run.context);
  prepare_tasks(catalogue, run.recipe, run.context);
  // Weights that stayed in their file for training do so again, outside memory_limit.
  const Setting* key = recipe["model"].find("memory_map");
  const bool maps = key != nullptr && key->boolean() && !run.context.base_model;
  {
    const Override skip(scope().skips_initialisers, maps);
    const Override apart(scope().allocator, maps ? Allocator() : scope().allocator);
    run.model = make_model(catalogue, run.recipe, run.context);
  }
  load_trained(run.model.module, saved.weights, saved.metadata, catalogue.surgeries, maps);
  return run;
}

// The first key that an override has changed, but that has no bearing on evaluation.
const Setting* changed_in_vain(const Setting& recipe, const Setting& before) {
  const auto is_among = [](const Setting& item, std::initializer_list<std::string_view> keys) {
    return std::ranges::count(keys, item.key) > 0;
  };
  for (const Setting& item : recipe.items) {
    const bool has_bearing = is_among(
        item, {"metrics", "load_path", "load_weights_only", "eval_subset_num_batches", "seed",
               "device", "tf32", "deterministic", "backend", "threads", "precision",
               "microbatch_size", "memory_limit", "threshold", "test_time_augmentation"});
    const bool is_by_key = is_among(item, {"model", "data"});
    if (has_bearing || (item.key == "loggers" && item.items.empty())) continue;
    if (const Setting* changed = item.first_difference(before[item.key]);
        changed != nullptr && !is_by_key)
      return changed;
    for (const Setting& part : item.items) {
      const Setting* earlier = before[item.key].find(part.key);
      const bool is_for_training =
          is_among(part, {"size", "config", "tokenizer", "special_tokens", "dropout", "save_base",
                          "augment", "shuffle", "drop_last", "class_names", "num_classes"});
      if (is_by_key && is_for_training && earlier != nullptr &&
          part.first_difference(*earlier) != nullptr)
        return &part;
    }
  }
  return nullptr;
}

// Samples are held out by their place in the training data, so any change to that would put some
// that the run has learned among them.
void require_same_held_out(const DataSource& source, const Setting& data, const Setting& before,
                           const std::string& folder) {
  constexpr const char* kRemedy = "To score other data, give data.eval=PATH.";
  if (!source.holds_out) return;
  if (const Setting* changed = changed_split(data, before))
    fail<ValueError>(
        "{} is not what it was in training, so samples that the run has learned would be scored. "
        "{}",
        changed->path, kRemedy);
  const std::string record = folder + "/" + kDigestFile;
  if (!source.digest) return;
  if (!detail::is_present(record))
    notify(
        "This run has no digest of its training data. If that has changed since, the score is too "
        "good.");
  else if (detail::read_file(record) != source.digest() + "\n")
    fail<ValueError>(
        "the training data has changed since '{}' was trained, so the samples that it held out "
        "can't be found. Put the data back as it was. {}",
        folder, kRemedy);
}

}  // namespace

FinishedRun open_run(const Catalogue& catalogue, const std::string& path) {
  const auto [folder, weights] = folder_and_weights(path);
  FinishedRun run =
      open_as_trained(catalogue, folder, recipe_of_run(catalogue, folder, {}), weights);
  give_label_units(run.model.module, run.context);
  return run;
}

Training prepare_evaluation(const Catalogue& catalogue, const std::string& path,
                            const std::vector<std::string>& overrides) {
  const std::pair located = folder_and_weights(path);
  const std::string& folder = located.first;
  const Setting before = recipe_of_run(catalogue, folder, {});
  const Setting recipe = recipe_of_run(catalogue, folder, overrides);
  if (const Setting* changed = changed_in_vain(recipe, before))
    fail<ValueError>("{} is a setting of training, so evaluation can't honour it. Leave it out.",
                     changed->path);
  // The run's own load_path is where its training started.
  const bool names_weights = std::ranges::any_of(
      overrides, [](const std::string& text) { return text.starts_with("load_path="); });
  if (names_weights && !located.second.empty())
    fail<ValueError>("give a checkpoint or load_path, but not both.");
  const Override settings(scope(), scope_for(recipe));
  const FinishedRun run = open_as_trained(
      catalogue, folder, recipe, names_weights ? recipe["load_path"].text : located.second);
  TrainerOptions options = evaluation_options(run.recipe);
  const Setting& keys = run.recipe["data"];
  options.model = run.model;
  DataSource source;
  options.eval = keys.naming_errors([&] {
    source = catalogue.data.make(keys, run.context);
    require_same_held_out(source, keys, before["data"], folder);
    return make_evaluators(keys, source, run.context);
  });
  if (options.eval.empty()) fail<ValueError>("this run held no data out. Give data.eval=FILE.");
  return {Trainer(std::move(options)), run.context, {}, source, run.recipe};
}

int64_t memory_limit_of(const std::string& run, Device device) {
  const std::string folder = detail::run_folder_around(run);
  const std::string path = folder + "/" + kRecipeFile;
  if (!detail::is_present(path) || !detail::is_present(folder + "/" + detail::kDescriptionFile))
    return 0;
  const Setting recipe = parse_yaml(detail::read_file(path), "'" + path + "'");
  const Setting* limit = recipe.find("memory_limit");
  const bool was_on_cpu = recipe.find("device") == nullptr || recipe["device"].text == "cpu";
  return limit == nullptr || limit->is_null() || was_on_cpu != (device == Device::cpu())
             ? 0
             : limit->bytes();
}

}  // namespace stretto::recipe
