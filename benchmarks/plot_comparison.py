#!/usr/bin/env python3
"""Draw docs/comparison.svg from the table of steps that make_tables.py gave docs/performance.md."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

DOCS = Path(__file__).resolve().parent.parent / "docs"
# Each series' columns in the tables, and its colour.
SERIES = {
    "Stretto, auto": ("auto", "#1f6fb2"),
    "Stretto, fp32": ("fp32", "#8fbce0"),
    "PyTorch, bf16": ("Eager bf16", "#707070"),
    "PyTorch, fp32": ("Eager", "#c4c4c4"),
}


def read_columns(page: Path) -> dict[str, list[str]]:
    section = page.read_text().partition("<!-- steps -->")[2].partition("<!-- end")[0]
    columns: dict[str, list[str]] = {}
    for table in section.split("\n\n"):
        rows = [line[2:-2].split(" | ") for line in table.splitlines() if line.startswith("| ")]
        columns |= {heading: cells for heading, *cells in zip(*rows, strict=True)}
    if not columns:
        raise SystemExit(f"{page} has no table of steps: run make_tables.py steps")
    return columns


def draw(axes: Axes, title: str, series: dict[str, list[float]]) -> None:
    height = 0.8 / len(series)
    for index, (name, values) in enumerate(series.items()):
        places = [row + (index + 0.5) * height - 0.4 for row in range(len(values))]
        bars = axes.barh(places, values, height, color=SERIES[name][1], label=name)
        axes.bar_label(bars, fmt="%.2f×", padding=3, fontsize=8)
    axes.set_title(title, loc="left", fontsize=10)
    axes.set_xticks([])
    axes.margins(x=0.12, y=0.02)
    axes.tick_params(left=False)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path, nargs="?", default=DOCS / "performance.md")
    page = parser.parse_args().page
    columns = read_columns(page)

    def ratios(above: str, below: str) -> list[float]:
        pairs = zip(columns[above], columns[below], strict=True)
        return [float(a.split()[0]) / float(b.split()[0]) for a, b in pairs]

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "stretto"}  # small, and repeatable
    figure, (speed, memory) = plt.subplots(1, 2, figsize=(8, 5), sharey=True, layout="constrained")
    speeds, sizes = {}, {}
    for name, (column, _) in SERIES.items():
        if f"{column}, ms" in columns:
            speeds[name] = ratios("Eager, ms", f"{column}, ms")
        if f"{column}, MiB" in columns:
            sizes[name] = ratios(f"{column}, MiB", "Eager, MiB")
    draw(speed, "Training steps a second (more is better)", speeds)
    draw(memory, "Peak memory (less is better)", sizes)
    workloads = [cell.strip("`") for cell in columns["Workload"]]
    speed.set_yticks(range(len(workloads)), workloads)
    speed.invert_yaxis()
    legend = speed.get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(page.parent / "comparison.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
