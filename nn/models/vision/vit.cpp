#include "nn/models/vision/vit.h"

#include "base/format.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/init.h"
#include "stretto/nn/stateless.h"

namespace stretto::models {
namespace detail {

void fields(VitSizes& c, Fields& list) {
  for (const auto& [key, size] : {std::pair("hidden_size", &c.hidden_size),
                                  {"num_attention_heads", &c.num_attention_heads},
                                  {"image_size", &c.image_size},
                                  {"patch_size", &c.patch_size},
                                  {"num_channels", &c.num_channels}})
    list.add(key, *size).within(1, kMaxConfigSize);
  list.add("num_hidden_layers", c.num_hidden_layers).within(1, kMaxConfigLayers);
  add_activation(list, "hidden_act", c.hidden_act);
  list.add("hidden_dropout_prob", c.hidden_dropout_prob).within(0, 1);
  list.add("attention_probs_dropout_prob", c.attention_probs_dropout_prob).within(0, 1);
  list.add("layer_norm_eps", c.layer_norm_eps).within(0, 1);
  list.add("initializer_range", c.initializer_range).at_least(0);
  list.add("qkv_bias", c.qkv_bias);
}

nn::TransformerBlockOptions vit_block_options(const VitSizes& c, int64_t mlp_width) {
  return {.width = c.hidden_size,
          .norm = nn::LayerNorm(c.hidden_size, {.eps = c.layer_norm_eps}),
          .norm_first = true,
          .attention = {.heads = c.num_attention_heads, .dropout = c.attention_probs_dropout_prob},
          .attention_output_dropout = c.hidden_dropout_prob,
          .mlp = {mlp_width, c.hidden_act, c.hidden_dropout_prob},
          .linear = {.stddev = c.initializer_range},
          .names = {.attention_norm = "layernorm_before",
                    .query = "attention.attention.query",
                    .key = "attention.attention.key",
                    .value = "attention.attention.value",
                    .attention = "attention.attention.attention",
                    .attention_output = "attention.output.dense",
                    .mlp_norm = "layernorm_after",
                    .intermediate = "intermediate.dense",
                    .output = "output.dense"},
          .qkv_bias = c.qkv_bias};
}

VisionTransformer::VisionTransformer(const VitSizes& c)
    : sizes_(c),
      class_token_(empty({1, 1, c.hidden_size})),
      positions_(empty(
          {1, 1 + (c.image_size / c.patch_size) * (c.image_size / c.patch_size), c.hidden_size})),
      projection_(
          nn::Conv2d(c.num_channels, c.hidden_size, c.patch_size, {.stride = c.patch_size})),
      dropout_(nn::Dropout(c.hidden_dropout_prob)),
      norm_(nn::LayerNorm(c.hidden_size, {.eps = c.layer_norm_eps})) {
  if (c.patch_size > c.image_size)
    fail<ValueError>("patch_size must be at most the image_size {}; got {}.", c.image_size,
                     c.patch_size);
  if (!scope().skips_initialisers) reset_parameters();
}

Tensor VisionTransformer::positions_for(int64_t rows, int64_t columns) const {
  const int64_t side = sizes_.image_size / sizes_.patch_size;
  if (rows == side && columns == side) return positions_;
  const Tensor grid = positions_.slice(1, 1).reshape({1, side, side, -1}).permute({0, 3, 1, 2});
  const Tensor resized = interpolate(grid, {rows, columns}, {.mode = Interpolation::bicubic});
  return cat({positions_.narrow(1, 0, 1), resized.permute({0, 2, 3, 1}).flatten(1, 2)}, 1);
}

Tensor VisionTransformer::forward(const Tensor& x) {
  const Tensor patches = projection_(x);
  const Tensor tokens = cat(
      {class_token_.expand({x.size(0), 1, -1}), patches.permute({0, 2, 3, 1}).flatten(1, 2)}, 1);
  Tensor states = dropout_(tokens + positions_for(patches.size(2), patches.size(3)));
  for (const nn::Module& layer : layers) states = nn::run_block(layer, states);
  if (!classifier.defined()) return norm_(states);
  if (!also_sees_patches) return classifier(norm_(states.select(1, 0)));
  states = norm_(states);
  return classifier(cat({states.select(1, 0), mean(states.slice(1, 1), 1)}, 1));
}

void VisionTransformer::members(nn::Members& list) {
  list.parameter(prefix + "embeddings.cls_token", class_token_);
  list.parameter(prefix + "embeddings.position_embeddings", positions_);
  list.buffer(prefix + "embeddings.mask_token", mask_token);
  list.child(prefix + "embeddings.patch_embeddings.projection", projection_);
  list.child(prefix + "embeddings.dropout", dropout_);
  for (std::size_t i = 0; i < layers.size(); ++i)
    list.child(formatted("{}encoder.layer.{}", prefix, i), layers[i]);
  list.child(prefix + "layernorm", norm_);
  list.child("classifier", classifier);
}

void VisionTransformer::reset_parameters() {
  nn::init::normal_(class_token_, 0, sizes_.initializer_range);
  nn::init::normal_(positions_, 0, sizes_.initializer_range);
}

}  // namespace detail

namespace {

struct VitConfig : detail::VitSizes {
  int64_t intermediate_size = 3072;
};

void fields(VitConfig& c, Fields& list) {
  detail::fields(c, list);
  list.add("intermediate_size", c.intermediate_size).within(1, kMaxConfigSize);
}

nn::Module build_vit(const VitConfig& c, const HeadOptions& head) {
  detail::VisionTransformer model(c);
  for (int64_t i = 0; i < c.num_hidden_layers; ++i)
    model.layers.emplace_back(nn::TransformerBlock(vit_block_options(c, c.intermediate_size)));
  if (head.num_labels == 0) return model;
  model.prefix = "vit.";
  model.classifier = nn::Linear(c.hidden_size, head.num_labels, {.stddev = c.initializer_range});
  return model;
}

}  // namespace

ModelFamily vit_family() {
  return {
      .model_type = "vit",
      .title = "ViT",
      .complete = complete_config<VitConfig>,
      .dropout_keys = {"hidden_dropout_prob", "attention_probs_dropout_prob"},
      .heads = {{HeadKind::none, "ViTModel", builder<VitConfig>(build_vit)},
                {HeadKind::image_classification, "ViTForImageClassification",
                 builder<VitConfig>(build_vit)}},
      .weights = {.prefixes = {"vit."}, .ignored = {"pooler.dense.weight", "pooler.dense.bias"}}};
}

}  // namespace stretto::models
