// The `text` data set: a corpus, cut as its model's objective asks.
#include <algorithm>
#include <cmath>

#include "base/files.h"
#include "data/text/documents.h"
#include "recipes/chat.h"
#include "recipes/data_digest.h"
#include "recipes/entries/entries.h"
#include "stretto/data/corpus.h"
#include "trainer/checkpoint/learned.h"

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
           "plain text, JSON Lines or CSV, gzipped or not: a file, folder or pattern, or a list of "
           "them")
      .required()
      .path();
  list.add("eval", o.eval, "the same to evaluate on; without it, the end of train is held out")
      .path();
  list.add("eval_fraction", o.eval_fraction, "the share of the tokens to hold out")
      .at_least(0)
      .below(1)
      .may_be_null();
  list.add("field", o.corpus.field, "the key or the column that holds a document");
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
  if (known.text->objective == next_token && o.mask_probability != CorpusKeys().mask_probability)
    fail<ValueError>("data.mask_probability must be left out, since this model masks no tokens.");
  const auto read = [o, length, text = *known.text](data::Split split) {
    const std::optional<data::Corpus> corpus = read_split(o, text, split);
    if (!corpus) return data::Dataset();
    if (text.objective == next_token) return data::next_token_samples(*corpus, length);
    return data::masked_samples(*corpus, length,
                                {o.mask_probability, text.objective == masked_pairs});
  };
  const auto digest = [o] {
    std::vector<std::string> paths;
    from_setting(o.train, paths);
    return digest_of_data(detail::corpus_files(paths));
  };
  return {.read = read, .digest = digest, .holds_out = o.eval.is_null()};
}

}  // namespace

void record_trained_length(const Setting& recipe, ModelContext& context) {
  if (!context.text || context.text->objective != TextSetup::Objective::next_token ||
      context.text->config.empty())
    return;
  const auto is_alibi = [](const Setting& method) { return method["name"].text == "alibi"; };
  if (std::ranges::any_of(recipe["algorithms"].list(), is_alibi)) return;  // it extrapolates
  const Setting* pretrained = recipe["model"].find("pretrained");
  const Setting& loaded = recipe["load_path"];
  // Weights from elsewhere have been trained on all their positions, unless they say otherwise.
  int64_t before = 0;
  if (!loaded.is_null() && context.run_folder.empty()) {
    const std::string path = detail::run_folder_around(loaded.text) + "/config.json";
    before = trained_length_in(detail::is_present(path) ? detail::read_file(path) : "{}")
                 .value_or(context.text->positions);
  } else {
    const bool is_from_scratch =
        loaded.is_null() && (pretrained == nullptr || pretrained->is_null());
    before = trained_length_in(context.text->config)
                 .value_or(is_from_scratch ? 0 : context.text->positions);
  }
  const Setting& own = recipe["data"]["max_length"];
  const int64_t length = std::max(before, own.is_null() ? context.text->positions : own.integer(1));
  const bool is_new = before == 0 && context.run_folder.empty();
  if (length >= context.text->positions && !is_new && !trained_length_in(context.text->config))
    return;
  Setting config = parse_json_setting(context.text->config);
  config.entry(kTrainedLengthKey).assign(to_setting(length));
  context.files["config.json"] = context.text->config = to_json(config);
}

int64_t max_length_for(std::optional<int64_t> max_length, const TextSetup& text) {
  if (max_length > text.positions)
    fail<ValueError>("data.max_length must be at most the model's {} positions; got '{}'.",
                     text.positions, *max_length);
  return max_length.value_or(text.positions);
}

data::TableEncoder text_reader(const TextSetup& text, std::optional<int64_t> max_length) {
  return {{.text = {"text"},
           .tokenizer = text.tokenizer,
           .max_length = max_length_for(max_length, text)}};
}

void add_text_data(Catalogue& catalogue) {
  catalogue.add_data<CorpusKeys>(
      "text", "a corpus of any size for a language model, tokenized once",
      {.target = Task::Target::token, .has_text = true, .prepare = record_trained_length},
      corpus_source);
}

}  // namespace stretto::recipe
