// Recurrent layers, with PyTorch's options and weight names.
#pragma once

#include "stretto/autograd/recurrent.h"
#include "stretto/nn/module.h"

namespace stretto::nn {

/// The settings of `RNN`, `GRU` and `LSTM`.
struct RecurrentOptions {
  int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;  ///< Whether inputs and outputs are [batch, time, ...].
  double dropout = 0;        ///< Between the layers.
  bool bidirectional = false;
};

/// The base of the three. A call gives the last layer's outputs, [time, batch, directions *
/// hidden]. By name it takes "inputs", and optionally "lengths", "h" and "c".
class Recurrent : public Layer {
 public:
  /// One direction of one layer.
  struct Weights {
    Parameter weight_ih, weight_hh, bias_ih, bias_hh;
  };
  std::vector<Weights> weights;  ///< By layer, and within each the forward direction first.

  Tensor forward(const Tensor& x) final { return run(x).output; }
  Tensor forward_inputs(const NamedTensors& inputs) final;
  /// The same with the state, [layers * directions, batch, hidden]. Pass it on, to go through a
  /// long series a chunk at a time. `lengths` does what PyTorch's packed sequences do.
  RecurrentResult run(const Tensor& x, const RecurrentState& state = {},
                      const Tensor& lengths = {}) const;
  void members(Members& list) override;
  void reset_parameters() final;
  std::string describe() const final;

 protected:
  Recurrent(RecurrentCell cell, int64_t input_size, int64_t hidden_size,
            const RecurrentOptions& options);

 private:
  RecurrentCell cell_;
  RecurrentOptions options_;
};

/// What a plain recurrent layer applies to its sums.
enum class Nonlinearity : std::uint8_t { tanh, relu };

/// Elman's plain recurrent layer.
struct RNN final : Recurrent {
  RNN(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {},
      Nonlinearity nonlinearity = Nonlinearity::tanh)
      : Recurrent(
            nonlinearity == Nonlinearity::tanh ? RecurrentCell::rnn_tanh : RecurrentCell::rnn_relu,
            input_size, hidden_size, options) {}
};

/// Gated recurrent units (Cho et al., 2014).
struct GRU final : Recurrent {
  GRU(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {})
      : Recurrent(RecurrentCell::gru, input_size, hidden_size, options) {}
};

/// Long short-term memory (Hochreiter and Schmidhuber, 1997).
struct LSTM final : Recurrent {
  LSTM(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {})
      : Recurrent(RecurrentCell::lstm, input_size, hidden_size, options) {}
};

}  // namespace stretto::nn
