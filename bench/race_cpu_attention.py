"""Races attention on the CPU against PyTorch's scaled_dot_product_attention.

Usage: race_cpu_attention.py [f32|bf16]

The two sides take turns, each on every core. Idle OpenMP threads would spin through aicf's turn,
so each turn starts with a pause and a call that is not timed. Each side's best turn counts, since
PyTorch's threads can wait milliseconds for each other while another program has one of the cores.
"""

import functools
import statistics
import sys
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F

import aicf

ROUNDS = 15
SECONDS_PER_TURN = 0.02


class Case(NamedTuple):
    batch: int
    heads: int
    kv_heads: int
    queries: int
    keys: int
    size: int
    hidden: Literal["none", "causal", "bool", "float"] = "none"
    tokens_first: bool = True  # k and v lie as a projection leaves them, and not as a cache does

    def __str__(self) -> str:
        return (
            f"{self.batch}x{self.queries}x{self.keys}, {self.heads}/{self.kv_heads} heads of "
            f"{self.size}, {self.hidden}, {'bshd' if self.tokens_first else 'bhsd'}"
        )


CASES = {
    "prefill": [
        Case(1, 32, 8, 1024, 1024, 128, "causal"),
        Case(1, 12, 12, 1024, 1024, 64, "causal"),
        Case(1, 9, 3, 64, 64, 64, "causal"),
        Case(8, 12, 12, 197, 197, 64),
        Case(1, 8, 8, 2048, 2048, 128),
        Case(1, 16, 16, 512, 512, 96),
        Case(4, 9, 3, 512, 512, 64, "bool"),
        Case(2, 12, 12, 512, 512, 64, "float"),
    ],
    "decode": [
        Case(1, 32, 8, 1, 4096, 128, tokens_first=False),
        Case(1, 32, 8, 1, 4096, 128),
        Case(1, 32, 32, 1, 4096, 128, tokens_first=False),
        Case(1, 32, 32, 1, 4096, 128),
        Case(1, 12, 12, 1, 1024, 64, tokens_first=False),
        Case(1, 12, 12, 1, 1024, 64),
        Case(1, 12, 12, 1, 100, 64, tokens_first=False),
        Case(1, 9, 3, 1, 300, 64, tokens_first=False),
        Case(1, 16, 16, 1, 1024, 96, tokens_first=False),
        Case(8, 9, 3, 1, 512, 64, "bool", tokens_first=False),
        Case(8, 12, 12, 1, 512, 64, "float", tokens_first=False),
        Case(1, 32, 8, 4, 2048, 128, "bool"),
    ],
}


def mask_of(case: Case, dtype: torch.dtype) -> torch.Tensor | None:
    """As Transformers makes it for a causal batch that is padded on the left."""
    if case.hidden in ("none", "causal"):
        return None
    keys = torch.arange(case.keys)
    padding = torch.arange(case.batch).view(-1, 1, 1, 1) * 11
    seen = (keys >= padding) & (keys <= keys[-case.queries :, None])
    return seen if case.hidden == "bool" else torch.where(seen, 0, -torch.inf).to(dtype)


def calls_of(case: Case, dtype: torch.dtype) -> list[Callable[[], torch.Tensor]]:
    def heads(count: int, tokens: int) -> torch.Tensor:
        return torch.randn(case.batch, tokens, count, case.size, dtype=dtype).transpose(1, 2)

    q = heads(case.heads, case.queries)
    k, v = heads(case.kv_heads, case.keys), heads(case.kv_heads, case.keys)
    if not case.tokens_first:
        k, v = k.contiguous(), v.contiguous()
    mask, causal = mask_of(case, dtype), case.hidden == "causal"
    return [
        functools.partial(aicf.attention, q, k, v, mask, causal=causal),
        functools.partial(
            F.scaled_dot_product_attention, q, k, v, mask, is_causal=causal, enable_gqa=True
        ),
    ]


def time_turn(call: Callable[[], torch.Tensor]) -> float:
    time.sleep(SECONDS_PER_TURN)
    call()
    count, start = 0, time.perf_counter()
    while (seconds := time.perf_counter() - start) < SECONDS_PER_TURN:
        call()
        count += 1
    return seconds / count * 1e6


def race(case: Case, dtype: torch.dtype) -> float:
    """Prints the times, and returns the speedup."""
    calls = calls_of(case, dtype)
    tolerance = 1e-5 if dtype == torch.float32 else 2e-2
    torch.testing.assert_close(calls[0](), calls[1](), atol=tolerance, rtol=tolerance)
    times: list[list[float]] = [[], []]
    for turn in range(2 * ROUNDS):
        side = (turn + turn // 2) % 2  # each goes first in every other round
        times[side].append(time_turn(calls[side]))
    ours, theirs = min(times[0]), min(times[1])
    speedup = theirs / ours
    print(f"{case!s:52}{ours:10.0f} us   PyTorch{theirs:10.0f} us  {speedup:5.2f}x", flush=True)
    return speedup


def main(dtype: str = "f32") -> None:
    print(f"In {dtype}, with PyTorch {torch.__version__} on {torch.get_num_threads()} threads")
    for name, cases in CASES.items():
        dtypes = {"f32": torch.float32, "bf16": torch.bfloat16}
        speedups = [race(case, dtypes[dtype]) for case in cases]
        print(f"{name}: {statistics.geometric_mean(speedups):.2f}x, at least {min(speedups):.2f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
