#include "stretto/nn/family.h"

// Declares the function that a family's file defines, and lists the result. So a family needs no
// header.
#define STRETTO_ADD_FAMILY(function) \
  extern ModelFamily function();     \
  families.push_back(function())

namespace stretto::models {

std::vector<ModelFamily> builtin_families() {
  std::vector<ModelFamily> families;
  STRETTO_ADD_FAMILY(bert_family);
  STRETTO_ADD_FAMILY(gpt2_family);
  STRETTO_ADD_FAMILY(distilbert_family);
  STRETTO_ADD_FAMILY(llama_family);
  STRETTO_ADD_FAMILY(mistral_family);
  STRETTO_ADD_FAMILY(qwen2_family);
  STRETTO_ADD_FAMILY(qwen3_family);
  STRETTO_ADD_FAMILY(gemma3_family);
  STRETTO_ADD_FAMILY(roberta_family);
  STRETTO_ADD_FAMILY(xlm_roberta_family);
  STRETTO_ADD_FAMILY(mpnet_family);
  STRETTO_ADD_FAMILY(modernbert_family);
  STRETTO_ADD_FAMILY(vit_family);
  STRETTO_ADD_FAMILY(dinov2_family);
  return families;
}

}  // namespace stretto::models

#undef STRETTO_ADD_FAMILY
