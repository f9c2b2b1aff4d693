#include "base/files.h"
#include "build_config.h"
#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

using data::Split;
using namespace std::string_literals;

constexpr const char* kFashionMnist = "/usr/share/datasets/fashion-mnist";

Batch whole(const data::Dataset& dataset) {
  return dataset.get(arange(dataset.size()).to_vector<int64_t>());
}

// One CIFAR-10 record whose three planes hold `value`, `value` + 1 and `value` + 2.
std::string cifar_record(char label, char value) {
  std::string record(1, label);
  for (int plane = 0; plane < 3; ++plane)
    record += std::string(1024, static_cast<char>(value + plane));
  return record;
}

TEST_CASE("IDX: every type is read, big-endian") {
  const TemporaryFolder folder;
  const auto read = [&](char code, const std::string& values) {
    return data::read_idx(folder.write("file", idx_bytes(code, {1, 2}, values)));
  };
  CHECK(read(0x08, "\1\377").shape() == Shape{1, 2});
  CHECK(relative_error(read(0x08, "\1\377"), {1, 255}) == 0);
  CHECK(relative_error(read(0x09, "\1\377"), {1, -1}) == 0);
  CHECK(relative_error(read(0x0B, "\1\2\377\376"), {258, -2}) == 0);
  CHECK(relative_error(read(0x0C, "\0\1\0\0\377\377\377\375"s), {65536, -3}) == 0);
  CHECK(relative_error(read(0x0D, "\x3f\x80\0\0\xc0\x20\0\0"s), {1, -2.5}) == 0);
  CHECK(relative_error(read(0x0E, "\x3f\xf0\0\0\0\0\0\0\xc0\x04\0\0\0\0\0\0"s), {1, -2.5}) == 0);
}

TEST_CASE("IDX: cut, padded and foreign files are refused by name") {
  const TemporaryFolder folder;
  const std::string bytes = idx_bytes(8, {2, 3}, "abcdef");
  for (std::size_t length = 0; length < bytes.size(); ++length)
    CHECK_ERROR(data::read_idx(folder.write("cut", bytes.substr(0, length))), FileError,
                "cut' is cut short");
  CHECK_ERROR(data::read_idx(folder.write("long", bytes + "g")), FileError, "more values");
  CHECK_ERROR(data::read_idx(folder.write("page", "<html>Not found</html>")), FileError,
              "not an IDX file");
  CHECK_ERROR(data::read_idx(folder.write("huge", idx_bytes(8, {1 << 30, 1 << 30, 1 << 30}, ""))),
              FileError, "cut short");
  CHECK_ERROR(data::read_idx(folder.write("large", idx_bytes(8, {1 << 20, 1 << 20}, ""))),
              FileError, "cut short");
}

TEST_CASE("mnist: files that don't belong together are refused") {
  const TemporaryFolder folder;
  CHECK_ERROR(data::mnist(folder / "absent", Split::train), FileError, "absent': No such file");
  CHECK_ERROR(data::mnist(folder.path(), Split::test), FileError, "has no t10k-images-idx3-ubyte");
  write_stripes(folder);
  CHECK(data::mnist(folder.path(), Split::train).class_names().size() == 4);
  folder.write("train-labels-idx1-ubyte", idx_bytes(8, {2}, "\1\2"));
  CHECK_ERROR(data::mnist(folder.path(), Split::train), FileError, "each of the 200 images");
}

TEST_CASE("mnist: the real Fashion-MNIST reads from gzip, and a damaged copy doesn't" *
          doctest::skip(!STRETTO_HAS_ZLIB || !exists(kFashionMnist))) {
  const Batch test =
      whole(data::mnist(kFashionMnist, Split::test, {.normalize = data::Normalization()}));
  CHECK(test["inputs"].shape() == Shape{10'000, 1, 28, 28});
  CHECK(equal(sum(one_hot(test["labels"], 10), 0), full({10}, 1000)));
  CHECK(mean(test["inputs"]).item() == doctest::Approx(0.2868).epsilon(1e-3));

  const TemporaryFolder folder;
  std::string packed = detail::read_file(kFashionMnist + "/t10k-labels-idx1-ubyte.gz"s);
  for (const std::size_t length : {packed.size() / 2, packed.size() - 3})
    CHECK_ERROR(data::read_idx(folder.write("cut.gz", packed.substr(0, length))), FileError,
                "cut short");
  packed[packed.size() - 6] ^= 1;  // in the checksum
  CHECK_ERROR(data::read_idx(folder.write("bad.gz", packed)), FileError, "damaged");
}

TEST_CASE("cifar10: every batch file is read, in order, with its planes as channels") {
  const TemporaryFolder folder;
  folder.write("data_batch_2.bin", cifar_record(9, 30));
  folder.write("data_batch_1.bin", cifar_record(3, 10) + cifar_record(0, 20));
  const Batch batch =
      whole(data::cifar10(folder.path(), Split::train, {.normalize = data::Normalization()}));
  CHECK(relative_error(batch["labels"], {3, 0, 9}) == 0);
  CHECK(relative_error(mean(batch["inputs"], {2, 3}) * 255, {10, 11, 12, 20, 21, 22, 30, 31, 32}) <
        1e-5);

  CHECK_ERROR(data::cifar10(folder.path(), Split::test), FileError, "has no test_batch.bin");
  CHECK_ERROR(data::cifar10(folder.write("cut", cifar_record(1, 1).substr(1)), Split::test),
              FileError, "whole number of 3073-byte records");
  CHECK_ERROR(
      data::cifar10(folder.write("other", cifar_record(1, 1) + cifar_record(42, 1)), Split::test),
      FileError, "record 1 has label 42");
}

TEST_CASE("cifar10: real images are balanced, and normalised by default" *
          doctest::skip(!exists(shared_data("cifar-10-subset")))) {
  const Batch train = whole(data::cifar10(shared_data("cifar-10-subset"), Split::train));
  CHECK(equal(sum(one_hot(train["labels"], 10), 0), full({10}, 300)));
  CHECK(abs(mean(train["inputs"], {0, 2, 3})).max().item() < 0.03);
  CHECK(abs(stddev(train["inputs"], {0, 2, 3}) - 1).max().item() < 0.03);
}

}  // namespace
}  // namespace stretto::testing
