// One direction of one recurrent layer. stretto/nn/recurrent.h stacks them.
#pragma once

#include "stretto/tensor/tensor.h"

namespace stretto {

/// What a recurrent layer computes at each step.
enum class RecurrentCell : std::uint8_t { rnn_tanh, rnn_relu, gru, lstm };

/// What a recurrent layer remembers. Undefined tensors stand for zeros.
struct RecurrentState {
  Tensor h;
  Tensor c;  ///< Only an LSTM's.
};

/// The hidden state at each time, and the state after the last.
struct RecurrentResult {
  Tensor output;
  RecurrentState state;
};

/// What `recurrent` takes besides its input. The weights have PyTorch's shapes and order of gates.
struct RecurrentArguments {
  Tensor weight_ih;
  Tensor weight_hh;
  Tensor bias_ih;  ///< These two are optional.
  Tensor bias_hh;
  RecurrentState state;  ///< [batch, hidden]
  /// Optional, [batch]. From its length on, a sample's output is zero, and its state stays.
  Tensor lengths;
  bool reverse = false;  ///< Whether it reads each sample from its end.
};

/// From [time, batch, features] to [time, batch, hidden]. In mixed precision, only the products are
/// cheaper: the state stays in f32.
RecurrentResult recurrent(RecurrentCell cell, const Tensor& x, const RecurrentArguments& arguments);

}  // namespace stretto
