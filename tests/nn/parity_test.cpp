#include "tests/nn/parity.h"

#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

// As in make_fixtures.py.
Tensor sample(const NamedTensors& tensors) {
  std::vector<Tensor> parts;
  for (const auto& [name, values] : tensors)
    parts.push_back(values.flatten().slice(0, 0, values.numel(), values.numel() / 32 + 1));
  return cat(parts).to(DType::f64);
}

Tensor sampled_gradients(const nn::Module& model, const Batch& batch, DType dtype) {
  model.zero_grad();
  cross_entropy(model(batch["inputs"].to(dtype)), batch["labels"]).backward();
  NamedTensors gradients;
  for (const Parameter& parameter : model.parameters())
    gradients[parameter.path()] = parameter.grad();
  return sample(gradients);
}

double distance(const Tensor& a, const Tensor& exact) {
  return (norm(a.to(DType::f64) - exact) / norm(exact)).item();
}

TEST_SUITE_BEGIN("parity");

TEST_CASE("resnet20's f64 gradients are PyTorch's") {
  const Tensor exact = load_safetensors(fixture_path("resnet20.safetensors")).at("gradients_f64");
  CHECK(distance(sampled_gradients(parity_model().to(DType::f64), parity_batch(), DType::f64),
                 exact) < 1e-12);
}

TEST_CASE("resnet20 in f32 stays about as near to PyTorch's f64 run as PyTorch's f32 run does") {
  // Rounding alone costs about 2e-6. But one of the 3 million ReLU inputs may round to the other
  // side of zero, on some processor, and that moves the gradient by up to about 5e-3.
  constexpr double kGradientTolerance = 1e-2;
  const NamedTensors torch = load_safetensors(fixture_path("resnet20.safetensors"));
  on_every_backend([&] {
    if (scope().backend == Backend::reference) return;  // the test above covers it, and it is slow
    const nn::Module model = parity_model();
    const Batch batch = parity_batch();
    const optim::SGD sgd(model.parameters(), {.lr = 0.01, .momentum = 0.9, .weight_decay = 5e-4});
    for (int step = 0; step < 10; ++step) {
      const Tensor gradients = sampled_gradients(model, batch, DType::f32);
      if (step == 0) CHECK(distance(gradients, torch.at("gradients_f64")) < kGradientTolerance);
      sgd.step();
    }
    const Tensor& exact = torch.at("state_f64");
    CHECK(distance(sample(model.state_dict()), exact) <=
          10 * distance(torch.at("state_f32"), exact));
  });
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
