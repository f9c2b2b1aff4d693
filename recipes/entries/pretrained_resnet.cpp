// What a pretrained ResNet says about itself and its inputs. It goes into the recipe, so that a run
// needs its source no longer.
#include "base/files.h"
#include "base/json.h"
#include "nn/models/vision/resnet_names.h"
#include "recipes/entries/entries.h"
#include "recipes/yaml.h"
#include "stretto/data/hub.h"
#include "stretto/tensor/safetensors.h"
#include "tensor/weight_files.h"

namespace stretto::recipe {
namespace {

using detail::Json;

Json json_if_present(const std::string& path) {
  if (!detail::is_present(path)) return Json::object();
  Json json = detail::try_parse_json(detail::read_file(path));
  if (!json.is_object()) fail<FileError>("'{}' is not a JSON object.", path);
  return json;
}

Json at(const Json& json, const char* key) { return json.contains(key) ? json[key] : Json(); }

// Under the keys of a recipe's data.
Setting preprocessing_of(const std::string& source) {
  if (const std::string own = source + "/config.yaml"; detail::is_present(own))
    return parse_yaml(detail::read_file(own), own)["data"];
  const Json config = json_if_present(hub::fetch(source, hub::Files::config) + "/config.json");
  Json keys;
  if (const Json timm = at(config, "pretrained_cfg"); timm.is_object()) {
    const Json size = at(timm, "input_size");
    keys = {{"image_size", size.is_array() && size.size() == 3 ? Json{size[1], size[2]} : Json()},
            {"crop_fraction", at(timm, "crop_pct")},
            {"interpolation", at(timm, "interpolation") == "bicubic" ? "bicubic" : "bilinear"},
            {"normalize", {{"mean", at(timm, "mean")}, {"std", at(timm, "std")}}}};
  } else {
    constexpr int kPillowBicubic = 3;
    const Json given =
        json_if_present(hub::fetch(source, hub::Files::preprocessor) + "/preprocessor_config.json");
    const Json size = at(given, "size");
    keys = {{"image_size", size.is_object() ? at(size, "shortest_edge") : size},
            {"crop_fraction", at(given, "crop_pct")},
            {"interpolation", at(given, "resample") == kPillowBicubic ? "bicubic" : "bilinear"},
            {"normalize", {{"mean", at(given, "image_mean")}, {"std", at(given, "image_std")}}}};
  }
  if (keys["normalize"]["mean"].is_null() || keys["normalize"]["std"].is_null())
    keys.erase("normalize");
  return parse_json_setting(detail::dump_json(keys));
}

int64_t depth_of(const std::string& source) {
  std::vector<std::string> names;
  for (const std::string& path : detail::weight_paths(hub::fetch(source, hub::Files::weights))) {
    for (const auto& [name, values] : load_safetensors(path)) names.push_back(name);
  }
  const int64_t depth = models::detail::resnet_depth(names);
  if (depth == 0) fail<ValueError>("the weights in '{}' are not an ImageNet ResNet's.", source);
  return depth;
}

}  // namespace

void complete_from_pretrained(Setting& recipe, ModelContext& context) {
  const Setting source = recipe["model"]["pretrained"];
  if (source.is_null() || context.is_finished) return;
  if (const Setting* depth = recipe["model"].find("depth"); depth != nullptr && depth->is_null())
    recipe.entry("model").entry("depth").assign(Setting::scalar(
        std::to_string(source.naming_errors([&] { return depth_of(source.string()); }))));
  const Setting known = source.naming_errors([&] { return preprocessing_of(source.string()); });
  for (Setting& item : recipe.entry("data").items) {
    const bool is_open = item.key == "normalize" ? item.text == "true"
                                                 : item.is_null() && (item.key == "image_size" ||
                                                                      item.key == "crop_fraction" ||
                                                                      item.key == "interpolation");
    if (is_open && known.find(item.key) != nullptr) item.assign(known[item.key]);
  }
}

}  // namespace stretto::recipe
