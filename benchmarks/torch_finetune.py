#!/usr/bin/env python3
"""Time the recipe finetune-entities or finetune-images beside transformers' Trainer.

    benchmarks/torch_finetune.py build/tools/stretto entities wnut17/train.conll --steps 60
    benchmarks/torch_finetune.py build/tools/stretto images hymenoptera/train --steps 30

Both sides take so many steps of 16 samples, with the recipe's model, optimizer and augmentation,
and neither evaluates or saves. It needs torch, torchvision, transformers and accelerate.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from torchvision import datasets, transforms

TAGGER = "FacebookAI/roberta-base"
BACKBONE = "facebook/dinov2-small"


def tagging_parts(path: Path) -> dict[str, Any]:
    sentences: list[list[list[str]]] = [[]]
    for line in path.read_text().split("\n"):
        if line.strip():
            sentences[-1].append(line.split("\t"))
        elif sentences[-1]:
            sentences.append([])
    tags = sorted({tag for sentence in sentences for _, tag in sentence})
    tokenizer = hf.AutoTokenizer.from_pretrained(TAGGER, add_prefix_space=True)
    samples = []
    for sentence in filter(None, sentences):
        encoded = tokenizer([word for word, _ in sentence], is_split_into_words=True)
        words = encoded.word_ids()
        labels = [
            -100 if word in (None, before) else tags.index(sentence[word][1])
            for before, word in zip([None, *words], words, strict=False)
        ]
        samples.append({**encoded, "labels": labels})
    return {
        "model": hf.AutoModelForTokenClassification.from_pretrained(TAGGER, num_labels=len(tags)),
        "train_dataset": samples,
        "data_collator": hf.DataCollatorForTokenClassification(tokenizer),
    }


def image_parts(path: Path) -> dict[str, Any]:
    steps = [
        transforms.RandomResizedCrop(224, (0.35, 1), interpolation=3),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
    photos = datasets.ImageFolder(path, transforms.Compose(steps))
    classes = len(photos.classes)

    def collate(samples: list[tuple[torch.Tensor, int]]) -> dict[str, torch.Tensor]:
        pixels, labels = torch.utils.data.default_collate(samples)
        return {"pixel_values": pixels, "labels": labels}

    return {
        "model": hf.AutoModelForImageClassification.from_pretrained(BACKBONE, num_labels=classes),
        "train_dataset": photos,
        "data_collator": collate,
    }


def time_trainer(options: argparse.Namespace, folder: str, bf16: bool) -> float:
    is_tagging = options.task == "entities"
    arguments = hf.TrainingArguments(
        folder,
        max_steps=options.steps,
        per_device_train_batch_size=16,
        learning_rate=5e-5 if is_tagging else 1e-5,
        weight_decay=0.01,
        max_grad_norm=0,
        optim="adamw_torch_fused",
        use_cpu=True,
        bf16=bf16,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    trainer = hf.Trainer(
        args=arguments, **(tagging_parts if is_tagging else image_parts)(options.data)
    )
    trainer.remove_callback(hf.PrinterCallback)
    return float(trainer.train().metrics["train_runtime"])


def time_stretto(options: argparse.Namespace, folder: str) -> float:
    overrides = {
        "model.pretrained": TAGGER if options.task == "entities" else BACKBONE,
        "data.train": options.data,
        "data.eval_fraction": 0,
        "max_duration": f"{options.steps}ba",
        "save_interval": "0ep",
        "save_folder": f"{folder}/run",
    }
    words = [f"{key}={value}" for key, value in overrides.items()]
    command = [options.program, "train", f"finetune-{options.task}", *words]
    subprocess.run(command, check=True, capture_output=True)
    return float(json.loads(Path(f"{folder}/run/summary.json").read_text())["train_s"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("task", choices=["entities", "images"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=30)
    options = parser.parse_args()
    hf.logging.set_verbosity_error()
    with tempfile.TemporaryDirectory() as folder:
        seconds = {"stretto": time_stretto(options, folder)}
        for name in ("fp32", "bf16"):
            seconds[f"trainer_{name}"] = time_trainer(options, folder, name == "bf16")
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
