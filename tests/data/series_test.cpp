#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

void check_two_series(const data::SeriesFile& file) {
  REQUIRE(file.series.size() == 2);
  CHECK(relative_error(file.series[0].values, {1, 1.5, 2, 2.5, 7, 7, 8, 8}) == 0);
  CHECK(relative_error(file.series[1].values, {-1, 0}) == 0);
  CHECK(file.series[0].label == "Up");
  CHECK(file.series[1].label == "down");
}

TEST_CASE("a .ts file and a long table give the same series, with their gaps filled") {
  const TemporaryFolder folder;
  check_two_series(data::read_series(
      folder.write("a.TS",
                   "\xEF\xBB\xBF# made up\r\n@ClassLabel TRUE Up down\r\n@Data\r\n1, "
                   "?,NaN,2.5:?,7,8,?:Up\r\n\r\n-1,NaN:0,NaN:down\r\n")));
  check_two_series(data::read_series(folder.write(
      "a.csv",
      "Sensors\n\nY;ID;Time;X;Label\n8;1;2024-03-01 10:00:00.75;;\n0;b;2024-03-01;-1;down\n"
      "NA;1;2024-03-01 10:00:00;1;Up\n;1;2024-03-01 10:00:01;2,5;Up\n7;1;2024-03-01 "
      "10:00:00.5;;Up\n")));
}

TEST_CASE("a series that can't be read is named by its line or its id") {
  const TemporaryFolder folder;
  const auto ts = [&](const std::string& rows) {
    return data::read_series(folder.write("a.ts", "@classLabel true a\n@data\n" + rows));
  };
  CHECK_ERROR(ts(""), FileError, "has no series");
  CHECK_ERROR(ts("1,2:a\n1,2"), FileError, "line 4: it has no label");
  CHECK_ERROR(ts("1,2:a\n1:2:a"), FileError, "line 4: it has 2 channel(s)");
  CHECK_ERROR(ts("1,2:3:a"), FileError, "2 and 1 steps");
  CHECK_ERROR(ts("1,x:a"), FileError, "'x' is not a number");
  CHECK_ERROR(ts("1,2:?,?:a"), FileError, "channel 2 of 2 has no value");
  const auto table = [&](const std::string& rows) {
    return data::read_series(folder.write("a.csv", "id,time,x,label\n" + rows));
  };
  CHECK_ERROR(table("p,1,0,a\np,1,0,a\n"), FileError, "lines 2 and 3 have the same time");
  CHECK_ERROR(table("p,1,0,a\np,2,0,b\n"), FileError, "can have only one");
  CHECK_ERROR(table("p,1,0,a\n,2,0,a\n"), FileError, "needs the id");
}

}  // namespace
}  // namespace stretto::testing
