// Layers and a model for sound.
#pragma once

#include <optional>

#include "stretto/nn/module.h"
#include "stretto/tensor/safetensors.h"

namespace stretto::nn {

/// The settings of `LogMel`.
struct LogMelOptions {
  int64_t sample_rate = 16000;
  int64_t n_fft = 400;
  int64_t hop_length = 160;
  int64_t n_mels = 40;
  double f_min = 0;
  std::optional<double> f_max;  ///< Half the rate by default.
  double floor = 1e-6;          ///< Added to each power before its logarithm.
};

/// From [..., samples] to [..., n_mels, frames]: the logarithm of torchaudio's MelSpectrogram, with
/// its defaults. Those are Hann's window, centred frames, and triangles on HTK's mel scale.
class LogMel final : public Layer {
 public:
  explicit LogMel(const LogMelOptions& options = {});
  Tensor forward(const Tensor& x) override;
  void members(Members& list) override;

 private:
  LogMelOptions options_;
  Tensor window_;
  Tensor filters_;  // [bins, n_mels]
};

/// The settings of `SpecAugment`.
struct SpecAugmentOptions {
  int64_t masks = 2;                 ///< Of each kind.
  double frequency_fraction = 0.15;  ///< The most of the bands that one mask covers,
  double time_fraction = 0.1;        ///< and of the frames.
};

/// In training, zeroes random stretches of each sample's bands and frames (Park et al., 2019). It
/// takes [batch, bands, frames] with a mean of about zero.
class SpecAugment final : public Layer {
 public:
  explicit SpecAugment(const SpecAugmentOptions& options = {});
  Tensor forward(const Tensor& x) override;

 private:
  SpecAugmentOptions options_;
};

}  // namespace stretto::nn

namespace stretto::models {

/// The settings of `KeywordNet`.
struct KeywordNetOptions {
  int64_t sample_rate = 16000;
  int64_t clip_samples = 16000;  ///< The length that it is trained on, though it takes any.
  int64_t num_classes = 2;
  int64_t width = 32;  ///< The first block's channels. The last has twice as many.
  bool spec_augment = true;
};

/// Keyword spotting after TC-ResNet (Choi et al., 2019), whose convolutions take the mel bands as
/// channels. It maps sound [batch, 1, samples] to logits, however loud that is.
class KeywordNet final : public nn::Layer {
 public:
  nn::Module features;
  nn::Module body;
  nn::Module classifier;

  explicit KeywordNet(const KeywordNetOptions& options);
  Tensor forward(const Tensor& x) override;
  void members(nn::Members& list) override;
  int64_t sample_rate() const { return clip_[0].item<int64_t>(); }   ///< In hertz.
  int64_t clip_samples() const { return clip_[1].item<int64_t>(); }  ///< As trained on.

 private:
  Tensor clip_;  // a buffer, so that those two stay with the weights
};

/// Reads the model.safetensors of an `audio` run, with no recipe, into evaluation mode.
nn::Module load_keyword_net(const std::string& path, Metadata* metadata = nullptr);

}  // namespace stretto::models
