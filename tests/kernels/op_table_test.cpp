#include "tests/kernels/op_checks.h"

#include <algorithm>
#include <cfloat>
#include <set>

#include "base/files.h"
#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

double probe(const Tensor& x) {
  const std::vector<double> values = x.to_vector<double>();
  const std::vector<double> weights = probe_weights(x.shape()).to_vector<double>();
  double total = 0;
  for (std::size_t i = 0; i < values.size(); ++i) total += values[i] * weights[i];
  return total;
}

TEST_SUITE_BEGIN("op table");

TEST_CASE("f32 matches the reference on every back end, instruction set and layout") {
  // Rounding errors add up like a random walk, and the longest sums have a few thousand terms.
  constexpr double kTolerance = 64 * FLT_EPSILON;
  for (const OpCase& op : op_cases()) {
    INFO(op.name);
    const std::vector<Tensor> expected = reference_results(op, op.inputs);
    on_every_backend([&] {
      for (const Layout layout : {Layout::contiguous, Layout::channels_last, Layout::scattered}) {
        const Override threads(scope().threads, 1 + static_cast<int>(layout));
        INFO(formatted("in layout {}, with {} thread(s)", static_cast<int>(layout),
                       scope().threads));
        check_against(expected, results(op, op.inputs, DType::f32, layout), kTolerance);
      }
    });
  }
}

TEST_CASE("16-bit types match the reference on the same rounded inputs") {
  for (const OpCase& op : op_cases()) {
    INFO(op.name);
    for (const DType dtype : {DType::bf16, DType::f16}) {
      INFO(to_string(dtype));
      const std::vector<Tensor> rounded = rounded_to(dtype, op.inputs);
      const std::vector<Tensor> expected = reference_results(op, rounded);
      on_every_backend([&] {
        check_against(expected, results(op, rounded, dtype, Layout::channels_last),
                      tolerance_in_16_bits(dtype));
      });
    }
  }
}

TEST_CASE("gradients match finite differences") {
  for (const OpCase& op : op_cases()) {
    INFO(op.name);
    for (const Tensor& input : op.inputs) {
      if (is_floating(input.dtype())) input.requires_grad_();
    }
    const Tensor output = op.run(op.inputs);
    if (!output.requires_grad()) continue;
    CHECK(gradcheck(op.run, op.inputs,
                    {.eps = 1e-7, .atol = 1e-5, .max_elements = output.numel() > 2000 ? 3 : 24})
              .message == std::string());
  }
}

TEST_CASE("the reference matches PyTorch in shape, type, values and gradients") {
  std::map<std::string, std::vector<std::string>> fixtures;
  for (const std::string& line :
       split_text(detail::read_file(fixture_path("op_table.tsv")), '\n')) {
    const std::vector<std::string> fields = split_text(line, '\t');
    fixtures[fields[0]] = fields;
  }
  std::set<std::string> names;
  for (const OpCase& op : op_cases()) {
    INFO(op.name);
    REQUIRE_MESSAGE(names.insert(op.name).second, "the table has this case twice");
    if (op.torch.starts_with('#')) continue;  // PyTorch has no such op
    const auto fixture = fixtures.extract(op.name);
    if (fixture.empty()) {
      FAIL_CHECK("this case has no fixture: run tests/fixtures/make_fixtures.py");
      continue;
    }
    const std::vector<std::string>& fields = fixture.mapped();
    const std::vector<Tensor> actual = reference_results(op, op.inputs);
    CHECK(formatted("{}{}", actual[0].dtype(), actual[0].shape()) == fields[1]);
    REQUIRE(actual.size() == fields.size() - 2);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const double tolerance = actual[i].dtype() == DType::f32 ? 1e-6 : 1e-9;
      CHECK(relative_error(scalar_tensor(probe(actual[i]), DType::f64),
                           scalar_tensor(std::stod(fields[i + 2]), DType::f64), 1) < tolerance);
    }
  }
  for (const auto& unused : fixtures)
    FAIL_CHECK(unused.first, " is no case any more: run tests/fixtures/make_fixtures.py");
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
