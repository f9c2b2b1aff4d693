# A UNet on slices of BraTS's brain scans, with their four channels
model: {name: unet, levels: 5}
data:
  name: segmentation
  train: datasets/brats
  source: BraTS from https://www.synapse.org/brats, or Task01 from http://medicaldecathlon.com
  image_size: [192, 160]
  augment: {scale: [1, 1.4], color_jitter: 0.3}
  batch_size: 64
optimizer: {name: adamw, lr: 1e-3, weight_decay: 1e-4}
scheduler: {name: cosine_annealing_with_warmup, t_warmup: 0.02dur}
microbatch_size: 16
precision: auto
max_duration: 20ep
save_num_checkpoints_to_keep: 1
