# BERT-base on GLUE's QNLI: whether a sentence answers a question
model: {name: bert_classifier, pretrained: google-bert/bert-base-uncased}
data:
  name: table
  train: datasets/glue/QNLI/train.tsv
  eval: datasets/glue/QNLI/dev.tsv
  source: GLUE's QNLI from https://gluebenchmark.com/tasks
  text: [question, sentence]
  max_length: 128
  batch_size: 16
optimizer: {name: adamw, lr: 3e-5, weight_decay: 0.01, no_decay: true}
scheduler: {name: linear_with_warmup, t_warmup: 0.06dur}
precision: auto
max_duration: 3ep
save_num_checkpoints_to_keep: 1
show_predictions: 5
