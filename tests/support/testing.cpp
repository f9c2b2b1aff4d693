#include "tests/support/testing.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/files.h"

namespace stretto::testing {

double relative_error(const Tensor& actual, const Tensor& expected, double least_scale) {
  if (actual.shape() != expected.shape()) return INFINITY;
  const std::vector<double> got = actual.to_vector<double>();
  const std::vector<double> wanted = expected.to_vector<double>();
  double difference = 0;
  double scale = least_scale;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (std::isfinite(got[i]) && std::isfinite(wanted[i])) {
      difference = std::max(difference, std::abs(got[i] - wanted[i]));
      scale = std::max(scale, std::abs(wanted[i]));
    } else if (got[i] != wanted[i] && !(std::isnan(got[i]) && std::isnan(wanted[i]))) {
      return INFINITY;
    }
  }
  return difference / scale;
}

double relative_error(const Tensor& actual, const std::vector<double>& expected) {
  return relative_error(actual.flatten(), tensor(expected));
}

bool same_tensors(const NamedTensors& a, const NamedTensors& b) {
  return std::equal(
      a.begin(), a.end(), b.begin(), b.end(), [](const auto& left, const auto& right) {
        return left.first == right.first && left.second.dtype() == right.second.dtype() &&
               relative_error(left.second, right.second) == 0;
      });
}

void on_every_backend(const std::function<void()>& body) {
  for (const Backend backend : available_backends()) {
    for (const Isa isa : available_isas()) {
      const Override chosen_backend(scope().backend, backend);
      const Override chosen_isa(scope().isa, isa);
      INFO(formatted("on the {} back end with {}", backend, isa));
      body();
      if (backend != Backend::native) break;
    }
  }
}

TemporaryFolder::TemporaryFolder()
    : path_(std::filesystem::temp_directory_path() / "stretto-test-XXXXXX") {
  REQUIRE(mkdtemp(path_.data()) != nullptr);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::write(const std::string& name, const std::string& bytes) const {
  detail::OutputFile(*this / name).write(bytes);
  return *this / name;
}

bool exists(const std::string& path) { return std::filesystem::exists(path); }

std::vector<std::string> split_text(const std::string& text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t start = 0; start < text.size(); start += parts.back().size() + 1)
    parts.push_back(text.substr(start, text.find(separator, start) - start));
  return parts;
}

std::string fixture_path(const std::string& name) {
  return STRETTO_SOURCE_ROOT "/tests/fixtures/" + name;
}
std::string shared_data(const std::string& name) {
  return STRETTO_SOURCE_ROOT "/../shared/data/" + name;
}

std::string idx_bytes(char type_code, const Shape& shape, const std::string& values) {
  std::string bytes{0, 0, type_code, static_cast<char>(shape.size())};
  for (const int64_t size : shape) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  return bytes + values;
}

void write_stripes(const TemporaryFolder& folder, int64_t side) {
  RandomStream draws(7);
  for (const auto& [prefix, count] : {std::pair("train", 200), std::pair("t10k", 50)}) {
    std::string images;
    std::string labels;
    for (int i = 0; i < count; ++i) {
      labels += static_cast<char>(i % 4);
      for (int64_t pixel = 0; pixel < side * side; ++pixel)
        images += static_cast<char>(draws.integer(0, 100) + (pixel / side == i % 4 ? 150 : 0));
    }
    folder.write(formatted("{}-images-idx3-ubyte", prefix),
                 idx_bytes(8, {count, side, side}, images));
    folder.write(formatted("{}-labels-idx1-ubyte", prefix), idx_bytes(8, {count}, labels));
  }
}

}  // namespace stretto::testing
