// A generative adversarial network (Goodfellow et al. 2014): two phases, each with its own loss and
// optimizer. It learns to put points on a ring, and resumes from half way to the same bits.
#include <stretto/stretto.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

using namespace stretto;

data::Loader ring(int64_t count) {
  manual_seed(1);
  const Tensor angles = 6.2832 * rand({count});
  const Tensor points = stack({cos(angles), sin(angles)}, 1) + 0.05 * randn({count, 2});
  return data::Loader(data::from_tensors(Batch{{"inputs", points}}),
                      {.batch_size = 64, .shuffle = true});
}

struct Gan : nn::Layer {
  nn::Module generator = models::mlp({.in_features = 2, .hidden = {32, 32}, .num_classes = 2});
  nn::Module discriminator = models::mlp({.in_features = 2, .hidden = {32, 32}, .num_classes = 1});

  // A fake point for each real one. `randn_like` keys its noise by sample, so microbatches and
  // ranks see the same noise.
  Tensor forward(const Tensor& real) override { return generator(randn_like(real)); }
  void members(nn::Members& list) override {
    list.child("generator", generator);
    list.child("discriminator", discriminator);
  }
};

// Nothing needs detaching: in each phase, only its optimizer's parameters get gradients.
NamedTensors judge_fakes(const nn::Module& gan, const Batch& batch) {
  return {{"fake", gan.submodule("discriminator")(gan(batch["inputs"]))}};
}

NamedTensors judge_both(const nn::Module& gan, const Batch& batch) {
  NamedTensors logits = judge_fakes(gan, batch);
  logits["real"] = gan.submodule("discriminator")(batch["inputs"]);
  return logits;
}

// The loss term that wants one of those outputs to say "real" (1) or "fake" (0).
LossTerm should_say(double label, const std::string& output) {
  return {.name = output, .sum = [=](const NamedTensors& outputs, const auto&...) {
            const Tensor& logits = outputs.at(output);
            return binary_cross_entropy_with_logits(logits, full_like(logits, label),
                                                    Reduction::sum);
          }};
}

Trainer gan_trainer(const std::string& checkpoint = "") {
  const nn::Module gan = nn::initialize(Gan(), 1);
  const auto adam = [&](const char* part, double lr) {
    return optim::Adam(gan.submodule(part).parameters(), {.lr = lr, .betas = {0.5, 0.99}});
  };
  const Phase discriminator{.name = "discriminator",
                            .forward = judge_both,
                            .losses = {should_say(1, "real"), should_say(0, "fake")},
                            .optimizer = adam("discriminator", 0.01)};
  const Phase generator{.name = "generator",
                        .forward = judge_fakes,
                        .losses = {should_say(1, "fake")},
                        .optimizer = adam("generator", 0.003)};
  return Trainer({.model = {.module = gan},
                  .train = ring(2048),
                  .scheduler = optim::linear(),
                  .max_duration = 1500_ba,
                  .load_bytes = checkpoint,
                  .phases = {discriminator, generator}});
}

// Plots the points, and returns whether they lie along the whole ring.
bool plot_and_check(const Tensor& points) {
  std::vector<std::string> plot(15, std::string(31, ' '));
  std::vector<int> in_sector(8);
  double on_ring = 0;
  const std::vector<double> xy = points.to_vector<double>();
  for (std::size_t i = 0; i < xy.size(); i += 2) {
    const double x = xy[i];
    const double y = xy[i + 1];
    if (std::hypot(x, y) < 1.4) plot[std::lround(7 + 5 * y)][std::lround(15 + 10 * x)] = '*';
    if (!(std::abs(std::hypot(x, y) - 1) < 0.2)) continue;
    ++in_sector[static_cast<int>(4 + 4 * std::atan2(y, x) / 3.1416)];
    on_ring += 1.0 / static_cast<double>(points.size(0));
  }
  for (const std::string& line : plot) std::printf("%s\n", line.c_str());
  const int fewest = *std::min_element(in_sector.begin(), in_sector.end());
  std::printf("%.0f%% of the points are within 0.2 of the ring; its emptiest eighth has %d\n",
              100 * on_ring, fewest);
  return on_ring > 0.7 && fewest > points.size(0) / 32;
}

int main() {
  Trainer trainer = gan_trainer();
  for (int batch = 0; batch < 750; ++batch) trainer.step();
  Trainer resumed = gan_trainer(trainer.checkpoint_bytes());
  trainer.fit();
  resumed.fit();

  const Tensor fakes = trainer.predict(ring(512));
  const bool has_learned = plot_and_check(fakes);
  const Scalars& last = trainer.state().train_metrics;
  std::printf("Last losses: discriminator %.2f, generator %.2f\n",
              last.at("train/loss/discriminator"), last.at("train/loss/generator"));

  const bool is_same =
      resumed.state().train_metrics == last && equal(resumed.predict(ring(512)), fakes);
  std::printf("The resumed run %s\n", is_same ? "is the same, bit for bit" : "DIFFERS");
  return has_learned && is_same ? 0 : 1;
}
