// The `text` data set: a corpus, cut as its model's objective asks.
#include <cmath>

#include "recipes/entries/entries.h"
#include "stretto/data/corpus.h"

namespace stretto::recipe {
namespace {

struct CorpusKeys {
  Setting train, eval;
  double eval_fraction = 0.05;
  data::CorpusOptions corpus;
  std::optional<int64_t> max_length;
  double mask_probability = 0.15;
};

void fields(CorpusKeys& o, Fields& list) {
  list.add("train", o.train,
           "plain text or JSON Lines, gzipped or not: a file, folder or pattern, or a list of them")
      .required()
      .path();
  list.add("eval", o.eval, "the same to evaluate on; without it, the end of train is held out")
      .path();
  list.add("eval_fraction", o.eval_fraction, "the share of the tokens to hold out")
      .at_least(0)
      .below(1)
      .may_be_null();
  list.add("field", o.corpus.field, "the key that holds a document in JSON Lines");
  list.add("max_length", o.max_length, "tokens in each sample; by default all that the model takes")
      .at_least(1);
  list.add("mask_probability", o.mask_probability,
           "the share of tokens that a masked language model predicts")
      .may_be_null();
  list.add("cache", o.corpus.cache,
           "where the tokens are kept; by default $STRETTO_CACHE or ~/.cache/stretto")
      .path();
}

// Nothing if the split has no text.
std::optional<data::Corpus> read_split(const CorpusKeys& o, const TextSetup& text,
                                       data::Split split) {
  const Setting& paths = split == data::Split::test && !o.eval.is_null() ? o.eval : o.train;
  std::vector<std::string> files;
  from_setting(paths, files);
  data::Corpus all =
      paths.naming_errors([&] { return data::Corpus(files, text.tokenizer, o.corpus); });
  if (!o.eval.is_null()) return all;
  const int64_t cut = all.size() - std::llround(o.eval_fraction * static_cast<double>(all.size()));
  if (split == data::Split::train) return all.subset(0, cut);
  return cut < all.size() ? std::optional(all.subset(cut, all.size())) : std::nullopt;
}

DataSource corpus_source(const CorpusKeys& o, const ModelContext& known) {
  using enum TextSetup::Objective;
  if (!known.text) fail<ValueError>("a corpus needs a model that brings a tokenizer.");
  const int64_t length = max_length_for(o.max_length, *known.text);
  return {[o, length, text = *known.text](data::Split split) {
    const std::optional<data::Corpus> corpus = read_split(o, text, split);
    if (!corpus) return data::Dataset();
    if (text.objective == next_token) return data::next_token_samples(*corpus, length);
    return data::masked_samples(*corpus, length,
                                {o.mask_probability, text.objective == masked_pairs});
  }};
}

}  // namespace

int64_t max_length_for(std::optional<int64_t> max_length, const TextSetup& text) {
  if (max_length > text.positions)
    fail<ValueError>("data.max_length must be at most the model's {} positions; got '{}'.",
                     text.positions, *max_length);
  return max_length.value_or(text.positions);
}

void add_text_data(Catalogue& catalogue) {
  catalogue.add_data<CorpusKeys>("text",
                                 "a corpus of any size for a language model, tokenized once",
                                 {.target = Task::Target::token, .has_text = true}, corpus_source);
}

}  // namespace stretto::recipe
