// How a sentence embedding is made from hidden states, as sentence-transformers saves that.
#pragma once

#include "stretto/nn/encoder.h"

namespace stretto::recipe {

struct PoolingKeys {
  Setting pooling;
  std::optional<bool> normalize;

  void add_to(Fields& list);
  void apply_to(const nn::Module& encoder) const;
};

// Fills in what the recipe leaves to its pretrained model: those two keys, and data.max_length.
void complete_pooling(Setting& recipe);
// Adds sentence-transformers' files to an exported encoder.
void write_pooling(const models::Encoder& encoder, int64_t max_length, const std::string& folder);

}  // namespace stretto::recipe
