// Variants of ResNet may have a plain one's weights, so only their configs tell them apart.
#include <algorithm>
#include <array>

#include "base/files.h"
#include "base/format.h"
#include "nn/models/vision/resnet_names.h"
#include "stretto/base/setting.h"

namespace stretto::models::detail {
namespace {

bool is_plain_in_timm(std::string name) {
  for (const std::string_view older : {"tv_", "ssl_", "swsl_", "gluon_"}) {
    if (name.starts_with(older)) name.erase(0, older.size());
  }
  if (name.ends_with("_v1b")) name.resize(name.size() - 4);
  constexpr std::array kPlain = {"resnet18", "resnet34", "resnet50", "resnet101", "resnet152"};
  return std::ranges::count(kPlain, name) > 0;
}

}  // namespace

void require_plain_resnet(const std::string& folder) {
  const std::string path = folder + "/config.json";
  if (!stretto::detail::is_present(path)) return;
  const Setting config = Setting{.path = path}.naming_errors(
      [&] { return parse_json_setting(stretto::detail::read_file(path)); });
  if (const Setting* name = config.find("architecture");
      name != nullptr && !is_plain_in_timm(name->text))
    fail<ValueError>(
        "'{}' describes timm's {}, and Stretto has only the plain resnet18, 34, 50, 101 and 152.",
        path, name->text);
  if (const Setting* changes = config.find("model_args");
      changes != nullptr && !changes->items.empty())
    fail<ValueError>("'{}' sets model_args to {}, and Stretto has only the plain ResNet.", path,
                     *changes);
  for (const auto& [key, supported] : {std::pair("model_type", "resnet"),
                                       {"hidden_act", "relu"},
                                       {"downsample_in_bottleneck", "false"},
                                       {"downsample_in_first_stage", "false"},
                                       {"global_pool", "avg"}}) {
    const Setting* value = config.find(key);
    if (value != nullptr && !value->is_null() && value->text != supported)
      fail<ValueError>("'{}' sets {} to {}, and Stretto's ResNet has only {}.", path, key, *value,
                       supported);
  }
}

}  // namespace stretto::models::detail
