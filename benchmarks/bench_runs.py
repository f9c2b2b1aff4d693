"""What the scripts that time `stretto bench` share."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

TOOLS = Path(__file__).resolve().parent
STEPS = {"mlp": 2000, "resnet56": 10, "resnet9": 8, "resnet50": 5, "bert-base": 3, "gpt2": 3}

Result = dict[str, Any]


def parse_options(parser: argparse.ArgumentParser) -> argparse.Namespace:
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(STEPS)}; all by default")
    parser.add_argument("--program", type=Path, default=TOOLS.parent / "build/tools/stretto")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(STEPS):
        parser.error(f"unknown workload: {', '.join(sorted(unknown))}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not options.program.is_file():
        parser.error(f"{options.program} doesn't exist: build it, or give --program")
    options.workloads = options.workloads or list(STEPS)
    return options


def run(command: list[str], environment: dict[str, str] | None = None) -> Result:
    done = subprocess.run(
        command, env=os.environ | (environment or {}), capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
    result: Result = json.loads(done.stdout.splitlines()[-1])
    print(json.dumps(result), file=sys.stderr, flush=True)
    return result


def bench(program: Path, workload: str, *options: str, steps: int | None = None) -> Result:
    steps = steps or STEPS.get(workload, 1)
    return run([str(program), "bench", workload, f"--steps={steps}", "--json", *options])


def fastest(results: list[Result]) -> Result:
    return min(results, key=lambda result: result["step_ms"])


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*names: str) -> None:
    print_row(*names)
    print("|---" * len(names) + "|", flush=True)
