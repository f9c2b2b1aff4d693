// The sizes of BERT and GPT-2, by name and as config.json.
#include <array>

#include "base/format.h"
#include "base/json.h"
#include "stretto/nn/bert.h"
#include "stretto/nn/gpt2.h"

namespace stretto::models {
namespace {

using stretto::detail::dump_json;
using stretto::detail::Json;
using stretto::detail::try_parse_json;

struct Size {
  const char* name;
  int64_t layers;
  int64_t width;
};

constexpr int64_t kHeadSize = 64;

Size find_size(const std::string& name, std::initializer_list<Size> sizes) {
  std::vector<std::string> names;
  for (const Size& size : sizes) {
    if (names.emplace_back(size.name) == name) return size;
  }
  fail<ValueError>("unknown size '{}'. The choices are: {}.", name, join(names));
}

// The first name of each is the one that is written.
constexpr std::array<std::pair<const char*, Activation>, 8> kActivations = {
    {{"gelu", Activation::gelu},
     {"gelu_new", Activation::gelu_tanh},
     {"gelu_pytorch_tanh", Activation::gelu_tanh},
     {"gelu_fast", Activation::gelu_tanh},
     {"relu", Activation::relu},
     {"silu", Activation::silu},
     {"swish", Activation::silu},
     {"linear", Activation::none}}};

// Each returns what the value should have been, or null.
const char* read_value(const Json& json, int64_t& value) {
  if (!json.is_number_unsigned() || json > std::numeric_limits<std::int32_t>::max())
    return "a whole number";
  value = json.get<int64_t>();
  return nullptr;
}
const char* read_value(const Json& json, double& value) {
  if (!json.is_number() || json < 0 || json > 1) return "a number from 0 to 1";
  value = json.get<double>();
  return nullptr;
}
const char* read_value(const Json& json, bool& value) {
  value = json == true;
  return json.is_boolean() ? nullptr : "true or false";
}
const char* read_value(const Json& json, Activation& value) {
  for (const auto& [name, kind] : kActivations) {
    value = kind;
    if (json == name) return nullptr;
  }
  return "gelu, gelu_new, relu or silu";
}
template <class T>
const char* read_value(const Json& json, std::optional<T>& value) {
  value.reset();
  return json.is_null() ? nullptr : read_value(json, value.emplace());
}

Json written(const auto& value) { return value; }
Json written(Activation value) {
  return std::find_if(kActivations.begin(), kActivations.end(),
                      [&](const auto& known) { return known.second == value; })
      ->first;
}
template <class T>
Json written(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

void for_each_field(BertConfig& c, const auto& visit) {
  visit("vocab_size", c.vocab_size);
  visit("hidden_size", c.hidden_size);
  visit("num_hidden_layers", c.num_hidden_layers);
  visit("num_attention_heads", c.num_attention_heads);
  visit("intermediate_size", c.intermediate_size);
  visit("max_position_embeddings", c.max_position_embeddings);
  visit("type_vocab_size", c.type_vocab_size);
  visit("hidden_act", c.hidden_act);
  visit("hidden_dropout_prob", c.hidden_dropout_prob);
  visit("attention_probs_dropout_prob", c.attention_probs_dropout_prob);
  visit("classifier_dropout", c.classifier_dropout);
  visit("layer_norm_eps", c.layer_norm_eps);
  visit("initializer_range", c.initializer_range);
  visit("pad_token_id", c.pad_token_id);
}

void for_each_field(Gpt2Config& c, const auto& visit) {
  visit("vocab_size", c.vocab_size);
  visit("n_positions", c.n_positions);
  visit("n_embd", c.n_embd);
  visit("n_layer", c.n_layer);
  visit("n_head", c.n_head);
  visit("n_inner", c.n_inner);
  visit("activation_function", c.activation_function);
  visit("resid_pdrop", c.resid_pdrop);
  visit("embd_pdrop", c.embd_pdrop);
  visit("attn_pdrop", c.attn_pdrop);
  visit("layer_norm_epsilon", c.layer_norm_epsilon);
  visit("initializer_range", c.initializer_range);
  visit("scale_attn_weights", c.scale_attn_weights);
  visit("scale_attn_by_inverse_layer_idx", c.scale_attn_by_inverse_layer_idx);
  visit("bos_token_id", c.bos_token_id);
  visit("eos_token_id", c.eos_token_id);
}

// Early files name no model_type, and are known by the key that gives their width.
template <class Config>
Config parse(const std::string& text, const char* model_type, const char* width_key) {
  const Json json = try_parse_json(text);
  if (!json.is_object()) fail<FileError>("config.json is not a whole JSON object.");
  const Json type = json.value("model_type", json.contains(width_key) ? Json(model_type) : Json());
  if (type != model_type) {
    fail<ValueError>(
        "config.json describes the architecture {}, but this model is \"{}\". Stretto has bert and "
        "gpt2.",
        dump_json(type), model_type);
  }
  const Json assumed = {{"position_embedding_type", "absolute"},
                        {"is_decoder", false},
                        {"add_cross_attention", false}};
  for (const auto& [key, usual] : assumed.items()) {
    if (json.value(key, usual) != usual)
      fail<ValueError>("config.json sets {} to {}, and Stretto has only {}.", key,
                       dump_json(json[key]), dump_json(usual));
  }
  Config config;
  for_each_field(config, [&](const char* key, auto& field) {
    if (const char* expected = json.contains(key) ? read_value(json[key], field) : nullptr)
      fail<ValueError>("the config's {} must be {}; got {}.", key, expected, dump_json(json[key]));
  });
  return config;
}

std::string dump(auto config, const char* model_type) {
  Json json = {{"model_type", model_type}};
  for_each_field(config, [&](const char* key, const auto& field) { json[key] = written(field); });
  return dump_json(json, 2) + "\n";
}

}  // namespace

BertConfig BertConfig::named(const std::string& size) {
  const auto [name, layers, width] = find_size(size, {{"tiny", 2, 128},
                                                      {"mini", 4, 256},
                                                      {"small", 4, 512},
                                                      {"medium", 8, 512},
                                                      {"base", 12, 768},
                                                      {"large", 24, 1024}});
  return {.hidden_size = width,
          .num_hidden_layers = layers,
          .num_attention_heads = width / kHeadSize,
          .intermediate_size = 4 * width};
}

Gpt2Config Gpt2Config::named(const std::string& size) {
  const auto [name, layers, width] = find_size(size, {{"tiny", 2, 128},
                                                      {"small", 12, 768},
                                                      {"medium", 24, 1024},
                                                      {"large", 36, 1280},
                                                      {"xl", 48, 1600}});
  return {.n_embd = width, .n_layer = layers, .n_head = width / kHeadSize};
}

BertConfig BertConfig::from_json(const std::string& text) {
  return parse<BertConfig>(text, "bert", "hidden_size");
}
Gpt2Config Gpt2Config::from_json(const std::string& text) {
  return parse<Gpt2Config>(text, "gpt2", "n_embd");
}
std::string BertConfig::to_json() const { return dump(*this, "bert"); }
std::string Gpt2Config::to_json() const { return dump(*this, "gpt2"); }

}  // namespace stretto::models
