#include "stretto/algorithms/lora.h"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>

#include "algorithms/common.h"
#include "algorithms/lora_defaults.h"
#include "autograd/ops/lora_linear.h"
#include "nn/compact_weights.h"
#include "stretto/algorithms/procedure.h"
#include "stretto/nn/causal_lm.h"
#include "stretto/nn/init.h"
#include "stretto/nn/layers.h"

namespace stretto {
namespace {

class LoraLinear final : public nn::detail::AdaptedLinear {
 public:
  LoraLinear(const nn::Linear& layer, const LoraOptions& o, const TensorOptions& type)
      : AdaptedLinear(layer),
        down_(empty({o.rank, detail::logical_shape(layer.weight)[1]}, type)),
        up_(empty({layer.weight.size(0), o.rank}, type)),
        scale_(o.alpha / static_cast<double>(o.rank)),
        dropout_(o.dropout) {
    reset_parameters();
  }

  Tensor forward(const Tensor& x) override {
    return detail::lora_linear(x, base.weight, base.bias,
                               {dropout(x, dropout_, is_training()), down_, up_, scale_});
  }
  void members(nn::Members& list) override {
    base.members(list);
    list.parameter("lora_A", down_);
    list.parameter("lora_B", up_);
  }
  void reset_parameters() override {
    nn::init::kaiming_uniform_(down_, {.negative_slope = std::sqrt(5)});
    nn::init::zeros_(up_);
  }

  // A 16-bit weight would round most of a small update away, so the sum has the adapter's type.
  nn::Linear merged() const {
    const auto guard = no_grad();
    if (base.weight.dtype() != up_.dtype()) nn::detail::widen(base.weight);
    base.weight.add_(matmul(up_, down_) * scale_);
    return base;
  }

 private:
  Parameter down_;
  Parameter up_;
  double scale_;
  double dropout_;
};

// A matching module's descendants match too.
bool matches(const std::vector<std::string>& patterns, const std::string& path) {
  return std::any_of(patterns.begin(), patterns.end(), [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), path.c_str(), 0) == 0 ||
           fnmatch((pattern + ".*").c_str(), path.c_str(), 0) == 0;
  });
}

// As in PEFT, all-linear leaves out the layers that give the model's output.
bool is_target(const LoraOptions& o, const nn::Module& model, const std::string& path,
               const nn::Module& part) {
  if (matches(o.target_modules, path)) return true;
  const auto* language_model = model.as<models::CausalLM>();
  return std::ranges::count(o.target_modules, "all-linear") > 0 &&
         !matches(o.modules_to_save, path) &&
         (language_model == nullptr || language_model->lm_head.as<nn::Layer>() != &part.layer());
}

// A misspelt pattern beside a good one would otherwise just adapt less.
void require_matches(const nn::Module& model, const LoraOptions& o) {
  const auto parts = model.named_modules();
  const auto check = [&](const char* key, const std::vector<std::string>& patterns,
                         const std::vector<std::string>& usual, bool needs_linear) {
    std::vector<std::string> unused;
    for (const std::string& pattern : patterns) {
      const auto fits = [&](const auto& part) {
        return (!needs_linear || part.second.template as<nn::Linear>() != nullptr) &&
               matches({pattern}, part.first);
      };
      if (pattern != "all-linear" && std::ranges::count(usual, pattern) == 0 &&
          std::ranges::none_of(parts, fits))
        unused.push_back(pattern);
    }
    // Where no target matches, `add_adapters` says more.
    if (!unused.empty() && (!needs_linear || unused.size() < patterns.size()))
      fail<ValueError>("lora: {} has '{}', which matches no layer. Correct it, or remove it.", key,
                       unused[0]);
  };
  check("target_modules", o.target_modules, LoraOptions().target_modules, true);
  check("modules_to_save", o.modules_to_save, LoraOptions().modules_to_save, false);
}

void add_adapters(algorithms::Surgeon& surgeon, const LoraOptions& given) {
  const LoraOptions o = detail::with_model_defaults(given, surgeon.model);
  std::vector<std::string> paths;
  std::vector<const nn::Linear*> targets;
  for (const auto& [path, part] : surgeon.model.named_modules()) {
    if (part.as<nn::Linear>() == nullptr || path.empty()) continue;
    if (paths.size() < 6) paths.push_back(path);
    if (is_target(o, surgeon.model, path, part)) targets.push_back(part.as<nn::Linear>());
  }
  if (targets.empty())
    fail<ValueError>(
        "lora: no linear layer matches target_modules ({}). The model's first are: {}.",
        join(o.target_modules), paths.empty() ? "none" : join(paths));
  // Such a model computes in f32, so whatever trains in it must be f32 too.
  const bool is_compact = std::ranges::any_of(surgeon.model.parameters(), detail::is_compact);
  surgeon.model.requires_grad_(false);
  for (const auto& [path, part] : surgeon.model.named_modules()) {
    if (!matches(o.modules_to_save, path)) continue;
    if (is_compact) std::ranges::for_each(part.parameters(), nn::detail::widen);
    part.requires_grad_(true);
  }
  surgeon.replace_each<nn::Linear>([&](const nn::Linear& layer, const nn::Module& /*module*/) {
    if (std::ranges::count(targets, &layer) == 0) return nn::Module();
    return nn::Module(LoraLinear(
        layer, o, {is_compact ? DType::f32 : layer.weight.dtype(), layer.weight.device()}));
  });
}

algorithms::Procedure<LoraOptions> lora() {
  return {"lora", algorithms::Turn::adapting, add_adapters};
}

// A checkpoint's patterns are replayed as they are, whether or not each matches.
nn::SurgeryReplay lora_replay() {
  nn::SurgeryRegistry registry;
  lora().algorithm({}).add_to(registry);
  return registry.begin()->second;
}

}  // namespace

void fields(LoraOptions& o, Fields& list) {
  list.add("rank", o.rank, "of each adapter").within(1, 65536);
  list.add("alpha", o.alpha, "its output is multiplied by alpha / rank").at_least(0);
  list.add("dropout", o.dropout, "on its input").within(0, 0.99);
  list.add("target_modules", o.target_modules,
           "patterns for the layers that get one, or all-linear")
      .recorded_as("target");
  list.add("modules_to_save", o.modules_to_save,
           "patterns for the layers that go on training whole")
      .recorded_as("save");
}

int64_t functional::apply_lora(const nn::Module& model, const LoraOptions& options,
                               const optim::Optimizer& optimizer) {
  if (std::ranges::count(model.layer().surgeries, "lora", &nn::Surgery::name) == 0)
    require_matches(model, options);
  return lora()(model, options, optimizer);
}

int64_t functional::merge_lora(const nn::Module& model) {
  algorithms::Surgeon surgeon(model);
  surgeon.replace_each<LoraLinear>([](const LoraLinear& layer, const nn::Module& /*module*/) {
    return nn::Module(layer.merged());
  });
  for (const Parameter& parameter : model.parameters()) {
    if (detail::is_quantized(parameter)) nn::detail::widen(parameter);
  }
  for (const auto& [path, part] : model.named_modules())
    std::erase_if(part.layer().surgeries,
                  [](const nn::Surgery& done) { return done.name == lora().name; });
  return surgeon.changed;
}

algorithms::Lora::Lora(const LoraOptions& options)
    : SurgeryAlgorithm(
          lora().record(options),
          [options](const nn::Module& model, const optim::Optimizer& optimizer) {
            functional::apply_lora(model, options, optimizer);
          },
          lora_replay(), static_cast<int>(lora().turn)) {}

}  // namespace stretto
