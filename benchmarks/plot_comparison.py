#!/usr/bin/env python3
"""Draw docs/comparison.svg from the table of steps that make_tables.py gave docs/performance.md."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

DOCS = Path(__file__).resolve().parent.parent / "docs"
COLOURS = {"Stretto": "#1f6fb2", "PyTorch, eager": "#8c8c8c", "torch.compile": "#cfcfcf"}
TIMES = dict(zip(COLOURS, ("Stretto, ms", "Eager, ms", "Compiled, ms"), strict=True))
SIZES = {"Stretto": "Stretto, MiB", "PyTorch, eager": "Eager, MiB"}


def read_columns(page: Path) -> dict[str, list[str]]:
    section = page.read_text().partition("<!-- steps -->")[2].partition("<!-- end")[0]
    rows = [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("| ")]
    if not rows:
        raise SystemExit(f"{page} has no table of steps: run make_tables.py steps")
    return {heading: cells for heading, *cells in zip(*rows, strict=True)}


def draw(axes: Axes, title: str, series: dict[str, list[float]]) -> None:
    height = 0.8 / len(series)
    for index, (name, values) in enumerate(series.items()):
        places = [row + (index + 0.5) * height - 0.4 for row in range(len(values))]
        bars = axes.barh(places, values, height, color=COLOURS[name], label=name)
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
    figure, (speed, memory) = plt.subplots(1, 2, figsize=(8, 4), sharey=True, layout="constrained")
    speeds = {name: ratios("Eager, ms", ms) for name, ms in TIMES.items() if ms in columns}
    sizes = {name: ratios(size, "Eager, MiB") for name, size in SIZES.items()}
    draw(speed, "Training steps a second (more is better)", speeds)
    draw(memory, "Peak memory (less is better)", sizes)
    workloads = [cell.strip("`") for cell in columns["Workload"]]
    speed.set_yticks(range(len(workloads)), workloads)
    speed.invert_yaxis()
    legend = speed.get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(page.parent / "comparison.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
