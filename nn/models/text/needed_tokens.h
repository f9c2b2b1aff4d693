// The part of a batch that a causal model has to compute, when only some positions carry a loss.
#pragma once

#include "stretto/nn/transformer.h"

namespace stretto::detail {

// A token's hidden state depends only on the tokens up to it. So the tokens after a text's last
// wanted one are left out, and so is a prefix that an earlier text has too, such as a system
// prompt. What remains of each text is its queries. Its keys and values are gathered from the rows
// of all the texts, and the gradient of that gather sums what each text sends back to a shared row.
//
// This holds only while no layer takes random numbers, since those differ from text to text.
class NeededTokens {
 public:
  // `wanted` is [batch, length].
  NeededTokens(const models::PackedTokens& all, const Tensor& wanted);

  // Whether it is a TransformerBlock with plain causal attention and plain dropout layers.
  static bool suits(const nn::Module& block);

  // The tokens to embed. Their packing must be the scope's.
  const models::PackedTokens& tokens() const { return tokens_; }
  // A block's output for those tokens, or if it is the last, a row for each wanted position.
  Tensor forward(const nn::Module& block, const Tensor& x, bool is_last) const;

 private:
  models::PackedTokens tokens_;
  Packing keys_;     // each text up to its last wanted token
  Tensor key_rows_;  // the row of each of those tokens
  models::TokenSubset wanted_;
};

}  // namespace stretto::detail
