# A tiny language model that ends below gpt2-tiny's loss in a tenth of its time
model: {name: qwen3, size: tiny, tokenizer: openai-community/gpt2}
data:
  name: text
  train: datasets/tinyshakespeare/input.txt
  source: data/tinyshakespeare/input.txt from https://github.com/karpathy/char-rnn
  max_length: 128
  batch_size: 8
algorithms: [sampled_softmax]
optimizer:
  name: muon
  match: 'model.layers.*'
  lr: 0.01
  momentum: 0.9
  others: {name: adamw, lr: 0.01, betas: [0.8, 0.95], weight_decay: 0}
scheduler: {name: linear_with_warmup, t_warmup: 0.03dur}
callbacks: [nan_monitor]
precision: auto
max_duration: 1ep
save_num_checkpoints_to_keep: 1
