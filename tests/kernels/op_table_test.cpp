#include "tests/kernels/op_table.h"

#include <algorithm>
#include <cfloat>

#include "tensor/files.h"
#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

enum class Layout : std::uint8_t { contiguous, channels_last, scattered };

// A copy that lies in memory another way. Scattered is reversed, offset, and with gaps.
Tensor laid_out(const Tensor& x, Layout layout) {
  if (layout == Layout::contiguous) return x.clone();
  if (layout == Layout::channels_last) return x.clone().contiguous(MemoryFormat::channels_last);
  Shape reversed;
  for (int64_t dim = 0; dim < x.dim(); ++dim) reversed.insert(0, dim);
  Shape doubled = x.shape().permuted(reversed);
  doubled.push_back(2);
  return full(doubled, 7, x.dtype()).select(-1, 1).permute(reversed).copy_(x);
}

// Fixed weights, exact in every floating type, that tell each position from its neighbours.
// tests/fixtures/make_fixtures.py has the same.
Tensor probe_weights(const Shape& shape) {
  std::vector<double> weights(shape.numel());
  for (std::size_t i = 0; i < weights.size(); ++i)
    weights[i] = static_cast<double>((i * 37 + 11) % 61) / 32 - 0.9375 + 1.0 / 64;
  return tensor(weights).view(shape);
}

// The output, then the gradient of each floating input if there is one.
std::vector<Tensor> results(const OpCase& op, const std::vector<Tensor>& values, DType dtype,
                            Layout layout) {
  manual_seed(1);
  std::vector<Tensor> inputs;
  std::vector<Tensor> leaves;
  for (const Tensor& value : values) {
    inputs.push_back(laid_out(is_floating(value.dtype()) ? value.to(dtype) : value, layout));
    if (is_floating(value.dtype())) leaves.push_back(inputs.back().requires_grad_());
  }
  std::vector<Tensor> all{op.run(inputs)};
  if (!all[0].requires_grad()) return all;
  const Grads grads =
      grad(all[0], leaves, laid_out(probe_weights(all[0].shape()).to(all[0].dtype()), layout));
  all.insert(all.end(), grads.begin(), grads.end());
  return all;
}

std::vector<Tensor> reference_results(const OpCase& op, const std::vector<Tensor>& values) {
  const Override backend(scope().backend, Backend::reference);
  return results(op, values, DType::f64, Layout::contiguous);
}

void check_against(const std::vector<Tensor>& expected, const std::vector<Tensor>& actual,
                   double tolerance) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    INFO((i == 0 ? std::string("the output")
                 : formatted("the gradient of floating input {}", i - 1)));
    // Inputs are of size 1, so that is the scale of the rounding in a result that happens to
    // cancel.
    CHECK(relative_error(actual[i], expected[i], 1) <=
          (is_floating(expected[i].dtype()) ? tolerance : 0));
  }
}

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
      std::vector<Tensor> rounded = op.inputs;
      for (Tensor& input : rounded) input = is_floating(input.dtype()) ? input.to(dtype) : input;
      const std::vector<Tensor> expected = reference_results(op, rounded);
      // Sums are f32, so only the few roundings between the steps of a composed op count.
      const double tolerance = 4 * (dtype == DType::bf16 ? 0x1p-7 : 0x1p-10);
      on_every_backend([&] {
        check_against(expected, results(op, rounded, dtype, Layout::channels_last), tolerance);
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
  std::map<std::string, OpCase> cases;
  for (const OpCase& op : op_cases()) REQUIRE_MESSAGE(cases.emplace(op.name, op).second, op.name);
  const std::vector<std::string> lines =
      split_text(detail::read_file(fixture_path("op_table.tsv")), '\n');
  REQUIRE(!lines.empty());
  for (const std::string& line : lines) {
    const std::vector<std::string> fields = split_text(line, '\t');
    INFO(fields[0]);
    REQUIRE_MESSAGE(cases.contains(fields[0]),
                    "no such row any more: run tests/fixtures/make_fixtures.py");
    const OpCase& op = cases.at(fields[0]);
    const std::vector<Tensor> actual = reference_results(op, op.inputs);
    CHECK(formatted("{}{}", actual[0].dtype(), actual[0].shape()) == fields[1]);
    REQUIRE(actual.size() == fields.size() - 2);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const double tolerance = actual[i].dtype() == DType::f32 ? 1e-6 : 1e-9;
      CHECK(relative_error(scalar_tensor(probe(actual[i]), DType::f64),
                           scalar_tensor(std::stod(fields[i + 2]), DType::f64), 1) < tolerance);
    }
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
