#include "stretto/data/conll.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/format.h"
#include "data/text_file.h"
#include "stretto/tensor/factories.h"

namespace stretto::data {
namespace {

bool has_prefix(std::string_view tag) {
  return tag.size() > 2 && tag[1] == '-' &&
         std::string_view("BIESLUbieslu").find(tag[0]) != std::string_view::npos;
}

// A spreadsheet quotes a cell that has a quote in it.
std::string unquoted(std::string_view cell) {
  if (cell.size() < 4 || cell.front() != '"' || cell.back() != '"' ||
      cell.find("\"\"", 1) >= cell.size() - 2)
    return std::string(cell);
  std::string text;
  for (std::size_t i = 1; i + 1 < cell.size(); i += cell[i] == '"' ? 2 : 1) text += cell[i];
  return text;
}

std::vector<std::string> columns_of(std::string_view line) {
  const char separator = line.find('\t') != std::string_view::npos ? '\t' : ' ';
  std::vector<std::string> columns;
  while (!line.empty()) {
    const std::size_t end = std::min(line.find(separator), line.size());
    if (const std::string_view cell = detail::trimmed(line.substr(0, end)); !cell.empty())
      columns.push_back(unquoted(cell));
    line.remove_prefix(std::min(end + 1, line.size()));
  }
  return columns;
}

std::string usual_spelling(std::string tag) {
  if ((tag == "o" || has_prefix(tag)) && tag[0] >= 'a')
    tag[0] = static_cast<char>(tag[0] - 'a' + 'A');
  return tag;
}

// A hashtag is a word, and so is "#" with a tag.
bool is_comment(std::string_view line, const std::vector<std::string>& columns) {
  return line.starts_with("# ") && line.find('\t') == std::string_view::npos &&
         columns.size() > 1 && usual_spelling(columns.back()) != "O" && !has_prefix(columns.back());
}

}  // namespace

std::vector<TaggedSentence> read_conll(const std::string& path, bool needs_tags) {
  std::vector<TaggedSentence> sentences;
  detail::LineReader lines(path);
  std::size_t width = 0;
  bool is_in_sentence = false;
  while (const std::optional<std::string_view> line = lines.next()) {
    const std::vector<std::string> columns = columns_of(*line);
    if (columns.empty() || columns[0] == "-DOCSTART-" ||
        (!is_in_sentence && is_comment(*line, columns))) {
      is_in_sentence = false;
      continue;
    }
    if (width == 0) width = columns.size();
    if (columns.size() != width)
      fail<FileError>(
          "'{}', line {}: it has {} column(s), and line {} has {}. Each line needs a word and its "
          "tag, with no title above.",
          path, lines.line, columns.size(), sentences[0].line, width);
    if (needs_tags && width < 2)
      fail<FileError>("'{}', line {}: it has no tag. Each line needs a word, a tab and its tag.",
                      path, lines.line);
    if (!std::exchange(is_in_sentence, true)) sentences.push_back({.line = lines.line});
    sentences.back().words.push_back(columns[0]);
    if (width > 1) sentences.back().tags.push_back(usual_spelling(columns.back()));
  }
  if (sentences.empty()) fail<FileError>("'{}' has no words.", path);
  return sentences;
}

std::vector<std::string> tags_in(const std::vector<TaggedSentence>& sentences) {
  std::set<std::string> sorted;
  for (const TaggedSentence& sentence : sentences)
    sorted.insert(sentence.tags.begin(), sentence.tags.end());
  std::vector<std::string> tags(sorted.erase("O"), "O");
  tags.insert(tags.end(), sorted.begin(), sorted.end());
  return tags;
}

std::vector<WordSpan> encode_words(const std::vector<TaggedSentence>& sentences,
                                   const Tokenizer& tokenizer, int64_t max_length) {
  const std::vector<int64_t> frame = tokenizer.assemble({-1}).ids;
  const int64_t lead = std::ranges::find(frame, -1) - frame.begin();
  const int64_t room = max_length - std::ssize(frame) + 1;
  if (room < 1)
    fail<ValueError>("max_length must leave room for a word beside the special tokens; got {}.",
                     max_length);
  // Byte-level tokenizers spell a word with the space before it.
  const auto ids_of = [&](const std::string& word) {
    return tokenizer
        .encode({" " + word}, {.add_special_tokens = false, .split_special_tokens = true})
        .ids;
  };
  std::vector<WordSpan> spans;
  for (int64_t sentence = 0; sentence < std::ssize(sentences); ++sentence) {
    const std::vector<std::string>& words = sentences[sentence].words;
    for (int64_t word = 0; word < std::ssize(words); ++word) {
      std::vector<int64_t> ids = ids_of(words[word]);
      if (ids.empty()) ids = ids_of("?");  // it was all invisible
      ids.resize(std::min<int64_t>(std::ssize(ids), room));
      if (word == 0 || std::ssize(spans.back().encoding.ids) + std::ssize(ids) > room)
        spans.push_back({sentence, word});
      WordSpan& span = spans.back();
      span.places.push_back(lead + std::ssize(span.encoding.ids));
      span.encoding.ids.insert(span.encoding.ids.end(), ids.begin(), ids.end());
    }
  }
  for (WordSpan& span : spans) span.encoding = tokenizer.assemble(span.encoding.ids);
  return spans;
}

Dataset tagged_samples(const std::vector<TaggedSentence>& sentences,
                       const std::vector<WordSpan>& spans, const std::vector<std::string>& tags) {
  constexpr int64_t kNoLabel = -100;
  std::vector<std::vector<int64_t>> labels;
  for (const WordSpan& span : spans) {
    std::vector<int64_t>& own = labels.emplace_back(span.encoding.ids.size(), kNoLabel);
    for (int64_t i = 0; i < std::ssize(span.places); ++i) {
      const std::string& tag = sentences.at(span.sentence).tags.at(span.first_word + i);
      own[span.places[i]] = std::ranges::find(tags, tag) - tags.begin();
      if (own[span.places[i]] == std::ssize(tags))
        fail<FileError>("line {}: '{}' is not one of the tags that training knew: {}.",
                        sentences[span.sentence].line + span.first_word + i, tag,
                        some_of(tags, 20));
    }
  }
  auto read = [spans, labels = std::move(labels)](const std::vector<int64_t>& indices) {
    std::vector<Encoding> chosen;
    for (const int64_t index : indices) chosen.push_back(spans[index].encoding);
    Batch batch = pad_batch(chosen);
    const Tensor padded = full_like(batch["inputs"], kNoLabel);
    for (int64_t i = 0; i < std::ssize(indices); ++i)
      std::ranges::copy(labels[indices[i]], padded.data<int64_t>() + i * padded.size(1));
    batch.set("labels", padded);
    return batch;
  };
  return {std::ssize(spans), std::move(read), tags};
}

std::vector<TaggedSpan> entities_in(const std::vector<std::string>& tags) {
  std::vector<TaggedSpan> entities;
  bool is_open = false;
  for (int64_t i = 0; i < std::ssize(tags); ++i) {
    const char prefix = has_prefix(tags[i]) ? tags[i][0] : tags[i] == "O" ? 'O' : 'S';
    const std::string type = tags[i].substr(has_prefix(tags[i]) ? 2 : 0);
    const bool may_continue = prefix == 'I' || prefix == 'E' || prefix == 'L';
    if (is_open && may_continue && entities.back().type == type) entities.back().end = i + 1;
    else if (prefix != 'O') entities.push_back({type, i, i + 1});
    is_open = prefix == 'B' || prefix == 'I';
  }
  return entities;
}

}  // namespace stretto::data
