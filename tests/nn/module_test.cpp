#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

// A model as a user would write it.
struct Gated : nn::Layer {
  nn::Module inner = nn::Linear(3, 3);
  Parameter gate{ones({3})};
  Tensor calls = zeros({}, DType::i64);

  Tensor forward(const Tensor& x) override {
    calls.add_(1);
    return inner(x) * gate;
  }
  void members(nn::Members& list) override {
    list.child("inner", inner);
    list.parameter("gate", gate);
    list.buffer("calls", calls);
  }
};

std::string paths_of(const nn::Module& module) {
  std::vector<std::string> paths;
  for (const Parameter& parameter : module.parameters()) paths.push_back(parameter.path());
  return join(paths, " ");
}

// Hides a layer's type from the containers, so that nothing is fused with it.
struct Opaque : nn::Layer {
  nn::Module inner;
  explicit Opaque(nn::Module hidden) : inner(std::move(hidden)) {}
  Tensor forward(const Tensor& x) override { return inner(x); }
  void members(nn::Members& list) override { list.child("inner", inner); }
};

TEST_CASE("parameters have dotted paths, and a shared one is listed once") {
  const nn::Module shared = nn::Linear(3, 3, {.bias = false});
  const nn::Module model = nn::Sequential{Gated(), nn::ReLU(), shared, shared};
  CHECK(paths_of(model) == "0.gate 0.inner.weight 0.inner.bias 2.weight");
  CHECK(model.num_parameters() == 3 + 9 + 3 + 9);
  CHECK(model.state_dict().contains("0.calls"));
  CHECK(to_string(model) ==
        "Sequential\n  0: Gated\n    inner: Linear(3, 3)\n  1: ReLU\n  2: Linear(3, 3, "
        "bias=false)\n  3: Linear(3, 3, bias=false)");

  const nn::Module copy = model.clone();
  CHECK(paths_of(copy) == paths_of(model));
  CHECK(same_tensors(copy.state_dict(), model.state_dict()));
  for (const auto& [name, values] : copy.state_dict()) values.fill_(7);
  for (const auto& [name, values] : model.state_dict()) CHECK(!any(values == 7).item<bool>());
}

TEST_CASE("replacing a submodule changes what a user's layer calls") {
  const nn::Module model = nn::Sequential{Gated()};
  model.eval();
  model.replace("0.inner", nn::Sequential{nn::Dropout(0.9),
                                          nn::Lambda([](const Tensor& x) { return x + 1; })});
  CHECK(relative_error(model(ones({1, 3})), {2, 2, 2}) == 0);
  CHECK(paths_of(model) == "0.gate");
  CHECK(model.submodule("0.inner.0").as<nn::Dropout>()->p == 0.9);
  CHECK_ERROR(model.replace("0.iner", nn::ReLU()), ValueError, "The nearest are: 0.inner");
  CHECK_ERROR(model.replace("0.inner", model), ValueError, "its own parent");
}

TEST_CASE("a state dict loads whole, or lists every difference and changes nothing") {
  const nn::Module source = models::mlp({.in_features = 4, .hidden = {5}, .seed = 1});
  const nn::Module target = models::mlp({.in_features = 4, .hidden = {5}, .seed = 2});
  const NamedTensors before = target.clone().state_dict();
  NamedTensors state = source.state_dict();
  state.erase("1.bias");
  state["3.bias"] = zeros({3});
  state["extra"] = zeros({1});
  CHECK_ERROR(target.load_state_dict(state), ShapeError,
              "different: 3.bias is [3] but the model's is [10]\n  missing: 1.bias\n  not in the "
              "model: extra");
  CHECK(same_tensors(target.state_dict(), before));
  state.erase("3.bias");
  CHECK(join(target.load_state_dict(state, false).missing) == "1.bias, 3.bias");
  target.load_state_dict(source.state_dict());
  CHECK(same_tensors(target.state_dict(), source.state_dict()));
}

TEST_CASE("a layer's initial weights and draws depend on its path, not on its neighbours") {
  const nn::Module small =
      nn::initialize(nn::Sequential{nn::Identity(), nn::Linear(9, 9), nn::Dropout()}, 1);
  const nn::Module large =
      nn::initialize(nn::Sequential{nn::Sequential{nn::Linear(9, 9), nn::Dropout()},
                                    nn::Linear(9, 9), nn::Dropout()},
                     1);
  CHECK(equal(small.state_dict().at("1.weight"), large.state_dict().at("1.weight")));
  CHECK(!equal(large.state_dict().at("0.0.weight"), large.state_dict().at("1.weight")));
  const auto dropped_by = [](const nn::Module& model) {
    manual_seed(1);
    return model(ones({20, 9})) == 0;
  };
  CHECK(equal(dropped_by(small), dropped_by(large)));
}

TEST_CASE("fused runs of layers give what the layers give one by one") {
  for (const nn::Module& fused :
       {models::resnet_cifar({.depth = 8, .width = 4}), models::resnet9({.width = 2}),
        models::mlp({.in_features = 192}),
        nn::Module(
            nn::Sequential{nn::Residual(nn::BatchNorm(3)), nn::GELU(),
                           nn::Residual(nn::Conv2d(3, 3, 1), {.activation = nn::Tanh()})})}) {
    const nn::Module plain = fused.to(DType::f64).clone();
    for (const auto& [path, module] : plain.named_modules()) {
      if (module.as<nn::BatchNorm>() != nullptr || module.as<nn::FusableActivation>() != nullptr)
        plain.replace(path, Opaque(module));
    }
    const Tensor x = randn({4, 3, 8, 8}, DType::f64);
    for (const bool training : {true, false}) {
      std::vector<Tensor> results;
      for (const nn::Module& model : {fused, plain}) {
        model.train(training);
        const std::vector<Parameter> parameters = model.parameters();
        std::vector<Tensor> parts =
            grad(sum(sin(model(x))), {parameters.begin(), parameters.end()});
        parts.push_back(model(x));
        for (Tensor& part : parts) part = part.flatten();
        results.push_back(cat(parts));
      }
      CHECK(relative_error(results[0], results[1]) < 1e-12);
    }
  }
  CHECK_ERROR(nn::Residual(nn::Linear(3, 1))(ones({2, 3})), ShapeError, "Add a skip module");
}

TEST_CASE("batch norm tracks unbiased statistics, and uses them in evaluation") {
  nn::BatchNorm norm(1, {.eps = 0, .momentum = 0.5});
  norm(tensor({1.0, 5.0}).view({2, 1}));
  CHECK(norm.running_mean.item() == 1.5);
  CHECK(norm.running_var.item() == 4.5);
  norm.set_training(false);
  CHECK(norm(full({1, 1}, 4.5)).item() == doctest::Approx(std::sqrt(2)));
  CHECK(norm.running_mean.item() == 1.5);
}

TEST_CASE("batch norm refuses to train on one value, and keeps its statistics") {
  const nn::Module norm = nn::BatchNorm(8);
  const NamedTensors before = norm.clone().state_dict();
  CHECK_ERROR(norm(randn({1, 8})), ShapeError, "drop_last");
  CHECK(same_tensors(norm.state_dict(), before));
  CHECK(norm(randn({1, 8, 4, 4})).shape() == Shape{1, 8, 4, 4});
  norm.eval();
  CHECK(norm(randn({1, 8})).shape() == Shape{1, 8});
}

TEST_CASE("every kind of layer runs, with PyTorch's shapes") {
  const nn::Module signal = nn::Sequential{nn::Conv1d(2, 6, 3, {.padding = 1, .groups = 2}),
                                           nn::BatchNorm1d(6),
                                           nn::SiLU(),
                                           nn::MaxPool1d(2),
                                           nn::AvgPool1d(2),
                                           nn::LeakyReLU(),
                                           nn::AdaptiveAvgPool1d(2),
                                           nn::LayerNorm({6, 2}),
                                           nn::Flatten(),
                                           nn::Sigmoid(),
                                           nn::Softmax(1)};
  CHECK(relative_error(sum(signal(randn({3, 2, 16})), 1), {1, 1, 1}) < 1e-6);
  CHECK(paths_of(signal) == "0.weight 0.bias 1.weight 1.bias 7.weight 7.bias");
  CHECK(nn::AvgPool2d(3, {.stride = 2, .padding = 1})(ones({1, 2, 8, 5})).shape() ==
        Shape{1, 2, 4, 3});
  CHECK_ERROR(nn::Conv2d(3, 4, 3, {.groups = 2}), ValueError, "groups must divide");
  CHECK_ERROR(nn::Linear(0, 4), ValueError, "positive");
}

TEST_CASE("initialisers have their stated spread") {
  namespace init = nn::init;
  manual_seed(1);
  const Tensor weight = empty({200, 50, 2, 2});  // fans of 200 and 800
  const auto spread = [](const Tensor& x) {
    return doctest::Approx(stddev(x).item()).epsilon(0.02).scale(0);
  };
  CHECK(std::sqrt(2.0 / 200) == spread(init::kaiming_normal_(weight)));
  CHECK(std::sqrt(1.0 / 800) ==
        spread(init::kaiming_uniform_(weight, {.negative_slope = 1, .mode = init::Fan::out})));
  CHECK(std::sqrt(2.0 / 1000) == spread(init::xavier_uniform_(weight)));
  CHECK(3 * std::sqrt(2.0 / 1000) == spread(init::xavier_normal_(weight, 3)));
  CHECK(1 / std::sqrt(3.0 * 200) == spread(nn::Linear(200, 200).weight));
}

TEST_CASE("the models have their parameter counts") {
  CHECK(models::mlp().num_parameters() == 785 * 128 + 129 * 64 + 65 * 10);
  // Counted by PyTorch.
  CHECK(models::resnet9().num_parameters() == 2'440'266);
  CHECK(models::resnet_cifar({.depth = 20}).num_parameters() == 272'474);
  CHECK(models::resnet_cifar({.depth = 56}).num_parameters() == 855'770);
  CHECK_ERROR(models::resnet_cifar({.depth = 21}), ValueError, "6n + 2");
}

}  // namespace
}  // namespace stretto::testing
