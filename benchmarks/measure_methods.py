#!/usr/bin/env python3
"""Train with each speed-up method and without, and print the quality that each reaches.

    benchmarks/measure_methods.py DATA [METHOD...]

DATA holds cifar-10-subset/, tinyshakespeare/input.txt, glue/SST-2/ and
tokenizers/bert-base-uncased/. Quality is the mean over the seeds.
"""

import argparse
import json
import statistics
import string
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench_runs import count

PROGRAM = Path(__file__).parent.parent / "build/tools/stretto"


@dataclass(frozen=True)
class Task:
    recipe: str
    overrides: str
    metric: str
    methods: tuple[str, ...]


CIFAR = "data.path={data}/cifar-10-subset data.batch_size=64 data.augment=true max_duration=6ep"
SHAKESPEARE = (
    "model.tokenizer={letters} data.train={data}/tinyshakespeare/input.txt data.cache={letters} "
    "max_duration=400ba optimizer.lr=2e-3"
)
TASKS = {
    "ResNet": Task(
        "cifar10-resnet20",
        CIFAR + " model=resnet9 model.width=16 optimizer.lr=0.05",
        "eval/accuracy",
        (
            "augmix",
            "blurpool",
            "channels_last",
            "colout",
            "cutmix",
            "cutout",
            "ema, half_life: 10ba",
            "factorize, min_channels: 64",
            "ghost_batchnorm, ghost_batch_size: 16",
            "gradient_clipping",
            "label_smoothing",
            "layer_freezing",
            "mixup",
            "progressive_resizing",
            "randaugment",
            "sam",
            "scale_schedule, ratio: 0.5",
            "selective_backprop",
            "squeeze_excite, min_channels: 64, latent_channels: 16",
            "stochastic_depth",
            "swa, update_interval: 10ba",
            "weight_standardization",
        ),
    ),
    "MLP": Task(
        "cifar10-resnet20",
        CIFAR + " model=mlp model.hidden=[512] model.dropout=0.5 optimizer.lr=0.003",
        "eval/accuracy",
        ("gyro_dropout",),
    ),
    "GPT": Task("gpt2-tiny", SHAKESPEARE, "eval/loss", ("alibi", "seq_length_warmup")),
    "GPT in bf16": Task(
        "gpt2-tiny", SHAKESPEARE + " precision=amp_bf16", "eval/loss", ("low_precision_layernorm",)
    ),
    "BERT": Task(
        "sst2",
        "model=bert_classifier model.size=tiny model.tokenizer={data}/tokenizers/bert-base-uncased "
        "data.train={data}/glue/SST-2/train.tsv data.eval={data}/glue/SST-2/dev.tsv "
        "data.shuffle=true data.batch_size=64 optimizer.lr=1e-3 train_subset_num_batches=400",
        "eval/accuracy",
        ("gated_linear_units",),
    ),
}


def write_letter_vocabulary(folder: Path) -> None:
    """With a word-sized vocabulary, a tiny GPT's time would all go to its head."""
    letters = string.ascii_lowercase + string.digits + string.punctuation
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    (folder / "vocab.txt").write_text("\n".join([*special, *letters, *(f"##{c}" for c in letters)]))


def train(options: argparse.Namespace, task: Task, method: str, seed: int) -> float:
    """Return the final quality."""
    with tempfile.TemporaryDirectory() as folder:
        write_letter_vocabulary(Path(folder))
        command = [options.program, "train", task.recipe, "loggers=[]"]
        command += [
            word.format(data=options.data, letters=folder) for word in task.overrides.split()
        ]
        command += [
            f"save_folder={folder}/run",
            "save_interval=0ep",
            "eval_interval=1dur",
            f"seed={seed}",
        ]
        command += [f"algorithms=[{{name: {method}}}]"] if method else []
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0 or "found nothing" in result.stderr:
            raise SystemExit(result.stderr)
        summary = json.loads(Path(folder, "run/summary.json").read_text())
    return float(summary[task.metric])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("methods", nargs="*", help="all by default")
    parser.add_argument("--seeds", type=count, default=2)
    parser.add_argument("--program", type=Path, default=PROGRAM)
    options = parser.parse_args()
    print("| Task | Method | Quality | Range over seeds |\n|---|---|---|---|")
    for name, task in TASKS.items():
        chosen = [
            m for m in task.methods if not options.methods or m.split(",")[0] in options.methods
        ]
        for method in ["", *chosen] if chosen else []:
            scores = [train(options, task, method, seed) for seed in range(options.seeds)]
            quality = f"{task.metric} {statistics.mean(scores):.3f}"
            spread = f"{min(scores):.3f} to {max(scores):.3f}"
            print(f"| {name} | {method or 'baseline'} | {quality} | {spread} |", flush=True)


if __name__ == "__main__":
    main()
