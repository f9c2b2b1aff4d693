// What the suites share.
#pragma once

#define DOCTEST_CONFIG_SUPER_FAST_ASSERTS
#include <doctest/doctest.h>
#include <stretto/stretto.h>

#include <cmath>

#include "base/format.h"

// Checks the exception's type, and that its message holds `fragment`.
#define CHECK_ERROR(expression, Type, fragment) \
  CHECK_THROWS_WITH_AS(static_cast<void>(expression), doctest::Contains(fragment), Type)

namespace doctest {
template <>
struct StringMaker<std::string> {
  static String convert(const std::string& text) { return text.c_str(); }
};
template <>
struct StringMaker<stretto::Shape> {
  static String convert(const stretto::Shape& shape) { return to_string(shape).c_str(); }
};
}  // namespace doctest

namespace stretto::testing {

// The largest difference over the largest expected magnitude (or over `least_scale`). Infinite if
// the shapes differ, or if infinities and NaNs are not in the same places. It uses no op.
double relative_error(const Tensor& actual, const Tensor& expected, double least_scale = 1e-30);
// The same against values in row-major order.
double relative_error(const Tensor& actual, const std::vector<double>& expected);
// Whether two state dicts are equal, bit for bit.
bool same_tensors(const NamedTensors& a, const NamedTensors& b);

inline bool contains(const std::string& text, const std::string& fragment) {
  return text.find(fragment) != std::string::npos;
}

inline void check_says(const std::string& text, const std::string& fragment) {
  CHECK_MESSAGE(contains(text, fragment), "'", fragment, "' is not in: ", text);
}

// Calls `body` once on each back end and each instruction set.
void on_every_backend(const std::function<void()>& body);

// A fresh folder that is removed afterwards.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }
  // Writes a file, and returns its path.
  std::string write(const std::string& name, const std::string& bytes) const;

 private:
  std::string path_;
};

bool exists(const std::string& path);
std::vector<std::string> split_text(const std::string& text, char separator);
std::string fixture_path(const std::string& name);
// Real data beside the checkout. Tests that need it are skipped where it is absent.
std::string shared_data(const std::string& name);

// An IDX file's bytes.
std::string idx_bytes(char type_code, const Shape& shape, const std::string& values);
// Writes a small data set under MNIST's names, whose class is the row that is bright.
void write_stripes(const TemporaryFolder& folder, int64_t side = 8);

}  // namespace stretto::testing
