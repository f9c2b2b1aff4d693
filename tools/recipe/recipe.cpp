#include "tools/recipe/recipe.h"

#include <algorithm>
#include <filesystem>

#include "tensor/files.h"

namespace stretto::recipe {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxRecipeBytes = 1 << 20;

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

// A bare name is short for a map with that name.
void expand_name(Setting& section) {
  if (section.kind != Setting::Kind::scalar) return;
  Setting map;
  map.entry("name").assign(section);
  section.assign(std::move(map));
}

// Calls `visit(key, what an entry is called, the entries)` for each section that names an entry.
template <class Visit>
void for_each_section(const Catalogue& catalogue, Visit visit) {
  visit("model", "model", catalogue.models);
  visit("data", "data set", catalogue.data);
  visit("optimizer", "optimizer", catalogue.optimizers);
  visit("scheduler", "scheduler", catalogue.schedulers);
  visit("algorithms", "algorithm", catalogue.algorithms);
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
void drop_foreign_keys(const Catalogue& catalogue, Setting& recipe, const Assignment& assignment) {
  if (assignment.keys.size() != 2 || assignment.keys[1] != "name") return;
  for_each_section(catalogue, [&](const char* key, const char* what, const auto& entries) {
    Setting& section = recipe.entry(assignment.keys[0]);
    if (assignment.keys[0] != key || section.find("name") == nullptr) return;
    const auto takes = [&](const Setting& name, const Setting& item) {
      const std::vector<Key>& keys = find_named(entries, what, name.text).keys;
      return std::any_of(keys.begin(), keys.end(),
                         [&](const Key& known) { return item.key == known.name; });
    };
    const Setting old_name = section["name"];
    std::erase_if(section.items, [&](const Setting& item) {
      return takes(old_name, item) && !takes(assignment.value, item);
    });
  });
}

void apply(Setting& recipe, const Assignment& assignment) {
  Setting* target = &recipe;
  for (const std::string& key : assignment.keys) {
    const bool is_section = target->path == "model" || target->path == "data" ||
                            target->path == "optimizer" || target->path == "scheduler";
    if (is_section) expand_name(*target);
    else if (target->kind == Setting::Kind::scalar) target->assign({});  // as `augment: false` is
    target = &target->entry(key);
  }
  target->assign(assignment.value);
}

template <class Entries>
void complete_entry(Setting& section, const char* what, const Entries& entries) {
  expand_name(section);
  if (section.find("name") == nullptr) section.refuse("a name, or a map with the key 'name'");
  std::vector<Key> keys = find_named(entries, what, section["name"].string()).keys;
  keys.insert(keys.begin(), {"name", kRequired, ""});
  complete_keys(section, keys);
}

// So that the resolved recipe runs again from any folder.
void make_absolute(Setting& path) {
  if (path.is_null()) return;
  std::string text = path.string();
  const char* home = std::getenv("HOME");  // NOLINT(concurrency-mt-unsafe)
  if (home != nullptr && text.starts_with("~/")) text.replace(0, 1, home);
  path.text = fs::absolute(text).lexically_normal();
}

}  // namespace

const std::vector<Key>& top_level_keys() {
  static const std::vector<Key> keys = {
      {"model", kRequired, "one of `stretto list models`"},
      {"data", kRequired, "one of `stretto list data`"},
      {"optimizer", "decoupled_sgdw", "one of `stretto list optimizers`"},
      {"scheduler", "constant",
       "one of `stretto list schedulers`, or a list, whose factors multiply"},
      {"algorithms", "[]", "a list from `stretto list algorithms`"},
      {"max_duration", kRequired, "how long to train, such as 3ep, 500ba or 60sec"},
      {"eval_interval", "1ep", "how often to evaluate, besides at the end; 0ep for never"},
      {"microbatch_size", "null", "samples to compute at once; the whole batch by default"},
      {"train_subset_num_batches", "null", "the most batches in an epoch"},
      {"eval_subset_num_batches", "null", "the most batches in an evaluation"},
      {"seed", "0", "decides the weights, the order of the data and every random draw"},
      {"save_folder", "null", "where the run goes; by default a new folder under runs/"},
      {"save_overwrite", "false", "whether a finished run there may be replaced"},
      {"device", "cpu", "where to compute"},
      {"backend", "auto", "auto (the fastest), native, onednn or reference"},
      {"threads", "null", "by default, as many as the process has processors"},
      {"precision", "fp32", "the type of the arithmetic"},
      {"memory_limit", "null", "a cap on tensors and kernels' workspace, such as 512MiB"},
  };
  return keys;
}

Setting resolve_recipe(const Catalogue& catalogue, const std::string& source,
                       const std::vector<std::string>& overrides) {
  Setting recipe = read_recipe(catalogue, source);
  for (const std::string& text : overrides) {
    const Assignment assignment = parse_assignment(text);
    drop_foreign_keys(catalogue, recipe, assignment);
    apply(recipe, assignment);
  }
  complete_keys(recipe, top_level_keys());
  for_each_section(catalogue, [&](const std::string& key, const char* what, const auto& entries) {
    Setting& section = recipe.entry(key);
    const bool takes_list = key == "scheduler" || key == "algorithms";
    if (!takes_list || (section.kind != Setting::Kind::list && !section.is_null()))
      return complete_entry(section, what, entries);
    for (Setting& item : section.items) complete_entry(item, what, entries);
  });
  for (Setting& item : recipe.entry("data").items) {
    if (item.key == "path" || item.key == "eval") make_absolute(item);
  }
  make_absolute(recipe.entry("save_folder"));
  return recipe;
}

}  // namespace stretto::recipe
