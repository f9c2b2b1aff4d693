// A language model as llama.cpp loads it. The keys and the tensors' names are that program's.
#pragma once

#include "recipes/export/gguf_file.h"
#include "stretto/data/tokenizer.h"
#include "stretto/nn/module.h"

namespace stretto::recipe {

// Adapters are merged as the file is written, and the model stays as it is. Each of these throws,
// naming it, for a setting that llama.cpp can't follow.
void add_gguf_model(GgufFile& file, const nn::Module& model, Quantization format);
// `config` is the model's, and `generation` its generation_config.json or null.
void add_gguf_tokenizer(GgufFile& file, const data::Tokenizer& tokenizer, const Setting& config,
                        const Setting& generation);

}  // namespace stretto::recipe
