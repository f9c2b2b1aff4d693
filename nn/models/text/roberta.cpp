// RoBERTa (Liu et al., 2019) is BERT's encoder with other heads and no pooler. XLM-RoBERTa (Conneau
// et al., 2020) differs only in its tokenizer.

#include "nn/models/text/bert_heads.h"

namespace stretto::models {
namespace {

struct RobertaConfig : BertConfig {
  RobertaConfig() : BertConfig{.vocab_size = 50265, .pad_token_id = 1} {}
};

nn::Module roberta_encoder(const RobertaConfig& c) {
  Bert encoder(c, /*with_pooler=*/false);
  encoder.first_position = detail::kPositionAfterPadding;
  return encoder;
}

}  // namespace

ModelFamily roberta_family() {
  return {
      .model_type = "roberta",
      .title = "RoBERTa",
      .complete = complete_config<RobertaConfig>,
      .fixed_keys = {{"position_embedding_type", "absolute"},
                     {"is_decoder", "false"},
                     {"add_cross_attention", "false"},
                     {"pad_token_id", "1"}},
      .dropout_keys = {"hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout"},
      .pad_token = "<pad>",
      .heads = detail::roberta_heads("roberta", "Roberta", roberta_encoder),
      .weights = detail::roberta_weights("roberta"),
      .unused_positions = detail::kPositionAfterPadding};
}

ModelFamily xlm_roberta_family() {
  ModelFamily family = roberta_family();
  family.model_type = "xlm-roberta";
  family.title = "XLM-RoBERTa";
  family.heads = detail::roberta_heads("roberta", "XLMRoberta", roberta_encoder);
  return family;
}

}  // namespace stretto::models
