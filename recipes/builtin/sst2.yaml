# Composer's tutorial: BERT-base fine-tuned on SST-2's sentiment for 150 batches
model: {name: bert_classifier, pretrained: google-bert/bert-base-uncased}
data:
  name: table
  train: datasets/glue/SST-2/train.tsv
  eval: datasets/glue/SST-2/dev.tsv
  source: GLUE's SST-2 from https://gluebenchmark.com/tasks
  text: sentence
  max_length: 256
  batch_size: 16
  shuffle: false
optimizer: {name: adamw, lr: 3e-5, betas: [0.9, 0.98], eps: 1e-6, weight_decay: 3e-6}
scheduler: linear
precision: auto
max_duration: 1ep
train_subset_num_batches: 150
seed: 17
show_predictions: 5
