# A tiny BERT pre-trained from scratch on WikiText-2, with LAMB
model:
  name: bert_pretraining
  size: tiny
  tokenizer: google-bert/bert-base-uncased
  dropout: 0
  config: {initializer_range: 0.06}
data:
  name: text
  train: datasets/wikitext-2-raw/wiki.train.raw
  source: WikiText-2's raw form from https://huggingface.co/datasets/Salesforce/wikitext
  max_length: 32
  batch_size: 128
optimizer:
  name: lamb
  lr: 0.012
  weight_decay: 0.01
  no_decay: true
  groups: [{match: cls.predictions.bias, lr: 0.1}]
scheduler: {name: linear_with_warmup, t_warmup: 0.1dur}
callbacks: [nan_monitor]
max_duration: 10ep
save_num_checkpoints_to_keep: 1
