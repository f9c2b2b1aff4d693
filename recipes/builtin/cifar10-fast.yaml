# CIFAR-10 past 80% in one epoch: a narrow airbench net, with Muon
model: {name: airbench, widths: [16, 64, 128], depths: [1, 2, 2]}
data:
  name: cifar10
  path: datasets/cifar-10
  source: CIFAR-10's binary version from https://www.cs.toronto.edu/~kriz/cifar.html
  batch_size: 250
algorithms: [patch_whitening, {name: label_smoothing, smoothing: 0.2}]
optimizer:
  name: muon
  match: '*.0.weight'
  lr: 0.19
  momentum: 0.7
  ns_steps: 3
  renormalize: true
  others: {name: sgd, lr: 0.015, momentum: 0.85, nesterov: true, groups: [{match: '*.bias', lr: 13}]}
scheduler: linear
precision: auto
max_duration: 1ep
