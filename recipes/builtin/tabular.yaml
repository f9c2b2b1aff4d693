# Classes or values from the numeric columns of your own table: give data.train and data.label
model: tabular
data: {name: table, batch_size: 32}
optimizer: {name: adamw, lr: 3e-3, no_decay: true}
scheduler: {name: cosine_annealing_with_warmup, t_warmup: 0.05dur}
callbacks: [nan_monitor]
max_duration: 40ep
eval_interval: 0.1dur
save_interval: 0.1dur
