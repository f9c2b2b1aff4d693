// ONNX's RNN, GRU and LSTM. The traced step's inputs are x, the two weights, the two biases, the
// lengths, h and c. Its result is the outputs, and then the last state.
#include "stretto/autograd/recurrent.h"

#include "nn/onnx/translate.h"
#include "stretto/autograd/ops.h"

namespace stretto::detail {

OnnxValue translate_recurrent(Translation& t) {
  OnnxGraph& g = t.graph;
  const auto cell = static_cast<RecurrentCell>(t.integer(0));
  const bool is_lstm = cell == RecurrentCell::lstm;
  const bool is_gru = cell == RecurrentCell::gru;
  const int64_t hidden = t.step().shape[2];
  // ONNX orders the gates input, output, forget, cell; or update, reset, new.
  const Tensor gates = is_lstm ? tensor({0, 3, 1, 2}) : is_gru ? tensor({1, 0, 2}) : tensor({0});
  const OnnxValue rows = g.constant((gates.unsqueeze(1) * hidden + arange(hidden)).flatten());
  const auto one_direction = [&](const OnnxValue& value) {
    return value.empty() ? value : t.node("Unsqueeze", {value, g.integers({0})});
  };
  const auto reordered = [&](std::size_t input) {
    return one_direction(t.in(input).empty() ? g.constant(zeros({gates.numel() * hidden}))
                                             : t.node("Gather", {t.in(input), rows}));
  };
  OnnxAttributes attributes{{"hidden_size", hidden},
                            {"direction", std::string(t.integer(1) != 0 ? "reverse" : "forward")}};
  if (is_gru) attributes["linear_before_reset"] = 1;
  if (cell == RecurrentCell::rnn_relu) attributes["activations"] = std::vector<std::string>{"Relu"};
  g.node(is_lstm  ? "LSTM"
         : is_gru ? "GRU"
                  : "RNN",
         {t.in(0), reordered(1), reordered(2),
          t.node("Concat", {reordered(3), reordered(4)}, {{"axis", 1}}), t.in(5, DType::i32),
          one_direction(t.in(6)), one_direction(t.in(7))},
         attributes, is_lstm ? 3 : 2);
  std::vector<OnnxValue> parts = g.last_outputs();
  parts[0] = t.node("Squeeze", {parts[0], g.integers({1})});
  return t.node("Concat", parts, {{"axis", 0}});
}

}  // namespace stretto::detail
