#!/usr/bin/env python3
"""Run Composer's README example, ResNet-56 with BlurPool, in Composer, and print a JSON line."""

import argparse
import json
import resource
import time
from pathlib import Path

import composer
import torch
from bench_runs import count
from composer import algorithms, models, optim
from torch.utils.data import DataLoader, TensorDataset, default_collate
from torch_cifar import accuracy, normalized, read, read_bytes
from torch_step import image_layers

RECOMPUTE_SAMPLES = 2000  # as in Stretto's recompute_batch_norm


def in_layer_order(tensors: dict[str, torch.Tensor]) -> list[torch.Tensor]:
    """The two frameworks nest their layers differently, but number them in the same order."""
    names = [name for name in tensors if name.endswith(("weight", "bias"))]
    names.sort(key=lambda name: [part.zfill(3) for part in name.split(".")])
    return [tensors[name] for name in names]


def load_stretto_weights(net: torch.nn.Module, file: Path) -> None:
    from safetensors.torch import load_file

    ours, theirs = in_layer_order(load_file(file)), in_layer_order(net.state_dict())
    if [tensor.shape for tensor in ours] != [tensor.shape for tensor in theirs]:
        raise SystemExit(f"{file} doesn't hold the weights of cifar10-resnet56")
    for source, target in zip(ours, theirs, strict=True):
        target.copy_(source)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds data_batch_*.bin and test_batch.bin")
    parser.add_argument("--batches", type=count, help="to stop after, without evaluating")
    parser.add_argument("--batch-size", type=count, default=1024)
    parser.add_argument("--weights", type=Path, help="a model.safetensors of Stretto's to start at")
    options = parser.parse_args()

    composer.utils.reproducibility.seed_all(42)
    samples = TensorDataset(*read_bytes(options.folder, "data_batch_*.bin"))
    loader = DataLoader(
        samples,
        options.batch_size,
        shuffle=True,
        collate_fn=lambda batch: normalized(*default_collate(batch)),
    )
    net = torch.nn.Sequential(*image_layers("resnet56"))
    if options.weights:
        load_stretto_weights(net, options.weights)
    trainer = composer.Trainer(
        model=models.ComposerClassifier(net, 10),
        train_dataloader=loader,
        max_duration=f"{options.batches}ba" if options.batches else "3ep",
        optimizers=optim.DecoupledSGDW(net.parameters(), 0.05, momentum=0.9, weight_decay=2e-3),
        schedulers=optim.ConstantWithWarmupScheduler(t_warmup="25ba"),
        algorithms=[algorithms.BlurPool(), algorithms.ChannelsLast()],
        device="cpu",
        progress_bar=False,
    )
    start = time.perf_counter()
    trainer.fit()
    result = {
        "composer": composer.__version__,
        "torch": torch.__version__,
        "train_s": round(time.perf_counter() - start, 2),
        "peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10,
    }
    if options.batches is None:
        test = read(options.folder, "test_batch.bin")
        result["eval/accuracy"] = accuracy(net, *test)
        torch.optim.swa_utils.update_bn([normalized(*samples[:RECOMPUTE_SAMPLES])], net)
        result["eval/accuracy_recomputed"] = accuracy(net, *test)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
