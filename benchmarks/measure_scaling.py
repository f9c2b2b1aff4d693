#!/usr/bin/env python3
"""Time each `stretto bench` workload on one thread, at ten times the batch, and through oneDNN.

Run it on an idle machine with 16 GB of memory, and a build with oneDNN. The settings take turns,
and the best round of each counts.
"""

import argparse

from bench_runs import STEPS, Result, bench, fastest, parse_options, print_header, print_row


def measure(workload: str, options: argparse.Namespace, fma_gain: float) -> None:
    results: dict[str, list[Result]] = {"native": [], "onednn": [], "alone": [], "tenfold": []}
    for _ in range(options.rounds):
        native = bench(options.program, workload)
        results["native"].append(native)
        results["onednn"].append(bench(options.program, workload, "--backend=onednn"))
        results["alone"].append(bench(options.program, workload, "--threads=1"))
        batch, steps = f"--batch-size={10 * native['batch_size']}", max(1, STEPS[workload] // 4)
        results["tenfold"].append(bench(options.program, workload, batch, steps=steps))
    step = fastest(results["native"])["step_ms"]
    ratio = {name: fastest(runs)["step_ms"] / step for name, runs in results.items()}
    threads = f"{ratio['alone']:.2f}× ({ratio['alone'] / fma_gain:.2f})"
    print_row(f"`{workload}`", f"{ratio['onednn']:.2f}×", threads, f"{ratio['tenfold']:.1f}×")


def main() -> None:
    options = parse_options(argparse.ArgumentParser(description=__doc__))
    together, alone = bench(options.program, "fma"), bench(options.program, "fma", "--threads=1")
    fma_gain = together["gflops"] / alone["gflops"]
    print(f"{together['threads']} threads reach {fma_gain:.2f} times the FMA peak of one\n")
    print_header("Workload", "Through oneDNN", "On one thread (of FMA's gain)", "Tenfold batch")
    for workload in options.workloads:
        measure(workload, options, fma_gain)


if __name__ == "__main__":
    main()
