"""The sections of docs/performance.md that time a chat model: LoRA, and generation."""

import json
import os
import subprocess
import tempfile
from argparse import Namespace
from pathlib import Path

from bench_runs import Result, describe_rounds, faster_python, markdown_table, run, run_peer
from training_tables import train

E2E = "e2e-nlg"
FILES = {"train": "chat-train.jsonl", "eval": "chat-dev.jsonl"}
GENERATED_TOKENS = 128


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
        "algorithms=[{name: lora, alpha: 16, target_modules: all-linear}]",  # as the peer has
        *(f"data.{split}={folder / name}" for split, name in FILES.items()),
        "data.shuffle=false",
        "scheduler=constant",
        f"max_duration={options.chat_batches}ba",
        "eval_interval=1ep",
        "eval_subset_num_batches=8",
        "save_interval=0ep",
    )


def compare_fine_tuning(
    options: Namespace, python: str, title: str, folder: Path
) -> dict[str, object]:
    own_runs, peer_runs = [], []
    for _ in range(options.rounds):
        own_runs.append(fine_tune(options, folder))
        peer_runs.append(
            run_peer(python, "torch_lora.py", folder, f"--batches={options.chat_batches}")
        )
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
    python = faster_python(options, "smollm2-lora")
    rows = [compare_fine_tuning(options, python, "The template's own", options.datasets / E2E)]
    with tempfile.TemporaryDirectory() as folder:
        add_system_prompts(options.datasets / E2E, Path(folder))
        rows.append(compare_fine_tuning(options, python, "Different in each", Path(folder)))
    method = f"Each time is for {options.chat_batches} batches, from {describe_rounds(options)}."
    return f"{markdown_table(rows)}\n\n{method}"


def own_tokens_per_s(options: Namespace, run_folder: Path) -> float:
    request = ["--prompt=Once upon a time", f"--max-tokens={GENERATED_TOKENS}", "--temperature=0"]
    result = run([options.program, "generate", run_folder, *request, "--quantize=int8", "--json"])
    if len(result["tokens"]) < GENERATED_TOKENS:
        raise SystemExit(f"The text stopped after {len(result['tokens'])} tokens")
    return float(result["tokens_per_s"])


def peer_tokens_per_s(options: Namespace, gguf: Path) -> float:
    threads = len(os.sched_getaffinity(0))
    request = f"-p 0 -n {GENERATED_TOKENS} -t {threads} -r 1 -o jsonl".split()
    return float(run([options.llama_bench, "-m", gguf, *request])["avg_ts"])


def generation(options: Namespace) -> str:
    with tempfile.TemporaryDirectory() as folder:
        tuned, gguf = Path(folder, "run"), Path(folder, "model.gguf")
        data = f"data.train={options.datasets / E2E / FILES['eval']}"
        settings = [data, "max_duration=1ba", f"save_folder={tuned}", "loggers=[]"]
        run([options.program, "train", "finetune-chat", *settings, "--json"])
        subprocess.run([options.program, "export", tuned, gguf, "--quantize=int8"], check=True)
        rounds = [
            (own_tokens_per_s(options, tuned), peer_tokens_per_s(options, gguf))
            for _ in range(options.rounds)
        ]
    own, peer = map(max, zip(*rounds, strict=True))
    row: dict[str, object] = {
        "Stretto, tokens a second": f"{own:.0f} ({own / peer:.2f}×)",
        "llama.cpp, tokens a second": f"{peer:.0f}",
    }
    method = f"Each figure is for {GENERATED_TOKENS} tokens, from {describe_rounds(options)}."
    return f"{markdown_table([row])}\n\n{method}"
