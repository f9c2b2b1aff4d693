# Composer's DeepLabv3+ baseline on ADE20K
model:
  name: deeplabv3_plus
  pretrained: timm/resnet101.a1h_in1k
  cross_entropy_weight: 0.375
  dice_weight: 1.125
data:
  name: segmentation
  train: datasets/ADEChallengeData2016
  source: the scene parsing set from http://sceneparsing.csail.mit.edu
  num_classes: 150
  reduce_zero_label: true
  image_size: 512
  augment: {scale: [0.5, 2], color_jitter: 0.4}
  batch_size: 128
  drop_last: true
optimizer: {name: decoupled_sgdw, lr: 0.08, momentum: 0.9, weight_decay: 5e-5}
scheduler: cosine_annealing
microbatch_size: 8
precision: auto
max_duration: 128ep
save_num_checkpoints_to_keep: 1
