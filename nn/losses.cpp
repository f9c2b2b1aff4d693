#include "stretto/nn/losses.h"

#include "autograd/ops/common.h"
#include "nn/reduction.h"

namespace stretto {
namespace {

using detail::reduced;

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

Tensor weighted_cross_entropy(const Tensor& logits, Targets targets, const Tensor& given,
                              const CrossEntropyOptions& options) {
  const int64_t classes = logits.size(1);
  if (given.shape() != Shape{classes})
    fail<ShapeError>("cross_entropy: {} classes need as many weights; got {}.", classes,
                     given.shape());
  const DType dtype = kernels::compute_type(logits.dtype());
  const Tensor weights = given.to(logits.device())
                             .to(dtype)
                             .view(detail::with_size(Shape::filled(logits.dim(), 1), 1, classes));
  const bool are_indices = !is_floating(targets.labels.dtype());
  for (Tensor* labels : {&targets.labels, &targets.partner_labels}) {
    if (are_indices && labels->defined())
      *labels = where(*labels == options.ignore_index, kIgnoreIndex, *labels);
  }
  const double smoothing = std::exchange(targets.smoothing, 0);
  const Tensor dense = dense_targets(logits, targets).to(dtype);
  const Tensor terms = -sum(
      lerp(dense, mean(dense, 1, true), smoothing) * weights * log_softmax(logits.to(dtype), 1), 1);
  if (options.reduction != Reduction::mean || !are_indices)
    return reduced(terms, options.reduction);
  return sum(terms) / clamp_min(sum(dense_targets(logits, targets.labels) * weights), 1e-30);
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
  if (const Tensor& weights = options.weight.defined() ? options.weight : targets.class_weights;
      weights.defined()) {
    Targets smoothed = targets;
    smoothed.smoothing = smoothing;
    return weighted_cross_entropy(logits, smoothed, weights, options);
  }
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

Tensor dense_targets(const Tensor& logits, const Targets& targets) {
  if (logits.dim() < 2)
    fail<ShapeError>("dense_targets: the logits must be [batch, classes, ...]; got {}.",
                     logits.shape());
  const int64_t classes = logits.size(1);
  const auto dense = [&](const Tensor& given) {
    if (is_floating(given.dtype())) return matched("dense_targets", logits.detach(), given).second;
    if (given.dim() == 0 || given.unsqueeze(1).shape() != detail::with_size(logits.shape(), 1, 1))
      fail<ShapeError>(
          "dense_targets: the labels must have the shape of the logits {} without the classes; got "
          "{}.",
          logits.shape(), given.shape());
    const Tensor labels = detail::operand_on("dense_targets", logits.device(), given);
    // Row 0 is for the ignored. A label that is no class's falls outside the table, and is refused.
    const Tensor rows =
        where(labels == kIgnoreIndex, 0, where(labels < 0, classes + 1, labels.to(DType::i64) + 1));
    Shape order{0, logits.dim() - 1};
    for (int64_t dim = 1; dim < labels.dim(); ++dim) order.push_back(dim);
    return pad(eye(classes, logits.device()), {0, 0, 1, 0})[rows].permute(order);
  };
  Tensor result = dense(targets.labels);
  if (targets.partner_labels.defined()) {
    Tensor weight = targets.partner_weight;
    while (weight.dim() < result.dim()) weight = weight.unsqueeze(-1);
    result = lerp(result, dense(targets.partner_labels), weight);
  }
  return targets.smoothing == 0 ? result : lerp(result, mean(result, 1, true), targets.smoothing);
}

Tensor dice_loss(const Tensor& logits, const Targets& targets, const DiceOptions& options) {
  detail::require_floating("dice_loss", logits);
  if (logits.dim() < 3)
    fail<ShapeError>("dice_loss: the logits must be [batch, classes, pixels...]; got {}.",
                     logits.shape());
  const DType dtype = kernels::compute_type(logits.dtype());
  const auto as_rows = [&](const Tensor& x) { return x.flatten(2).transpose(1, 2).to(dtype); };
  const Tensor y = as_rows(dense_targets(logits, targets));
  const Tensor p = softmax(as_rows(logits), 2) * sum(y, 2, true);
  const Tensor present = sum(y, 1);
  const Tensor terms =
      1 - (2 * sum(p * y, 1) + options.smoothing) / (sum(p, 1) + present + options.smoothing);
  const Tensor counts = (present > (options.ignore_absent_classes ? 0 : -1)) &
                        (arange(logits.size(1)) >= (options.include_background ? 0 : 1));
  return reduced(sum(terms * counts, 1) / clamp_min(sum(counts, 1), 1), options.reduction);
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

Tensor huber_loss(const Tensor& input, const Tensor& target, Reduction reduction, double delta) {
  if (!(delta > 0)) fail<ValueError>("huber_loss: delta must be positive; got {}.", delta);
  const auto [x, y] = matched("huber_loss", input, target);
  const Tensor distance = abs(x - y);
  return reduced(where(distance < delta, square(distance) / 2, delta * (distance - delta / 2)),
                 reduction);
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, Reduction reduction, double beta) {
  if (!(beta >= 0)) fail<ValueError>("smooth_l1_loss: beta must not be negative; got {}.", beta);
  return beta == 0 ? l1_loss(input, target, reduction)
                   : huber_loss(input, target, reduction, beta) / beta;
}

Tensor kl_div(const Tensor& input, const Tensor& target, Reduction reduction, bool log_target) {
  const auto [x, y] = matched("kl_div", input, target);
  return reduced(log_target ? exp(y) * (y - x) : y * (log(where(y == 0, 1, y)) - x), reduction);
}

Tensor nll_loss(const Tensor& input, const Tensor& labels, const NllOptions& options) {
  detail::require_floating("nll_loss", input);
  if (input.dim() < 2 || labels.dim() == 0 ||
      labels.unsqueeze(1).shape() != detail::with_size(input.shape(), 1, 1))
    fail<ShapeError>(
        "nll_loss: needs [batch, classes, ...], and labels without the classes; got {} and {}.",
        input.shape(), labels.shape());
  detail::require_shape("nll_loss", "weight", options.weight, {input.size(1)}, input);
  const Tensor given = detail::as_indices("nll_loss", labels, input.device());
  const Tensor counts = given != options.ignore_index;
  // A negative label would count from the end, so it is put out of range, and refused.
  const Tensor classes = where(counts, where(given < 0, given - input.size(1), given), 0);
  const DType dtype = kernels::compute_type(input.dtype());
  const Tensor weights =
      (options.weight.defined() ? options.weight.detach()[classes] * counts : counts).to(dtype);
  const Tensor terms =
      where(counts, -gather(input, 1, classes.unsqueeze(1)).squeeze(1).to(dtype) * weights, 0);
  return options.reduction == Reduction::mean ? sum(terms) / clamp_min(sum(weights), 1e-30)
                                              : reduced(terms, options.reduction);
}

}  // namespace stretto
