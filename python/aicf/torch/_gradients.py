"""The ops' gradients. Each is made of differentiable ops, so higher derivatives work too.

A formula gets each output's gradient, then the op's own arguments. It returns a gradient for each
tensor, which may still be broadcast and in a wider dtype.
"""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor
from torch.library import CustomOpDef

from aicf.torch import _ops as ops
from aicf.torch._references import quarter_turned, sines_back

aten = torch.ops.aten
Gradients = Sequence[Tensor | None]


def register(
    op: CustomOpDef,
    formula: Callable[..., Gradients],
    reads: Callable[..., Sequence[Tensor | None]] = lambda _out, *inputs, **_: inputs,
) -> None:
    """From the output and the arguments, `reads` picks the tensor to save in each one's place.

    Where it picks none, the formula gets a tensor without data.
    """

    def setup_context(
        ctx: Any, inputs: tuple[Any, ...], keyword_only_inputs: dict[str, Any], output: Tensor
    ) -> None:
        saved = reads(output, *inputs, **keyword_only_inputs)
        ctx.save_for_backward(*(x if isinstance(x, Tensor) else None for x in saved))
        ctx.inputs = [
            torch.empty_like(x, device="meta") if isinstance(x, Tensor) else x for x in inputs
        ]
        ctx.attributes = keyword_only_inputs

    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        saved = zip_longest(ctx.saved_tensors, ctx.inputs)
        inputs = [stand_in if x is None else x for x, stand_in in saved]
        # The dispatcher drops trailing arguments that are at their defaults.
        needed = ctx.needs_input_grad
        gradients = formula(*grads, *inputs, needed=needed, **ctx.attributes)
        return tuple(
            fitted(gradients[i], ctx.inputs[i]) if need else None for i, need in enumerate(needed)
        )

    op.register_autograd(backward, setup_context=setup_context)


def fitted(gradient: Tensor | None, like: Tensor) -> Tensor | None:
    return None if gradient is None else gradient.sum_to_size(like.shape).to(like.dtype)


def nothing(*_: object, **__: object) -> list[Tensor]:
    return []


def output(out: Tensor, *_: object, **__: object) -> list[Tensor]:
    return [out]


def factors(
    _out: Tensor, a: Tensor, b: Tensor, *others: Tensor | None, activation: str, **_: object
) -> Sequence[Tensor | None]:
    """A layer with a frozen weight need not keep its input."""
    if activation != "none" or any(scale is not None for scale in others[2:]):
        return [a, b, *others]
    return [a if b.requires_grad else None, b if a.requires_grad else None]


def widened(x: Tensor) -> Tensor:
    return x if x.dtype == torch.float64 else x.float()


def through_activation(grad: Tensor, x: Tensor, activation: str) -> Tensor:
    result: Tensor
    if activation == "relu":
        result = aten.threshold_backward(grad, x, 0)
    elif activation != "silu":
        approximate = "tanh" if activation == "gelu_tanh" else "none"
        result = aten.gelu_backward(grad, x, approximate=approximate)
    elif torch.is_grad_enabled():  # silu_backward has no derivative of its own
        sigmoid = x.sigmoid()
        result = grad * sigmoid * (1 + x * (1 - sigmoid))
    else:
        result = aten.silu_backward(grad, x)
    return result


def gelu(grad: Tensor, x: Tensor, approximate: str, **_: object) -> Gradients:
    return [through_activation(grad, x, "gelu_tanh" if approximate == "tanh" else "gelu")]


def gemm(
    grad: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor | None,
    bias: Tensor | None,
    a_scale: Tensor | None,
    b_scale: Tensor | None,
    *,
    needed: Sequence[bool],
    alpha: float,
    beta: float,
    activation: str,
    allow_tf32: bool,
    **_: object,
) -> Gradients:
    options = {"alpha": alpha, "allow_tf32": allow_tf32}
    if activation != "none":
        sums = ops.gemm(a, b, c, bias, a_scale, b_scale, beta=beta, out_dtype=grad.dtype, **options)
        grad = through_activation(grad, sums, activation)
    if a.dtype != grad.dtype:
        wide = torch.float64 if torch.float64 in (a.dtype, grad.dtype) else torch.float32
        a, b, grad = a.to(wide), b.to(wide), grad.to(wide)

    def product(left: Tensor, right: Tensor, like: Tensor) -> Tensor:
        """In the layout of `like`, so that a weight's gradient needs no further copy."""
        turned = like.stride(-1) != 1
        result: Tensor = ops.gemm(*((right.mT, left.mT) if turned else (left, right)), **options)
        return result.mT if turned else result

    rows = None if a_scale is None else a_scale.reshape(-1, 1)
    columns = None if b_scale is None else b_scale.reshape(1, -1)
    gradients = [None, None, None if c is None else grad * beta, grad, None, None]
    if needed[0] or any(needed[4:5]):
        scaled = product(grad, (b if columns is None else b * columns).mT, a)
        gradients[0], gradients[4] = through_scale(scaled, a, rows, a_scale)
    if needed[1] or any(needed[5:]):
        scaled = product((a if rows is None else a * rows).mT, grad, b)
        gradients[1], gradients[5] = through_scale(scaled, b, columns, b_scale)
    return gradients


def through_scale(
    grad: Tensor, factor: Tensor, matrix: Tensor | None, scale: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """For a factor and its scale, which `matrix` holds as a row or a column."""
    if matrix is None or scale is None:
        return grad, None
    return grad * matrix, (grad * factor).sum_to_size(matrix.shape).reshape(scale.shape)


def reduce(
    grad: Tensor, x: Tensor, kind: str, *, axis: int | None, keepdim: bool, **_: object
) -> Gradients:
    if axis is not None and x.ndim > 0 and not keepdim:
        grad = grad.unsqueeze(axis)
    if kind in ("max", "min"):  # ties share it, as in torch.amax
        winners = x == ops.reduce(x.detach(), kind, axis=axis, keepdim=True)
        return [widened(grad) * winners / winners.sum(axis, keepdim=True)]
    if kind == "mean":
        grad = grad / (x.numel() if axis is None or x.ndim == 0 else x.shape[axis])
    return [grad.expand(x.shape)]


def softmax(grad: Tensor, out: Tensor, axis: int, **_: object) -> Gradients:
    return [aten._softmax_backward_data(grad, out, axis, out.dtype)]


def rms_norm(
    grad: Tensor, x: Tensor, weight: Tensor | None, *, eps: float, **_: object
) -> Gradients:
    grad, x = widened(grad), widened(x)
    scale = (x.square().mean(-1, keepdim=True) + eps).rsqrt()
    unit = x * scale
    weighted = grad if weight is None else grad * weight
    return [(weighted - unit * (weighted * unit).mean(-1, keepdim=True)) * scale, grad * unit]


def layer_norm(
    grad: Tensor, x: Tensor, weight: Tensor | None, bias: Tensor | None, *, eps: float, **_: object
) -> Gradients:
    row = x.shape[-1:]
    # PyTorch's second derivative accounts for the statistics itself.
    with torch.no_grad():
        _, mean, scale = aten.native_layer_norm(x, row, None, None, eps)
    wanted = [True, weight is not None, False]
    of_x, of_weight, _ = aten.native_layer_norm_backward(
        grad, x, row, mean, scale, weight, None, wanted
    )
    return [of_x, of_weight, None if bias is None else grad]


def rope(
    of_q: Tensor,
    of_k: Tensor,
    q: Tensor,
    k: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    needed: Sequence[bool],
    **_: object,
) -> Gradients:
    def of_table(factor: Callable[[Tensor], Tensor]) -> Tensor:
        return (widened(of_q) * factor(q)).sum(1) + (widened(of_k) * factor(k)).sum(1)

    return [
        *ops.rope(of_q, of_k, cos, sines_back(sin)),
        of_table(widened) if needed[2] else None,
        of_table(quarter_turned) if needed[3] else None,
    ]


register(ops.add, lambda grad, *_, **__: [grad, grad], reads=nothing)
register(ops.sub, lambda grad, *_, **__: [grad, -grad], reads=nothing)
register(ops.mul, lambda grad, a, b, **_: [ops.mul(grad, b), ops.mul(grad, a)])
register(ops.relu, lambda grad, out, **_: [through_activation(grad, out, "relu")], reads=output)
register(ops.silu, lambda grad, x, **_: [through_activation(grad, x, "silu")])
register(ops.gelu, gelu)
register(ops.cast, lambda grad, *_, **__: [grad], reads=nothing)
register(ops.gemm, gemm, reads=factors)
register(ops.reduce, reduce)
register(ops.softmax, softmax, reads=output)
register(ops.rms_norm, rms_norm)
register(ops.layer_norm, layer_norm)
register(ops.rope, rope)
