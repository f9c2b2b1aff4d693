// LoRA and patch whitening.
#include "tests/algorithms/method_runs.h"

namespace stretto::testing {
namespace {

TEST_SUITE_BEGIN("methods");

TEST_CASE("under Adam, a larger alpha is a higher rate for LoRA's second matrix") {
  const auto run = [](double alpha, double ratio) {
    TrainerOptions options = method_run(Problem::chat, {});
    functional::apply_lora(options.model.module, {.rank = 2, .alpha = alpha});
    options.optimizer = optim::Adam(options.model.module.parameters(), {.lr = 1e-3, .eps = 1e-14})
                            .group(optim::named("*.lora_B"), {.lr = ratio * 1e-3});
    return trained(options).losses;
  };
  CHECK(relative_error(tensor(run(64, 1)), run(16, 4)) < 1e-5);
  CHECK(relative_error(tensor(run(64, 1)), run(16, 1)) > 1e-3);
}

TEST_CASE("LoRA starts as the model was, trains only adapters, and merges to the same function") {
  const nn::Module net =
      nn::initialize(nn::Sequential{nn::Linear(5, 7), nn::Tanh(), nn::Linear(7, 3)}, 1);
  const NamedTensors original = net.clone().state_dict();
  const Tensor x = randn({6, 5});
  const Tensor before = net(x).detach();
  const optim::SGD sgd(net.parameters(), {.lr = 0.5});
  CHECK_ERROR(functional::apply_lora(net), ValueError, "The model's first are: 0, 2");
  CHECK(functional::apply_lora(net, {.rank = 2, .alpha = 6, .target_modules = {"0"}}, sgd) == 1);
  CHECK(equal(net(x).detach(), before));

  for (int step = 0; step < 3; ++step) {
    sgd.zero_grad();
    mean(square(net(x))).backward();
    sgd.step();
  }
  NamedTensors trained = net.state_dict();
  for (const auto& [name, values] : original) CHECK_MESSAGE(equal(trained[name], values), name);
  const Tensor after = net(x).detach();
  CHECK(relative_error(after, before) > 0.01);
  const Tensor expected =
      original.at("0.weight") + 3 * matmul(trained["0.lora_B"], trained["0.lora_A"]);

  const nn::Module replayed = nn::Sequential{nn::Linear(5, 7), nn::Tanh(), nn::Linear(7, 3)};
  nn::replay_surgery(replayed, nn::surgery_metadata(net), algorithms::builtin_surgeries());
  replayed.load_state_dict(trained);
  CHECK(equal(replayed(x).detach(), after));

  CHECK(functional::merge_lora(net) == 1);
  CHECK(relative_error(net.state_dict().at("0.weight"), expected) < 1e-6);
  CHECK(relative_error(net(x), after) < 1e-5);
  CHECK(net.state_dict().size() == original.size());
  CHECK(nn::surgery_metadata(net).empty());
}

TEST_CASE("after patch whitening the stem's outputs are uncorrelated, of unit size, and frozen") {
  const Tensor images =
      avg_pool2d(randn({40, 3, 9, 9}), 2, {.stride = 1});  // so that neighbours correlate
  const nn::Module net = models::airbench({.widths = {8, 8}, .depths = {1, 2}});
  functional::apply_patch_whitening(net, images, {.eps = 1e-9});
  const Tensor outputs = net.submodule("0")(images).permute({0, 2, 3, 1}).reshape({-1, 24});
  const Tensor half = outputs.slice(1, 0, 12);
  CHECK(relative_error(matmul(half.t(), half) / half.size(0), eye(12)) < 1e-3);
  CHECK(equal(outputs.slice(1, 12), -half));
  CHECK_FALSE(outputs.requires_grad());
  CHECK(net(images).shape() == Shape{40, 10});
  CHECK_ERROR(functional::apply_patch_whitening(models::resnet9(), images), ShapeError,
              "27 or 54 filters");
}

TEST_CASE("a convolution that starts as Dirac's passes its input through") {
  const nn::Conv2d conv(3, 5, 3, {.padding = 1, .bias = false});
  nn::init::dirac_(conv.weight);
  const Tensor x = randn({2, 3, 4, 4});
  CHECK(relative_error(nn::Module(conv)(x), cat({x, zeros({2, 2, 4, 4})}, 1)) < 1e-6);
}

TEST_CASE("Muon can renormalize, and leave the rest to any optimizer") {
  const nn::Linear layer(6, 4);
  const Tensor bias = layer.bias.detach().clone();
  const optim::Muon muon(nn::Module(layer).parameters(),
                         {.lr = 0,
                          .others = [](const auto& rest) { return optim::SGD(rest, {.lr = 1}); },
                          .renormalize = true});
  sum(nn::Module(layer)(ones({1, 6}))).backward();
  muon.step();
  CHECK(norm(layer.weight).item() == doctest::Approx(2));
  CHECK(relative_error(layer.bias, bias - 1) < 1e-6);
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
