#!/usr/bin/env python3
"""Time Composer's README example, ResNet-56 with BlurPool, in Composer, and print a JSON line."""

import argparse
import json
import resource
import time
from pathlib import Path

import composer
import numpy as np
import torch
from composer import algorithms, models, optim
from torch_step import image_layers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds data_batch_1.bin")
    parser.add_argument("--batches", type=int, default=8)
    parser.add_argument("--batch-size", type=int, default=1024)
    options = parser.parse_args()

    records = np.fromfile(options.folder / "data_batch_1.bin", np.uint8).reshape(-1, 3073)
    labels, pixels = torch.from_numpy(records).split([1, 3072], 1)
    images = (pixels.reshape(-1, 3, 32, 32) / 255 - 0.47) / 0.25
    samples = torch.utils.data.TensorDataset(images, labels.flatten().long())
    model = models.ComposerClassifier(torch.nn.Sequential(*image_layers("resnet56")), 10)
    trainer = composer.Trainer(
        model=model,
        train_dataloader=torch.utils.data.DataLoader(samples, options.batch_size, drop_last=True),
        max_duration=f"{options.batches}ba",
        optimizers=optim.DecoupledSGDW(model.parameters(), 0.05, momentum=0.9, weight_decay=2e-3),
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
    print(json.dumps(result))


if __name__ == "__main__":
    main()
