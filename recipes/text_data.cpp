// The `text` data set: a corpus, cut as its model's objective asks.
#include <cmath>

#include "recipes/catalogue.h"
#include "stretto/data/corpus.h"

namespace stretto::recipe {
namespace {

using data::Split;
using Objective = TextSetup::Objective;

// Nothing if the split has no text.
std::optional<data::Corpus> read_split(const Setting& keys, const TextSetup& text, Split split) {
  const bool has_own_eval = !keys["eval"].is_null();
  const Setting& paths = keys[split == Split::test && has_own_eval ? "eval" : "train"];
  const data::CorpusOptions options{keys["field"].string(),
                                    keys["cache"].is_null() ? "" : keys["cache"].string()};
  data::Corpus all =
      paths.naming_errors([&] { return data::Corpus(paths.strings(), text.tokenizer, options); });
  if (has_own_eval) return all;
  const double fraction = keys["eval_fraction"].real();
  if (fraction < 0 || fraction >= 1) keys["eval_fraction"].refuse("at least 0 and below 1");
  const int64_t cut = all.size() - std::llround(fraction * static_cast<double>(all.size()));
  if (split == Split::train) return all.subset(0, cut);
  return cut < all.size() ? std::optional(all.subset(cut, all.size())) : std::nullopt;
}

DataSource corpus_source(const Setting& keys, const ModelContext& known) {
  if (!known.text || known.text->objective == Objective::label)
    fail<ValueError>(
        "a corpus has no labels, so it suits only gpt2 and bert_pretraining. For labelled text, "
        "use a table.");
  const int64_t length = max_length_for(keys["max_length"], *known.text);
  return {[keys, length, text = *known.text](Split split) {
    const std::optional<data::Corpus> corpus = read_split(keys, text, split);
    if (!corpus) return data::Dataset();
    if (text.objective == Objective::next_token) return data::next_token_samples(*corpus, length);
    return data::masked_samples(
        *corpus, length,
        {keys["mask_probability"].real(), text.objective == Objective::masked_pairs});
  }};
}

}  // namespace

int64_t max_length_for(const Setting& max_length, const TextSetup& text) {
  if (max_length.is_null()) return text.positions;
  if (max_length.integer(1) > text.positions)
    max_length.refuse(formatted("at most the model's {} positions", text.positions));
  return max_length.integer(1);
}

DataEntry text_data() {
  return {
      {"text", "a corpus of any size for a language model, tokenized once",
       with_loader_keys({
           {"train", kRequired,
            "plain text or JSON Lines, gzipped or not: a file, folder or pattern, or a list of "
            "them"},
           {"eval", "null", "the same to evaluate on; without it, the end of train is held out"},
           {"eval_fraction", "0.05", "the share of the tokens to hold out"},
           {"field", "text", "the key that holds a document in JSON Lines"},
           {"max_length", "null", "tokens in each sample; by default all that the model takes"},
           {"mask_probability", "0.15", "the share of tokens that bert_pretraining predicts"},
           {"cache", "null",
            "where the tokens are kept; by default $STRETTO_CACHE or ~/.cache/stretto"},
       })},
      corpus_source};
}

}  // namespace stretto::recipe
