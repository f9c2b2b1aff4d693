// A variational autoencoder (Kingma and Welling 2014): one phase with several outputs and two loss
// terms. It learns to draw a spot of light, and resumes from half way to the same bits.
#include <stretto/stretto.h>

#include <cstdio>

using namespace stretto;

constexpr int64_t kSide = 8;
constexpr int64_t kPixels = kSide * kSide;
constexpr int64_t kLatents = 2;

// Images of a disc at a random place, which two numbers are enough to describe.
Tensor spots(int64_t count, std::uint64_t seed) {
  manual_seed(seed);
  const Tensor down = arange(kSide).view({kSide, 1}) - (1 + 5 * rand({count, 1, 1}));
  const Tensor across = arange(kSide) - (1 + 5 * rand({count, 1, 1}));
  return (square(down) + square(across) < 5).to(DType::f32).flatten(1);
}

struct Vae : nn::Layer {
  nn::Module encoder =
      models::mlp({.in_features = kPixels, .hidden = {32}, .num_classes = 2 * kLatents});
  nn::Module decoder =
      models::mlp({.in_features = kLatents, .hidden = {32}, .num_classes = kPixels});

  // What `predict` returns: each image, encoded without noise and decoded again.
  Tensor forward(const Tensor& x) override {
    return sigmoid(decoder(encoder(x).narrow(1, 0, kLatents)));
  }
  void members(nn::Members& list) override {
    list.child("encoder", encoder);
    list.child("decoder", decoder);
  }
};

// `randn_like` keys its noise by sample, so microbatches and ranks see the same noise.
NamedTensors encode_and_decode(const nn::Module& vae, const Batch& batch) {
  const Tensor code = vae.submodule("encoder")(batch["inputs"]);
  const Tensor mean = code.narrow(1, 0, kLatents);
  const Tensor log_variance = code.narrow(1, kLatents, kLatents);
  const Tensor z = mean + exp(log_variance / 2) * randn_like(mean);
  return {{"logits", vae.submodule("decoder")(z)}, {"mean", mean}, {"log_variance", log_variance}};
}

Tensor reconstruction(const NamedTensors& outputs, const Targets& /*targets*/, const Batch& batch) {
  return binary_cross_entropy_with_logits(outputs.at("logits"), batch["inputs"], Reduction::sum);
}

Tensor divergence(const NamedTensors& outputs, const Targets& /*targets*/, const Batch& /*batch*/) {
  const Tensor& log_variance = outputs.at("log_variance");
  return sum(square(outputs.at("mean")) + exp(log_variance) - 1 - log_variance) / 2;
}

data::Loader loader_of(const Tensor& images, const data::LoaderOptions& options = {}) {
  return data::Loader(data::from_tensors(Batch{{"inputs", images}}), options);
}

Trainer vae_trainer(const std::string& checkpoint = "") {
  const nn::Module vae = nn::initialize(Vae(), 1);
  return Trainer({
      .model = {.module = vae},
      .train = loader_of(spots(1600, 1), {.batch_size = 32, .shuffle = true}),
      .eval = loader_of(spots(256, 2), {.batch_size = 256}),
      .optimizer = optim::Adam(vae.parameters(), {.lr = 0.01}),
      .max_duration = 10_ep,
      .load_bytes = checkpoint,
      .phases = {{.forward = encode_and_decode,
                  .losses = {{.name = "reconstruction", .sum = reconstruction},
                             {.name = "kl", .sum = divergence}}}},
  });
}

void print_side_by_side(const Tensor& images) {
  for (int64_t row = 0; row < kSide; ++row) {
    for (int64_t image = 0; image < images.size(0); ++image) {
      for (const float pixel : images[image].narrow(0, row * kSide, kSide).to_vector<float>())
        std::printf(" %c", ".:+#"[static_cast<int>(pixel * 3.99F)]);
      std::printf("   ");
    }
    std::printf("\n");
  }
}

int main() {
  Trainer trainer = vae_trainer();
  for (int batch = 0; batch < 275; ++batch) trainer.step();
  Trainer resumed = vae_trainer(trainer.checkpoint_bytes());
  trainer.fit();
  resumed.fit();

  const Tensor unseen = spots(4, 3);
  const Tensor decoded = trainer.predict(loader_of(unseen));
  std::printf("Four unseen images:\n");
  print_side_by_side(unseen);
  std::printf("The same, from two numbers each:\n");
  print_side_by_side(decoded);

  // The loss is an upper bound on the negative log-likelihood. A model without latent variables
  // can do no better than each pixel's mean.
  const Tensor images = spots(256, 2);
  const double baseline =
      kPixels * binary_cross_entropy(mean(images, 0).expand(images.shape()), images).item();
  const Scalars& scores = trainer.state().eval_metrics;
  std::printf("%.1f nats an image (reconstruction %.1f, KL %.1f); independent pixels need %.1f\n",
              scores.at("eval/loss"), scores.at("eval/loss/reconstruction"),
              scores.at("eval/loss/kl"), baseline);

  const bool is_same =
      resumed.state().eval_metrics == scores && equal(resumed.predict(loader_of(unseen)), decoded);
  std::printf("The resumed run %s\n", is_same ? "is the same, bit for bit" : "DIFFERS");
  return is_same && scores.at("eval/loss") < 0.5 * baseline ? 0 : 1;
}
