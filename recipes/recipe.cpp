#include "recipes/recipe.h"

#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "stretto/trainer/loggers.h"

namespace stretto::recipe {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxRecipeBytes = 1 << 20;

// A bare name is short for a map with that name.
void expand_name(Setting& section) {
  if (section.kind != Setting::Kind::scalar) return;
  Setting map;
  map.entry("name").assign(section);
  section.assign(std::move(map));
}

// An optimizer may hold another.
bool names_inner_entry(const Setting& item) {
  return (item.key == "base" || item.key == "others") && !item.is_null();
}

struct Assignment {
  std::vector<std::string> keys;
  Setting value;
};

Assignment parse_assignment(const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos)
    fail<ValueError>("'{}' is not an override. Write key=value, such as optimizer.lr=0.1.", text);
  Assignment assignment{.value =
                            parse_yaml(text.substr(equals + 1), "the override '" + text + "'")};
  for (std::size_t start = 0; start <= equals; start += assignment.keys.back().size() + 1) {
    assignment.keys.push_back(text.substr(start, std::min(text.find('.', start), equals) - start));
  }
  return assignment;
}

// When an override names another entry, the recipe's keys that only the old one took are dropped.
template <class Entries>
void drop_foreign_keys(Setting& section, const std::string& noun, const Entries& entries,
                       const Setting& new_name) {
  if (section.find("name") == nullptr) return;
  const auto takes = [&](const Setting& name, const Setting& item) {
    const std::vector<Key>& keys = find_named(entries, noun, name.text).keys;
    return std::any_of(keys.begin(), keys.end(),
                       [&](const Key& known) { return item.key == known.name; });
  };
  const Setting old_name = section["name"];
  std::erase_if(section.items, [&](const Setting& item) {
    return takes(old_name, item) && !takes(new_name, item);
  });
}

// Makes a section ready to take a dotted key: with its default, and as a map.
void open_section(const Catalogue& catalogue, Setting& recipe, const Assignment& assignment) {
  catalogue.for_each_section([&](const Section& kind, const auto& entries) {
    if (kind.key != assignment.keys[0] || assignment.keys.size() == 1) return;
    Setting& section = recipe.entry(kind.key);
    const char* fallback = find_named(top_level_keys(), "key", kind.key).fallback;
    if (section.is_null() && fallback != kRequired) section.assign(parse_yaml(fallback, kind.key));
    expand_name(section);
    if (assignment.keys[1] == "name")
      drop_foreign_keys(section, kind.noun, entries, assignment.value);
  });
}

void apply(Setting& recipe, const Assignment& assignment) {
  Setting* target = &recipe;
  for (const std::string& key : assignment.keys) {
    if (names_inner_entry(*target)) expand_name(*target);
    if (target->text == "false") target->assign({});  // `augment: false` has no part to lose
    target = &target->entry(key);
  }
  target->assign(assignment.value);
}

template <class Entries>
void complete_entry(Setting& section, const std::string& noun, const Entries& entries) {
  expand_name(section);
  if (section.find("name") == nullptr) section.refuse("a name, or a map with the key 'name'");
  std::vector<Key> keys = find_named(entries, noun, section["name"].string()).keys;
  keys.insert(keys.begin(), {"name", kRequired, ""});
  complete_keys(section, keys);
  for (Setting& item : section.items) {
    if (names_inner_entry(item)) complete_entry(item, noun, entries);
  }
}

// So that the resolved recipe runs again from any folder.
void make_absolute(Setting& path) {
  if (path.is_null()) return;
  if (path.kind == Setting::Kind::list) {
    for (Setting& item : path.items) make_absolute(item);
    return;
  }
  std::string text = path.string();
  const char* home = std::getenv("HOME");
  if (home != nullptr && text.starts_with("~/")) text.replace(0, 1, home);
  path.text = fs::absolute(text).lexically_normal();
}

}  // namespace

const std::vector<Key>& top_level_keys() {
  static const std::vector<Key> keys = {
      {"model", kRequired, "one of `stretto list models`"},
      {"data", kRequired, "one of `stretto list data`"},
      {"optimizer", "decoupled_sgdw",
       "one of `stretto list optimizers`, or a list of a sparse and a dense one"},
      {"scheduler", "constant",
       "one of `stretto list schedulers`, or a list, whose factors multiply"},
      {"algorithms", "[]", "a list from `stretto list algorithms`"},
      {"callbacks", "[]", "a list from `stretto list callbacks`"},
      {"loggers",
       TensorBoardLogger::is_available() ? "[progress_bar, tensorboard]" : "[progress_bar]",
       "a list from `stretto list loggers`; metrics.jsonl is always written"},
      {"metrics", "[]", "a list from `stretto list metrics`, besides the model's own"},
      {"show_predictions", "0",
       "how many held-out texts to print at the end, with labels and predictions"},
      {"max_duration", kRequired, "how long to train, such as 3ep, 500ba or 60sec"},
      {"scale_schedule_ratio", "1", "multiplies max_duration and the schedule's times"},
      {"eval_interval", "1ep", "how often to evaluate, besides at the end; 0ep for never"},
      {"eval_mode", "in_line",
       "in_line; snapshots, for `stretto score`; or rank, where the last one only evaluates"},
      {"time_to_accuracy", "{}", "a map: see `stretto list keys time_to_accuracy`"},
      {"parallel", "{}", "a map, for runs under mpirun: see `stretto list keys parallel`"},
      {"train_subset_num_batches", "null", "the most batches in an epoch"},
      {"eval_subset_num_batches", "null", "the most batches in an evaluation"},
      {"seed", "0", "decides the weights, the order of the data and every random draw"},
      {"save_folder", "null", "where the run goes; by default a new folder under runs/"},
      {"save_interval", "1ep",
       "how often to write a checkpoint, besides at the end; 0ep for never"},
      {"save_num_checkpoints_to_keep", "-1", "the latest so many; -1 keeps all"},
      {"save_weights_only", "false", "whether checkpoints leave out what resuming needs"},
      {"save_overwrite", "false", "whether an earlier run in save_folder may be replaced"},
      {"autoresume", "false",
       "whether to go on from save_folder's latest checkpoint, if it has one"},
      {"load_path", "null", "otherwise, a checkpoint or a run's folder to start from"},
      {"load_weights_only", "false", "whether to take only its weights"},
      {"device", "cpu", "where to compute: cpu, cuda (also called gpu), or cuda:N"},
      {"tf32", "false", "whether a GPU may multiply fp32 on tensor cores, with 10 bits of each"},
      {"deterministic", "true", "if false, cuDNN may use engines whose sums vary from run to run"},
      {"backend", "auto", "auto (the fastest), native, onednn or reference"},
      {"threads", "null", "by default, as many as the process has processors"},
      {"precision", "fp32", "fp32, amp_bf16, or amp_fp16 (also called amp)"},
      {"microbatch_size", "null",
       "samples to compute at once, or auto; the whole batch by default"},
      {"recompute_activations", "false", "saves memory, at the cost of a second forward pass"},
      {"memory_limit", "null",
       "a cap on the device's tensors, workspace, cache and batches, such as 512MiB"},
  };
  return keys;
}

const std::vector<Description>& key_maps() {
  static const std::vector<Description> maps = {
      {"time_to_accuracy",
       "",
       {{"metric", "eval/accuracy", "any that the run logs"},
        {"thresholds", "[]", "the run records when it first reached each"},
        {"times", "[]", "and the metric after each of so many seconds"},
        {"lower_is_better", "null", "by default, whether the name is that of a loss or an error"},
        {"stop", "false", "whether the run ends at the hardest threshold"}}},
      {"parallel",
       "",
       {{"strategy", "all_reduce", "all_reduce, parameter_server or gossip"},
        {"timeout", "300sec", "how long a rank may keep the others waiting"},
        {"sync_batch_norm", "false",
         "all_reduce: whether statistics are over all the ranks' samples"},
        {"shard_optimizer", "false",
         "all_reduce: whether each parameter's optimizer state is on only one rank"},
        {"bf16_gradients", "false", "all_reduce: whether gradients travel in 16 bits"},
        {"bucket_size", "4MiB", "all_reduce: how much travels at once"},
        {"max_staleness", "4",
         "parameter_server: the most steps by which a gradient may be out of date"},
        {"topology", "ring", "gossip: ring, exponential or complete"}}},
  };
  return maps;
}

Setting read_recipe(const Catalogue& catalogue, const std::string& source) {
  std::error_code unreadable;
  const bool is_file =
      fs::is_regular_file(source, unreadable) || source.find_first_of("/.") != std::string::npos;
  if (!is_file) return parse_yaml(find_named(catalogue.recipes, "recipe", source).yaml, source);
  if (detail::InputFile(source).size() > kMaxRecipeBytes)
    fail<FileError>("'{}' is over 1 MiB, so it is not a recipe.", source);
  Setting recipe = parse_yaml(detail::read_file(source), "'" + source + "'");
  if (!recipe.is_map())
    fail<FileError>("'{}' is not a recipe: it must be a YAML map, with lines such as 'model: mlp'.",
                    source);
  return recipe;
}

Setting resolve_recipe(const Catalogue& catalogue, const std::string& source,
                       const std::vector<std::string>& overrides) {
  return resolve_recipe(catalogue, read_recipe(catalogue, source), overrides);
}

Setting resolve_recipe(const Catalogue& catalogue, Setting recipe,
                       const std::vector<std::string>& overrides) {
  for (const std::string& text : overrides) {
    const Assignment assignment = parse_assignment(text);
    open_section(catalogue, recipe, assignment);
    apply(recipe, assignment);
  }
  complete_keys(recipe, top_level_keys());
  for (const Description& map : key_maps()) complete_keys(recipe.entry(map.name), map.keys);
  catalogue.for_each_section([&](const Section& kind, const auto& entries) {
    Setting& section = recipe.entry(kind.key);
    if (!kind.takes_list || (section.kind != Setting::Kind::list && !section.is_null()))
      return complete_entry(section, kind.noun, entries);
    for (Setting& item : section.items) complete_entry(item, kind.noun, entries);
  });
  for (Setting& item : recipe.entry("data").items) {
    if (item.key == "path" || item.key == "train" || item.key == "eval" || item.key == "cache")
      make_absolute(item);
  }
  for (Setting& item : recipe.entry("model").items) {
    const bool is_local =
        item.text.starts_with("~/") || detail::is_present(item.text);  // or a hub's
    if (is_local && (item.key == "pretrained" || item.key == "tokenizer" || item.key == "config"))
      make_absolute(item);
  }
  for (const char* key : {"save_folder", "load_path"}) make_absolute(recipe.entry(key));
  return recipe;
}

}  // namespace stretto::recipe
