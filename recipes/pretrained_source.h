// A model that a recipe or a command names. It may be a PEFT adapter, or a run that holds only
// what trained. Each of those names its own base.
#pragma once

#include "stretto/nn/pretrained.h"
#include "stretto/recipe/catalogue.h"

namespace stretto::recipe {

// Whether this folder or hub name is a PEFT adapter's.
bool is_adapter(const std::string& name);

class PretrainedSource {
 public:
  // Throws if it is an adapter that Stretto can't apply.
  explicit PretrainedSource(const std::string& name);

  bool has_adapter() const { return !adapter_.empty(); }
  // The name under which each of these is found.
  const std::string& tokenizer() const;
  const std::string& generation_config() const;

  // Its config.json's contents. An adapter may have grown the vocabulary, or untied the head.
  std::string config() const;
  // The model, with any adapter applied but not merged.
  nn::Module load(const Catalogue& catalogue, const std::function<nn::Module()>& make,
                  models::PretrainedOptions options) const;

 private:
  std::string base_;
  std::string adapter_;  // a folder
};

}  // namespace stretto::recipe
