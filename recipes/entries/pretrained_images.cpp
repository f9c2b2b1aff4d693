// What a pretrained model of images says about itself and its inputs. It goes into the recipe, so
// that a run needs its source no longer.
#include <algorithm>
#include <array>

#include "base/files.h"
#include "base/json.h"
#include "nn/models/vision/resnet_names.h"
#include "recipes/entries/entries.h"
#include "recipes/yaml.h"
#include "stretto/data/hub.h"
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

Json timm_preprocessing(const Json& timm) {
  const Json size = at(timm, "input_size");
  const Json mode = at(timm, "crop_mode");
  const bool stretches = mode == "squash" && at(timm, "crop_pct") == 1;
  if (!mode.is_null() && mode != "center" && !stretches)
    fail<ValueError>("its crop_mode is {}, and Stretto has only center.", detail::dump_json(mode));
  return {{"image_size", size.is_array() && size.size() == 3 ? Json{size[1], size[2]} : Json()},
          {stretches ? "stretch" : "crop_fraction", stretches ? Json(true) : at(timm, "crop_pct")},
          {"interpolation", at(timm, "interpolation")},
          {"normalize", {{"mean", at(timm, "mean")}, {"std", at(timm, "std")}}}};
}

// A number, {shortest_edge} or {height, width}, as a side or as both.
Json sides_of(const Json& size) {
  if (size.contains("height")) return {size["height"], at(size, "width")};
  return size.is_object() ? at(size, "shortest_edge") : size;
}

Json transformers_geometry(const Json& given, bool is_convnext) {
  constexpr int kLeastStretchedSide = 384;
  const Json size = sides_of(given.value("size", Json(is_convnext ? kLeastStretchedSide : 224)));
  if (!is_convnext && given.value("do_center_crop", given.contains("crop_size"))) {
    const Json crop = sides_of(given.value("crop_size", Json(224)));
    if (!size.is_number())
      fail<ValueError>("its preprocessor stretches and then crops, and Stretto does only one.");
    const Json shorter = crop.is_array() ? std::min(crop[0], crop[1]) : crop;
    return {{"image_size", crop}, {"crop_fraction", shorter.get<double>() / size.get<double>()}};
  }
  if (size.is_array() || !is_convnext || size >= kLeastStretchedSide)
    return {{"image_size", size}, {"stretch", true}};
  const Json crop = at(given, "crop_pct");
  return {{"image_size", size}, {"crop_fraction", crop.is_null() ? Json(0.875) : crop}};
}

// What the file leaves out has the default of transformers' class.
Json transformers_preprocessing(const Json& given, const Json& model_type) {
  const std::string type =
      given.value("image_processor_type",
                  given.value("feature_extractor_type", model_type == "vit"      ? "ViT"
                                                        : model_type == "dinov2" ? "Bit"
                                                                                 : "ConvNext"));
  const bool is_vit = type.starts_with("ViT");
  const bool is_convnext = type.starts_with("ConvNext");
  if (!is_convnext && !is_vit &&
      !(given.contains("size") && given.contains("resample") && given.contains("image_mean") &&
        given.contains("image_std")))
    fail<ValueError>("its preprocessor is a {}, whose defaults Stretto doesn't know.", type);
  for (const char* key : {"do_resize", "do_rescale"}) {
    if (at(given, key) == false)
      fail<ValueError>("its preprocessor switches {} off, which Stretto can't.", key);
  }
  if (std::abs(given.value("rescale_factor", 1 / 255.0) * 255 - 1) > 1e-6)
    fail<ValueError>("its preprocessor has another rescale_factor than 1/255.");
  Json keys = transformers_geometry(given, is_convnext);
  constexpr std::array kPillowFilters = {"nearest", "lanczos", "bilinear",
                                         "bicubic", "box",     "hamming"};
  keys["interpolation"] =
      kPillowFilters.at(std::clamp(given.value("resample", is_vit ? 2 : 3), 0, 5));
  const Json half = {0.5, 0.5, 0.5};
  keys["normalize"] = {{"mean", given.value("image_mean", half)},
                       {"std", given.value("image_std", half)}};
  if (at(given, "do_normalize") == false) keys["normalize"] = false;
  return keys;
}

// Under the keys of a recipe's data.
Setting preprocessing_of(const std::string& source) try {
  if (const std::string own = source + "/config.yaml"; detail::is_present(own))
    return parse_yaml(detail::read_file(own), own)["data"];
  const Json config = json_if_present(hub::fetch(source, hub::Files::config) + "/config.json");
  const Json timm = at(config, "pretrained_cfg");
  const Json given = timm.is_object()
                         ? timm
                         : json_if_present(hub::fetch(source, hub::Files::preprocessor) +
                                           "/preprocessor_config.json");
  if (given.empty()) return {Setting::Kind::map};
  Json keys = timm.is_object() ? timm_preprocessing(timm)
                               : transformers_preprocessing(given, at(config, "model_type"));
  if (const Json& values = keys["normalize"];
      values.is_object() && (values["mean"].is_null() || values["std"].is_null()))
    keys.erase("normalize");
  return parse_json_setting(detail::dump_json(keys));
} catch (const Json::exception& error) {
  fail<FileError>("its preprocessing can't be read: {}", error.what());
}

int64_t depth_of(const std::string& source) {
  std::vector<std::string> names;
  for (const std::string& path : detail::weight_paths(hub::fetch(source, hub::Files::weights))) {
    for (const auto& [name, shape] : detail::read_index(path).shapes) names.push_back(name);
  }
  const int64_t depth = models::detail::resnet_depth(names);
  if (depth == 0) fail<ValueError>("the weights in '{}' are not an ImageNet ResNet's.", source);
  return depth;
}

}  // namespace

void complete_from_pretrained(Setting& recipe, ModelContext& context) {
  const Setting source = recipe["model"]["pretrained"];
  if (source.is_null() || context.is_finished) return;
  source.naming_errors([&] {
    models::detail::require_plain_resnet(hub::fetch(source.string(), hub::Files::config));
  });
  if (const Setting* depth = recipe["model"].find("depth"); depth != nullptr && depth->is_null())
    recipe.entry("model").entry("depth").assign(Setting::scalar(
        std::to_string(source.naming_errors([&] { return depth_of(source.string()); }))));
  complete_preprocessing(recipe, context);
}

void complete_preprocessing(Setting& recipe, const ModelContext& context) {
  const Setting source = recipe["model"]["pretrained"];
  if (source.is_null() || context.is_finished) return;
  const Setting known = source.naming_errors([&] { return preprocessing_of(source.string()); });
  Setting& data = recipe.entry("data");
  const auto is_open = [&](const char* key) {
    return data.find(key) != nullptr && data[key].is_null();
  };
  const auto fill = [&](const char* key) {
    if (known.find(key) != nullptr) data.entry(key).assign(known[key]);
  };
  if (data.find("normalize") != nullptr && data["normalize"].text == "true") fill("normalize");
  if (is_open("image_size")) fill("image_size");
  if (is_open("interpolation")) fill("interpolation");
  if (!is_open("crop_fraction") || !is_open("stretch")) return;
  fill("crop_fraction");
  fill("stretch");
}

}  // namespace stretto::recipe
