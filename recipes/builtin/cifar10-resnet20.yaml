# ResNet-20 on CIFAR-10's binary version, with flips and shifts
model: resnet20
data:
  name: cifar10
  path: datasets/cifar-10
  source: CIFAR-10's binary version from https://www.cs.toronto.edu/~kriz/cifar.html
  batch_size: 128
  drop_last: true
  augment: {flip: true, shift: 2}
optimizer: {name: sgd, lr: 0.2, momentum: 0.9, weight_decay: 5e-4, nesterov: true}
scheduler: {name: linear_with_warmup, t_warmup: 0.2dur, warmup_factor: 0.05}
max_duration: 4ep
