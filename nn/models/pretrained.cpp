#include "stretto/nn/pretrained.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "kernels/format.h"
#include "nn/models/resnet_names.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/bert.h"
#include "stretto/nn/gpt2.h"
#include "stretto/tensor/safetensors.h"
#include "tensor/files.h"
#include "tensor/json.h"
#include "tensor/weight_files.h"

namespace stretto::models {
namespace {

namespace files = stretto::detail;
using stretto::detail::dump_json;
using stretto::detail::Json;
using stretto::detail::parse_json;
using Renaming = std::pair<std::string_view, std::string_view>;

constexpr std::array<Renaming, 2> kOldEndings = {
    {{"LayerNorm.gamma", "LayerNorm.weight"}, {"LayerNorm.beta", "LayerNorm.bias"}}};
constexpr std::array<Renaming, 3> kTiedNames = {
    {{"lm_head.weight", "transformer.wte.weight"},
     {"cls.predictions.decoder.weight", "bert.embeddings.word_embeddings.weight"},
     {"cls.predictions.decoder.bias", "cls.predictions.bias"}}};
// Some files hold these tables of constants.
constexpr std::array<std::string_view, 3> kConstants = {".position_ids", ".attn.bias",
                                                        ".attn.masked_bias"};

// A file's name for a weight as the model has it, or else unchanged.
std::string own_name(const std::string& given, const NamedTensors& own, bool has_tied_head) {
  if (own.contains(given)) return given;
  std::string name = given;
  for (const auto& [old, current] : kOldEndings) {
    if (name.ends_with(old)) name.replace(name.size() - old.size(), old.size(), current);
  }
  for (const auto& [head, shared] : kTiedNames) {
    if (has_tied_head && name == head) name = shared;
  }
  for (const std::string prefix : {"", "backbone."}) {
    if (std::string resnet = prefix + detail::own_resnet_name(name); own.contains(resnet))
      return resnet;
  }
  // A bare encoder's file lacks the prefix that it has inside a model with a head.
  for (const std::string prefix : {"", "bert.", "transformer."}) {
    if (own.contains(prefix + name)) return prefix + name;
    if (name.starts_with(prefix) && own.contains(name.substr(prefix.size())))
      return name.substr(prefix.size());
  }
  return given;
}

NamedTensors under_own_names(const NamedTensors& file, const NamedTensors& own,
                             bool has_tied_head) {
  NamedTensors weights;
  for (const auto& [given, values] : file) {
    const std::string name = own_name(given, own, has_tied_head);
    const auto is_constant = [&](std::string_view ending) { return name.ends_with(ending); };
    if (!own.contains(name) && std::any_of(kConstants.begin(), kConstants.end(), is_constant))
      continue;
    if (const auto [kept, is_new] = weights.emplace(name, values);
        !is_new && !equal(kept->second, values))
      fail<ValueError>(
          "these weights have a head of their own, but Stretto's language models tie it to {}.",
          name);
  }
  return weights;
}

void transpose_projections(NamedTensors& weights) {
  for (auto& [name, values] : weights) {
    if (name.find(".c_") != std::string::npos) values = values.t();
  }
}

// transformers keeps GPT-2's projections as [in, out], and a run of ours as [out, in].
bool has_transposed_projections(const NamedTensors& weights) {
  const auto qkv = weights.find("transformer.h.0.attn.c_attn.weight");
  return qkv != weights.end() && qkv->second.dim() == 2 &&
         qkv->second.size(1) > qkv->second.size(0);
}

void report(const char* heading, std::vector<std::string> names) {
  constexpr std::size_t kShown = 10;
  if (const std::size_t count = names.size(); count > kShown) {
    names.resize(kShown);
    names.push_back(formatted("and {} more", count - kShown));
  }
  if (!names.empty()) notify(formatted("{}: {}.", heading, join(names)));
}

std::vector<std::string> names_of(const NamedTensors& tensors) {
  std::vector<std::string> names;
  for (const auto& [name, values] : tensors) names.push_back(name);
  return names;
}

// A shallower one's weights would fit, and a deeper one's first blocks too.
void require_same_resnet(const NamedTensors& file, const NamedTensors& own,
                         const std::string& folder) {
  const int64_t given = detail::resnet_depth(names_of(file));
  if (const int64_t needed = detail::resnet_depth(names_of(own));
      given > 0 && needed > 0 && given != needed)
    fail<ValueError>(
        "the weights in '{}' are a ResNet-{}'s, but the model has a ResNet-{}. Use the same depth.",
        folder, given, needed);
}

struct Exported {
  const char* architecture;
  std::string config;
  nn::Module plain;  // the model as that config builds it
};

Exported describe(const nn::Module& module, int64_t labels) {
  if (const auto* gpt2 = module.as<Gpt2>())
    return {"GPT2LMHeadModel", gpt2->config.to_json(), Gpt2(gpt2->config)};
  if (const auto* bert = module.as<Bert>())
    return {"BertModel", bert->config.to_json(), Bert(bert->config, bert->pooler.defined())};
  const auto* classifier = module.as<BertClassifier>();
  const auto* pretraining = module.as<BertPretraining>();
  const Bert* bert = classifier != nullptr || pretraining != nullptr
                         ? module.submodule("bert").as<Bert>()
                         : nullptr;
  if (bert == nullptr)
    fail<ValueError>("transformers has no model like this {}; only BERT and GPT-2 can be exported.",
                     module.layer().describe());
  if (classifier != nullptr)
    return {"BertForSequenceClassification", bert->config.to_json(),
            BertClassifier(bert->config, labels)};
  const bool has_pairs = pretraining->seq_relationship.defined();
  return {has_pairs ? "BertForPreTraining" : "BertForMaskedLM", bert->config.to_json(),
          BertPretraining(bert->config, has_pairs)};
}

}  // namespace

nn::UnmatchedKeys load_pretrained(const nn::Module& module, const std::string& folder,
                                  const nn::SurgeryRegistry& surgeries) {
  NamedTensors file;
  Metadata metadata;
  for (const std::string& path : files::weight_paths(folder))
    file.merge(load_safetensors(path, &metadata));
  nn::replay_surgery(module, metadata, surgeries);
  const NamedTensors own = module.state_dict();
  require_same_resnet(file, own, folder);
  NamedTensors weights = under_own_names(file, own, module.as<LanguageModel>() != nullptr);
  if (has_transposed_projections(weights)) transpose_projections(weights);
  std::erase_if(weights, [&](const auto& entry) {
    const auto& [name, values] = entry;
    return (name.starts_with("classifier.") || name.starts_with("fc.")) && own.contains(name) &&
           own.at(name).shape() != values.shape();
  });
  if (module.check_state_dict(weights, false).missing.size() == own.size())
    fail<ValueError>(
        "none of the weights in '{}' has a name that this model has, so they are another model's.",
        folder);
  nn::UnmatchedKeys unmatched = module.load_state_dict(weights, false);
  report("New weights, which need training", unmatched.missing);
  report("Unused weights", unmatched.unexpected);
  return unmatched;
}

void save_pretrained(const nn::Module& module, const std::string& folder,
                     const std::vector<std::string>& class_names) {
  NamedTensors weights = module.state_dict();
  const int64_t labels =
      weights.contains("classifier.bias") ? weights["classifier.bias"].numel() : 0;
  const Exported exported = describe(module, labels);
  for (const nn::Surgery& surgery : module.layer().surgeries) {
    if (surgery.name != "gyro_dropout" &&
        surgery.name != "low_precision_layernorm")  // these change only training
      fail<ValueError>("transformers has no model with {}, so this one can't be exported.",
                       surgery.name);
  }
  exported.plain.check_state_dict(weights);
  if (module.as<Gpt2>() != nullptr) transpose_projections(weights);

  Json config = parse_json(exported.config);
  config["architectures"] = {exported.architecture};
  for (int64_t i = 0; i < labels; ++i) {
    const std::string name =
        i < std::ssize(class_names) ? class_names[i] : formatted("LABEL_{}", i);
    config["id2label"][std::to_string(i)] = name;
    config["label2id"][name] = i;
  }
  if (labels == 1) config["problem_type"] = "regression";
  files::make_folder(folder);
  save_safetensors(folder + "/" + files::kWholeWeights, weights, {{"format", "pt"}});
  files::write_file(folder + "/config.json", dump_json(config, 2) + "\n");
}

}  // namespace stretto::models
