# Composer's quickest ResNet-50 on ImageNet
model: {name: resnet50, loss: binary_cross_entropy}
data:
  name: image_folder
  train: datasets/imagenet/train
  eval: datasets/imagenet/val
  source: ImageNet-1k from https://image-net.org, with a folder for each class in both splits
  image_size: 176
  eval_image_size: 224
  crop_fraction: 0.9655
  augment: true
  batch_size: 2048
optimizer: {name: decoupled_sgdw, lr: 2.048, momentum: 0.875, weight_decay: 5e-4}
scheduler: {name: cosine_annealing_with_warmup, t_warmup: 8ep}
algorithms:
  - blurpool
  - channels_last
  - {name: ema, half_life: 100ba, update_interval: 20ba}
  - {name: label_smoothing, smoothing: 0.08}
  - {name: progressive_resizing, initial_scale: 0.5, delay_fraction: 0.4, finetune_fraction: 0.2}
microbatch_size: 128
metrics: [top_k_accuracy]
precision: auto
max_duration: 36ep
save_num_checkpoints_to_keep: 1
