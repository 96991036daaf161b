"""The kernels of the fusions, for tensors that need a gradient.

The model's own code may go on to change a tensor that its own steps would not have saved. So these
save copies, except where PyTorch saves the same.
"""

import contextlib
from typing import Any

import torch
from torch import Tensor

from aicf.torch import _kernels, _ops
from aicf.torch._references import rotated, sines_back


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    rows = x.reshape(x.shape[:-1].numel(), x.shape[-1])
    return matmul(rows, weight.t(), bias).view(*x.shape[:-1], len(weight))


def matmul(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    if x.ndim != 2 or weight.ndim != 2:
        raise ValueError("a factor is no matrix")
    return _ops.gemm(x, weight, None, bias, allow_tf32=x.is_cuda and _kernels.allows_tf32())


def activation(x: Tensor, activation: str) -> Any:
    if activation == "gelu_tanh":
        return laid_out_like(x, _ops.gelu(x.clone(), approximate="tanh"))
    return laid_out_like(x, getattr(_ops, activation)(x.clone()))


def norm(
    x: Tensor,
    op: str,
    eps: float,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    row: Any = None,
) -> Any:
    keeps_layout = _kernels.norm_keeps_layout(x, op, row)
    result = getattr(_ops, op)(x.clone(), *([weight] if bias is None else [weight, bias]), eps=eps)
    return laid_out_like(x, result) if keeps_layout else result


def laid_out_like(x: Tensor, result: Tensor) -> Tensor:
    return result if x.is_contiguous() else torch.empty_like(x).copy_(result)


class Rotation(torch.autograd.Function):  # type: ignore[misc]
    """Its gradient is a rotation too, so one kernel serves both ways and every order."""

    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
        ctx.save_for_backward(cos, sin)
        ctx.set_materialize_grads(False)
        results = _kernels.rope(q, k, cos, sin)
        needed = zip(results, ctx.needs_input_grad, strict=False)
        ctx.mark_non_differentiable(*(x for x, is_needed in needed if not is_needed))
        return results

    @staticmethod
    def backward(ctx: Any, of_q: Tensor | None, of_k: Tensor | None) -> Any:
        cos, sin = ctx.saved_tensors
        back = sines_back(sin)
        if of_q is not None and of_k is not None:
            with contextlib.suppress(ValueError, RuntimeError):  # they are batched or traced, say
                return *Rotation.apply(of_q, of_k, cos, back), None, None
        return *(x if x is None else rotated(x, cos, back) for x in (of_q, of_k)), None, None


def rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
    if cos.requires_grad or sin.requires_grad:
        raise ValueError("its tables need a gradient")
    return Rotation.apply(q, k, cos, sin)
