# A pretrained encoder on your own table of texts: give data.train, data.text and data.label
model: {name: text_classifier, pretrained: google-bert/bert-base-uncased}
data: {name: table, text: text, stratify: true, max_length: 256, batch_size: 16}
algorithms: [{name: freeze_blocks, share: 0.34}]
optimizer: {name: adamw, lr: 3e-5, weight_decay: 0.01, no_decay: true}
scheduler: {name: linear_with_warmup, t_warmup: 0.1dur}
precision: auto
max_duration: 3ep
keep_best: auto
save_num_checkpoints_to_keep: 1
show_predictions: 5
