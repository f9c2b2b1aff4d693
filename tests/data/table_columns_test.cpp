// What a table's labels and features are taken for.
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

struct FittedTable {
  Notes notes;
  data::Table table;
  data::TableEncoder encoder;

  explicit FittedTable(const std::string& text, data::TableOptions options = {}) {
    options.label = "label";
    table = data::read_table(TemporaryFolder().write("table", text));
    encoder = data::TableEncoder::from_json(data::TableEncoder::fit(options, table).to_json());
  }

  std::string classes() const { return join(encoder.class_names, " "); }
  Tensor inputs_of(const std::string& text) const {
    return encoder.encode_inputs(data::read_table(TemporaryFolder().write("new", text)))
        .get({0})["inputs"];
  }
};

// Two rows of each.
std::string labelled(const std::string& labels) {
  std::string text = "x,label\n";
  for (const std::string& label : split_text(labels, ' '))
    text += formatted("1,{0}\n2,{0}\n", label);
  return text;
}

std::string numbers_after(const std::string& prefix, int count) {
  std::vector<std::string> labels(count);
  for (int i = 0; i < count; ++i) labels[i] = prefix + std::to_string(100 + 7 * i);
  return join(labels, " ");
}

TEST_CASE("a label keeps its spelling, and only the numbers that occur are classes") {
  CHECK(FittedTable(labelled("1.1 1.10 1.2"), {.task = data::Task::classification}).classes() ==
        "1.1 1.10 1.2");
  CHECK(FittedTable(labelled("007 7 abc")).classes() == "007 7 abc");
  CHECK(FittedTable(labelled("2019 2020 2021")).classes() == "2019 2020 2021");
  CHECK(FittedTable(labelled("100 20 3")).classes() == "3 20 100");
  CHECK(FittedTable(labelled("0 1.0 1 2.000e+00")).classes() == "0 1 2");
  const FittedTable ids("who,label\n007,a\n7,b\n", {.ids = {"who"}});
  CHECK(relative_error(ids.encoder.encode(ids.table).get({0, 1})["inputs"], {1, 2}) == 0);
}

TEST_CASE("one rule decides between classes and values, and says what it decided") {
  check_says(FittedTable(labelled("1 0")).notes.text,
             "'label' is taken as 2 classes: 0, 1. For values");
  check_says(FittedTable(labelled(numbers_after("", 21))).notes.text,
             "'label' is taken as a value");
  CHECK(FittedTable(labelled(numbers_after("class", 50))).encoder.class_names.size() == 50);
  CHECK_ERROR(FittedTable(labelled(numbers_after("$", 50))), FileError,
              "'$100' is not a number, but the labels are values. Save them without their unit, or "
              "set task");
  CHECK_ERROR(FittedTable(labelled(numbers_after("", 30) + " unknown")), FileError,
              "line 62, column 'label': 'unknown'");
  CHECK_ERROR(FittedTable(labelled("0.5 None")), FileError, "the value is missing");
}

TEST_CASE("labels that look like slips get a warning") {
  check_says(FittedTable(labelled("apple Apple plum Plum")).notes.text,
             "'Apple' and 'apple', 'Plum' and 'plum'");
  const FittedTable unlabelled(labelled("0 1 2 -1"));
  CHECK(unlabelled.classes() == "0 1 2 -1");
  check_says(unlabelled.notes.text, "set missing_labels to [-1]");
  CHECK(FittedTable(labelled("0 1 2 -1"),
                    {.missing = data::Missing::drop, .missing_labels = {{"-1"}}})
            .classes() == "0 1 2");
  CHECK(FittedTable(labelled("-1 1")).classes() == "-1 1");
}

TEST_CASE("NA can be a class, and rows that are dropped are counted") {
  const std::string regions = labelled("EU NA ASIA");
  CHECK_ERROR(FittedTable{regions}, FileError, "If 'NA' is a class, set missing_labels to []");
  CHECK(FittedTable(regions, {.missing_labels = std::vector<std::string>()}).classes() ==
        "ASIA EU NA");
  const FittedTable dropping(regions, {.missing = data::Missing::drop});
  CHECK(dropping.encoder.encode(dropping.table).size() == 4);
  check_says(dropping.notes.text, "Left out 2 row(s)");
  CHECK(
      FittedTable("x,label\n1,a\n-999,b\n3,a\n", {.missing_values = {{"-999"}}}).encoder.means[0] ==
      2);
}

TEST_CASE(
    "words are categories and booleans are numbers, in whichever case a spreadsheet saves them") {
  const FittedTable parcels(
      "zone,express,kg,label\ncoast,True,1,a\nisland,False,3,b\ninland,True,2,a\n");
  CHECK(relative_error(parcels.inputs_of("zone,express,kg\nIsland,TRUE,2\n"),
                       {0, 0, 1, std::sqrt(0.5), 0}) < 1e-6);
  CHECK(relative_error(parcels.inputs_of("zone,express,kg\nmoon,,2\n"), {0, 0, 0, 0, 0}) == 0);
  check_says(parcels.notes.text, "line 2, column 'zone': training never saw 'moon'");
  CHECK(FittedTable("rooms,label\n1,a\n3+,b\n", {.types = {{"rooms", data::FeatureType::category}}})
            .inputs_of("rooms\n1.0\n")
            .to_vector<double>() == std::vector{1.0, 0.0});
  CHECK_ERROR(FittedTable("cost,label\n$1,a\n$2,b\n"), FileError, "Save it without its unit");
  std::string names = "name,label\n";
  for (int i = 0; i < 30; ++i) names += formatted("person{},{}\n", i, i % 2);
  CHECK_ERROR(FittedTable{names}, FileError, "names or free text");
}

TEST_CASE("spread at the level of rounding is none, but small values are scaled") {
  for (const std::string twin : {"0.30000000000000004", "0.30000001192092896"})
    CHECK(FittedTable("x,label\n0.3,a\n" + twin + ",b\n").inputs_of("x\n0.31\n").item() ==
          doctest::Approx(0.01));
  CHECK(FittedTable("x,label\n1e-20,a\n3e-20,b\n").inputs_of("x\n3e-20\n").item() ==
        doctest::Approx(1));
  CHECK(FittedTable("x,label\n1760000000,a\n1760000002,b\n").inputs_of("x\n1760000005\n").item() ==
        4);
}

TEST_CASE("a column that only numbers the rows gets a warning, unless it was asked for") {
  std::string text = "n,reading,label\n";
  for (int i = 0; i < 40; ++i) text += formatted("{},{},{}\n", i + 1, i * 7 % 11, i / 20);
  check_says(FittedTable(text).notes.text, "The feature 'n' seems only to number the rows");
  CHECK(!contains(FittedTable(text, {.features = {"n"}}).notes.text, "number the rows"));
}

}  // namespace
}  // namespace stretto::testing
