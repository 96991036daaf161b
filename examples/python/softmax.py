"""A new op, its reference and a Triton kernel, in one file. Try `aicf check softmax.py`."""

import torch
import triton
import triton.language as tl
from torch import Tensor

import aicf


@aicf.op("example.softmax", "x: T[rows, n], scale: float = 1 -> out: T[rows, n]")
def scaled_softmax(x: Tensor, scale: float) -> Tensor:
    return torch.softmax(x.float() * scale, dim=-1).to(x.dtype)


@triton.jit
def softmax_kernel(
    x: tl.tensor,
    out: tl.tensor,
    x_stride: tl.tensor,
    n: tl.tensor,
    scale: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    row = tl.program_id(0)
    at = tl.arange(0, BLOCK)
    scores = tl.load(x + row * x_stride + at, mask=at < n).to(tl.float32) * scale
    scores = tl.where(at < n, scores, -float("inf"))
    weights = tl.exp(scores - tl.max(scores))
    tl.store(out + row * n + at, weights / tl.sum(weights), mask=at < n)


@aicf.kernel(scaled_softmax)
def row_per_block(x: Tensor, scale: float) -> Tensor:
    rows, n = x.shape
    assert n <= 32768, "a row must fit in a block"
    out = torch.empty((rows, n), dtype=x.dtype, device=x.device)
    block = triton.next_power_of_2(n)
    softmax_kernel[(rows,)](x, out, x.stride(0), n, scale, block, num_warps=8 if n > 2048 else 4)
    return out
