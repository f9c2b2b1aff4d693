"""The sections of docs/performance.md that time single steps of `stretto bench` workloads."""

from argparse import Namespace

from bench_runs import STEPS, Result, bench, describe_rounds, fastest, markdown_table, run_peer

CONVOLUTIONAL = ("resnet56", "resnet9", "resnet50")


def milliseconds(value: float) -> str:
    return f"{value:.3f}" if value < 10 else f"{value:.0f}"


def compare_step(workload: str, options: Namespace, peak_gflops: float) -> dict[str, object]:
    def peer(*flags: str) -> Result:
        return run_peer("torch_step.py", workload, f"--steps={STEPS[workload]}", *flags)

    eager = [peer("--count-flops")]
    if workload in CONVOLUTIONAL:
        eager.append(peer("--layout=channels_first"))
    layout = f"--layout={fastest(eager)['layout']}"
    own, compiled = [], []
    for turn in range(options.rounds):
        if turn > 0:
            eager.append(peer(layout))
        own.append(bench(options.program, workload))
        if options.compile:
            compiled.append(peer(layout, "--compile"))

    step = fastest(own)["step_ms"]
    row: dict[str, object] = {"Workload": f"`{workload}`", "Stretto, ms": milliseconds(step)}
    for heading, results in (("Eager, ms", eager), ("Compiled, ms", compiled)):
        if results:
            peer_step = fastest(results)["step_ms"]
            row[heading] = f"{milliseconds(peer_step)} ({peer_step / step:.2f}×)"
    memory = max(result["peak_rss_mb"] for result in own)
    peer_memory = min(result["peak_rss_mb"] for result in eager)
    return row | {
        "Stretto, MiB": f"{memory} ({memory / peer_memory:.2f}×)",
        "Eager, MiB": peer_memory,
        "Of peak": f"{eager[0]['flops'] / step / 1e6 / peak_gflops:.0%}",
    }


def steps(options: Namespace) -> str:
    peak = bench(options.program, "fma")["gflops"]
    table = markdown_table([compare_step(name, options, peak) for name in options.workloads])
    method = f"The FMA peak is {peak:.0f} GFLOP/s. Each time is from {describe_rounds(options)}."
    return f"{table}\n\n{method}"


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
