#include "nn/models/text/source_config.h"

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

}  // namespace stretto::models::detail
