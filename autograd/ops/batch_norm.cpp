#include "kernels/batch_norm.h"

#include "autograd/deferred.h"
#include "autograd/ops/images.h"

namespace stretto {
namespace {

using detail::channels_last;
using detail::memory;

// The order in which the op saves its tensors.
enum Slot : std::uint8_t { kX, kMean, kVariance, kWeight, kBias, kResidual };

// What the forward pass, its repeat and the backward pass have in common, tensors aside.
struct Settings {
  int64_t rows;
  double eps;
  Activation activation;

  kernels::BatchNorm describe(Saved t) const {
    return {rows,
            t[kX].size(1),
            memory(t[kX]),
            memory(t[kMean]),
            memory(t[kVariance]),
            memory(t[kWeight]),
            memory(t[kBias]),
            memory(t[kResidual]),
            eps,
            activation};
  }

  Tensor operator()(Saved tensors) const {
    const Tensor& x = tensors[kX];
    Tensor y = empty(x.shape(), options_of(x), detail::kChannelsLast);
    kernels::batch_norm_forward(detail::context("batch_norm", x.device()), describe(tensors),
                                memory(y));
    return y;
  }
};

void check_arguments(const Tensor& x, const BatchNormArguments& a) {
  detail::require_floating("batch_norm", x);
  if (x.dim() < 2)
    fail<ShapeError>("batch_norm: the input must be [batch, channels, ...]; got shape {}.",
                     x.shape());
  for (const Tensor& values : {a.weight, a.bias, a.running_mean, a.running_var}) {
    detail::require_on("batch_norm", x.device(), values);
    if (!values.defined() || values.shape() == Shape{x.size(1)}) continue;
    fail<ShapeError>(
        "batch_norm: the input {} has {} channels, but the layer's values have shape {}. Set "
        "num_features to {}.",
        x.shape(), x.size(1), values.shape(), x.size(1));
  }
  detail::require_shape("batch_norm", "residual", a.residual, x.shape(), x);
  detail::require_same_type("batch_norm", x, "residual", a.residual);
  if (a.running_mean.defined() != a.running_var.defined() ||
      (!a.training && !a.running_mean.defined())) {
    fail<ValueError>(
        "batch_norm: give both running_mean and running_var; only training can do without them.");
  }
  if (!(a.eps >= 0 && a.momentum >= 0 && a.momentum <= 1))
    fail<ValueError>(
        "batch_norm: eps must not be negative, and momentum must be from 0 to 1; got {} and {}.",
        a.eps, a.momentum);
}

void update_running_statistics(const BatchNormArguments& a, const Tensor& mean,
                               const Tensor& variance, int64_t rows) {
  const double unbias = static_cast<double>(rows) / static_cast<double>(rows - 1);
  detail::DeferredUpdates::apply_or_defer(
      [=, running_mean = a.running_mean, running_var = a.running_var, momentum = a.momentum] {
        running_mean.lerp_(mean, momentum);
        running_var.lerp_(variance * unbias, momentum);
      });
}

Grads backward(const Settings& settings, bool training, const Tensor& gradient, Saved saved,
               Needs needs) {
  const Tensor dy = channels_last(gradient);
  const auto like = [](bool needed, const Tensor& model) {
    return needed ? empty(model.shape(), options_of(model), detail::kChannelsLast) : Tensor();
  };
  const bool is_linear =
      settings.activation == Activation::none;  // then the residual's gradient is dy
  const Grads grads{like(needs[0], dy), like(needs[1], saved[kMean]), like(needs[2], saved[kMean]),
                    like(needs[3] && !is_linear, dy)};
  kernels::batch_norm_backward(detail::context("batch_norm", dy.device()), settings.describe(saved),
                               {memory(dy), training, memory(grads[0]), memory(grads[1]),
                                memory(grads[2]), memory(grads[3])});
  return {grads[0], grads[1], grads[2], is_linear ? dy : grads[3]};
}

}  // namespace

Tensor batch_norm(const Tensor& input, const BatchNormArguments& arguments) {
  const BatchNormArguments& a = arguments;
  check_arguments(input, a);
  const Settings settings{detail::with_size(input.shape(), 1, 1).numel(), a.eps, a.activation};
  if (a.training && settings.rows == 1) {
    fail<ShapeError>(
        "batch_norm: training needs more than one value for each channel; got input {}. Use a "
        "larger batch, or drop_last so that no batch has one sample.",
        input.shape());
  }
  const Tensor x = channels_last(input);
  const DType dtype = kernels::compute_type(x.dtype());
  const auto statistic = [&](const Tensor& running) {
    const Tensor values = empty({x.size(1)}, {dtype, x.device()});
    return a.training ? values : values.copy_(running.detach());  // a copy, since training moves it
  };
  std::vector<Tensor> tensors{x,
                              statistic(a.running_mean),
                              statistic(a.running_var),
                              detail::conformed(a.weight, dtype),
                              detail::conformed(a.bias, dtype),
                              channels_last(a.residual)};
  if (a.training) {
    if (settings.rows > 0)
      kernels::channel_moments(detail::context("batch_norm", x.device()), memory(x), settings.rows,
                               x.size(1), memory(tensors[kMean]), memory(tensors[kVariance]));
    else tensors[kMean] = tensors[kVariance].fill_(1);
  }
  const Tensor y = settings(tensors);
  if (a.training && a.running_mean.defined() && settings.rows > 0)
    update_running_statistics(a, tensors[kMean], tensors[kVariance], settings.rows);

  // The output is one cheap pass away from what is saved anyway, so later ops need not keep it.
  // With a residual that would chain back through every block, so there it is kept.
  const Rebuild rebuild = a.residual.defined() ? Rebuild() : settings;
  if (a.activation == Activation::none) tensors[kResidual] = {};
  return record(
      "batch_norm", y, {input, a.weight, a.bias, a.residual}, tensors,
      [settings, training = a.training](const Tensor& dy, Saved saved, Needs needs) {
        return backward(settings, training, dy, saved, needs);
      },
      rebuild);
}

}  // namespace stretto
