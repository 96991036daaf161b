"""Ordinary Triton kernels. The descriptions beside this file export them to aicf."""

import triton
import triton.language as tl


@triton.jit
def add(a: tl.tensor, b: tl.tensor, out: tl.tensor, n: tl.tensor, BLOCK_N: tl.constexpr) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)
    inside = at < n
    total = tl.load(a + at, mask=inside).to(tl.float32) + tl.load(b + at, mask=inside)
    tl.store(out + at, total, mask=inside)


@triton.jit
def rms_norm(
    x: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    columns: tl.tensor,
    eps: tl.tensor,
    BLOCK_N: tl.constexpr,
) -> None:
    start = tl.program_id(0).to(tl.int64) * columns
    at = tl.arange(0, BLOCK_N)
    inside = at < columns
    row = tl.load(x + start + at, mask=inside, other=0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row) / columns + eps)
    tl.store(out + start + at, row * scale * tl.load(weight + at, mask=inside), mask=inside)
