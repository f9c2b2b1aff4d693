# Sentence embeddings from a table of texts that match, such as questions and answers: give data.train
model: {name: text_embedder, pretrained: sentence-transformers/all-MiniLM-L6-v2}
data: {name: pairs, batch_size: 32}
optimizer: {name: adamw, lr: 3e-5, weight_decay: 0.01, no_decay: true}
scheduler: {name: linear_with_warmup, t_warmup: 0.1dur}
precision: auto
max_duration: 2ep
eval_interval: 0.25dur
keep_best: auto
save_num_checkpoints_to_keep: 1
