// The `conll` data set: sentences with a tag on each word.

#include "recipes/data_digest.h"
#include "recipes/entries/entries.h"
#include "recipes/entries/hold_out_keys.h"
#include "stretto/data/conll.h"

namespace stretto::recipe {
namespace {

struct ConllKeys : HoldOutKeys {};

void fields(ConllKeys& o, Fields& list) {
  o.add_to(list,
           "a file with a word and its tag on each line, and an empty line after each sentence");
}

// A word's span, with the word in brackets.
std::string word_in_context(const data::TaggedSentence& sentence, const data::WordSpan& span,
                            int64_t place) {
  std::string text = formatted("line {}:", sentence.line);
  for (int64_t i = 0; i < std::ssize(span.places); ++i) {
    const std::string& word = sentence.words[span.first_word + i];
    text += span.places[i] == place ? " ⟦" + word + "⟧" : " " + word;
  }
  return text;
}

DataSource conll_source(const ConllKeys& o, const ModelContext& known) {
  constexpr std::size_t kMostTags = 1000;
  if (!known.text) fail<ValueError>("tagged words need a model that brings a tokenizer.");
  const auto parts = std::make_shared<const std::array<std::vector<data::TaggedSentence>, 2>>(
      o.split(!known.is_finished, [](const std::string& path) { return data::read_conll(path); }));
  std::vector<std::string> tags = known.class_names;
  if (tags.empty()) {
    std::vector<data::TaggedSentence> all = parts->at(0);
    all.insert(all.end(), parts->at(1).begin(), parts->at(1).end());
    tags = data::tags_in(all);
    if (tags.size() < 2 || tags.size() > kMostTags)
      fail<FileError>("'{}' has {} different tag(s) in its last column, and there must be 2 to {}.",
                      o.train.text, tags.size(), kMostTags);
    notify(formatted("The tags are: {}.", some_of(tags, 40)));
  }
  const auto spans_of = [parts, text = *known.text,
                         length = max_length_for(o.max_length, *known.text)](int part) {
    return data::encode_words(parts->at(part), text.tokenizer, length);
  };
  const auto read = [=](data::Split split) {
    const int part = split == data::Split::train ? 0 : 1;
    return parts->at(part).empty() ? data::Dataset()
                                   : data::tagged_samples(parts->at(part), spans_of(part), tags);
  };
  const auto describe = [=](const std::vector<SamplePlace>& wanted) {
    const std::vector<data::WordSpan> spans = spans_of(1);
    std::vector<std::string> texts;
    for (const auto& [sample, place] : wanted)
      texts.push_back(word_in_context(parts->at(1)[spans[sample].sentence], spans[sample], place));
    return texts;
  };
  return {.read = read,
          .digest = [path = o.train.text] { return digest_of_data({path}); },
          .holds_out = o.eval.is_null(),
          .describe = describe};
}

}  // namespace

void add_word_data(Catalogue& catalogue) {
  catalogue.add_data<ConllKeys>("conll",
                                "sentences with a tag on each word, such as for named entities",
                                {.target = Task::Target::word, .has_text = true}, conll_source);
}

}  // namespace stretto::recipe
