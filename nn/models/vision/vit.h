// The Vision Transformer (Dosovitskiy et al., 2021), which DINOv2 is too.
#pragma once

#include "stretto/nn/family.h"
#include "stretto/nn/transformer.h"

namespace stretto::models::detail {

// The keys that both configs have.
struct VitSizes {
  int64_t hidden_size = 768;
  int64_t num_hidden_layers = 12;
  int64_t num_attention_heads = 12;
  int64_t image_size = 224;
  int64_t patch_size = 16;
  int64_t num_channels = 3;
  Activation hidden_act = Activation::gelu;
  double hidden_dropout_prob = 0;
  double attention_probs_dropout_prob = 0;
  double layer_norm_eps = 1e-12;
  double initializer_range = 0.02;
  bool qkv_bias = true;
};

void fields(VitSizes& c, Fields& list);

// A pre-norm block, with ViT's names.
nn::TransformerBlockOptions vit_block_options(const VitSizes& c, int64_t mlp_width);

// It takes images of any size, and resizes its table of positions to fit. Without a classifier it
// gives hidden states [batch, 1 + patches, width].
class VisionTransformer final : public nn::Layer, public FamilyModel {
 public:
  std::vector<nn::Module> layers;
  Tensor mask_token;  // only pretraining uses it, but transformers' files must have it
  nn::Module classifier;
  std::string prefix;              // of all but the classifier, in checkpoints
  bool also_sees_patches = false;  // whether the classifier gets their mean beside the class token

  explicit VisionTransformer(const VitSizes& c);
  Tensor forward(const Tensor& x) override;
  void members(nn::Members& list) override;
  void reset_parameters() override;

 private:
  Tensor positions_for(int64_t rows, int64_t columns) const;

  VitSizes sizes_;
  Parameter class_token_, positions_;
  nn::Module projection_, dropout_, norm_;
};

}  // namespace stretto::models::detail
