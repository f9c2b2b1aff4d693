#include "stretto/nn/layers.h"

#include <array>
#include <cmath>

#include "base/format.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/init.h"
#include "stretto/tensor/factories.h"
#include "tensor/quantized.h"

namespace stretto::nn {
namespace {

Shape positive_sizes(const char* layer, const Shape& sizes) {
  for (const int64_t size : sizes) {
    if (size < 1) fail<ValueError>("{}: sizes must be positive; got {}.", layer, sizes);
  }
  return sizes;
}

int64_t group_inputs(const char* layer, int64_t in_channels, int64_t out_channels, int64_t groups) {
  if (groups < 1 || in_channels % groups != 0 || out_channels % groups != 0) {
    fail<ValueError>("{}: groups must divide both {} input and {} output channels; got {}.", layer,
                     in_channels, out_channels, groups);
  }
  return in_channels / groups;
}

template <class Size>
std::string describe_conv(const char* layer, const WeightedLayer& conv, Size kernel,
                          const ConvOptions<Size>& o) {
  return formatted("{}({}, {}, kernel_size={}, stride={}, padding={}{}{}{})", layer,
                   conv.weight.size(1) * o.groups, conv.weight.size(0), kernel, o.stride, o.padding,
                   o.dilation == 1 ? "" : formatted(", dilation={}", o.dilation),
                   o.groups == 1 ? "" : formatted(", groups={}", o.groups),
                   conv.bias.defined() ? "" : ", bias=false");
}

int64_t width_of(const Tensor& weight) { return stretto::detail::logical_shape(weight)[1]; }

const char* format_note(const Tensor& weight) {
  constexpr std::array kNotes = {"", ", int8", ", int4"};
  return kNotes.at(static_cast<std::size_t>(stretto::detail::quantization_of(weight)));
}

void reset_to_identity(const WeightedLayer& norm) {
  if (norm.weight.defined()) init::ones_(norm.weight);
  if (norm.bias.defined()) init::zeros_(norm.bias);
}

}  // namespace

void WeightedLayer::members(Members& list) {
  list.parameter("weight", weight);
  list.parameter("bias", bias);
}

void WeightedLayer::reset_parameters() {
  const double bound = 1 / std::sqrt(init::fan(weight, init::Fan::in));
  init::uniform_(weight, -bound, bound);
  if (bias.defined()) init::uniform_(bias, -bound, bound);
}

void WeightedLayer::create(const char* layer, const Shape& shape, bool has_bias) {
  // Channels-last is how the convolution kernels read a weight, so no step has to copy it.
  weight = Parameter(empty(positive_sizes(layer, shape), {}, MemoryFormat::channels_last));
  if (has_bias) bias = Parameter(empty({shape[0]}));
  reset_parameters();
}

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options)
    : stddev_(options.stddev) {
  create("Linear", {out_features, in_features}, options.bias);
}

void Linear::reset_parameters() {
  if (!stddev_) return WeightedLayer::reset_parameters();
  init::normal_(weight, 0, *stddev_);
  if (bias.defined()) init::zeros_(bias);
}

std::string Linear::describe() const {
  return formatted("Linear({}, {}{}{})", width_of(weight), weight.size(0),
                   bias.defined() ? "" : ", bias=false", format_note(weight));
}

Conv1d::Conv1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size,
               const ConvLayerOptions<int64_t>& settings)
    : options{settings.stride, settings.padding, settings.dilation, settings.groups} {
  create("Conv1d",
         {out_channels, group_inputs("Conv1d", in_channels, out_channels, options.groups),
          kernel_size},
         settings.bias);
}

std::string Conv1d::describe() const {
  return describe_conv("Conv1d", *this, weight.size(2), options);
}

Conv2d::Conv2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size,
               const ConvLayerOptions<Size2d>& settings)
    : options{settings.stride, settings.padding, settings.dilation, settings.groups} {
  create("Conv2d",
         {out_channels, group_inputs("Conv2d", in_channels, out_channels, options.groups),
          kernel_size.height, kernel_size.width},
         settings.bias);
}

std::string Conv2d::describe() const {
  return describe_conv("Conv2d", *this, Size2d{weight.size(2), weight.size(3)}, options);
}

Conv3d::Conv3d(int64_t in_channels, int64_t out_channels, Size3d kernel_size,
               const ConvLayerOptions<Size3d>& settings)
    : options{settings.stride, settings.padding, settings.dilation, settings.groups} {
  create("Conv3d",
         {out_channels, group_inputs("Conv3d", in_channels, out_channels, options.groups),
          kernel_size.depth, kernel_size.height, kernel_size.width},
         settings.bias);
}

ConvTranspose1d::ConvTranspose1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size,
                                 const ConvTranspose1dOptions& settings, bool has_bias)
    : options(settings) {
  group_inputs("ConvTranspose1d", in_channels, out_channels, options.groups);
  if (has_bias) bias = Parameter(empty(positive_sizes("ConvTranspose1d", {out_channels})));
  create("ConvTranspose1d", {in_channels, out_channels / options.groups, kernel_size}, false);
}

PReLU::PReLU(int64_t num_parameters, double init) : first_slope_(init) {
  create("PReLU", {num_parameters}, false);
}

void PReLU::reset_parameters() { init::constant_(weight, first_slope_); }

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim,
                     const EmbeddingLayerOptions& settings)
    : options(settings) {
  weight = Parameter(empty(positive_sizes("Embedding", {num_embeddings, embedding_dim})));
  if (const int64_t row = options.padding_idx.value_or(0); row < 0 || row >= num_embeddings)
    fail<IndexError>("Embedding: padding_idx {} is not one of the {} rows.", row, num_embeddings);
  reset_parameters();
}

Tensor Embedding::forward(const Tensor& x) {
  const Tensor rows = embedding(x, weight, {options.padding_idx, options.sparse});
  return widens && size_of(rows.dtype()) == 2 ? rows.to(DType::f32) : rows;
}

void Embedding::reset_parameters() {
  init::normal_(weight, 0, options.stddev);
  if (options.padding_idx) init::zeros_(weight.detach()[*options.padding_idx]);
}

std::string Embedding::describe() const {
  return formatted("Embedding({}, {}{}{})", weight.size(0), width_of(weight),
                   options.sparse ? ", sparse=true" : "", format_note(weight));
}

BatchNorm::BatchNorm(int64_t num_features, const BatchNormOptions& settings)
    : options(settings),
      running_mean(zeros(positive_sizes("BatchNorm", {num_features}))),
      running_var(ones({num_features})) {
  if (!options.affine) return;
  weight = Parameter(ones({num_features}));
  bias = Parameter(zeros({num_features}));
}

Tensor BatchNorm::fused_forward(const Tensor& x, const Tensor& residual,
                                Activation activation) const {
  return batch_norm(
      x, {running_mean, running_var, weight, bias, is_training() && !options.frozen,
          options.momentum, options.eps, residual, activation, options.ghost_batch_size});
}

void BatchNorm::members(Members& list) {
  WeightedLayer::members(list);
  list.buffer("running_mean", running_mean);
  list.buffer("running_var", running_var);
}

void BatchNorm::reset_parameters() {
  reset_to_identity(*this);
  running_mean.zero_();
  running_var.fill_(1);
}

std::string BatchNorm::describe() const { return formatted("BatchNorm({})", running_mean.size(0)); }

LayerNorm::LayerNorm(const Dims& shape, const LayerNormOptions& options)
    : normalized_shape(positive_sizes("LayerNorm", shape)), eps(options.eps) {
  if (options.elementwise_affine) weight = Parameter(ones(shape));
  if (options.elementwise_affine && options.bias) bias = Parameter(zeros(shape));
}

void LayerNorm::reset_parameters() { reset_to_identity(*this); }

std::string LayerNorm::describe() const { return formatted("LayerNorm({})", normalized_shape); }

RMSNorm::RMSNorm(const Dims& shape, const RMSNormOptions& settings)
    : normalized_shape(positive_sizes("RMSNorm", shape)), options(settings) {
  if (options.elementwise_affine)
    weight = Parameter(options.zero_centered ? zeros(shape) : ones(shape));
}

Tensor RMSNorm::forward(const Tensor& x) {
  if (!weight.defined() || !options.zero_centered)
    return rms_norm(x, normalized_shape, weight, options.eps);
  // In 16 bits, the sum would lose most of a small weight.
  return rms_norm(x, normalized_shape,
                  1 + (size_of(weight.dtype()) == 2 ? weight.to(DType::f32) : Tensor(weight)),
                  options.eps);
}

void RMSNorm::reset_parameters() {
  if (weight.defined() && options.zero_centered) init::zeros_(weight);
  else reset_to_identity(*this);
}

std::string RMSNorm::describe() const { return formatted("RMSNorm({})", normalized_shape); }

ConvTranspose2d::ConvTranspose2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size,
                                 const ConvTransposeOptions& settings, bool has_bias)
    : options(settings) {
  group_inputs("ConvTranspose2d", in_channels, out_channels, options.groups);
  if (has_bias) bias = Parameter(empty(positive_sizes("ConvTranspose2d", {out_channels})));
  create("ConvTranspose2d",
         {in_channels, out_channels / options.groups, kernel_size.height, kernel_size.width},
         false);
}

std::string ConvTranspose2d::describe() const {
  return formatted("ConvTranspose2d({}, {}, kernel_size={}, stride={})", weight.size(0),
                   weight.size(1) * options.groups, Size2d(weight.size(2), weight.size(3)),
                   options.stride);
}

GroupNorm::GroupNorm(int64_t groups, int64_t num_channels, const GroupNormOptions& options)
    : num_groups(groups), eps(options.eps) {
  group_inputs("GroupNorm", num_channels, num_channels, groups);
  if (options.affine) create("GroupNorm", {num_channels}, true);
}

void GroupNorm::reset_parameters() { reset_to_identity(*this); }

InstanceNorm::InstanceNorm(int64_t num_features, const InstanceNormOptions& options)
    : eps(options.eps) {
  if (options.affine) create("InstanceNorm", {num_features}, true);
}

void InstanceNorm::reset_parameters() { reset_to_identity(*this); }

}  // namespace stretto::nn
