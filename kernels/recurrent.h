// The steps of a recurrent layer, with f32 arrays. autograd/ops/recurrent.cpp has the composed twin
// that defines the result, and that runs in f64.
#pragma once

#include "stretto/kernels/context.h"

namespace stretto::kernels {

enum class Cell : std::uint8_t { tanh, relu, gru, lstm };

// In PyTorch's order: reset, update and new; or input, forget, cell and output.
constexpr int64_t gate_count(Cell cell) {
  return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1;
}

// A state is [batch][hidden], and gates are [batch][gate_count * hidden], for each time.
struct Recurrence {
  Cell cell;
  int64_t steps;
  int64_t batch;
  int64_t hidden;
  bool reverse;            // whether it starts from the last time
  const int64_t* lengths;  // optional; from its length on, a sample's state stays as it is
  const float* weight;     // [gate_count * hidden][hidden]
  const float* first_h;
  const float* first_c;  // an LSTM's
  float* h;
  float* gates;  // the inputs' part of them, which the forward pass replaces with their activations
  float* cells;  // an LSTM's, or the state's part of a GRU's new gate

  constexpr int64_t time_of(int64_t step) const { return reverse ? steps - 1 - step : step; }
};

// Only a GRU has a bias of its own, and may lack it.
void recurrent_forward(const Context& context, const Recurrence& r, const float* bias);

struct RecurrentGradients {
  const float* dh;     // for each time
  float* d_projected;  // of the inputs' part of the gates, in whose place it may be,
  float* d_recurrent;  // and of the state's part, which differs only in a GRU
  float* d_first_h;    // starts as zeros
  float* d_first_c;    // an LSTM's; starts as the gradient of its last cells
};

void recurrent_backward(const Context& context, const Recurrence& r, const RecurrentGradients& d);

}  // namespace stretto::kernels
