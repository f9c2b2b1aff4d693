#!/usr/bin/env python3
"""Draw docs/comparison.svg from the table that compare-torch gave docs/performance.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

DOCS = Path(__file__).resolve().parent.parent / "docs"
COLOURS = {"Stretto": "#1f6fb2", "PyTorch, eager": "#8c8c8c", "torch.compile": "#cfcfcf"}
NUMBER = r" ([\d.]+)[^|]*\|"
ROW = re.compile(rf"^\| `([\w-]+)` \|{NUMBER * 5} \d+% \|$", re.MULTILINE)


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
    found = ROW.findall((DOCS / "performance.md").read_text())
    if not found:
        raise SystemExit("performance.md has no table from compare-torch with every column")
    own, eager, compiled, own_mb, eager_mb = ([float(row[i]) for row in found] for i in range(1, 6))

    def ratios(above: list[float], below: list[float]) -> list[float]:
        return [a / b for a, b in zip(above, below, strict=True)]

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "stretto"}  # small, and repeatable
    figure, (speed, memory) = plt.subplots(1, 2, figsize=(8, 4), sharey=True, layout="constrained")
    speeds = [ratios(eager, times) for times in (own, eager, compiled)]
    sizes = [ratios(megabytes, eager_mb) for megabytes in (own_mb, eager_mb)]
    draw(speed, "Training steps a second (more is better)", dict(zip(COLOURS, speeds, strict=True)))
    draw(memory, "Peak memory (less is better)", dict(zip(COLOURS, sizes, strict=False)))
    speed.set_yticks(range(len(found)), [row[0] for row in found])
    speed.invert_yaxis()
    legend = speed.get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(DOCS / "comparison.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
