# A narrow ResNet-9 on Fashion-MNIST, from Debian's dataset-fashion-mnist
model: {name: resnet9, width: 16}
data:
  name: mnist
  kind: fashion
  path: /usr/share/datasets/fashion-mnist
  source: the four IDX files from https://github.com/zalandoresearch/fashion-mnist
  batch_size: 64
  normalize: {mean: 0.286, std: 0.353}
optimizer: {name: sgd, lr: 0.1, momentum: 0.9, weight_decay: 5e-4, nesterov: true}
scheduler: {name: linear_with_warmup, t_warmup: 0.15dur}
max_duration: 2ep
