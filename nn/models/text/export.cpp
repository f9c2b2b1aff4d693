// Models in the form that transformers loads.
#include "base/files.h"
#include "base/format.h"
#include "base/json.h"
#include "nn/models/text/transformer_parts.h"
#include "stretto/nn/bert.h"
#include "stretto/nn/gpt2.h"
#include "stretto/nn/pretrained.h"
#include "tensor/weight_files.h"

namespace stretto::models {
namespace {

namespace files = stretto::detail;
using stretto::detail::dump_json;
using stretto::detail::Json;
using stretto::detail::parse_json;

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
  if (module.as<Gpt2>() != nullptr) detail::transpose_projections(weights);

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
