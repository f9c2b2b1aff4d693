#include <algorithm>
#include <cmath>

#include "algorithms/peft_files.h"
#include "base/format.h"
#include "kernels/quantized.h"
#include "nn/models/text/rope.h"
#include "nn/models/weight_map.h"
#include "recipes/export/gguf.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/causal_lm.h"
#include "stretto/nn/stateless.h"
#include "tensor/quantized.h"

namespace stretto::recipe {
namespace {

using Names = std::map<std::string, std::string>;

// How llama.cpp has a family.
struct GgufFamily {
  std::string model_type;
  std::string architecture;
  Names block_names;                // beyond Llama's, or in their place
  std::vector<std::string> biased;  // the layers whose biases it reads
  bool interleaves_rope = false;    // whether it rotates neighbours, and not a head's two halves
  bool has_sliding_windows = false;
  std::string activation_key = "hidden_act";
  std::string activation = "silu";
};

const Names& llama_block_names() {
  static const Names names = {
      {"input_layernorm", "attn_norm"},    {"self_attn.q_proj", "attn_q"},
      {"self_attn.k_proj", "attn_k"},      {"self_attn.v_proj", "attn_v"},
      {"self_attn.o_proj", "attn_output"}, {"self_attn.q_norm", "attn_q_norm"},
      {"self_attn.k_norm", "attn_k_norm"}, {"post_attention_layernorm", "ffn_norm"},
      {"mlp.gate_proj", "ffn_gate"},       {"mlp.up_proj", "ffn_up"},
      {"mlp.down_proj", "ffn_down"}};
  return names;
}

std::vector<GgufFamily> gguf_families() {
  const std::vector<std::string> qkv = {"attn_q", "attn_k", "attn_v"};
  const std::vector<std::string> all = {"attn_q",   "attn_k", "attn_v",  "attn_output",
                                        "ffn_gate", "ffn_up", "ffn_down"};
  return {{.model_type = "llama", .architecture = "llama", .biased = all, .interleaves_rope = true},
          {.model_type = "mistral", .architecture = "llama", .interleaves_rope = true},
          {.model_type = "qwen2", .architecture = "qwen2", .biased = qkv},
          {.model_type = "qwen3", .architecture = "qwen3"},
          {.model_type = "gemma3_text",
           .architecture = "gemma3",
           .block_names = {{"post_attention_layernorm", "post_attention_norm"},
                           {"pre_feedforward_layernorm", "ffn_norm"},
                           {"post_feedforward_layernorm", "post_ffw_norm"}},
           .has_sliding_windows = true,
           .activation_key = "hidden_activation",
           .activation = "gelu_new"}};
}

GgufFamily gguf_family_of(const nn::Module& model) {
  const models::ModelOrigin origin = models::origin_of(model);
  std::vector<std::string> known;
  for (const GgufFamily& family : gguf_families()) {
    if (origin.family && origin.family->model_type == family.model_type &&
        model.as<models::CausalLM>() != nullptr)
      return family;
    known.push_back(family.model_type);
  }
  fail<ValueError>(
      "GGUF is written for the language models {}, and this is a {}. Export it for transformers "
      "instead.",
      join(known), origin.family ? origin.family->model_type : model.layer().describe());
}

// Rows [2, size / 2] of each head become [size / 2, 2].
Tensor with_halves_interleaved(const Tensor& rows, int64_t head_size) {
  return rows.reshape({rows.size(0) / head_size, 2, head_size / 2, -1})
      .transpose(1, 2)
      .reshape(rows.shape());
}

class GgufModel {
 public:
  GgufModel(GgufFile& file, const nn::Module& model, Quantization format)
      : file_(file),
        model_(model),
        format_(format),
        family_(gguf_family_of(model)),
        config_(models::origin_of(model).config),
        head_size_(config_["head_dim"].integer()) {
    models::detail::refuse_surgery(model, "llama.cpp", /*allows_lora=*/true);
    if (const Setting& activation = config_[family_.activation_key];
        activation.text != family_.activation)
      activation.refuse(formatted("{} for llama.cpp", family_.activation));
    if (family_.architecture == "qwen2" &&
        head_size_ * size("num_attention_heads") != size("hidden_size"))
      config_["head_dim"].refuse("hidden_size / num_attention_heads for llama.cpp");
    for (const nn::Module& block : model.as<models::CausalLM>()->blocks)
      attention_.push_back(
          block.as<nn::TransformerBlock>()->attention.as<nn::Attention>()->options);
  }

  void add_keys() const {
    // These are llama.cpp's numbers for files that are mostly f16, Q8_0 and Q4_0.
    const int file_type = format_ == Quantization::none ? 1 : format_ == Quantization::int8 ? 7 : 2;
    file_.add_string("general.architecture", family_.architecture);
    file_.add_string("general.type", "model");
    file_.add_u32("general.file_type", file_type);
    file_.add_u32("general.quantization_version", 2);
    for (const auto& [name, source] : Names{{"vocab_size", "vocab_size"},
                                            {"block_count", "num_hidden_layers"},
                                            {"embedding_length", "hidden_size"},
                                            {"feed_forward_length", "intermediate_size"},
                                            {"attention.head_count", "num_attention_heads"},
                                            {"attention.head_count_kv", "num_key_value_heads"},
                                            {"attention.key_length", "head_dim"},
                                            {"attention.value_length", "head_dim"},
                                            {"rope.dimension_count", "head_dim"}})
      file_.add_u32(key(name), size(source));
    file_.add_f32(key("attention.layer_norm_rms_epsilon"), config_["rms_norm_eps"].real());
    add_context();
    add_rope();
  }

  void add_tensors() const {
    const NamedTensors weights = model_.state_dict();
    for (const Parameter& parameter : model_.parameters()) {
      const std::string& path = parameter.path();
      if (path.ends_with(".lora_A") || path.ends_with(".lora_B")) continue;
      const std::string layer = path.substr(0, path.rfind('.'));
      const std::string name = gguf_name(layer) + path.substr(layer.size());
      const bool is_bias = path.ends_with(".bias");
      if (is_bias && std::ranges::none_of(family_.biased, [&](const std::string& known) {
            return name.ends_with(known + ".bias");
          }))
        fail<ValueError>("llama.cpp's {} has no place for {}.", family_.architecture, path);
      const Shape shape = detail::logical_shape(parameter);
      // Whole heads are read at a time, since their rows may be reordered.
      file_.add_tensor(name, shape, format_of(name, shape), 32 * head_size_,
                       converted(name, layer, merged(weights, path, is_bias ? "" : layer)));
    }
  }

 private:
  std::string key(const std::string& name) const { return family_.architecture + "." + name; }
  int64_t size(const std::string& name) const { return config_[name].integer(); }

  void add_context() const {
    int64_t context = size("max_position_embeddings");
    const auto sliding = std::ranges::find_if(
        attention_, [](const AttentionOptions& o) { return o.sliding_window.has_value(); });
    const int64_t window =
        sliding == attention_.end() ? context : sliding->sliding_window.value_or(context);
    if (sliding != attention_.end() && family_.has_sliding_windows) {
      file_.add_u32(key("attention.sliding_window"), window);
      file_.add_u32(key("attention.sliding_window_pattern"), window_period());
      file_.add_f32(key("rope.freq_base_swa"), config_["rope_local_base_freq"].real());
    } else if (window < context) {
      context = window;
      notify(
          formatted("llama.cpp has no sliding window for {}, so the file's context is the window's "
                    "{} tokens.",
                    family_.model_type, window));
    }
    file_.add_u32(key("context_length"), context);
  }

  // llama.cpp gives every layer a window except the last of each period.
  int64_t window_period() const {
    const int64_t layers = std::ssize(attention_);
    int64_t period = 1;
    while (period <= layers && attention_[period - 1].sliding_window) ++period;
    for (int64_t i = 0; i < layers; ++i) {
      if (attention_[i].sliding_window.has_value() == ((i + 1) % period == 0))
        config_["layer_types"].refuse(
            "a repeating pattern that ends in one full_attention, for llama.cpp");
    }
    return period;
  }

  void add_rope() const {
    const double theta = config_["rope_theta"].real();
    const Setting& scaling = config_["rope_scaling"];
    file_.add_f32(key("rope.freq_base"), theta);
    if (scaling.is_null()) return;
    if (scaling["rope_type"].text == "linear") {
      file_.add_string(key("rope.scaling.type"), "linear");
      return file_.add_f32(key("rope.scaling.factor"), scaling["factor"].real());
    }
    if (family_.architecture != "llama")
      scaling["rope_type"].refuse("default or linear for llama.cpp");
    // Any other scaling is a divisor for each frequency.
    const Tensor divisors = tensor(models::rope_frequencies(head_size_, theta, {})) /
                            tensor(models::rope_frequencies(head_size_, theta, scaling));
    file_.add_tensor(
        "rope_freqs.weight", divisors.shape(), Quantization::none, head_size_,
        [divisors](int64_t first, int64_t count) { return divisors.narrow(0, first, count); });
  }

  std::string gguf_name(const std::string& layer) const {
    static const Names outer = {
        {"model.embed_tokens", "token_embd"}, {"model.norm", "output_norm"}, {"lm_head", "output"}};
    if (outer.contains(layer)) return outer.at(layer);
    constexpr std::string_view kBlocks = "model.layers.";
    const std::size_t dot = layer.find('.', kBlocks.size());
    for (const Names* names : {&family_.block_names, &llama_block_names()}) {
      if (const auto found = names->find(layer.substr(dot + 1));
          layer.starts_with(kBlocks) && found != names->end())
        return formatted("blk.{}.{}", layer.substr(kBlocks.size(), dot - kBlocks.size()),
                         found->second);
    }
    fail<ValueError>("llama.cpp's {} has no place for {}.", family_.architecture, layer);
  }

  // Four bits in the embedding or the head cost more quality than anywhere else.
  Quantization format_of(const std::string& name, const Shape& shape) const {
    if (format_ == Quantization::none || shape.size() == 1) return Quantization::none;
    if (shape[1] % kernels::kBlockValues == 0)
      return name.starts_with("blk.") ? format_ : Quantization::int8;
    if (!name.starts_with("blk.") || name.starts_with("blk.0."))
      notify(formatted("{} and its like stay f16, since {} doesn't divide their width of {}.", name,
                       kernels::kBlockValues, shape[1]));
    return Quantization::none;
  }

  // A weight's rows in f32, plus those of the adapter of `layer` if it has one.
  GgufFile::RowReader merged(const NamedTensors& weights, const std::string& path,
                             const std::string& layer) const {
    GgufFile::RowReader base = [weight = weights.at(path)](int64_t first, int64_t count) {
      return detail::widened(weight.narrow(0, first, count));
    };
    if (!weights.contains(layer + ".lora_A")) return base;
    const std::optional<LoraOptions> lora = detail::applied_lora(model_);
    if (!lora)
      fail<ValueError>("lora was applied to only a part of this model. Call merge_lora first.");
    return [base, down = weights.at(layer + ".lora_A"), up = weights.at(layer + ".lora_B"),
            scale = lora->alpha / static_cast<double>(lora->rank)](int64_t first, int64_t count) {
      return base(first, count) + matmul(up.narrow(0, first, count), down) * scale;
    };
  }

  // Makes up for the ways in which llama.cpp computes differently.
  GgufFile::RowReader converted(const std::string& name, const std::string& layer,
                                const GgufFile::RowReader& read) const {
    const auto* norm = model_.submodule(layer).as<nn::RMSNorm>();
    const double offset = norm != nullptr && norm->options.zero_centered ? 1 : 0;
    const double factor = name.ends_with("attn_q_norm.weight") ? query_factor() : 1;
    const bool interleaves =
        family_.interleaves_rope && (layer.ends_with(".q_proj") || layer.ends_with(".k_proj"));
    return [=, head_size = head_size_](int64_t first, int64_t count) {
      const Tensor rows = read(first, count);
      if (interleaves) return with_halves_interleaved(rows, head_size);
      return offset == 0 && factor == 1 ? rows : (rows + offset) * factor;
    };
  }

  // GGUF has no key for Gemma's query_pre_attn_scalar, so the queries' norm makes up the
  // difference. llama.cpp takes a Gemma of 62 layers for the 27B model, and gives it that model's
  // scalar.
  double query_factor() const {
    const bool is_27b = family_.architecture == "gemma3" && attention_.size() == 62;
    const int64_t assumed = is_27b ? size("hidden_size") / size("num_attention_heads") : head_size_;
    const std::optional<double> scale = attention_[0].scale;
    return scale ? *scale * std::sqrt(assumed) : 1;
  }

  GgufFile& file_;
  nn::Module model_;
  Quantization format_;
  GgufFamily family_;
  Setting config_;
  int64_t head_size_;
  std::vector<AttentionOptions> attention_;  // each block's
};

}  // namespace

void add_gguf_model(GgufFile& file, const nn::Module& model, Quantization format) {
  const GgufModel converter(file, model, format);
  converter.add_keys();
  converter.add_tensors();
}

}  // namespace stretto::recipe
