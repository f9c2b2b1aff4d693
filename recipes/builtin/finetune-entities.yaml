# A pretrained encoder that tags names and other entities, from a CoNLL file: give data.train
model: {name: token_classifier, pretrained: FacebookAI/roberta-base}
data: {name: conll, max_length: 256, batch_size: 16}
optimizer: {name: adamw, lr: 5e-5, weight_decay: 0.01, no_decay: true}
scheduler: {name: linear_with_warmup, t_warmup: 0.1dur}
precision: auto
max_duration: 3ep
keep_best: auto
save_num_checkpoints_to_keep: 1
