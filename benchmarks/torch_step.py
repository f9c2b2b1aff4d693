#!/usr/bin/env python3
"""Time a training step of a `stretto bench` workload in PyTorch, and print one JSON line."""

import argparse
import json
import resource
import statistics
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WARMUP_STEPS = 2
BATCH_SIZES = {
    "mlp": 32,
    "resnet9": 128,
    "resnet56": 128,
    "resnet50": 16,
    "bert-base": 16,
    "bert-tiny": 16,
    "gpt2": 4,
    "gpt2-tiny": 4,
    "smollm2-lora": 8,
}
SEQUENCE_LENGTHS = {
    "bert-base": 128,
    "bert-tiny": 128,
    "gpt2": 256,
    "gpt2-tiny": 256,
    "smollm2-lora": 128,
}
POSITIONS = {
    "bert-base": 512,
    "bert-tiny": 512,
    "gpt2": 1024,
    "gpt2-tiny": 1024,
    "smollm2-lora": 8192,
}
IMAGE_SHAPES = {
    "mlp": (1, 28, 28),
    "resnet9": (3, 32, 32),
    "resnet56": (3, 32, 32),
    "resnet50": (3, 224, 224),
}
SMOLLM2 = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
}
LAYOUTS = {"channels_last": torch.channels_last, "channels_first": torch.contiguous_format}
TYPES = {"fp32": None, "amp_bf16": torch.bfloat16}

Step = tuple[Callable[[], Tensor], torch.optim.Optimizer]


class Sum(nn.Module):
    def __init__(self, body: list[nn.Module], skip: list[nn.Module]) -> None:
        super().__init__()
        self.body, self.skip = nn.Sequential(*body), nn.Sequential(*skip)

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + self.skip(x)


def normed(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


def unit(inputs: int, outputs: int, stride: int = 1, size: int = 3) -> list[nn.Module]:
    return [*normed(inputs, outputs, size, stride), nn.ReLU(inplace=True)]


def resnet50_layers() -> list[nn.Module]:
    layers, width = [*unit(3, 64, 2, 7), nn.MaxPool2d(3, 2, 1)], 64
    for inner in [64] * 3 + [128] * 4 + [256] * 6 + [512] * 3:
        stride = 2 if width == 2 * inner else 1
        skip = normed(width, 4 * inner, 1, stride) if width != 4 * inner else []
        body = unit(width, inner, 1, 1) + unit(inner, inner, stride) + normed(inner, 4 * inner, 1)
        layers += [Sum(body, skip), nn.ReLU(inplace=True)]
        width = 4 * inner
    return [*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1000)]


def image_layers(name: str) -> list[nn.Module]:
    if name == "mlp":
        hidden = [nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU()]
        return [nn.Flatten(), *hidden, nn.Linear(64, 10)]
    if name == "resnet50":
        return resnet50_layers()
    if name == "resnet9":
        layers = [*unit(3, 64), *unit(64, 128), nn.MaxPool2d(2)]
        layers += [Sum(unit(128, 128) + unit(128, 128), []), *unit(128, 256), nn.MaxPool2d(2)]
        layers += [*unit(256, 256), nn.MaxPool2d(2), Sum(unit(256, 256) + unit(256, 256), [])]
        width = 256
    else:
        layers, width = unit(3, 16), 16
        for outputs in [16] * 9 + [32] * 9 + [64] * 9:
            stride = outputs // width
            skip = normed(width, outputs, 1, stride) if stride > 1 else []
            body = unit(width, outputs, stride) + normed(outputs, outputs)
            layers += [Sum(body, skip), nn.ReLU(inplace=True)]
            width = outputs
    return [*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10)]


def on_images(name: str, batch_size: int, layout: torch.memory_format) -> Step:
    model = nn.Sequential(*image_layers(name)).to(memory_format=layout)
    x = torch.randn(batch_size, *IMAGE_SHAPES[name]).contiguous(memory_format=layout)
    labels = torch.randint(10, (batch_size,))
    sgd = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, weight_decay=5e-4, fused=True)
    return lambda: F.cross_entropy(model(x), labels), sgd


def on_text(name: str, batch_size: int, length: int) -> Step:
    import transformers as hf

    layers, width = (2, 128) if name.endswith("-tiny") else (12, 768)
    sizes = {"num_hidden_layers": layers, "hidden_size": width, "num_attention_heads": width // 64}
    if name.startswith("bert"):
        config = hf.BertConfig(**sizes, intermediate_size=4 * width)
        model = hf.BertForSequenceClassification(config)
        ids, labels = torch.randint(30522, (batch_size, length)), torch.randint(2, (batch_size,))
    elif name == "smollm2-lora":
        import peft

        config = hf.LlamaConfig(**SMOLLM2, tie_word_embeddings=True, use_cache=False)
        adapters = peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear")
        model = peft.get_peft_model(hf.LlamaForCausalLM(config), adapters)
        ids = labels = torch.randint(config.vocab_size, (batch_size, length))
    else:
        config = hf.GPT2Config(
            **sizes, resid_pdrop=0.0, embd_pdrop=0.0, attn_pdrop=0.0, use_cache=False
        )
        model = hf.GPT2LMHeadModel(config)
        ids = labels = torch.randint(50257, (batch_size, length))
    trained = [weight for weight in model.train().parameters() if weight.requires_grad]
    adamw = torch.optim.AdamW(trained, 3e-5, fused=True)
    return lambda: model(input_ids=ids, labels=labels).loss, adamw


def build(options: argparse.Namespace) -> Step:
    if options.workload in IMAGE_SHAPES:
        return on_images(options.workload, options.batch_size, LAYOUTS[options.layout])
    return on_text(options.workload, options.batch_size, options.sequence_length)


def time_steps(options: argparse.Namespace) -> list[float]:
    device = torch.device(options.device)
    with device:
        compute_loss, optimizer = build(options)
    if options.compile:
        compute_loss = torch.compile(compute_loss)
    dtype = TYPES[options.precision]
    seconds = []
    for _ in range(WARMUP_STEPS + options.steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast(device.type, dtype, enabled=dtype is not None):
            loss = compute_loss()
        loss.backward()
        optimizer.step()
        loss.item()  # as Stretto logs it, which also waits for a GPU
        seconds.append(time.perf_counter() - start)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=BATCH_SIZES)
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--sequence-length", type=int, help="for the models of text")
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=TYPES, default="fp32")
    parser.add_argument("--tf32", action="store_true")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--layout", choices=LAYOUTS, default="channels_last")
    options = parser.parse_args()
    options.batch_size = options.batch_size or BATCH_SIZES[options.workload]
    if options.sequence_length is None:
        options.sequence_length = SEQUENCE_LENGTHS.get(options.workload)
    elif options.workload in IMAGE_SHAPES:
        parser.error(f"--sequence-length is only for text, and {options.workload} takes images")
    elif not 2 <= options.sequence_length <= POSITIONS[options.workload]:
        parser.error(f"--sequence-length must be from 2 to {POSITIONS[options.workload]}")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = options.tf32
    torch.backends.cudnn.benchmark = True

    seconds = time_steps(options)
    step = statistics.median(seconds[WARMUP_STEPS:])
    result = vars(options) | {
        "torch": torch.__version__,
        "step_ms": round(1e3 * step, 3),
        "samples_per_s": round(options.batch_size / step, 2),
        "first_step_s": round(seconds[0], 2),
        "peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10,
    }
    if options.device != "cpu":
        result["peak_allocated_mb"] = torch.cuda.max_memory_allocated() >> 20
    print(json.dumps(result))


if __name__ == "__main__":
    main()
