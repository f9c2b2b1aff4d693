// PyTorch's nn.Transformer and its parts, with their options, weight names and masks, for models
// that are ported. A new stack of one kind is faster from transformer.h's blocks.
//
// Each takes its tensors under the names of PyTorch's arguments. A mask is added to the scores, or
// if it is bool, is true where a key is hidden. Weights start with PyTorch's variance.
#pragma once

#include "stretto/nn/layers.h"
#include "stretto/tensor/factories.h"

namespace stretto::nn {

/// The settings of `MultiheadAttention`.
struct MultiheadAttentionOptions {
  double dropout = 0;
  bool bias = true;
  bool batch_first =
      false;  ///< Whether tensors are [batch, length, size], and not [length, batch, size].
  bool causal = false;  ///< Whether later keys are hidden. It is faster than that `attn_mask`.
};

/// Attention with its projections. It takes "query", "key" and "value", and optionally "attn_mask"
/// and "key_padding_mask"; or one tensor for all three. It gives no weights of attention.
class MultiheadAttention final : public Layer {
 public:
  Parameter in_proj_weight;
  Parameter in_proj_bias;
  Module out_proj;

  MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                     const MultiheadAttentionOptions& options = {});
  Tensor forward(const Tensor& x) override {
    return forward_inputs({{"query", x}, {"key", x}, {"value", x}});
  }
  Tensor forward_inputs(const NamedTensors& inputs) override;
  void members(Members& list) override;
  void reset_parameters() override;

 private:
  int64_t heads_;
  MultiheadAttentionOptions options_;
};

/// The settings of the layers below.
struct TransformerLayerOptions {
  int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  Activation activation = Activation::relu;
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  bool norm_first = false;
  bool bias = true;
  bool causal = false;  ///< For self-attention; in a `Transformer`, only the decoder's.
};

/// The base of the two kinds of layer.
class TransformerLayer : public Layer {
 public:
  Module self_attn, multihead_attn;  ///< The second only in a decoder's,
  Module linear1, linear2;
  Module norm1, norm2, norm3;  ///< and likewise the third.

  Tensor forward(const Tensor& x) final { return forward_inputs({{"inputs", x}}); }
  Tensor forward_inputs(const NamedTensors& inputs) final;
  void members(Members& list) final;

 protected:
  TransformerLayer(int64_t d_model, int64_t nhead, const TransformerLayerOptions& options,
                   bool is_decoder);

 private:
  TransformerLayerOptions options_;
};

/// It takes "src", and optionally "src_mask" (or "mask") and "src_key_padding_mask".
struct TransformerEncoderLayer final : TransformerLayer {
  TransformerEncoderLayer(int64_t d_model, int64_t nhead,
                          const TransformerLayerOptions& options = {})
      : TransformerLayer(d_model, nhead, options, false) {}
};

/// It takes "tgt" and "memory", and optionally "tgt_mask", "memory_mask", "tgt_key_padding_mask"
/// and "memory_key_padding_mask".
struct TransformerDecoderLayer final : TransformerLayer {
  TransformerDecoderLayer(int64_t d_model, int64_t nhead,
                          const TransformerLayerOptions& options = {})
      : TransformerLayer(d_model, nhead, options, true) {}
};

/// Clones of one layer, and then an optional norm. It takes what the layer takes.
class TransformerStack final : public Layer {
 public:
  std::vector<Module> layers;
  Module norm;

  TransformerStack(const Module& layer, int64_t num_layers, Module final_norm = {});
  Tensor forward(const Tensor& x) override { return forward_inputs({{"inputs", x}}); }
  Tensor forward_inputs(const NamedTensors& inputs) override;
  void members(Members& list) override;
};

using TransformerEncoder = TransformerStack;  ///< PyTorch's name.
using TransformerDecoder = TransformerStack;  ///< Likewise.

/// An encoder and a decoder (Vaswani et al., 2017). It takes what their layers take, but for
/// "memory".
class Transformer final : public Layer {
 public:
  Module encoder;
  Module decoder;

  explicit Transformer(int64_t d_model = 512, int64_t nhead = 8, int64_t num_encoder_layers = 6,
                       int64_t num_decoder_layers = 6, const TransformerLayerOptions& options = {});
  Tensor forward(const Tensor& x) override { return forward_inputs({{"src", x}}); }
  Tensor forward_inputs(const NamedTensors& inputs) override;
  void members(Members& list) override;

  /// A mask [length, length] that hides each later position.
  static Tensor generate_square_subsequent_mask(int64_t length, const TensorOptions& options = {});
};

}  // namespace stretto::nn
