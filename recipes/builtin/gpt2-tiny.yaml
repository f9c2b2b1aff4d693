# A tiny GPT-2 trained from scratch on Shakespeare, or on any text of yours
model: {name: gpt2, size: tiny, tokenizer: openai-community/gpt2, dropout: 0}
data:
  name: text
  train: datasets/tinyshakespeare/input.txt
  source: data/tinyshakespeare/input.txt from https://github.com/karpathy/char-rnn
  max_length: 128
  batch_size: 8
optimizer: {name: adamw, lr: 1e-3, betas: [0.9, 0.95], weight_decay: 0.1, no_decay: true}
scheduler: {name: cosine_annealing_with_warmup, t_warmup: 0.05dur}
callbacks: [nan_monitor]
max_duration: 2ep
save_num_checkpoints_to_keep: 1
