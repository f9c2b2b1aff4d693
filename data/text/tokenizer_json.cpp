// Builds a tokenizer's steps from a tokenizer.json.
#include "data/text/tokenizer_json.h"

#include <algorithm>

#include "base/base64.h"
#include "base/format.h"
#include "base/json.h"
#include "data/text/parts.h"
#include "data/text/unicode.h"
#include "data/text/utf8.h"

namespace stretto::detail {
namespace {

constexpr std::int32_t kMostTokens = 1 << 24;
constexpr std::size_t kMostSteps = 32;

// Runs of letters, of numbers and of other marks, each with the space before it.
constexpr const char* kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

[[noreturn]] void refuse(const char* step, const std::string& type) {
  fail<ValueError>(
      "its {} is '{}', which Stretto doesn't have. It reads WordPiece, BPE and Unigram.", step,
      type);
}

void flatten_steps(const Json& step, const char* list_key, std::vector<Json>& steps) {
  if (step.is_null()) return;
  if (type_of(step) != "Sequence") return steps.push_back(step);
  for (const Json& inner : step.at(list_key)) flatten_steps(inner, list_key, steps);
}

std::int32_t checked_id(const Json& id) {
  if (!id.is_number_unsigned() || id >= kMostTokens)
    fail<ValueError>("{} is not a token's id.", dump_json(id));
  return id.get<std::int32_t>();
}

Pattern read_pattern(const Json& step) {
  const Json& pattern = step.at("pattern");
  if (pattern.contains("Regex")) return Pattern(pattern["Regex"].get<std::string>());
  return Pattern(pattern.at("String").get<std::string>(), Pattern::Syntax::literal);
}

std::u32string codes_at(const Json& step, const char* key) {
  return from_utf8(step.at(key).get<std::string>());
}

char32_t metaspace_mark(const Json& step) {
  const std::u32string mark = codes_at(step, "replacement");
  if (mark.size() != 1) fail<ValueError>("its Metaspace's replacement must be one character.");
  return mark[0];
}

// Older files have only add_prefix_space.
LeadingSpace metaspace_leading(const Json& step) {
  const auto scheme = value_or<std::string>(step, "prepend_scheme", "always");
  if (scheme == "never" || !value_or(step, "add_prefix_space", true)) return LeadingSpace::never;
  if (scheme != "first" && scheme != "always") refuse("prepend_scheme", scheme);
  return scheme == "first" ? LeadingSpace::first : LeadingSpace::always;
}

// A decoder's steps are applied to each token once, when the file is read. Decoding then only joins
// bytes, which can be done a token at a time.
class TokenDecoder {
 public:
  TokenDecoder(const std::vector<Json>& steps, TokenizerParts& parts) {
    if (parts.kind != ModelKind::character_pairs && parts.kind != ModelKind::unigram)
      return;  // the others have one way to decode
    for (const Json& step : steps) {
      const std::string type = type_of(step);
      if (type == "Replace" && !is_fused_) {
        replacements_.push_back(replace_pattern(read_pattern(step), codes_at(step, "content")));
      } else if (type == "Metaspace") {
        replacements_.emplace_back([mark = metaspace_mark(step)](std::u32string& token) {
          std::ranges::replace(token, mark, U' ');
        });
        parts.strips_leading_space = metaspace_leading(step) != LeadingSpace::never;
      } else if (type == "Strip" && is_fused_ && step.at("content") == " " &&
                 step.at("start") <= 1 && step.at("stop") == 0) {
        parts.strips_leading_space = step["start"] == 1;
      } else if (type == "ByteFallback") {
        has_bytes_ = true;
      } else if (type == "Fuse") {
        is_fused_ = true;
      } else {
        refuse("decoder", dump_json(step));
      }
    }
  }

  bool is_byte(const std::string& token) const { return has_bytes_ && fallback_byte(token); }

  std::string operator()(const std::string& token) const {
    if (const auto byte = fallback_byte(token); byte && has_bytes_) return {*byte};
    if (replacements_.empty()) return token;
    std::u32string codes = from_utf8(token);
    for (const Normalizer& replace : replacements_) replace(codes);
    return to_utf8(codes);
  }

 private:
  std::vector<Normalizer> replacements_;
  bool has_bytes_ = false;
  bool is_fused_ = false;
};

void name_token(TokenizerParts& parts, const TokenDecoder& decode, const std::string& token,
                std::int32_t id) {
  if (id >= std::ssize(parts.tokens)) parts.tokens.resize(id + 1);
  parts.is_special.resize(parts.tokens.size());
  parts.tokens[id] = decode(token);
  if (decode.is_byte(token)) parts.ids.emplace(parts.tokens[id], id);  // "a" before <0x61>
  else parts.ids[parts.tokens[id]] = id;
}

// Early files name no type.
ModelKind read_model_kind(const Json& model, const std::vector<Json>& splitters) {
  const auto type = value_or<std::string>(model, "type",
                                          model.contains("merges")        ? "BPE"
                                          : model.at("vocab").is_object() ? "WordPiece"
                                                                          : "Unigram");
  if (type != "BPE" && type != "WordPiece" && type != "Unigram") refuse("model", type);
  const auto bytes = std::ranges::find(splitters, "ByteLevel", type_of);
  if (bytes == splitters.end())
    return type == "BPE"       ? ModelKind::character_pairs
           : type == "Unigram" ? ModelKind::unigram
                               : ModelKind::word_piece;
  if (type != "BPE") refuse("model", type + " over bytes");
  if (bytes + 1 != splitters.end()) refuse("pre_tokenizer", type_of(bytes[1]) + " after ByteLevel");
  return ModelKind::byte_pairs;
}

std::string as_bytes(const std::string& token, ModelKind kind) {
  return kind == ModelKind::byte_pairs ? bytes_of_token(token) : token;
}

Merges read_merges(const Json& list, ModelKind kind) {
  Merges merges;
  for (const Json& merge : list) {
    const auto [left, right] = split_merge(merge);
    merges.emplace_back(as_bytes(left, kind), as_bytes(right, kind));
  }
  return merges;
}

WordModel read_byte_pair(const Json& model, const Vocabulary& vocabulary, ModelKind kind) {
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!value_or<std::string>(model, key, "").empty())
      refuse("model", formatted("BPE with {}", key));
  }
  if (value_or(model, "dropout", 0.0) != 0) refuse("model", "BPE with dropout");
  BytePairSettings settings{.over_characters = kind == ModelKind::character_pairs,
                            .ignore_merges = value_or(model, "ignore_merges", false),
                            .byte_fallback = value_or(model, "byte_fallback", false),
                            .fuse_unknown = value_or(model, "fuse_unk", false)};
  if (const auto found = vocabulary.find(value_or<std::string>(model, "unk_token", ""));
      found != vocabulary.end())
    settings.unknown_id = found->second;
  return byte_pair(vocabulary, read_merges(model.at("merges"), kind), settings);
}

void read_unigram(const Json& model, const TokenDecoder& decode, TokenizerParts& parts) {
  if (value_or(model, "byte_fallback", false)) refuse("model", "Unigram with byte_fallback");
  Vocabulary vocabulary;
  std::vector<double> scores;
  for (const Json& entry : model.at("vocab").get_ref<const Json::array_t&>()) {
    const auto& token = entry.at(0).get_ref<const std::string&>();
    name_token(parts, decode, token, vocabulary[token] = checked_id(scores.size()));
    scores.push_back(entry.at(1).get<double>());
  }
  const std::int32_t unknown = checked_id(model.at("unk_id"));
  if (unknown >= std::ssize(scores))
    fail<ValueError>("its unk_id, {}, is not in its vocabulary.", unknown);
  parts.encode_word = unigram(std::move(vocabulary), std::move(scores), unknown);
}

void read_model(const Json& model, const TokenDecoder& decode, TokenizerParts& parts) {
  if (parts.kind == ModelKind::unigram) return read_unigram(model, decode, parts);
  Vocabulary vocabulary;
  for (const auto& [spelling, id] : model.at("vocab").get_ref<const Json::object_t&>()) {
    const std::string token = as_bytes(spelling, parts.kind);
    name_token(parts, decode, token, vocabulary[token] = checked_id(id));
  }
  if (parts.kind != ModelKind::word_piece) {
    parts.encode_word = read_byte_pair(model, vocabulary, parts.kind);
    return;
  }
  parts.continuation = value_or<std::string>(model, "continuing_subword_prefix", "##");
  const auto unknown = value_or<std::string>(model, "unk_token", "[UNK]");
  if (!vocabulary.contains(unknown))
    fail<ValueError>("its vocabulary lacks {}, the token for unknown words.", unknown);
  const WordPieceSettings settings{vocabulary[unknown], parts.continuation,
                                   value_or<std::size_t>(model, "max_input_chars_per_word", 100)};
  parts.encode_word = word_piece(std::move(vocabulary), settings);
}

Normalizer read_normalizer(const Json& step) {
  const std::string type = type_of(step);
  if (type == "Lowercase") return lower_case;
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD")
    return
        [type](std::u32string& text) { normalize_form(text, type.back() == 'C', type[2] == 'K'); };
  if (type == "Replace") return replace_pattern(read_pattern(step), codes_at(step, "content"));
  if (type == "Precompiled")
    return precompiled_normalizer(from_base64(step.at("precompiled_charsmap").get<std::string>()));
  if (type == "Strip")
    return replace_pattern(
        Pattern(formatted("{}|{}", value_or(step, "strip_left", true) ? R"(\A\s+)" : "(*F)",
                          value_or(step, "strip_right", true) ? R"((?<!\s)\s++\z)" : "(*F)")),
        U"");
  if (type == "Prepend")
    return [prefix = codes_at(step, "prepend")](std::u32string& text) {
      if (!text.empty()) text.insert(0, prefix);
    };
  if (type != "BertNormalizer") refuse("normalizer", type);
  const bool lowercase = value_or(step, "lowercase", true);
  return BertNormalizer{value_or(step, "clean_text", true),
                        value_or(step, "handle_chinese_chars", true),
                        value_or(step, "strip_accents", lowercase), lowercase};
}

Delimiter read_delimiter(const std::string& behavior) {
  if (behavior == "Isolated") return Delimiter::isolated;
  if (behavior == "Removed") return Delimiter::removed;
  if (behavior == "MergedWithPrevious") return Delimiter::merged_with_previous;
  if (behavior == "MergedWithNext") return Delimiter::merged_with_next;
  if (behavior == "Contiguous") return Delimiter::contiguous;
  refuse("Split's behavior", behavior);
}

void read_splitter(const Json& step, std::vector<WordSplitter>& splitters) {
  const std::string type = type_of(step);
  if (type == "BertPreTokenizer") {
    splitters.emplace_back(split_like_bert);
  } else if (type == "Split") {
    splitters.push_back(split_at_pattern(read_pattern(step),
                                         read_delimiter(step.at("behavior").get<std::string>()),
                                         value_or(step, "invert", false)));
  } else if (type == "WhitespaceSplit") {
    splitters.push_back(split_at_pattern(Pattern(R"(\s+)"), Delimiter::removed));
  } else if (type == "Digits") {
    const bool is_each = value_or(step, "individual_digits", false);
    splitters.push_back(
        split_at_pattern(Pattern(is_each ? R"(\p{N})" : R"(\p{N}+)"), Delimiter::isolated));
  } else if (type == "Metaspace") {
    splitters.push_back(mark_spaces(metaspace_mark(step), metaspace_leading(step)));
    if (value_or(step, "split", true))
      splitters.push_back(split_at_pattern(
          Pattern(step["replacement"].get<std::string>(), Pattern::Syntax::literal),
          Delimiter::merged_with_next));
  } else if (type == "ByteLevel") {
    if (value_or(step, "add_prefix_space", true))
      splitters.push_back(mark_spaces(U' ', LeadingSpace::always));
    if (value_or(step, "use_regex", true))
      splitters.push_back(split_at_pattern(Pattern(kGpt2Words), Delimiter::isolated));
  } else {
    refuse("pre_tokenizer", type);
  }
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

void read_added_token(const Json& fields, const TokenDecoder& decode, TokenizerParts& parts) {
  const auto content = fields.at("content").get<std::string>();
  AddedToken token{from_utf8(content),
                   checked_id(fields.at("id")),
                   value_or(fields, "single_word", false),
                   value_or(fields, "lstrip", false),
                   value_or(fields, "rstrip", false),
                   value_or(fields, "special", false)};
  name_token(parts, decode, content, token.id);
  parts.ids[content] = token.id;
  parts.is_special[token.id] = token.is_special;
  if (!value_or(fields, "normalized", !parts.is_special[token.id]))
    return parts.added_raw.add(token);
  for (const Normalizer& normalize : parts.normalizers) normalize(token.content);
  parts.added_normalized.add(token);
}

}  // namespace

std::vector<Json> steps_of(const Json& document, const char* key, const char* list_key) {
  std::vector<Json> steps;
  flatten_steps(value_or(document, key, Json()), list_key, steps);
  if (steps.size() > kMostSteps)
    fail<ValueError>("its {} has {} steps, and the most is {}.", key, steps.size(), kMostSteps);
  return steps;
}

std::pair<std::string, std::string> split_merge(const Json& merge) {
  if (!merge.is_string()) return {merge.at(0).get<std::string>(), merge.at(1).get<std::string>()};
  const auto& line = merge.get_ref<const std::string&>();
  const std::size_t space = line.find(' ');
  if (space == std::string::npos) fail<ValueError>("the merge '{}' is not two tokens.", line);
  return {line.substr(0, space), line.substr(space + 1)};
}

TokenizerParts parse_tokenizer(std::string json) {
  require_unicode();
  TokenizerParts parts{std::move(json)};
  try {
    const Json document = parse_json(parts.json);
    const std::vector<Json> splitters = steps_of(document, "pre_tokenizer", "pretokenizers");
    parts.kind = read_model_kind(document.at("model"), splitters);
    for (const Json& step : splitters) read_splitter(step, parts.splitters);
    for (const Json& step : steps_of(document, "normalizer", "normalizers"))
      parts.normalizers.push_back(read_normalizer(step));
    const TokenDecoder decode(steps_of(document, "decoder", "decoders"), parts);
    read_model(document.at("model"), decode, parts);
    for (const Json& step : steps_of(document, "post_processor", "processors"))
      read_post_processor(step, parts);
    for (const Json& token : value_or(document, "added_tokens", Json::array()))
      read_added_token(token, decode, parts);
  } catch (const Json::exception& error) {
    fail<FileError>("it is damaged, or is no tokenizer.json: {}", error.what());
  }
  return parts;
}

}  // namespace stretto::detail
