# cifar10-resnet20's accuracy in half the epochs: Muon, and small images at first
model: resnet20
data:
  name: cifar10
  path: datasets/cifar-10
  source: CIFAR-10's binary version from https://www.cs.toronto.edu/~kriz/cifar.html
  batch_size: 128
  drop_last: true
  augment: {flip: true, shift: 2}
algorithms:
  - {name: progressive_resizing, initial_scale: 0.625, delay_fraction: 0.4, finetune_fraction: 0.3}
optimizer:
  name: muon
  match: '*.0.weight'
  lr: 0.1
  momentum: 0.8
  ns_steps: 3
  renormalize: true
  others: {name: adamw, lr: 0.02, weight_decay: 0}
scheduler: linear
precision: auto
max_duration: 2ep
