#include "stretto/algorithms/lora.h"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>

#include "algorithms/procedure.h"
#include "stretto/nn/init.h"
#include "stretto/nn/layers.h"

namespace stretto {
namespace {

constexpr const char* kName = "lora";
// A surgery's arguments are numbers, so each pattern is recorded as a name.
constexpr std::string_view kTarget = "target ";
constexpr std::string_view kSaved = "save ";

// The base layer's weights keep their names.
class LoraLinear final : public nn::Layer {
 public:
  LoraLinear(const nn::Linear& layer, const LoraOptions& o)
      : base_(layer),
        down_(empty({o.rank, layer.weight.size(1)}, options_of(layer.weight))),
        up_(empty({layer.weight.size(0), o.rank}, options_of(layer.weight))),
        scale_(o.alpha / static_cast<double>(o.rank)),
        dropout_(o.dropout) {
    reset_parameters();
  }

  Tensor forward(const Tensor& x) override {
    return base_.forward(x) +
           linear(linear(dropout(x, dropout_, is_training()), down_) * scale_, up_);
  }
  void members(nn::Members& list) override {
    base_.members(list);
    list.parameter("lora_A", down_);
    list.parameter("lora_B", up_);
  }
  void reset_parameters() override {
    nn::init::kaiming_uniform_(down_, {.negative_slope = std::sqrt(5)});
    nn::init::zeros_(up_);
  }

  nn::Linear merged() const {
    const auto guard = no_grad();
    base_.weight.add_(matmul(up_, down_) * scale_);
    return base_;
  }

 private:
  nn::Linear base_;
  Parameter down_;
  Parameter up_;
  double scale_;
  double dropout_;
};

// What lies inside a match matches too.
bool matches(const std::vector<std::string>& patterns, const std::string& path) {
  return std::any_of(patterns.begin(), patterns.end(), [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), path.c_str(), 0) == 0 ||
           fnmatch((pattern + ".*").c_str(), path.c_str(), 0) == 0;
  });
}

nn::Surgery recorded(const LoraOptions& o) {
  const auto rank = static_cast<double>(o.rank);
  detail::require_within(kName, "rank", rank, 1, 65536);
  detail::require_at_least(kName, "alpha", o.alpha, 0);
  detail::require_within(kName, "dropout", o.dropout, 0, 0.99);
  nn::Surgery surgery{kName, {{"rank", rank}, {"alpha", o.alpha}, {"dropout", o.dropout}}};
  for (const std::string& pattern : o.target_modules)
    surgery.arguments[std::string(kTarget) + pattern] = 1;
  for (const std::string& pattern : o.modules_to_save)
    surgery.arguments[std::string(kSaved) + pattern] = 1;
  return surgery;
}

void replay(const nn::Module& model, const nn::Surgery::Arguments& saved) {
  LoraOptions o{.target_modules = {}, .modules_to_save = {}};
  for (const auto& [name, value] : saved) {
    if (name == "rank") o.rank = static_cast<int64_t>(std::clamp(value, 0.0, 1e9));
    if (name == "alpha") o.alpha = value;
    if (name == "dropout") o.dropout = value;
    if (name.starts_with(kTarget)) o.target_modules.push_back(name.substr(kTarget.size()));
    if (name.starts_with(kSaved)) o.modules_to_save.push_back(name.substr(kSaved.size()));
  }
  functional::apply_lora(model, o);
}

void add_adapters(detail::Surgeon& surgeon, const LoraOptions& o) {
  std::vector<std::string> paths;
  std::vector<const nn::Linear*> targets;
  for (const auto& [path, part] : surgeon.model.named_modules()) {
    if (part.as<nn::Linear>() == nullptr || path.empty()) continue;
    if (paths.size() < 6) paths.push_back(path);
    if (matches(o.target_modules, path)) targets.push_back(part.as<nn::Linear>());
  }
  if (targets.empty())
    fail<ValueError>(
        "lora: no linear layer matches target_modules ({}). The model's first are: {}.",
        join(o.target_modules), paths.empty() ? "none" : join(paths));
  surgeon.model.requires_grad_(false);
  for (const auto& [path, part] : surgeon.model.named_modules()) {
    if (matches(o.modules_to_save, path)) part.requires_grad_(true);
  }
  surgeon.replace_each<nn::Linear>([&](const nn::Linear& layer, const nn::Module& /*module*/) {
    const bool is_target = std::find(targets.begin(), targets.end(), &layer) != targets.end();
    return is_target ? nn::Module(LoraLinear(layer, o)) : nn::Module();
  });
}

}  // namespace

int64_t functional::apply_lora(const nn::Module& model, const LoraOptions& options,
                               const optim::Optimizer& optimizer) {
  return detail::perform(recorded(options), model, optimizer,
                         [&](detail::Surgeon& surgeon) { add_adapters(surgeon, options); });
}

int64_t functional::merge_lora(const nn::Module& model) {
  detail::Surgeon surgeon(model);
  surgeon.replace_each<LoraLinear>([](const LoraLinear& layer, const nn::Module& /*module*/) {
    return nn::Module(layer.merged());
  });
  for (const auto& [path, part] : model.named_modules())
    std::erase_if(part.layer().surgeries,
                  [](const nn::Surgery& done) { return done.name == kName; });
  return surgeon.changed;
}

algorithms::Lora::Lora(const LoraOptions& options)
    : SurgeryAlgorithm(
          recorded(options),
          [options](const nn::Module& model, const optim::Optimizer& optimizer) {
            functional::apply_lora(model, options, optimizer);
          },
          replay, static_cast<int>(detail::Turn::adapting)) {}

}  // namespace stretto
