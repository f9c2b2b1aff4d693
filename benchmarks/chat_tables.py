"""The section of docs/performance.md that times LoRA on a chat model."""

import json
import tempfile
from argparse import Namespace
from pathlib import Path

from bench_runs import Result, describe_rounds, markdown_table, run_peer
from training_tables import train

E2E = "e2e-nlg"
FILES = {"train": "chat-train.jsonl", "eval": "chat-dev.jsonl"}


def add_system_prompts(source: Path, target: Path) -> None:
    """The prompts differ from their first word on, so a batch shares almost no prefix."""
    for name in FILES.values():
        lines = []
        for number, line in enumerate((source / name).read_text().splitlines()):
            prompt = f"{number % 1000:03d}"[::-1] + " is your desk. Describe this restaurant well."
            messages = [{"role": "system", "content": prompt}, *json.loads(line)["messages"]]
            lines.append(json.dumps({"messages": messages}) + "\n")
        (target / name).write_text("".join(lines))


def fine_tune(options: Namespace, folder: Path) -> Result:
    """The peer's run: the file's first batches in order, at a constant rate."""
    return train(
        options,
        "finetune-chat",
        *(f"data.{split}={folder / name}" for split, name in FILES.items()),
        "data.shuffle=false",
        "scheduler=constant",
        f"max_duration={options.chat_batches}ba",
        "eval_interval=1ep",
        "eval_subset_num_batches=8",
        "save_interval=0ep",
    )


def compare_fine_tuning(options: Namespace, title: str, folder: Path) -> dict[str, object]:
    own_runs, peer_runs = [], []
    for _ in range(options.rounds):
        own_runs.append(fine_tune(options, folder))
        peer_runs.append(run_peer("torch_lora.py", folder, f"--batches={options.chat_batches}"))
    own, peer = (min(runs, key=lambda run: run["train_s"]) for runs in (own_runs, peer_runs))
    memory = own["peak_rss_mb"] / peer["peak_rss_mb"]
    return {
        "System prompt": title,
        "Stretto, s": f"{own['train_s']:.1f}",
        "PEFT, s": f"{peer['train_s']:.1f} ({peer['train_s'] / own['train_s']:.2f}×)",
        "Stretto, MiB": f"{own['peak_rss_mb']:.0f} ({memory:.2f}×)",
        "PEFT, MiB": peer["peak_rss_mb"],
        "Held-out losses": f"{own['eval/loss']:.3f} and {peer['eval_loss']:.3f}",
    }


def chat(options: Namespace) -> str:
    rows = [compare_fine_tuning(options, "The template's own", options.datasets / E2E)]
    with tempfile.TemporaryDirectory() as folder:
        add_system_prompts(options.datasets / E2E, Path(folder))
        rows.append(compare_fine_tuning(options, "Different in each", Path(folder)))
    method = f"Each time is for {options.chat_batches} batches, from {describe_rounds(options)}."
    return f"{markdown_table(rows)}\n\n{method}"
