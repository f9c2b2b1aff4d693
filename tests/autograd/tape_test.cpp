#include <thread>

#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

Tensor leaf(std::initializer_list<double> values) {
  return tensor(values, DType::f64).requires_grad_();
}

// x^3 as a user would define it, with `factor` in place of the 3 in its slope.
Tensor cube(const Tensor& x, double factor = 3) {
  return record("cube", pow(x.detach(), 3), {x}, save(x),
                [factor](const Tensor& dy, Saved saved, Needs /*needs*/) {
                  return Grads{factor * dy * square(saved[0])};
                });
}

int64_t bytes_in_use() { return scope().allocator.stats().allocated; }

TEST_CASE("gradients add up over uses and over passes") {
  const Tensor x = leaf({1, 2});
  const Tensor shared = x * 3;
  sum(shared * shared + shared + x).backward();
  CHECK(relative_error(x.grad(), {22, 40}) == 0);
  sum(x).backward();
  CHECK(relative_error(x.grad(), {23, 41}) == 0);
  x.set_grad({});
  CHECK(!x.grad().defined());
}

TEST_CASE("leaves never share a gradient's memory with each other or the caller") {
  const Tensor a = leaf({1});
  const Tensor b = leaf({1});
  const Tensor given = ones({1}, DType::f64);
  for (int pass = 0; pass < 2; ++pass) (a + b).backward(given);
  CHECK(relative_error(cat({a.grad(), b.grad(), given}), {2, 2, 1}) == 0);
}

TEST_CASE("no_grad and detach cut the tape, on this thread only") {
  const Tensor x = leaf({2});
  {
    const auto guard = no_grad();
    CHECK(!(x * 2).requires_grad());
    bool is_recorded_elsewhere = false;
    std::thread([&] { is_recorded_elsewhere = (x * 2).requires_grad(); }).join();
    CHECK(is_recorded_elsewhere);
  }
  (x * x.detach()).backward();
  CHECK(x.grad().item() == 2);
}

TEST_CASE("grad returns gradients of any tensor, and leaves the leaves alone") {
  const Tensor x = leaf({3});
  const Tensor inner = x * 2;
  CHECK(relative_error(cat(grad(square(inner), {x, inner, leaf({1})})), {24, 12, 0}) == 0);
  CHECK(!x.grad().defined());
}

TEST_CASE("compound assignment always writes in place, so it refuses what needs recording") {
  const Tensor x = leaf({3});
  const Tensor values = zeros({2}, DType::f64);
  values[1] += 2;
  CHECK(relative_error(values, {0, 2}) == 0);
  CHECK_ERROR(values += x, AutogradError, "x = x + y");
  static_assert(!std::is_assignable_v<Tensor, Tensor>, "x[0] = y would silently do nothing");
}

TEST_CASE("checkpointing notices changed parameters, and survives its input's maker") {
  const nn::Linear layer(2, 2);
  for (const bool replaces : {false, true}) {
    const Tensor loss =
        sum(checkpoint(nn::Module(nn::Sequential{layer, nn::Tanh()}), ones({1, 2})));
    if (replaces) layer.weight.set_data(zeros({2, 2}));
    else layer.bias.detach().add_(1);
    CHECK_ERROR(loss.backward(), AutogradError, "changed in place");
  }
  const Tensor offset = leaf({0});
  sum(checkpoint([=](const Tensor& x) { return exp(offset) + x; },
                 batch_norm(leaf({1, 2}).view({2, 1}))))
      .backward();
  CHECK(offset.grad().item() == 2);
}

TEST_CASE("gradcheck passes a user's right op and names a wrong one") {
  CHECK(gradcheck([](const auto& in) { return cube(in[0]); }, {leaf({1, -2})}));
  CHECK(contains(gradcheck([](const auto& in) { return cube(in[0], 2); }, {leaf({1, -2})}).message,
                 "input 0, element"));
  CHECK_ERROR(gradcheck([](const auto& in) { return in[0]; }, {ones({1}).requires_grad_()}),
              DTypeError, "f64");
}

TEST_CASE("a hook sees the final gradient once, before earlier layers have run") {
  const Tensor early = leaf({2});
  const Tensor late = leaf({5});
  std::vector<double> seen;
  late.on_grad_ready([&](const Tensor& gradient) {
    seen.push_back(gradient.item());
    CHECK(!early.grad().defined());
  });
  (checkpoint([=](const Tensor& x) { return x * late; }, cube(early)) * late).backward();
  CHECK(relative_error(tensor(seen), {80}) == 0);
}

TEST_CASE("a gradient that would be missing or wrong throws") {
  const Tensor x = leaf({1, 2});
  CHECK_ERROR((x * 2).backward(), AutogradError, "not one element");
  CHECK_ERROR(ones({1}).backward(), AutogradError, "requires_grad_");
  CHECK_ERROR(arange(3).requires_grad_(), DTypeError, "i64");
  CHECK_ERROR((x * 2).grad(), AutogradError, "result of mul");
  CHECK_ERROR(x.add_(1), AutogradError, "no_grad");
  CHECK_ERROR(zeros({2}).copy_(x), AutogradError, "Detach");

  const Tensor loss = sum(exp(x));
  loss.backward({}, true);
  loss.backward();
  CHECK_ERROR(loss.backward(), AutogradError, "retain_graph");

  const Tensor stale = sum(cube(x));
  const Tensor stale_region = checkpoint([=](const Tensor& y) { return sum(y * x); }, leaf({1, 1}));
  x.detach()[0].add_(1);
  CHECK_ERROR(stale.backward(), AutogradError,
              "cube: a tensor that its gradient needs was changed");
  CHECK_ERROR(stale_region.backward(), AutogradError, "changed in place");

  const auto returning = [&](const Grads& grads) {
    return record("mine", ones({1}), {x}, {}, [=](auto&&...) { return grads; });
  };
  CHECK_ERROR(returning({Tensor()}).backward(), AutogradError, "mine: input 0 needs a gradient");
  CHECK_ERROR(returning({ones({3})}).backward(), AutogradError, "shape [3]");
  CHECK_ERROR(returning({}).backward(), AutogradError, "0 gradients for 1 inputs");
}

TEST_CASE("a tape of 200,000 ops is walked and dropped without recursion") {
  const Tensor x = leaf({0});
  for (const bool walks : {false, true}) {
    Tensor y = x;
    for (int i = 0; i < 200'000; ++i) y = y + x;
    if (walks) y.backward();
  }
  CHECK(x.grad().item() == 200'001);
}

TEST_CASE("the backward pass frees what was saved, and a norm's output is not kept at all") {
  const Tensor x = randn({8, 8, 32, 32}).contiguous(MemoryFormat::channels_last).requires_grad_();
  const Tensor weight = randn({8, 8, 1, 1}).requires_grad_();
  const int64_t size = x.numel() * 4;
  const int64_t before = bytes_in_use();
  const Tensor loss = sum(conv2d(batch_norm(x * 2, {.activation = Activation::relu}), weight));
  CHECK((bytes_in_use() - before) / size == 1);
  loss.backward();
  x.set_grad({});
  CHECK((bytes_in_use() - before) / size == 0);
}

TEST_CASE("a block's output is rebuilt after a projection, but the next one's is kept") {
  const Tensor x = randn({8, 32, 16, 16}).contiguous(MemoryFormat::channels_last).requires_grad_();
  const Tensor weight = randn({32, 32, 1, 1}).requires_grad_();
  const auto tensors_kept = [&](int blocks) {
    const int64_t before = bytes_in_use();
    Tensor y = batch_norm(x);
    for (int i = 0; i < blocks; ++i)
      y = batch_norm(x, {.residual = y, .activation = Activation::relu});
    y = sum(conv2d(y, weight));
    return (bytes_in_use() - before) / (x.numel() * 4);
  };
  CHECK(tensors_kept(1) == 0);
  CHECK(tensors_kept(2) == 1);
}

TEST_CASE("an op never adds to a gradient that something else can see") {
  const Tensor x = leaf({1, 2}).view({1, 2});
  const Tensor weight = tensor({1.0, 2.0, 3.0, 4.0}, DType::f64).view({2, 2});
  const Tensor seed = ones({1, 2}, DType::f64);
  const Tensor other = x * 5;
  // The sum hands one tensor, the caller's, to both of its inputs.
  const Grads grads = grad(linear(x, weight) + other + x, {x, other}, seed);
  CHECK(relative_error(grads[0], {10, 12}) == 0);
  CHECK(relative_error(grads[1], {1, 1}) == 0);
  CHECK(relative_error(seed, {1, 1}) == 0);
}

TEST_CASE("checkpointing keeps less and changes nothing, dropout and running statistics included") {
  const nn::Module plain = nn::Sequential{nn::Linear(64, 64), nn::BatchNorm(64),  nn::Tanh(),
                                          nn::Dropout(0.3),   nn::Linear(64, 64), nn::GELU()};
  const nn::Module twin = plain.clone();
  const Tensor x = randn({256, 64});
  const auto kept_by = [&](const std::function<Tensor()>& forward) {
    manual_seed(1);
    const int64_t before = bytes_in_use();
    const Tensor loss = sum(forward());
    const int64_t kept = bytes_in_use() - before;
    loss.backward();
    return kept;
  };
  const int64_t whole = kept_by([&] { return plain(plain(x)); });
  const auto nested = [=](const Tensor& y) { return twin(checkpoint(twin, y)); };
  CHECK(kept_by([&] { return checkpoint(nested, x); }) < whole / 20);
  CHECK(same_tensors(plain.state_dict(), twin.state_dict()));
  for (std::size_t i = 0; i < plain.parameters().size(); ++i)
    CHECK(equal(plain.parameters()[i].grad(), twin.parameters()[i].grad()));

  const auto fickle = [calls = 0](const Tensor& y) mutable {
    return ++calls == 1 ? exp(y) : exp(exp(y));
  };
  CHECK_ERROR(checkpoint(fickle, leaf({1})).backward(), AutogradError, "other ops the second time");
}

}  // namespace
}  // namespace stretto::testing
