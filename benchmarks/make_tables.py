#!/usr/bin/env python3
"""Measure sections of docs/performance.md, and write their tables into it.

Run it on an idle machine, with a Python that has torch, transformers, peft and matplotlib. The page
holds figures from one machine, so another processor or PyTorch clears the sections that were there.
tools/compare-torch installs the peers, and then calls this.
"""

import argparse
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import chat_tables
import step_tables
import training_tables
from bench_runs import (
    HERE,
    Result,
    add_step_options,
    bench,
    count,
    find_tcmalloc,
    markdown_table,
    program_path,
    run,
)
from training_tables import CIFAR10, SST2

# Each section's function, and the folders that it needs under --datasets.
SECTIONS = {
    "steps": (step_tables.steps, []),
    "gains": (step_tables.gains, []),
    "composer": (training_tables.composer, [CIFAR10]),
    "cifar10": (training_tables.cifar10, [CIFAR10]),
    "sst2": (training_tables.sst2, [SST2]),
    "chat": (chat_tables.chat, [chat_tables.E2E]),
    "generation": (chat_tables.generation, [chat_tables.E2E]),
    "scaling": (step_tables.scaling, []),
}
USUAL_SECTIONS = ["steps", "gains", "composer", "cifar10", "sst2", "chat"]
# It runs in a process of its own, since a child's peak memory starts from its parent's.
PEER_VERSIONS = """import json, torch, importlib.metadata as m
print(json.dumps({"torch": torch.__version__, "config": torch.__config__.show(),
                  "transformers": m.version("transformers")}))"""


def processor() -> str:
    """A virtual machine may hide the model's name, but not its family and model numbers."""
    found = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "model name" not in found or "cpu family" not in found:
        return platform.machine()
    return f"{found['model name']} (family {found['cpu family']}, model {found['model']})"


def describe_build(peer: Result) -> str:
    blas = re.search(r"BLAS_INFO=\w+", peer["config"])
    return f"{peer['torch']} with {f'`{blas[0]}`' if blas else 'an unknown BLAS'}"


def describe_machine(program: Path, pythons: list[str]) -> str:
    peers = [run([python, "-c", PEER_VERSIONS]) for python in pythons]
    allocator = "tcmalloc" if find_tcmalloc() else "glibc's malloc"
    version = subprocess.check_output([program, "--version"], text=True).strip()
    row: dict[str, object] = {
        "Processor": f"{processor()}, {len(os.sched_getaffinity(0))} cores",
        "Stretto": f"{version}, with {bench(program, 'fma')['isa']} kernels",
        "PyTorch": f"{' and '.join(map(describe_build, peers))}; {allocator}",
        "transformers": peers[0]["transformers"],
    }
    return markdown_table([row])


def write_section(page: Path, name: str, text: str) -> bool:
    """Put the text between the section's two marks, and return whether that changed the page."""
    before, opening, rest = page.read_text().partition(f"<!-- {name} -->\n")
    old, closing, after = rest.partition(f"<!-- end {name} -->")
    if not opening or not closing:
        raise SystemExit(f"{page} lacks <!-- {name} --> or <!-- end {name} -->")
    new = f"\n{text}\n\n" if text else ""
    page.write_text(before + opening + new + closing + after)
    return new != old


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; the first six by default")
    add("--program", type=program_path, default=str(HERE.parent / "build/tools/stretto"))
    add("--datasets", type=Path, default="datasets", help="laid out as the recipes expect")
    add("--page", type=Path, default=HERE.parent / "docs/performance.md")
    add(
        "--pythons", nargs="+", default=[sys.executable], help="with PyTorch; the faster one counts"
    )
    add("--composer-python", help="a Python with Composer, for the section composer")
    add_step_options(parser)
    add("--seeds", type=count, default=3, help="for cifar10; 3 by default")
    add("--sst2-batches", type=count, default=150, help="to time; all 150 by default")
    add("--chat-batches", type=count, default=30, help="to time; 30 by default")
    add("--llama-bench", type=program_path, help="llama.cpp's program, for generation")
    add("--compile", action="store_true", help="add torch.compile to steps")
    add("--plain-peers", action="store_true", help="add the slow peers to cifar10 and sst2")
    options = parser.parse_args()
    options.sections = options.sections or USUAL_SECTIONS
    options.datasets = options.datasets.resolve()
    if options.sst2_batches > 150:
        parser.error("--sst2-batches can be at most the recipe's 150")
    if "generation" in options.sections and not options.llama_bench:
        parser.error("generation needs --llama-bench")
    if "composer" in options.sections and not options.composer_python:
        parser.error("composer needs --composer-python")
    for name in options.sections:
        if name not in SECTIONS:
            parser.error(f"unknown section: {name}")
        for folder in SECTIONS[name][1]:
            if not (options.datasets / folder).is_dir():
                parser.error(f"{name} needs {options.datasets / folder}")
    return options


def main() -> None:
    options = parse_options()
    if write_section(options.page, "machine", describe_machine(options.program, options.pythons)):
        for name in SECTIONS:
            write_section(options.page, name, "")
    for name in options.sections:
        text = SECTIONS[name][0](options)
        write_section(options.page, name, text)
        print(f"{text}\n", flush=True)
        if name == "steps":
            subprocess.run([sys.executable, HERE / "plot_comparison.py", options.page], check=True)


if __name__ == "__main__":
    main()
