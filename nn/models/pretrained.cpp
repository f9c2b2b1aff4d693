#include "stretto/nn/pretrained.h"

#include <algorithm>

#include "base/format.h"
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

void report(const char* heading, std::vector<std::string> names) {
  constexpr std::size_t kShown = 10;
  if (const std::size_t count = names.size(); count > kShown) {
    names.resize(kShown);
    names.push_back(formatted("and {} more", count - kShown));
  }
  if (!names.empty()) notify(formatted("{}: {}.", heading, join(names)));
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
  if (const int64_t needed = detail::resnet_depth(names_of(own));
      given > 0 && needed > 0 && given != needed)
    fail<ValueError>(
        "the weights in '{}' are a ResNet-{}'s, but the model has a ResNet-{}. Use the same depth.",
        folder, given, needed);
}

// A folder's weights under the model's names, once the model has had the surgery that they had.
NamedTensors read_for(const nn::Module& module, const std::string& folder,
                      const PretrainedOptions& options) {
  NamedTensors file;
  Metadata metadata;
  for (const std::string& path : files::weight_paths(folder))
    file.merge((options.memory_map ? map_safetensors : load_safetensors)(path, &metadata));
  nn::replay_surgery(module, metadata, options.surgeries);
  const NamedTensors own = module.state_dict();
  require_same_resnet(file, own, folder);
  WeightMap map = weight_map_of(module);
  if (module.as<LanguageModel>() == nullptr) map.tied.clear();  // it has no head to tie
  NamedTensors weights = under_own_names(file, own, map);
  if (is_transposed(weights, own, map)) detail::transpose_listed(weights, map);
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

}  // namespace

nn::UnmatchedKeys load_pretrained(const nn::Module& module, const std::string& folder,
                                  const nn::SurgeryRegistry& surgeries) {
  return reported(
      module.load_state_dict(read_for(module, folder, {.surgeries = surgeries}), false));
}

nn::Module from_pretrained(const std::function<nn::Module()>& make, const std::string& folder,
                           const PretrainedOptions& options) {
  nn::Module module = nn::detail::uninitialized(make);
  NamedTensors weights = read_for(module, folder, options);
  const std::vector<std::string> missing =
      reported(module.check_state_dict(weights, false)).missing;
  bool all_were_reset = true;
  for_each_tensor(module, [&](const std::string& path, const nn::Module& part,
                              const std::string& name, const Tensor& own) {
    if (std::find(missing.begin(), missing.end(), name) == missing.end()) return;
    const std::uint64_t writes = own.impl().storage->version;
    nn::detail::initialize_layer(path, part, options.seed);
    all_were_reset &= own.impl().storage->version != writes;
    own.set_data(own.detach().clone());
  });
  if (!all_were_reset) {  // some layer initialises only in its constructor, so run that in full
    nn::Module whole = nn::initialize(make(), options.seed);
    whole.load_state_dict(read_for(whole, folder, options), false);
    return whole;
  }
  for_each_tensor(module, [&](const std::string& /*path*/, const nn::Module& /*part*/,
                              const std::string& name, const Tensor& own) {
    const auto entry = weights.extract(name);
    if (entry.empty()) return;
    const Tensor& values = entry.mapped();
    // GEMM takes a matrix with any strides, so a mapped one can stay transposed.
    const bool has_usable_strides =
        values.strides() == own.strides() || (options.memory_map && own.dim() == 2);
    own.set_data(has_usable_strides && values.dtype() == own.dtype() &&
                         values.device() == own.device()
                     ? values
                     : empty_like(own).copy_(values));
  });
  return module;
}

}  // namespace stretto::models
