# BERT-base on GLUE's QQP: whether two questions ask the same
model: {name: bert_classifier, pretrained: google-bert/bert-base-uncased}
data:
  name: table
  train: datasets/glue/QQP/train.tsv
  eval: datasets/glue/QQP/dev.tsv
  source: GLUE's QQP-clean.zip, whose rows are all whole, from https://gluebenchmark.com/tasks
  text: [question1, question2]
  label: is_duplicate
  max_length: 128
  batch_size: 16
optimizer: {name: adamw, lr: 3e-5, weight_decay: 0.01, no_decay: true}
scheduler: {name: linear_with_warmup, t_warmup: 0.06dur}
metrics: [f1]
precision: auto
max_duration: 3ep
save_num_checkpoints_to_keep: 1
show_predictions: 5
