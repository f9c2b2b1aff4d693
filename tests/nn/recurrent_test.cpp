// Recurrent layers and streams. The op table has the cells' arithmetic.
#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

TEST_CASE("a recurrent layer gives the same a chunk at a time, with its state carried") {
  manual_seed(1);
  const nn::RecurrentOptions options{.num_layers = 2, .bias = false, .batch_first = true};
  for (const nn::Module& module : std::vector<nn::Module>{
           nn::RNN(3, 21, options), nn::GRU(3, 21, options), nn::LSTM(3, 21, options)}) {
    const nn::Recurrent& layer = *module.as<nn::Recurrent>();
    const Tensor x = randn({2, 11, 3});
    RecurrentResult part;
    std::vector<Tensor> outputs;
    for (const Tensor& chunk : split(x, {1, 6, 4}, 1)) {
      part = layer.run(chunk, part.state);
      outputs.push_back(part.output);
    }
    const RecurrentResult whole = layer.run(x);
    CHECK(relative_error(cat(outputs, 1), whole.output) < 1e-5);
    CHECK(relative_error(part.state.h, whole.state.h) < 1e-5);
    const Parameter weight = layer.weights[0].weight_hh;
    CHECK(relative_error(grad(sum(cat(outputs, 1)), {weight})[0],
                         grad(sum(whole.output), {weight})[0]) < 1e-5);
  }
}

TEST_CASE("a recurrent layer's gradient is the same from a retained graph, and from a checkpoint") {
  const nn::Module lstm = nn::LSTM(3, 5);
  const Tensor x = randn({4, 2, 3}).requires_grad_();
  const Tensor total = sum(lstm(x));
  const Tensor first = grad(total, {x}, {}, /*retain_graph=*/true)[0];
  CHECK(equal(grad(total, {x})[0], first));
  CHECK(equal(grad(sum(checkpoint([=](const Tensor& v) { return lstm(v); }, x)), {x})[0], first));
}

TEST_CASE("in mixed precision a recurrent layer stays near f32, gradients included") {
  manual_seed(5);
  for (const nn::Module& layer : std::vector<nn::Module>{nn::GRU(30, 70), nn::LSTM(30, 270)}) {
    const Tensor x = randn({3, 25, 30});
    const auto results = [&](Precision precision) {
      const Override mixed(scope().precision, precision);
      const Tensor y = layer(x);
      return std::pair(y, grad(sum(square(y)), {layer.parameters()[1]})[0]);
    };
    const auto [expected, expected_gradient] = results(Precision::fp32);
    for (const Precision precision : {Precision::amp_int12, Precision::amp_bf16}) {
      const auto [y, gradient] = results(precision);
      CHECK(relative_error(y, expected) < 0.02);
      CHECK(relative_error(gradient, expected_gradient) < 0.02);
    }
  }
}

TEST_CASE("a NaN in a recurrent layer's padding reaches no gradient") {
  const nn::GRU gru(1, 4);
  const Tensor x = tensor({1.0F, 2.0F, NAN}).view({3, 1, 1});
  const Parameter weight = gru.weights[0].weight_ih;
  CHECK(relative_error(grad(sum(gru.run(x, {}, tensor({2})).output), {weight})[0],
                       grad(sum(gru.run(x.slice(0, 0, 2)).output), {weight})[0]) < 1e-6);
}

TEST_CASE("a recurrent layer names a wrong input, state or length") {
  const nn::GRU gru(3, 4);
  CHECK_ERROR(gru.run(ones({5, 3})), ShapeError, "[time, batch, features]");
  CHECK_ERROR(gru.run(ones({5, 2, 4})), ShapeError, "weight_ih");
  CHECK_ERROR(gru.run(ones({5, 2, 3}), {zeros({2, 4})}), ShapeError, "[1, batch, hidden]");
  CHECK_ERROR(gru.run(ones({5, 2, 3}), {}, tensor({5, 6})), ValueError, "from 0 to the input's 5");
}

TEST_CASE("slices in a loop share one gradient, so their cost is linear") {
  const Tensor x = randn({200, 50}).requires_grad_();
  const Tensor doubled = 2 * x;
  const Tensor total = sum(stack(unbind(doubled))) + sum(doubled.slice(0, 0, 100));
  const int64_t before = scope().allocator.stats().allocations;
  const Tensor gradient = grad(total, {x})[0];
  CHECK(scope().allocator.stats().allocations - before < 20);
  CHECK(equal(gradient, where(arange(200) < 100, 4.0, 2.0).unsqueeze(1).expand({200, 50})));
}

TEST_CASE("padding changes nothing that a model of series gives") {
  manual_seed(2);
  for (const auto body : {models::SeriesBody::fcn, models::SeriesBody::gru}) {
    const nn::Module net = models::SeriesNet({body, 2, 3, {5, 6}});
    net.as<models::SeriesNet>()->input_mean.fill_(3);
    net.eval();
    const std::vector<Tensor> series{randn({2, 4}), randn({2, 15}), randn({2, 1})};
    const Tensor together = net(data::pad_series(series).tensors());
    for (int64_t i = 0; i < 3; ++i)
      CHECK(relative_error(together[i], net(series[i].unsqueeze(0))[0]) < 1e-5);
  }
}

TEST_CASE("a sliding window sees the same windows however its stream is cut") {
  const Tensor stream = arange(60, DType::f32).view({2, 30});
  RandomStream rng(3);
  for (const int64_t hop : {1, 3, 11}) {
    nn::SlidingWindow windows(nn::Identity(), 7, hop);
    int64_t count = 0;
    for (int64_t start = 0; start < 30;) {
      const int64_t size = rng.integer(0, 13);
      windows.push(stream.slice(1, start, start + size), [&](const Tensor& seen, int64_t end) {
        CHECK(end == 7 + hop * count++);
        CHECK(equal(seen, stream.slice(1, end - 7, end)));
      });
      start += size;
    }
    CHECK(count == 23 / hop + 1);
  }
}

TEST_CASE("SpecAugment hides whole bands and frames, within its limits, only in training") {
  manual_seed(4);
  const nn::Module augment =
      nn::SpecAugment({.masks = 1, .frequency_fraction = 0.25, .time_fraction = 0.1});
  const Tensor hidden = augment(ones({64, 20, 50})) == 0;
  const Tensor bands = all(hidden, 2, true);
  const Tensor frames = all(hidden, 1, true);
  CHECK(equal(hidden, bands | frames));
  CHECK(max(sum(bands, 1)).item() == 5);
  CHECK(max(sum(frames, 2)).item() == 5);
  augment.eval();
  CHECK(min(augment(ones({4, 20, 50}))).item() == 1);
}

}  // namespace
}  // namespace stretto::testing
