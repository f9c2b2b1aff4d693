#include "base/files.h"
#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

std::string with_header(const std::string& json, std::size_t data_bytes) {
  const auto length = std::bit_cast<std::array<char, 8>>(std::uint64_t{json.size()});
  return std::string(length.data(), 8) + json + std::string(data_bytes, '\2');
}

TEST_CASE("safetensors: reads the reference library's file, and writes what it read") {
  Metadata metadata;
  const NamedTensors tensors = load_safetensors(fixture_path("every_type.safetensors"), &metadata);
  CHECK(metadata.at("note") == "from the reference library");
  for (const char* name : {"u8", "i32", "i64", "f16", "bf16", "f32", "f64"}) {
    CHECK(to_string(tensors.at(name).dtype()) == name);
    CHECK(relative_error(tensors.at(name), arange(6).view({2, 3})) == 0);
  }
  CHECK(relative_error(tensors.at("bool"), {0, 1, 1, 1, 1, 1}) == 0);
  CHECK(tensors.at("scalar").item() == 2.5);
  CHECK(tensors.at("empty").shape() == Shape{0, 2});

  const TemporaryFolder folder;
  Metadata again;
  save_safetensors(folder / "copy", tensors, metadata);
  CHECK(same_tensors(load_safetensors(folder / "copy", &again), tensors));
  CHECK((again == metadata));
}

TEST_CASE("safetensors: values are saved in logical order, whatever the strides") {
  const TemporaryFolder folder;
  save_safetensors(folder / "t", {{"x", arange(6, DType::u8).view({2, 3}).t()}});
  CHECK(detail::read_file(folder / "t").ends_with(std::string{0, 3, 1, 4, 2, 5}));
}

TEST_CASE("safetensors: a file cut at any length is refused by name") {
  const TemporaryFolder folder;
  const std::string whole = detail::read_file(fixture_path("every_type.safetensors"));
  for (std::size_t length = 0; length < whole.size(); length += 7)
    CHECK_ERROR(load_safetensors(folder.write("cut", whole.substr(0, length))), FileError,
                "cut' is cut short");
}

TEST_CASE("safetensors: bad headers and paths are refused") {
  const TemporaryFolder folder;
  const auto load = [&](const std::string& json) {
    return load_safetensors(folder.write("bad", with_header(json, 8)));
  };
  CHECK_ERROR(load("[1]"), FileError, "can't be used");
  CHECK_ERROR(load(std::string(100'000, '[')), FileError, "nested");
  CHECK_ERROR(load(R"({"x":{"dtype":"F8_E5M2","shape":[8],"data_offsets":[0,8]}})"), FileError,
              "F8_E5M2");
  CHECK_ERROR(load(R"({"x":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}})"), FileError,
              "given 8 bytes");
  CHECK_ERROR(load(R"({"x":{"dtype":"F32","shape":[-2],"data_offsets":[0,8]}})"), FileError, "-2");
  CHECK_ERROR(load(R"({"x":{"dtype":"U8","shape":[4],"data_offsets":[4,8]}})"), FileError,
              "doesn't start");
  CHECK_ERROR(
      load(R"({"x":{"dtype":"U8","shape":[1000000000000],"data_offsets":[0,1000000000000]}})"),
      FileError, "cut short");
  CHECK(load(R"({"x":{"dtype":"BOOL","shape":[8],"data_offsets":[0,8]}})").at("x").sum().item() ==
        8);
  CHECK_ERROR(load_safetensors(folder.write("text", "this is some other file")), FileError,
              "not a safetensors file");
  CHECK_ERROR(load_safetensors(folder / "absent"), FileError, "absent': No such file");
  CHECK_ERROR(save_safetensors(folder / "no/such/folder", {}), WriteError, "no/such/folder");
}

}  // namespace
}  // namespace stretto::testing
