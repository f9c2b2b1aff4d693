# BERT-base on GLUE's MNLI: whether a premise entails, contradicts or leaves open a hypothesis
model: {name: bert_classifier, pretrained: google-bert/bert-base-uncased}
data:
  name: table
  train: datasets/glue/MNLI/train.tsv
  eval: datasets/glue/MNLI/dev_matched.tsv
  source: GLUE's MNLI from https://gluebenchmark.com/tasks
  text: [sentence1, sentence2]
  label: gold_label
  max_length: 128
  batch_size: 16
optimizer: {name: adamw, lr: 3e-5, weight_decay: 0.01, no_decay: true}
scheduler: {name: linear_with_warmup, t_warmup: 0.06dur}
precision: auto
max_duration: 3ep
save_num_checkpoints_to_keep: 1
show_predictions: 5
