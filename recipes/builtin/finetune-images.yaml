# A pretrained ResNet, EfficientNet, ViT or DINOv2 on any folder of classes: give data.train
model: {name: image_classifier, pretrained: timm/resnet18.a1_in1k, freeze_batch_norm: true}
data:
  name: image_folder
  train: datasets/images
  source: a folder with a folder of images for each class
  augment: {scale: [0.35, 1]}
  batch_size: 16
optimizer: {name: adamw, lr: auto, no_decay: true, groups: [{match: auto, lr: auto}]}
scheduler: {name: cosine_annealing_with_warmup, t_warmup: 0.1dur}
precision: auto
max_duration: 6ep
keep_best: auto
save_num_checkpoints_to_keep: 1
