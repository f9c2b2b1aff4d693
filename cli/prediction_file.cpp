#include "cli/prediction_file.h"

#include "base/format.h"
#include "base/json.h"
#include "cli/output.h"
#include "data/text_file.h"

namespace stretto::cli {
namespace {

using detail::dump_json;
using detail::Json;

std::string score_text(double score) { return formatted("{}", static_cast<float>(score)); }

std::vector<std::string> cells_of(const Prediction& prediction) {
  return prediction.columns ? prediction.cells : std::vector{prediction.input};
}

}  // namespace

std::string tags_as_json(const Prediction& prediction) {
  Json entities = Json::array();
  // JSON's readers count characters, and not bytes.
  const auto characters = [&](int64_t bytes, const std::string& text) {
    return std::count_if(text.begin(), text.begin() + bytes, [](char byte) {
      return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80;
    });
  };
  for (const Entity& entity : prediction.entities)
    entities.push_back({{"type", entity.type},
                        {"text", entity.text},
                        {"start", characters(entity.begin, prediction.input)},
                        {"end", characters(entity.end, prediction.input)},
                        {"score", entity.score}});
  return formatted(R"(,"words":{},"tags":{},"entities":{})", dump_json(prediction.words),
                   dump_json(prediction.tags), dump_json(entities));
}

PredictionFile::PredictionFile(const Run& run, std::string path, std::string format)
    : run_(run), path_(std::move(path)), format_(std::move(format)) {
  for (const char* known : {"csv", "tsv", "jsonl"}) {
    if (format_.empty() && detail::lowercase(path_).ends_with(std::string(".") + known))
      format_ = known;
  }
  if (format_.empty())
    fail<ValueError>("for this run, --output names a .csv, .tsv or .jsonl file.");
  if (detail::is_present(path_))
    fail<ValueError>("'{}' exists already. Choose a new name, so that nothing is overwritten.",
                     path_);
  if (!path_.empty()) file_.emplace(path_);
}

std::string PredictionFile::free_name(std::string name) const {
  while (std::ranges::count(columns_, name) > 0) name += "_new";
  return name;
}

std::string PredictionFile::delimited(std::vector<std::string> cells) const {
  for (std::string& cell : cells) cell = csv_cell(cell);
  return join(cells, format_ == "tsv" ? "\t" : ",") + "\n";
}

// The header, if this is the first prediction.
std::string PredictionFile::begin(const Prediction& first) {
  const bool is_new = columns_.empty();
  if (!is_new && first.columns == source_columns_) return "";
  source_columns_ = first.columns;
  const std::vector<std::string> own =
      first.columns ? *first.columns
                    : std::vector<std::string>{run_.tags_words                            ? "text"
                                               : run_.window > 0 && run_.sample_rate == 0 ? "series"
                                                                                          : "file"};
  if (!is_new && format_ != "jsonl" && own != columns_)
    fail<FileError>(
        "one file has the columns {}, and another {}. Predict them apart, or into a .jsonl file.",
        some_of(columns_), some_of(own));
  columns_ = own;
  if (!is_new || format_ == "jsonl") return "";
  std::vector<std::string> header = columns_;
  if (!run_.embeds) header.push_back(free_name("prediction"));
  for (std::size_t i = 0;
       !run_.tags_words && i < (run_.embeds ? first.scores.size() : run_.class_names.size()); ++i)
    header.push_back(
        free_name(run_.embeds ? formatted("embedding_{}", i) : "score_" + run_.class_names[i]));
  return delimited(header);
}

std::string PredictionFile::table_row(const Prediction& prediction) const {
  std::vector<std::string> cells = cells_of(prediction);
  if (!run_.embeds) cells.push_back(prediction.label);
  if (run_.embeds || (!run_.class_names.empty() && !run_.tags_words))
    std::ranges::transform(prediction.scores, std::back_inserter(cells), score_text);
  return delimited(std::move(cells));
}

// A row of JSON Lines keeps its own types. Any other's cells stay text.
std::string PredictionFile::json_row(const Prediction& prediction) const {
  std::vector<std::string> members;
  const auto add = [&](const std::string& name, const std::string& json) {
    members.push_back(json_quoted(name) + ":" + json);
  };
  const Json original =
      prediction.input.starts_with('{') ? detail::try_parse_json(prediction.input) : Json();
  const std::vector<std::string> cells = cells_of(prediction);
  const bool is_json = original.is_object() && !(cells.size() == 1 && cells[0] == prediction.input);
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (!is_json) add(columns_[i], json_quoted(cells[i]));
    else if (original.contains(columns_[i])) add(columns_[i], dump_json(original[columns_[i]]));
  }
  const bool has_value = run_.class_names.empty() && !run_.embeds;
  if (!run_.embeds)
    add(free_name("prediction"), has_value ? prediction.label : json_quoted(prediction.label));
  if (run_.tags_words || has_value)
    return "{" + join(members, ",") + (has_value ? "" : tags_as_json(prediction)) + "}\n";
  std::vector<std::string> scores;
  for (const double score : prediction.scores)
    scores.push_back((run_.embeds ? "" : json_quoted(run_.class_names[scores.size()]) + ":") +
                     score_text(score));
  add(free_name(run_.embeds ? "embedding" : "scores"),
      run_.embeds ? "[" + join(scores, ",") + "]" : "{" + join(scores, ",") + "}");
  return "{" + join(members, ",") + "}\n";
}

void PredictionFile::add(const std::vector<Prediction>& predictions) {
  std::string text;
  for (const Prediction& prediction : predictions) {
    text += begin(prediction);
    text += format_ == "jsonl" ? json_row(prediction) : table_row(prediction);
  }
  is_ascii_ = is_ascii_ && detail::is_ascii(text);
  if (file_) file_->write(text);
  else print(text);
}

// Excel takes a file for UTF-8 only if it has the byte-order mark, which some scripts stumble over.
void PredictionFile::commit() {
  if (!file_) return;
  file_->commit();
  file_.reset();
  if (is_ascii_ || format_ == "jsonl") return;
  const detail::InputFile plain(path_);
  const detail::AtomicFile marked(path_);
  marked.write("\uFEFF");
  std::string block;
  for (int64_t offset = 0; offset < plain.size(); offset += std::ssize(block)) {
    block.resize(std::min<int64_t>(plain.size() - offset, 1 << 20));
    plain.read(offset, block.data(), std::ssize(block));
    marked.write(block);
  }
  marked.commit();
}

}  // namespace stretto::cli
