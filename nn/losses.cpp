#include "stretto/nn/losses.h"

#include "autograd/ops/common.h"

namespace stretto {
namespace {

Tensor reduced(const Tensor& terms, Reduction reduction) {
  if (reduction == Reduction::none) return terms;
  return reduction == Reduction::sum || terms.numel() == 0 ? sum(terms) : mean(terms);
}

// Broadcasting [N, 1] against [N] would give a plausible but wrong loss, so shapes must be equal.
std::pair<Tensor, Tensor> matched(const char* op, const Tensor& input, const Tensor& target) {
  detail::require_floating(op, input);
  detail::require_shape(op, "target", target, input.shape(), input);
  const DType dtype = kernels::compute_type(input.dtype());
  return {input.to(dtype), detail::operand_on(op, input.device(), target).to(dtype)};
}

// One term for each position, which has the logits' shape without the classes.
Tensor cross_entropy_terms(const Tensor& logits, const Tensor& labels, int64_t ignore_index,
                           double smoothing) {
  const int64_t classes = logits.size(1);
  Shape positions = logits.shape();
  positions.erase(1);
  if (is_floating(labels.dtype()) && labels.shape() == logits.shape()) {
    const auto [scores, probabilities] = matched("cross_entropy", logits, labels);
    const Tensor target =
        probabilities * (1 - smoothing) + smoothing / static_cast<double>(classes);
    return -sum(target * log_softmax(scores, 1), 1);
  }
  if (labels.shape() != positions) {
    fail<ShapeError>(
        "cross_entropy: for logits {} give integer labels of shape {}, or probabilities of the "
        "logits' shape; got {} {}.",
        logits.shape(), positions, labels.dtype(), labels.shape());
  }
  if (logits.dim() == 2) return cross_entropy_rows(logits, labels, ignore_index, smoothing);
  const Tensor rows = logits.permute(detail::order_of(MemoryFormat::channels_last, logits.dim()))
                          .reshape({labels.numel(), classes});
  return cross_entropy_rows(rows, labels.flatten(), ignore_index, smoothing).view(positions);
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Targets& targets,
                     const CrossEntropyOptions& options) {
  if (logits.dim() < 2)
    fail<ShapeError>(
        "cross_entropy: the logits must be [batch, classes, ...]; got {}. Use unsqueeze(0) for one "
        "sample.",
        logits.shape());
  for (const double amount : {targets.smoothing, options.label_smoothing}) {
    if (!(amount >= 0 && amount <= 1))
      fail<ValueError>("cross_entropy: smoothing must be from 0 to 1; got {}.", amount);
  }
  const double smoothing = 1 - (1 - targets.smoothing) * (1 - options.label_smoothing);
  Tensor terms = cross_entropy_terms(logits, targets.labels, options.ignore_index, smoothing);
  if (targets.partner_labels.defined()) {
    Tensor weight = targets.partner_weight;
    while (weight.dim() < terms.dim()) weight = weight.unsqueeze(-1);
    terms = lerp(
        terms, cross_entropy_terms(logits, targets.partner_labels, options.ignore_index, smoothing),
        weight);
  }
  if (options.reduction != Reduction::mean || is_floating(targets.labels.dtype()))
    return reduced(terms, options.reduction);
  return sum(terms) / clamp_min(sum(targets.labels != options.ignore_index), 1);
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, Reduction reduction) {
  constexpr const char* kOp = "binary_cross_entropy";
  const auto [p, y] = matched(kOp, input, target);
  // A GPU is not made to wait for this check: there, such an input gives NaN.
  if (!detail::is_gpu(p.device()) && !all((p >= 0) & (p <= 1)).item<bool>())
    fail<ValueError>(
        "{}: the input must hold probabilities from 0 to 1. For logits, use {}_with_logits.", kOp,
        kOp);
  const auto log_odds_parts = [](const Tensor& q) {
    return std::pair(clamp_min(log(q), -100), clamp_min(log1p(-q), -100));
  };
  const auto [log_yes, log_no] = log_odds_parts(p.detach());
  // Its own gradient, since that of the logarithms is not finite at 0 and 1.
  const Tensor terms =
      record(kOp, -lerp(log_no, log_yes, y.detach()), {p, y}, save(p, y),
             [=](const Tensor& dy, Saved saved, Needs needs) {
               const Tensor& q = saved[0];
               Grads grads{dy * (q - saved[1]) / clamp_min(q * (1 - q), 1e-12), Tensor()};
               if (needs[1]) {
                 const auto [yes, no] = log_odds_parts(q);
                 grads[1] = dy * (no - yes);
               }
               return grads;
             });
  return reduced(terms, reduction);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        Reduction reduction) {
  const auto [x, y] = matched("binary_cross_entropy_with_logits", logits, target);
  return reduced(y * softplus(-x) + (1 - y) * softplus(x), reduction);
}

Tensor mse_loss(const Tensor& input, const Tensor& target, Reduction reduction) {
  const auto [x, y] = matched("mse_loss", input, target);
  return reduced(square(x - y), reduction);
}

Tensor l1_loss(const Tensor& input, const Tensor& target, Reduction reduction) {
  const auto [x, y] = matched("l1_loss", input, target);
  return reduced(abs(x - y), reduction);
}

}  // namespace stretto
