"""Time cuDNN's causal attention through PyTorch, forward and backward, with GPT-2's heads."""

import argparse
import json
import statistics
import time

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

HEADS, HEAD_SIZE = 12, 64
WARMUP_RUNS, RUNS = 2, 7


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("batch_size", type=int)
    parser.add_argument("length", type=int)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    options = parser.parse_args()
    on_gpu = options.device == "cuda"
    shape = (options.batch_size, options.length, HEADS, HEAD_SIZE)
    q, k, v, dout = (
        torch.randn(shape, device=options.device, dtype=torch.bfloat16).transpose(1, 2)
        for _ in range(4)
    )
    inputs = [x.requires_grad_() for x in (q, k, v)]
    seconds = []
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION if on_gpu else SDPBackend.MATH):
        for _ in range(WARMUP_RUNS + RUNS):
            start = time.perf_counter()
            out = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            torch.autograd.grad(out, inputs, dout)
            if on_gpu:
                torch.cuda.synchronize()
            seconds.append(time.perf_counter() - start)
    print(json.dumps({"step_ms": 1e3 * statistics.median(seconds[WARMUP_RUNS:])}))


if __name__ == "__main__":
    main()
