# Classes or values from your own table of numbers, words and dates: give data.train and data.label
model: {name: tabular, architecture: auto}
data: {name: table, stratify: true, batch_size: auto}
optimizer: {name: adamw, lr: auto, no_decay: true}
scheduler: {name: cosine_annealing_with_warmup, t_warmup: 0.05dur}
callbacks: [nan_monitor]
max_duration: auto
eval_interval: 0.1dur
keep_best: auto
save_interval: 0.1dur
save_num_checkpoints_to_keep: 2
