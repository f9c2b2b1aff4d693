# Composer's BERT-base pre-training on C4, at full size
model: {name: bert_pretraining, size: base, tokenizer: google-bert/bert-base-uncased}
data:
  name: text
  train: datasets/c4/en/c4-train.*.json.gz
  eval: datasets/c4/en/c4-validation.*.json.gz
  source: the folder en of https://huggingface.co/datasets/allenai/c4
  max_length: 128
  batch_size: 4096
  drop_last: true
optimizer: {name: decoupled_adamw, lr: 5e-4, betas: [0.9, 0.98], eps: 1e-6, weight_decay: 1e-5}
scheduler: {name: linear_with_warmup, t_warmup: 0.06dur, alpha_f: 0.02}
callbacks: [nan_monitor, speed_monitor]
precision: auto
max_duration: 70000ba
microbatch_size: {cpu: 32, cuda: auto}
eval_interval: 2000ba
eval_subset_num_batches: 4
save_interval: 500ba
save_num_checkpoints_to_keep: 2
