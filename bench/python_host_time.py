"""The host's time for a small call through the Python package, beside the same in PyTorch.

Usage: python_host_time.py [cpu|cuda]

The two sides take turns. A turn is too short to fill the GPU's queue, so no call waits for the GPU.
"""

import statistics
import sys
import timeit

import torch
import torch.nn.functional as F

import aicf

ROUNDS = 300
CALLS_PER_TURN = 100
RACES = [
    ("aicf.add(x, y)", "torch.add(x, y)"),
    ("aicf.add(x, y, out=z)", "torch.add(x, y, out=z)"),
    ("aicf.layer_norm(x, bias, bias)", "F.layer_norm(x, (256,), bias, bias)"),
    ("aicf.gemm(x, w_t, bias=bias)", "torch.addmm(bias, x, w_t)"),
]


def race(statements: tuple[str, str], device: str) -> tuple[float, float, float]:
    """The median microseconds of each side, and the median of their ratios."""
    dtype = torch.bfloat16 if device == "cuda" else torch.float32
    x, y, z, w = (torch.randn(rows, 256, dtype=dtype, device=device) for rows in (4, 4, 4, 256))
    names = {"aicf": aicf, "torch": torch, "F": F}
    names |= {"x": x, "y": y, "z": z, "w_t": w.T, "bias": w[0].clone()}
    timers = [timeit.Timer(statement, globals=names) for statement in statements]
    times: list[list[float]] = [[], []]
    for turn in range(2 * ROUNDS):
        side = (turn + turn // 2) % 2  # each goes first in every other round
        times[side].append(timers[side].timeit(CALLS_PER_TURN) / CALLS_PER_TURN * 1e6)
        if device == "cuda":
            torch.cuda.synchronize()
    ratios = [ours / theirs for ours, theirs in zip(*times, strict=True)]
    return statistics.median(times[0]), statistics.median(times[1]), statistics.median(ratios)


def main(device: str = "cuda") -> None:
    name = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
    print(f"On {name}, with PyTorch {torch.__version__} and Python {sys.version.split()[0]}")
    for statements in RACES:
        ours, theirs, ratio = race(statements, device)
        print(
            f"{statements[0]:32}{ours:6.2f} us   {statements[1]:37}{theirs:6.2f} us  {ratio:.2f}x"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
