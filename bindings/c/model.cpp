#include "bindings/c/model.h"

#include <algorithm>

#include "base/json.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/audio.h"
#include "stretto/nn/audio.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/losses.h"
#include "stretto/nn/stream.h"
#include "stretto/optim/optimizers.h"
#include "tensor/weight_files.h"

using namespace stretto;
using namespace stretto::detail::c_api;

struct stretto_model : OpenModel {
  Scope settings;
  std::optional<nn::SlidingWindow> stream;
  size_t hop = 0;
};

namespace {

template <class Body>
stretto_status with_model(const stretto_model* model, const Body& body) noexcept {
  return guarded([&] {
    const Override settings(scope(), required(model, "model")->settings);
    body();
  });
}

Tensor scores_of(const OpenModel& model, const Tensor& outputs) {
  if (!all(isfinite(outputs)).item<bool>())
    fail<ValueError>("the model's output is not finite. Check its input.");
  return model.class_names.empty() ? outputs
         : model.is_multilabel     ? sigmoid(outputs)
                                   : softmax(outputs, model.class_dim);
}

void hand_over(const Tensor& result, float* scores, size_t size) {
  if (std::cmp_not_equal(result.numel(), size))
    fail<ShapeError>("the scores are {}, which is {} values; `size` is {}.", result.shape(),
                     result.numel(), size);
  from_blob(required(scores, "scores"), result.shape()).copy_(result);
}

void require_sound(const OpenModel& model) {
  if (model.sample_rate == 0) fail<ValueError>("this model was not trained on sound.");
}

Tensor sound_of(const OpenModel& model, const stretto_recording& recording) {
  require_sound(model);
  const Tensor samples = from_blob(const_cast<float*>(required(recording.samples, "samples")),
                                   {static_cast<int64_t>(recording.count)});
  if (recording.count == 0 || !all(isfinite(samples)).item<bool>() ||
      samples.min().item() == samples.max().item())
    fail<ValueError>("a recording is empty or silent, or has a sample that is not a number.");
  return data::resample(samples, recording.sample_rate, model.sample_rate);
}

// Batch norm keeps its statistics, which a few recordings would only spoil.
nn::Module adapted(const OpenModel& model, const std::vector<Tensor>& sounds, const Tensor& labels,
                   int batches) {
  constexpr int64_t kBatchSize = 8;
  nn::Module net = model.module.clone();
  for (const auto& [path, part] : net.named_modules())
    part.layer().set_training(part.as<nn::BatchNorm>() == nullptr);
  const optim::Adam optimizer(net.parameters(), {.lr = 5e-4});
  RandomStream rng(0);
  std::vector<int64_t> waiting;
  for (int batch = 0; batch < batches; ++batch) {
    const Override keyed(scope().random, {.step = batch});
    std::vector<int64_t> chosen;
    std::vector<Tensor> clips;
    for (; std::ssize(chosen) < kBatchSize; waiting.pop_back()) {
      if (waiting.empty()) waiting = rng.permutation(std::ssize(sounds));
      chosen.push_back(waiting.back());
      clips.push_back(data::augmented_clip(sounds[chosen.back()], model.window, rng));
    }
    cross_entropy(net(stack(clips).unsqueeze(1)), labels[tensor(chosen)], {.label_smoothing = 0.1})
        .backward();
    optimizer.set_lr_factor(1 - static_cast<double>(batch) / batches);
    optimizer.step();
    optimizer.zero_grad();
  }
  net.eval();
  return net;
}

}  // namespace

stretto_status stretto::detail::c_api::open_model(const stretto_options* options,
                                                  stretto_model** model,
                                                  const std::function<OpenModel()>& open) noexcept {
  return guarded([&] {
    *required(model, "model") = nullptr;
    const stretto_options given = options_or_defaults(options);
    if (given.checkpoint != nullptr)
      fail<ValueError>("a model is opened by its path, and takes no checkpoint's bytes.");
    const Override host(scope(), scope_of(given));
    *model = new stretto_model{open(), scope()};
  });
}

stretto_status stretto_model_open_keywords(const char* path, const stretto_options* options,
                                           stretto_model** model) {
  return open_model(options, model, [&] {
    Metadata metadata;
    OpenModel opened{models::load_keyword_net(required(path, "path"), &metadata)};
    const auto& net = *opened.module.as<models::KeywordNet>();
    for (const detail::Json& name : detail::try_parse_json(metadata[kClassNamesKey])) {
      if (name.is_string()) opened.class_names.push_back(name.get<std::string>());
    }
    if (std::ssize(opened.class_names) != net.classifier.parameters()[0].size(0))
      fail<FileError>("'{}' doesn't name its classes. Give the model.safetensors of an audio run.",
                      path);
    opened.window = net.clip_samples();
    opened.sample_rate = net.sample_rate();
    return opened;
  });
}

void stretto_model_destroy(stretto_model* model) { delete model; }

size_t stretto_model_classes(const stretto_model* model) {
  return model != nullptr ? model->class_names.size() : 0;
}

const char* stretto_model_class_name(const stretto_model* model, size_t index) {
  return index < stretto_model_classes(model) ? model->class_names[index].c_str() : nullptr;
}

const char* stretto_model_channel_name(const stretto_model* model, size_t index) {
  return model != nullptr && index < model->channels.size() ? model->channels[index].c_str()
                                                            : nullptr;
}

int stretto_model_sample_rate(const stretto_model* model) {
  return model != nullptr ? static_cast<int>(model->sample_rate) : 0;
}

stretto_status stretto_model_predict(const stretto_model* model, const stretto_tensor* batch,
                                     size_t count, float* scores, size_t size) {
  return with_model(model, [&] {
    const auto guard = no_grad();
    if (model->takes_rows)
      fail<ValueError>(
          "this model's inputs are made from a table's cells. Use stretto_model_predict_rows.");
    hand_over(scores_of(*model, model->module(tensors_of(batch, count))), scores, size);
  });
}

stretto_status stretto_model_predict_rows(const stretto_model* model, const char* const* columns,
                                          size_t count, const char* const* cells, size_t rows,
                                          float* scores, size_t size) {
  return with_model(model, [&] {
    if (!model->predict_rows)
      fail<ValueError>("this model was trained on sound, and not on rows or texts.");
    data::Table table{.source = "the rows", .decimal = '.'};
    for (const char* name : std::span(required(columns, "columns"), count))
      table.columns.emplace_back(required(name, "a column"));
    for (size_t row = 0; row < rows; ++row) {
      table.rows.push_back({std::ssize(table.rows) + 1});
      for (const char* cell : std::span(required(cells, "cells") + row * count, count))
        table.rows.back().cells.emplace_back(required(cell, "a cell"));
    }
    hand_over(model->predict_rows(table), scores, size);
  });
}

stretto_status stretto_model_predict_sound(const stretto_model* model,
                                           const stretto_recording* recording, float* scores,
                                           size_t size) {
  return with_model(model, [&] {
    const auto guard = no_grad();
    const Tensor clip =
        data::clip_of(sound_of(*model, *required(recording, "recording")), model->window);
    hand_over(scores_of(*model, model->module(clip.view({1, 1, -1}))), scores, size);
  });
}

stretto_status stretto_model_push(
    stretto_model* model, const float* values, size_t steps, size_t channels, size_t hop,
    void (*on_scores)(void* user, const float* scores, size_t size, int64_t end), void* user) {
  return with_model(model, [&] {
    if (model->window == 0)
      fail<ValueError>("only a model of sound or of whole series takes a stream.");
    required(on_scores, "on_scores");
    if (!model->stream || hop != model->hop)
      model->stream.emplace(model->module, model->window, static_cast<int64_t>(hop));
    model->hop = hop;
    const Tensor chunk = from_blob(const_cast<float*>(required(values, "values")),
                                   {static_cast<int64_t>(steps), static_cast<int64_t>(channels)});
    model->stream->push(chunk.transpose(0, 1), [&](const Tensor& outputs, int64_t end) {
      const std::vector<float> scores = scores_of(*model, outputs.unsqueeze(0)).to_vector<float>();
      on_scores(user, scores.data(), scores.size(), end);
    });
  });
}

stretto_status stretto_model_adapt(stretto_model* model, const stretto_recording* recordings,
                                   size_t count, int batches) {
  return with_model(model, [&] {
    if (count == 0 || batches < 1)
      fail<ValueError>("adapting needs at least one recording and one batch.");
    std::vector<Tensor> sounds;
    std::vector<int64_t> labels;
    for (const stretto_recording& recording :
         std::span(required(recordings, "recordings"), count)) {
      sounds.push_back(sound_of(*model, recording));
      const auto known =
          std::ranges::find(model->class_names, std::string(required(recording.label, "label")));
      if (known == model->class_names.end())
        refuse_unknown("class", recording.label, model->class_names);
      labels.push_back(known - model->class_names.begin());
    }
    model->module.load_state_dict(adapted(*model, sounds, tensor(labels), batches).state_dict());
  });
}

stretto_status stretto_model_save(const stretto_model* model, const char* path) {
  return with_model(model, [&] {
    require_sound(*model);
    Metadata metadata{{kClassNamesKey, detail::dump_json(model->class_names)}};
    detail::request_checksum(metadata);
    save_safetensors(required(path, "path"), model->module.state_dict(), metadata);
  });
}
