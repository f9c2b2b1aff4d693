#include <algorithm>
#include <numeric>

#include "base/files.h"
#include "data/shuffle.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

using Ids = std::vector<int64_t>;

Ids all_of(const data::Corpus& corpus) { return corpus.read(0, corpus.size()); }

TEST_CASE("a corpus is its documents' ids with a separator after each, in any of its forms") {
  const TemporaryFolder folder;
  const data::Tokenizer tokenizer = data::Tokenizer::load(write_byte_pairs(folder));
  const data::CorpusOptions options{.cache = folder / "cache", .shard_tokens = 3};
  const auto text_of = [&](const std::string& path) {
    return tokenizer.decode(all_of(data::Corpus({path}, tokenizer, options)));
  };
  detail::make_folder(folder / "parts");
  folder.write("parts/1.txt", "\xEF\xBB\xBFone\r\nline");
  folder.write("parts/2.txt", "two");
  folder.write("parts/.hidden", "never");
  folder.write("wiki_00",
               "{\"id\": 1, \"text\": \"one\\nline\"}\r\n\n{\"text\": \"\"}\n{\"text\": \"two\"}");
  REQUIRE(std::system(
              formatted("gzip -c '{0}/wiki_00' > '{0}/c4.json.gz'", folder.path()).c_str()) == 0);
  for (const char* name : {"parts", "parts/*.txt", "wiki_00", "c4.json.gz"})
    CHECK(text_of(folder / name) == "one\nline<|endoftext|>two<|endoftext|>");

  Notes notes;
  text_of(folder / "parts");
  CHECK(notes.text.empty());  // it was tokenized once
  folder.write("parts/2.txt", "\nchanged\xFF");
  CHECK(contains(text_of(folder / "parts"), "changed\uFFFD"));
  CHECK(contains(notes.text, "2.txt', line 2: this is not valid UTF-8"));

  CHECK_ERROR(text_of(folder / "absent*"), FileError, "no file at");
  CHECK_ERROR(text_of(folder.write("empty.txt", "")), FileError, "no text in");
  CHECK_ERROR(text_of(folder.write("a.jsonl", "{\"text\": \"a\"}\n{\"body\": \"b\"}")), FileError,
              "line 2: it has no text under 'text'. Put a string there");
  CHECK_ERROR(text_of(folder.write("b.jsonl", "{\"text\": \"a")), FileError,
              "line 1: this is not one whole JSON");
  CHECK_ERROR(text_of(folder.write("wide.txt", {"\xFF\xFE"
                                                "a\0",
                                                4})),
              FileError, "not UTF-8");
}

TEST_CASE("reading a long file in pieces changes no token") {
  const TemporaryFolder folder;
  const data::Tokenizer tokenizer = data::Tokenizer::load(write_byte_pairs(folder));
  RandomStream draws(2);
  std::string text;
  while (text.size() < 140'000)
    text += std::vector{"aa", "aa", "ab", " ", " ", "\n", "é"}[draws.integer(0, 7)];
  CHECK(
      all_of(data::Corpus({folder.write("long.txt", text)}, tokenizer, {.cache = folder.path()})) ==
      tokenizer.encode({text + "<|endoftext|>"}).ids);
}

// Sentences of nine words that count up and then a full stop, so a continuation can be told.
data::Corpus counting_corpus(const TemporaryFolder& folder) {
  std::string words = ".";
  std::string text;
  for (int i = 0; i < 900; ++i) {
    words += formatted(" {}", i);
    text += formatted("{} {}", i, i % 9 == 8 ? ". " : "");
  }
  return {{folder.write("text.txt", text)},
          data::Tokenizer::load(write_vocabulary(folder, words)),
          {.cache = folder.path()}};
}

Batch whole(const data::Dataset& dataset, std::uint64_t key) {
  Ids indices(dataset.size());
  std::iota(indices.begin(), indices.end(), 0);
  return dataset.get(indices, key);
}

TEST_CASE("windows cover a corpus once, and masks take 15% of it, anew for each key") {
  const TemporaryFolder folder;
  const data::Corpus corpus = counting_corpus(folder).subset(0, 1000);
  const Batch plain = whole(data::next_token_samples(corpus, 48), 0);
  CHECK(
      pack(plain["inputs"], Packing(plain["lengths"].to_vector<int64_t>())).to_vector<int64_t>() ==
      all_of(corpus));

  const data::Dataset masked = data::masked_samples(corpus, 42);
  double hidden = 0;
  double kept = 0;
  for (std::uint64_t key = 0; key < 10; ++key) {
    const Batch batch = whole(masked, key);
    const Tensor is_target = batch["labels"] != -100;
    CHECK(all(sum(is_target, 1) == 6).item<bool>());
    CHECK(where(is_target, batch["labels"], batch["inputs"]).slice(1, 1, 41).to_vector<int64_t>() ==
          all_of(corpus));
    hidden += sum(batch["inputs"] == 4).item() / 1500;
    kept += sum(batch["inputs"] == batch["labels"]).item() / 1500;
  }
  CHECK(std::abs(hidden - 0.8) < 0.04);  // four deviations of 1500 draws
  CHECK(std::abs(kept - 0.1) < 0.03);
  CHECK(equal(whole(masked, 1)["labels"], whole(masked, 1)["labels"]));
  CHECK(!equal(whole(masked, 1)["labels"], whole(masked, 2)["labels"]));
}

TEST_CASE("a pair is cut at a sentence's end, and its label says whether the second follows") {
  const TemporaryFolder folder;
  const Batch batch = whole(
      data::masked_samples(counting_corpus(folder).subset(0, 1000), 28, {.next_sentence = true}),
      3);
  const Tensor ids = where(batch["labels"] != -100, batch["labels"], batch["inputs"]);
  int mislabelled = 0;
  for (int64_t i = 0; i < batch.size(); ++i) {
    const Ids row = ids[i].to_vector<int64_t>();
    const auto second = argmax(batch["token_type_ids"][i]).item<std::size_t>();
    CHECK(Ids{row[0], row[second - 2], row[second - 1], row.back(), (row[second] - 6) % 9} ==
          Ids{2, 5, 3, 3, 0});
    mislabelled +=
        (row[second] == row[second - 3] + 1) == batch["next_sentence_label"][i].item<bool>() ? 1
                                                                                             : 0;
  }
  CHECK(mislabelled <= 1);  // a random place may be the next one
  CHECK(std::abs(sum(batch["next_sentence_label"]).item() - 20) < 12);
}

TEST_CASE("an order too long to store still takes each sample once, from all over") {
  const int64_t count = (1 << 20) + 7;
  const detail::Shuffle order(5, count);
  Ids first(20'000);
  for (int64_t i = 0; i < std::ssize(first); ++i) first[i] = order[i];
  std::sort(first.begin(), first.end());
  CHECK(std::adjacent_find(first.begin(), first.end()) == first.end());
  CHECK(first.back() < count);
  CHECK(std::abs(first[10'000] - count / 2) < count / 50);
}

}  // namespace
}  // namespace stretto::testing
