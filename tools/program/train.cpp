// The `train` and `eval` commands.
#include <cstdio>
#include <filesystem>

#include "tools/program/commands.h"
#include "tools/program/output.h"
#include "tools/recipe/run.h"

namespace stretto::program {
namespace {

namespace fs = std::filesystem;

// runs/NAME, or runs/NAME-2 and so on if that is taken.
std::string unused_folder(const std::string& source) {
  const fs::path first = fs::absolute("runs") / fs::path(source).stem();
  fs::path folder = first;
  std::error_code unreadable;
  for (int number = 2; fs::exists(folder, unreadable); ++number)
    folder = formatted("{}-{}", first.string(), number);
  return folder;
}

}  // namespace

void train(const RunArguments& arguments) {
  const recipe::Catalogue catalogue = recipe::builtin_catalogue();
  recipe::Setting settings =
      recipe::resolve_recipe(catalogue, arguments.source, arguments.overrides);
  recipe::Setting& folder = settings.entry("save_folder");
  if (folder.is_null()) folder.assign(recipe::Setting::scalar(unused_folder(arguments.source)));

  const Scalars results =
      recipe::train(catalogue, settings, {ProgressBar()},
                    [](const std::string& line) { std::fputs((line + "\n").c_str(), stderr); });
  Row fields(results.begin(), results.end());
  fields.emplace_back("save_folder", folder.text);
  print_fields(fields, arguments.json);
}

void eval(const RunArguments& arguments) {
  const Scalars results =
      recipe::evaluate(recipe::builtin_catalogue(), arguments.source, arguments.overrides);
  print_fields({results.begin(), results.end()}, arguments.json);
}

}  // namespace stretto::program
