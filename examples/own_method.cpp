// A method of your own: a function for any loop, and a class that tells the Trainer when to call
// it.
#include <stretto/stretto.h>

using namespace stretto;

Tensor add_noise(const Tensor& inputs, double stddev) {
  return inputs + stddev * randn_like(inputs);
}

// The noise fades out. It follows the clock and keyed random numbers alone, so a run resumes bit
// for bit.
struct FadingNoise final : Algorithm {
  void on(Event event, State& state) override {
    if (event == Event::after_dataloader)
      state.batch.set("inputs", add_noise(state.batch["inputs"], 1 - state.clock().fraction()));
  }
};

int main() {
  const Tensor x = randn({512, 2});
  const data::Loader loader(data::from_tensors(x, (x.select(1, 0) > 0).to(DType::i64)));
  Trainer trainer({.model = classifier(models::mlp({.in_features = 2, .num_classes = 2})),
                   .train = loader,
                   .algorithms = {FadingNoise(), algorithms::LabelSmoothing()},
                   .max_duration = 5_ep});
  trainer.fit();
  return trainer.eval(loader).at("eval/accuracy") > 0.9 ? 0 : 1;
}
