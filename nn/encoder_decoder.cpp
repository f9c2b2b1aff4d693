#include "stretto/nn/encoder_decoder.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "stretto/autograd/ops.h"
#include "stretto/base/setting.h"
#include "stretto/nn/init.h"

namespace stretto::nn {
namespace {

Tensor optional_input(const NamedTensors& inputs, const std::string& name) {
  return inputs.contains(name) ? inputs.at(name) : Tensor();
}

// A whole batch may come, with its labels. But a misspelt mask must not be passed over.
void refuse_other_masks(const NamedTensors& inputs, const std::vector<std::string>& known) {
  for (const auto& [name, values] : inputs) {
    if ((name.ends_with("mask") || name.ends_with("is_causal")) &&
        std::ranges::count(known, name) == 0)
      refuse_unknown("mask", name, known);
  }
  const auto pads = [](const auto& input) { return input.first.ends_with("padding_mask"); };
  if (inputs.contains("lengths") && std::ranges::none_of(inputs, pads))
    fail<ValueError>("this layer takes no lengths. Give {}, which is true at the padding.",
                     known.back());
  if (inputs.contains("mask") && inputs.contains("src_mask"))
    fail<ValueError>("give mask or src_mask, but not both.");
}

Tensor as_added_scores(const Tensor& mask, const Tensor& like) {
  if (mask.dtype() == DType::boolean)
    return masked_fill(zeros(mask.shape(), options_of(like)), mask, -INFINITY);
  if (!is_floating(mask.dtype()))
    fail<DTypeError>("MultiheadAttention: a mask must be bool or floating; got {}.", mask.dtype());
  return mask;
}

// The name of the sequence that an encoder's or a decoder's layer changes.
std::string changed_input(const NamedTensors& inputs, const Module& layer) {
  const char* name = layer.as<TransformerDecoderLayer>() != nullptr ? "tgt" : "src";
  return inputs.contains(name) || !inputs.contains("inputs") ? name : "inputs";
}

// PyTorch gives every matrix of a whole Transformer Glorot's scale.
Module transformer_stack(const Module& layer, int64_t count, int64_t width,
                         const TransformerLayerOptions& o) {
  for (const auto& [path, part] : layer.named_modules()) {
    if (const auto* plain = part.as<Linear>()) {
      const Shape shape = plain->weight.shape();
      layer.replace(path,
                    Linear(shape[1], shape[0],
                           {o.bias, std::sqrt(2.0 / static_cast<double>(shape[0] + shape[1]))}));
    }
  }
  Module stack =
      TransformerStack(layer, count, LayerNorm(width, {.eps = o.layer_norm_eps, .bias = o.bias}));
  for (const auto& [path, part] : stack.named_modules()) part.layer().reset_parameters();
  return stack;
}

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                                       const MultiheadAttentionOptions& options)
    : heads_(num_heads), options_(options) {
  if (embed_dim < 1 || num_heads < 1 || embed_dim % num_heads != 0)
    fail<ValueError>(
        "MultiheadAttention: the heads must divide a positive embed_dim; got {} and {}.", num_heads,
        embed_dim);
  in_proj_weight = Parameter(empty({3 * embed_dim, embed_dim}));
  if (options.bias) in_proj_bias = Parameter(empty({3 * embed_dim}));
  out_proj = Linear(embed_dim, embed_dim, {options.bias, 1 / std::sqrt(3 * embed_dim)});
  reset_parameters();
}

Tensor MultiheadAttention::forward_inputs(const NamedTensors& inputs) {
  if (inputs.contains("inputs") && !inputs.contains("query")) {
    NamedTensors same = inputs;
    same["query"] = same["key"] = same["value"] = inputs.at("inputs");
    return forward_inputs(same);
  }
  refuse_other_masks(inputs, {"attn_mask", "key_padding_mask"});
  const auto batch_first = [&](const Tensor& x) {
    return options_.batch_first ? x : x.transpose(0, 1);
  };
  const auto projected = [&](const char* name, int64_t part) {
    const Tensor& x = input_named(inputs, name);
    if (x.dim() != 3)
      fail<ShapeError>("MultiheadAttention: the {} needs three dimensions; got {}.", name,
                       x.shape());
    const auto rows = [&](const Tensor& all) { return all.defined() ? chunk(all, 3)[part] : all; };
    return linear(batch_first(x), rows(in_proj_weight), rows(in_proj_bias));
  };
  const Tensor query = projected("query", 0);
  AttentionOptions options{
      .heads = heads_, .causal = options_.causal, .dropout = is_training() ? options_.dropout : 0};
  if (const Tensor mask = optional_input(inputs, "attn_mask"); mask.defined())
    options.attn_mask = as_added_scores(
        mask.dim() == 3 ? mask.reshape({query.size(0), heads_, mask.size(1), mask.size(2)}) : mask,
        query);
  if (const Tensor mask = optional_input(inputs, "key_padding_mask");
      mask.defined() && mask.dtype() == DType::boolean) {
    options.key_mask = ~mask;
  } else if (mask.defined()) {
    const Tensor added = as_added_scores(mask, query).unsqueeze(1).unsqueeze(1);
    options.attn_mask = options.attn_mask.defined() ? options.attn_mask + added : added;
  }
  return batch_first(
      out_proj(attention(query, projected("key", 1), projected("value", 2), options)));
}

void MultiheadAttention::members(Members& list) {
  list.parameter("in_proj_weight", in_proj_weight);
  list.parameter("in_proj_bias", in_proj_bias);
  list.child("out_proj", out_proj);
}

void MultiheadAttention::reset_parameters() {
  init::xavier_uniform_(in_proj_weight);
  if (in_proj_bias.defined()) init::zeros_(in_proj_bias);
}

TransformerLayer::TransformerLayer(int64_t d_model, int64_t nhead,
                                   const TransformerLayerOptions& options, bool is_decoder)
    : self_attn(MultiheadAttention(
          d_model, nhead, {options.dropout, options.bias, options.batch_first, options.causal})),
      linear1(Linear(d_model, options.dim_feedforward, {options.bias})),
      linear2(Linear(options.dim_feedforward, d_model, {options.bias})),
      norm1(LayerNorm(d_model, {.eps = options.layer_norm_eps, .bias = options.bias})),
      norm2(norm1.clone()),
      options_(options) {
  if (!is_decoder) return;
  multihead_attn =
      MultiheadAttention(d_model, nhead, {options.dropout, options.bias, options.batch_first});
  norm3 = norm1.clone();
}

Tensor TransformerLayer::forward_inputs(const NamedTensors& inputs) {
  const bool is_decoder = multihead_attn.defined();
  const std::string own = is_decoder ? "tgt" : "src";
  refuse_other_masks(
      inputs, is_decoder ? std::vector<std::string>{"tgt_mask", "tgt_key_padding_mask",
                                                    "memory_mask", "memory_key_padding_mask"}
                         : std::vector<std::string>{"src_mask", "mask", "src_key_padding_mask"});
  const auto attend = [&](const Module& attention, const Tensor& query, const Tensor& keys,
                          const std::string& name) {
    return attention(
        {{"query", query},
         {"key", keys},
         {"value", keys},
         {"attn_mask", optional_input(inputs, inputs.contains("mask") ? "mask" : name + "_mask")},
         {"key_padding_mask", optional_input(inputs, name + "_key_padding_mask")}});
  };
  const auto dropped = [&](const Tensor& x) {  // masks are keyed by the first dimension
    if (options_.batch_first || !is_training()) return dropout(x, options_.dropout, is_training());
    return dropout(x.transpose(0, 1), options_.dropout).transpose(0, 1);
  };
  Tensor x =
      input_named(inputs, inputs.contains(own) || !inputs.contains("inputs") ? own : "inputs");
  const auto add_branch = [&](const Module& norm, const auto& branch) {
    x = options_.norm_first ? x + dropped(branch(norm(x))) : norm(x + dropped(branch(x)));
  };
  add_branch(norm1, [&](const Tensor& v) { return attend(self_attn, v, v, own); });
  if (is_decoder)
    add_branch(norm2, [&](const Tensor& v) {
      return attend(multihead_attn, v, input_named(inputs, "memory"), "memory");
    });
  add_branch(is_decoder ? norm3 : norm2, [&](const Tensor& v) {
    return linear2(dropped(activate(linear1(v), options_.activation)));
  });
  return x;
}

void TransformerLayer::members(Members& list) {
  list.child("self_attn", self_attn);
  list.child("multihead_attn", multihead_attn);
  list.child("linear1", linear1);
  list.child("linear2", linear2);
  list.child("norm1", norm1);
  list.child("norm2", norm2);
  list.child("norm3", norm3);
}

TransformerStack::TransformerStack(const Module& layer, int64_t num_layers, Module final_norm)
    : norm(std::move(final_norm)) {
  if (num_layers < 1) fail<ValueError>("a stack needs at least one layer; got {}.", num_layers);
  while (std::ssize(layers) < num_layers) layers.push_back(layer.clone());
}

Tensor TransformerStack::forward_inputs(const NamedTensors& inputs) {
  const std::string name = changed_input(inputs, layers.at(0));
  NamedTensors current = inputs;
  for (const Module& layer : layers) current[name] = layer(current);
  return norm.defined() ? norm(current[name]) : current[name];
}

void TransformerStack::members(Members& list) {
  for (std::size_t i = 0; i < layers.size(); ++i) list.child(formatted("layers.{}", i), layers[i]);
  list.child("norm", norm);
}

Transformer::Transformer(int64_t d_model, int64_t nhead, int64_t num_encoder_layers,
                         int64_t num_decoder_layers, const TransformerLayerOptions& options) {
  TransformerLayerOptions both_ways = options;
  both_ways.causal = false;
  encoder = transformer_stack(TransformerEncoderLayer(d_model, nhead, both_ways),
                              num_encoder_layers, d_model, options);
  decoder = transformer_stack(TransformerDecoderLayer(d_model, nhead, options), num_decoder_layers,
                              d_model, options);
}

Tensor Transformer::forward_inputs(const NamedTensors& inputs) {
  NamedTensors source, target;
  for (const auto& [name, values] : inputs)
    (name.starts_with("src") ? source : target)[name] = values;
  target["memory"] = encoder(source);
  return decoder(target);
}

void Transformer::members(Members& list) {
  list.child("encoder", encoder);
  list.child("decoder", decoder);
}

Tensor Transformer::generate_square_subsequent_mask(int64_t length, const TensorOptions& options) {
  return triu(full({length, length}, -INFINITY, options), 1);
}

}  // namespace stretto::nn
