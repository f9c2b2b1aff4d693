# cifar10-resnet20's accuracy in half the epochs, most of them on small images, with Muon
model: resnet20
data:
  name: cifar10
  path: datasets/cifar-10
  source: CIFAR-10's binary version from https://www.cs.toronto.edu/~kriz/cifar.html
  batch_size: 128
  drop_last: true
  augment: {flip: alternate, shift: 0}
algorithms:
  - name: progressive_resizing
    initial_scale: 0.5
    delay_fraction: 0.55
    finetune_fraction: 0.15
    interpolation: bilinear
  - {name: label_smoothing, smoothing: 0.1}
optimizer:
  name: muon
  match: '*.0.weight'
  lr: 0.07
  momentum: 0.8
  ns_steps: 3
  renormalize: true
  others: {name: adamw, lr: 0.02, weight_decay: 0}
# The rate stays high for longer than a linear one, to leave some for the full-size images.
scheduler: {name: polynomial, power: 0.65}
precision: auto
max_duration: 2ep
