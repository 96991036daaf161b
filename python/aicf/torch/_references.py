"""The ops in PyTorch's own terms, for where aicf's kernels cannot serve."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def activate(x: Tensor, activation: str) -> Any:
    if activation == "gelu_tanh":
        return functional.gelu(x, approximate="tanh")
    return x if activation == "none" else getattr(functional, activation)(x)


def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    bias: Tensor | None = None,
    a_scale: Tensor | None = None,
    b_scale: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    activation: str = "none",
    out_dtype: torch.dtype | None = None,
    allow_tf32: bool = False,
) -> Any:
    is_fp8 = a.dtype.itemsize == 1
    dtype = out_dtype or (torch.bfloat16 if is_fp8 else a.dtype)
    if is_fp8 or dtype != a.dtype:
        wide = torch.float64 if torch.float64 in (a.dtype, dtype) else torch.float32
        a, b = a.to(wide), b.to(wide)
    a = a if a_scale is None else a * a_scale.reshape(-1, 1)
    b = b if b_scale is None else b * b_scale.reshape(1, -1)
    result = a @ b if alpha == 1 else alpha * (a @ b)
    result = result if c is None or beta == 0 else result.add(c, alpha=beta)
    return activate(result if bias is None else result + bias, activation).to(dtype)


def reduce(x: Tensor, kind: str = "sum", *, axis: int | None = None, keepdim: bool = False) -> Any:
    function = getattr(torch, f"a{kind}" if kind in ("max", "min") else kind)
    return function(x, () if axis is None else axis, keepdim)


def quarter_turned(x: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return torch.cat([-second, first], -1)


def rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return x * cos[:, None] + quarter_turned(x) * sin[:, None]


def sines_back(sin: Tensor) -> Tensor:
    """With these, a rotation is the transpose of that with `sin`."""
    return -sin.roll(sin.shape[-1] // 2, -1)


def rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, ...]:
    return rotated(q, cos, sin), rotated(k, cos, sin)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    causal: bool,
    window: int,
    sinks: Tensor | None,
    scale: float | None,
    softcap: float,
) -> Any:
    (heads, queries, length), keys = q.shape[1:], k.shape[2]
    k, v = (x.repeat_interleave(heads // x.shape[1], 1) for x in (k, v))
    wide = torch.promote_types(q.dtype, torch.float32)
    bias = q.new_zeros((), dtype=wide)
    if mask is not None:
        bias = bias.where(mask, -torch.inf) if mask.dtype == torch.bool else mask.to(wide)
    if causal:
        band = q.new_ones(queries, keys, dtype=torch.bool).tril(keys - queries)
        bias = bias.where(band.triu(keys - queries - window + 1) if window else band, -torch.inf)
    scores = q.to(wide) @ k.to(wide).mT * (length**-0.5 if scale is None else scale)
    scores = (softcap * (scores / softcap).tanh() if softcap else scores) + bias
    if sinks is not None:
        scores = torch.cat([scores, sinks.view(-1, 1, 1).expand(*scores.shape[:3], 1)], -1)
    weights = scores.softmax(-1).masked_fill(scores.isneginf().all(-1, keepdim=True), 0)
    return weights[..., :keys].to(v.dtype) @ v


BUILT_IN: dict[str, Any] = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "relu": functional.relu,
    "silu": functional.silu,
    "gelu": lambda x, approximate="none": functional.gelu(x, approximate=approximate),
    "cast": lambda x, dtype=None: x.to(dtype or x.dtype, copy=True),
    "gemm": gemm,
    "reduce": reduce,
    "rope": rope,
    "softmax": lambda x, axis=-1: x.softmax(axis),
    "rms_norm": lambda x, weight=None, eps=1e-5: functional.rms_norm(x, x.shape[-1:], weight, eps),
    "layer_norm": lambda x, *vectors, **eps: functional.layer_norm(
        x, x.shape[-1:], *vectors, **eps
    ),
}
