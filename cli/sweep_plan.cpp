// From a sweep's overrides to its runs.

#include <set>

#include "base/files.h"
#include "cli/sweep.h"
#include "data/images/folders.h"
#include "recipes/recipe.h"
#include "stretto/tensor/random.h"
#include "trainer/checkpoint/records.h"

namespace stretto::cli {
namespace {

constexpr std::size_t kMostCandidates = 1000;

// Whether one value of a key is a list, as with model.hidden or data.exclude.
bool takes_a_list(const Setting& recipe, const std::string& key) {
  const std::string last = key.substr(key.rfind('.') + 1);
  for (const char* name : {"hidden", "text", "label", "missing_values", "missing_labels"}) {
    if (last == name) return true;  // their defaults don't show it
  }
  const Setting* value = &recipe;
  for (std::size_t start = 0; value != nullptr && start <= key.size();) {
    const std::size_t end = std::min(key.find('.', start), key.size());
    value = value->find(key.substr(start, end - start));
    start = end + 1;
  }
  return value != nullptr && value->kind == Setting::Kind::list;
}

// As an override takes it.
std::string spelling_of(const Setting& value) {
  if (value.kind == Setting::Kind::scalar) return value.text;
  return value.is_null() ? "null" : to_string(value);
}

// A name that says which run it is, and stays the same when a sweep grows.
std::string folder_name(const std::vector<std::string>& overrides) {
  constexpr std::size_t kLongest = 100;
  const std::string whole = overrides.empty() ? "run" : join(overrides, ",");
  std::string name = whole.substr(0, kLongest);
  for (char& letter : name) {
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0 &&
        std::string_view("=,.-_+").find(letter) == std::string_view::npos)
      letter = '_';
  }
  return name == whole ? name : formatted("{}-{:04x}", name, mix_key(0, whole) & 0xFFFFU);
}

struct Choices {
  std::string text;
  std::string key;
  std::vector<Setting> choices;  // if it is a list
};

Choices read_override(const std::string& text) {
  const std::size_t equals = std::min(text.find('='), text.size());
  Choices result{text, text.substr(0, equals)};
  if (text.substr(equals).starts_with("=["))
    result.choices =
        recipe::parse_yaml(text.substr(equals + 1), "the override '" + text + "'").items;
  return result;
}

// The recipe with the first choice of each, which shows which keys take lists.
Setting probe_recipe(const recipe::Catalogue& catalogue, const std::string& source,
                     const std::vector<Choices>& overrides) {
  Setting unresolved = recipe::read_recipe(catalogue, source);
  std::vector<std::string> plain, with_lists;
  for (const Choices& given : overrides) {
    with_lists.push_back(given.choices.empty() ? given.text
                                               : given.key + "=" + spelling_of(given.choices[0]));
    if (given.choices.empty()) plain.push_back(given.text);
  }
  try {
    return recipe::resolve_recipe(catalogue, unresolved, plain);
  } catch (const ValueError&) {
    return recipe::resolve_recipe(catalogue, unresolved,
                                  with_lists);  // a key that it needs is swept
  }
}

}  // namespace

SweepPlan::SweepPlan(const recipe::Catalogue& catalogue, const SweepArguments& arguments)
    : candidates(1) {
  std::vector<Choices> overrides;
  std::ranges::transform(arguments.run.overrides, std::back_inserter(overrides), read_override);
  const Setting recipe = probe_recipe(catalogue, arguments.run.source, overrides);
  for (const Choices& given : overrides) {
    if (given.key == "autoresume" || given.key == "save_overwrite" ||
        (given.key == "save_folder" && !given.choices.empty()))
      fail<ValueError>(
          "{} is not for a sweep, whose runs each have their own folder, and always resume.",
          given.text);
    const bool has_lists =
        std::ranges::count(given.choices, Setting::Kind::list, &Setting::kind) > 0;
    if (given.choices.empty() || (!has_lists && takes_a_list(recipe, given.key))) {
      if (given.choices.size() > 1)
        notify(formatted(
            "{0} takes a list, so that is one value. To sweep it, write {0}=[[...],[...]].",
            given.key));
      fixed.push_back(given.text);
      continue;
    }
    if (candidates.size() * given.choices.size() > kMostCandidates)
      fail<ValueError>("a sweep has at most {} combinations.", kMostCandidates);
    for (const Candidate& earlier : std::exchange(candidates, {})) {
      for (const Setting& choice : given.choices)
        candidates.emplace_back(earlier).overrides.push_back(given.key + "=" + spelling_of(choice));
    }
  }
  if (candidates[0].overrides.empty() && arguments.folds == 0)
    fail<ValueError>(
        "there is nothing to sweep. Give a list, such as 'optimizer.lr=[1e-3,1e-2]', or --folds.");
  std::set<std::string> names;
  for (Candidate& candidate : candidates) {
    candidate.name = folder_name(candidate.overrides);
    if (!names.insert(candidate.name).second)
      fail<ValueError>("the sweep has {} twice.", join(candidate.overrides, " "));
  }
}

std::vector<std::string> runs_in_sweep(const std::string& folder) {
  if (!detail::is_present(folder + "/" + kSweepFile)) return {folder};
  std::vector<std::string> runs;
  for (const std::string& name : detail::subfolders(folder)) {
    const std::filesystem::path run = std::filesystem::path(folder) / name;
    if (detail::is_present(run / detail::kSummaryFile)) runs.push_back(run);
  }
  if (runs.empty()) fail<FileError>("the sweep '{}' has no finished run.", folder);
  return runs;
}

}  // namespace stretto::cli
