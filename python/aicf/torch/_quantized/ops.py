"""The products of quantised layers. They choose their kernels when they run, and not when they are
traced, so one compiled graph serves every row count."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from aicf._arrays import WATCHED, Packed, torch_framework
from aicf._native import run
from aicf.torch._fusion.policy import capability_of, offer
from aicf.torch._library import library, no_gradient

FP8_BLOCK = 128
FEW_ROWS = 64  # up to which reading the weight takes longer than 16-bit products


class Weight(NamedTuple):
    """A matrix or a stack of them, as a layer holds it."""

    data: Tensor  # floats, fp8, or the bytes of `u4_tiles`
    scales: Tensor | None  # with the last two axes swapped, beside `u4_tiles`
    zeros: Tensor | None
    shape: Sequence[int]
    group: int = 128
    group_rows: int = 1

    def operands(self, op: str, name: str = "weight") -> tuple[Any, Any, Any]:
        """The weight, scales and zeros that an op takes."""
        data, scales, zeros, shape, _, _ = self
        if data.dtype is not torch.uint8 or scales is None:
            return data, scales, None
        packed = Packed(data, op, name, "u4_tiles", "u4", tuple(shape))
        return packed, scales.mT, None if zeros is None else zeros.mT


def weight_schema(prefix: str = "") -> str:
    kinds = "Tensor", "Tensor?", "Tensor?", "int[]", "int", "int"
    return ", ".join(f"{x} {prefix}{y}" for x, y in zip(kinds, Weight._fields, strict=True))


def is_watched() -> bool:
    """By a tracer, a mode or a transform."""
    mode = torch_framework().mode
    return bool(mode and mode() & WATCHED or torch._C._are_functorch_transforms_active())


def define(schema: str, kernel: Callable[..., Any], empty: Callable[..., Any]) -> Any:
    """A function that tracers and autograd see as one op, without a gradient. Where nothing
    watches, it goes around the dispatcher. The op's `default` is its attribute `op`."""
    name = library.define(schema, tags=(torch.Tag.needs_fixed_stride_order,))
    for key in "CPU", "CUDA":
        library.impl(name, kernel, key)
    torch.library.register_fake(f"aicf::{name}", empty, lib=library)

    def remember(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.types = [(x.shape, x.dtype) if isinstance(x, Tensor) else None for x in inputs]

    def backward(ctx: Any, grad: Tensor) -> Any:
        failure = no_gradient(grad, f"aicf's {name}")
        wanted = zip(ctx.types, ctx.needs_input_grad, strict=False)
        grads = [failure.to(x[1]).expand(x[0]) if x and needs else None for x, needs in wanted]
        return tuple(grads)

    torch.library.register_autograd(f"aicf::{name}", backward, setup_context=remember, lib=library)
    op = getattr(torch.ops.aicf, name).default

    def call(x: Tensor, *others: Any) -> Any:
        if is_dynamo_compiling() or is_watched() or type(x) is not Tensor or x.is_meta:
            return op(x, *others)
        if torch.is_grad_enabled() and any(getattr(t, "requires_grad", 0) for t in (x, *others)):
            return op(x, *others)
        return kernel(x, *others)

    vars(call)["op"] = op
    return call


def takes_fp8(a: Tensor, weight: Weight) -> bool:
    """Whether the activations are quantised too, for the fp8 tensor cores."""
    return (
        weight.group_rows == weight.group == FP8_BLOCK
        and a.is_cuda
        and a.shape[0] > FEW_ROWS
        and a.shape[1] % 16 == a.data_ptr() % 16 == 0
        and a.dtype.itemsize == 2
        and capability_of(a.get_device()) == (9, 0)
        and not offer().is_batch_invariant
        and ("aicf.quantize", "cuda") in offer().ops
    )


def product(op: str, a: Tensor, weight: Weight, bias: Tensor | None, **named: Any) -> Any:
    data, scales, zeros = weight.operands(op)
    if bias is not None and bias.dtype is not a.dtype:
        bias = bias.to(a.dtype)
    if takes_fp8(a, weight):
        named["out_dtype"] = a.dtype
        a, a_scales = run("aicf.quantize", a, group=FP8_BLOCK)
        named["a_scales"] = a_scales.T
    named["group"], named["group_rows"] = weight.group, weight.group_rows
    return run(op, a, data, scales=scales, zeros=zeros, bias=bias, **named)


def linear_kernel(x: Tensor, bias: Tensor | None, *parts: Any) -> Any:
    weight = Weight(*parts)
    if x.ndim == 2:
        return product("gemm_quantized", x.contiguous(), weight, bias)
    *leading, k = x.shape
    out = product("gemm_quantized", x.contiguous().view(-1, k), weight, bias)
    return out.view(*leading, weight.shape[0])


def grouped_kernel(x: Tensor, ends: Tensor, bias: Tensor | None, *weight: Any) -> Any:
    return product("gemm_grouped", x.contiguous(), Weight(*weight), bias, ends=ends)


linear = define(
    f"quantized_linear(Tensor x, Tensor? bias, {weight_schema()}) -> Tensor",
    linear_kernel,
    lambda x, _bias, *weight: x.new_empty((*x.shape[:-1], Weight(*weight).shape[0])),
)
grouped = define(
    f"grouped_linear(Tensor x, Tensor ends, Tensor? bias, {weight_schema()}) -> Tensor",
    grouped_kernel,
    lambda x, _ends, _bias, *weight: x.new_empty((x.shape[0], Weight(*weight).shape[1])),
)
