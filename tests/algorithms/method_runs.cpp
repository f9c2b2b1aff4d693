#include "tests/algorithms/method_runs.h"

#include "recipes/sections.h"

namespace stretto::testing {
namespace {

constexpr int64_t kSamples = 18;
constexpr int64_t kVocabulary = 20;

nn::Module convnet(bool batch_norm) {
  const auto norm = [&] { return batch_norm ? nn::Module(nn::BatchNorm(4)) : nn::Identity(); };
  const auto block = [&] {
    return nn::Residual(nn::Sequential{nn::Conv2d(4, 4, 3, {.padding = 1}), norm()},
                        {.activation = nn::GELU()});
  };
  return nn::Sequential{nn::Conv2d(3, 4, 3, {.padding = 1}),
                        norm(),
                        nn::MaxPool2d(2),
                        block(),
                        nn::Conv2d(4, 4, 3, {.stride = 2, .padding = 1}),
                        block(),
                        nn::AdaptiveAvgPool2d(1),
                        nn::Flatten(),
                        nn::Dropout(0.1),
                        nn::Linear(4, 3)};
}

// Whitening needs a filter for each of a patch's 3 x 2 x 2 values.
nn::Module behind_stem(const nn::Module& net) {
  return nn::Sequential{nn::Conv2d(3, 12, 2, {.bias = false}), nn::Conv2d(12, 3, 1), net};
}

std::pair<Model, data::Dataset> model_and_data(Problem problem, bool batch_norm) {
  const Tensor labels = randint(0, 3, {kSamples});
  if (problem == Problem::images || problem == Problem::patches)
    return {classifier(problem == Problem::images ? convnet(batch_norm)
                                                  : behind_stem(convnet(batch_norm))),
            data::from_tensors(randint(0, 256, {kSamples, 3, 12, 12}).to(DType::u8), labels)
                .map(data::normalize({{0.5}, {0.3}}))};
  Batch texts{{"inputs", randint(0, kVocabulary, {kSamples, 12})},
              {"lengths", randint(3, 13, {kSamples})}};
  if (problem == Problem::gpt2)
    return {language_model(models::Gpt2({kVocabulary, 12, 8, 1, 2})), data::from_tensors(texts)};
  if (problem == Problem::chat)
    return {small_chat_model(kVocabulary), data::from_tensors(with_shared_prompt(texts))};
  texts.set("labels", labels);
  return {classifier(models::BertClassifier({kVocabulary, 8, 1, 2, 12, 12}, 3)),
          data::from_tensors(texts)};
}

}  // namespace

void fill(const std::vector<Parameter>& parameters, const Tensor& values) {
  const auto guard = no_grad();
  int64_t used = 0;
  for (const Parameter& parameter : parameters) {
    parameter.copy_(values.narrow(0, used, parameter.numel()).view(parameter.shape()));
    used += parameter.numel();
  }
  REQUIRE(used == values.numel());
}

Model small_chat_model(int64_t vocab_size) {
  const std::string json = formatted(R"({{"model_type": "gemma3_text", "vocab_size": {},
      "hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 2, "num_attention_heads": 2,
      "num_key_value_heads": 1, "head_dim": 4, "sliding_window": 4, "sliding_window_pattern": 2,
      "initializer_range": 0.2}})",
                                     vocab_size);
  const models::ModelFamily family = models::find_family(models::builtin_families(), json);
  return language_model(family.build(models::HeadKind::causal_lm, family.read_config(json)));
}

Batch with_shared_prompt(Batch texts) {
  const Tensor positions = arange(texts["inputs"].size(1));
  texts.set("inputs", where(positions < 3, positions + 1, texts["inputs"]));
  texts.set("labels", where(positions < 3, kIgnoreIndex, texts["inputs"]));
  return texts;
}

const std::vector<Method>& every_method() {
  using enum Problem;
  const std::vector any{images, bert, gpt2, chat};
  const std::vector text{bert, gpt2, chat};
  static const std::vector<Method> methods = {
      {"alibi", "", text},
      {"augmix", "", {images}},
      {"blurpool", "min_channels: 4", {images}},
      {"channels_last", "", {images}},
      {"colout", "", {images}},
      {"cutmix", "", {images}},
      {"cutout", "", {images}},
      {"ema", "half_life: 4ba, update_interval: 2ba", any},
      {"factorize", "min_channels: 4, latent_channels: 2, min_features: 8, latent_features: 3",
       any},
      {"freeze_blocks", "", text},
      {"gated_linear_units", "", {bert}},
      {"ghost_batchnorm", "ghost_batch_size: 4", {images}},
      {"gradient_clipping", "clipping_threshold: 0.05", any},
      {"gyro_dropout", "p: 0.2, sigma: 12, tau: 4", any},
      {"label_smoothing", "", any},
      {"layer_freezing", "freeze_start: 0", any},
      {"lora", "rank: 2, dropout: 0.1", text},
      {"low_precision_layernorm", "", text},
      {"mixup", "alpha: 1", {images}},
      {"patch_whitening", "", {patches}},
      {"progressive_resizing", "delay_fraction: 0.2, size_increment: 2", {images}},
      {"randaugment", "", {images}},
      {"recompute_batch_norm", "samples: 12", {images}},
      {"sam", "interval: 2", any},
      {"sampled_softmax", "samples: 1", {gpt2, chat}},
      {"scale_schedule", "ratio: 0.7", any},
      {"selective_backprop", "start: 0.2, keep: 0.7", {images, bert}},
      {"seq_length_warmup", "duration: 0.7, min_seq_length: 4, step_size: 2", text},
      {"squeeze_excite", "min_channels: 4, latent_channels: 3", {images}},
      {"stochastic_depth", "drop_rate: 0.6, drop_warmup: 6ba", {images}},
      {"stochastic_depth", "drop_rate: 0.4, stochastic_method: sample", {images}},
      {"swa",
       "swa_start: 2ba, swa_end: 8ba, update_interval: 1ba, schedule_swa_lr: true, swa_lr: 0.02",
       any},
      {"weight_standardization", "", {images}},
  };
  return methods;
}

Handle<Algorithm> make_method(const std::string& name, const std::string& keys) {
  static const recipe::Catalogue catalogue = recipe::builtin_catalogue();
  const auto& entry = catalogue.algorithms.at(name);
  Setting settings = recipe::parse_yaml("{" + keys + "}", name);
  recipe::complete_keys(settings, entry.keys);
  return entry.make(settings);
}

TrainerOptions method_run(Problem problem, const std::vector<Method>& methods, bool batch_norm) {
  manual_seed(3);
  const auto [model, samples] = model_and_data(problem, batch_norm);
  TrainerOptions options{
      .model = model,
      .train = data::Loader(samples, {.batch_size = 6, .shuffle = true}),
      .eval = data::Loader(samples.subset(0, 6)),
      .optimizer =
          optim::SGD(model.module.parameters(), {.lr = 0.05, .momentum = 0.9, .weight_decay = 1e-3})
              .no_decay(),
      .scheduler = optim::cosine_annealing(),
      .max_duration = 3_ep,
      .eval_interval = 1_dur};
  for (const Method& method : methods)
    options.algorithms.push_back(make_method(method.name, method.keys));
  return options;
}

Trained trained(TrainerOptions options) {
  const Handle<InMemoryLogger> log = InMemoryLogger();
  options.loggers.emplace_back(log);
  Trainer trainer(std::move(options));
  trainer.fit();
  return {log->series("train/loss"), trainer.eval().at("eval/loss"),
          trainer.state().model.module.state_dict()};
}

double largest_difference(const Trained& a, const Trained& b) {
  double largest =
      std::max(relative_error(tensor(a.losses), b.losses), std::abs(a.eval_loss - b.eval_loss));
  for (const auto& [name, values] : b.weights)
    largest = std::max(
        largest, a.weights.contains(name) ? relative_error(a.weights.at(name), values, 1) : 1);
  return largest;
}

}  // namespace stretto::testing
