// Times kernels on the native back end beside oneDNN and Eigen. An argument filters rows by name.
#include <Eigen/Core>
#include <chrono>
#include <cstdio>

#include "base/format.h"
#include "tests/kernels/op_table.h"

namespace stretto::testing {
namespace {

struct Row {
  std::string name;
  TensorFunction run;
  std::vector<Tensor> inputs;
  double flops = 0;  // of the forward pass, if it is a product
};

// The least of several runs, in seconds.
double best_time(const std::function<void()>& work) {
  using Instant = std::chrono::steady_clock;
  double best = INFINITY;
  double total = 0;
  for (int run = 0; run < 3 || (total < 0.1 && run < 200); ++run) {
    const Instant::time_point start = Instant::now();
    work();
    const double seconds = std::chrono::duration<double>(Instant::now() - start).count();
    best = std::min(best, seconds);
    total += seconds;
  }
  return best;
}

// The forward pass and every gradient.
double time_on(Backend backend, const Row& row) {
  const Override chosen(scope().backend, backend);
  std::vector<Tensor> inputs;
  std::vector<Tensor> tracked;
  for (const Tensor& input : row.inputs) {
    inputs.push_back(input);
    if (!is_floating(input.dtype())) continue;
    inputs.back() = input.to(DType::f32).contiguous(MemoryFormat::channels_last).detach();
    const bool is_picture = row.flops > 0 && inputs.size() == 1 && input.size(1) == 3;
    if (!is_picture) tracked.push_back(inputs.back().requires_grad_());
  }
  const Tensor dy = ones_like(row.run(inputs));
  return best_time([&] {
    if (const Tensor y = row.run(inputs); y.requires_grad()) grad(y, tracked, dy);
  });
}

double time_on_eigen(const Row& linear) {
  using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const Matrix x = Matrix::Ones(linear.inputs[0].size(0), linear.inputs[0].size(1));
  const Matrix weight = Matrix::Ones(linear.inputs[1].size(0), x.cols());
  Matrix y;
  Matrix dx;
  Matrix dweight;
  return best_time([&] {
    y.noalias() = x * weight.transpose();
    dx.noalias() = y * weight;
    dweight.noalias() = y.transpose() * x;
  });
}

Row linear_row(int64_t rows, int64_t in, int64_t out) {
  return {formatted("linear {}x{} to {}", rows, in, out),
          [](In x) { return linear(x[0], x[1]); },
          {randn({rows, in}), randn({out, in})},
          2 * static_cast<double>(rows * in * out)};
}

Row conv_row(const Shape& input, int64_t out, int64_t taps, int64_t stride = 1,
             int64_t groups = 1) {
  return {formatted("conv {0} to {1}, {2}x{2}, stride {3}, {4} group(s)", input, out, taps, stride,
                    groups),
          [=](In x) { return conv2d(x[0], x[1], {}, {stride, taps / 2, 1, groups}); },
          {randn(input), randn({out, input[1] / groups, taps, taps})},
          2 * static_cast<double>(input.numel() * out * taps * taps) /
              static_cast<double>(stride * stride * groups)};
}

// Products at the sizes of real layers, and then each op of the table at its largest.
std::vector<Row> rows() {
  std::vector<Row> all{linear_row(32, 784, 128),
                       linear_row(4096, 64, 64),
                       linear_row(1024, 768, 768),
                       linear_row(2048, 768, 3072),
                       linear_row(200, 3072, 768),
                       conv_row({128, 3, 32, 32}, 64, 3),
                       conv_row({16, 3, 224, 224}, 64, 7, 2),
                       conv_row({128, 16, 32, 32}, 16, 3),
                       conv_row({128, 32, 16, 16}, 32, 3),
                       conv_row({128, 64, 8, 8}, 64, 3),
                       conv_row({128, 64, 32, 32}, 128, 3),
                       conv_row({128, 256, 8, 8}, 256, 3),
                       conv_row({16, 512, 7, 7}, 512, 3),
                       conv_row({16, 256, 28, 28}, 256, 3, 2),
                       conv_row({16, 64, 56, 56}, 256, 1),
                       conv_row({16, 1024, 14, 14}, 256, 1),
                       conv_row({16, 512, 7, 7}, 2048, 1),
                       conv_row({16, 512, 28, 28}, 1024, 1, 2),
                       conv_row({16, 144, 56, 56}, 144, 3, 1, 144)};
  std::map<std::string, OpCase> largest;
  for (const OpCase& op : op_cases()) {
    OpCase& kept = largest.emplace(op.torch, op).first->second;
    if (!op.inputs.empty() && op.inputs[0].numel() > kept.inputs[0].numel()) kept = op;
  }
  for (const auto& [name, op] : largest) all.push_back({op.name, op.run, op.inputs});
  return all;
}

void print(const Row& row) {
  const double products =
      row.flops > 0 && row.inputs[0].size(1) == 3 ? 2 : 3;  // a picture has no gradient
  const auto cell = [&](double seconds) {
    return formatted(
        "{:9.3f} {:>6}", 1e3 * seconds,
        row.flops > 0 ? formatted("({:.0f})", 1e-9 * products * row.flops / seconds) : "");
  };
  const bool has_onednn = available_backends()[1] == Backend::onednn;
  std::printf(
      "%s %16s %16s  %s\n", cell(time_on(Backend::native, row)).c_str(),
      has_onednn ? cell(time_on(Backend::onednn, row)).c_str() : "",
      row.flops > 0 && row.name.starts_with("linear") ? cell(time_on_eigen(row)).c_str() : "",
      row.name.c_str());
}

}  // namespace
}  // namespace stretto::testing

int main(int argc, char** argv) {
  std::printf(
      "Forward and backward in ms (and GFLOP/s, counted as for the direct method)\n%9s %16s %16s\n",
      "native", "onednn", "Eigen");
  for (const auto& row : stretto::testing::rows()) {
    if (argc < 2 || row.name.find(argv[1]) != std::string::npos) print(row);
  }
}
