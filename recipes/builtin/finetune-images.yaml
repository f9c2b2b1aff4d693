# A pretrained ResNet-18 fine-tuned on any folder of classes
model: {name: resnet, pretrained: timm/resnet18.a1_in1k, freeze_batch_norm: true}
data:
  name: image_folder
  train: datasets/images
  source: a folder with a folder of images for each class
  augment: {scale: [0.35, 1]}
  batch_size: 16
optimizer: {name: adamw, lr: 2e-4, no_decay: true, groups: [{match: fc.*, lr: 1e-2}]}
scheduler: {name: cosine_annealing_with_warmup, t_warmup: 0.1dur}
precision: auto
max_duration: 6ep
save_num_checkpoints_to_keep: 1
