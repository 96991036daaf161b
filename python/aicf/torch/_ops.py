"""The built-in ops as `torch.ops.aicf.*`, with their shapes for tracing."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._library.autograd import make_autograd_impl
from torch.autograd import forward_ad
from torch.library import CustomOpDef

import aicf
from aicf._arrays import LONG_NAMES
from aicf.torch._references import BUILT_IN

library = torch.library.Library("aicf", "FRAGMENT")


def first_shape(x: Tensor, *_others: object, **_attributes: object) -> Any:
    return x.shape


def broadcast_shape(a: Tensor, b: Tensor, **_attributes: object) -> Any:
    return torch.broadcast_shapes(a.shape, b.shape)


def product_shape(a: Tensor, b: Tensor, *_others: object, **_attributes: object) -> Any:
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return (*batch, a.shape[-2], b.shape[-1])


def reduced_shape(
    x: Tensor, _kind: str = "sum", *, axis: int | None = None, keepdim: bool = False, **_: object
) -> Any:
    return x.sum(axis, keepdim).shape


def follow_transforms(name: str, defined: CustomOpDef) -> None:
    """`custom_op` drops tangents without a word, and refuses `torch.func.grad`. So under those,
    PyTorch's own ops compute the result, and its derivatives follow."""
    reverse_mode = make_autograd_impl(getattr(torch.ops.aicf, name).default, defined)

    def differentiate(keys: Any, *inputs: Any, **named: Any) -> Any:
        if forward_ad._current_level < 0 and not torch._C._are_functorch_transforms_active():
            return reverse_mode(keys, *inputs, **named)
        named.pop("variant", None)
        return BUILT_IN[name](*inputs, **named).contiguous()

    for key in "AutogradCPU", "AutogradCUDA":
        library.impl(name, differentiate, key, with_keyset=True)


def operator(
    shape_of: Callable[..., Sequence[int]], attribute: str | None = None
) -> Callable[[Callable[..., Tensor]], CustomOpDef]:
    """Registers a function. `attribute` names the argument after x, if that is no tensor."""

    def register(function: Callable[..., Tensor]) -> CustomOpDef:
        name = function.__name__

        def fake(*inputs: Any, **named: Any) -> Tensor:
            attributes = {key: value for key, value in named.items() if key != "variant"}
            tensors = inputs
            if attribute is not None and len(inputs) > 1:
                tensors, attributes[attribute] = inputs[:1], inputs[1]
            # The contract refuses what a real call would, but knows no symbolic lengths.
            dtype = getattr(torch, LONG_NAMES[aicf.infer(name, *tensors, **attributes)[0].dtype])
            first: Tensor = inputs[0]
            return first.new_empty(shape_of(*inputs, **named), dtype=dtype)

        defined = torch.library.custom_op(f"aicf::{name}", function, mutates_args=())
        defined.register_fake(fake)
        follow_transforms(name, defined)
        defined.__doc__ = getattr(aicf, name).__doc__
        return defined

    return register


@operator(broadcast_shape)
def add(a: Tensor, b: Tensor, *, variant: str | None = None) -> Tensor:
    return aicf.add(a, b, variant=variant)


@operator(broadcast_shape)
def sub(a: Tensor, b: Tensor, *, variant: str | None = None) -> Tensor:
    return aicf.sub(a, b, variant=variant)


@operator(broadcast_shape)
def mul(a: Tensor, b: Tensor, *, variant: str | None = None) -> Tensor:
    return aicf.mul(a, b, variant=variant)


@operator(first_shape)
def relu(x: Tensor, *, variant: str | None = None) -> Tensor:
    return aicf.relu(x, variant=variant)


@operator(first_shape)
def silu(x: Tensor, *, variant: str | None = None) -> Tensor:
    return aicf.silu(x, variant=variant)


@operator(first_shape)
def gelu(x: Tensor, *, approximate: str = "none", variant: str | None = None) -> Tensor:
    return aicf.gelu(x, approximate=approximate, variant=variant)  # type: ignore[arg-type]


@operator(first_shape, "dtype")
def cast(x: Tensor, dtype: torch.dtype | None = None, *, variant: str | None = None) -> Tensor:
    return aicf.cast(x, dtype, variant=variant)


@operator(product_shape)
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
    variant: str | None = None,
) -> Tensor:
    return aicf.gemm(
        a,
        b,
        c=c,
        bias=bias,
        a_scale=a_scale,
        b_scale=b_scale,
        alpha=alpha,
        beta=beta,
        activation=activation,  # type: ignore[arg-type]
        out_dtype=out_dtype,
        allow_tf32=allow_tf32,
        variant=variant,
    )


@operator(reduced_shape, "kind")
def reduce(
    x: Tensor,
    kind: str = "sum",
    *,
    axis: int | None = None,
    keepdim: bool = False,
    variant: str | None = None,
) -> Tensor:
    return aicf.reduce(x, kind, axis=axis, keepdim=keepdim, variant=variant)  # type: ignore[arg-type]


@operator(first_shape, "axis")
def softmax(x: Tensor, axis: int = -1, *, variant: str | None = None) -> Tensor:
    return aicf.softmax(x, axis, variant=variant)


@operator(first_shape)
def rms_norm(
    x: Tensor, weight: Tensor | None = None, *, eps: float = 1e-5, variant: str | None = None
) -> Tensor:
    return aicf.rms_norm(x, weight, eps=eps, variant=variant)


@operator(first_shape)
def layer_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    eps: float = 1e-5,
    variant: str | None = None,
) -> Tensor:
    return aicf.layer_norm(x, weight, bias, eps=eps, variant=variant)
