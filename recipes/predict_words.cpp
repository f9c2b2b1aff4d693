// Predictions of a run that tags each word.

#include <algorithm>

#include "base/format.h"
#include "data/text/pattern.h"
#include "data/text/utf8.h"
#include "recipes/predict.h"
#include "stretto/autograd/nn_ops.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/conll.h"

namespace stretto::recipe {
namespace {

// Words as CoNLL files usually have them. A link stays whole, and so does a word with marks inside,
// but for the ending 's. Any other mark is a word, and so is each Chinese character.
constexpr const char* kWords =
    R"(https?://\S+|\p{Han}|['’]s\b|[@#]?(?:(?!\p{Han})[\p{L}\p{N}\p{M}_]|(?<=[\p{L}\p{N}])(?:[-.&]|['’](?!s\b)|(?<=\d)[,:/](?=\d))(?=[\p{L}\p{N}]))++|\S)";

struct Sentence {
  std::string text;
  data::TaggedSentence words;
  std::vector<int64_t> offsets;  // of each word in the text
};

Sentence sentence_of(const std::string& text, const detail::Pattern& words) {
  Sentence sentence;
  words.partition(detail::from_utf8(text), [&](std::u32string_view piece, bool is_word) {
    if (is_word) sentence.offsets.push_back(std::ssize(sentence.text));
    if (is_word) sentence.words.words.push_back(detail::to_utf8(piece));
    sentence.text += detail::to_utf8(piece);
  });
  return sentence;
}

Sentence sentence_of(const data::TaggedSentence& words) {
  Sentence sentence{join(words.words, " "), words};
  int64_t offset = 0;
  for (const std::string& word : words.words)
    sentence.offsets.push_back(std::exchange(offset, offset + std::ssize(word) + 1));
  return sentence;
}

void add_entities(const Sentence& sentence, Prediction& prediction) {
  std::vector<std::string> listed;
  for (const auto& [type, first, end] : data::entities_in(prediction.tags)) {
    Entity entity{type, "", sentence.offsets[first],
                  sentence.offsets[end - 1] + std::ssize(prediction.words[end - 1])};
    entity.text = sentence.text.substr(entity.begin, entity.end - entity.begin);
    for (int64_t word = first; word < end; ++word)
      entity.score += prediction.scores[word] / static_cast<double>(end - first);
    listed.push_back(formatted("{} ({})", entity.text, type));
    prediction.entities.push_back(entity);
  }
  prediction.label = join(listed, "; ");
}

// `scores` has the probability of each word's tag.
std::vector<Prediction> tag_sentences(const Run& run, std::span<const Sentence> sentences) {
  const auto guard = no_grad();
  std::vector<data::TaggedSentence> words;
  std::vector<Prediction> predictions;
  for (const Sentence& sentence : sentences) {
    words.push_back(sentence.words);
    predictions.push_back({.input = sentence.text, .words = sentence.words.words});
  }
  const std::vector<data::WordSpan> spans =
      data::encode_words(words, *run.tokenizer, run.table->options.max_length);
  for (std::size_t first = 0; first < spans.size(); first += run.batch_size) {
    const std::span part = std::span(spans).subspan(
        first, std::min<std::size_t>(run.batch_size, spans.size() - first));
    std::vector<data::Encoding> encodings;
    for (const data::WordSpan& span : part) encodings.push_back(span.encoding);
    const Selection best =
        max(softmax(run.module(data::pad_batch(encodings).tensors()).to(Device::cpu()), 2), 2);
    if (!all(isfinite(best.values)).item<bool>())
      fail<Error>("the model's output is not finite: its training diverged.");
    for (int64_t i = 0; i < std::ssize(part); ++i) {
      Prediction& prediction = predictions[part[i].sentence];
      const Tensor places = tensor(part[i].places);
      for (const int64_t tag : best.indices[i][places].to_vector<int64_t>())
        prediction.tags.push_back(run.class_names.at(tag));
      std::ranges::copy(best.values[i][places].to_vector<double>(),
                        std::back_inserter(prediction.scores));
    }
  }
  for (std::size_t i = 0; i < predictions.size(); ++i) add_entities(sentences[i], predictions[i]);
  return predictions;
}

// Such files are often named .txt, so a line that ends in one of the run's tags tells too.
bool is_conll(const Run& run, detail::LineReader& lines) {
  const std::string ending = detail::text_extension(lines.path);
  if (ending == ".csv" || ending == ".jsonl") return false;
  const std::string_view start = lines.peek();
  const std::string_view line =
      detail::trimmed(start.substr(0, start.find('\n', start.find_first_not_of(" \t\n"))));
  const std::size_t gap = line.find_last_of(" \t");
  return ending == ".conll" || line.starts_with("-DOCSTART-") ||
         (gap != std::string_view::npos &&
          std::ranges::count(run.class_names, line.substr(gap + 1)) > 0);
}

}  // namespace

std::vector<Prediction> tag_rows(const Run& run, const data::Table& head,
                                 const std::vector<data::Table::Row>& rows) {
  const detail::Pattern words(kWords);
  const std::size_t column = head.column(run.table->options.text.at(0));
  std::vector<Sentence> sentences;
  for (const data::Table::Row& row : rows)
    sentences.push_back(sentence_of(row.cells[column], words));
  std::vector<Prediction> predictions = tag_sentences(run, sentences);
  const auto columns = std::make_shared<const std::vector<std::string>>(head.columns);
  for (std::size_t i = 0; run.keeps_cells && i < rows.size(); ++i) {
    predictions[i].cells = rows[i].cells;
    predictions[i].columns = columns;
  }
  return predictions;
}

void tag_file(const Run& run, const std::string& path, const Run::Sink& sink) {
  detail::LineReader lines(path);
  if (is_conll(run, lines)) {
    if (detail::is_pipe(path))
      fail<FileError>("'{}' is a pipe, and CoNLL is read only from a file.", path);
    std::vector<Sentence> sentences;
    for (const data::TaggedSentence& words : data::read_conll(path, /*needs_tags=*/false))
      sentences.push_back(sentence_of(words));
    return sink(tag_sentences(run, sentences));
  }
  const std::unique_ptr<detail::TableReader> reader = open_input(run, std::move(lines));
  std::vector<data::Table::Row> rows;
  for (data::Table::Row row; reader->next(row);) {
    if (std::ssize(rows) == run.batch_size)
      sink(tag_rows(run, reader->head, std::exchange(rows, {})));
    rows.push_back(row);
  }
  if (rows.empty()) fail<FileError>("'{}' has no text.", path);
  sink(tag_rows(run, reader->head, rows));
}

}  // namespace stretto::recipe
