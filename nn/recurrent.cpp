#include "stretto/nn/recurrent.h"

#include <cmath>

#include "base/format.h"
#include "kernels/recurrent.h"
#include "stretto/autograd/nn_ops.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/init.h"

namespace stretto::nn {

Recurrent::Recurrent(RecurrentCell cell, int64_t input_size, int64_t hidden_size,
                     const RecurrentOptions& options)
    : cell_(cell), options_(options) {
  if (input_size < 1 || hidden_size < 1 || options.num_layers < 1)
    fail<ValueError>(
        "a recurrent layer's sizes and num_layers must be positive; got {}, {} and {}.", input_size,
        hidden_size, options.num_layers);
  if (options.dropout != 0 && options.num_layers == 1)
    notify(
        "A recurrent layer's dropout goes between its layers, so with one layer it does nothing.");
  const int64_t directions = options.bidirectional ? 2 : 1;
  const int64_t gates = kernels::gate_count(static_cast<kernels::Cell>(cell)) * hidden_size;
  const auto bias = [&] { return options.bias ? Parameter(empty({gates})) : Parameter(); };
  for (int64_t i = 0; i < options.num_layers * directions; ++i)
    weights.push_back(
        {Parameter(empty({gates, i < directions ? input_size : directions * hidden_size})),
         Parameter(empty({gates, hidden_size})), bias(), bias()});
  reset_parameters();
}

Tensor Recurrent::forward_inputs(const NamedTensors& inputs) {
  const auto optional = [&](const char* name) {
    return inputs.contains(name) ? inputs.at(name) : Tensor();
  };
  return run(input_named(inputs, "inputs"), {optional("h"), optional("c")}, optional("lengths"))
      .output;
}

RecurrentResult Recurrent::run(const Tensor& x, const RecurrentState& state,
                               const Tensor& lengths) const {
  const auto site = keyed();
  if (x.dim() != 3)
    fail<ShapeError>("{}: the input must be {}; got shape {}.", describe(),
                     options_.batch_first ? "[batch, time, features]" : "[time, batch, features]",
                     x.shape());
  for (const Tensor& given : {state.h, state.c}) {
    if (given.defined() && (given.dim() != 3 || given.size(0) != std::ssize(weights)))
      fail<ShapeError>("{}: the state must be [{}, batch, hidden]; got {}.", describe(),
                       weights.size(), given.shape());
  }
  Tensor y = options_.batch_first ? x.transpose(0, 1) : x;
  std::vector<Tensor> last_h, last_c;
  for (int64_t layer = 0; layer < options_.num_layers; ++layer) {
    if (layer > 0 && is_training() &&
        options_.dropout != 0)  // masks are keyed by the first dimension
      y = dropout(y.transpose(0, 1), options_.dropout).transpose(0, 1);
    std::vector<Tensor> outputs;
    for (int direction = 0; direction < (options_.bidirectional ? 2 : 1); ++direction) {
      const int64_t i = std::ssize(last_h);
      const auto own = [&](const Tensor& all) { return all.defined() ? all[i] : all; };
      const Weights& w = weights[i];
      const RecurrentResult result = recurrent(cell_, y,
                                               {w.weight_ih,
                                                w.weight_hh,
                                                w.bias_ih,
                                                w.bias_hh,
                                                {own(state.h), own(state.c)},
                                                lengths,
                                                direction == 1});
      outputs.push_back(result.output);
      last_h.push_back(result.state.h);
      last_c.push_back(result.state.c);
    }
    y = options_.bidirectional ? cat(outputs, 2) : outputs[0];
  }
  return {options_.batch_first ? y.transpose(0, 1) : y,
          {stack(last_h), last_c[0].defined() ? stack(last_c) : Tensor()}};
}

void Recurrent::members(Members& list) {
  const std::size_t directions = options_.bidirectional ? 2 : 1;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const std::string ending =
        formatted("_l{}{}", i / directions, i % directions == 1 ? "_reverse" : "");
    list.parameter("weight_ih" + ending, weights[i].weight_ih);
    list.parameter("weight_hh" + ending, weights[i].weight_hh);
    list.parameter("bias_ih" + ending, weights[i].bias_ih);
    list.parameter("bias_hh" + ending, weights[i].bias_hh);
  }
}

void Recurrent::reset_parameters() {
  const double bound = 1 / std::sqrt(weights[0].weight_hh.size(1));
  for (const Weights& w : weights) {
    for (const Parameter& parameter : {w.weight_ih, w.weight_hh, w.bias_ih, w.bias_hh}) {
      if (parameter.defined()) init::uniform_(parameter, -bound, bound);
    }
  }
}

std::string Recurrent::describe() const {
  return formatted("{}({}, {}, num_layers={}{})", Layer::describe(), weights[0].weight_ih.size(1),
                   weights[0].weight_hh.size(1), options_.num_layers,
                   options_.bidirectional ? ", bidirectional=true" : "");
}

}  // namespace stretto::nn
