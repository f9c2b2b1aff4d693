#include "base/format.h"
#include "stretto/nn/audio.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/stateless.h"

namespace stretto::models {
namespace {

constexpr int64_t kMelBands = 40;

nn::Module temporal_conv(int64_t inputs, int64_t outputs, int64_t taps, int64_t stride) {
  return nn::Conv1d(inputs, outputs, taps, {.stride = stride, .padding = taps / 2, .bias = false});
}

// Each halves the frames, so the last sees over a second of sound.
nn::Module temporal_block(int64_t inputs, int64_t outputs) {
  constexpr int64_t kTaps = 7;
  return nn::Residual(
      nn::Sequential{temporal_conv(inputs, outputs, kTaps, 2), nn::BatchNorm(outputs), nn::ReLU(),
                     temporal_conv(outputs, outputs, kTaps, 1), nn::BatchNorm(outputs)},
      {.skip = nn::Sequential{temporal_conv(inputs, outputs, 1, 2), nn::BatchNorm(outputs)},
       .activation = nn::ReLU()});
}

}  // namespace

KeywordNet::KeywordNet(const KeywordNetOptions& options)
    : clip_(tensor({options.sample_rate, options.clip_samples})) {
  const int64_t rate = options.sample_rate;
  if (rate < 4000 || rate > 48000 || options.clip_samples < rate / 10 ||
      options.clip_samples > 60 * rate)
    fail<ValueError>(
        "KeywordNet: the rate must be from 4 to 48 kHz, and a clip from 0.1 to 60 s; got {} Hz and "
        "{} samples.",
        rate, options.clip_samples);
  // Frames of 32 ms, every 10 ms. The floor lies above the noise of 8-bit sound, so depth doesn't
  // matter.
  const int64_t frame = rate * 32 / 1000;
  features = nn::Sequential{nn::LogMel({.sample_rate = rate,
                                        .n_fft = frame,
                                        .hop_length = rate / 100,
                                        .n_mels = kMelBands,
                                        .f_min = 50,
                                        .f_max = 0.46 * static_cast<double>(rate),
                                        .floor = 4e-5 * static_cast<double>(frame)}),
                            nn::BatchNorm(kMelBands),
                            nn::SpecAugment({.masks = options.spec_augment ? 2 : 0})};
  const int64_t width = options.width;
  body = nn::Sequential{temporal_conv(kMelBands, width, 3, 1), temporal_block(width, width),
                        temporal_block(width, width * 3 / 2),
                        temporal_block(width * 3 / 2, 2 * width)};
  classifier = nn::Linear(2 * width, options.num_classes);
}

Tensor KeywordNet::forward(const Tensor& x) {
  constexpr double kQuietestPeak = 1e-3;  // below it lies only noise, which should stay quiet
  if (x.dim() != 3 || x.size(1) != 1)
    fail<ShapeError>("KeywordNet: the input must be [batch, 1, samples]; got {}.", x.shape());
  const Tensor centred = (x - mean(x, 2, true)).squeeze(1);
  const Tensor sound = centred / clamp_min(amax(abs(centred), 1, true), kQuietestPeak);
  return classifier(mean(body(features(sound)), 2));
}

void KeywordNet::members(nn::Members& list) {
  list.child("features", features);
  list.child("body", body);
  list.child("classifier", classifier);
  list.buffer("clip", clip_);
}

nn::Module load_keyword_net(const std::string& path, Metadata* metadata) {
  const NamedTensors state = load_safetensors(path, metadata);
  const auto has = [&](const char* name, int64_t rank) {
    return state.contains(name) && state.at(name).dim() == rank;
  };
  // The check of the widest layer keeps a small file from asking for a huge model.
  if (!has("clip", 1) || state.at("clip").numel() != 2 || !has("classifier.weight", 2) ||
      !has("body.3.body.3.weight", 3) ||
      state.at("body.3.body.3.weight").shape() !=
          Shape{state.at("classifier.weight").size(1), state.at("classifier.weight").size(1), 7})
    fail<FileError>(
        "'{}' doesn't hold a keyword model. Give the model.safetensors of an audio run.", path);
  const Shape head = state.at("classifier.weight").shape();
  const Override skip(scope().skips_initialisers, true);
  nn::Module net = KeywordNet({state.at("clip")[0].item<int64_t>(),
                               state.at("clip")[1].item<int64_t>(), head[0], head[1] / 2});
  net.load_state_dict(state);
  net.eval();
  return net;
}

}  // namespace stretto::models
