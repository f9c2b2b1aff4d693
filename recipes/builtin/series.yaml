# Classes or values for whole series, from a .ts file or a table with a row for each step: give data.train
model: fcn
data: {name: series, batch_size: auto}
optimizer: {name: adamw, lr: 1e-3, no_decay: true}
scheduler: {name: cosine_annealing_with_warmup, t_warmup: 0.05dur}
max_duration: auto
eval_interval: 0.1dur
# A few dozen held-out series would choose weights by luck, so the last ones stay.
save_interval: 0.1dur
save_num_checkpoints_to_keep: 2
