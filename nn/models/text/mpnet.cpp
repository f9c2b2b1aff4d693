// MPNet (Song et al., 2020): RoBERTa's shape, with a trained bias on each attention score that
// depends on the distance from query to key, as in T5.

#include <cmath>

#include "autograd/ops/sequences.h"
#include "nn/models/text/bert_heads.h"

namespace stretto::models {
namespace {

constexpr int64_t kBuckets = 32;
constexpr int64_t kLongestDistance = 128;  // any longer one shares its bucket

struct MpnetConfig : BertConfig {
  MpnetConfig() : BertConfig{.vocab_size = 30527, .pad_token_id = 1} {}
};

void fields(MpnetConfig& c, Fields& list) {
  fields(static_cast<BertConfig&>(c), list);
  std::erase_if(list.all, [](const Field& field) {
    return field.name == "type_vocab_size" || field.name == "classifier_dropout";
  });
}

// For each distance from the longest backwards to the longest forwards. Half of the buckets are for
// each direction. Of those, half are exact, and the rest grow by a factor of the root of 2.
Tensor distance_buckets() {
  constexpr int64_t kExact = kBuckets / 4;
  std::vector<int64_t> buckets;
  for (int64_t ahead = -kLongestDistance; ahead <= kLongestDistance; ++ahead) {
    int64_t bucket = std::min(std::abs(ahead), kExact);
    for (int64_t square = 2 * kExact * kExact; square <= ahead * ahead; square *= 2) ++bucket;
    buckets.push_back(std::min(bucket, 2 * kExact - 1) + (ahead > 0 ? 2 * kExact : 0));
  }
  return tensor(buckets);
}

// The table is the encoder's, which lends it to every block.
struct RelativeAttention final : nn::Layer {
  AttentionOptions options;
  nn::Module table;

  explicit RelativeAttention(AttentionOptions settings) : options(std::move(settings)) {}

  Tensor forward(const Tensor& x) override {
    const std::vector<Tensor> parts = chunk(x, 3, -1);
    return forward_inputs({{"query", parts[0]}, {"key", parts[1]}, {"value", parts[2]}});
  }

  Tensor forward_inputs(const NamedTensors& inputs) override {
    const Tensor places = arange(stretto::detail::sequences_of(scope().packing).longest());
    const Tensor ahead = clamp(places - places.unsqueeze(1), -kLongestDistance, kLongestDistance);
    AttentionOptions now = options;
    now.attn_mask = table(distance_buckets()[ahead + kLongestDistance]).permute({2, 0, 1});
    if (!is_training()) now.dropout = 0;
    return attention(inputs.at("query"), inputs.at("key"), inputs.at("value"), now);
  }
};

struct Mpnet final : Encoder {
  nn::Module relative_bias;

  void members(nn::Members& list) override {
    Encoder::members(list);
    list.child("encoder.relative_attention_bias", relative_bias);
  }

  // A clone, or surgery, gives the encoder another table.
  void prepare_layers() const override {
    for (const nn::Module& layer : layers) {
      for (const auto& [path, part] : layer.named_modules()) {
        if (auto* attention = part.as<RelativeAttention>()) attention->table = relative_bias;
      }
    }
  }
};

nn::Module mpnet_block(const MpnetConfig& c) {
  const AttentionOptions attention{.heads = c.num_attention_heads,
                                   .dropout = c.attention_probs_dropout_prob};
  nn::TransformerBlock block({
      .width = c.hidden_size,
      .norm = nn::LayerNorm(c.hidden_size, {.eps = c.layer_norm_eps}),
      .attention = attention,
      .attention_output_dropout = c.hidden_dropout_prob,
      .mlp = {c.intermediate_size, c.hidden_act, c.hidden_dropout_prob},
      .linear = {.stddev = c.initializer_range},
      .names = {.attention_norm = "attention.LayerNorm",
                .query = "attention.attn.q",
                .key = "attention.attn.k",
                .value = "attention.attn.v",
                .attention = "attention.attn.attention",
                .attention_output = "attention.attn.o",
                .intermediate = "intermediate.dense",
                .output = "output.dense",
                .output_norm = "output.LayerNorm"},
  });
  block.attention = RelativeAttention(attention);
  return block;
}

nn::Module mpnet_encoder(const MpnetConfig& c) {
  const nn::EmbeddingLayerOptions padded{.padding_idx = 1, .stddev = c.initializer_range};
  Mpnet encoder;
  encoder.word_embeddings = nn::Embedding(c.vocab_size, c.hidden_size, padded);
  encoder.position_embeddings = nn::Embedding(c.max_position_embeddings, c.hidden_size, padded);
  encoder.first_position = detail::kPositionAfterPadding;
  encoder.norm = nn::LayerNorm(c.hidden_size, {.eps = c.layer_norm_eps});
  encoder.dropout = nn::Dropout(c.hidden_dropout_prob);
  encoder.relative_bias =
      nn::Embedding(kBuckets, c.num_attention_heads, {.stddev = c.initializer_range});
  for (int64_t i = 0; i < c.num_hidden_layers; ++i) encoder.layers.push_back(mpnet_block(c));
  return encoder;
}

}  // namespace

ModelFamily mpnet_family() {
  return {.model_type = "mpnet",
          .title = "MPNet",
          .complete = complete_config<MpnetConfig>,
          .fixed_keys = {{"relative_attention_num_buckets", "32"}},
          .dropout_keys = {"hidden_dropout_prob", "attention_probs_dropout_prob"},
          .pad_token = "<pad>",
          .heads = detail::roberta_heads("mpnet", "MPNet", mpnet_encoder),
          .weights = detail::roberta_weights("mpnet"),
          .unused_positions = detail::kPositionAfterPadding};
}

}  // namespace stretto::models
