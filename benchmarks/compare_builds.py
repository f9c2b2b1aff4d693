#!/usr/bin/env python3
"""Time the `stretto bench` workloads in two builds, and print the ratios of new to old.

Run it on an idle machine. The builds take turns to go first, and each one's best median counts.
"""

import argparse

from bench_runs import Result, add_step_options, bench, fastest, markdown_table, program_path


def compare(workload: str, options: argparse.Namespace) -> dict[str, object]:
    old: list[Result] = []
    new: list[Result] = []
    turns = [(options.old, old), (options.new, new)]
    for _ in range(options.rounds):
        for program, results in turns:
            results.append(bench(program, workload))
        turns.reverse()
    old_ms, new_ms = fastest(old)["step_ms"], fastest(new)["step_ms"]
    old_mb, new_mb = (max(result["peak_rss_mb"] for result in runs) for runs in (old, new))
    # How far one build's rounds differ shows how much of the ratio may be noise.
    spread = max(r["step_ms"] / fastest(runs)["step_ms"] for runs in (old, new) for r in runs) - 1
    return {
        "Workload": f"`{workload}`",
        "Old, ms": old_ms,
        "New, ms": new_ms,
        "Time": f"{new_ms / old_ms:.3f}×",
        "Spread of rounds": f"{spread:.1%}" if options.rounds > 1 else "unknown",
        "Peak memory": f"{new_mb / old_mb:.2f}×",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=program_path)
    parser.add_argument("new", type=program_path)
    add_step_options(parser)
    options = parser.parse_args()
    print(markdown_table([compare(workload, options) for workload in options.workloads]))


if __name__ == "__main__":
    main()
