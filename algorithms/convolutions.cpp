#include "stretto/algorithms/convolutions.h"

#include "algorithms/common.h"
#include "stretto/algorithms/procedure.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/stateless.h"

namespace stretto {
namespace {

using algorithms::Procedure;
using algorithms::Surgeon;
using algorithms::Turn;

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

constexpr Procedure<BlurPoolOptions> kBlurpool{"blurpool", Turn::blurring, blur};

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

constexpr Procedure<SqueezeExciteOptions> kSqueezeExcite{"squeeze_excite", Turn::wrapping, excite};

struct StandardizedConv2d final : nn::WeightedLayer {
  ConvOptions<Size2d> options;

  explicit StandardizedConv2d(const nn::Conv2d& conv)
      : WeightedLayer(conv), options(conv.options) {}
  Tensor forward(const Tensor& x) override {
    const Tensor filters = weight.permute({0, 2, 3, 1});  // their order in memory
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

constexpr Procedure<WeightStandardizationOptions> kWeightStandardization{
    "weight_standardization", Turn::swapping, standardize};

void split_norms(Surgeon& surgeon, const GhostBatchNormOptions& o) {
  for (nn::BatchNorm* norm : surgeon.all<nn::BatchNorm>()) {
    norm->options.ghost_batch_size = o.ghost_batch_size;
    ++surgeon.changed;
  }
}

constexpr Procedure<GhostBatchNormOptions> kGhostBatchnorm{"ghost_batchnorm", Turn::swapping,
                                                           split_norms};

}  // namespace

void fields(BlurPoolOptions& o, Fields& list) {
  list.add("replace_convs", o.replace_convs, "those with a stride");
  list.add("replace_maxpools", o.replace_maxpools, "all of them");
  list.add("blur_first", o.blur_first, "if false, the blur follows a convolution of stride 1");
  list.add("min_channels", o.min_channels, "the fewest inputs of a convolution to blur")
      .at_least(0);
}

void fields(SqueezeExciteOptions& o, Fields& list) {
  list.add("latent_channels", o.latent_channels, "the gating net's width; below 1 a share")
      .within(1e-6, 1e15);
  list.add("min_channels", o.min_channels, "on both sides of a convolution").at_least(0);
}

void fields(WeightStandardizationOptions& o, Fields& list) {
  list.add("n_last_layers_ignore", o.n_last_layers_ignore, "convolutions to leave alone")
      .at_least(0);
}

void fields(GhostBatchNormOptions& o, Fields& list) {
  list.add("ghost_batch_size", o.ghost_batch_size, "the most samples in one chunk").at_least(1);
}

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
  return kBlurpool(model, options, optimizer);
}

algorithms::BlurPool::BlurPool(const BlurPoolOptions& options)
    : SurgeryAlgorithm(kBlurpool.algorithm(options)) {}

int64_t functional::apply_squeeze_excite(const nn::Module& model,
                                         const SqueezeExciteOptions& options,
                                         const optim::Optimizer& optimizer) {
  return kSqueezeExcite(model, options, optimizer);
}

algorithms::SqueezeExcite::SqueezeExcite(const SqueezeExciteOptions& options)
    : SurgeryAlgorithm(kSqueezeExcite.algorithm(options)) {}

int64_t functional::apply_weight_standardization(const nn::Module& model,
                                                 const WeightStandardizationOptions& options,
                                                 const optim::Optimizer& optimizer) {
  return kWeightStandardization(model, options, optimizer);
}

algorithms::WeightStandardization::WeightStandardization(
    const WeightStandardizationOptions& options)
    : SurgeryAlgorithm(kWeightStandardization.algorithm(options)) {}

int64_t functional::apply_ghost_batchnorm(const nn::Module& model,
                                          const GhostBatchNormOptions& options,
                                          const optim::Optimizer& optimizer) {
  return kGhostBatchnorm(model, options, optimizer);
}

algorithms::GhostBatchNorm::GhostBatchNorm(const GhostBatchNormOptions& options)
    : SurgeryAlgorithm(kGhostBatchnorm.algorithm(options)) {}

}  // namespace stretto
