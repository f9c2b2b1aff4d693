#include "recipes/recipe.h"

#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "data/text_file.h"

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
  return item.path.starts_with("optimizer") && (item.key == "base" || item.key == "others") &&
         !item.is_null();
}

struct Assignment {
  std::vector<std::string> keys;
  Setting value;
};

// A file's name or a prompt is typed without YAML in mind, where " #" would start a comment, and
// "&", "!" or "*" an anchor, a tag or an alias.
Setting parse_value(const std::string& text, const std::string& source) {
  const std::string value(detail::trimmed(text));
  const bool has_structure = value.find_first_of("[{\"'") == 0 ||
                             ((value.starts_with("- ") || value.find(": ") != std::string::npos) &&
                              value.find('#') == std::string::npos);
  const bool is_null = value.empty() || value == "~" || detail::lowercase(value) == "null";
  return has_structure || is_null ? parse_yaml(value, source) : Setting::scalar(value);
}

// People type batch_size for data.batch_size, and lr for optimizer.lr.
void refuse_misplaced_keys(const Catalogue& catalogue, const Setting& recipe) {
  const std::vector<Key> top = top_level_keys();
  for (const Setting& item : recipe.items) {
    if (std::ranges::count(top, item.key, &Key::name) > 0) continue;
    for_each_section(catalogue, [&](const Section& kind, const auto& entries) {
      const Setting* section = recipe.find(kind.key);
      if (section == nullptr) return;
      const auto* entry =
          entries.find((section->find("name") != nullptr ? (*section)["name"] : *section).text);
      if (entry != nullptr && std::ranges::count(entry->keys, item.key, &Key::name) > 0)
        fail<ValueError>("unknown key '{0}'. Did you mean '{1}.{0}'?", item.key, kind.key);
    });
  }
}

Assignment parse_assignment(const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos)
    fail<ValueError>("'{}' is not an override. Write key=value, such as optimizer.lr=0.1.", text);
  Assignment assignment{.value =
                            parse_value(text.substr(equals + 1), "the override '" + text + "'")};
  for (std::size_t start = 0; start <= equals; start += assignment.keys.back().size() + 1) {
    assignment.keys.push_back(text.substr(start, std::min(text.find('.', start), equals) - start));
  }
  return assignment;
}

// When an override names another entry, the recipe's keys that only the old one took are dropped.
template <class Entries>
void drop_foreign_keys(Setting& section, const Entries& entries, const Setting& new_name) {
  if (section.find("name") == nullptr) return;
  const auto takes = [&](const Setting& name, const Setting& item) {
    return std::ranges::count(entries.at(name.text).keys, item.key, &Key::name) > 0;
  };
  const Setting old_name = section["name"];
  std::erase_if(section.items, [&](const Setting& item) {
    return takes(old_name, item) && !takes(new_name, item);
  });
}

// Makes a section ready to take a dotted key: with its default, and as a map.
void open_section(const Catalogue& catalogue, Setting& recipe, const Assignment& assignment) {
  for_each_section(catalogue, [&](const Section& kind, const auto& entries) {
    if (kind.key != assignment.keys[0] || assignment.keys.size() == 1) return;
    Setting& section = recipe.entry(kind.key);
    if (section.is_null())
      section.assign(find_named(top_level_keys(), "key", kind.key).fallback.value_or(Setting()));
    expand_name(section);
    if (assignment.keys[1] == "name") drop_foreign_keys(section, entries, assignment.value);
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

// So that the resolved recipe runs again from any folder.
void make_absolute(Setting& path, Field::Path kind) {
  if (kind == Field::Path::no || path.is_null()) return;
  if (path.kind == Setting::Kind::list) {
    for (Setting& item : path.items) make_absolute(item, kind);
    return;
  }
  const bool is_at_home = path.text.starts_with("~/");
  if (kind == Field::Path::if_present && !is_at_home && !detail::is_present(path.text)) return;
  std::string text = path.string();
  if (const char* home = std::getenv("HOME"); home != nullptr && is_at_home)
    text.replace(0, 1, home);
  path.text = fs::absolute(text).lexically_normal();
}

template <class Entries>
void complete_entry(Setting& section, const Entries& entries) {
  expand_name(section);
  if (section.find("name") == nullptr) section.refuse("a name, or a map with the key 'name'");
  std::vector<Key> keys = entries.at(section["name"].string()).keys;
  keys.insert(keys.begin(), {"name"});
  complete_keys(section, keys);
  for (Setting& item : section.items) {
    if (names_inner_entry(item)) complete_entry(item, entries);
  }
}

}  // namespace

void complete_keys(Setting& map, const std::vector<Key>& keys) {
  if (!map.is_map()) map.refuse("a map of keys and values");
  const std::string prefix = map.path.empty() ? "" : map.path + ".";
  std::vector<std::string> names;
  for (const Key& key : keys) names.push_back(key.name);
  for (const Setting& item : map.items) {
    if (std::ranges::count(names, item.key) == 0) refuse_unknown("key", item.key, names, prefix);
  }
  Setting complete{.kind = Setting::Kind::map, .path = map.path};
  for (const Key& key : keys) {
    const Setting* given = map.find(key.name);
    if (!key.fallback && (given == nullptr || given->is_null()))
      fail<ValueError>("the recipe needs {}{}: {}.", prefix, key.name, key.help);
    Setting& value = complete.entry(key.name);
    value.assign(given != nullptr ? *given : *key.fallback);
    make_absolute(value, key.path_kind);
  }
  map.assign(std::move(complete));
}

Setting read_recipe(const Catalogue& catalogue, const std::string& source) {
  std::error_code unreadable;
  const bool is_file =
      fs::is_regular_file(source, unreadable) || source.find_first_of("/.") != std::string::npos;
  if (!is_file) return parse_yaml(catalogue.recipes.at(source).yaml, source);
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
  refuse_misplaced_keys(catalogue, recipe);
  complete_keys(recipe, top_level_keys());
  for (const Description& map : key_maps()) complete_keys(recipe.entry(map.name), map.keys);
  for_each_section(catalogue, [&](const Section& kind, const auto& entries) {
    Setting& section = recipe.entry(kind.key);
    if (!kind.takes_list || (section.kind != Setting::Kind::list && !section.is_null()))
      return complete_entry(section, entries);
    for (Setting& item : section.items) complete_entry(item, entries);
  });
  return recipe;
}

}  // namespace stretto::recipe
