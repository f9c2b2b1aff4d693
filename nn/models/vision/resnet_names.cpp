#include "nn/models/vision/resnet_names.h"

#include <set>

#include "base/format.h"

namespace stretto::models::detail {
namespace {

bool replace(std::string& name, std::string_view old, std::string_view replacement) {
  const std::size_t at = name.find(old);
  if (at != std::string::npos) name.replace(at, old.size(), replacement);
  return at != std::string::npos;
}

std::string from_transformers(std::string name) {
  replace(name, "embedder.embedder.", "stem.");
  for (int stage = 0; stage < 4; ++stage)
    replace(name, formatted("encoder.stages.{}.layers.", stage), formatted("layer{}.", stage + 1));
  replace(name, ".layer.", ".body.");
  replace(name, ".shortcut.", ".skip.");
  replace(name, ".convolution.", ".0.");
  replace(name, ".normalization.", ".1.");
  return name;
}

}  // namespace

std::string own_resnet_name(const std::string& given) {
  std::string name = given.starts_with("resnet.")     ? given.substr(7)
                     : given.starts_with("backbone.") ? given.substr(9)
                                                      : given;
  if (name.starts_with("embedder.") || name.starts_with("encoder.stages."))
    return from_transformers(name);
  if (name.starts_with("classifier.1.")) replace(name, "classifier.1.", "fc.");
  if (name.starts_with("conv1.")) replace(name, "conv1.", "stem.0.");
  if (name.starts_with("bn1.")) replace(name, "bn1.", "stem.1.");
  if (!name.starts_with("layer")) return name;
  replace(name, ".downsample.", ".skip.");
  for (int step = 0; step < 3; ++step) {
    replace(name, formatted(".conv{}.", step + 1), formatted(".body.{}.0.", step));
    replace(name, formatted(".bn{}.", step + 1), formatted(".body.{}.1.", step));
  }
  return name;
}

std::string timm_resnet_name(std::string own) {
  replace(own, "stem.0.", "conv1.");
  replace(own, "stem.1.", "bn1.");
  replace(own, ".skip.", ".downsample.");
  for (int step = 0; step < 3; ++step) {
    replace(own, formatted(".body.{}.0.", step), formatted(".conv{}.", step + 1));
    replace(own, formatted(".body.{}.1.", step), formatted(".bn{}.", step + 1));
  }
  return own;
}

std::string transformers_resnet_name(std::string own) {
  if (replace(own, "fc.", "classifier.1.")) return own;
  const std::size_t part = own.rfind('.') - 1;
  own.replace(part, 1, own[part] == '0' ? "convolution" : "normalization");
  for (int stage = 0; stage < 4; ++stage)
    replace(own, formatted("layer{}.", stage + 1), formatted("encoder.stages.{}.layers.", stage));
  replace(own, "stem.", "embedder.embedder.");
  replace(own, ".body.", ".layer.");
  replace(own, ".skip.", ".shortcut.");
  return "resnet." + own;
}

// Two for the stem and the head, and one for each step of each block.
std::int64_t resnet_depth(const std::vector<std::string>& names) {
  std::set<std::string> steps;
  for (const std::string& given : names) {
    const std::string name = own_resnet_name(given);
    if (const std::size_t body = name.find(".body.");
        name.starts_with("layer") && body != std::string::npos)
      steps.insert(name.substr(0, body + 7));
  }
  return steps.empty() ? 0 : std::ssize(steps) + 2;
}

}  // namespace stretto::models::detail
