// A callback of your own: it keeps the best weights seen, in checkpoints too, and ends on them.
#include <stretto/stretto.h>

#include <cstdio>

using namespace stretto;

class KeepBest : public Callback {
 public:
  void on(Event event, State& state) override {
    if (event == Event::eval_after_all && state.eval_metrics.at("eval/loss") < loss()) {
      best_ = state.model.module.clone().state_dict();
      best_["loss"] = scalar_tensor(state.eval_metrics.at("eval/loss"), DType::f64);
    }
    if (event == Event::batch_end) state.log("best_eval_loss", loss());
    if (event == Event::fit_end) state.model.module.load_state_dict(best_, /*strict=*/false);
  }
  NamedTensors state_dict() const override { return best_; }
  void load_state_dict(const NamedTensors& state) override { best_ = state; }

  double loss() const { return best_.empty() ? 1e30 : best_.at("loss").item(); }

 private:
  NamedTensors best_;
};

// So few noisy points that a long run overfits them.
data::Dataset noisy_sine(int64_t count) {
  const Tensor x = randn({count, 1});
  return data::from_tensors(x, sin(2 * x) + 0.4 * randn_like(x));
}

int main() {
  const nn::Module net = models::mlp({.in_features = 1, .hidden = {64, 64}, .num_classes = 1});
  const Handle<KeepBest> best = KeepBest();
  Trainer trainer({
      .model = regressor(net),
      .train = data::Loader(noisy_sine(24), {.batch_size = 8, .shuffle = true}),
      .eval = data::Loader(noisy_sine(200), {.batch_size = 200}),
      .optimizer = optim::Adam(net.parameters(), {.lr = 0.01}),
      .callbacks = {best},
      .max_duration = 200_ep,
  });
  trainer.fit();
  const double last = trainer.state().eval_metrics.at("eval/loss");
  const double kept = trainer.eval().at("eval/loss");
  std::printf("loss after the last epoch %.3f, with the weights kept %.3f\n", last, kept);
  return kept == best->loss() && kept <= last ? 0 : 1;
}
