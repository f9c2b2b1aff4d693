#!/usr/bin/env python3
"""The plain PyTorch baseline for time to accuracy: ResNet-20 on CIFAR-10, on the CPU.

Flips and shifts, Nesterov SGD, a triangular schedule, data held in memory.
Prints one JSON line an epoch; `train_s` leaves evaluation out.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_step import Sum, normed, unit

BATCH = 128


def read_bytes(folder: Path, pattern: str) -> tuple[Tensor, Tensor]:
    files = sorted(folder.glob(pattern))
    if not files:
        raise SystemExit(f"{folder} has no {pattern}")
    records = torch.from_numpy(np.concatenate([np.fromfile(f, np.uint8) for f in files]))
    records = records.view(-1, 3073)
    return records[:, 1:].view(-1, 3, 32, 32), records[:, 0].long()


def normalized(images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    return (images / 255 - 0.47) / 0.25, labels


def read(folder: Path, pattern: str) -> tuple[Tensor, Tensor]:
    return normalized(*read_bytes(folder, pattern))


def resnet20() -> nn.Module:
    layers, width = unit(3, 16), 16
    for outputs in [16] * 3 + [32] * 3 + [64] * 3:
        stride = outputs // width
        skip = normed(width, outputs, 1, stride) if stride > 1 else []
        body = unit(width, outputs, stride) + normed(outputs, outputs)
        layers += [Sum(body, skip), nn.ReLU(inplace=True)]
        width = outputs
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10))


def accuracy(model: nn.Module, images: Tensor, labels: Tensor) -> float:
    model.eval()
    with torch.no_grad():
        guesses = torch.cat([model(part).argmax(1) for part in images.split(250)])
    return round(float((guesses == labels).float().mean()), 4)


def augment(x: Tensor) -> Tensor:
    x = torch.where(torch.rand(len(x), 1, 1, 1) < 0.5, x.flip(3), x)
    top, left = torch.randint(5, (2,)).tolist()
    return F.pad(x, (2, 2, 2, 2), "reflect")[..., top : top + 32, left : left + 32]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds data_batch_*.bin and test_batch.bin")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--lr", type=float, default=0.2)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    x, y = read(args.folder, "data_batch_*.bin")
    test_x, test_y = read(args.folder, "test_batch.bin")
    model = resnet20()
    steps = args.epochs * (len(x) // BATCH)
    sgd = torch.optim.SGD(model.parameters(), args.lr, 0.9, weight_decay=5e-4, nesterov=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        sgd, lambda t: float(np.interp(t / steps, [0, 0.2, 1], [0.05, 1, 0]))
    )
    train_s = 0.0
    for epoch in range(1, args.epochs + 1):
        start = time.perf_counter()
        model.train()
        for rows in torch.randperm(len(x))[: len(x) // BATCH * BATCH].split(BATCH):
            sgd.zero_grad()
            F.cross_entropy(model(augment(x[rows])), y[rows]).backward()
            sgd.step()
            schedule.step()
        train_s += time.perf_counter() - start
        score = accuracy(model, test_x, test_y)
        result = {"epoch": epoch, "eval/accuracy": score, "train_s": round(train_s, 1)}
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
