# BERT-base on GLUE's STS-B: how similar two sentences are, from 0 to 5
model: {name: bert_classifier, pretrained: google-bert/bert-base-uncased}
data:
  name: table
  train: datasets/glue/STS-B/train.tsv
  eval: datasets/glue/STS-B/dev.tsv
  source: GLUE's STS-B from https://gluebenchmark.com/tasks
  text: [sentence1, sentence2]
  label: score
  task: regression
  max_length: 128
  batch_size: 16
optimizer: {name: adamw, lr: 3e-5, weight_decay: 0.01, no_decay: true}
scheduler: {name: linear_with_warmup, t_warmup: 0.06dur}
metrics: [pearson, spearman]
precision: auto
max_duration: 3ep
save_num_checkpoints_to_keep: 1
show_predictions: 5
