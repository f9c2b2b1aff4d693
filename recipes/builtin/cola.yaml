# BERT-base on GLUE's CoLA: whether a sentence is grammatical
model: {name: bert_classifier, pretrained: google-bert/bert-base-uncased}
data:
  name: table
  train: datasets/glue/CoLA/train.tsv
  eval: datasets/glue/CoLA/dev.tsv
  source: GLUE's CoLA from https://gluebenchmark.com/tasks
  header: false
  text: 3
  label: 1
  max_length: 128
  batch_size: 16
optimizer: {name: adamw, lr: 3e-5, weight_decay: 0.01, no_decay: true}
scheduler: {name: linear_with_warmup, t_warmup: 0.06dur}
metrics: [matthews]
precision: auto
max_duration: 3ep
save_num_checkpoints_to_keep: 1
show_predictions: 5
