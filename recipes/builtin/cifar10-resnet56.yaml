# Composer's README example: ResNet-56 on CIFAR-10 with BlurPool, for three epochs
model: resnet56
data:
  name: cifar10
  path: datasets/cifar-10
  source: CIFAR-10's binary version from https://www.cs.toronto.edu/~kriz/cifar.html
  batch_size: 1024
optimizer: {name: decoupled_sgdw, lr: 0.05, momentum: 0.9, weight_decay: 2e-3}
scheduler: {name: constant_with_warmup, t_warmup: 25ba}
algorithms: [blurpool, recompute_batch_norm]
max_duration: 3ep
seed: 42
