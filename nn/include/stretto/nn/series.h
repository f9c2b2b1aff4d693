// A model for whole series, such as a sensor's.
#pragma once

#include "stretto/nn/module.h"

namespace stretto::models {

/// What reads a `SeriesNet`'s steps.
enum class SeriesBody : std::uint8_t {
  fcn,  ///< A fully convolutional net (Wang et al., 2017).
  gru,  ///< Bidirectional GRUs.
};

/// The settings of `SeriesNet`.
struct SeriesNetOptions {
  SeriesBody body = SeriesBody::fcn;
  int64_t in_channels = 1;
  int64_t num_classes = 2;                        ///< Or the number of values to regress.
  std::vector<int64_t> hidden = {128, 256, 128};  ///< For each layer.
  double dropout = 0;                             ///< Before the head.
};

/// From "inputs" [batch, channels, steps], and optionally their "lengths", to the head's outputs
/// for the mean over the steps. In evaluation, padding changes nothing.
class SeriesNet final : public nn::Layer {
 public:
  Tensor input_mean,
      input_scale;  ///< [channels, 1]: buffers that standardise the inputs. At first, 0 and 1.
  std::vector<nn::Module> layers;
  nn::Module classifier;

  explicit SeriesNet(const SeriesNetOptions& options);
  Tensor forward(const Tensor& x) override { return forward_inputs({{"inputs", x}}); }
  Tensor forward_inputs(const NamedTensors& inputs) override;
  void members(nn::Members& list) override;

 private:
  SeriesBody body_;
  double dropout_;
};

}  // namespace stretto::models
