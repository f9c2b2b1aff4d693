#include "stretto/algorithms/peft.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "algorithms/peft_files.h"
#include "base/files.h"
#include "base/format.h"
#include "nn/models/weight_map.h"
#include "stretto/algorithms/procedure.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/layers.h"
#include "stretto/tensor/safetensors.h"
#include "tensor/quantized.h"
#include "tensor/weight_files.h"

namespace stretto {
namespace {

constexpr std::string_view kPeftPrefix = "base_model.model.";

// Keys that only describe an adapter, say which weights it has, or say how they began.
constexpr std::array<std::string_view, 18> kDescriptivePeftKeys = {
    "auto_mapping",   "base_model_name_or_path",
    "bias",           "ensure_weight_tying",
    "eva_config",     "exclude_modules",
    "fan_in_fan_out", "inference_mode",
    "layers_pattern", "layers_to_transform",
    "megatron_core",  "modules_to_save",
    "peft_version",   "qalora_group_size",
    "revision",       "runtime_config",
    "target_modules", "task_type"};

bool is_switched_off(const Setting& option) {
  return option.kind == Setting::Kind::scalar ? option.text == "false" : option.items.empty();
}

std::string text_at(const Setting& config, const char* key) {
  return config.find(key) != nullptr ? config[key].text : "";
}

// PEFT gains options often, and each is off unless it is asked for.
void read_peft_option(const Setting& option, LoraOptions& lora) {
  const auto is_any_of = [&](std::initializer_list<std::string_view> values) {
    return std::ranges::count(values, option.text) > 0;
  };
  if (option.key == "r") lora.rank = option.integer(1);
  else if (option.key == "lora_alpha") lora.alpha = option.real();
  else if (option.key == "lora_dropout") lora.dropout = option.real();
  else if (option.key == "init_lora_weights") {
    if (!is_any_of({"true", "false", "gaussian", "eva", "orthogonal"}))
      option.refuse("one that leaves the base model's weights as they are");
  } else if (option.key != "peft_type" && option.key != "use_rslora" && !is_switched_off(option) &&
             std::ranges::count(kDescriptivePeftKeys, option.key) == 0) {
    fail<ValueError>(
        "it sets {} to {}, which Stretto doesn't have. Merge it with PEFT's merge_and_unload, and "
        "name the merged model.",
        option.key, option);
  }
}

std::string parent_of(const std::string& name) { return name.substr(0, name.rfind('.')); }
std::string leaf_of(const std::string& name) { return name.substr(name.rfind('.') + 1); }
bool is_lora_factor(const std::string& name) {
  return name.ends_with(".lora_A") || name.ends_with(".lora_B");
}

models::WeightMap family_weight_map(const nn::Module& model) {
  const auto family = models::origin_of(model).family;
  return family ? family->weights : models::WeightMap();
}

// PEFT saves a tied head under its own name too.
void drop_tied_copies(NamedTensors& weights, const NamedTensors& own, const models::WeightMap& map,
                      bool unties_head) {
  for (const auto& [head, source] : map.tied) {
    if (own.contains(head) || !own.contains(source)) continue;
    const bool has_source = weights.contains(source);
    const auto copy = weights.extract(head);
    const bool is_still_tied =
        copy.empty() ? !(has_source && unties_head)
                     : has_source && copy.mapped().shape() == weights[source].shape() &&
                           equal(copy.mapped(), weights[source]);
    if (!is_still_tied)
      fail<ValueError>("it has trained {} apart from {}, but this model ties them.", head, source);
  }
}

// The shape that the model will have for a weight once it has its adapters.
Shape adapted_shape(const std::string& name, const NamedTensors& own,
                    const std::set<std::string>& linear_layers, int64_t rank) {
  if (!is_lora_factor(name)) {
    if (!own.contains(name)) fail<ValueError>("this model has no place for its {}.", name);
    return detail::logical_shape(own.at(name));
  }
  if (!linear_layers.contains(parent_of(name)))
    fail<ValueError>("it adapts '{}', which is not one of this model's linear layers.",
                     parent_of(name));
  const Shape shape = detail::logical_shape(own.at(parent_of(name) + ".weight"));
  return name.ends_with('A') ? Shape{rank, shape[1]} : Shape{shape[0], rank};
}

void check_adapter_fits(const nn::Module& model, const NamedTensors& weights, int64_t rank) {
  const NamedTensors own = model.state_dict();
  std::set<std::string> linear_layers;
  for (const auto& [path, part] : model.named_modules()) {
    if (part.as<nn::Linear>() != nullptr) linear_layers.insert(path);
  }
  for (const auto& [name, values] : weights) {
    const Shape shape = adapted_shape(name, own, linear_layers, rank);
    if (values.shape() != shape || !is_floating(values.dtype()))
      fail<ShapeError>(
          "its {} is {} of {}, but this model's is {}. Use the base model that it was trained on.",
          name, values.shape(), values.dtype(), shape);
    const std::string twin = parent_of(name) + (name.ends_with('A') ? ".lora_B" : ".lora_A");
    if (is_lora_factor(name) && !weights.contains(twin)) fail<FileError>("it lacks {}.", twin);
  }
}

// PEFT takes the ending of a path too. Where every such layer is meant, that is the usual spelling.
std::vector<std::string> shortest_names(const std::set<std::string>& paths,
                                        const nn::Module& model) {
  std::set<std::string> ambiguous;
  for (const auto& [path, part] : model.named_modules()) {
    if (!paths.contains(path)) ambiguous.insert(leaf_of(path));
  }
  std::set<std::string> names;
  for (const std::string& path : paths)
    names.insert(ambiguous.contains(leaf_of(path)) ? path : leaf_of(path));
  return {names.begin(), names.end()};
}

Setting peft_task_type(const nn::Module& model) {
  const models::HeadKind head = models::origin_of(model).head;
  if (head == models::HeadKind::causal_lm) return to_setting(std::string("CAUSAL_LM"));
  if (head == models::HeadKind::token_classification) return to_setting(std::string("TOKEN_CLS"));
  return head == models::HeadKind::classification ? to_setting(std::string("SEQ_CLS")) : Setting();
}

Setting peft_config(const nn::Module& model, const LoraOptions& lora, const NamedTensors& weights,
                    const std::string& base_model) {
  const models::WeightMap map = family_weight_map(model);
  const NamedTensors own = model.state_dict();
  std::set<std::string> targets;
  std::set<std::string> whole;
  bool is_transposed = false;
  for (const auto& [name, values] : weights) {
    (is_lora_factor(name) ? targets : whole).insert(parent_of(name));
    is_transposed |= is_lora_factor(name) &&
                     models::detail::ends_with_any(parent_of(name) + ".weight", map.transposed);
  }
  // PEFT would part a listed embedding from its tied head. Unlisted, it is loaded in place.
  for (const auto& [head, source] : map.tied) {
    if (!own.contains(head)) whole.erase(parent_of(source));
  }
  const std::size_t at = detail::is_present(base_model) ? std::string::npos : base_model.find('@');
  Setting config;
  const auto set = [&](const char* key, const auto& value) {
    config.entry(key).assign(to_setting(value));
  };
  set("peft_type", std::string("LORA"));
  set("task_type", peft_task_type(model));
  set("base_model_name_or_path", base_model.substr(0, at));
  set("revision", at == std::string::npos ? Setting() : to_setting(base_model.substr(at + 1)));
  set("r", lora.rank);
  set("lora_alpha", lora.alpha == std::floor(lora.alpha) ? to_setting(std::llround(lora.alpha))
                                                         : to_setting(lora.alpha));
  set("lora_dropout", lora.dropout);
  set("target_modules", shortest_names(targets, model));
  set("modules_to_save", whole.empty() ? Setting() : to_setting(shortest_names(whole, model)));
  set("fan_in_fan_out", is_transposed);
  set("bias", std::string("none"));
  set("inference_mode", true);
  return config;
}

template <class Body>
auto naming_adapter(const std::string& folder, Body body) {
  try {
    return body();
  } catch (const InputError& error) {
    fail<FileError>("cannot use the adapter in '{}': {}", folder, error.what());
  }
}

}  // namespace

detail::AdapterConfig detail::read_adapter_config(const std::string& folder) {
  return naming_adapter(folder, [&] {
    std::string json = read_file(folder + "/" + kAdapterConfig);
    if (json.starts_with("\xEF\xBB\xBF")) json.erase(0, 3);
    const Setting given = parse_json_setting(json);
    if (text_at(given, "peft_type") != "LORA")
      fail<ValueError>("its peft_type is '{}', and Stretto has only LORA.",
                       text_at(given, "peft_type"));
    AdapterConfig config{.lora = {.alpha = 8, .target_modules = {}, .modules_to_save = {}},
                         .base_model = text_at(given, "base_model_name_or_path")};
    for (const Setting& option : given.items) read_peft_option(option, config.lora);
    // Rank-stabilised LoRA divides by the rank's root (Kalajdzievski, 2023).
    if (text_at(given, "use_rslora") == "true") config.lora.alpha *= std::sqrt(config.lora.rank);
    if (const std::string revision = text_at(given, "revision");
        !revision.empty() && !is_present(config.base_model))
      config.base_model += "@" + revision;
    if (const Setting* whole = given.find("modules_to_save");
        whole != nullptr && text_at(given, "ensure_weight_tying") != "true")
      config.unties_head = std::ranges::any_of(whole->items, [](const Setting& name) {
        return name.text.ends_with("embed_tokens") || name.text.ends_with("wte") ||
               name.text.ends_with("word_embeddings");
      });
    return config;
  });
}

NamedTensors detail::read_adapter_weights(const std::string& folder) {
  const std::string path = folder + "/" + kAdapterWeights;
  if (!is_present(path) && is_present(folder + "/adapter_model.bin"))
    fail<FileError>(
        "Stretto can't read '{}/adapter_model.bin', which is a Python pickle. Load it with PEFT, "
        "and call save_pretrained.",
        folder);
  NamedTensors weights;
  for (const auto& [given, values] : map_safetensors(path)) {
    std::string name = given.substr(given.starts_with(kPeftPrefix) ? kPeftPrefix.size() : 0);
    if (name.ends_with(".weight") && is_lora_factor(parent_of(name))) name = parent_of(name);
    if (parent_of(name).ends_with(".base_layer"))
      name = parent_of(parent_of(name)) + "." + leaf_of(name);
    if (name.find("lora_embedding_") != std::string::npos)
      fail<FileError>(
          "the adapter in '{}' adapts the embedding '{}', and Stretto adapts only linear layers.",
          folder, parent_of(name));
    weights[name] = values;
  }
  return weights;
}

std::optional<LoraOptions> detail::applied_lora(const nn::Module& model) {
  const std::vector<nn::Surgery>& done = model.layer().surgeries;
  const auto record = std::ranges::find(done, "lora", &nn::Surgery::name);
  if (record == done.end()) return std::nullopt;
  LoraOptions options;
  read_surgery(*record, fields_of(options));
  return options;
}

void functional::save_adapter(const nn::Module& model, const std::string& folder,
                              const std::string& base_model) {
  const std::optional<LoraOptions> lora = detail::applied_lora(model);
  if (!lora) fail<ValueError>("this model has not had lora, so it has no adapter to save.");
  models::detail::refuse_surgery(model, "PEFT", /*allows_lora=*/true);
  NamedTensors weights;
  for (const Parameter& parameter : model.parameters()) {
    if (parameter.requires_grad() || is_lora_factor(parameter.path()))
      weights[parameter.path()] = parameter.detach();
  }
  const Setting config = peft_config(model, *lora, weights, base_model);
  models::detail::transpose_listed(weights, family_weight_map(model));
  NamedTensors file;
  for (const auto& [name, values] : weights)
    file[formatted("{}{}{}", kPeftPrefix, name, is_lora_factor(name) ? ".weight" : "")] = values;
  detail::make_folder(folder);
  save_safetensors(folder + "/" + detail::kAdapterWeights, file, {{"format", "pt"}});
  detail::write_file(folder + "/" + detail::kAdapterConfig, to_json(config));
}

void functional::load_adapter(const nn::Module& model, const std::string& folder) {
  detail::AdapterConfig config = detail::read_adapter_config(folder);
  NamedTensors weights = detail::read_adapter_weights(folder);
  naming_adapter(folder, [&] {
    if (detail::applied_lora(model))
      fail<ValueError>("this model has adapters already. Call merge_lora first.");
    const models::WeightMap map = family_weight_map(model);
    drop_tied_copies(weights, model.state_dict(), map, config.unties_head);
    models::detail::transpose_listed(weights, map);
    check_adapter_fits(model, weights, config.lora.rank);
    for (const auto& [name, values] : weights) {
      if (name.ends_with(".lora_A")) config.lora.target_modules.push_back(parent_of(name));
      if (name.ends_with(".weight")) config.lora.modules_to_save.push_back(parent_of(name));
    }
    if (config.lora.target_modules.empty()) fail<FileError>("it has no lora_A weights.");
    apply_lora(model, config.lora);
  });
  model.load_state_dict(weights, false);
}

}  // namespace stretto
