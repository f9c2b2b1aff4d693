# A chat model fine-tuned on your own conversations through LoRA: give data.train
model: {name: causal_lm, pretrained: HuggingFaceTB/SmolLM2-135M-Instruct}
data: {name: chat, batch_size: 8}
algorithms:
  - {name: lora, rank: 8, alpha: 64, target_modules: all-linear}
optimizer: {name: adamw, lr: 5e-4, weight_decay: 0}
scheduler: {name: linear_with_warmup, t_warmup: 0.05dur}
callbacks: [nan_monitor]
precision: auto
max_duration: 1ep
eval_interval: 0.25dur
save_interval: 0.1dur
save_num_checkpoints_to_keep: 1
