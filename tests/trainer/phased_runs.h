// A tiny VAE and a tiny GAN, on the points of small_run.h.
#pragma once

#include "tests/trainer/small_run.h"

namespace stretto::testing {

// Two networks, at the paths "0" and "1".
inline nn::Module pair_of_nets(const models::MlpOptions& first, const models::MlpOptions& second) {
  return nn::initialize(nn::Sequential{models::mlp(first), models::mlp(second)}, 3);
}

inline TrainerOptions phased_run(const nn::Module& net, std::vector<Phase> phases) {
  return {.model = {.module = net},
          .train = data::Loader(points(30), {.batch_size = 8, .shuffle = true}),
          .eval = data::Loader(points(30), {.batch_size = 12}),
          .max_duration = 2_ep,
          .seed = 5,
          .phases = std::move(phases)};
}

// The term that sums one output.
inline LossTerm total_of(const std::string& output, double weight = 1) {
  return {output, weight,
          [=](const NamedTensors& outputs, const auto&...) { return sum(outputs.at(output)); }};
}

// The outputs are each element's loss.
inline NamedTensors vae_forward(const nn::Module& net, const Batch& batch) {
  const Tensor code = net.submodule("0")(batch["inputs"]);
  const Tensor mean = code.narrow(1, 0, 2);
  const Tensor log_variance = code.narrow(1, 2, 2);
  const Tensor decoded = net.submodule("1")(mean + exp(log_variance / 2) * randn_like(mean));
  return {{"error", square(decoded - batch["inputs"])},
          {"kl", (square(mean) + exp(log_variance) - 1 - log_variance) / 2}};
}

// The error is a mean over elements, and the KL divergence over samples.
inline TrainerOptions vae_run() {
  const nn::Module net = pair_of_nets({4, {8}, 4, 0.2}, {2, {8}, 4});
  LossTerm error = total_of("error");
  error.count = [](const Batch& batch) { return batch["inputs"].numel(); };
  TrainerOptions options =
      phased_run(net, {{.forward = vae_forward, .losses = {error, total_of("kl", 0.25)}}});
  options.optimizer = optim::SGD(net.parameters(), {.lr = 0.1, .momentum = 0.9});
  return options;
}

// Least-squares losses. "0" is the generator, and "1" the discriminator.
inline NamedTensors gan_forward(const nn::Module& net, const Batch& batch) {
  const Tensor of_fakes = net(randn_like(batch["inputs"]));
  return {{"real", square(net.submodule("1")(batch["inputs"]) - 1)},
          {"fake", square(of_fakes)},
          {"fooled", square(of_fakes - 1)}};
}

inline TrainerOptions gan_run() {
  const nn::Module net = pair_of_nets({4, {8}, 4}, {4, {8}, 1, 0.2});
  return phased_run(net,
                    {{"critic",
                      gan_forward,
                      {total_of("real"), total_of("fake")},
                      optim::SGD(net.submodule("1").parameters(), {.lr = 0.05, .momentum = 0.5})},
                     {"generator",
                      gan_forward,
                      {total_of("fooled")},
                      optim::Adam(net.submodule("0").parameters(), {.lr = 0.01, .eps = 1e-3})}});
}

inline Tensor flat_weights(const TrainerOptions& options) {
  std::vector<Tensor> parts;
  for (const auto& [name, values] : options.model.module.state_dict())
    parts.push_back(values.flatten());
  return cat(parts);
}

}  // namespace stretto::testing
