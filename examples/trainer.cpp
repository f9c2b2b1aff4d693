// The Trainer on data made here. Given a folder, it saves the run there, and resumes it if killed.
#include <stretto/stretto.h>

using namespace stretto;

// Which third of a circle is each point in?
data::Dataset sectors(int64_t count) {
  const Tensor angles = rand({count});
  const Tensor points = stack({cos(angles * 6.2832), sin(angles * 6.2832)}, 1);
  return data::from_tensors(points + 0.02 * randn_like(points), (angles * 3).to(DType::i64));
}

int main(int argc, char** argv) {
  const std::string folder = argc > 1 ? argv[1] : "";
  const nn::Module net = models::mlp({.in_features = 2, .hidden = {32}, .num_classes = 3});
  Trainer trainer({
      .model = classifier(net),
      .train = data::Loader(sectors(2000), {.batch_size = 50, .shuffle = true}),
      .eval = data::Loader(sectors(500), {.batch_size = 250}),
      .optimizer = optim::DecoupledAdamW(net.parameters(), {.lr = 0.02}).no_decay(),
      .scheduler = optim::cosine_annealing_with_warmup(25_ba),
      .algorithms = {algorithms::SAM({.rho = 0.02})},
      .callbacks = {callbacks::NaNMonitor()},
      .loggers = {ProgressBar()},
      .max_duration = 5_ep,
      .save_folder = folder,
      .autoresume = !folder.empty(),
      .seed = 42,
  });
  trainer.fit();
  return trainer.eval().at("eval/accuracy") > 0.95 ? 0 : 1;
}
