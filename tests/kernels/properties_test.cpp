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

TEST_CASE("property: each kind of convolution adds to the gradient that its input has so far") {
  RandomStream draws(7);
  manual_seed(7);
  for (int trial = 0; trial < 24; ++trial) {
    const int64_t channels = draws.integer(8, 40);
    const int64_t taps = trial % 4 == 0 ? 1 : 3;
    const int64_t groups = trial % 4 == 1 ? channels : 1;
    const ConvOptions<Size2d> o{trial / 4 % 2 + 1, taps / 2, trial % 8 == 1 ? 2 : 1, groups};
    const Shape weight{channels, channels / groups, taps, taps};
    const Shape x{draws.integer(1, 5), channels, draws.integer(5, 24), draws.integer(5, 24)};
    INFO(formatted("{} * {}, stride {}", x, weight, o.stride));
    const auto branches = [&](const std::vector<Tensor>& in) {
      const Tensor shared = in[0] * 2;
      return conv2d(shared, in[1], {}, o) + conv2d(shared, in[2], {}, o);
    };
    const auto drawn = [](const Shape& shape) {
      return randn(shape).contiguous(MemoryFormat::channels_last);
    };
    check_like_f64(branches, {drawn(x), drawn(weight), drawn(weight)}, draws);
  }
}

TEST_CASE("property: products of several blocks match the reference, however they are shared out") {
  RandomStream draws(8);
  manual_seed(8);
  for (int trial = 0; trial < 6; ++trial) {
    Shape sizes{draws.integer(30, 110), draws.integer(30, 110), draws.integer(30, 110)};
    sizes[trial % 3] = draws.integer(1500, 2500);
    INFO(to_string(sizes));
    check_like_f64([](const std::vector<Tensor>& in) { return linear(in[0], in[1]); },
                   {randn({sizes[0], sizes[1]}), randn({sizes[2], sizes[1]})}, draws);
  }
}

TEST_CASE("property: a norm fused with its residual and ReLU equals the three apart") {
  RandomStream draws(9);
  manual_seed(9);
  for (int trial = 0; trial < 16; ++trial) {
    const Shape shape{draws.integer(4, 9), draws.integer(1, 41), draws.integer(2, 8), 3};
    const int64_t ghosts = trial % 2 == 0 ? 0 : 2;
    INFO(to_string(shape));
    // The last product saves the block's output, so that is rebuilt, and the shortcut for it.
    const auto block = [&](bool fuses) -> TensorFunction {
      return [=](const std::vector<Tensor>& in) {
        const Tensor shortcut = batch_norm(in[1]);
        const Tensor x = trial % 4 == 3 ? in[0].detach() : in[0];
        const Tensor y = fuses ? batch_norm(x, {.residual = shortcut,
                                                .activation = Activation::relu,
                                                .ghost_batch_size = ghosts})
                               : relu(batch_norm(x, {.ghost_batch_size = ghosts}) + shortcut);
        return y * in[0];
      };
    };
    const std::vector<Tensor> inputs{randn(shape), randn(shape)};
    const std::vector<Tensor> expected = run_twice(block(false), inputs, DType::f64);
    on_every_backend([&] {
      const std::vector<Tensor> actual = run_twice(block(true), inputs, DType::f32);
      for (std::size_t i = 0; i < actual.size(); ++i)
        CHECK(relative_error(actual[i], expected[i], 1) < 64 * FLT_EPSILON);
    });
  }
}

TEST_CASE("a transposed view serves as a convolution's kernel") {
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
