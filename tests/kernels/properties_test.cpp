#include <cfloat>

#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

// The output and each input's gradient, after two backward passes, so that the second accumulates.
std::vector<Tensor> run_twice(const TensorFunction& op, std::vector<Tensor> inputs, DType dtype) {
  for (Tensor& input : inputs) input = input.to(dtype).detach().requires_grad_();
  std::vector<Tensor> results{op(inputs)};
  const Tensor gradient = sin(arange(results[0].numel(), DType::f64)).view(results[0].shape());
  results[0].backward(gradient, true);
  results[0].backward(gradient);
  for (const Tensor& input : inputs) results.push_back(input.grad());
  return results;
}

void check_like_f64(const TensorFunction& op, const std::vector<Tensor>& inputs,
                    RandomStream& draws) {
  const std::vector<Tensor> expected = run_twice(op, inputs, DType::f64);
  const Override threads(scope().threads, static_cast<int>(draws.integer(1, 6)));
  on_every_backend([&] {
    const std::vector<Tensor> actual = run_twice(op, inputs, DType::f32);
    for (std::size_t i = 0; i < actual.size(); ++i)
      CHECK(relative_error(actual[i], expected[i], 1) < 64 * FLT_EPSILON);
  });
}

TEST_CASE("property: convolutions of random shapes match the reference") {
  RandomStream draws(5);
  manual_seed(5);
  for (int trial = 0; trial < 90; ++trial) {
    const bool suits_winograd = trial % 3 == 0;
    const auto size = [&](int64_t low, int64_t high, int64_t for_winograd) {
      return suits_winograd ? Size2d(for_winograd)
                            : Size2d{draws.integer(low, high), draws.integer(low, high)};
    };
    const Size2d kernel = size(1, 5, 3);
    const ConvOptions<Size2d> o{size(1, 4, 1),
                                {draws.integer(0, 4), draws.integer(0, 3)},
                                size(1, 4, 1),
                                suits_winograd ? 1 : draws.integer(1, 4)};
    const auto channels = [&] {
      return suits_winograd ? draws.integer(8, 36) : draws.integer(1, trial % 3 == 1 ? 3 : 20);
    };
    const Shape weight{channels() * o.groups, channels(), kernel.height, kernel.width};
    const Shape x{draws.integer(1, 4), weight[1] * o.groups,
                  (kernel.height - 1) * o.dilation.height + draws.integer(1, 11),
                  (kernel.width - 1) * o.dilation.width + draws.integer(1, 11)};
    INFO(formatted("{} * {}, stride {}, padding {}, dilation {}", x, weight, o.stride, o.padding,
                   o.dilation));
    check_like_f64([&](const std::vector<Tensor>& in) { return conv2d(in[0], in[1], {}, o); },
                   {randn(x), randn(weight).contiguous(MemoryFormat::channels_last)}, draws);
  }
}

TEST_CASE("property: linear layers of random shapes match the reference") {
  RandomStream draws(6);
  manual_seed(6);
  for (int trial = 0; trial < 40; ++trial) {
    Shape sizes{draws.integer(1, 40), draws.integer(1, 40), draws.integer(1, 40)};
    sizes[trial % 3] = draws.integer(1, 1200);
    INFO(to_string(sizes));
    check_like_f64([](const std::vector<Tensor>& in) { return linear(in[0], in[1], in[2]); },
                   {randn({sizes[0], sizes[1]}), randn({sizes[2], sizes[1]}), randn({sizes[2]})},
                   draws);
  }
}

TEST_CASE("pitfall: a transposed view serves as a convolution's kernel") {
  const Tensor x = randn({2, 8, 6, 6});
  const Tensor view = randn({8, 9, 3, 3}).transpose(0, 1).transpose(2, 3);
  const auto conv = [](const std::vector<Tensor>& in) { return conv2d(in[0], in[1]); };
  on_every_backend([&] {
    const std::vector<Tensor> expected = run_twice(conv, {x, view.contiguous()}, DType::f32);
    const std::vector<Tensor> actual = run_twice(conv, {x, view}, DType::f32);
    for (std::size_t i = 0; i < actual.size(); ++i) CHECK(equal(actual[i], expected[i]));
  });
}

}  // namespace
}  // namespace stretto::testing
