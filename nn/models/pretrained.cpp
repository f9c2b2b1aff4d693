#include "stretto/nn/pretrained.h"

#include <algorithm>
#include <filesystem>

#include "autograd/ops/common.h"
#include "base/format.h"
#include "nn/compact_weights.h"
#include "nn/models/pretrained_weights.h"
#include "nn/models/vision/efficientnet_names.h"
#include "nn/models/vision/resnet_names.h"
#include "nn/models/weight_map.h"
#include "nn/tree.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/family.h"
#include "stretto/nn/language_model.h"
#include "stretto/tensor/safetensors.h"
#include "tensor/impl.h"
#include "tensor/weight_files.h"

namespace stretto::models {
namespace {

namespace files = stretto::detail;

// A model of no family, such as a user's own head on a Bert, is read by the conventions of BERT's
// and GPT-2's files. Asking those two families would link them into every program.
WeightMap weight_map_of(const nn::Module& module) {
  if (const auto family = origin_of(module).family) return family->weights;
  return {
      .prefixes = {"bert.", "transformer."},
      .renamed = {{"LayerNorm.gamma", "LayerNorm.weight"}, {"LayerNorm.beta", "LayerNorm.bias"}},
      .transposed = {".c_attn.weight", ".c_fc.weight", ".c_proj.weight"},
      .tied = {{"lm_head.weight", "transformer.wte.weight"},
               {"cls.predictions.decoder.weight", "bert.embeddings.word_embeddings.weight"},
               {"cls.predictions.decoder.bias", "cls.predictions.bias"}},
      .ignored = {".position_ids", ".attn.bias", ".attn.masked_bias"}};
}

// A file's name for a weight as the model has it, or else unchanged.
std::string own_name(const std::string& given, const NamedTensors& own, const WeightMap& map) {
  if (own.contains(given)) return given;
  std::string name = given;
  for (const auto& [old, current] : map.renamed) {
    if (name.ends_with(old)) name.replace(name.size() - old.size(), old.size(), current);
  }
  if (map.tied.contains(name)) name = map.tied.at(name);
  for (const std::string prefix : {"", "backbone."}) {
    if (std::string resnet = prefix + detail::own_resnet_name(name); own.contains(resnet))
      return resnet;
  }
  if (own.contains(name)) return name;
  for (const std::string& prefix : map.prefixes) {
    if (own.contains(prefix + name)) return prefix + name;
    if (name.starts_with(prefix) && own.contains(name.substr(prefix.size())))
      return name.substr(prefix.size());
  }
  return given;
}

NamedTensors under_own_names(const NamedTensors& file, const NamedTensors& own,
                             const WeightMap& map) {
  NamedTensors weights;
  for (const auto& [given, values] : file) {
    const std::string name = own_name(given, own, map);
    if (!own.contains(name) && detail::ends_with_any(name, map.ignored)) continue;
    if (const auto [kept, is_new] = weights.emplace(name, values);
        !is_new && !equal(kept->second, values))
      fail<ValueError>("these weights have a head of their own, but this model ties it to {}.",
                       name);
  }
  return weights;
}

// A run's own file has the model's layout under the same names, so only the shapes tell them apart.
bool is_transposed(const NamedTensors& weights, const NamedTensors& own, const WeightMap& map) {
  return std::ranges::any_of(weights, [&](const auto& entry) {
    const auto& [name, values] = entry;
    return detail::ends_with_any(name, map.transposed) && own.contains(name) && values.dim() == 2 &&
           values.size(0) != values.size(1) && values.t().shape() == own.at(name).shape();
  });
}

void report(const char* heading, const std::vector<std::string>& names) {
  if (!names.empty()) notify(formatted("{}: {}.", heading, some_of(names)));
}

std::vector<std::string> names_of(const NamedTensors& tensors) {
  std::vector<std::string> names;
  for (const auto& [name, values] : tensors) names.push_back(name);
  return names;
}

// A shallower one's weights would fit, and a deeper one's first blocks too.
void require_same_resnet(const NamedTensors& file, const NamedTensors& own,
                         const std::string& folder) {
  const int64_t given = detail::resnet_depth(names_of(file));
  const int64_t needed = detail::resnet_depth(names_of(own));
  if (given == 0 || needed == 0) return;
  if (given != needed)
    fail<ValueError>(
        "the weights in '{}' are a ResNet-{}'s, but the model has a ResNet-{}. Use the same depth.",
        folder, given, needed);
  const std::filesystem::path path = folder;
  detail::require_plain_resnet(path.filename() == files::kWholeWeights ? path.parent_path() : path);
  const auto has_statistics = [](const NamedTensors& weights) {
    return std::ranges::any_of(
        weights, [](const auto& entry) { return entry.first.ends_with(".running_var"); });
  };
  if (has_statistics(own) && !has_statistics(file))
    fail<ValueError>(
        "the weights in '{}' have no running statistics, so their ResNet has another norm "
        "than batch norm.",
        folder);
}

detail::WeightSource files_in(const std::string& folder, bool maps) {
  return {folder, [=](Metadata& metadata) {
            NamedTensors all;
            for (const std::string& path : files::weight_paths(folder))
              all.merge((maps ? map_safetensors : load_safetensors)(path, &metadata));
            if (metadata.contains(files::kBaseNameKey))
              fail<ValueError>(
                  "'{}' holds only what was trained, and the rest is in '{}'. Open it with "
                  "load_run, or export it first.",
                  folder, metadata[files::kBaseNameKey]);
            return all;
          }};
}

// New tokens start from the mean, so they barely disturb the others' probabilities (Hewitt, 2021).
// A head that is no longer tied starts from the embedding.
void grow_vocabulary(NamedTensors& weights, const NamedTensors& own, const WeightMap& map,
                     int64_t tokens) {
  for (const auto& [head, table] : map.tied) {
    if (own.contains(head) && weights.contains(table) && !weights.contains(head))
      weights[head] = weights[table].clone();
  }
  for (auto& [name, values] : weights) {
    if (!own.contains(name) || values.dim() == 0 || values.size(0) >= tokens ||
        own.at(name).shape() != files::with_size(values.shape(), 0, tokens))
      continue;
    const Tensor known = values.to(DType::f32);
    values = cat(
        {known,
         mean(known, 0, true).expand(files::with_size(known.shape(), 0, tokens - known.size(0)))});
  }
}

// The weights under the model's names, once the model has had the surgery that they had.
NamedTensors read_for(const nn::Module& module, const detail::WeightSource& source,
                      const PretrainedOptions& options) {
  const std::string& folder = source.name;
  Metadata metadata;
  NamedTensors file = source.read(metadata);
  for (auto& [name, values] : file) {
    if (files::is_quantized(values)) values = files::widened(values);
  }
  nn::replay_surgery(module, metadata, options.surgeries);
  const NamedTensors own = module.state_dict();
  require_same_resnet(file, own, folder);
  detail::adapt_efficientnet_weights(module, file, folder);
  WeightMap map = weight_map_of(module);
  if (module.as<LanguageModel>() == nullptr) map.tied.clear();  // it has no head to tie
  NamedTensors weights = under_own_names(file, own, map);
  if (is_transposed(weights, own, map)) detail::transpose_listed(weights, map);
  if (const Setting config = origin_of(module).config;
      options.grows_vocabulary && config.find("vocab_size") != nullptr)
    grow_vocabulary(weights, own, map, config["vocab_size"].integer());
  std::erase_if(weights, [&](const auto& entry) {
    const auto& [name, values] = entry;
    return (name.starts_with("classifier.") || name.starts_with("fc.")) && own.contains(name) &&
           own.at(name).shape() != values.shape();
  });
  if (module.check_state_dict(weights, false).missing.size() == own.size())
    fail<ValueError>(
        "none of the weights in '{}' has a name that this model has, so they are another model's.",
        folder);
  return weights;
}

nn::UnmatchedKeys reported(const nn::UnmatchedKeys& unmatched) {
  report("New weights, which need training", unmatched.missing);
  report("Unused weights", unmatched.unexpected);
  return unmatched;
}

// Calls `visit(layer's path, layer, name, tensor)` for each parameter and buffer.
template <class Visit>
void for_each_tensor(const nn::Module& module, Visit visit) {
  for (const auto& [path, part] : module.named_modules()) {
    const nn::Members members = nn::detail::members_of(part);
    for (const auto& [name, own] : members.parameters)
      visit(path, part, nn::detail::child_path(path, name), *own);
    for (const auto& [name, own] : members.buffers)
      visit(path, part, nn::detail::child_path(path, name), *own);
  }
}

// Gives the layers that the file lacks their initial values. False if one of them initialises only
// in its constructor.
bool initialize_missing(const nn::Module& module, const std::vector<std::string>& missing,
                        std::uint64_t seed) {
  bool all_were_reset = true;
  for_each_tensor(module, [&](const std::string& path, const nn::Module& part,
                              const std::string& name, const Tensor& own) {
    if (std::ranges::count(missing, name) == 0) return;
    const std::uint64_t writes = own.impl().storage->version;
    nn::detail::initialize_layer(path, part, seed);
    all_were_reset &= own.impl().storage->version != writes;
    own.set_data(own.detach().clone());
  });
  return all_were_reset;
}

// Freezes what the file has, unless its own surgery has already said what trains.
void freeze_loaded(const nn::Module& module, const NamedTensors& weights) {
  if (std::ranges::count(module.layer().surgeries, "lora", &nn::Surgery::name) > 0) return;
  for (const Parameter& parameter : module.parameters()) {
    if (weights.contains(parameter.path())) parameter.requires_grad_(false);
  }
}

// The file's values themselves if the model can use them in that type, and otherwise a copy.
Tensor adopted(const Tensor& values, const Tensor& own, DType dtype,
               const PretrainedOptions& options) {
  // GEMM takes a matrix with any strides, so a mapped one can stay transposed.
  const bool has_usable_strides =
      values.strides() == own.strides() || (options.memory_map && own.dim() == 2);
  const bool may_stay = options.memory_map || !values.impl().storage->lender;
  if (has_usable_strides && may_stay && values.dtype() == dtype && values.device() == own.device())
    return values;
  return (dtype == own.dtype() ? empty_like(own) : empty(own.shape(), {dtype, own.device()}))
      .copy_(values);
}

// The weights come one at a time, and each leaves `weights` as it does, so none is held twice.
void adopt_all(const nn::Module& module, NamedTensors weights, const PretrainedOptions& options) {
  const bool is_frozen = options.frozen || options.quantize != Quantization::none;
  std::map<const void*, Quantization> formats;
  if (is_frozen) {
    freeze_loaded(module, weights);
    formats = nn::detail::weight_formats(module, options.quantize);
  }
  for_each_tensor(module, [&](const std::string& /*path*/, const nn::Module& part,
                              const std::string& name, const Tensor& own) {
    const auto entry = weights.extract(name);
    if (entry.empty()) return;
    const Tensor& values = entry.mapped();
    const bool may_be_compact = formats.contains(&own.impl()) && !own.requires_grad();
    if (may_be_compact && formats[&own.impl()] != Quantization::none)
      return own.set_data(
          nn::detail::quantized(name, values, formats[&own.impl()], /*is_mapped=*/true));
    const bool keeps_type =
        may_be_compact && own.dtype() == DType::f32 && size_of(values.dtype()) == 2;
    if (auto* table = part.as<nn::Embedding>(); table != nullptr && keeps_type)
      table->widens = true;
    own.set_data(adopted(values, own, keeps_type ? values.dtype() : own.dtype(), options));
  });
}

}  // namespace

nn::UnmatchedKeys load_pretrained(const nn::Module& module, const std::string& folder,
                                  const nn::SurgeryRegistry& surgeries) {
  return reported(module.load_state_dict(
      read_for(module, files_in(folder, false), {.surgeries = surgeries}), false));
}

nn::Module from_pretrained(const std::function<nn::Module()>& make, const std::string& folder,
                           const PretrainedOptions& options) {
  const bool maps = options.memory_map || options.quantize != Quantization::none;
  return detail::from_weights(make, files_in(folder, maps), options);
}

nn::Module detail::from_weights(const std::function<nn::Module()>& make, const WeightSource& source,
                                const PretrainedOptions& options) {
  nn::Module module = nn::detail::uninitialized(make);
  NamedTensors weights = read_for(module, source, options);
  const nn::UnmatchedKeys unmatched = module.check_state_dict(weights, false);
  if (options.needs_all_weights && !unmatched.missing.empty())
    fail<FileError>("'{}' lacks some of the model's weights, such as {}.", source.name,
                    unmatched.missing[0]);
  if (!initialize_missing(module, reported(unmatched).missing, options.seed)) {
    module = nn::initialize(make(), options.seed);
    weights = read_for(module, source, options);
  }
  adopt_all(module, std::move(weights), options);
  return module;
}

}  // namespace stretto::models
