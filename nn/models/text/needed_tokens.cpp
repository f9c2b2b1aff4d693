#include "nn/models/text/needed_tokens.h"

#include <algorithm>
#include <span>

#include "stretto/autograd/tape.h"
#include "stretto/nn/stateless.h"
#include "stretto/tensor/factories.h"

namespace stretto::detail {
namespace {

using Ids = std::span<const int64_t>;

struct SharedPrefix {
  int64_t text = 0;
  int64_t length = 0;
};

SharedPrefix longest_shared_prefix(Ids text, const std::vector<Ids>& earlier) {
  SharedPrefix longest;
  for (int64_t other = 0; other < std::ssize(earlier); ++other) {
    const int64_t length = std::ranges::mismatch(text, earlier[other]).in1 - text.begin();
    if (length > longest.length) longest = {other, length};
  }
  return longest;
}

// index_select, except that the tape gathers the result again instead of keeping it, since it is
// larger than `rows`.
Tensor repeated_rows(const Tensor& rows, const Tensor& index) {
  const auto gather = [](Saved saved) { return index_select(saved[0].detach(), 0, saved[1]); };
  const std::vector<Tensor> kept = save(rows, index);
  return record(
      "repeated_rows", gather(kept), {rows}, kept,
      [](const Tensor& dy, Saved saved, Needs /*needs*/) {
        return Grads{index_add(zeros(saved[0].shape(), options_of(dy)), 0, saved[1], dy)};
      },
      gather);
}

}  // namespace

NeededTokens::NeededTokens(const models::PackedTokens& all, const Tensor& wanted)
    : tokens_(all), wanted_(all.subset(wanted)) {
  const auto all_ids = all.ids.to_vector<int64_t>();
  auto wanted_rows = wanted_.rows.to_vector<int64_t>();
  std::vector<Ids> texts;
  std::vector<int64_t> ids, positions, query_counts, key_counts, key_starts, key_rows;
  for (int64_t i = 0; i < all.packing.size(); ++i) {
    const int64_t start = all.packing.starts()[i];
    const auto own_wanted =
        std::span(wanted_rows).subspan(wanted_.packing.starts()[i], wanted_.packing.length(i));
    const Ids text =
        Ids(all_ids).subspan(start, own_wanted.empty() ? 0 : own_wanted.back() + 1 - start);
    const SharedPrefix shared = longest_shared_prefix(text, texts);
    texts.push_back(text);
    query_counts.push_back(std::ssize(text) - shared.length);
    key_counts.push_back(std::ssize(text));
    key_starts.push_back(std::ssize(key_rows));
    for (int64_t position = 0; position < shared.length; ++position)
      key_rows.push_back(key_rows[key_starts[shared.text] + position]);
    for (int64_t position = shared.length; position < std::ssize(text); ++position) {
      key_rows.push_back(std::ssize(ids));
      ids.push_back(text[position]);
      positions.push_back(position);
    }
    for (int64_t& row : own_wanted) row = key_rows[key_starts[i] + row - start];
  }
  tokens_.packing = Packing(query_counts);
  tokens_.ids = tensor(ids);
  tokens_.positions = tensor(positions);
  keys_ = Packing(key_counts);
  key_rows_ = tensor(key_rows);
  wanted_.rows = tensor(wanted_rows);
}

bool NeededTokens::suits(const nn::Module& block) {
  const auto* layer = block.as<nn::TransformerBlock>();
  const auto* attention = layer != nullptr ? layer->attention.as<nn::Attention>() : nullptr;
  return attention != nullptr && attention->options.causal &&
         !attention->options.key_mask.defined() &&
         layer->attention_dropout.as<nn::Dropout>() != nullptr &&
         layer->output_dropout.as<nn::Dropout>() != nullptr;
}

Tensor NeededTokens::forward(const nn::Module& block, const Tensor& x, bool is_last) const {
  const auto& layer = *block.as<nn::TransformerBlock>();
  const auto attend = [&] {
    const auto [q, k, v] = layer.project(x, tokens_.positions);
    const auto gathered = [&](const Tensor& rows) {
      return keys_.tokens() == rows.size(0) ? rows : repeated_rows(rows, key_rows_);
    };
    nn::Attention attention = *layer.attention.as<nn::Attention>();
    attention.options.key_packing = keys_;
    return attention(NamedTensors{{"query", q}, {"key", gathered(k)}, {"value", gathered(v)}});
  };
  if (!is_last) return layer.after_attention(x, attend());
  const Tensor attended = attend()[wanted_.rows];
  const Override fewer(scope().packing, wanted_.packing);
  return layer.after_attention(x[wanted_.rows], attended);
}

}  // namespace stretto::detail
