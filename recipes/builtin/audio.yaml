# Words or other short sounds, from a folder of recordings for each class: give data.train
model: keyword_net
data: {name: audio_folder, batch_size: 32}
optimizer: {name: adamw, lr: 3e-3, weight_decay: 0.05, no_decay: true}
scheduler: {name: cosine_annealing_with_warmup, t_warmup: 0.05dur}
algorithms: [label_smoothing]
max_duration: 40ep
eval_interval: 0.1dur
keep_best: auto
save_interval: 0.1dur
save_num_checkpoints_to_keep: 2
