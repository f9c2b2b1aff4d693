// Tables of dates, truth values and categories, several labels, stratified rows, and CoNLL files.

#include <algorithm>
#include <numbers>

#include "data/tables/dates.h"
#include "data/tables/split.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

using data::DateOrder;
using data::FeatureType;

data::Table mixed_table(const std::string& text, const data::TableFormat& format = {}) {
  const TemporaryFolder folder;
  return data::read_table(folder.write("t.csv", text), format);
}

TEST_CASE("every usual spelling of a date gives its day") {
  constexpr double kDay = 19807;  // 2024-03-25
  for (const std::string cell :
       {"2024-03-25", "2024/3/25", "25.03.2024", "25/03/2024", "3/25/24", "25 Mar 2024",
        "25-Mar-24", "March 25, 2024", "Mon, 25 Mar 2024", "2024-03-25 00:00:00"})
    CHECK_MESSAGE(
        detail::parse_date(cell, DateOrder::unknown).value_or(detail::DateCell()).days == kDay,
        cell);
  for (const std::string cell :
       {"2024-03-25T18:00:00.000Z", "2024-03-25 18:00+02:00", "3/25/2024 6:00 PM"})
    CHECK_MESSAGE(detail::parse_date(cell, DateOrder::unknown).value_or(detail::DateCell()).days ==
                      kDay + 0.75,
                  cell);
  for (const std::string cell :
       {"2023-02-29", "13/13/2024", "2024-03-25 noon", "555-12-34", "1.2.345"})
    CHECK_FALSE_MESSAGE(detail::parse_date(cell, DateOrder::unknown), cell);
}

TEST_CASE("a table's own dates say whether the day comes first, or else the error asks") {
  const auto days = [](const std::string& rows, DateOrder order = DateOrder::unknown) {
    return data::TableEncoder::fit({.label = "y"},
                                   mixed_table("on,y\n" + rows, {.date_order = order}))
        .means.at(0);
  };
  CHECK(days("01/02/1970,a\n13/01/1970,b\n") == (31 + 12) / 2.0);
  CHECK(days("01/02/1970,a\n01/13/1970,b\n") == (1 + 12) / 2.0);
  CHECK(days("01/02/1970,a\n01/01/1970,b\n", DateOrder::day_first) == 31 / 2.0);
  CHECK_ERROR(days("01/02/1970,a\n01/01/1970,b\n"), FileError,
              "line 2, column 'on': it isn't clear whether '01/02/1970'");
  CHECK_ERROR(days("01/02/1970,a\n13/01/1970,b\n01/13/1970,b\n"), FileError, "date_order");
  CHECK_ERROR(days("2024-01-02,a\nsoon,b\n"), FileError,
              "line 3, column 'on': 'soon' is not a date");
}

TEST_CASE("each type of column is worked out, shown, and encoded as the manual says") {
  std::string text = "size,ok,on,town,name,zip,blank,y\n";
  for (int i = 0; i < 40; ++i)
    text += formatted("{},{},1970-01-0{},{},person {},{},,{}\n",
                      i < 2        ? ""
                      : i % 2 == 0 ? "1"
                                   : "3",
                      i % 2 == 0 ? "yes" : "FALSE", 1 + i % 2 * 2,
                      i == 7       ? "Ys"
                      : i % 2 == 0 ? "Oslo"
                                   : "Rome",
                      i, 100 + i % 3, i % 2);
  const Notes notes;
  const auto encoder = data::TableEncoder::from_json(
      data::TableEncoder::fit({.label = "y",
                               .types = {{"ZIP", FeatureType::category}},
                               .embeds_categories = true,
                               .min_count = 2},
                              mixed_table(text))
          .to_json());
  using enum FeatureType;
  CHECK(encoder.types == std::vector{number, boolean, date, category, category});
  for (const char* told : {"number: size (2 missing)", "town (3 values, 1 of them rare)",
                           "'name' holds names or free text", "'blank' has no value"})
    check_says(notes.text, told);

  const data::Table fresh =
      mixed_table("zip,town,on,ok,size\n101.0,ROME,3 Jan 1970,1,4\n999,,,no,\n");
  const Tensor inputs = encoder.encode_inputs(fresh).get({0, 1})["inputs"];
  const auto turn = [](double period) { return 2 * std::numbers::pi * 2 / period; };
  CHECK(relative_error(inputs[0], {2, 0, 1, 1, std::sin(turn(365.2425)), std::cos(turn(365.2425)),
                                   std::sin(turn(7)), std::cos(turn(7)), 3, 3}) < 1e-6);
  CHECK(relative_error(inputs[1], {0, 1, -1, 0, 0, 0, 0, 0, 0, 1}) < 1e-6);
}

TEST_CASE("a column of codes is categories, and an excluded one is left out") {
  std::string text = "rooms,leak,y\n";
  for (int i = 0; i < 30; ++i)
    text += formatted("{},{},{}\n", i % 3 == 2 ? "3+" : std::to_string(i % 3 + 1), i % 2, i % 2);
  const auto encoder =
      data::TableEncoder::fit({.label = "y", .exclude = {"Leak"}}, mixed_table(text));
  CHECK(encoder.categories == std::vector<std::vector<std::string>>{{"1", "2", "3+"}});
  CHECK_ERROR(data::TableEncoder::fit({.label = "y", .exclude = {"lake"}}, mixed_table(text)),
              FileError, "no column 'lake'");
}

TEST_CASE("several labels come from a cell's list, or from columns") {
  const auto labels_of = [](const data::TableOptions& options, const std::string& text) {
    const data::Table table = mixed_table(text);
    return data::TableEncoder::fit(options, table)
        .encode(table)
        .get({0, 1, 2})["labels"]
        .to_vector();
  };
  const std::vector<float> expected{1, 1, 0, 0, 0, 1};
  const data::TableOptions listed{.label = "y", .task = data::Task::multilabel};
  CHECK(labels_of(listed, "x,y\n1,b | a\n2,\n3,b\n") == expected);
  CHECK(labels_of(listed, "x,y\n1,\"['a', 'b']\"\n2,[]\n3,['b']\n") == expected);
  CHECK(labels_of(listed, R"({"x": 1, "y": ["a", "b"]})"
                          "\n"
                          R"({"x": 2, "y": []})"
                          "\n"
                          R"({"x": 3, "y": ["b"]})") == expected);
  CHECK(labels_of({.label_columns = {"a", "b"}}, "x,a,b\n1,yes,1\n2,No,0\n3,false,1\n") ==
        expected);
  CHECK_ERROR(labels_of({.label_columns = {"a", "b"}}, "x,a,b\n1,yes,1\n2,No,7\n3,no,1\n"),
              FileError, "line 3, column 'b': '7' is neither");
}

TEST_CASE("held-out rows keep each class's share, and folds hold each row out once") {
  RandomStream draws(5);
  for (int trial = 0; trial < 40; ++trial) {
    std::vector<std::uint16_t> strata(draws.integer(40, 400));
    for (std::uint16_t& stratum : strata)
      stratum = static_cast<std::uint16_t>(std::min(draws.integer(0, 12), int64_t{3}));
    const int64_t folds = draws.integer(2, 7);
    std::vector<int> times_held(strata.size());
    for (int64_t fold = -1; fold < folds; ++fold) {
      const double share = fold < 0 ? 0.2 : 1 / static_cast<double>(folds);
      const std::vector<bool> marks = detail::marks_by_stratum(
          strata, fold < 0 ? detail::HoldOut{share} : detail::HoldOut{0, folds, fold});
      std::array<double, 4> surplus{};
      for (std::size_t i = 0; i < strata.size(); ++i) {
        surplus.at(strata[i]) += (marks[i] ? 1 : 0) - share;
        times_held[i] += fold >= 0 && marks[i] ? 1 : 0;
      }
      for (const double rows : surplus) CHECK(std::abs(rows) <= 1.5);
    }
    for (std::size_t i = 0; i < strata.size(); ++i)
      CHECK(times_held[i] == (std::ranges::count(strata, strata[i]) > 1 ? 1 : 0));
  }
}

TEST_CASE("CoNLL files give the same sentences however they are laid out") {
  const TemporaryFolder folder;
  for (const std::string text : {"#\tO\nAda\tB-PER\n\t\nsaid\tO",
                                 "\xEF\xBB\xBF-DOCSTART- -X- O\r\n\r\n# X O\r\nAda  NNP b-PER "
                                 "\r\n\r\n\r\n# id = 2\r\nsaid VBD o\r\n"}) {
    const std::vector<data::TaggedSentence> sentences =
        data::read_conll(folder.write("a.conll", text));
    REQUIRE(sentences.size() == 2);
    CHECK(sentences[0].words == std::vector<std::string>{"#", "Ada"});
    CHECK(data::tags_in(sentences) == std::vector<std::string>{"O", "B-PER"});
  }
  CHECK_ERROR(data::read_conll(folder.write("b.conll", "Ada\tO\nlost\n")), FileError,
              "line 2: it has 1 column(s)");
  CHECK_ERROR(data::read_conll(folder.write("c.conll", "Ada,O\n")), FileError,
              "line 1: it has no tag");
}

TEST_CASE("a word's tag goes to its first token, and a long sentence loses no word") {
  const TemporaryFolder folder;
  const auto tokenizer = data::Tokenizer::load(write_vocabulary(folder, "a b ##c"));
  const std::vector<data::TaggedSentence> sentences{{{"ac", "b", "bcc"}, {"B-X", "O", "I-X"}}};
  const Batch batch = data::tagged_samples(sentences, data::encode_words(sentences, tokenizer, 6),
                                           {"O", "B-X", "I-X"})
                          .get({0, 1});
  CHECK(batch["labels"].to_vector<int64_t>() ==
        std::vector<int64_t>{-100, 1, -100, 0, -100, -100, 2, -100, -100, -100});
}

TEST_CASE("entities are found as the CoNLL script finds them") {
  using Spans = std::vector<data::TaggedSpan>;
  CHECK(data::entities_in({"B-A", "I-A", "B-A", "I-B", "O", "I-A", "I-A"}) ==
        Spans{{"A", 0, 2}, {"A", 2, 3}, {"B", 3, 4}, {"A", 5, 7}});
  CHECK(data::entities_in({"S-A", "B-A", "E-A", "I-A", "NOUN", "NOUN"}) ==
        Spans{{"A", 0, 1}, {"A", 1, 3}, {"A", 3, 4}, {"NOUN", 4, 5}, {"NOUN", 5, 6}});
}

}  // namespace
}  // namespace stretto::testing
