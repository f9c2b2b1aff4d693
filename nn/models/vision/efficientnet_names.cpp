#include "nn/models/vision/efficientnet_names.h"

#include "base/format.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/layers.h"

namespace stretto::models::detail {
namespace {

constexpr int64_t kLayersAfterBlocks = 5;

// The layers that have weights, in the order in which they run.
std::vector<std::pair<std::string, nn::Module>> weighted_layers(const nn::Module& model) {
  auto layers = model.named_modules();
  std::erase_if(layers, [](const auto& entry) {
    return entry.second.template as<nn::WeightedLayer>() == nullptr;
  });
  return layers;
}

// The same order, in timm's names. A stage begins wherever the channels change.
std::vector<std::string> timm_layers(const nn::Sequential& net) {
  const std::vector<std::string> plain = {"conv_dw",        "bn1",     "se.conv_reduce",
                                          "se.conv_expand", "conv_pw", "bn2"};
  const std::vector<std::string> widened = {
      "conv_pw", "bn1", "conv_dw", "bn2", "se.conv_reduce", "se.conv_expand", "conv_pwl", "bn3"};
  std::vector<std::string> names{"conv_stem", "bn1"};
  int64_t stage = -1, block = 0, channels = 0;
  for (int64_t i = 1; i + kLayersAfterBlocks < std::ssize(net.layers); ++i, ++block) {
    const auto layers = weighted_layers(net.layers[i]);
    if (layers.empty()) return {};
    const int64_t outputs = layers.back().second.as<nn::WeightedLayer>()->weight.size(0);
    if (std::exchange(channels, outputs) != outputs) {
      ++stage;
      block = 0;
    }
    for (const std::string& name : layers.size() == plain.size() ? plain : widened)
      names.push_back(formatted("blocks.{}.{}.{}", stage, block, name));
  }
  names.insert(names.end(), {"conv_head", "bn2", "classifier"});
  return names;
}

}  // namespace

std::map<std::string, std::string> timm_efficientnet_names(const nn::Module& model) {
  const auto* net = model.as<nn::Sequential>();
  if (net == nullptr || !model.state_dict().contains("1.1.gate.1.weight")) return {};
  const auto layers = weighted_layers(model);
  const std::vector<std::string> theirs = timm_layers(*net);
  std::map<std::string, std::string> names;
  for (std::size_t i = 0; layers.size() == theirs.size() && i < layers.size(); ++i) {
    for (const auto& [name, values] : layers[i].second.state_dict())
      names[layers[i].first + "." + name] = theirs[i] + "." + name;
  }
  return names;
}

void adapt_efficientnet_weights(const nn::Module& model, NamedTensors& file,
                                const std::string& source) {
  const NamedTensors own = model.state_dict();
  const bool is_timm = file.contains("conv_stem.weight");
  for (const auto& [name, theirs] : timm_efficientnet_names(model)) {
    auto entry = file.extract(is_timm ? theirs : name);
    const bool fits = !entry.empty() && entry.mapped().shape() == own.at(name).shape();
    if (fits) file[name] = entry.mapped();
    else if (!theirs.starts_with("classifier."))
      fail<ValueError>(
          "the weights in '{}' are not this EfficientNet's: they have no {} of shape {}.", source,
          theirs, own.at(name).shape());
  }
}

}  // namespace stretto::models::detail
