#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

using Make = std::function<optim::Optimizer(const std::vector<Parameter>&)>;

// The problem of make_fixtures.py.
Tensor after_twenty_steps(const Make& make, DType dtype) {
  const Parameter weights(linspace(-1, 1, 37, dtype));
  const optim::Optimizer optimizer = make({weights});
  for (int step = 0; step < 20; ++step) {
    optimizer.set_lr_factor(1 - step / 20.0);
    optimizer.zero_grad();
    sum(square(weights * linspace(0.5, 2, 37, dtype) - 1)).backward();
    optimizer.step();
  }
  return weights.detach();
}

Parameter with_gradient(const Shape& shape, double value, double gradient) {
  const Parameter parameter(full(shape, value));
  parameter.set_grad(full(shape, gradient));
  return parameter;
}

TEST_CASE("twenty steps of each optimizer match PyTorch's") {
  const std::map<std::string, Make> optimizers = {
      {"plain", [](const auto& w) { return optim::SGD(w, {.lr = 0.05}); }},
      {"dampened",
       [](const auto& w) {
         return optim::SGD(w, {.lr = 0.05, .momentum = 0.9, .dampening = 0.2, .weight_decay = 0.1});
       }},
      {"nesterov",
       [](const auto& w) {
         return optim::SGD(w, {.lr = 0.05, .momentum = 0.8, .weight_decay = 0.1, .nesterov = true});
       }},
      {"adamw",
       [](const auto& w) {
         return optim::AdamW(w,
                             {.lr = 0.05, .betas = {0.8, 0.95}, .eps = 1e-3, .weight_decay = 0.1});
       }},
  };
  for (const auto& entry : load_safetensors(fixture_path("optimizers.safetensors"))) {
    INFO(entry.first);
    CHECK(relative_error(after_twenty_steps(optimizers.at(entry.first), DType::f64), entry.second) <
          1e-12);
    on_every_backend([&] {
      CHECK(relative_error(after_twenty_steps(optimizers.at(entry.first), DType::f32),
                           entry.second) < 1e-5);
    });
  }
}

TEST_CASE("DecoupledSGDW's decay follows the schedule but not the rate") {
  const Parameter weight = with_gradient({1}, 2, 1);
  const optim::DecoupledSGDW optimizer({weight}, {.lr = 0.1, .momentum = 0.5, .weight_decay = 0.2});
  optimizer.step();
  CHECK(weight.item() == doctest::Approx(2 * 0.8 - 0.1));
  optimizer.set_lr_factor(0.5);
  optimizer.step();
  CHECK(weight.item() == doctest::Approx(1.5 * 0.9 - 0.05 * 1.5));
}

TEST_CASE("pitfall: each parameter has its own step count, however threads share them out") {
  const Override threads(scope().threads, 3);
  const std::vector<Parameter> parameters{with_gradient({1}, 1, 1), with_gradient({70'001}, 1, 1),
                                          with_gradient({5}, 1, 1), with_gradient({50'003}, 1, 1)};
  optim::AdamW(parameters, {.lr = 0.1, .weight_decay = 0}).step();
  for (const Parameter& parameter : parameters)
    CHECK(relative_error(parameter, full_like(parameter, 0.9)) < 1e-6);
}

TEST_CASE("groups have their own rates, and frozen or unused parameters stay") {
  const std::vector<Parameter> parameters{with_gradient({1}, 1, 1), with_gradient({1}, 1, 1),
                                          with_gradient({1}, 1, 1), Parameter(ones({1}))};
  const optim::SGD sgd(parameters, {.lr = 0.5, .weight_decay = 0.5});
  sgd.add_group({parameters[1]}, {.lr = 0.25, .weight_decay = 0});
  parameters[2].requires_grad_(false);
  sgd.step();
  CHECK(relative_error(cat({parameters.begin(), parameters.end()}), {0.25, 0.75, 1, 1}) == 0);
}

TEST_CASE("an optimizer follows a parameter to new memory, with its momentum") {
  const Parameter weight(zeros({2, 2}));
  const optim::SGD sgd({weight}, {.lr = 1, .momentum = 0.5});
  weight.set_grad(arange(4.0).view({2, 2}));
  sgd.step();
  weight.set_data(weight.detach().t().contiguous().t());
  weight.set_grad(zeros({2, 2}));
  sgd.step();
  CHECK(relative_error(weight, {0, -1.5, -3, -4.5}) == 0);
}

TEST_CASE("optimizers refuse settings that make no sense") {
  const std::vector<Parameter> parameters{Parameter(ones({1}))};
  CHECK_ERROR(optim::SGD({}, {}), ValueError, "no parameters");
  CHECK_ERROR(optim::SGD(parameters, {.lr = -1}), ValueError, "lr must");
  CHECK_ERROR(optim::SGD(parameters, {.nesterov = true}), ValueError, "nesterov needs a momentum");
  CHECK_ERROR(optim::AdamW(parameters, {.betas = {0.9, 1}}), ValueError, "betas");
}

}  // namespace
}  // namespace stretto::testing
