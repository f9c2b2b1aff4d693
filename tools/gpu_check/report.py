"""The results folder, which is written again after every job, and the final table."""

import json
import shlex
from collections import Counter
from pathlib import Path

from .kernel_names import FALLBACKS, short_name
from .runner import CUT_OFF, FAILED, NOT_RUN, PASSED, Record, Result

FILES = ("report.txt", "results.json", "log.txt", "cudnn-device.json")
MOST_LOGGED = 50_000  # characters from each end of one job's output
REHEARSAL = "A rehearsal under the emulator. No figure here says anything about a GPU."


def columns(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "".join(line + "\n" for line in lines)


def shown(value: object) -> str:
    return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def summary(result: Result) -> str:
    """The job's note, or else the figures that no other part of the table shows."""
    records = result.records()
    if result.note or not records:
        return result.note[:120]
    if "serialized" in records[-1]:
        return "saved as cudnn-device.json"
    if "step_ms" in records[-1]:
        return ""
    return " ".join(f"{key}={shown(value)}" for key, value in records[-1].items())


class Report:
    def __init__(self, folder: Path, is_rehearsal: bool, copy: Path | None = None) -> None:
        self.folder, self.is_rehearsal, self.copy = folder, is_rehearsal, copy
        self.results: list[Result] = []
        folder.mkdir(parents=True, exist_ok=True)
        for name in FILES:
            (folder / name).unlink(missing_ok=True)
        self.save()

    def add(self, result: Result) -> None:
        self.results.append(result)
        print(f"{result.status:<8} {result.step}: {result.job.name}", flush=True)
        output = result.output
        if len(output) > 2 * MOST_LOGGED:
            output = f"{output[:MOST_LOGGED]}\n[...]\n{output[-MOST_LOGGED:]}"
        with (self.folder / "log.txt").open("a", encoding="utf-8") as log:
            log.write(f"==== {result.job.name}: {result.status}\n")
            log.write(f"$ {shlex.join(result.job.command)}\n{output}\n")
        for record in result.records():
            if "serialized" in record:
                self.write("cudnn-device.json", record["serialized"])
        self.save()

    def has_failed(self) -> bool:
        return any(r.status in (FAILED, CUT_OFF) and r.job.is_required for r in self.results)

    def write(self, name: str, text: str) -> None:
        """The old file stays whole until the new one is, in case the run is killed."""
        unfinished = self.folder / "unfinished.tmp"
        unfinished.write_text(text, encoding="utf-8")
        unfinished.replace(self.folder / name)

    def save(self) -> None:
        jobs = [
            {"step": r.step, "job": r.job.name, "status": r.status, "note": r.note}
            | {"seconds": round(r.seconds, 1), "records": r.records()}
            for r in self.results
        ]
        self.write("results.json", json.dumps({"rehearsal": self.is_rehearsal, "jobs": jobs}))
        self.write("report.txt", self.table())
        if self.copy:
            self.copy.write_text(self.table(), encoding="utf-8")

    def records_of(self, name: str) -> list[Record]:
        finished = (r for r in self.results if r.status in (PASSED, NOT_RUN))
        return next((r.records() for r in finished if r.job.name == name), [])

    def figure(self, name: str, key: str) -> float | None:
        records = self.records_of(name)
        return records[-1].get(key) if records else None

    def subjects(self, *kinds: str) -> list[str]:
        """What the jobs of these kinds ran on: "gpt2" for "bench gpt2"."""
        words = (result.job.name.partition(" ") for result in self.results)
        return list(dict.fromkeys(subject for kind, _, subject in words if kind in kinds))

    def kernel_totals(self, workload: str, key: str) -> dict[str, float]:
        totals: dict[str, float] = {}
        for record in self.records_of(f"trace {workload}"):
            if "kernel" in record:
                name = short_name(record["kernel"])
                totals[name] = totals.get(name, 0) + record[key]
        return totals

    def speed_row(self, subject: str) -> list[str]:
        ours = self.figure(f"bench {subject}", "step_ms")
        row: list[object] = [subject, ours]
        for peer in ("compiled", "eager", "cuDNN"):
            theirs = self.figure(f"{peer} {subject}", "step_ms")
            row.append(f"{shown(theirs)} ({ours / theirs:.2f}x)" if ours and theirs else theirs)
        launches = self.kernel_totals(subject, "launches")
        fallbacks = sum(count for name, count in launches.items() if name.startswith(FALLBACKS))
        row += [
            self.figure(f"loader {subject}", "step_ms"),
            self.figure(f"trace {subject}", "idle_ms"),
            fallbacks if launches else None,
            self.figure(f"bench {subject}", "peak_allocated_mb"),
            self.figure(f"compiled {subject}", "peak_allocated_mb"),
        ]
        return list(map(shown, row))

    def kernel_rows(self, workload: str) -> list[list[str]]:
        times, launches = (self.kernel_totals(workload, key) for key in ("ms", "launches"))
        costliest = sorted(times, key=times.__getitem__, reverse=True)[:10]
        return [[workload, shown(times[k]), shown(launches[k]), k[:80]] for k in costliest]

    def table(self) -> str:
        jobs = [
            [r.step, r.job.name, r.status, f"{r.seconds:.0f}", summary(r)] for r in self.results
        ]
        parts = [REHEARSAL + "\n"] if self.is_rehearsal else []
        parts.append(columns([["Step", "Job", "Result", "s", ""], *jobs]))
        if subjects := self.subjects("bench", "loader", "trace", "compiled", "eager", "cuDNN"):
            heading = ["ms a step", "Stretto", "Compiled", "Eager", "cuDNN", "With loader", "Idle"]
            heading += ["Fallbacks", "Peak MiB", "Compiled's"]
            speeds = columns([heading, *map(self.speed_row, subjects)])
            parts.append(speeds + "In brackets: Stretto's time over that one.\n")
        if kernels := [row for name in self.subjects("trace") for row in self.kernel_rows(name)]:
            parts.append(columns([["Costliest kernels", "ms a step", "Launches", ""], *kernels]))
        counts = Counter(result.status for result in self.results)
        statuses = (PASSED, FAILED, CUT_OFF, NOT_RUN)
        parts.append(", ".join(f"{counts[status]} {status.lower()}" for status in statuses) + "\n")
        return "\n".join(parts)
