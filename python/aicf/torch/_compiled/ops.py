"""The ops that the pass puts in a graph, one for each kernel of the fusions.

Those defined here come after autograd, so they need no gradients, and are spared the cost of
`custom_op`. A graph outlives the plugins that it was compiled for, so they fall back on PyTorch.
"""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from aicf.torch import _kernels, _references
from aicf.torch._library import library


def define(
    schema: str,
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    empty: Callable[..., Any],
    layout: Any = torch.Tag.flexible_layout,
) -> Any:
    """`empty` makes the output. Most kernels take any strides, so Inductor may choose those."""

    def compute(*arguments: Any) -> Any:
        try:
            return kernel(*arguments)
        except torch.OutOfMemoryError:
            raise
        except (ValueError, RuntimeError) as error:
            warnings.warn(f"PyTorch stands in for aicf: {error}", stacklevel=2)
        return empty(*arguments).copy_(reference(*arguments))

    name = library.define(schema, tags=(layout,))
    for key in "CPU", "CUDA":
        library.impl(name, compute, key)
    torch.library.register_fake(f"aicf::{name}", empty, lib=library)
    return getattr(torch.ops.aicf, name).default


def dense_like(x: Tensor, *_: object) -> Tensor:
    return x.new_empty(x.shape)


def reference_norm(x: Tensor, op: str, eps: float, weight: Any, bias: Any) -> Any:
    return getattr(functional, op)(x, x.shape[-1:], weight, *[bias] * (op == "layer_norm"), eps)


def empty_attention(q: Tensor, _k: Tensor, v: Tensor, *others: Any) -> Any:
    return _kernels.empty_heads(q, v.shape[3], tokens_first=others[-1])


OPS = {
    "matmul": define(
        "fused_gemm(Tensor x, Tensor weight, Tensor? bias, Tensor? addend, str? activation)"
        " -> Tensor",
        _kernels.matmul,
        lambda x, weight, bias, c, f: _references.gemm(x, weight, c, bias, activation=f or "none"),
        lambda x, weight, *_: x.new_empty(x.shape[0], weight.shape[1]),
    ),
    "norm": define(
        "fused_norm(Tensor x, str op, float eps, Tensor? weight, Tensor? bias) -> Tensor",
        lambda x, op, eps, w, b: _kernels.norm(x, op, eps, w, b, x.shape[-1:]).contiguous(),
        reference_norm,
        dense_like,
    ),
    "attention": define(
        "fused_attention(Tensor q, Tensor k, Tensor v, Tensor? mask, Tensor? k_starts,"
        " Tensor? k_lengths, bool causal, int window, Tensor? sinks, float? scale, float softcap,"
        " bool tokens_first) -> Tensor",
        lambda *given: _kernels.attention(*given[:-1], out=empty_attention(*given)),
        # The mask still hides the keys that lie outside the starts and the lengths.
        lambda *given: _references.attention(*given[:4], *given[6:-1]),
        empty_attention,
        torch.Tag.needs_fixed_stride_order,
    ),
    "rope": torch.ops.aicf.rope.default,
}
