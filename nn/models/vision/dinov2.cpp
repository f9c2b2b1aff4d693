// DINOv2 (Oquab et al., 2023): a ViT with a trained scale on each branch, whose classifier also
// sees the mean of the patches.

#include "nn/models/vision/vit.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/init.h"
#include "stretto/nn/stateless.h"

namespace stretto::models {
namespace {

struct Dinov2Config : detail::VitSizes {
  int64_t mlp_ratio = 4;
  double layerscale_value = 1;
  double drop_path_rate = 0;
  bool use_mask_token = true;

  Dinov2Config() : VitSizes{.patch_size = 14, .layer_norm_eps = 1e-6} {}
};

void fields(Dinov2Config& c, Fields& list) {
  detail::fields(c, list);
  list.add("mlp_ratio", c.mlp_ratio).within(1, 64);
  list.add("layerscale_value", c.layerscale_value);
  list.add("drop_path_rate", c.drop_path_rate).at_least(0).below(1);
  list.add("use_mask_token", c.use_mask_token);
}

struct LayerScale final : nn::Layer {
  Parameter scale;
  double initial;

  LayerScale(int64_t width, double value) : scale(full({width}, value)), initial(value) {}
  Tensor forward(const Tensor& x) override { return x * scale; }
  void members(nn::Members& list) override { list.parameter("lambda1", scale); }
  void reset_parameters() override { nn::init::constant_(scale, initial); }
};

nn::Module dinov2_block(const Dinov2Config& c) {
  nn::TransformerBlockOptions options = vit_block_options(c, c.mlp_ratio * c.hidden_size);
  options.mlp.dropout = 0;
  options.names.attention_norm = "norm1";
  options.names.mlp_norm = "norm2";
  options.names.intermediate = "mlp.fc1";
  options.names.output = "mlp.fc2";
  options.names.attention_branch_norm = "layer_scale1";
  options.names.mlp_branch_norm = "layer_scale2";
  nn::TransformerBlock block(options);
  block.attention_branch_norm = LayerScale(c.hidden_size, c.layerscale_value);
  block.mlp_branch_norm = LayerScale(c.hidden_size, c.layerscale_value);
  if (c.drop_path_rate == 0) return block;
  block.attention_dropout = nn::Sequential{block.attention_dropout, nn::DropPath(c.drop_path_rate)};
  block.output_dropout = nn::DropPath(c.drop_path_rate);
  return block;
}

nn::Module build_dinov2(const Dinov2Config& c, const HeadOptions& head) {
  detail::VisionTransformer model(c);
  if (c.use_mask_token) model.mask_token = zeros({1, c.hidden_size});
  for (int64_t i = 0; i < c.num_hidden_layers; ++i) model.layers.push_back(dinov2_block(c));
  if (head.num_labels == 0) return model;
  model.prefix = "dinov2.";
  model.also_sees_patches = true;
  // Its features are large, so a head with the usual deviation would start out sure and wrong.
  model.classifier =
      nn::Linear(2 * c.hidden_size, head.num_labels, {.stddev = c.initializer_range / 20});
  return model;
}

}  // namespace

ModelFamily dinov2_family() {
  return {.model_type = "dinov2",
          .title = "DINOv2",
          .complete = complete_config<Dinov2Config>,
          .fixed_keys = {{"use_swiglu_ffn", "false"}},
          .dropout_keys = {"hidden_dropout_prob", "attention_probs_dropout_prob"},
          .heads = {{HeadKind::none, "Dinov2Model", builder<Dinov2Config>(build_dinov2)},
                    {HeadKind::image_classification, "Dinov2ForImageClassification",
                     builder<Dinov2Config>(build_dinov2)}},
          .weights = {.prefixes = {"dinov2."}}};
}

}  // namespace stretto::models
