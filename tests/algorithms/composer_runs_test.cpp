// Whole runs against Composer's own Trainer, by way of make_composer_fixtures.py.
#include "tests/algorithms/method_runs.h"

namespace stretto::testing {
namespace {

const Tensor& from_composer(const std::string& name) {
  static const NamedTensors all = load_safetensors(fixture_path("composer.safetensors"));
  return nn::input_named(all, name);
}

Trained run_as_in_composer(const std::string& method, const std::string& keys) {
  const nn::Module net =
      nn::Sequential{nn::Conv2d(3, 4, 3, {.padding = 1}),
                     method == "ghost_batchnorm" ? nn::Module(nn::BatchNorm(4)) : nn::Identity(),
                     nn::GELU(),
                     nn::MaxPool2d(3, {.stride = 2, .padding = 1}),
                     nn::Conv2d(4, 5, 3, {.stride = 2, .padding = 1}),
                     nn::AdaptiveAvgPool2d(1),
                     nn::Flatten(),
                     nn::Linear(5, 3)};
  fill(net.parameters(), from_composer(method + "/weights"));
  const data::Loader loader(data::from_tensors(from_composer("images"), arange(12) % 3),
                            {.batch_size = 4});
  TrainerOptions options{.model = classifier(net),
                         .train = loader,
                         .eval = loader,
                         .optimizer = optim::DecoupledSGDW(
                             net.parameters(), {.lr = 0.1, .momentum = 0.9, .weight_decay = 1e-3}),
                         .max_duration = 12_ba};
  if (method != "plain") options.algorithms = {make_method(method, keys)};
  return trained(options);
}

TEST_SUITE_BEGIN("methods");

TEST_CASE("each deterministic method gives the losses that it gives in Composer's Trainer") {
  const std::map<std::string, std::string> methods = {
      {"plain", ""},
      {"blurpool", "min_channels: 4"},
      {"channels_last", ""},
      {"ema", "half_life: 4ba, update_interval: 2ba"},
      {"ghost_batchnorm", "ghost_batch_size: 2"},
      {"gradient_clipping", "clipping_threshold: 0.05"},
      {"label_smoothing", "smoothing: 0.2"},
      {"layer_freezing", "freeze_start: 0"},
      {"progressive_resizing", "delay_fraction: 0.2"},
      {"sam", "rho: 0.3"},
      {"swa", "swa_start: 0.25dur, swa_end: 0.75dur, update_interval: 1ba"},
      {"weight_standardization", ""}};
  for (const auto& method : methods) {
    CAPTURE(method.first);
    const Trained run = run_as_in_composer(method.first, method.second);
    CHECK(relative_error(from_composer(method.first + "/losses"), run.losses) < 1e-4);
    CHECK(run.eval_loss ==
          doctest::Approx(from_composer(method.first + "/eval_loss").item()).epsilon(1e-4));
  }
}

TEST_CASE("stochastic depth scales each branch in evaluation as Composer does") {
  const auto normed = [](int64_t in, int64_t out, int64_t size) {
    return nn::Sequential{nn::Conv2d(in, out, size, {.padding = size / 2, .bias = false}),
                          nn::BatchNorm(out)};
  };
  nn::Sequential layers{nn::Conv2d(3, 4, 1)};
  while (layers.layers.size() < 4)
    layers.layers.emplace_back(nn::Residual(
        nn::Sequential{normed(4, 1, 1), nn::ReLU(), normed(1, 1, 3), nn::ReLU(), normed(1, 4, 1)},
        {.activation = nn::ReLU()}));
  const nn::Module net = layers;
  fill(net.parameters(), from_composer("depth/weights"));
  functional::apply_stochastic_depth(net, {.drop_rate = 0.6});
  net.eval();
  CHECK(relative_error(net(from_composer("images").narrow(0, 0, 1)),
                       from_composer("depth/outputs")) < 1e-5);
}

TEST_CASE("factorizing leaves as many weights as in Composer") {
  std::vector<int64_t> sizes;
  for (const nn::Module& layer : std::vector<nn::Module>{
           nn::Conv2d(32, 48, 3), nn::Conv2d(8, 48, 3), nn::Linear(40, 64), nn::Linear(64, 8)}) {
    const nn::Module net = nn::Sequential{layer};
    functional::apply_factorization(net, {true, true, 16, 0.25, 16, 0.25});
    sizes.push_back(net.num_parameters());
  }
  CHECK(sizes == from_composer("factorized").to_vector<int64_t>());
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
