# A small UNet on slices of the Decathlon's hippocampus scans
model: {name: unet, width: 16, levels: 4, norm: batch}
data:
  name: segmentation
  train: datasets/msd-hippocampus
  source: Task04 from http://medicaldecathlon.com
  class_names: [background, anterior, posterior]
  image_size: [56, 40]
  augment: {scale: [0.9, 1.1], flip: false, color_jitter: 0.1}
  batch_size: 16
optimizer: {name: adamw, lr: 4e-3, no_decay: true}
scheduler: {name: cosine_annealing_with_warmup, t_warmup: 0.1dur}
max_duration: 15ep
save_num_checkpoints_to_keep: 1
