"""Causal attention as a new op. Its tolerances come from the three lines of its reference."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

import aicf


@aicf.op(
    "example.causal_attention",
    "q: T[b, h, n, d], k: T[b, h, n, d], v: T[b, h, n, d] -> out: T[b, h, n, d];"
    "T: f16|bf16; flops = 2 * b * h * n * n * d",
    samples=["f16:2x2x128x64 " * 3, "bf16:1x3x200x128 " * 3],
)
def causal_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    is_later = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
    return torch.softmax(scores.masked_fill(is_later, -math.inf), dim=-1) @ v


@triton.jit
def attention_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    scale: tl.tensor,
    D: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    head = tl.program_id(1) * n * D
    first = tl.program_id(0) * QUERIES
    rows = first + tl.arange(0, QUERIES)[:, None]
    features = tl.arange(0, D)[None, :]
    queries = tl.load(q + head + rows * D + features, mask=rows < n, other=0)

    peak = tl.full((QUERIES, 1), -float("inf"), tl.float32)
    total = tl.zeros((QUERIES, 1), tl.float32)
    result = tl.zeros((QUERIES, D), tl.float32)
    for start in range(0, tl.minimum(first + QUERIES, n), KEYS):
        places = start + tl.arange(0, KEYS)
        at = head + places[:, None] * D + features
        keys = tl.load(k + at, mask=places[:, None] < n, other=0)
        scores = tl.dot(queries, keys.T) * scale
        scores = tl.where(places[None, :] <= rows, scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 1, keep_dims=True))
        weights, decay = tl.exp2(scores - higher), tl.exp2(peak - higher)
        values = tl.load(v + at, mask=places[:, None] < n, other=0)
        result = tl.dot(weights.to(values.dtype), values, result * decay)
        total = total * decay + tl.sum(weights, 1, keep_dims=True)
        peak = higher
    tl.store(out + head + rows * D + features, result / total, mask=rows < n)


@aicf.kernel(causal_attention)
def flash(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    b, h, n, d = q.shape
    assert d in (64, 128)
    out = torch.empty_like(q)
    scale = math.log2(math.e) / math.sqrt(d)
    grid = (triton.cdiv(n, 128), b * h)
    attention_kernel[grid](q, k, v, out, n, scale, d, QUERIES=128, KEYS=64, num_warps=8)
    return out
