// The ops that layers are made of: PyTorch's torch.nn.functional. Images are [N, C, H, W], in any
// memory format; results are channels-last. Optional tensors are left undefined.
#pragma once

#include <optional>

#include "stretto/tensor/packing.h"
#include "stretto/tensor/tensor.h"

namespace stretto {

Tensor relu(const Tensor& x);  ///< max(x, 0)
/// x, or where that is negative, x times the slope.
Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
/// The exact form, with erf.
Tensor gelu(const Tensor& x);
/// The approximation with tanh.
Tensor gelu_tanh(const Tensor& x);
Tensor silu(const Tensor& x);      ///< x * sigmoid(x)
Tensor softplus(const Tensor& x);  ///< log(1 + exp(x))
/// One of the above by name.
Tensor activate(const Tensor& x, Activation activation);
Tensor hardtanh(const Tensor& x, double low = -1, double high = 1);  ///< `clamp`
Tensor relu6(const Tensor& x);                                       ///< x, limited to 0 and 6.
Tensor hardsigmoid(const Tensor& x);                                 ///< relu6(x + 3) / 6
Tensor hardswish(const Tensor& x);                                   ///< x * hardsigmoid(x)
Tensor elu(const Tensor& x, double alpha = 1);   ///< Below zero, alpha * (exp(x) - 1).
Tensor celu(const Tensor& x, double alpha = 1);  ///< Below zero, alpha * (exp(x / alpha) - 1).
Tensor selu(const Tensor& x);  ///< The scaled `elu` that keeps a mean of 0 and a variance of 1.
Tensor mish(const Tensor& x);  ///< x * tanh(softplus(x))
Tensor logsigmoid(const Tensor& x);  ///< log(sigmoid(x)), computed stably.
/// `leaky_relu` with a trained slope: one, or one for each channel of [N, C, ...].
Tensor prelu(const Tensor& x, const Tensor& weight);
/// The first half of a dimension, times the sigmoid of the second.
Tensor glu(const Tensor& x, int64_t dim = -1);
/// activate(gate) * up. With `silu` it is SwiGLU and with `gelu_tanh` GeGLU (Shazeer, 2020), which
/// take one pass, and keep only their inputs for the backward pass.
Tensor gated_activation(const Tensor& gate, const Tensor& up, Activation activation);

Tensor softmax(const Tensor& x, int64_t dim);  ///< Exponentials that sum to 1 along a dimension.
Tensor log_softmax(const Tensor& x, int64_t dim);  ///< The logarithm of `softmax`, computed stably.
/// The cross-entropy of each row of [N, C] logits with its label, in one pass, as f32 or f64.
Tensor cross_entropy_rows(const Tensor& logits, const Tensor& labels, int64_t ignore_index = -100,
                          double label_smoothing = 0);

/// The sum over the rows of x [N, size] of the cross-entropy of `linear(x, weight, bias)`, without
/// ever holding all the logits. Labels of -100 add nothing. It is computed in f32, or in f64.
Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& bias,
                            const Tensor& labels, double label_smoothing = 0);

/// Zeroes each value with probability `p` and scales up the rest. The mask is keyed by sample.
Tensor dropout(const Tensor& x, double p = 0.5, bool training = true);

/// The same for whole channels of [N, C, ...].
Tensor feature_dropout(const Tensor& x, double p = 0.5, bool training = true);

/// The settings of `embedding`.
struct EmbeddingOptions {
  std::optional<int64_t> padding_idx;  ///< This row gets no gradient.
  bool sparse = false;                 ///< Whether the gradient is rows and indices.
};

/// The rows of `weight` that i32 or i64 `indices` name, as a last dimension after theirs.
Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options = {});

/// activation(x weight^T + bias). An f32 input may have a frozen weight that is 16-bit or
/// quantised.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              Activation activation = Activation::none);

/// How a convolution's window moves.
template <class Size>
struct ConvOptions {
  Size stride = 1;
  Size padding = 0;
  Size dilation = 1;
  int64_t groups = 1;
};

/// x is [N, C, L] and weight [out, C / groups, taps].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions<int64_t>& options = {});
/// weight is [out, C / groups, height, width].
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions<Size2d>& options = {});

/// x is [N, C, D, H, W] and weight [out, C / groups, depth, height, width].
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions<Size3d>& options = {});

/// The settings of `conv_transpose1d`.
struct ConvTranspose1dOptions {
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t output_padding = 0;  ///< Added at the end; less than the stride.
  int64_t groups = 1;
  int64_t dilation = 1;
};

/// The gradient of `conv1d` for its input, as an op. weight is [in, out / groups, taps].
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTranspose1dOptions& options = {});

/// The settings of `conv_transpose2d`.
struct ConvTransposeOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d output_padding = 0;  ///< Added after the last row and column; less than the stride.
  int64_t groups = 1;
  Size2d dilation = 1;
};

/// The gradient of `conv2d` for its input, as an op. weight is [in, out / groups, height, width].
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});

/// How a pixel is found from those near it.
enum class Interpolation : std::uint8_t { nearest, bilinear, bicubic };

/// The settings of `interpolate`.
struct InterpolateOptions {
  Interpolation mode = Interpolation::bilinear;
  bool align_corners = false;  ///< Whether the corner pixels' centres stay, and not their edges.
  bool antialias = false;      ///< Whether shrinking averages all the pixels, as Pillow's does.
};

/// Resizes images. Unlike PyTorch's, it is bilinear by default.
Tensor interpolate(const Tensor& x, Size2d size, const InterpolateOptions& options = {});

/// From [N, C * factor^2, H, W] to [N, C, H * factor, W * factor],
Tensor pixel_shuffle(const Tensor& x, int64_t factor);
Tensor pixel_unshuffle(const Tensor& x, int64_t factor);  ///< and back.

/// How a pool's window moves.
template <class Size>
struct PoolOptions {
  std::optional<Size> stride;  ///< The kernel's size by default.
  Size padding = 0;
  Size dilation = 1;                        ///< Only for a maximum.
  bool ceil_mode = false;                   ///< Whether a last window may reach past the end.
  bool count_include_pad = true;            ///< Only for a mean: whether padding counts, as zeros.
  std::optional<int64_t> divisor_override;  ///< Only for a mean: what the sum is divided by.
};

/// The largest of each window of [N, C, L].
Tensor max_pool1d(const Tensor& x, int64_t kernel_size, const PoolOptions<int64_t>& options = {});
/// The largest of each window of [N, C, H, W].
Tensor max_pool2d(const Tensor& x, Size2d kernel_size, const PoolOptions<Size2d>& options = {});
/// The largest of each window of [N, C, D, H, W].
Tensor max_pool3d(const Tensor& x, Size3d kernel_size, const PoolOptions<Size3d>& options = {});
/// The mean of each window of [N, C, L].
Tensor avg_pool1d(const Tensor& x, int64_t kernel_size, const PoolOptions<int64_t>& options = {});
/// The mean of each window of [N, C, H, W].
Tensor avg_pool2d(const Tensor& x, Size2d kernel_size, const PoolOptions<Size2d>& options = {});
/// The mean of each window of [N, C, D, H, W].
Tensor avg_pool3d(const Tensor& x, Size3d kernel_size, const PoolOptions<Size3d>& options = {});
/// Means over windows that give this length.
Tensor adaptive_avg_pool1d(const Tensor& x, int64_t output_size);
/// Means over windows that give this size.
Tensor adaptive_avg_pool2d(const Tensor& x, Size2d output_size);
Tensor adaptive_avg_pool3d(const Tensor& x, Size3d output_size);  ///< The same for volumes.
/// These three take the largest of the same windows.
Tensor adaptive_max_pool1d(const Tensor& x, int64_t output_size);
Tensor adaptive_max_pool2d(const Tensor& x, Size2d output_size);  ///< For images.
Tensor adaptive_max_pool3d(const Tensor& x, Size3d output_size);  ///< For volumes.

/// What `batch_norm` takes besides its input.
struct BatchNormArguments {
  Tensor running_mean;  ///< Read in evaluation, and moved towards the batch's in training.
  Tensor running_var;
  Tensor weight;
  Tensor bias;
  bool training = true;
  double momentum = 0.1;
  double eps = 1e-5;
  Tensor residual;  ///< Added before the activation, in the same pass.
  Activation activation = Activation::none;
  /// If positive, training normalises equal chunks of at most so many samples apart.
  int64_t ghost_batch_size = 0;
};

/// Normalises each channel of [N, C, ...]: activation(norm(input) * weight + bias + residual).
Tensor batch_norm(const Tensor& input, const BatchNormArguments& arguments = {});

/// Normalises each sample's groups of channels.
Tensor group_norm(const Tensor& x, int64_t num_groups, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);
/// Normalises each channel of each sample, and applies the activation in the same pass.
Tensor instance_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                     double eps = 1e-5, Activation activation = Activation::none);

/// Normalises over the last dimensions, whose sizes must be `normalized_shape`.
Tensor layer_norm(const Tensor& input, const Shape& normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);
/// The same without centring: it divides by the root of the mean square.
Tensor rms_norm(const Tensor& input, const Shape& normalized_shape, const Tensor& weight = {},
                double eps = 1e-6);

/// x over its p-norm along a dimension, or over `eps` where that is smaller.
Tensor normalize(const Tensor& x, double p = 2, int64_t dim = 1, double eps = 1e-12);

/// The cosine of the angle between vectors along a dimension.
Tensor cosine_similarity(const Tensor& a, const Tensor& b, int64_t dim = 1, double eps = 1e-8);

/// What `residual_layer_norm` takes besides its two inputs.
struct ResidualNormArguments {
  Tensor weight;
  Tensor bias;
  double eps = 1e-5;
  double dropout = 0;
};

/// layer_norm(residual + dropout(branch)) over the last dimension, in one pass.
Tensor residual_layer_norm(const Tensor& residual, const Tensor& branch,
                           const ResidualNormArguments& arguments = {});

/// The real tokens of [batch, length, ...] as rows [tokens, ...], and back, with zeros as padding.
Tensor pack(const Tensor& padded, const Packing& packing);
/// Packed tokens as padded rows again.
Tensor unpack(const Tensor& packed, const Packing& packing, int64_t length);

/// Rotary position embeddings (Su et al., 2021) for x [..., heads * size], whose integer
/// `positions` broadcast to [...]. There are size / 2 frequencies. As in transformers, a head's
/// value i pairs with its value i + size / 2, and the pair turns by the angle position *
/// frequencies[i].
Tensor rotary_embedding(const Tensor& x, const Tensor& positions,
                        const std::vector<double>& frequencies);

/// The settings of `attention`.
struct AttentionOptions {
  int64_t heads = 1;
  /// Hides later keys. Where there are more keys than queries, the last query stands at the last
  /// key.
  bool causal = false;
  double dropout = 0;           ///< Of the weights.
  std::optional<double> scale;  ///< 1 / sqrt(a head's size) by default.
  Tensor key_mask;              ///< Optional, [batch, keys]: false for padding.
  /// Optional, one for each head: what a score loses for each position between query and key.
  std::vector<double> alibi_slopes;
  /// For grouped-query attention: the keys and values have only so many heads, and each serves
  /// heads / kv_heads neighbouring heads of the queries.
  std::optional<int64_t> kv_heads;
  /// A query sees only the keys that are fewer than so many places away.
  std::optional<int64_t> sliding_window;
  /// Optional: the packing of the keys and values, if `scope().packing` is only the queries'.
  Packing key_packing;
  /// Optional, and broadcast to [batch, heads, queries, keys]: true where a key may be seen, or
  /// else numbers to add to the scores, which may train. Packed sequences count as padded.
  Tensor attn_mask;
  std::optional<double> soft_cap;  ///< The scores become soft_cap * tanh(scores / soft_cap).
};

/// softmax(scale q k^T) v for each head, without storing the scores. The operands are
/// [batch, length, heads * size], or [tokens, heads * size] under `scope().packing`.
/// A query that may see no key gives zeros. The scores are stored only with `attn_mask`, with
/// `soft_cap`, or if the values have another size than the keys.
Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options = {});
/// The same, with q, k and v side by side in the last dimension.
Tensor self_attention(const Tensor& qkv, const AttentionOptions& options = {});
/// The same for [batch, heads, length, size].
Tensor scaled_dot_product_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                    AttentionOptions options = {});

}  // namespace stretto
