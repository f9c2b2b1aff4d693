#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

using namespace std::string_literals;
using data::Table;
using data::TableEncoder;

Table read(const std::string& bytes, const data::TableFormat& format = {}) {
  return data::read_table(TemporaryFolder().write("table", bytes), format, {"kind"});
}

std::string as_utf16(const std::string& ascii, bool big_endian) {
  std::string bytes = big_endian ? "\xFE\xFF" : "\xFF\xFE";
  for (const char letter : ascii)
    bytes += big_endian ? std::string{0, letter} : std::string{letter, 0};
  return bytes;
}

TEST_CASE("a table reads the same however it was saved") {
  const std::string tabs = "leaf size\tkind\r\n1200.5\ta\r\n-0.25\tb\r\n";
  const std::vector<std::string> forms = {
      "leaf size,kind\n1200.5,a\n-0.25,b\n",
      "\xEF\xBB\xBFleaf size,kind\r\n1200.5,a\r\n-0.25,b",
      "leaf size,kind\r1200.5,a\r-0.25,b\r",
      "leaf size;kind\n1200,5;a\n-0,25;b\n",
      "sep=;\nleaf size;kind;\n1.200,5;a;\n\u22120,25;b;\n",
      "\"leaf size\",\"kind\"\n\"1,200.5\",\"a\"\n\"-.25\",\"b\"\n",
      " LEAF_SIZE , Kind \n +1.2005e3 , a\n\n,\n-0.25,\u00A0b\n\n",
      "Leaves, 2024, draft\n\nExported today,\nleaf size,kind\n1200.5,a\n-0.25,b\n",
      "kind|leaf size\na|1 200.5\nb|-0.25\n",
      "{\"leaf size\": 1200.5, \"kind\": \"a\"}\n\n{\"kind\": \"b\", \"leaf size\": \"-0.25\"}",
      tabs,
      as_utf16(tabs, false),
      as_utf16(tabs, true),
  };
  for (const std::string& form : forms) {
    INFO(form);
    const Table table = read(form);
    REQUIRE(table.rows.size() == 2);
    CHECK(table.number(table.rows[0], table.column("leaf size")) == 1200.5);
    CHECK(table.number(table.rows[1], table.column("leaf size")) == -0.25);
    CHECK(table.rows[1].cells[table.column("kind")] == "b");
  }
  CHECK(read("kind\ncaf\xE9 \x80\n").rows[0].cells[0] == "café €");
  CHECK(read("\xFF\xFEk\0\n\0\x3D\xD8\x00\xDE"s).rows[0].cells[0] == "\U0001F600");
  CHECK(join(read("1,2\n3,4\n", {.header = false}).columns) == "0, 1");
}

TEST_CASE("quotes group cells in CSV, and are plain characters in TSV") {
  const Table tsv = read("text\tkind\n\"open\t1\nsecond\t0\nthird\t1\n");
  CHECK(tsv.rows.size() == 3);
  CHECK(tsv.rows[0].cells[0] == "\"open");
  const Table csv = read("kind,text\n1,\"a, b\"\n0,\"two\nlines, \"\"quoted\"\"\"\n1,c\n");
  CHECK(join(csv.rows[0].cells, "/") == "1/a, b");
  CHECK(csv.rows[1].cells[1] == "two\nlines, \"quoted\"");
  CHECK(csv.rows[2].line == 5);
}

TEST_CASE("a table that can't be read for sure is refused with its line and the cause") {
  const auto fit = [](const std::string& text) {
    return TableEncoder::fit({.label = "kind"}, read(text));
  };
  CHECK_ERROR(fit("x,kind\n1,a\n2\n"), FileError, "table', line 3: this row has 1 cell(s)");
  CHECK_ERROR(fit("x,kind\n1,\"a\n2,b\n"), FileError, "line 2: a quoted cell");
  CHECK_ERROR(fit("x,kind\n1,a\n2kg,b\n"), FileError, "line 3, column 'x': '2kg' is not a number");
  CHECK_ERROR(fit("x,kind\n1,a\ninf,b\n"), FileError, "'inf' is not a number");
  CHECK_ERROR(fit("x;kind\n1,234;a\n2;b\n"), FileError, "set decimal");
  CHECK_ERROR(fit("x,kind\n1,a\n2,\n"), FileError, "line 3, column 'kind': the value is missing");
  CHECK_ERROR(fit("x,kind\n1,0.5\n2,O.7\n"), FileError, "'O.7' is not a number");
  CHECK_ERROR(fit("x,sort\n1,a\n"), FileError, "no column 'kind'. Its columns are: x, sort");
  CHECK_ERROR(fit("x,x,kind\n1,2,a\n"), FileError, "2 columns named 'x'");
  CHECK_ERROR(fit("x,kind\n"), FileError, "no rows");
  CHECK_ERROR(fit("PK\3\4\0\0"s), FileError, "save the sheet as CSV");
  CHECK_ERROR(fit("{\"x\": 1}\n{\"x\":"), FileError, "line 2");
  CHECK(read("x;kind\n1,234;a\n", {.decimal = ','}).parse_number("1,234").value_or(0) == 1.234);
}

TEST_CASE(
    "an encoder standardises by the training rows, fills gaps with their mean, and survives JSON") {
  const Table train = read("x,still,kind\n1,5,pear\nNA,5,fig\n3,5,pear\n");
  const TableEncoder encoder =
      TableEncoder::from_json(TableEncoder::fit({.label = "kind"}, train).to_json());
  CHECK(join(encoder.class_names) == "fig, pear");
  const Batch batch = encoder.encode(train).get({0, 1, 2});
  CHECK(relative_error(batch["inputs"], {-1, 0, 0, 0, 1, 0}) == 0);
  CHECK(relative_error(batch["labels"], {1, 0, 1}) == 0);
  CHECK(relative_error(encoder.encode_inputs(data::make_table({"still", "X"}, {{6, 12}, {5, NAN}}))
                           .get({0, 1})["inputs"],
                       {10, 1, 0, 0}) == 0);
  CHECK_ERROR(encoder.encode(read("x,still,kind\n1,5,plum\n")), FileError,
              "'plum' is not one of the 2 classes");

  const Table gaps = read("x,kind\n1,a\n?,b\n3,\n4,b\n");
  CHECK(TableEncoder::fit({.label = "kind", .missing = data::Missing::drop}, gaps)
            .encode(gaps)
            .size() == 2);
  CHECK_ERROR(TableEncoder::fit({.label = "kind", .missing = data::Missing::error}, gaps),
              FileError, "line 3, column 'x'");
}

TEST_CASE("labels are indices, sorted names or values, and unseen ids are 0") {
  const auto classes = [](const std::string& rows) {
    return join(TableEncoder::fit({.label = "kind"}, read("x,kind\n" + rows)).class_names);
  };
  CHECK(classes("1,2\n2,0.0\n") == "0, 1, 2");
  CHECK(classes("1,1\n2,-1\n") == "-1, 1");
  CHECK(classes("1,0.5\n2,3\n").empty());
  const TableEncoder ids =
      TableEncoder::fit({.label = "kind", .ids = {"who"}}, read("who,kind\n70,a\nann,b\n"));
  CHECK(relative_error(ids.encode_inputs(read("who\nann\nbo\n70.0\n")).get({0, 1, 2})["inputs"],
                       {2, 0, 1}) == 0);
}

TEST_CASE("windows take their last row's label, and never reach into the held-out tail") {
  std::vector<std::vector<double>> rows(10);
  for (int i = 0; i < 10; ++i) rows[i] = {1.0 * i, i + 0.5};
  const Table series = data::make_table({"x", "kind"}, rows);
  const auto [train, tail] = data::hold_out_tail(series, 0.3);
  const TableEncoder encoder =
      TableEncoder::fit({.label = "kind", .window = 3, .stride = 2}, train);
  const Batch batch = encoder.encode(train).get({0, 1, 2});
  CHECK(relative_error(batch["inputs"] * 2 + 3,
                       tensor({0, 1, 2, 2, 3, 4, 4, 5, 6}).view({3, 1, 3})) == 0);
  CHECK(relative_error(batch["labels"], {2.5, 4.5, 6.5}) == 0);
  CHECK(relative_error(encoder.encode(tail).get({0})["inputs"] * 2 + 3, {7, 8, 9}) == 0);
  CHECK(data::hold_out_every(series, 5).held_out.rows[1].text == "9,9.5");
  CHECK(data::hold_out_fraction(series, 0.2).train.rows.size() == 8);
}

}  // namespace
}  // namespace stretto::testing
