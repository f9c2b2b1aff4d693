// A tokenizer's folder. Whichever files it has, they become the contents of one tokenizer.json.
#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "base/format.h"
#include "base/json.h"
#include "data/table_text.h"
#include "data/text/parts.h"
#include "stretto/data/tokenizer.h"

namespace stretto::data {
namespace {

using detail::dump_json;
using detail::is_present;
using detail::Json;
using detail::parse_json;
using detail::try_parse_json;

struct Role {
  const char* key;
  const char* in_bert;
  const char* in_gpt2;
};

constexpr const char* kEndOfText = "<|endoftext|>";
constexpr std::array<Role, 7> kRoles = {{{"unk_token", "[UNK]", kEndOfText},
                                         {"cls_token", "[CLS]", ""},
                                         {"sep_token", "[SEP]", ""},
                                         {"pad_token", "[PAD]", ""},
                                         {"mask_token", "[MASK]", ""},
                                         {"bos_token", "", kEndOfText},
                                         {"eos_token", "", kEndOfText}}};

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

Json added_tokens(const std::string& folder, const Json& settings, const Json& vocabulary,
                  bool is_bert) {
  std::map<std::string, Json> tokens;
  if (is_present(folder + "/added_tokens.json")) {
    const Json added = read_json(folder + "/added_tokens.json");
    for (const auto& [content, id] : added.items()) tokens[content] = {{"id", id}};
  }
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
  for (const auto& [content, fields] : tokens) {
    list.push_back({{"content", content},
                    {"single_word", false},
                    {"lstrip", false},
                    {"rstrip", false},
                    {"special", false},
                    {"normalized", !fields.value("special", false)}});
    list.back().update(fields);
  }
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
  return {{"added_tokens", added_tokens(folder, settings, vocabulary, true)},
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
  return {{"added_tokens", added_tokens(folder, settings, vocabulary, false)},
          {"pre_tokenizer", bytes},
          {"decoder", bytes},
          {"model", {{"type", "BPE"}, {"vocab", vocabulary}, {"merges", merges}}}};
}

std::string document_at(const std::string& path) {
  if (std::error_code unreadable; !std::filesystem::is_directory(path, unreadable))
    return detail::read_text(path);
  if (is_present(path + "/tokenizer.json")) return detail::read_text(path + "/tokenizer.json");
  const std::string settings_file = path + "/tokenizer_config.json";
  const Json settings = is_present(settings_file) ? read_json(settings_file) : Json::object();
  if (is_present(path + "/vocab.txt")) return dump_json(from_vocabulary(path, settings));
  if (is_present(path + "/vocab.json")) return dump_json(from_merges(path, settings));
  fail<FileError>("it needs tokenizer.json, or vocab.txt, or vocab.json with merges.txt.");
}

}  // namespace

Tokenizer Tokenizer::load(const std::string& path) {
  try {
    return from_json(document_at(path));
  } catch (const Json::exception& error) {
    fail<FileError>("cannot use the tokenizer in '{}': its settings are damaged: {}", path,
                    error.what());
  } catch (const InputError& error) {
    fail<FileError>("cannot use the tokenizer in '{}': {}", path, error.what());
  }
}

void Tokenizer::save(const std::string& folder) const {
  // This class takes tokenizer.json as it stands. BERT's own would reset do_lower_case.
  Json settings = {{"tokenizer_class", "PreTrainedTokenizerFast"},
                   {"model_input_names", Json::array({"input_ids", "attention_mask"})}};
  if (!parts_->is_byte_level) settings["model_input_names"].push_back("token_type_ids");
  for (const Role& role : kRoles) {
    const std::string token = parts_->is_byte_level ? role.in_gpt2 : role.in_bert;
    if (!token.empty() && find(token)) settings[role.key] = token;
  }
  detail::make_folder(folder);
  detail::write_file(folder + "/tokenizer.json", to_json());
  detail::write_file(folder + "/tokenizer_config.json", dump_json(settings, 2) + "\n");
}

}  // namespace stretto::data
