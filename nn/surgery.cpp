#include "stretto/nn/surgery.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"

namespace stretto::nn {
namespace {

using stretto::detail::Json;

constexpr const char* kKey = "stretto_surgery";

void replay(const Module& part, const Surgery& wanted, const SurgeryRegistry& registry) {
  const std::vector<Surgery>& done = part.layer().surgeries;
  const auto same = std::find_if(done.begin(), done.end(),
                                 [&](const Surgery& s) { return s.name == wanted.name; });
  if (same != done.end() && *same == wanted) return;
  if (same != done.end())
    fail<ValueError>("the weights are from a model with {} {}, and this one has other arguments.",
                     wanted.name, stretto::detail::dump_json(wanted.arguments));
  if (!registry.contains(wanted.name))
    fail<ValueError>(
        "the weights are from a model with {}. Apply that first, or pass a registry such as "
        "algorithms::builtin_surgeries().",
        wanted.name);
  registry.at(wanted.name)(part, wanted.arguments);
}

}  // namespace

// Inner modules come first, since a model is built from its parts.
Metadata surgery_metadata(const Module& model) {
  Json list = Json::array();
  auto parts = model.named_modules();
  std::reverse(parts.begin(), parts.end());
  for (const auto& [path, part] : parts) {
    for (const Surgery& surgery : part.layer().surgeries)
      list.push_back({{"name", surgery.name}, {"path", path}, {"arguments", surgery.arguments}});
  }
  return list.empty() ? Metadata() : Metadata{{kKey, stretto::detail::dump_json(list)}};
}

void replay_surgery(const Module& model, const Metadata& metadata,
                    const SurgeryRegistry& registry) {
  if (!metadata.contains(kKey)) return;
  try {
    for (const Json& item : stretto::detail::parse_json(metadata.at(kKey)))
      replay(model.submodule(item.at("path")), {item.at("name"), item.at("arguments")}, registry);
  } catch (const Json::exception& error) {
    fail<FileError>("the record of the model's surgery is damaged: {}", error.what());
  }
}

}  // namespace stretto::nn
