// A corpus cut into a language model's samples.
#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/corpus.h"

namespace stretto::data {
namespace {

using Ids = std::vector<int64_t>;

constexpr int64_t kNoTarget = -100;

// A last window of one token would have nothing to learn from.
Dataset windows(const Corpus& corpus, int64_t length) {
  const auto read = [corpus, length](const std::vector<int64_t>& indices) {
    std::vector<Encoding> samples;
    for (const int64_t index : indices) samples.push_back({corpus.read(index * length, length)});
    const Batch padded = pad_batch(samples);
    return Batch{{"inputs", padded["inputs"]}, {"lengths", padded["lengths"]}};
  };
  return {(corpus.size() + length - 2) / length, read};
}

class Masking {
 public:
  Masking(const Corpus& corpus, const MaskingOptions& options)
      : corpus_(corpus), options_(options), mask_(*corpus.tokenizer().mask_id()) {
    for (const char* mark : {".", "!", "?", " .", " !", " ?", "。", "।"}) {
      if (const auto id = corpus.tokenizer().find(mark)) sentence_ends_.push_back(*id);
    }
  }

  void operator()(Batch& batch, std::span<RandomStream> rng) const {
    const Ids lengths = batch["lengths"].to_vector<int64_t>();
    std::vector<Encoding> samples;
    Ids is_unrelated;
    for (int64_t i = 0; i < std::ssize(lengths); ++i) {
      Ids window = batch["inputs"][i].slice(0, 0, lengths[i]).to_vector<int64_t>();
      is_unrelated.push_back(rng[i].integer(0, 2));
      samples.push_back(options_.next_sentence ? pair_from(window, is_unrelated[i] != 0, rng[i])
                                               : corpus_.tokenizer().assemble(std::move(window)));
    }
    batch = pad_batch(samples);
    const Tensor labels = full_like(batch["inputs"], kNoTarget);
    for (int64_t i = 0; i < std::ssize(samples); ++i)
      mask({batch["inputs"][i].data<int64_t>(), samples[i].ids.size()}, labels[i].data<int64_t>(),
           rng[i]);
    batch.set("labels", labels);
    if (options_.next_sentence) batch.set("next_sentence_label", tensor(is_unrelated));
  }

 private:
  // Where a sentence starts inside one document; failing that, any place but the two ends.
  int64_t sentence_start(const Ids& ids, RandomStream& rng) const {
    Ids starts;
    for (int64_t i = 1; i < std::ssize(ids); ++i) {
      if (std::count(sentence_ends_.begin(), sentence_ends_.end(), ids[i - 1]) > 0 &&
          !corpus_.tokenizer().is_special(ids[i]))
        starts.push_back(i);
    }
    return starts.empty() ? rng.integer(1, std::ssize(ids))
                          : starts[rng.integer(0, std::ssize(starts))];
  }

  // The second text has the same length either way, so that its length tells nothing.
  Encoding pair_from(const Ids& window, bool is_unrelated, RandomStream& rng) const {
    const auto cut = window.begin() + sentence_start(window, rng);
    Ids second(cut, window.end());
    if (is_unrelated) {
      const int64_t length = std::ssize(window);
      const int64_t near = rng.integer(0, std::max<int64_t>(corpus_.size() - 2 * length, 0) + 1);
      second =
          corpus_.read(near + sentence_start(corpus_.read(near, length), rng), std::ssize(second));
    }
    return corpus_.tokenizer().assemble({window.begin(), cut}, second);
  }

  void mask(std::span<int64_t> ids, int64_t* labels, RandomStream& rng) const {
    const Tokenizer& tokenizer = corpus_.tokenizer();
    Ids places;
    for (int64_t i = 0; i < std::ssize(ids); ++i) {
      if (!tokenizer.is_special(ids[i])) places.push_back(i);
    }
    const int64_t count = std::max<int64_t>(
        std::llround(options_.probability * static_cast<double>(places.size())), 1);
    for (int64_t i = 0; i < std::min<int64_t>(count, std::ssize(places)); ++i) {
      std::swap(places[i], places[rng.integer(i, std::ssize(places))]);
      int64_t& id = ids[places[i]];
      labels[places[i]] = id;
      const double fate = rng.uniform();
      if (fate < 0.9) id = fate < 0.8 ? mask_ : rng.integer(0, tokenizer.vocab_size());
    }
  }

  Corpus corpus_;
  MaskingOptions options_;
  int64_t mask_;
  Ids sentence_ends_;
};

}  // namespace

Dataset next_token_samples(const Corpus& corpus, int64_t length) {
  if (length < 2) fail<ValueError>("a window needs at least 2 tokens; got a length of {}.", length);
  return windows(corpus, length);
}

Dataset masked_samples(const Corpus& corpus, int64_t length, const MaskingOptions& options) {
  const Tokenizer& tokenizer = corpus.tokenizer();
  if (!tokenizer.mask_id())
    fail<ValueError>("masking needs a tokenizer with a [MASK] token, such as BERT's.");
  if (!(options.probability > 0 && options.probability <= 1))
    fail<ValueError>("the share of tokens to mask must be above 0 and at most 1; got {}.",
                     options.probability);
  const int64_t specials = std::ssize(
      tokenizer.assemble({}, options.next_sentence ? std::optional(Ids()) : std::nullopt).ids);
  if (length < specials + 2)
    fail<ValueError>("a window needs {} special tokens and at least 2 more; got a length of {}.",
                     specials, length);
  return windows(corpus, length - specials).map(Masking(corpus, options));
}

}  // namespace stretto::data
