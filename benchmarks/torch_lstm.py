#!/usr/bin/env python3
"""Time a training step of `stretto bench lstm` beside PyTorch's, in fp32, taking turns.

benchmarks/torch_lstm.py build/tools/stretto
"""

import json
import statistics
import subprocess
import sys
import time

import torch
import torch.nn.functional as F
from torch import nn

ROUNDS = 3


def torch_ms(batch: int, length: int, steps: int) -> float:
    lstm, head = nn.LSTM(256, 256, 2), nn.Linear(256, 10)
    optimizer = torch.optim.AdamW([*lstm.parameters(), *head.parameters()], 3e-5, fused=True)
    inputs, labels = torch.randn(length, batch, 256), torch.randint(10, (batch,))
    times = []
    for _ in range(steps + 2):
        start = time.perf_counter()
        optimizer.zero_grad()
        F.cross_entropy(head(lstm(inputs)[0][-1]), labels).backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[2:])


def stretto_ms(batch: int, length: int, steps: int, precision: str) -> float:
    flags = (
        f"--batch-size {batch} --sequence-length {length} --steps {steps} --precision {precision}"
    )
    printed = subprocess.check_output([sys.argv[1], "bench", "lstm", "--json", *flags.split()])
    return float(json.loads(printed)["step_ms"])


def main() -> None:
    torch.set_flush_denormal(True)  # a gradient that fades over a long series would slow PyTorch
    for shape in ((32, 100, 8), (1, 100, 60), (32, 1000, 2), (1, 1000, 8)):
        rounds = [
            (torch_ms(*shape), stretto_ms(*shape, "fp32"), stretto_ms(*shape, "auto"))
            for _ in range(ROUNDS)
        ]
        best = [round(min(times), 2) for times in zip(*rounds, strict=True)]
        names = ("batch", "length", "torch_ms", "fp32_ms", "auto_ms")
        print(json.dumps(dict(zip(names, [*shape[:2], *best], strict=True))))


if __name__ == "__main__":
    main()
