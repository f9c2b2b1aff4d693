#include "recipes/pretrained_source.h"

#include <filesystem>

#include "algorithms/peft_files.h"
#include "base/files.h"
#include "base/format.h"
#include "nn/models/pretrained_weights.h"
#include "recipes/base_model.h"
#include "recipes/pretrained_head.h"
#include "recipes/run.h"
#include "stretto/algorithms/peft.h"
#include "stretto/autograd/ops.h"
#include "stretto/base/fields.h"
#include "stretto/data/hub.h"
#include "tensor/weight_files.h"

namespace stretto::recipe {
namespace {

Tensor weight_ending_in(const NamedTensors& weights, std::initializer_list<const char*> endings) {
  for (const auto& [name, values] : weights) {
    for (const char* ending : endings) {
      if (name.ends_with(ending) && values.dim() == 2) return values;
    }
  }
  return {};
}

std::string fitted_to_adapter(const std::string& json, const std::string& adapter) {
  const NamedTensors weights = detail::read_adapter_weights(adapter);
  const Tensor table =
      weight_ending_in(weights, {"embed_tokens.weight", "wte.weight", "word_embeddings.weight"});
  const Tensor head = weight_ending_in(weights, {"lm_head.weight"});
  if (!table.defined() && !head.defined()) return json;
  Setting config = parse_json_setting(json);
  config.entry("vocab_size").assign(to_setting((table.defined() ? table : head).size(0)));
  if (head.defined() && !(table.defined() && table.shape() == head.shape() && equal(table, head)))
    config.entry("tie_word_embeddings").assign(to_setting(false));
  return to_json(config);
}

models::detail::WeightSource whole_weights_of_run(const Catalogue& catalogue,
                                                  const std::string& folder) {
  return {folder, [&catalogue, folder](Metadata& metadata) {
            const nn::Module tuned = open_run(catalogue, folder).model.module;
            metadata = nn::surgery_metadata(tuned);
            return tuned.state_dict();
          }};
}

}  // namespace

bool is_adapter(const std::string& name) {
  return detail::is_present(hub::fetch(name, hub::Files::adapter) + "/" + detail::kAdapterConfig);
}

PretrainedSource::PretrainedSource(const std::string& name) : base_(name) {
  if (!is_adapter(name)) return;
  adapter_ = hub::fetch(name, hub::Files::adapter);
  base_ = detail::read_adapter_config(adapter_).base_model;
  try {
    if (base_.empty()) fail<FileError>("it names none.");
    if (is_adapter(base_)) fail<FileError>("'{}' is an adapter too.", base_);
    hub::fetch(base_, hub::Files::config);
  } catch (const FileError& error) {
    fail<FileError>(
        "the adapter '{}' needs its base model: {} Set base_model_name_or_path in its {}.", name,
        error.what(), detail::kAdapterConfig);
  }
}

const std::string& PretrainedSource::tokenizer() const {
  return has_adapter() && detail::is_present(adapter_ + "/tokenizer.json") ? adapter_ : base_;
}

const std::string& PretrainedSource::generation_config() const {
  return has_adapter() && detail::is_present(adapter_ + "/generation_config.json") ? adapter_
                                                                                   : base_;
}

std::string PretrainedSource::config() const {
  const std::string path = hub::fetch(base_, hub::Files::config);
  std::error_code unreadable;
  const std::string json = detail::read_file(
      std::filesystem::is_directory(path, unreadable) ? path + "/config.json" : path);
  return has_adapter() ? fitted_to_adapter(json, adapter_) : json;
}

nn::Module PretrainedSource::load(const Catalogue& catalogue,
                                  const std::function<nn::Module()>& make,
                                  models::PretrainedOptions options) const {
  options.grows_vocabulary |= has_adapter();
  options.surgeries = catalogue.surgeries;
  const std::string folder = hub::fetch(base_, hub::Files::weights);
  nn::Module model =
      base_of_file(folder + "/" + detail::kWholeWeights) || has_scaled_head(folder)
          ? models::detail::from_weights(make, whole_weights_of_run(catalogue, folder), options)
          : models::from_pretrained(make, folder, options);
  if (has_adapter()) functional::load_adapter(model, adapter_);
  return model;
}

}  // namespace stretto::recipe
