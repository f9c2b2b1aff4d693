#include "tests/cuda/runs.h"

#include "stretto/algorithms/lora.h"
#include "tests/algorithms/method_runs.h"

namespace stretto::testing {
namespace {

constexpr int64_t kSamples = 12;
constexpr int64_t kVocabulary = 40;

Batch texts() {
  return {{"inputs", randint(0, kVocabulary, {kSamples, 9})},
          {"lengths", randint(3, 10, {kSamples})},
          {"token_type_ids", randint(0, 2, {kSamples, 9})}};
}

// With "lora" in the name its base is frozen, and with "int4" quantised too.
nn::Module small_llama(const std::string& name) {
  const auto family = models::find_family(models::builtin_families(), R"({"model_type": "llama"})");
  const nn::Module net = family.build(
      models::HeadKind::causal_lm, family.read_config(R"({"model_type": "llama", "vocab_size": 40,
      "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2,
      "num_key_value_heads": 1, "initializer_range": 0.2})"));
  if (contains(name, "int4")) models::quantize(net, Quantization::int4);
  if (!contains(name, "lora")) return net;
  functional::apply_lora(net, {.target_modules = {"all-linear"}});
  for (const Parameter& parameter : net.parameters()) {
    if (parameter.requires_grad())
      parameter.detach().copy_(randn(parameter.shape()) * 0.1);  // half start at zero
  }
  return net;
}

std::pair<Model, Batch> model_and_data(const std::string& name) {
  const models::BertConfig bert{kVocabulary, 16, 2, 2, 24, 12};
  if (name == "resnet")
    return {classifier(models::resnet_cifar({.depth = 8, .width = 4, .num_classes = 3})),
            {{"inputs", randn({kSamples, 3, 8, 8})}, {"labels", randint(0, 3, {kSamples})}}};
  if (name == "unet")
    return {segmenter(models::unet({2, 3, 4, 2}), {.dice_weight = 1}),
            {{"inputs", randn({kSamples, 2, 5, 6})}, {"labels", randint(0, 3, {kSamples, 5, 6})}}};
  if (name == "ratings")
    return {regressor(models::MatrixFactorization(7, 7, 5, 3)),
            {{"inputs", randint(0, 7, {kSamples, 2})}, {"labels", rand({kSamples}) * 5}}};
  if (name == "gpt2") return {language_model(models::Gpt2({kVocabulary, 12, 16, 2, 2})), texts()};
  if (name == "chat") return {small_chat_model(kVocabulary), with_shared_prompt(texts())};
  if (name == "llama" || contains(name, "lora"))
    return {language_model(small_llama(name)), texts()};
  Batch data = texts();
  if (name == "bert") {
    data.set("labels", randint(0, 2, {kSamples}));
    return {classifier(models::BertClassifier(bert, 2)), data};
  }
  data.set("labels", where(rand({kSamples, 9}) < 0.4, data["inputs"], kIgnoreIndex));
  data.set("next_sentence_label", randint(0, 2, {kSamples}));
  return {language_model(models::BertPretraining(bert, true)), data};
}

}  // namespace

TrainerOptions small_run(const std::string& name, Device device) {
  manual_seed(3);
  const auto [model, samples] = model_and_data(name);
  const data::Loader loader(data::from_tensors(samples),
                            {.batch_size = kSamples / 3, .shuffle = true});
  const std::vector<Parameter> parameters = model.module.parameters();
  // Adam would magnify the rounding in a gradient that should be zero, were eps smaller.
  const optim::Optimizer optimizer =
      name == "ratings" ? optim::Optimizer(optim::RowwiseSparseAdam(parameters, {.lr = 0.05}))
                        : optim::AdamW(parameters, {.lr = 0.01, .eps = 1e-3});
  return {
      .model = model, .train = loader, .eval = loader, .optimizer = optimizer, .device = device};
}

Outcomes fit(TrainerOptions options) {
  std::vector<double> losses;
  options.loggers.emplace_back(OnRecord([&](const Scalars& record, const State& /*state*/) {
    if (record.contains("train/loss")) losses.push_back(record.at("train/loss"));
  }));
  Trainer trainer(std::move(options));
  trainer.fit();
  return {tensor(losses), trainer.state().eval_metrics, trainer.state().model.module.state_dict()};
}

}  // namespace stretto::testing
