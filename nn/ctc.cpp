// The CTC loss by the forward algorithm, in logarithms. The tape supplies the backward one.
//
// A target "ab" is spelt as the states "-a-b-", where - is the blank. At each time a path stays in
// its state, moves to the next, or skips a blank between two labels that differ.
#include <algorithm>
#include <cmath>

#include "autograd/ops/common.h"
#include "nn/reduction.h"

namespace stretto {
namespace {

// It stands for log(0). With an infinity, the gradient of a state that no path reaches would be
// NaN.
constexpr double kLogOfZero = -1e30;

// [batch, 2 * longest + 1], padded with blanks. Labels are few, so they are spelt on the host.
Tensor ctc_states(const Tensor& targets, const std::vector<int64_t>& lengths, int64_t classes,
                  int64_t blank) {
  const std::vector<int64_t> labels = targets.to_vector<int64_t>();
  const int64_t width =
      2 * (lengths.empty() ? 0 : std::max<int64_t>(std::ranges::max(lengths), 0)) + 1;
  const bool is_padded = targets.dim() == 2;
  std::vector<int64_t> states;
  int64_t start = 0;
  for (const int64_t length : lengths) {
    if (length < 0 || length > (is_padded ? targets.size(1) : targets.numel() - start) ||
        width / 2 > targets.numel())
      fail<ShapeError>("ctc_loss: target_lengths don't fit the targets, of shape {}.",
                       targets.shape());
    for (int64_t state = 0; state < width; ++state) {
      const bool is_label = state % 2 == 1 && state / 2 < length;
      states.push_back(is_label ? labels[start + state / 2] : blank);
      if (states.back() < 0 || states.back() >= classes || (is_label && states.back() == blank))
        fail<IndexError>(
            "ctc_loss: the blank, {}, and each label must be different ones of the {} classes; got "
            "{}.",
            blank, classes, states.back());
    }
    start += is_padded ? targets.size(1) : length;
  }
  return tensor(states).view({std::ssize(lengths), width});
}

}  // namespace

Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcOptions& options) {
  constexpr const char* kOp = "ctc_loss";
  detail::require_floating(kOp, log_probs);
  if (log_probs.dim() != 3 ||
      !(targets.dim() == 1 || (targets.dim() == 2 && targets.size(0) == log_probs.size(1))))
    fail<ShapeError>(
        "{}: needs [time, batch, classes], and targets [batch, longest] or in one list; got {} and "
        "{}.",
        kOp, log_probs.shape(), targets.shape());
  const int64_t steps = log_probs.size(0);
  const int64_t batch = log_probs.size(1);
  const Device device = log_probs.device();
  detail::require_shape(kOp, "input_lengths", input_lengths, {batch}, log_probs);
  detail::require_shape(kOp, "target_lengths", target_lengths, {batch}, log_probs);
  const Tensor times = detail::as_indices(kOp, input_lengths, device).unsqueeze(1);
  const Tensor lengths = detail::as_indices(kOp, target_lengths, device);
  if (any((times < 0) | (times > steps)).item<bool>())
    fail<ShapeError>("{}: each of input_lengths must be from 0 to the input's {} times.", kOp,
                     steps);
  const Tensor states = ctc_states(detail::as_indices(kOp, targets, device),
                                   lengths.to_vector<int64_t>(), log_probs.size(2), options.blank)
                            .to(device);
  const Tensor wide = clamp_min(log_probs.to(kernels::compute_type(log_probs.dtype())), kLogOfZero);
  const Tensor emitted = gather(wide, 2, states.expand({steps, -1, -1}));
  const auto from_earlier = [](const Tensor& x, int64_t places, Scalar filler) {
    return pad(x, {places, 0}, PadMode::constant, filler).slice(1, 0, x.size(1));
  };
  const Tensor may_skip = states != from_earlier(states, 2, options.blank);

  // The log-probability of all the paths so far that end in each state.
  const Tensor place = arange(states.size(1), device).expand(states.shape());
  Tensor paths = masked_fill(zeros(states.shape(), options_of(wide)), place > 0, kLogOfZero);
  for (int64_t time = 0; time < steps; ++time) {
    const Tensor arrivals =
        stack({paths, from_earlier(paths, 1, kLogOfZero),
               where(may_skip, from_earlier(paths, 2, kLogOfZero), kLogOfZero)});
    paths = where(times > time, logsumexp(arrivals, 0) + emitted[time], paths);
  }
  const Tensor last = 2 * lengths.unsqueeze(1);
  const Tensor costs =
      -logsumexp(where((place == last) | (place == last - 1), paths, kLogOfZero), 1);
  const Tensor terms =
      masked_fill(costs, costs > -kLogOfZero / 2, options.zero_infinity ? 0 : INFINITY);
  return detail::reduced(
      options.reduction == Reduction::mean ? terms / clamp_min(lengths, 1) : terms,
      options.reduction);
}

}  // namespace stretto
