# Composer's ResNet-50 baseline on ImageNet
model: resnet50
data:
  name: image_folder
  train: datasets/imagenet/train
  eval: datasets/imagenet/val
  source: ImageNet-1k from https://image-net.org, with a folder for each class in both splits
  augment: true
  batch_size: 2048
optimizer: {name: decoupled_sgdw, lr: 2.048, momentum: 0.875, weight_decay: 5e-4}
scheduler: {name: cosine_annealing_with_warmup, t_warmup: 8ep}
microbatch_size: 128
metrics: [top_k_accuracy]
precision: auto
max_duration: 90ep
save_num_checkpoints_to_keep: 1
