// The recipe cifar10-resnet56, with the Trainer.
#include <stretto/stretto.h>

#include <iostream>

using namespace stretto;

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: cifar_trainer CIFAR_10_FOLDER\n";
    return 2;
  }
  const nn::Module model = models::resnet_cifar({.depth = 56, .seed = 42});
  Trainer trainer({
      .model = classifier(model),
      .train = data::Loader(data::cifar10(argv[1], data::Split::train),
                            {.batch_size = 1024, .shuffle = true}),
      .eval = data::Loader(data::cifar10(argv[1], data::Split::test), {.batch_size = 1024}),
      .optimizer = optim::DecoupledSGDW(model.parameters(),
                                        {.lr = 0.05, .momentum = 0.9, .weight_decay = 2e-3}),
      .scheduler = optim::constant_with_warmup(25_ba),
      .algorithms = {algorithms::BlurPool()},
      .loggers = {ProgressBar()},
      .max_duration = 3_ep,
      .seed = 42,
  });
  trainer.fit();
}
