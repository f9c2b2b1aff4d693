# BERT-base fine-tuned on SST-2 in little memory: adapters train, and the rest stays in its file
model: {name: bert_classifier, pretrained: google-bert/bert-base-uncased, memory_map: true}
data:
  name: table
  train: datasets/glue/SST-2/train.tsv
  eval: datasets/glue/SST-2/dev.tsv
  source: GLUE's SST-2 from https://gluebenchmark.com/tasks
  text: sentence
  max_length: 256
  batch_size: 16
algorithms: [lora]
optimizer: {name: adamw, lr: 1e-3, betas: [0.9, 0.98], eps: 1e-6}
scheduler: {name: linear_with_warmup, t_warmup: 0.1dur}
precision: auto
max_duration: 1ep
train_subset_num_batches: 250
memory_limit: 160MiB
microbatch_size: auto
save_num_checkpoints_to_keep: 1
