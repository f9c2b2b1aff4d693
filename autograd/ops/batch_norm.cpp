#include "kernels/batch_norm.h"

#include "autograd/deferred.h"
#include "autograd/node.h"
#include "autograd/ops/images.h"
#include "autograd/shared_statistics.h"
#include "kernels/cuda/fused.h"

namespace stretto {
namespace {

using detail::channels_last;

// The order in which the op saves its tensors.
enum SavedIndex : std::uint8_t { kX, kMean, kVariance, kWeight, kBias, kResidual, kReluMask };

kernels::Target shifted(const Tensor& optional, int64_t offset) {
  return optional.defined() ? array_of(optional) + offset : kernels::Target();
}

// The settings that the forward pass, its recomputation and the backward pass share. Each chunk of
// rows has its own statistics; there is one chunk unless ghost batch norm is asked for.
struct Settings {
  int64_t rows;
  int64_t channels;
  double eps;
  Activation activation;
  int64_t chunk_rows = rows;
  int64_t chunks = 1;
  double shared_rows = 0;  // over all the processes, if they share the statistics

  Settings(const Tensor& x, const BatchNormArguments& a)
      : rows(detail::with_size(x.shape(), 1, 1).numel()),
        channels(x.size(1)),
        eps(a.eps),
        activation(a.activation) {
    if (!a.training || a.ghost_batch_size <= 0 || rows == 0) return;
    const int64_t samples = x.size(0);
    chunk_rows = std::max<int64_t>(
        kernels::divide_up(samples, kernels::divide_up(samples, a.ghost_batch_size)) *
            (rows / samples),
        2);
    // A single leftover row joins the chunk before it.
    chunks = std::max<int64_t>(kernels::divide_up(rows - 1, chunk_rows), 1);
  }

  int64_t rows_of(int64_t chunk) const {
    return chunk + 1 < chunks ? chunk_rows : rows - chunk * chunk_rows;
  }
  kernels::Target values(const Tensor& x, int64_t chunk) const {
    return shifted(x, chunk * chunk_rows * channels);
  }
  kernels::Target statistic(const Tensor& x, int64_t chunk) const {
    return shifted(x, chunk * channels);
  }

  kernels::BatchNorm describe(Saved t, int64_t chunk) const {
    return {rows_of(chunk),
            channels,
            values(t[kX], chunk),
            statistic(t[kMean], chunk),
            statistic(t[kVariance], chunk),
            array_of(t[kWeight]),
            array_of(t[kBias]),
            values(t[kResidual], chunk),
            eps,
            activation,
            shifted(t[kReluMask], chunk * chunk_rows * kernels::relu_mask_bytes(channels))
                .as<std::uint8_t>()};
  }

  // Calls `work(context, chunk)`. Given enough chunks, each of a CPU's threads takes whole ones.
  template <class Work>
  void for_each_chunk(Device device, const Work& work) const {
    const KernelCall call("batch_norm", device);
    kernels::Context context = call;
    const auto run = [&](kernels::Range range) {
      for (int64_t chunk = range.begin; chunk < range.end; ++chunk) work(context, chunk);
    };
    if (call.is_gpu() || chunks < 2 * int64_t{call.threads}) return run({0, chunks, 0});
    context.threads = 1;
    kernels::parallel_for(call, chunks, chunk_rows * channels, run);
  }

  Tensor operator()(Saved tensors) const {
    const Tensor& x = tensors[kX];
    Tensor y = empty(x.shape(), options_of(x), detail::kChannelsLast);
    for_each_chunk(x.device(), [&](const kernels::Context& context, int64_t chunk) {
      kernels::batch_norm_forward(context, describe(tensors, chunk), values(y, chunk));
    });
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

[[noreturn]] void refuse_one_value(const Tensor& x) {
  fail<ShapeError>(
      "batch_norm: training needs more than one value for each channel; got input {}. Use a larger "
      "batch, or drop_last so that no batch has one sample.",
      x.shape());
}

// The update itself takes no memory, so it can't fail once the weights have moved.
void update_running_statistics(const BatchNormArguments& a, const Tensor& mean,
                               const Tensor& variance, const Settings& settings) {
  for (int64_t chunk = 0; chunk < settings.chunks; ++chunk) {
    const double rows = settings.shared_rows > 0 ? settings.shared_rows
                                                 : static_cast<double>(settings.rows_of(chunk));
    detail::DeferredUpdates::apply_or_defer(
        [centre = mean[chunk], unbiased = variance[chunk] * (rows / (rows - 1)),
         running_mean = a.running_mean, running_var = a.running_var,
         momentum = a.momentum / static_cast<double>(settings.chunks)] {
          running_mean.lerp_(centre, momentum);
          running_var.lerp_(unbiased, momentum);
        });
  }
}

Tensor summed_over_processes(const std::vector<Tensor>& rows) {
  Tensor sums = stack(rows).to(Device::cpu()).to(DType::f64) * scope().shared_statistics->weight;
  scope().shared_statistics->sum(sums);
  return sums;
}

// Replaces this process's mean and variance by those of all the processes. Returns their total
// rows.
double share_moments(const Tensor& mean, const Tensor& variance, int64_t rows) {
  const Tensor own = mean.to(DType::f64);
  const Tensor sums =
      summed_over_processes({own * rows, (variance + square(own)) * rows, full_like(own, rows)});
  mean.copy_(sums[0] / sums[2]);
  variance.copy_(clamp_min(sums[1] / sums[2] - square(sums[0] / sums[2]), 0));
  return sums[2].flatten()[0].item();
}

// The gradient that reaches x through the shared mean and variance is linear in x, so the forward
// kernel can add it to dx.
Tensor with_shared_terms(Settings settings, Saved saved, const Grads& own) {
  const Tensor& variance = saved[kVariance];
  const Tensor sums =
      summed_over_processes({own[1], own[2]}).to(variance.dtype()).to(variance.device());
  Tensor scale =
      rsqrt(variance + settings.eps) * (-scope().shared_statistics->weight / settings.shared_rows);
  if (saved[kWeight].defined()) scale = scale * saved[kWeight];
  settings.activation = Activation::none;
  return settings(std::vector{saved[kX], saved[kMean], variance, sums[0] * scale, sums[1] * scale,
                              own[0], Tensor()});
}

Grads backward(const Settings& settings, bool training, const Tensor& gradient, Saved saved,
               Needs needs) {
  const bool is_ours = gradient.is_sole_owner();
  const Tensor dy = channels_last(gradient);
  const auto like = [](bool needed, const Tensor& model) {
    return needed ? empty(model.shape(), options_of(model), detail::kChannelsLast) : Tensor();
  };
  const bool is_linear =
      settings.activation == Activation::none;  // then the residual's gradient is dy
  const bool is_shared =
      settings.shared_rows > 0 && needs[0] && scope().shared_statistics != nullptr;
  // Writing over dy, which has just been read, saves a pass over memory.
  const bool overwrites = is_ours && needs[0] && !(needs[3] && is_linear);
  Grads grads{overwrites ? dy : like(needs[0], dy), like(needs[1] || is_shared, saved[kMean]),
              like(needs[2] || is_shared, saved[kMean]), like(needs[3] && !is_linear, dy)};
  settings.for_each_chunk(dy.device(), [&](const kernels::Context& context, int64_t chunk) {
    kernels::batch_norm_backward(
        context, settings.describe(saved, chunk),
        {settings.values(dy, chunk), training && !is_shared, settings.values(grads[0], chunk),
         settings.statistic(grads[1], chunk), settings.statistic(grads[2], chunk),
         settings.values(grads[3], chunk)});
  });
  if (is_shared) grads[0] = with_shared_terms(settings, saved, grads);
  // The tape sums over the chunks.
  const auto of_layer = [&](const Tensor& g) {
    return g.defined() && settings.chunks == 1 ? g[0] : g;
  };
  return {grads[0], of_layer(grads[1]), of_layer(grads[2]), is_linear ? dy : grads[3]};
}

// Whether to save ReLU's mask. One bit for each value is much less to read than the residual.
bool needs_relu_mask(const Tensor& x, const BatchNormArguments& a) {
  const bool has_kernel =
      !detail::is_gpu(x.device()) ||
      (x.dtype() != DType::f64 &&
       kernels::cuda::can_vectorize(
           x.size(1), {array_of(x), array_of(a.residual), array_of(a.weight), array_of(a.bias)}));
  return a.residual.defined() && a.activation == Activation::relu && has_kernel &&
         std::ranges::any_of(std::array{x, a.weight, a.bias, a.residual}, is_tracked);
}

// The output can be recomputed from what is saved in one cheap pass, so later ops need not keep it.
// With a residual, recomputing chains back through the blocks before it, at one more pass for each.
// In 16 bits those are cheap enough. In f32 it is allowed only if the residual itself takes a
// single pass, as after a projection shortcut.
Rebuild rebuild_of(const Settings& settings, const std::vector<Tensor>& tensors) {
  const Tensor& residual = tensors[kResidual];
  if (!residual.defined()) return settings;
  constexpr int kLongestChain = 12;  // the backward pass holds a whole chain's outputs at once
  const int passes = detail::passes_to_rebuild(residual);
  const bool is_cheap =
      passes > 0 && passes <= (size_of(residual.dtype()) == 2 ? kLongestChain : 1);
  if (!tensors[kReluMask].defined() || scope().save_hook != nullptr || !is_cheap) return {};
  // An earlier block's output will be needed again, but a shortcut's won't.
  const bool is_reused = passes > 1;
  return [settings, kept = detail::save_value("batch_norm", residual, is_reused)](Saved saved) {
    std::vector<Tensor> all(saved.begin(), saved.end());
    all[kResidual] = kept.get("batch_norm");
    all[kReluMask] = {};
    return settings(all);
  };
}

}  // namespace

Tensor batch_norm(const Tensor& input, const BatchNormArguments& arguments) {
  const BatchNormArguments& a = arguments;
  if (!a.training)
    STRETTO_TRACE(batch_norm(input, a), "batch_norm",
                  {input, a.weight, a.bias, a.running_mean, a.running_var, a.residual},
                  {a.eps, static_cast<int>(a.activation)});
  check_arguments(input, a);
  Settings settings(input, a);
  const bool is_shared = a.training && a.ghost_batch_size == 0 && settings.rows > 0 &&
                         scope().shared_statistics != nullptr;
  if (a.training && !is_shared && settings.rows == 1) refuse_one_value(input);
  const Tensor x = channels_last(input);
  const DType dtype = kernels::compute_type(x.dtype());
  const auto statistic = [&](const Tensor& running) {
    const Tensor values = empty({settings.chunks, x.size(1)}, {dtype, x.device()});
    return a.training ? values : values.copy_(running.detach());  // a copy, since training moves it
  };
  std::vector<Tensor> tensors{
      x,
      statistic(a.running_mean),
      statistic(a.running_var),
      detail::conformed(a.weight, dtype),
      detail::conformed(a.bias, dtype),
      channels_last(a.residual),
      needs_relu_mask(input, a)
          ? empty({settings.rows, kernels::relu_mask_bytes(x.size(1))}, {DType::u8, x.device()})
          : Tensor()};
  if (a.training && settings.rows == 0) tensors[kMean] = tensors[kVariance].fill_(1);
  if (a.training && settings.rows > 0) {
    settings.for_each_chunk(x.device(), [&](const kernels::Context& context, int64_t chunk) {
      kernels::channel_moments(context, settings.values(x, chunk), settings.rows_of(chunk),
                               x.size(1), settings.statistic(tensors[kMean], chunk),
                               settings.statistic(tensors[kVariance], chunk));
    });
  }
  if (is_shared)
    settings.shared_rows = share_moments(tensors[kMean], tensors[kVariance], settings.rows);
  if (settings.shared_rows == 1) refuse_one_value(input);
  const Tensor y = settings(tensors);
  if (a.training && a.running_mean.defined() && settings.rows > 0)
    update_running_statistics(a, tensors[kMean], tensors[kVariance], settings);

  const Rebuild rebuild = rebuild_of(settings, tensors);
  if (a.activation == Activation::none || tensors[kReluMask].defined()) tensors[kResidual] = {};
  Tensor result = record(
      "batch_norm", y, {input, a.weight, a.bias, a.residual}, tensors,
      [settings, training = a.training](const Tensor& dy, Saved saved, Needs needs) {
        return backward(settings, training, dy, saved, needs);
      },
      rebuild);
  if (rebuild && a.residual.defined())
    result.impl().node->rebuild_passes += detail::passes_to_rebuild(a.residual);
  return result;
}

}  // namespace stretto
