# EfficientNet-B0 on ImageNet, with SGD where the paper has RMSprop
model: efficientnet_b0
data:
  name: image_folder
  train: datasets/imagenet/train
  eval: datasets/imagenet/val
  source: ImageNet-1k from https://image-net.org, with a folder for each class in both splits
  interpolation: bicubic
  augment: {color_jitter: 0.4}
  batch_size: 1024
optimizer: {name: sgd, lr: 0.8, momentum: 0.9, nesterov: true, weight_decay: 1e-5, no_decay: true}
scheduler: {name: cosine_annealing_with_warmup, t_warmup: 5ep}
algorithms: [label_smoothing, {name: ema, half_life: 1000ba, update_interval: 10ba}]
microbatch_size: 128
metrics: [top_k_accuracy]
precision: auto
max_duration: 350ep
save_num_checkpoints_to_keep: 1
