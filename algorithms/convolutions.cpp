#include "stretto/algorithms/convolutions.h"

#include "algorithms/procedure.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/stateless.h"

namespace stretto {
namespace {

using detail::Procedure;
using detail::Surgeon;
using detail::Turn;

struct Blur final : nn::Layer {
  Size2d stride;
  explicit Blur(Size2d step) : stride(step) {}
  Tensor forward(const Tensor& x) override { return functional::blur_2d(x, stride); }
};

void blur(Surgeon& surgeon, const BlurPoolOptions& o) {
  surgeon.replace_each<nn::Conv2d>([&](nn::Conv2d& conv, const nn::Module& module) -> nn::Module {
    if (!o.replace_convs || conv.options.stride == Size2d(1) ||
        conv.weight.size(1) < o.min_channels)
      return {};
    if (o.blur_first) return nn::Sequential{Blur(1), module};
    return nn::Sequential{module, Blur(std::exchange(conv.options.stride, 1))};
  });
  surgeon.replace_each<nn::MaxPool2d>(
      [&](const nn::MaxPool2d& pool, const nn::Module& /*module*/) -> nn::Module {
        if (!o.replace_maxpools) return {};
        return nn::Sequential{
            nn::MaxPool2d(pool.kernel_size, {.stride = 1, .padding = pool.options.padding}),
            Blur(pool.options.stride.value_or(pool.kernel_size))};
      });
}

Procedure<BlurPoolOptions> blurpool() {
  using O = BlurPoolOptions;
  return {"blurpool",
          Turn::blurring,
          blur,
          {{"replace_convs", &O::replace_convs},
           {"replace_maxpools", &O::replace_maxpools},
           {"blur_first", &O::blur_first},
           {"min_channels", &O::min_channels}}};
}

struct Excite final : nn::Layer {
  nn::Module gate;

  Excite(int64_t channels, int64_t latent)
      : gate(nn::Sequential{nn::AdaptiveAvgPool2d(1), nn::Flatten(),
                            nn::Linear(channels, latent, {.bias = false}), nn::ReLU(),
                            nn::Linear(latent, channels, {.bias = false}), nn::Sigmoid()}) {}
  Tensor forward(const Tensor& x) override {
    return x * gate(x).view({x.size(0), x.size(1), 1, 1});
  }
  void members(nn::Members& list) override { list.child("gate", gate); }
};

void excite(Surgeon& surgeon, const SqueezeExciteOptions& o) {
  surgeon.replace_each<nn::Conv2d>([&](const nn::Conv2d& conv,
                                       const nn::Module& module) -> nn::Module {
    const int64_t channels = conv.weight.size(0);
    if (std::min(channels, conv.weight.size(1) * conv.options.groups) < o.min_channels) return {};
    const double latent =
        o.latent_channels * static_cast<double>(o.latent_channels < 1 ? channels : 1);
    return nn::Sequential{
        module, detail::like(conv.weight,
                             Excite(channels, std::max<int64_t>(static_cast<int64_t>(latent), 1)))};
  });
}

Procedure<SqueezeExciteOptions> squeeze_excite() {
  using O = SqueezeExciteOptions;
  return {"squeeze_excite",
          Turn::wrapping,
          excite,
          {{"latent_channels", &O::latent_channels, 1e-6}, {"min_channels", &O::min_channels}}};
}

struct StandardizedConv2d final : nn::WeightedLayer {
  ConvOptions<Size2d> options;

  explicit StandardizedConv2d(const nn::Conv2d& conv)
      : WeightedLayer(conv), options(conv.options) {}
  Tensor forward(const Tensor& x) override {
    const Tensor filters = weight.permute({0, 2, 3, 1});  // as they lie in memory
    return conv2d(
        x, layer_norm(filters, filters.shape().slice(1, 4), {}, {}, 1e-10).permute({0, 3, 1, 2}),
        bias, options);
  }
};

void standardize(Surgeon& surgeon, const WeightStandardizationOptions& o) {
  for (const nn::BatchNorm* norm : surgeon.all<nn::BatchNorm>()) {
    if (norm->options.frozen)
      fail<ValueError>(
          "weight_standardization rescales what the batch norms see, so their statistics can't "
          "stay frozen. Set freeze_batch_norm to false.");
  }
  int64_t left = std::ssize(surgeon.all<nn::Conv2d>()) - o.n_last_layers_ignore;
  surgeon.replace_each<nn::Conv2d>([&](const nn::Conv2d& conv, const nn::Module& /*module*/) {
    return left-- > 0 ? nn::Module(StandardizedConv2d(conv)) : nn::Module();
  });
}

Procedure<WeightStandardizationOptions> weight_standardization() {
  return {"weight_standardization",
          Turn::swapping,
          standardize,
          {{"n_last_layers_ignore", &WeightStandardizationOptions::n_last_layers_ignore}}};
}

void split_norms(Surgeon& surgeon, const GhostBatchNormOptions& o) {
  for (nn::BatchNorm* norm : surgeon.all<nn::BatchNorm>()) {
    norm->options.ghost_batch_size = o.ghost_batch_size;
    ++surgeon.changed;
  }
}

Procedure<GhostBatchNormOptions> ghost_batchnorm() {
  return {"ghost_batchnorm",
          Turn::swapping,
          split_norms,
          {{"ghost_batch_size", &GhostBatchNormOptions::ghost_batch_size, 1}}};
}

}  // namespace

Tensor functional::blur_2d(const Tensor& x, Size2d stride) {
  if (x.dim() != 4)
    fail<ShapeError>("blur_2d takes images [batch, channels, height, width]; got {}.", x.shape());
  const Tensor filter = tensor({1, 2, 1, 2, 4, 2, 1, 2, 1}, options_of(x)) / 16;
  return conv2d(x, filter.view({1, 1, 3, 3}).expand({x.size(1), 1, 3, 3}), {},
                {.stride = stride, .padding = 1, .groups = x.size(1)});
}

void functional::apply_channels_last(const nn::Module& model) {
  for (const Parameter& parameter : model.parameters()) {
    if (parameter.dim() == 4 && !parameter.is_contiguous(MemoryFormat::channels_last))
      parameter.set_data(parameter.detach().contiguous(MemoryFormat::channels_last));
  }
}

int64_t functional::apply_blurpool(const nn::Module& model, const BlurPoolOptions& options,
                                   const optim::Optimizer& optimizer) {
  return blurpool()(model, options, optimizer);
}

algorithms::BlurPool::BlurPool(const BlurPoolOptions& options)
    : SurgeryAlgorithm(blurpool().algorithm(options)) {}

int64_t functional::apply_squeeze_excite(const nn::Module& model,
                                         const SqueezeExciteOptions& options,
                                         const optim::Optimizer& optimizer) {
  return squeeze_excite()(model, options, optimizer);
}

algorithms::SqueezeExcite::SqueezeExcite(const SqueezeExciteOptions& options)
    : SurgeryAlgorithm(squeeze_excite().algorithm(options)) {}

int64_t functional::apply_weight_standardization(const nn::Module& model,
                                                 const WeightStandardizationOptions& options,
                                                 const optim::Optimizer& optimizer) {
  return weight_standardization()(model, options, optimizer);
}

algorithms::WeightStandardization::WeightStandardization(
    const WeightStandardizationOptions& options)
    : SurgeryAlgorithm(weight_standardization().algorithm(options)) {}

int64_t functional::apply_ghost_batchnorm(const nn::Module& model,
                                          const GhostBatchNormOptions& options,
                                          const optim::Optimizer& optimizer) {
  return ghost_batchnorm()(model, options, optimizer);
}

algorithms::GhostBatchNorm::GhostBatchNorm(const GhostBatchNormOptions& options)
    : SurgeryAlgorithm(ghost_batchnorm().algorithm(options)) {}

}  // namespace stretto
