// The files beside a tokenizer.json. The expected ids are those of transformers' AutoTokenizer.
#include <filesystem>

#include "tests/support/text.h"

namespace stretto::testing {
namespace {

using TokenIds = std::vector<int64_t>;

// "a" is 5, "A" 6, "b" 7 and "c" 8.
struct SavedBert : TemporaryFolder {
  SavedBert() {
    write("tokenizer.json", data::Tokenizer::load(write_vocabulary(*this, "a A b c")).to_json());
  }

  data::Tokenizer with(const std::string& file, const std::string& json) const {
    write(file, json);
    return data::Tokenizer::load(path());
  }
};

TEST_CASE("tokenizer_config.json overrides BERT's normaliser, and says which side is cut") {
  const SavedBert bert;
  const Notes notes;
  const data::Tokenizer cased = bert.with(
      "tokenizer_config.json",
      R"({"tokenizer_class": "BertTokenizer", "do_lower_case": false, "truncation_side": "left"})");
  CHECK(cased.encode({"A a"}).ids == TokenIds{2, 6, 5, 3});
  CHECK(cased.encode({"a b c"}, {.max_length = 4}).ids == TokenIds{2, 7, 8, 3});
  check_says(notes.text, "sets do_lower_case to false, which overrides tokenizer.json");
  CHECK(bert.with("tokenizer_config.json",
                  R"({"tokenizer_class": "PreTrainedTokenizerFast", "do_lower_case": false})")
            .encode({"A"})
            .ids == TokenIds{2, 5, 3});
}

TEST_CASE("added tokens and roles come from the older files too, and survive saving") {
  const SavedBert bert;
  bert.write("added_tokens.json", R"({"zebra": 9})");
  bert.with("special_tokens_map.json", R"({"mask_token": "<blank>"})").save(bert / "saved");
  for (const std::string& folder : {bert.path(), bert / "saved"}) {
    const data::Tokenizer tokenizer = data::Tokenizer::load(folder);
    CHECK(tokenizer.encode({"Zebra <blank>"}).ids == TokenIds{2, 9, 10, 3});
    CHECK(tokenizer.mask_id() == 10);
  }
}

TEST_CASE("a bare vocabulary of another class, or with settings that we can't apply, is refused") {
  const TemporaryFolder folder;
  const std::string words = write_vocabulary(folder, "a");
  const std::string pairs = write_byte_pairs(folder);
  folder.write("wordpiece/tokenizer_config.json",
               R"({"tokenizer_class": "BertJapaneseTokenizer"})");
  CHECK_ERROR(data::Tokenizer::load(words), FileError, "its class is BertJapaneseTokenizer");
  folder.write("bpe/config.json", R"({"model_type": "roberta"})");
  CHECK_ERROR(data::Tokenizer::load(pairs), FileError, "its model is a roberta");
  folder.write("bpe/tokenizer_config.json", R"({"tokenizer_class": "RobertaTokenizer"})");
  CHECK_ERROR(data::Tokenizer::load(pairs), FileError, "its class is RobertaTokenizer");
  folder.write("bpe/tokenizer_config.json",
               R"({"tokenizer_class": "GPT2Tokenizer", "add_bos_token": true})");
  CHECK_ERROR(data::Tokenizer::load(pairs), FileError, "sets add_bos_token to true");
}

}  // namespace
}  // namespace stretto::testing
