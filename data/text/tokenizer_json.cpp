// Builds a tokenizer's steps from a tokenizer.json.

#include "base/format.h"
#include "base/json.h"
#include "data/text/parts.h"
#include "data/text/unicode.h"
#include "data/text/utf8.h"

namespace stretto::detail {
namespace {

constexpr std::int32_t kMostTokens = 1 << 24;

[[noreturn]] void refuse(const char* step, const std::string& type) {
  fail<ValueError>(
      "its {} is '{}', which Stretto doesn't have. It reads WordPiece, as BERT uses, and "
      "byte-level BPE, as GPT-2 uses.",
      step, type);
}

template <class T>
T value_or(const Json& object, const char* key, T fallback) {
  return object.contains(key) && !object[key].is_null() ? object[key].get<T>() : fallback;
}

std::string type_of(const Json& step) { return value_or<std::string>(step, "type", "none"); }

// A step that may be absent, or a Sequence of several.
std::vector<Json> steps_of(const Json& document, const char* key, const char* list_key) {
  const Json step = value_or(document, key, Json());
  if (step.is_null()) return {};
  if (type_of(step) == "Sequence") return step.at(list_key).get<std::vector<Json>>();
  return std::vector<Json>(1, step);
}

std::int32_t checked_id(const Json& id) {
  if (!id.is_number_unsigned() || id >= kMostTokens)
    fail<ValueError>("{} is not a token's id.", dump_json(id));
  return id.get<std::int32_t>();
}

void name_token(TokenizerParts& parts, const std::string& token, std::int32_t id) {
  if (id >= std::ssize(parts.tokens)) parts.tokens.resize(id + 1);
  parts.is_special.resize(parts.tokens.size());
  parts.tokens[id] = token;
  parts.ids[token] = id;
}

Merges read_merges(const Json& list) {
  Merges merges;
  for (const Json& merge : list) {
    const std::string line =
        merge.is_string() ? merge.get<std::string>()
                          : merge.at(0).get<std::string>() + " " + merge.at(1).get<std::string>();
    const std::size_t space = line.find(' ');
    if (space == std::string::npos) fail<ValueError>("the merge '{}' is not two tokens.", line);
    merges.emplace_back(bytes_of_token(line.substr(0, space)),
                        bytes_of_token(line.substr(space + 1)));
  }
  return merges;
}

// Early files name no type.
void read_model(const Json& model, TokenizerParts& parts) {
  const auto type = value_or<std::string>(model, "type",
                                          model.contains("merges")        ? "BPE"
                                          : model.at("vocab").is_object() ? "WordPiece"
                                                                          : "Unigram");
  if (type != "BPE" && type != "WordPiece") refuse("model", type);
  parts.is_byte_level = type == "BPE";
  for (const auto& [token, id] : model.at("vocab").get_ref<const Json::object_t&>())
    name_token(parts, parts.is_byte_level ? bytes_of_token(token) : token, checked_id(id));
  parts.continuation =
      value_or<std::string>(model, "continuing_subword_prefix", parts.is_byte_level ? "" : "##");
  if (parts.is_byte_level) {
    if (!parts.continuation.empty() ||
        !value_or<std::string>(model, "end_of_word_suffix", "").empty() ||
        value_or(model, "byte_fallback", false))
      refuse("model", "BPE over characters");
    parts.encode_word = byte_pair(parts.ids, read_merges(model.at("merges")),
                                  value_or(model, "ignore_merges", false));
    return;
  }
  const auto unknown = value_or<std::string>(model, "unk_token", "[UNK]");
  if (!parts.ids.contains(unknown))
    fail<ValueError>("its vocabulary lacks {}, the token for unknown words.", unknown);
  parts.encode_word =
      word_piece(parts.ids, {parts.ids[unknown], parts.continuation,
                             value_or<std::size_t>(model, "max_input_chars_per_word", 100)});
}

Normalizer read_normalizer(const Json& step) {
  const std::string type = type_of(step);
  if (type == "Lowercase") return lower_case;
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD")
    return
        [type](std::u32string& text) { normalize_form(text, type.back() == 'C', type[2] == 'K'); };
  if (type != "BertNormalizer") refuse("normalizer", type);
  const bool lowercase = value_or(step, "lowercase", true);
  return BertNormalizer{value_or(step, "clean_text", true),
                        value_or(step, "handle_chinese_chars", true),
                        value_or(step, "strip_accents", lowercase), lowercase};
}

WordSplitter read_splitter(const std::vector<Json>& steps, bool is_byte_level) {
  std::vector<std::string> types;
  for (const Json& step : steps) types.push_back(type_of(step));
  if (join(types) != (is_byte_level ? "ByteLevel" : "BertPreTokenizer"))
    refuse("pre_tokenizer", types.empty() ? "none" : join(types));
  if (!is_byte_level) return split_like_bert;
  if (!value_or(steps[0], "use_regex", true))
    refuse("pre_tokenizer", "ByteLevel without its regex");
  if (!value_or(steps[0], "add_prefix_space", true)) return split_like_gpt2;
  return [](std::u32string_view text, const WordSink& sink) {
    split_like_gpt2((text.starts_with(U' ') ? U"" : U" ") + std::u32string(text), sink);
  };
}

std::vector<Piece> read_template(const Json& items, const Json& special_tokens) {
  std::vector<Piece> pieces;
  for (const Json& item : items) {
    const bool is_text = item.contains("Sequence");
    const Json& fields = item.at(is_text ? "Sequence" : "SpecialToken");
    const auto type = fields.at("type_id").get<std::uint8_t>();
    const auto name = fields.at("id").get<std::string>();
    if (is_text) pieces.push_back({name == "A" ? 0 : 1, 0, type});
    else
      for (const Json& id : special_tokens.at(name).at("ids"))
        pieces.push_back({-1, checked_id(id), type});
  }
  return pieces;
}

void read_post_processor(const Json& step, TokenizerParts& parts) {
  const std::string type = type_of(step);
  if (type == "ByteLevel") return;  // it changes only offsets
  if (type == "TemplateProcessing") {
    parts.single = read_template(step.at("single"), step.at("special_tokens"));
    parts.pair = read_template(step.at("pair"), step.at("special_tokens"));
    return;
  }
  if (type != "BertProcessing" && type != "RobertaProcessing") refuse("post_processor", type);
  const Piece first{-1, checked_id(step.at("cls").at(1))};
  const Piece last{-1, checked_id(step.at("sep").at(1))};
  parts.single = {first, {0}, last};
  if (type == "BertProcessing") parts.pair = {first, {0}, last, {1, 0, 1}, {-1, last.id, 1}};
  else parts.pair = {first, {0}, last, last, {1}, last};
}

void read_added_token(const Json& fields, TokenizerParts& parts) {
  const auto content = fields.at("content").get<std::string>();
  AddedToken token{from_utf8(content), checked_id(fields.at("id")),
                   value_or(fields, "single_word", false), value_or(fields, "lstrip", false),
                   value_or(fields, "rstrip", false)};
  name_token(parts, content, token.id);
  parts.is_special[token.id] = value_or(fields, "special", false);
  if (!value_or(fields, "normalized", !parts.is_special[token.id]))
    return parts.added_raw.add(token);
  for (const Normalizer& normalize : parts.normalizers) normalize(token.content);
  parts.added_normalized.add(token);
}

}  // namespace

TokenizerParts parse_tokenizer(std::string json) {
  require_unicode();
  TokenizerParts parts{std::move(json)};
  try {
    const Json document = parse_json(parts.json);
    read_model(document.at("model"), parts);
    for (const Json& step : steps_of(document, "normalizer", "normalizers"))
      parts.normalizers.push_back(read_normalizer(step));
    parts.split_words =
        read_splitter(steps_of(document, "pre_tokenizer", "pretokenizers"), parts.is_byte_level);
    for (const Json& step : steps_of(document, "post_processor", "processors"))
      read_post_processor(step, parts);
    for (const Json& token : value_or(document, "added_tokens", Json::array()))
      read_added_token(token, parts);
  } catch (const Json::exception& error) {
    fail<FileError>("it is damaged, or is no tokenizer.json: {}", error.what());
  }
  return parts;
}

}  // namespace stretto::detail
