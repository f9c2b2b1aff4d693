#include "base/files.h"
#include "data/text/parts.h"
#include "data/text/utf8.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

using data::Tokenizer;
using Ids = std::vector<int64_t>;

std::string words_of(const Tokenizer& tokenizer, const std::string& text) {
  return tokenizer.decode(tokenizer.encode({text}, {.add_special_tokens = false}).ids);
}

TEST_CASE("WordPiece handles accents, ideographs and control characters") {
  const TemporaryFolder folder;
  const std::string path = write_vocabulary(folder, "skoda tokyo 中 文 a ##b b Škoda");
  const Tokenizer uncased = Tokenizer::load(path);
  CHECK(words_of(uncased, "Škoda Tōkyō 中文") == "skoda tokyo 中 文");
  CHECK(words_of(uncased, "a\ab") == "ab");
  CHECK(words_of(uncased,
                 "abc [MASK]a a\xFF\xC3"
                 "b") == "[UNK] [MASK] a ab");
  folder.write("wordpiece/tokenizer_config.json", R"({"do_lower_case": false})");
  CHECK(words_of(Tokenizer::load(path), "Škoda Tōkyō") == "Škoda [UNK]");
}

TEST_CASE("a pair gets its special tokens and types, and its longer text is cut first") {
  const TemporaryFolder folder;
  const Tokenizer tokenizer = Tokenizer::load(write_vocabulary(folder, "a b"));
  const auto cut = [&](const char* first, const char* second, int64_t length) {
    return tokenizer.decode(tokenizer.encode({first, second}, {.max_length = length}).ids);
  };
  CHECK(tokenizer.encode({"a", "b b"}).type_ids == std::vector<std::uint8_t>{0, 0, 0, 1, 1, 1});
  CHECK(cut("a a a a a", "b", 7) == "[CLS] a a a [SEP] b [SEP]");
  CHECK(cut("a a a a a", "b b b b", 8) == "[CLS] a a a [SEP] b b [SEP]");
  CHECK(cut("a a a", "b b b", 6) == "[CLS] a [SEP] b b [SEP]");
  CHECK_ERROR(cut("a", "b", 2), ValueError, "3 special tokens");
}

TEST_CASE("BPE merges by rank and from the left, and any text decodes to itself") {
  const TemporaryFolder folder;
  const Tokenizer tokenizer = Tokenizer::load(write_byte_pairs(folder));
  CHECK(tokenizer.encode({"aaab aab  ab<|endoftext|>"}).ids ==
        Ids{256, 257, ' ', 256, 'b', ' ', 258, 260});
  CHECK(tokenizer.encode({std::string(40'001, 'a')}).ids.size() == 10'001);
  CHECK(words_of(tokenizer, "a\xE2\x82 \xED\xA0") == "a\uFFFD \uFFFD\uFFFD");

  RandomStream draws(1);
  std::vector<data::Text> texts(200);
  for (data::Text& text : texts) {
    while (draws.integer(0, 20) > 0)
      detail::append_utf8(text.first, draws.integer(0, 2) == 0 ? "ab '\n"[draws.integer(0, 5)]
                                                               : draws.integer(0, 0xD800));
  }
  const std::vector<data::Encoding> encodings = tokenizer.encode_all(texts);
  tokenizer.save(folder / "saved");
  const Tokenizer again = Tokenizer::load(folder / "saved");
  for (std::size_t i = 0; i < texts.size(); ++i) {
    CHECK(tokenizer.decode(encodings[i].ids) == texts[i].first);
    CHECK(again.encode(texts[i]).ids == encodings[i].ids);
  }
}

Tokenizer family_tokenizer(const std::string& name) {
  return Tokenizer::load(fixture_path("tokenizer_files/" + name + ".json"));
}

TEST_CASE("each family's steps give the ids and the text that the tokenizers library gives") {
  const std::vector<std::string> rows =
      split_text(detail::read_file(fixture_path("tokenizer_files/expected.jsonl")), '\n');
  CHECK(rows.size() == 56);
  for (const std::string& row : rows) {
    INFO(row);
    const Setting expected = parse_json_setting(row);
    const Tokenizer tokenizer = family_tokenizer(expected["tokenizer"].text);
    const data::Text text{expected["text"].text};
    Ids ids, plain;
    from_setting(expected["ids"], ids);
    from_setting(expected["plain"], plain);
    CHECK(tokenizer.encode(text).ids == ids);
    CHECK(tokenizer.encode(text, {.add_special_tokens = false, .split_special_tokens = true}).ids ==
          plain);
    CHECK(tokenizer.decode(plain) == expected["decoded"].text);
  }
}

TEST_CASE("any text comes back from its ids a token at a time, and encodes the same in parts") {
  RandomStream draws(2);
  for (const char* name : {"llama2", "llama3", "smollm2", "mistral", "gemma3"}) {
    const Tokenizer tokenizer = family_tokenizer(name);
    for (int i = 0; i < 50; ++i) {
      std::string text = "a";
      while (draws.integer(0, 20) > 0)
        detail::append_utf8(text, draws.integer(0, 3) > 0 ? "the 1'\n"[draws.integer(0, 7)]
                                                          : draws.integer(0, 0x2500));
      INFO(name, ": ", text);
      Ids ids = tokenizer.encode({text}, {.add_special_tokens = false}).ids;
      std::string streamed = tokenizer.decode({ids[0]});
      for (std::size_t at = 1; at < ids.size(); ++at) streamed += tokenizer.decode_next(ids[at]);
      CHECK(streamed == text);

      ids.push_back(tokenizer.find("</s>").value_or(-1));
      for (const int64_t id :
           tokenizer.encode({text}, {.add_special_tokens = false, .is_continuation = true}).ids)
        ids.push_back(id);
      CHECK(tokenizer.encode({formatted("{}</s>{}", text, text)}, {.add_special_tokens = false})
                .ids == ids);
    }
  }
}

TEST_CASE("a Split keeps, drops or joins its matches, and one that backtracks for ever fails") {
  const auto words = [](const std::string& pattern, detail::Delimiter delimiter,
                        bool invert = false, std::u32string_view text = U"-a--b-") {
    std::vector<std::string> found;
    detail::split_at_pattern(detail::Pattern(pattern), delimiter, invert)(
        text, true, [&](std::u32string_view word) { found.push_back(detail::to_utf8(word)); });
    return join(found, " ");
  };
  using enum detail::Delimiter;
  CHECK(words("-", isolated) == "- a - - b -");
  CHECK(words("-", removed) == "a b");
  CHECK(words("-", removed, true) == "- - - -");
  CHECK(words("-", merged_with_previous) == "- a- - b-");
  CHECK(words("-", merged_with_next) == "-a - -b -");
  CHECK(words("-", contiguous) == "- a -- b -");
  CHECK(words("(?=[ab])", isolated) == "- a-- b-");
  CHECK_ERROR(words("(a|aa)+$", isolated, false, std::u32string(80, U'a') + U"b"), ValueError,
              "match limit");
}

TEST_CASE("a tokenizer keeps its settings, and takes new special tokens") {
  const TemporaryFolder folder;
  const Tokenizer plain = family_tokenizer("gemma3");
  const int64_t size = plain.vocab_size();
  CHECK(plain.settings().items.empty());
  plain.save(folder.path());
  folder.write(
      "tokenizer_config.json",
      formatted(R"({{"eos_token": {{"content": "<eos>"}}, "chat_template": "old", "mine": [1, "2"],
                   "added_tokens_decoder": {{"{}": {{"content": "<eos>", "special": true}}}}}})",
                size));
  folder.write("chat_template.jinja", "new");
  const Tokenizer grown =
      Tokenizer::load(folder.path()).with_special_tokens({"<a>", "<s>", "<b>", "<a>"});
  grown.save(folder / "saved");
  for (const Tokenizer& tokenizer : {grown, Tokenizer::load(folder / "saved")}) {
    CHECK(tokenizer.settings()["eos_token"].text == "<eos>");
    CHECK(tokenizer.settings()["chat_template"].text == "new");
    CHECK(tokenizer.settings()["mine"].items.at(1).is_string);
    CHECK(tokenizer.separator_id() == size);
    CHECK(tokenizer.encode({"<b><a><eos>"}).ids == Ids{1, size + 2, size + 1, size});
    CHECK(tokenizer.is_special(size + 2));
    CHECK(tokenizer.vocab_size() == size + 3);
  }
  CHECK_ERROR(plain.with_special_tokens({"<think>"}), ValueError, "ordinary token");
}

TEST_CASE("a tokenizer of another kind, or a damaged one, is refused by name") {
  const TemporaryFolder folder;
  const auto load = [&](const std::string& json) {
    return Tokenizer::load(folder.write("t.json", json));
  };
  CHECK_ERROR(Tokenizer::load(folder.path()), FileError, "needs tokenizer.json");
  CHECK_ERROR(load(R"({"model": {"type": "WordLevel", "vocab": []}})"), FileError, "'WordLevel'");
  CHECK_ERROR(
      load(
          R"({"model": {"vocab": {}, "merges": []}, "pre_tokenizer": {"type": "UnicodeScripts"}})"),
      FileError, "'UnicodeScripts'");
  const auto load_with = [&](const std::string& step) {
    return load(R"({"model": {"vocab": {}, "merges": []}, )" + step + "}");
  };
  CHECK_ERROR(load_with(R"("decoder": {"type": "CTC"})"), FileError, "CTC");
  CHECK_ERROR(load_with(R"("normalizer": {"type": "Nmt"})"), FileError, "'Nmt'");
  CHECK_ERROR(
      load_with(R"("normalizer": {"type": "Replace", "pattern": {"Regex": "[a"}, "content": ""})"),
      FileError, "pattern \"[a\" is malformed");
  CHECK_ERROR(load(R"({"model": {"vocab": {}, "merges": [], "dropout": 0.1}})"), FileError,
              "dropout");
  CHECK_ERROR(load(R"({"model": {"vocab": {"a": 0}, "merges": ["a b"]}})"), FileError, "merge 1");
  CHECK_ERROR(load(R"({"model": {"vocab": {"a": -1}}})"), FileError, "-1 is not a token's id");
  CHECK_ERROR(load(R"({"model": {"voc)"), FileError, "t.json': its JSON is damaged");
}

// Each row of the fixture is a tokenizer, a file, a length, and a checksum of the oracle's ids.
void check_against_oracle(const std::string& name, const std::string& path) {
  const Tokenizer tokenizer = Tokenizer::load(path);
  int checked = 0;
  for (const std::string& row :
       split_text(detail::read_file(fixture_path("token_ids.tsv")), '\n')) {
    const std::vector<std::string> cells = split_text(row, '\t');
    if (cells[0] != name) continue;
    std::vector<data::Text> texts;
    for (const std::string& line :
         split_text(detail::read_file(contains(cells[1], "/") ? shared_data(cells[1])
                                                              : fixture_path(cells[1])),
                    '\n'))
      texts.push_back(
          data::Text::from_line(line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0))));
    std::uint64_t checksum = 0;
    for (data::Encoding& line : tokenizer.encode_all(texts, {.max_length = std::stoi(cells[2])})) {
      line.ids.push_back(1 << 20);
      for (const int64_t id : line.ids) checksum = checksum * 1'000'003 + id;
    }
    CHECK_MESSAGE(std::to_string(checksum) == cells[3], row);
    ++checked;
  }
  CHECK(checked == 6);
}

TEST_CASE("ids from vocabulary files are the tokenizers library's" * doctest::test_suite("long") *
          doctest::skip(!exists(shared_data("tokenizers")))) {
  check_against_oracle("bert-base-uncased", shared_data("tokenizers/bert-base-uncased"));
  check_against_oracle("gpt2", shared_data("tokenizers/gpt2"));
  const TemporaryFolder cased;
  cased.write("vocab.txt",
              detail::read_file(shared_data("tokenizers/bert-base-uncased/vocab.txt")));
  cased.write("tokenizer_config.json", R"({"do_lower_case": false})");
  check_against_oracle("cased", cased.path());
}

TEST_CASE("ids from the hub's tokenizer.json are the tokenizers library's" *
          doctest::test_suite("long") *
          doctest::skip(!exists(shared_data("glue")) ||
                        cached_model("openai-community/gpt2").empty() ||
                        cached_model("google-bert/bert-base-uncased").empty())) {
  check_against_oracle("bert-base-uncased",
                       cached_model("google-bert/bert-base-uncased") + "/tokenizer.json");
  check_against_oracle("gpt2", cached_model("openai-community/gpt2") + "/tokenizer.json");
}

}  // namespace
}  // namespace stretto::testing
