// The op table's rows for sound and series: recurrent layers, Fourier transforms and CTC.
#include <cmath>

#include "tests/kernels/op_rows.h"

namespace stretto::testing {
namespace {

// From x, the two weights, the two biases, h above c, and perhaps the lengths.
Tensor recur(RecurrentCell cell, bool reverse, In x) {
  const bool is_lstm = cell == RecurrentCell::lstm;
  const auto [output, last] = recurrent(cell, x[0],
                                        {x[1],
                                         x[2],
                                         x[3],
                                         x[4],
                                         {x[5][0], is_lstm ? x[5][1] : Tensor()},
                                         x.size() > 6 ? x[6] : Tensor(),
                                         reverse});
  return cat({output, stack({last.h, is_lstm ? last.c : last.h})});
}

// One step; ragged lengths; and more units and samples than one task takes.
InputSets recurrent_inputs(int64_t gates) {
  const auto of = [=](int64_t steps, int64_t batch, int64_t hidden) {
    const double bound = 1 / std::sqrt(hidden);
    return std::vector<Input>{{steps, batch, 3},
                              real({gates * hidden, 3}, -0.5, 0.5),
                              real({gates * hidden, hidden}, -bound, bound),
                              real({gates * hidden}, -0.5, 0.5),
                              real({gates * hidden}, -0.5, 0.5),
                              real({2, batch, hidden}, -1, 1)};
  };
  InputSets sets{of(1, 1, 1), of(6, 7, 19), of(2, gates == 4 ? 50 : 2, 70)};
  sets[1].push_back(integer({7}, 1, 7));
  return sets;
}

}  // namespace

// clang-format off
Rows signal_rows() {
  return {
      {"recur('rnn_tanh', False, *x)", [](In x) { return recur(RecurrentCell::rnn_tanh, false, x); }, recurrent_inputs(1)},
      {"recur('rnn_relu', False, *x)", [](In x) { return recur(RecurrentCell::rnn_relu, false, x); }, recurrent_inputs(1)},
      {"recur('gru', False, *x)", [](In x) { return recur(RecurrentCell::gru, false, x); }, recurrent_inputs(3)},
      {"recur('gru', True, *x)", [](In x) { return recur(RecurrentCell::gru, true, x); }, recurrent_inputs(3)},
      {"recur('lstm', False, *x)", [](In x) { return recur(RecurrentCell::lstm, false, x); }, recurrent_inputs(4)},
      {"recur('lstm', True, *x)", [](In x) { return recur(RecurrentCell::lstm, true, x); }, recurrent_inputs(4)},
      {"torch.view_as_real(torch.fft.rfft(x[0]))", [](In x) { return rfft(x[0]); }, {{{1}}, {{2, 3, 8}}, {{3, 37}}, {{2, 600}}, {{1, 521}}}},
      {"torch.view_as_real(torch.fft.rfft(x[0], 12))", [](In x) { return rfft(x[0], 12); }, {{{2, 7}}, {{19}}}},
      {"torch.fft.irfft(torch.view_as_complex(x[0]))", [](In x) { return irfft(x[0]); }, {{{3, 5, 2}}, {{161, 2}}}},
      {"torch.fft.irfft(torch.view_as_complex(x[0]), 11)", [](In x) { return irfft(x[0], 11); }, {{{2, 4, 2}}, {{9, 2}}}},
      {"torch.view_as_real(torch.stft(x[0], 16, 5, 11, torch.hann_window(11, dtype=x[0].dtype), return_complex=True))", [](In x) { return stft(x[0], 16, {5, hann_window(11, true, options_of(x[0]))}); }, {{{2, 43}}, {{20}}}},
      {"torch.view_as_real(torch.stft(x[0], 12, window=torch.hamming_window(12, False, dtype=x[0].dtype), center=False, normalized=True, return_complex=True))", [](In x) { return stft(x[0], 12, {.window = hamming_window(12, false, options_of(x[0])), .center = false, .normalized = true}); }, {{{2, 43}}}},
      {"F.ctc_loss(x[0].log_softmax(2), *x[1:])", [](In x) { return ctc_loss(log_softmax(x[0], 2), x[1], x[2], x[3]); }, {{{12, 5, 4}, integer({5, 4}, 1, 4), integer({5}, 8, 13), integer({5}, 0, 5)}}},
      {"F.ctc_loss(x[0].log_softmax(2), x[1], x[2], torch.tensor([3, 1, 5]), 2, 'none', True)", [](In x) { return ctc_loss(log_softmax(x[0], 2), x[1], x[2], tensor({3, 1, 5}), {2, Reduction::none, true}); }, {{{6, 3, 3}, integer({9}, 0, 2), integer({3}, 4, 6)}}},
  };
}
// clang-format on

}  // namespace stretto::testing
