#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

Parameter with_gradient(const Shape& shape, double value, double gradient) {
  const Parameter parameter(full(shape, value));
  parameter.set_grad(full(shape, gradient));
  return parameter;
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

TEST_CASE("each parameter has its own step count, however threads share them out") {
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
  sgd.group([&](const Parameter& p) { return p.is_same(parameters[1]); },
            {.lr = 0.25, .weight_decay = 0});
  CHECK_ERROR(sgd.add_group({parameters[0]}), ValueError, "twice");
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
