// A tokenizer's folder. Whichever files it has, they become the contents of one tokenizer.json.
#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "base/format.h"
#include "base/json.h"
#include "data/text/parts.h"
#include "data/text/tokenizer_settings.h"
#include "data/text_file.h"
#include "stretto/data/tokenizer.h"

namespace stretto::data {
namespace {

using detail::dump_json;
using detail::is_present;
using detail::Json;
using detail::ModelKind;
using detail::parse_json;
using detail::try_parse_json;

struct Role {
  const char* key;
  const char* in_bert;
  const char* in_gpt2;
  const char* in_llama;
};

constexpr const char* kEndOfText = "<|endoftext|>";
constexpr std::array<Role, 7> kRoles = {{{"unk_token", "[UNK]", kEndOfText, "<unk>"},
                                         {"cls_token", "[CLS]", "", ""},
                                         {"sep_token", "[SEP]", "", ""},
                                         {"pad_token", "[PAD]", "", ""},
                                         {"mask_token", "[MASK]", "", ""},
                                         {"bos_token", "", kEndOfText, "<s>"},
                                         {"eos_token", "", kEndOfText, "</s>"}}};

Json read_json(const std::string& path) {
  Json json = try_parse_json(detail::read_text(path));
  if (!json.is_object())
    fail<FileError>("'{}' is not a whole JSON object. Copy or download it again.", path);
  return json;
}

// The token that the settings give a role, as a string or as an object.
std::string token_for(const Json& settings, const char* key, const char* usual) {
  const Json token = settings.value(key, Json());
  return token.is_null() ? usual
                         : (token.is_object() ? token.at("content") : token).get<std::string>();
}

// An entry of added_tokens, with the keys that `tokenizers` insists on.
Json added_token(const std::string& content, const Json& fields) {
  Json token = {{"content", content}, {"single_word", false},
                {"lstrip", false},    {"rstrip", false},
                {"special", false},   {"normalized", !fields.value("special", false)}};
  token.update(fields);
  return token;
}

std::string with_added_tokens(const std::string& json, const std::vector<Json>& tokens) {
  Json document = parse_json(json);
  std::vector<Json> all = document["added_tokens"].is_array()
                              ? document["added_tokens"].get<std::vector<Json>>()
                              : std::vector<Json>();
  for (const Json& token : tokens) {
    const auto listed =
        std::ranges::find_if(all, [&](const Json& other) { return other["id"] == token["id"]; });
    if (listed != all.end()) (*listed)["special"] = token["special"];
    else all.push_back(token);
  }
  document["added_tokens"] = all;
  return dump_json(document);
}

// Some folders have their last tokens only in tokenizer_config.json.
std::vector<Json> tokens_beyond(int64_t vocab_size, const Setting& settings) {
  std::map<int64_t, Json> by_id;
  if (const Setting* described = settings.find("added_tokens_decoder")) {
    for (const Setting& item : described->items) {
      const int64_t id =
          Setting{.kind = Setting::Kind::scalar, .text = item.key, .path = item.path}.integer();
      if (id < vocab_size) continue;
      const std::string& content = item["content"].string();
      const Setting* special = item.find("special");
      by_id[id] =
          added_token(content, {{"id", id}, {"special", special != nullptr && special->boolean()}});
      by_id[id].update(parse_json(to_json(item)));
    }
  }
  std::vector<Json> tokens;
  for (const auto& [id, token] : by_id) tokens.push_back(token);
  return tokens;
}

Json added_tokens(const Json& settings, const Json& vocabulary, bool is_bert) {
  std::map<std::string, Json> tokens;
  for (const Role& role : kRoles) {
    const std::string content =
        token_for(settings, role.key, is_bert ? role.in_bert : role.in_gpt2);
    if (!content.empty() && vocabulary.contains(content))
      tokens[content] = {{"id", vocabulary[content]}, {"special", true}};
  }
  const Json described = settings.value("added_tokens_decoder", Json::object());
  for (const auto& [id, fields] : described.items())
    (tokens[fields.at("content")] = fields)["id"] = parse_json(id);
  Json list = Json::array();
  for (const auto& [content, fields] : tokens) list.push_back(added_token(content, fields));
  std::sort(list.begin(), list.end(),
            [](const Json& a, const Json& b) { return a["id"] < b["id"]; });
  return list;
}

Json from_vocabulary(const std::string& folder, const Json& settings) {
  Json vocabulary = Json::object();
  int id = 0;
  for (const std::string& token : detail::read_lines(folder + "/vocab.txt"))
    vocabulary[token.substr(0, token.find_last_not_of(" \t") + 1)] = id++;
  const auto with_id = [&](const char* key, const char* usual) {
    const std::string token = token_for(settings, key, usual);
    if (!vocabulary.contains(token)) fail<ValueError>("its vocab.txt lacks {}.", token);
    return Json::array({token, vocabulary[token]});
  };
  return {{"added_tokens", added_tokens(settings, vocabulary, true)},
          {"normalizer",
           {{"type", "BertNormalizer"},
            {"clean_text", true},
            {"handle_chinese_chars", settings.value("tokenize_chinese_chars", true)},
            {"strip_accents", settings.value("strip_accents", Json())},
            {"lowercase", settings.value("do_lower_case", true)}}},
          {"pre_tokenizer", {{"type", "BertPreTokenizer"}}},
          {"post_processor",
           {{"type", "BertProcessing"},
            {"cls", with_id("cls_token", "[CLS]")},
            {"sep", with_id("sep_token", "[SEP]")}}},
          {"decoder", {{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}}},
          {"model",
           {{"type", "WordPiece"},
            {"unk_token", token_for(settings, "unk_token", "[UNK]")},
            {"continuing_subword_prefix", "##"},
            {"max_input_chars_per_word", 100},
            {"vocab", vocabulary}}}};
}

Json from_merges(const std::string& folder, const Json& settings) {
  const Json vocabulary = read_json(folder + "/vocab.json");
  std::vector<std::string> merges = detail::read_lines(folder + "/merges.txt");
  std::erase_if(
      merges, [](const std::string& line) { return line.empty() || line.starts_with("#version"); });
  const Json bytes = {{"type", "ByteLevel"},
                      {"add_prefix_space", settings.value("add_prefix_space", false)},
                      {"trim_offsets", true}};
  return {{"added_tokens", added_tokens(settings, vocabulary, false)},
          {"pre_tokenizer", bytes},
          {"decoder", bytes},
          {"model", {{"type", "BPE"}, {"vocab", vocabulary}, {"merges", merges}}}};
}

// As in transformers, the older files count only where the settings don't list the added tokens.
Json settings_in(const std::string& folder) {
  const std::string file = folder + "/tokenizer_config.json";
  Json settings = is_present(file) ? read_json(file) : Json::object();
  const bool lists_tokens = settings.contains("added_tokens_decoder");
  if (const std::string roles = folder + "/special_tokens_map.json"; is_present(roles)) {
    const Json older = read_json(roles);
    if (lists_tokens) settings.insert(older.begin(), older.end());  // keys that it has already stay
    else settings.update(older);
  }
  if (const std::string added = folder + "/added_tokens.json"; is_present(added) && !lists_tokens) {
    const Json ids = read_json(added);
    const std::vector<std::string> special =
        detail::special_tokens_in(parse_json_setting(dump_json(settings)));
    for (const auto& [content, id] : ids.items())
      settings["added_tokens_decoder"][dump_json(id)] =
          added_token(content, {{"special", std::ranges::count(special, content) > 0}});
  }
  if (const std::string jinja = folder + "/chat_template.jinja"; is_present(jinja))
    settings["chat_template"] = detail::read_text(jinja);
  return settings;
}

std::string document_at(const std::string& path, const Json& settings) {
  if (std::error_code unreadable; !std::filesystem::is_directory(path, unreadable))
    return detail::read_text(path);
  if (is_present(path + "/tokenizer.json"))
    return detail::with_class_settings(detail::read_text(path + "/tokenizer.json"), settings);
  const bool is_bert = is_present(path + "/vocab.txt");
  if (!is_bert && !is_present(path + "/vocab.json"))
    fail<FileError>("it needs tokenizer.json, or vocab.txt, or vocab.json with merges.txt.");
  const std::string config = path + "/config.json";
  detail::require_known_class(settings, is_present(config) ? read_json(config) : Json::object(),
                              is_bert);
  return dump_json(is_bert ? from_vocabulary(path, settings) : from_merges(path, settings));
}

// A token with a role is never split, whether or not tokenizer.json says so.
std::vector<Json> unlisted_special_tokens(const detail::TokenizerParts& parts,
                                          const Setting& settings) {
  std::vector<Json> tokens;
  int64_t next_id = std::ssize(parts.tokens);
  for (const std::string& content : detail::special_tokens_in(settings)) {
    const auto known = parts.ids.find(content);
    if (known != parts.ids.end() && parts.is_special[known->second]) continue;
    tokens.push_back(added_token(
        content,
        {{"id", known != parts.ids.end() ? known->second : next_id++}, {"special", true}}));
  }
  return tokens;
}

}  // namespace

Tokenizer Tokenizer::from_json(std::string text, Setting settings) {
  if (settings.is_null()) settings.kind = Setting::Kind::map;
  if (!settings.is_map()) fail<ValueError>("a tokenizer's settings must be a map.");
  for (Setting& item : settings.items) {
    const Setting* content = item.find("content");
    if (item.key.ends_with("_token") && content != nullptr) item.assign(*content);
  }
  detail::TokenizerParts parts = detail::parse_tokenizer(std::move(text));
  if (const auto more = tokens_beyond(std::ssize(parts.tokens), settings); !more.empty())
    parts = detail::parse_tokenizer(with_added_tokens(parts.json, more));
  if (const auto more = unlisted_special_tokens(parts, settings); !more.empty())
    parts = detail::parse_tokenizer(with_added_tokens(parts.json, more));
  if (const Setting* side = settings.find("truncation_side"); side != nullptr && !side->is_null()) {
    if (side->text != "left" && side->text != "right") side->refuse("left or right");
    parts.cuts_left = side->text == "left";
  }
  const Setting* splits = settings.find("split_special_tokens");
  parts.splits_special_tokens = splits != nullptr && !splits->is_null() && splits->boolean();
  parts.settings = std::move(settings);
  return Tokenizer(std::make_shared<const detail::TokenizerParts>(std::move(parts)));
}

Tokenizer Tokenizer::with_special_tokens(const std::vector<std::string>& tokens) const {
  std::vector<Json> added;
  Setting described = settings();
  int64_t next_id = vocab_size();
  for (auto token = tokens.begin(); token != tokens.end(); ++token) {
    if (token->empty()) fail<ValueError>("a special token can't be empty.");
    const std::optional<int64_t> known = find(*token);
    if ((known && is_special(*known)) || std::find(tokens.begin(), token, *token) != token)
      continue;
    if (known)
      fail<ValueError>(
          "'{}' is an ordinary token already, so it can't be a special one. Spell it another way, "
          "such as <|{}|>.",
          *token, *token);
    Json fields = added_token(*token, {{"special", true}});
    if (described.find("added_tokens_decoder") != nullptr)
      described.entry("added_tokens_decoder")
          .entry(std::to_string(next_id))
          .assign(parse_json_setting(dump_json(fields)));
    fields["id"] = next_id++;
    added.push_back(fields);
  }
  return added.empty() ? *this : from_json(with_added_tokens(to_json(), added), described);
}

Tokenizer Tokenizer::load(const std::string& path) {
  try {
    const Json settings = settings_in(path);
    return from_json(document_at(path, settings), parse_json_setting(dump_json(settings)));
  } catch (const Json::exception& error) {
    fail<FileError>("cannot use the tokenizer in '{}': its settings are damaged: {}", path,
                    error.what());
  } catch (const InputError& error) {
    fail<FileError>("cannot use the tokenizer in '{}': {}", path, error.what());
  }
}

void Tokenizer::save(const std::string& folder) const {
  Json saved = parse_json(stretto::to_json(settings()));
  if (!saved.contains("tokenizer_class")) {
    // This class takes tokenizer.json as it stands. BERT's own would reset do_lower_case.
    Json usual = {{"tokenizer_class", "PreTrainedTokenizerFast"},
                  {"model_input_names", Json::array({"input_ids", "attention_mask"})}};
    if (parts_->kind == ModelKind::word_piece)
      usual["model_input_names"].push_back("token_type_ids");
    for (const Role& role : kRoles) {
      const std::string token = parts_->kind == ModelKind::word_piece   ? role.in_bert
                                : parts_->kind == ModelKind::byte_pairs ? role.in_gpt2
                                                                        : role.in_llama;
      if (!token.empty() && find(token)) usual[role.key] = token;
    }
    saved.insert(usual.begin(), usual.end());  // keys that it has already stay
  }
  detail::make_folder(folder);
  detail::write_file(folder + "/tokenizer.json", to_json());
  if (const Json jinja = saved.value("chat_template", Json()); jinja.is_string())
    detail::write_file(folder + "/chat_template.jinja", jinja.get<std::string>());
  detail::write_file(folder + "/tokenizer_config.json", dump_json(saved, 2) + "\n");
}

}  // namespace stretto::data
