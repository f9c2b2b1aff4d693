#include "stretto/nn/family.h"

#include <algorithm>

#include "base/format.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/stateless.h"

namespace stretto::models {
namespace {

Setting parse_config(const std::string& json) {
  try {
    if (Setting config = parse_json_setting(json); config.is_map()) return config;
  } catch (const ValueError& error) {
    fail<FileError>("config.json is not a whole JSON object: {}", error.what());
  }
  fail<FileError>("config.json is not a whole JSON object.");
}

bool is_config_of(const ModelFamily& family, const Setting& config) {
  if (const Setting* type = config.find("model_type")) return type->text == family.model_type;
  return !family.identifying_key.empty() && config.find(family.identifying_key) != nullptr;
}

std::string quoted_type(const Setting& config) {
  const Setting* type = config.find("model_type");
  return type != nullptr ? json_quoted(to_string(*type)) : "null";
}

const char* purpose_of(HeadKind kind) {
  switch (kind) {
    case HeadKind::none: return "hidden states alone";
    case HeadKind::classification: return "classification";
    case HeadKind::masked_lm: return "masked tokens";
    case HeadKind::masked_lm_and_next_sentence: return "next sentences";
    case HeadKind::causal_lm: return "generating text";
    case HeadKind::token_classification: return "labelling tokens";
    case HeadKind::image_classification: return "classifying images";
  }
  return "that";
}

}  // namespace

void ModelFamily::check() const {
  if (model_type.empty() || !complete || heads.empty())
    fail<ValueError>("the model family '{}' needs a model_type, `complete` and a head.",
                     model_type);
  const Setting config = complete({Setting::Kind::map});
  std::vector<std::string> keys = dropout_keys;
  if (!has_head(HeadKind::image_classification))
    keys.insert(keys.end(), {"vocab_size", positions_key});
  for (const std::string& key : keys) {
    if (config.find(key) == nullptr)
      fail<ValueError>("the model family '{}' needs '{}' among its config's fields.", model_type,
                       key);
  }
  for (const TaskHead& own : heads) {
    if (!own.build || &head(own.kind) != &own)
      fail<ValueError>("the model family '{}' needs one builder for {}.", model_type,
                       purpose_of(own.kind));
  }
  if (!sizes.empty() || !default_size.empty()) config_of_size(default_size);
}

Setting ModelFamily::read_config(const std::string& json) const {
  const Setting given = parse_config(json);
  if (!is_config_of(*this, given))
    fail<ValueError>("config.json describes the architecture {}, but this model is \"{}\".",
                     quoted_type(given), model_type);
  for (const auto& [key, supported] : fixed_keys) {
    const Setting* value = given.find(key);
    if (value != nullptr && !value->is_null() && to_string(*value) != supported)
      fail<ValueError>("config.json sets {} to {}, and Stretto has only {}.", key, *value,
                       supported);
  }
  return complete(given);
}

std::string ModelFamily::write_config(Setting config) const {
  config.entry("model_type").assign(to_setting(model_type));
  return to_json(config);
}

Setting ModelFamily::config_of_size(const std::string& name) const {
  std::vector<std::string> names;
  for (const auto& [known, config] : sizes) {
    if (names.emplace_back(known) == name) return complete(config);
  }
  refuse_unknown("size", name, names);
}

bool ModelFamily::has_head(HeadKind kind) const {
  return std::ranges::find(heads, kind, &TaskHead::kind) != heads.end();
}

const TaskHead& ModelFamily::head(HeadKind kind) const {
  if (!has_head(kind))
    fail<ValueError>("the architecture \"{}\" has no head for {}.", model_type, purpose_of(kind));
  return *std::ranges::find(heads, kind, &TaskHead::kind);
}

nn::Module ModelFamily::build(HeadKind kind, const Setting& config,
                              const HeadOptions& options) const {
  const Setting whole = complete(config);
  nn::Module module = head(kind).build(whole, options);
  auto* model = module.as<FamilyModel>();
  if (model == nullptr)
    fail<ValueError>("the model family '{}' built a {}, which must also derive from FamilyModel.",
                     model_type, module.layer().describe());
  for (const auto& [path, part] : module.named_modules()) {
    const auto* attention = part.as<nn::Attention>();
    if (kind == HeadKind::causal_lm && attention != nullptr && !attention->options.causal)
      fail<ValueError>(
          "the model family '{}' has a causal_lm whose '{}' is not causal, so it would see the "
          "tokens that it predicts. Set `causal`.",
          model_type, path);
  }
  model->origin_ = {std::make_shared<ModelFamily>(*this), kind, whole, options};
  return module;
}

ModelOrigin origin_of(const nn::Module& module) {
  const auto* model = module.as<FamilyModel>();
  if (model == nullptr) return {};
  // A family may build another's classes, such as BertClassifier, and is then still their family.
  ModelOrigin own = model->origin();
  ModelOrigin built = model->FamilyModel::origin();
  const bool is_borrowed =
      built.family && own.family && built.family->model_type != own.family->model_type;
  if (is_borrowed) return built;
  return own;
}

ModelFamily find_family(const std::vector<ModelFamily>& families, const std::string& json) {
  const Setting config = parse_config(json);
  std::vector<std::string> known;
  for (const ModelFamily& family : families) {
    if (is_config_of(family, config)) return family;
    known.push_back(family.model_type);
  }
  fail<ValueError>("config.json has the model_type {}, which is unknown. The known ones are: {}.",
                   quoted_type(config), join(known));
}

Field& add_activation(Fields& list, std::string name, Activation& member) {
  return list.add(std::move(name), member, "",
                  {{"gelu", Activation::gelu},
                   {"gelu_new", Activation::gelu_tanh},
                   {"gelu_pytorch_tanh", Activation::gelu_tanh},
                   {"gelu_fast", Activation::gelu_tanh},
                   {"relu", Activation::relu},
                   {"silu", Activation::silu},
                   {"swish", Activation::silu},
                   {"linear", Activation::none}});
}

}  // namespace stretto::models
