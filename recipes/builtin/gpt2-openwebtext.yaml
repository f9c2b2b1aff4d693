# Composer's GPT-2 of 125M parameters on OpenWebText, at full size
model: {name: gpt2, size: small, tokenizer: openai-community/gpt2}
data:
  name: text
  train: datasets/openwebtext
  source: OpenWebText from https://skylion007.github.io/OpenWebTextCorpus, unpack it and then each urlsf_subset*.xz in it with `tar xf`, delete those
  eval_fraction: 0.0005
  max_length: 1024
  batch_size: 512
  drop_last: true
optimizer: {name: adamw, lr: 6e-4, weight_decay: 0}
scheduler: {name: cosine_annealing_with_warmup, t_warmup: 140ba}
algorithms: [{name: gradient_clipping, clipping_type: norm, clipping_threshold: 1}]
callbacks: [nan_monitor, speed_monitor]
precision: auto
max_duration: 14000ba
microbatch_size: {cpu: 4, cuda: auto}
eval_interval: 1000ba
save_interval: 250ba
save_num_checkpoints_to_keep: 2
