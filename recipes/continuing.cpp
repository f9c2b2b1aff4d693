#include "recipes/continuing.h"

#include <filesystem>

#include "base/files.h"
#include "recipes/base_model.h"
#include "tensor/weight_files.h"
#include "trainer/checkpoint/checkpoint.h"
#include "trainer/checkpoint/learned.h"

namespace stretto::recipe {
namespace {

constexpr const char* kStartAnew =
    "To start from its weights instead, use another save_folder with load_path and "
    "load_weights_only.";

struct GroupSettings {
  double lr;
  double weight_decay;
  bool operator==(const GroupSettings&) const = default;
};

// Around the loading of a checkpoint, which brings its own rates and seed.
class RecipeKeeper final : public Callback {
 public:
  RecipeKeeper(Setting recipe, bool has_same_optimizer)
      : recipe_(std::move(recipe)), has_same_optimizer_(has_same_optimizer) {}

  void on(Event event, State& state) override {
    if (event == Event::before_load) seed_ = state.seed;
    if (event == Event::before_load) wanted_ = settings_of(state.optimizer);
    if (event != Event::after_load) return;
    if (!has_same_optimizer_ && settings_of(state.optimizer) != wanted_)
      restore_rates(state.optimizer);
    if (state.seed == seed_) return;
    if (seed_ != 0)
      fail<ValueError>(
          "seed is {}, but the run in load_path goes on with its own, {}. Leave seed out, "
          "or set load_weights_only.",
          seed_, state.seed);
    recipe_.entry("seed").assign(to_setting(state.seed));
    recipe_.entry("save_overwrite").text = "false";
    state.save_files[kRecipeFile] = to_yaml(recipe_);
  }

 private:
  static std::vector<GroupSettings> settings_of(const optim::Optimizer& optimizer) {
    std::vector<GroupSettings> all;
    for (const optim::ParameterGroup& group : optimizer.groups())
      all.push_back({group.initial_lr, group.weight_decay});
    return all;
  }

  void restore_rates(const optim::Optimizer& optimizer) const {
    std::vector<optim::ParameterGroup>& groups = optimizer.groups();
    if (groups.size() != wanted_.size())
      fail<ValueError>(
          "optimizer: its groups are not those of the run in load_path. Give that run's "
          "settings, or set load_weights_only.");
    notify(formatted(
        "The checkpoint had optimizer.lr {} and weight_decay {}. Going on with the recipe's.",
        groups[0].initial_lr, groups[0].weight_decay));
    for (std::size_t i = 0; i < groups.size(); ++i) {
      groups[i].lr = groups[i].initial_lr = wanted_[i].lr;
      groups[i].weight_decay = wanted_[i].weight_decay;
    }
  }

  Setting recipe_;
  bool has_same_optimizer_;  // then any difference is a callback's doing
  std::uint64_t seed_ = 0;
  std::vector<GroupSettings> wanted_;
};

}  // namespace

Setting saved_recipe(const Catalogue& catalogue, const std::string& folder) {
  return resolve_recipe(catalogue, folder + "/" + kRecipeFile, {});
}

void recall_earlier_run(const Setting& recipe, const std::string& checkpoint,
                        ModelContext& context) {
  const std::string& folder = recipe["save_folder"].text;
  const std::vector<std::string> own = detail::list_checkpoints(folder);
  if (recipe["autoresume"].boolean() && !folder.empty() && !own.empty()) {
    if (!detail::is_present(folder + "/" + kRecipeFile))
      fail<FileError>(
          "autoresume: '{}' has checkpoints but no {}, so it can't be told whether this is the "
          "same run. Put that file back. {}",
          folder, kRecipeFile, kStartAnew);
    context.run_folder = folder;
    context.base_model = base_of_file(own.back());
    context.class_names = detail::learned_with(own.back()).class_names;
    return;
  }
  const Setting& path = recipe["load_path"];
  if (checkpoint.empty() && !detail::is_present(path.text)) return;
  const detail::Learned learned =
      checkpoint.empty() ? detail::learned_with(path.text)
                         : detail::learned_in(detail::metadata_in_bytes(checkpoint), "");
  if (!learned.preprocessing.empty())
    context.loaded_table = data::TableEncoder::from_json(learned.preprocessing);
}

const Setting* changed_split(const Setting& data, const Setting& before) {
  const auto has_own_file = [](const Setting& keys) {
    return keys.find("eval") != nullptr && !keys["eval"].is_null();
  };
  if (has_own_file(data) != has_own_file(before)) return data.find("eval");
  for (const char* key : {"eval_fraction", "eval_every", "stratify", "folds", "fold", "label"}) {
    const Setting* stratifies = before.find("stratify");
    if (std::string_view(key) == "label" && (stratifies == nullptr || stratifies->text != "true"))
      continue;
    if (!has_own_file(data) && data.find(key) != nullptr && before.find(key) != nullptr &&
        data[key].first_difference(before[key]) != nullptr)
      return &data[key];
  }
  return nullptr;
}

void check_is_same_run(const Catalogue& catalogue, const Setting& recipe,
                       const std::map<std::string, std::string>& files, const std::string& folder) {
  const Setting before = saved_recipe(catalogue, folder);
  const Setting* changed = changed_split(recipe["data"], before["data"]);
  for (const char* key : {"model", "optimizer", "scheduler", "algorithms", "seed"}) {
    if (changed == nullptr) changed = recipe[key].first_difference(before[key]);
  }
  if (changed != nullptr)
    fail<ValueError>("autoresume: {} is not what it was in '{}/{}'. {}", changed->path, folder,
                     kRecipeFile, kStartAnew);
  for (const auto& [name, contents] : files) {
    const std::string path = std::filesystem::path(folder) / name;
    const bool is_digest = name == kDigestFile;
    if ((is_digest && !detail::is_present(path)) || contents == detail::read_file(path)) continue;
    const Setting* source = recipe["data"].find("train");
    if (is_digest)
      fail<ValueError>(
          "autoresume: the training data {} has changed since '{}' was begun. Put it back as it "
          "was. {}",
          source != nullptr ? *source : recipe["data"]["name"], folder, kStartAnew);
    fail<ValueError>(
        "autoresume: the data, or how it is read, has changed since '{}' was begun: its {} "
        "differs. {}",
        folder, name, kStartAnew);
  }
}

void follow_recipe_after_loading(const Catalogue& catalogue, const Setting& recipe,
                                 TrainerOptions& options) {
  const std::string run =
      options.load_path.empty() ? "" : detail::run_folder_around(options.load_path);
  const std::string digest = run + "/" + kDigestFile;
  if (!run.empty() && detail::is_present(digest) && options.save_files.contains(kDigestFile) &&
      options.save_files[kDigestFile] != detail::read_file(digest))
    notify(formatted(
        "'{}' was trained on other data. Any samples that the two share may now be held out, "
        "and would flatter the scores.",
        run));
  if (options.load_weights_only || (options.load_path.empty() && options.load_bytes.empty()))
    return;
  bool has_same_optimizer = false;
  if (!run.empty() && detail::is_present(run + "/" + kRecipeFile)) {
    const Setting before = read_recipe(catalogue, run + "/" + kRecipeFile);
    has_same_optimizer = before.find("optimizer") != nullptr &&
                         recipe["optimizer"].first_difference(before["optimizer"]) == nullptr;
  }
  options.callbacks.emplace_back(RecipeKeeper(recipe, has_same_optimizer));
}

}  // namespace stretto::recipe
