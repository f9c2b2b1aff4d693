// The block that transformers are stacks of (Vaswani et al., 2017).
#pragma once

#include "stretto/nn/language_model.h"
#include "stretto/nn/layers.h"

namespace stretto::detail {
class NeededTokens;
}

namespace stretto::models {

/// One block's keys and values for the tokens of one text so far.
class KeyValueCache {
 public:
  /// Adds rows [1, tokens, size], and returns all so far. Given a sliding window, which must be the
  /// same each time, it returns only those that the new tokens see, and forgets the others.
  std::pair<Tensor, Tensor> extend(const Tensor& keys, const Tensor& values,
                                   std::optional<int64_t> sliding_window = {});
  int64_t length() const { return length_; }  ///< The tokens so far.

 private:
  Tensor keys_, values_;  // [1, capacity, size]
  int64_t first_ = 0;     // the token in their first row
  int64_t length_ = 0;
};

}  // namespace stretto::models

namespace stretto::nn {

/// A ReLU, GELU or SiLU layer, or an Identity for `Activation::none`.
Module activation_layer(Activation kind);

/// The feed-forward net of a `TransformerBlock`.
struct FeedForwardOptions {
  std::optional<int64_t> width;  ///< Of its hidden layer; four times the block's by default.
  Activation activation = Activation::gelu;
  double dropout = 0;  ///< On its output.
  /// Whether the hidden layer is activation(gate(x)) * intermediate(x), as in SwiGLU.
  bool gated = false;
  std::optional<bool> bias;  ///< Replaces the block's `linear.bias`.
};

/// What the members of a `TransformerBlock` are called in checkpoints. A name may have dots.
struct TransformerBlockNames {
  std::string attention_norm = "attention_norm";
  std::string qkv = "qkv";
  std::string query = "query";
  std::string key = "key";
  std::string value = "value";
  std::string attention = "attention";
  std::string attention_output = "attention_output";
  std::string attention_dropout = "attention_dropout";
  std::string mlp_norm = "mlp_norm";
  std::string intermediate = "intermediate";
  std::string activation = "activation";
  std::string output = "output";
  std::string output_dropout = "output_dropout";
  std::string output_norm = "output_norm";
  std::string gate = "gate";
  std::string query_norm = "query_norm";
  std::string key_norm = "key_norm";
  std::string attention_branch_norm = "attention_branch_norm";
  std::string mlp_branch_norm = "mlp_branch_norm";
};

/// The settings of `TransformerBlock`.
struct TransformerBlockOptions {
  int64_t width = 0;  ///< Of the block's input and output.
  Module norm;        ///< Cloned for each use. A LayerNorm by default.
  /// Pre-norm normalises the input of each branch. Post-norm normalises each residual sum.
  bool norm_first = false;
  bool fused_qkv = false;  ///< Whether one linear layer computes the queries, keys and values.
  AttentionOptions attention;
  double attention_output_dropout = 0;  ///< On the attention branch, before the residual sum.
  FeedForwardOptions mlp;
  LinearOptions linear;  ///< For every linear layer.
  /// Replaces `linear.stddev` in the two layers that write to the residual stream.
  std::optional<double> output_stddev;
  TransformerBlockNames names;
  std::optional<int64_t> head_size;  ///< By default, the heads divide the width.
  std::optional<bool> qkv_bias;      ///< Replaces `linear.bias` for the queries, keys and values.
  Module qk_norm;  ///< Optional: cloned to normalise each head of the queries, and of the keys.
  /// Optional: for `rotary_embedding` of the queries and keys, half as many as a head has values.
  std::vector<double> rope_frequencies;
  /// With `norm_first`: whether each branch's output is normalised too, before the residual sum.
  bool sandwich_norms = false;
};

/// Self-attention and then a feed-forward net, each with a residual connection and a norm. It takes
/// what `attention` takes. To change what it computes, replace its members. All of them but
/// `attention` must treat each token alone.
class TransformerBlock : public Layer {
 public:
  Module attention_norm;
  Module qkv;                ///< Only with `fused_qkv`,
  Module query, key, value;  ///< and these only without.
  Module attention, attention_output, attention_dropout;
  Module mlp_norm;  ///< Only with `norm_first`,
  Module intermediate, activation, output, output_dropout;
  Module output_norm;                             ///< and this only without.
  Module gate;                                    ///< Only with `mlp.gated`.
  Module query_norm, key_norm;                    ///< Only with `qk_norm`.
  Module attention_branch_norm, mlp_branch_norm;  ///< Only with `sandwich_norms`.
  std::vector<double> rope_frequencies;           ///< Empty for no rotary embeddings.

  explicit TransformerBlock(const TransformerBlockOptions& options);
  Tensor forward(const Tensor& x) final { return after_attention(x, attend(x)); }
  /// Only the wanted rows of `forward`. The rest are needed as keys and values alone.
  Tensor forward_at(const Tensor& x, const models::TokenSubset& wanted) const;
  /// `forward` for the next tokens [1, tokens, size] of a text whose past is in the cache.
  Tensor forward_cached(const Tensor& x, models::KeyValueCache& cache) const;
  void members(Members& list) override;
  const TransformerBlockNames& names() const { return names_; }  ///< Its members'.

 private:
  friend class stretto::detail::NeededTokens;
  struct Projections {
    Tensor query, key, value;
  };

  Tensor attention_input(const Tensor& x) const;
  // The positions are needed only for rotary embeddings.
  Projections project(const Tensor& x, const Tensor& positions) const;
  Tensor attend(const Tensor& x, models::KeyValueCache* cache = nullptr) const;
  Tensor feed_forward(const Tensor& x) const;
  Tensor after_attention(const Tensor& x, const Tensor& attended) const;

  bool norm_first_;
  int64_t head_size_;
  TransformerBlockNames names_;
};

}  // namespace stretto::nn
