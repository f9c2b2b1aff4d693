#include "nn/models/text/source_config.h"

#include <algorithm>

#include "base/format.h"
#include "tensor/weight_files.h"

namespace stretto::models::detail {
namespace {

bool reads_as(const ModelFamily& family, const Setting& given, const Setting& config) {
  try {
    return family.complete(given).first_difference(config) == nullptr;
  } catch (const ValueError&) {
    return false;
  }
}

}  // namespace

Setting with_source_keys(const ModelFamily& family, const Setting& config, const Setting& source) {
  const Setting complete = family.complete(config);
  Setting merged = config;
  const auto with_keys = [](Setting result, const std::vector<Setting>& items) {
    for (const Setting& item : items) result.entry(item.key).assign(item);
    return result;
  };
  if (Setting all = with_keys(merged, source.items); reads_as(family, all, complete)) return all;
  for (const Setting& item : source.items) {
    if (Setting one = with_keys(merged, {item}); reads_as(family, one, complete)) merged = one;
  }
  return merged;
}

void require_config_fits(const nn::Module& model, const std::string& weights_path) {
  const auto [metadata, shapes] = stretto::detail::read_index(weights_path);
  const Setting config = origin_of(model).config;
  const auto refuse = [&](const Setting& item, const std::string& evidence) {
    fail<FileError>("config.json sets {} to {}, but '{}' {}.", item.key, item, weights_path,
                    evidence);
  };
  for (const Setting& item : config.items) {
    if (item.key != "n_layer" && !item.key.ends_with("_layers")) continue;
    const std::string last = formatted(".{}.", item.integer() - 1);
    const auto is_in_last = [&](const auto& entry) {
      return entry.first.find(last) != std::string::npos;
    };
    if (std::ranges::any_of(model.state_dict(), is_in_last) &&
        std::ranges::none_of(shapes, is_in_last))
      refuse(item, "has fewer layers");
  }
  if (metadata.contains("stretto_surgery")) return;  // it may have changed shapes
  for (const auto& [name, own] : model.state_dict()) {
    const auto saved = shapes.find(name);
    for (int64_t dim = 0;
         saved != shapes.end() && dim < std::min<int64_t>(own.dim(), saved->second.size()); ++dim) {
      const auto item =
          std::ranges::find(config.items, std::to_string(own.size(dim)), &Setting::text);
      if (own.size(dim) != saved->second[dim] && item != config.items.end())
        refuse(*item, formatted("has {} of shape {}", name, saved->second));
    }
  }
}

std::function<Setting(const Setting&)> with_aliases(
    Setting (*complete)(const Setting&), const std::map<std::string, std::string>& aliases) {
  return [=](const Setting& given) {
    Setting config = given;
    for (const auto& [alias, key] : aliases) {
      if (const Setting* value = given.find(alias)) config.entry(key).assign(*value);
    }
    return complete(config);
  };
}

}  // namespace stretto::models::detail
