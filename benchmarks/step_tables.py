"""The sections of docs/performance.md that time single steps of `stretto bench` workloads."""

from argparse import Namespace
from pathlib import Path
from statistics import median

from bench_runs import STEPS, Result, bench, describe_rounds, fastest, markdown_table, run_peer

CONVOLUTIONAL = ("resnet56", "resnet9", "resnet50")
OWN_PRECISIONS = ("fp32", "auto")

Runs = dict[str, list[Result]]


def milliseconds(value: float) -> str:
    return f"{value:.3f}" if value < 10 else f"{value:.0f}"


def peer_step(python: str, workload: str, *flags: str) -> Result:
    result = run_peer(python, "torch_step.py", workload, f"--steps={STEPS[workload]}", *flags)
    return result | {"python": python}


def try_setups(workload: str, options: Namespace, precision: str) -> list[Result]:
    """An eager run in each build of PyTorch, and then the faster build's in the other layout."""
    flag = f"--precision={precision}"
    results = [peer_step(python, workload, flag) for python in options.pythons]
    if workload in CONVOLUTIONAL:
        python = fastest(results)["python"]
        results.append(peer_step(python, workload, flag, "--layout=channels_first"))
    return results


def repeat_fastest(results: list[Result], *flags: str) -> Result:
    best = fastest(results)
    same = (f"--precision={best['precision']}", f"--layout={best['layout']}")
    return peer_step(best["python"], best["workload"], *same, *flags)


def time_workload(workload: str, options: Namespace) -> Runs:
    """Each side's runs, under its column's name. The sides take turns."""
    peers = {"Eager": "fp32"}
    if "bf16" in Path("/proc/cpuinfo").read_text():
        peers["Eager bf16"] = "amp_bf16"
    runs: Runs = {name: [] for name in (*OWN_PRECISIONS, *peers)}
    for _ in range(options.rounds):
        for precision in OWN_PRECISIONS:
            runs[precision].append(bench(options.program, workload, f"--precision={precision}"))
        for name, precision in peers.items():
            so_far = runs[name]
            so_far += (
                [repeat_fastest(so_far)] if so_far else try_setups(workload, options, precision)
            )
    if options.compile:
        for name in peers:
            runs[name.replace("Eager", "Compiled")] = [repeat_fastest(runs[name], "--compile")]
    return runs


def speed_row(workload: str, runs: Runs) -> dict[str, object]:
    ms = {name: fastest(results)["step_ms"] for name, results in runs.items()}
    row: dict[str, object] = {"Workload": f"`{workload}`"}
    for name, own in ms.items():
        gain = f" ({ms['Eager'] / own:.2f}×)" if name in OWN_PRECISIONS else ""
        row[f"{name}, ms"] = milliseconds(own) + gain
    best_peer = min(own for name, own in ms.items() if name not in OWN_PRECISIONS)
    return row | {"auto, over PyTorch's best": f"{best_peer / ms['auto']:.2f}×"}


def memory_row(workload: str, runs: Runs) -> dict[str, object]:
    peer = min(result["peak_rss_mb"] for result in runs["Eager"])
    row: dict[str, object] = {"Workload": f"`{workload}`"}
    for name in OWN_PRECISIONS:
        own = max(result["peak_rss_mb"] for result in runs[name])
        row[f"{name}, MiB"] = f"{own} ({own / peer:.2f}×)"
    return row | {"Eager, MiB": peer}


def steps(options: Namespace) -> str:
    peak = bench(options.program, "fma")["gflops"]
    runs = {workload: time_workload(workload, options) for workload in options.workloads}
    tables = [
        markdown_table([row(*each) for each in runs.items()]) for row in (speed_row, memory_row)
    ]
    choice = runs[options.workloads[0]]["auto"][0]["precision"]
    method = (
        f"`auto` chose `{choice}`, and the FMA peak is {peak:.0f} GFLOP/s. Each time is from "
        f"{describe_rounds(options)}."
    )
    if options.compile:
        method += " A compiled one is from a single run."
    return "\n\n".join([*tables, method])


def gain_of_auto(options: Namespace, workload: str, *flags: str) -> str:
    def step_ms(precision: str) -> float:
        count = STEPS.get(workload, 5) // 3 + 1
        result = bench(options.program, workload, f"--precision={precision}", *flags, steps=count)
        return float(result["step_ms"])

    return f"{median(step_ms('fp32') / step_ms('auto') for _ in range(options.rounds)):.2f}×"


def gains(options: Namespace) -> str:
    kernels = {"This processor": [], "AVX2 alone": ["--isa=avx2", "--no-dot-instructions"]}
    if "avx2" not in Path("/proc/cpuinfo").read_text():
        del kernels["AVX2 alone"]
    workloads = ("resnet50", "mobilenet", "bert-base", "vit", "gpt2")
    rows: list[dict[str, object]] = [
        {
            "Kernels": name,
            **{f"`{each}`": gain_of_auto(options, each, *flags) for each in workloads},
        }
        for name, flags in kernels.items()
    ]
    return f"{markdown_table(rows)}\n\nPairs of runs behind each median: {options.rounds}."


def scale_step(workload: str, options: Namespace, fma_gain: float) -> dict[str, object]:
    results: dict[str, list[Result]] = {"native": [], "onednn": [], "alone": [], "tenfold": []}
    for _ in range(options.rounds):
        native = bench(options.program, workload)
        results["native"].append(native)
        results["onednn"].append(bench(options.program, workload, "--backend=onednn"))
        results["alone"].append(bench(options.program, workload, "--threads=1"))
        batch, fewer = f"--batch-size={10 * native['batch_size']}", max(1, STEPS[workload] // 4)
        results["tenfold"].append(bench(options.program, workload, batch, steps=fewer))
    step = fastest(results["native"])["step_ms"]
    ratio = {name: fastest(runs)["step_ms"] / step for name, runs in results.items()}
    return {
        "Workload": f"`{workload}`",
        "Through oneDNN": f"{ratio['onednn']:.2f}×",
        "On one thread (of FMA's gain)": f"{ratio['alone']:.2f}× ({ratio['alone'] / fma_gain:.2f})",
        "Tenfold batch": f"{ratio['tenfold']:.1f}×",
    }


def scaling(options: Namespace) -> str:
    together, alone = bench(options.program, "fma"), bench(options.program, "fma", "--threads=1")
    fma_gain = together["gflops"] / alone["gflops"]
    table = markdown_table([scale_step(name, options, fma_gain) for name in options.workloads])
    return (
        "### Scaling\n\n"
        f"Each step's time over that of the native back end on {together['threads']} threads, "
        f"which reach {fma_gain:.2f} times\nthe FMA peak of one.\n\n{table}"
    )
