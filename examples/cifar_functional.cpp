// The recipe cifar10-resnet56, as a hand-written loop with BlurPool's functional form.
#include <stretto/stretto.h>

#include <iostream>

using namespace stretto;

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: cifar_functional CIFAR_10_FOLDER\n";
    return 2;
  }
  const data::Loader train(data::cifar10(argv[1], data::Split::train),
                           {.batch_size = 1024, .shuffle = true, .seed = 42});
  const data::Loader test(data::cifar10(argv[1], data::Split::test), {.batch_size = 1024});
  const nn::Module model = models::resnet_cifar({.depth = 56, .seed = 42});
  functional::apply_blurpool(model);
  const optim::DecoupledSGDW optimizer(model.parameters(),
                                       {.lr = 0.05, .momentum = 0.9, .weight_decay = 2e-3});

  for (int epoch = 0; epoch < 3; ++epoch) {
    model.train();
    for (const Batch& batch : train.epoch(epoch)) {
      optimizer.set_lr_factor(std::min(static_cast<double>(optimizer.step_count()) / 25, 1.0));
      optimizer.zero_grad();
      cross_entropy(model(batch["inputs"]), batch["labels"]).backward();
      optimizer.step();
    }
    model.eval();
    const auto guard = no_grad();
    metrics::Accuracy accuracy;
    for (const Batch& batch : test.epoch(0)) accuracy.update(model(batch["inputs"]), batch);
    std::cout << "epoch " << epoch + 1 << ": accuracy " << accuracy.compute() << "\n";
  }
}
