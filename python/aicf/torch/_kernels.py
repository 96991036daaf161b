"""The kernels of the fusions, on real tensors. They go around the dispatcher, which takes longer.

Each raises what `aicf.run` does if it cannot compute its arguments.
"""

import functools
from typing import Any

import torch
from torch import Tensor

from aicf._native import run, run_linear

# The C function spares two Python calls. Before PyTorch 2.9 the setting is a flag.
if hasattr(torch._C, "_get_fp32_precision_getter"):

    def allows_tf32() -> bool:
        return bool(torch._C._get_fp32_precision_getter("cuda", "matmul") == "tf32")
else:

    def allows_tf32() -> bool:
        return bool(torch.backends.cuda.matmul.allow_tf32)


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    addend: Tensor | None = None,
    activation: str | None = None,
    out: Tensor | None = None,
) -> Any:
    """activation(x @ weight.T + bias + addend). The result is contiguous."""
    if x.ndim == 1:
        return linear(x[None], weight, bias, addend, activation).resize_(len(weight))
    if not x.is_contiguous() and x.ndim > 2:
        x = x.contiguous()  # or else each of its matrices would be multiplied on its own
    tf32 = (x.dtype is torch.float32 and x.is_cuda and allows_tf32()) or None
    return run_linear(
        "gemm", x, weight, addend, bias, activation=activation, allow_tf32=tf32, out=out
    )


def matmul(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    addend: Tensor | None = None,
    activation: str | None = None,
) -> Any:
    """The same for two matrices, with the weight as [k, n]."""
    if x.ndim != 2 or weight.ndim != 2:
        raise ValueError("a factor is no matrix")
    tf32 = (x.dtype is torch.float32 and x.is_cuda and allows_tf32()) or None
    return run("gemm", x, weight, addend, bias, activation=activation, allow_tf32=tf32)


def activation(x: Tensor, activation: str) -> Any:
    out = None if x.is_contiguous() else torch.empty_like(x)
    if activation == "gelu_tanh":
        return run("gelu", x, approximate="tanh", out=out)
    return run(activation, x, out=out)


@functools.cache
def rms_norm_keeps_any_layout() -> bool:
    """It does in older releases of PyTorch. Later ones keep only channels last."""
    return not torch.rms_norm(torch.ones(2, 2, device="cpu").T, (2,)).is_contiguous()


def norm_keeps_layout(x: Tensor, op: str, row: Any) -> bool:
    """Whether PyTorch's result is laid out like x, and so is not contiguous.

    PyTorch's own norms state their `row`, which must be the last axis.
    """
    if row is not None and (len(row) != 1 or x.shape[-1] != row[0]):
        raise ValueError("the input's rows are not those that it normalises")
    return not x.is_contiguous() and (
        row is None
        or (
            op == "rms_norm"
            and (rms_norm_keeps_any_layout() or (x.ndim in (4, 5) and x.stride(1) == 1))
        )
    )


def norm(
    x: Tensor,
    op: str,
    eps: float,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    row: Any = None,
) -> Any:
    out = torch.empty_like(x) if norm_keeps_layout(x, op, row) else None
    if bias is None:
        return run(op, x, weight, eps=eps, out=out)
    return run(op, x, weight, bias, eps=eps, out=out)


def rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
    return run("aicf.rope", q, k, cos, sin, out=(torch.empty_like(q), torch.empty_like(k)))


def empty_heads(q: Tensor, length: int, tokens_first: bool) -> Any:
    """[batch, heads, tokens, length] like q. Models go on with the heads within the tokens."""
    batch, heads, tokens, _ = q.shape
    if not tokens_first:
        return q.new_empty((batch, heads, tokens, length))
    strides = tokens * heads * length, length, heads * length, 1
    return q.new_empty_strided((batch, heads, tokens, length), strides)


def with_aligned_rows(x: Tensor) -> Any:
    """On a GPU, a copy costs far less than the variant that takes any strides."""
    batch, head, token, element = x.stride()
    if (element == 1 and not ((batch | head | token) & 7 or x.data_ptr() & 15)) or x.shape[3] & 7:
        return x
    return x.clone(memory_format=torch.contiguous_format)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    k_starts: Tensor | None,
    k_lengths: Tensor | None,
    causal: bool,
    window: int,
    sinks: Tensor | None,
    scale: float | None,
    softcap: float | None = None,
    *,
    out: Tensor,
) -> Any:
    if q.is_cuda:
        q, k, v = with_aligned_rows(q), with_aligned_rows(k), with_aligned_rows(v)
    return run(
        "attention",
        q,
        k,
        v,
        mask,
        k_starts,
        k_lengths,
        sinks=sinks,
        scale=scale,
        causal=causal,
        window=window,
        softcap=softcap,
        out=out,
    )
