// Layers without parameters: each calls the op of the same name.
#pragma once

#include "stretto/autograd/nn_ops.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/module.h"

namespace stretto::nn {

/// The base of the activations that a container can fuse into the layer before them.
class FusableActivation : public Layer {
 public:
  Activation kind;
  Tensor forward(const Tensor& x) final { return activate(x, kind); }

 protected:
  explicit FusableActivation(Activation activation) : kind(activation) {}
};

/// max(x, 0)
struct ReLU final : FusableActivation {
  ReLU() : FusableActivation(Activation::relu) {}
};

/// The settings of `GELU`.
struct GELUOptions {
  bool approximate = false;  ///< Whether to use the tanh form.
};

/// x times the normal distribution function of x.
struct GELU final : FusableActivation {
  GELU(GELUOptions options = {})
      : FusableActivation(options.approximate ? Activation::gelu_tanh : Activation::gelu) {}
};

/// x * sigmoid(x)
struct SiLU final : FusableActivation {
  SiLU() : FusableActivation(Activation::silu) {}
};

/// Scales negative values down.
struct LeakyReLU final : Layer {
  double negative_slope;
  explicit LeakyReLU(double slope = 0.01) : negative_slope(slope) {}
  Tensor forward(const Tensor& x) override { return leaky_relu(x, negative_slope); }
};

/// The hyperbolic tangent.
struct Tanh final : Layer {
  Tensor forward(const Tensor& x) override { return tanh(x); }
};

/// 1 / (1 + exp(-x))
struct Sigmoid final : Layer {
  Tensor forward(const Tensor& x) override { return sigmoid(x); }
};

/// Exponentials that sum to 1 along a dimension.
struct Softmax final : Layer {
  int64_t dim;
  explicit Softmax(int64_t along) : dim(along) {}
  Tensor forward(const Tensor& x) override { return softmax(x, dim); }
};

/// The base of the layers that call a function with no settings.
template <Tensor (*kFunction)(const Tensor&)>
struct Elementwise : Layer {
  Tensor forward(const Tensor& x) override { return kFunction(x); }
};

struct ReLU6 final : Elementwise<relu6> {};              ///< `relu6`
struct Hardsigmoid final : Elementwise<hardsigmoid> {};  ///< `hardsigmoid`
struct Hardswish final : Elementwise<hardswish> {};      ///< `hardswish`
struct SELU final : Elementwise<selu> {};                ///< `selu`
struct Mish final : Elementwise<mish> {};                ///< `mish`
struct Softplus final : Elementwise<softplus> {};        ///< `softplus`
struct LogSigmoid final : Elementwise<logsigmoid> {};    ///< `logsigmoid`

/// The base of those that call one with a single setting.
template <class Value, Tensor (*kFunction)(const Tensor&, Value)>
struct WithSetting : Layer {
  Value setting;
  explicit WithSetting(Value value) : setting(value) {}
  Tensor forward(const Tensor& x) override { return kFunction(x, setting); }
};

/// `elu`
struct ELU final : WithSetting<double, elu> {
  explicit ELU(double alpha = 1) : WithSetting(alpha) {}
};
/// `celu`
struct CELU final : WithSetting<double, celu> {
  explicit CELU(double alpha = 1) : WithSetting(alpha) {}
};
/// `glu`
struct GLU final : WithSetting<int64_t, glu> {
  explicit GLU(int64_t dim = -1) : WithSetting(dim) {}
};
/// `log_softmax`
struct LogSoftmax final : WithSetting<int64_t, log_softmax> {
  using WithSetting::WithSetting;
};
/// `pixel_shuffle`
struct PixelShuffle final : WithSetting<int64_t, pixel_shuffle> {
  using WithSetting::WithSetting;
};
/// `pixel_unshuffle`
struct PixelUnshuffle final : WithSetting<int64_t, pixel_unshuffle> {
  using WithSetting::WithSetting;
};
/// `adaptive_avg_pool3d`
struct AdaptiveAvgPool3d final : WithSetting<Size3d, adaptive_avg_pool3d> {
  using WithSetting::WithSetting;
};
/// `adaptive_max_pool1d`
struct AdaptiveMaxPool1d final : WithSetting<int64_t, adaptive_max_pool1d> {
  using WithSetting::WithSetting;
};
/// `adaptive_max_pool2d`
struct AdaptiveMaxPool2d final : WithSetting<Size2d, adaptive_max_pool2d> {
  using WithSetting::WithSetting;
};
/// `adaptive_max_pool3d`
struct AdaptiveMaxPool3d final : WithSetting<Size3d, adaptive_max_pool3d> {
  using WithSetting::WithSetting;
};

/// x / (1 + |x|). It has no function, since docs/extending.md has users write that one.
struct Softsign final : Layer {
  Tensor forward(const Tensor& x) override { return x / (1 + abs(x)); }
};

/// Limits values on both sides.
struct Hardtanh final : Layer {
  double min_val;
  double max_val;
  explicit Hardtanh(double low = -1, double high = 1) : min_val(low), max_val(high) {}
  Tensor forward(const Tensor& x) override { return hardtanh(x, min_val, max_val); }
};

/// Returns its input.
struct Identity final : Layer {
  Tensor forward(const Tensor& x) override { return x; }
};

/// Merges every dimension after the batch's, by default.
struct Flatten final : Layer {
  int64_t start_dim;
  int64_t end_dim;
  explicit Flatten(int64_t start = 1, int64_t end = -1) : start_dim(start), end_dim(end) {}
  Tensor forward(const Tensor& x) override { return x.flatten(start_dim, end_dim); }
};

/// Does nothing in evaluation.
struct Dropout final : Layer {
  double p;
  explicit Dropout(double probability = 0.5) : p(probability) {}
  Tensor forward(const Tensor& x) override { return dropout(x, p, is_training()); }
};

/// Dropout of whole channels of [N, C, ...].
struct FeatureDropout final : Layer {
  double p;
  explicit FeatureDropout(double probability = 0.5) : p(probability) {}
  Tensor forward(const Tensor& x) override { return feature_dropout(x, p, is_training()); }
};

using Dropout1d = FeatureDropout;  ///< PyTorch's name.
using Dropout2d = FeatureDropout;  ///< Likewise.
using Dropout3d = FeatureDropout;  ///< Likewise.

/// Dropout of whole samples, for the end of a residual branch.
struct DropPath final : Layer {
  double p;
  explicit DropPath(double probability) : p(probability) {}
  Tensor forward(const Tensor& x) override {
    if (!is_training() || p == 0) return x;
    Shape shape = Shape::filled(x.dim(), 1);
    shape[0] = x.size(0);
    return x * dropout(ones(shape, options_of(x)), p);
  }
};

/// Multiplies both sides of an image by a whole number.
struct Upsample final : Layer {
  int64_t scale_factor;
  InterpolateOptions options;
  explicit Upsample(int64_t factor, const InterpolateOptions& settings = {})
      : scale_factor(factor), options(settings) {}
  Tensor forward(const Tensor& x) override {
    return interpolate(x, {x.size(-2) * scale_factor, x.size(-1) * scale_factor}, options);
  }
};

/// Attention without its projections. It takes q, k and v side by side in one tensor, or under the
/// names "query", "key" and "value". It drops nothing in evaluation.
struct Attention final : Layer {
  AttentionOptions options;
  explicit Attention(AttentionOptions settings) : options(std::move(settings)) {}
  Tensor forward(const Tensor& x) override { return self_attention(x, for_mode()); }
  Tensor forward_inputs(const NamedTensors& inputs) override {
    return attention(input_named(inputs, "query"), input_named(inputs, "key"),
                     input_named(inputs, "value"), for_mode());
  }

 private:
  AttentionOptions for_mode() const {
    AttentionOptions now = options;
    if (!is_training()) now.dropout = 0;
    return now;
  }
};

/// Any function of a tensor that has no parameters.
struct Lambda final : Layer {
  std::function<Tensor(const Tensor&)> function;
  explicit Lambda(std::function<Tensor(const Tensor&)> body) : function(std::move(body)) {}
  Tensor forward(const Tensor& x) override { return function(x); }
};

/// The base of the pooling layers with a sliding window.
template <class Size, Tensor (*kPool)(const Tensor&, Size, const PoolOptions<Size>&)>
struct Pool : Layer {
  Size kernel_size;
  PoolOptions<Size> options;
  explicit Pool(Size kernel, const PoolOptions<Size>& settings = {})
      : kernel_size(kernel), options(settings) {}
  Tensor forward(const Tensor& x) override { return kPool(x, kernel_size, options); }
};

/// The largest of each window of [N, C, L].
struct MaxPool1d final : Pool<int64_t, max_pool1d> {
  using Pool::Pool;
};
/// The largest of each window of [N, C, H, W].
struct MaxPool2d final : Pool<Size2d, max_pool2d> {
  using Pool::Pool;
};
/// The largest of each window of [N, C, D, H, W].
struct MaxPool3d final : Pool<Size3d, max_pool3d> {
  using Pool::Pool;
};
/// The mean of each window of [N, C, D, H, W].
struct AvgPool3d final : Pool<Size3d, avg_pool3d> {
  using Pool::Pool;
};
/// The mean of each window of [N, C, L].
struct AvgPool1d final : Pool<int64_t, avg_pool1d> {
  using Pool::Pool;
};
/// The mean of each window of [N, C, H, W].
struct AvgPool2d final : Pool<Size2d, avg_pool2d> {
  using Pool::Pool;
};

/// Means over windows that give a fixed length.
struct AdaptiveAvgPool1d final : Layer {
  int64_t output_size;
  explicit AdaptiveAvgPool1d(int64_t size) : output_size(size) {}
  Tensor forward(const Tensor& x) override { return adaptive_avg_pool1d(x, output_size); }
};

/// Means over windows that give a fixed size.
struct AdaptiveAvgPool2d final : Layer {
  Size2d output_size;
  explicit AdaptiveAvgPool2d(Size2d size) : output_size(size) {}
  Tensor forward(const Tensor& x) override { return adaptive_avg_pool2d(x, output_size); }
};

}  // namespace stretto::nn
