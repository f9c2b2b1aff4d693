#include "cli/workloads.h"

#include <algorithm>

#include "base/format.h"
#include "recipes/sections.h"
#include "stretto/algorithms/lora.h"
#include "stretto/nn/bert.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/gpt2.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/models.h"
#include "stretto/nn/recurrent.h"
#include "stretto/nn/stateless.h"
#include "stretto/nn/transformer.h"
#include "stretto/nn/vision.h"
#include "stretto/optim/optimizers.h"
#include "stretto/trainer/callbacks.h"

namespace stretto::cli {
namespace {

struct BatchShape {
  int64_t samples;
  int64_t length = 0;  // 0 for images
};

struct NamedWorkload {
  std::string name;
  BatchShape defaults;
  Workload (*make)(BatchShape shape);
};

Workload image_workload(const nn::Module& net, BatchShape shape, int64_t channels, int64_t side) {
  constexpr int64_t kImageClasses = 10;
  const Tensor images = randn({shape.samples, channels, side, side});
  return {classifier(net),
          {{"inputs", images.contiguous(MemoryFormat::channels_last)},
           {"labels", randint(0, kImageClasses, {shape.samples})}},
          optim::SGD(net.parameters(), {.lr = 0.01, .momentum = 0.9, .weight_decay = 5e-4})};
}

Workload text_workload(const Model& model, const Batch& batch) {
  return {model, batch, optim::AdamW(model.module.parameters(), {.lr = 3e-5})};
}

Tensor random_ids(BatchShape shape, int64_t vocabulary, int64_t positions) {
  if (shape.length > positions)
    fail<ValueError>("--sequence-length is {}, but this model has only {} positions.", shape.length,
                     positions);
  return randint(0, vocabulary, {shape.samples, shape.length});
}

Workload bert_workload(const std::string& size, BatchShape shape) {
  const auto config = models::BertConfig::named(size);
  const Tensor ids = random_ids(shape, config.vocab_size, config.max_position_embeddings);
  return text_workload(classifier(models::BertClassifier(config, 2)),
                       {{"inputs", ids}, {"labels", randint(0, 2, {shape.samples})}});
}

Workload gpt2_workload(const std::string& size, BatchShape shape) {
  auto config = models::Gpt2Config::named(size);
  config.resid_pdrop = config.embd_pdrop = config.attn_pdrop = 0;
  const Tensor ids = random_ids(shape, config.vocab_size, config.n_positions);
  return text_workload(language_model(models::Gpt2(config)), {{"inputs", ids}});
}

// The base is random, and stays in f32.
Workload smollm2_lora_workload(BatchShape shape) {
  const auto family = models::find_family(models::builtin_families(), R"({"model_type": "llama"})");
  const Setting config = family.config_of_size("135m");
  const Tensor ids =
      random_ids(shape, config["vocab_size"].integer(), config[family.positions_key].integer());
  const nn::Module net = family.build(models::HeadKind::causal_lm, config);
  functional::apply_lora(net, {.target_modules = {"all-linear"}});
  return text_workload(language_model(net), {{"inputs", ids}});
}

// These two stand for a user's own model. They are built from public layers, in sizes that no
// kernel's blocks divide.
nn::Module odd_vit() {
  constexpr int64_t kWidth = 360;
  nn::Sequential net{nn::Conv2d(3, kWidth, 14, {.stride = 14}),
                     nn::Lambda([](const Tensor& x) { return x.flatten(2).transpose(1, 2); })};
  for (int layer = 0; layer < 7; ++layer) {
    net.layers.emplace_back(nn::TransformerBlock({.width = kWidth,
                                                  .norm_first = true,
                                                  .fused_qkv = true,
                                                  .attention = {.heads = 5},
                                                  .mlp = {.width = 1300}}));
  }
  return nn::Sequential{net, nn::LayerNorm(kWidth),
                        nn::Lambda([](const Tensor& x) { return mean(x, {1}); }),
                        nn::Linear(kWidth, 10)};
}

nn::Module odd_mobilenet() {
  const auto unit = [](int64_t in, int64_t out, int64_t taps, int64_t stride, int64_t groups) {
    return nn::Sequential{nn::Conv2d(in, out, taps, {stride, taps / 2, 1, groups, false}),
                          nn::BatchNorm(out)};
  };
  int64_t in = 20;
  nn::Sequential net{unit(3, in, 3, 2, 1), nn::ReLU()};
  for (const int64_t out : {28, 28, 44, 44, 44, 76, 76, 76, 76, 172, 172, 172}) {
    const int64_t wide = 5 * in;
    const nn::Sequential body{unit(in, wide, 1, 1, 1), nn::ReLU(),
                              unit(wide, wide, 3, in == out ? 1 : 2, wide), nn::ReLU(),
                              unit(wide, out, 1, 1, 1)};
    net.layers.push_back(std::exchange(in, out) == out ? nn::Module(nn::Residual(body)) : body);
  }
  return nn::Sequential{net,           unit(in, 1000, 1, 1, 1),
                        nn::ReLU(),    nn::AdaptiveAvgPool2d(1),
                        nn::Flatten(), nn::Linear(1000, 10)};
}

// A class for each series of 256 features, from a two-layer LSTM's last output.
Workload lstm_workload(BatchShape shape) {
  const nn::Module net = nn::Sequential{nn::LSTM(256, 256, {.num_layers = 2, .batch_first = true}),
                                        nn::Lambda([](const Tensor& x) { return x.select(1, -1); }),
                                        nn::Linear(256, 10)};
  return text_workload(classifier(net), {{"inputs", randn({shape.samples, shape.length, 256})},
                                         {"labels", randint(0, 10, {shape.samples})}});
}

std::vector<NamedWorkload> named_workloads() {
  using namespace models;
  return {
      {"mlp", {32}, [](BatchShape s) { return image_workload(mlp(), s, 1, 28); }},
      {"resnet9", {128}, [](BatchShape s) { return image_workload(resnet9(), s, 3, 32); }},
      {"resnet56",
       {128},
       [](BatchShape s) { return image_workload(resnet_cifar({56}), s, 3, 32); }},
      {"resnet50", {16}, [](BatchShape s) { return image_workload(resnet(), s, 3, 224); }},
      {"bert-base", {16, 128}, [](BatchShape s) { return bert_workload("base", s); }},
      {"bert-tiny", {16, 128}, [](BatchShape s) { return bert_workload("tiny", s); }},
      {"gpt2", {4, 256}, [](BatchShape s) { return gpt2_workload("small", s); }},
      {"gpt2-tiny", {4, 256}, [](BatchShape s) { return gpt2_workload("tiny", s); }},
      {"smollm2-lora", {8, 128}, smollm2_lora_workload},
      {"lstm", {32, 100}, lstm_workload},
      {"vit", {13}, [](BatchShape s) { return image_workload(odd_vit(), s, 3, 154); }},
      {"mobilenet", {27}, [](BatchShape s) { return image_workload(odd_mobilenet(), s, 3, 200); }},
  };
}

}  // namespace

void Workload::preload(Device device) {
  if (const Tensor inputs = batch["inputs"]; is_floating(inputs.dtype()))
    batch.set("inputs", inputs.to(device));
}

Workload make_workload(const std::string& name, int64_t batch_size, int64_t sequence_length) {
  const std::vector<NamedWorkload> known = named_workloads();
  const NamedWorkload& workload = recipe::find_named(known, "workload", name);
  if (sequence_length > 0 && workload.defaults.length == 0)
    fail<ValueError>("--sequence-length is only for models of text, and {} takes images.", name);
  return workload.make({batch_size > 0 ? batch_size : workload.defaults.samples,
                        sequence_length > 0 ? sequence_length : workload.defaults.length});
}

std::vector<double> time_steps(const Workload& workload, int64_t steps, TrainerOptions options,
                               int64_t prefetch) {
  const Batch& batch = workload.batch;
  const data::Dataset repeated(batch.size() * steps, [&](const std::vector<int64_t>& indices) {
    return std::ssize(indices) == batch.size() ? batch : batch.slice(0, std::ssize(indices));
  });
  std::vector<double> seconds;
  double previous = 0;
  options.model = workload.model;
  options.train = data::Loader(repeated, {.batch_size = batch.size(), .prefetch = prefetch});
  options.optimizer = workload.optimizer;
  options.callbacks.emplace_back(OnEvent(Event::batch_end, [&](const State& state) {
    const double now = state.timestamp.train_seconds;
    seconds.push_back(now - std::exchange(previous, now));
  }));
  Trainer(std::move(options)).fit();
  return seconds;
}

double median_after_warmup(std::vector<double> seconds) {
  seconds.erase(seconds.begin(), seconds.begin() + kWarmupSteps);
  std::sort(seconds.begin(), seconds.end());
  return (seconds[(seconds.size() - 1) / 2] + seconds[seconds.size() / 2]) / 2;
}

}  // namespace stretto::cli
