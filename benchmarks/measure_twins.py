#!/usr/bin/env python3
"""Time each fast recipe beside its baseline, and print the table for docs/performance.md.

The two take turns, over three seeds. Run it on an idle machine; it goes on where it stopped.
"""

import argparse
from dataclasses import dataclass
from statistics import median

from bench_runs import Result, markdown_table
from kept_runs import SEEDS, KeptRuns
from method_tasks import write_sst2


@dataclass(frozen=True)
class Twins:
    metric: str
    shared: str
    baseline: tuple[str, ...]
    fast: tuple[str, ...]


TWINS = {
    "CIFAR-10": Twins(
        "eval/accuracy", "precision=auto", ("cifar10-resnet20",), ("cifar10-resnet20-fast",)
    ),
    "Shakespeare": Twins("eval/loss", "precision=fp32", ("gpt2-tiny",), ("qwen3-tiny-fast",)),
    "WikiText-2": Twins(
        "eval/loss",
        "precision=fp32 data.train=datasets/wikitext-2-raw/wiki.valid.raw",
        ("gpt2-tiny",),
        ("qwen3-tiny-fast",),
    ),
    "SST-2": Twins(
        "eval/accuracy",
        "data.train=made/sst2-small.tsv data.eval=datasets/glue/SST-2/dev.tsv data.text=sentence "
        "data.label=label keep_best=false show_predictions=0",
        ("finetune-text", "algorithms=[]"),
        ("finetune-text",),
    ),
    "E2E": Twins(
        "eval/loss",
        "data.train=made/chat-train.jsonl data.eval=made/chat-dev.jsonl",
        ("finetune-chat", "algorithms=[{name: lora, alpha: 16, target_modules: all-linear}]"),
        ("finetune-chat", "max_duration=48ba"),
    ),
}


def write_samples(runs: KeptRuns, name: str) -> None:
    if name == "SST-2":
        write_sst2(runs, "small")
    if name == "E2E":
        runs.write_rows("chat-train.jsonl", "e2e-nlg/chat-train.jsonl", slice(0, 3840, 6))
        runs.write_rows("chat-dev.jsonl", "e2e-nlg/chat-dev.jsonl", slice(0, None, 4))


def measure(runs: KeptRuns, name: str) -> list[dict[str, object]]:
    twins = TWINS[name]
    write_samples(runs, name)
    results: dict[tuple[str, ...], list[Result]] = {twins.baseline: [], twins.fast: []}
    for seed in SEEDS:
        for words, summaries in results.items():
            summaries.append(runs.train(*words, *twins.shared.split(), f"seed={seed}"))
    slow_s, fast_s = (median(s["train_s"] for s in summaries) for summaries in results.values())
    spec = ".1%" if twins.metric == "eval/accuracy" else ".3f"
    return [
        {
            "Data": name if words == twins.baseline else "",
            "`stretto train`": f"`{' '.join(words)}`",
            "Accuracy or loss": ", ".join(format(s[twins.metric], spec) for s in summaries),
            "Training, s": ", ".join(f"{s['train_s']:.0f}" for s in summaries),
            "Sooner": f"{slow_s / fast_s:.2f}×" if words == twins.fast else "",
        }
        for words, summaries in results.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=TWINS, default=list(TWINS))
    KeptRuns.add_options(parser)
    options = parser.parse_args()
    runs = KeptRuns(options)
    print(markdown_table([row for name in options.data for row in measure(runs, name)]))


if __name__ == "__main__":
    main()
