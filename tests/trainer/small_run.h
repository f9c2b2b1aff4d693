// A training problem that takes a moment.
#pragma once

#include "tests/support/testing.h"

namespace stretto::testing {

inline data::Dataset points(int64_t count) {
  const Override random(scope().random, {.seed = 9});
  const Tensor x = randn({count, 4});
  return data::from_tensors(x, (x.select(1, 0) > x.select(1, 1)).to(DType::i64));
}

// Epochs of four batches: 8, 8, 8 and 6 samples.
inline TrainerOptions run_of(const nn::Module& net) {
  return {.model = classifier(net),
          .train = data::Loader(points(30), {.batch_size = 8, .shuffle = true}),
          .eval = data::Loader(points(30), {.batch_size = 30}),
          .optimizer = optim::SGD(net.parameters(), {.lr = 0.1, .momentum = 0.9})};
}

inline TrainerOptions small_run(double dropout = 0) {
  return run_of(
      models::mlp({.in_features = 4, .hidden = {8}, .num_classes = 2, .dropout = dropout}));
}

// With all that a resumed or repeated step could get wrong: running statistics and dropout.
inline TrainerOptions stateful_run() {
  return run_of(nn::initialize(nn::Sequential{nn::Linear(4, 8), nn::BatchNorm(8), nn::ReLU(),
                                              nn::Dropout(0.2), nn::Linear(8, 2)},
                               1));
}

inline OnEvent pause_at(int64_t batch) {
  return {Event::batch_end,
          [batch](State& state) { state.pause_requested = state.timestamp.batch == batch; }};
}

// Trains, and returns the log.
inline InMemoryLogger logged(TrainerOptions options) {
  const Handle<InMemoryLogger> log = InMemoryLogger();
  options.loggers.emplace_back(log);
  Trainer(std::move(options)).fit();
  return *log;
}

inline bool same_weights(const TrainerOptions& a, const TrainerOptions& b) {
  return same_tensors(a.model.module.state_dict(), b.model.module.state_dict());
}

}  // namespace stretto::testing
