// Readers hold a little of a file at a time, and refuse what is past their limits.
#include "base/files.h"
#include "data/spill_buffer.h"
#include "data/tables/reader.h"
#include "data/tables/split.h"
#include "data/text/documents.h"
#include "data/text/utf8.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

using namespace std::string_literals;

std::string in_utf16(const std::string& text) {
  std::string bytes = "\xFF\xFE";
  const auto add = [&](char32_t unit) {
    bytes += {static_cast<char>(unit & 0xFFU), static_cast<char>(unit >> 8U)};
  };
  for (const char32_t code : detail::from_utf8(text)) {
    if (code >= 0x10000) add(0xD800 + ((code - 0x10000) >> 10U));
    add(code >= 0x10000 ? 0xDC00 + (code & 0x3FFU) : code);
  }
  return bytes;
}

TEST_CASE("random cells come back whole, wherever the blocks of the file end") {
  const std::array<std::string, 9> parts{"a", "é", "€", "\U0001F600", ",", ";", "\"", "\n", " x"};
  RandomStream draws(5);
  for (int round = 0; round < 6; ++round) {
    const std::string line_end = std::array{"\n", "\r\n", "\r"}[round % 3];
    std::string text = "first,second" + line_end;
    std::vector<std::string> cells;
    while (text.size() < 300'000 || cells.size() % 2 != 0) {
      std::string& cell = cells.emplace_back("<");
      for (int64_t left = draws.integer(0, 40); left > 0; --left)
        cell += parts[draws.integer(0, parts.size())];
      cell += ">";
      text += '"';
      for (const char letter : cell)
        text += letter == '\n' ? line_end : std::string(letter == '"' ? 2 : 1, letter);
      text += cells.size() % 2 == 0 ? '"' + line_end : "\",";
    }
    std::vector<std::string> read;
    for (const data::Table::Row& row :
         data::read_table(TemporaryFolder().write("t", round < 3 ? text : in_utf16(text))).rows)
      read.insert(read.end(), row.cells.begin(), row.cells.end());
    CHECK(read == cells);
  }
}

TEST_CASE("a spill buffer gives back any part, and keeps to its share of the limit") {
  const TemporaryFolder folder;
  const Variable cache("STRETTO_CACHE", folder.path());
  const Override own(scope().allocator, Allocator());
  scope().allocator.set_limit(4 << 20);
  RandomStream draws(2);
  std::string all;
  detail::SpillBuffer buffer(true);
  while (all.size() < 6'000'000) {
    const std::string part =
        std::string(draws.integer(0, 40'000), static_cast<char>(draws.integer(0, 128))) + "end";
    buffer.append(part.data(), std::ssize(part));
    all += part;
  }
  buffer.flush();
  for (int round = 0; round < 200; ++round) {
    const int64_t first = draws.integer(0, round % 2 == 0 ? 300'000 : 5'900'000);
    std::string part(draws.integer(0, 50'000), '?');
    buffer.read(first, part.data(), std::ssize(part));
    CHECK(all.compare(first, part.size(), part) == 0);
  }
}

TEST_CASE("the rows held out at random are those of the first release's permutation") {
  const std::vector<int64_t> order = RandomStream(mix_key(0, "held out")).permutation(1001);
  const std::vector<bool> marks = detail::marks_at_random(1001, 0.2);
  for (int row = 0; row < 1001; ++row) CHECK(marks[row] == (order[row] < 200));
}

TEST_CASE("JSON Lines gets columns only for the keys that are needed") {
  std::string text;
  for (int i = 0; i < 500; ++i)
    text += formatted("{{\"x\":1,\"k{}\":1{}}}\n", i, i == 400 ? ",\"Late\":2" : "");
  const TemporaryFolder folder;
  CHECK(join(detail::rows_in_file(folder.write("t", text), {{}, {"x", "late"}, true})
                 .head->columns) == "x, k0, Late");
}

TEST_CASE("broken rows can be skipped, and are counted") {
  const Notes notes;
  CHECK(data::read_table(
            TemporaryFolder().write("t", "a\tb\tc\n1\tbroken\nquestion\t0\n2\twhole\t1\n"),
            {.skip_bad = true})
            .rows.size() == 1);
  check_says(notes.text, "Skipped 2 broken row(s)");
}

TEST_CASE("archives and other formats are refused by name") {
  const TemporaryFolder folder;
  const auto as_corpus = [&](const std::string& bytes) {
    detail::read_documents(folder.write("c", bytes), "text", {});
  };
  CHECK_ERROR(data::read_table(folder.write("t", "PAR1\x15\x04\xC3\xA9\xFF")), FileError,
              "a Parquet file");
  CHECK_ERROR(data::read_table(folder.write("t.json", "[{\"x\": 1}]")), FileError, "one JSON list");
  CHECK_ERROR(as_corpus("\xFD"
                        "7zXZ\0"s),
              FileError, "packed with xz");
  CHECK_ERROR(as_corpus(std::string(257, 'a') + "ustar\0"s), FileError, "a tar archive");
}

TEST_CASE("a line, a row, a document and gzip's expansion have limits" *
          doctest::test_suite("long")) {
  const TemporaryFolder folder;
  const std::string endless(detail::kMaxLineBytes + (1 << 17), 'a');
  CHECK_ERROR(data::read_table(folder.write("t", "x\n1\n" + endless)), FileError,
              "line 3: this is longer than 64 MiB");
  CHECK_ERROR(detail::read_documents(folder.write("t.jsonl", endless), "text", {}), FileError,
              "longer than 64 MiB");
  CHECK_ERROR(data::read_table(folder.write("t", std::string(1 << 21, ','))), FileError,
              "over 1048576 cells");
  REQUIRE(std::system(formatted("yes {} | head -c 20000000 | gzip > '{}'", std::string(60, '1'),
                                folder / "t.gz")
                          .c_str()) == 0);
  CHECK_ERROR(detail::read_text(folder / "t.gz"), FileError,
              "t.gz' unpacks to over 300 times its size");
}

TEST_CASE("a corpus takes a table's column as its documents, and a long document in pieces") {
  const TemporaryFolder folder;
  std::string all;
  std::size_t longest = 0;
  const auto read = [&](const std::string& name, const std::string& text,
                        const std::string& field) {
    detail::read_documents(folder.write(name, text), field,
                           [&](const std::string& piece, bool ends) {
                             all += piece + (ends ? "|" : "");
                             longest = std::max(longest, piece.size());
                           });
    return std::exchange(all, "");
  };
  CHECK(read("t.CSV", "id;Text\r\n1;the tea\r\n2;\"the; rice\"\r\n", "text") ==
        "the tea|the; rice|");
  CHECK_ERROR(read("t.csv", "id,body\n1,a\n", "text"), FileError,
              "Set field to the one with the text");
  CHECK_ERROR(read("t.jsonl", R"({"messages": [{"role": "user"}]})", "messages"), FileError,
              "Put a string there. If 'messages' is a conversation, set data.name to chat.");
  std::string words;
  while (words.size() < 2'000'000) words += "the king ";
  CHECK(read("t.jsonl", R"({"text": ")" + words + "\"}", "text").size() == words.size() + 1);
  CHECK(longest <= 1 << 18);
  CHECK_ERROR(
      data::Corpus({folder.write("t.txt", "a")}, data::Tokenizer::load(write_byte_pairs(folder)),
                   {.field = "body", .cache = folder.path()}),
      ValueError, "is plain text");
}

}  // namespace
}  // namespace stretto::testing
