"""Registers an op of aicf's with torch.library, as `torch.ops.aicf.NAME`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._library.autograd import make_autograd_impl
from torch.autograd import forward_ad
from torch.library import CustomOpDef
from torch.utils._pytree import tree_leaves, tree_map

from aicf._arrays import LONG_NAMES
from aicf._description import describe
from aicf._schema import OPTIONS, parameter_name
from aicf.torch import _packed
from aicf.torch._references import BUILT_IN
from aicf.torch._shapes import Answers, output_types

library = torch.library.Library("aicf", "FRAGMENT")
# The names of the built-in and bundled ones, by their op and schema.
own_operators: dict[tuple[str, str], str] = {}


def register(
    op: str, name: str, schema: str, function: Callable[..., Any], answers: Answers | None = None
) -> CustomOpDef:
    """`function` runs the op. `answers` gathers what the traced shapes rest on."""
    parameters = torch._C.parse_schema(name + schema).arguments
    names = [each.name for each in parameters]
    written = [i for i, each in enumerate(parameters) if each.alias_info is not None]

    def fake(*inputs: Any, **named: Any) -> Any:
        described = describe(op)
        arguments = dict(zip(names, inputs, strict=False)) | named
        given = _packed.joined(arguments)
        tensors, attributes = (
            {
                x.name: value
                for x in side
                if (value := given.get(parameter_name(x.name))) is not None
            }
            for side in (described.inputs, described.attributes)
        )
        placed = [x.name for x in described.inputs if x.name in tensors and "host" not in x.words]
        if not placed:
            raise TypeError(f"{op}: no tensor says where it runs")
        types = output_types(described, tensors, attributes, {} if answers is None else answers)
        home = arguments[parameter_name(placed[0])]
        outputs = tuple(
            home.new_empty(shape, dtype=getattr(torch, LONG_NAMES[dtype])) for dtype, shape in types
        )
        return outputs[0] if len(outputs) == 1 else outputs or None

    defined = torch.library.custom_op(
        f"aicf::{name}", function, mutates_args=[names[i] for i in written], schema=schema
    )
    defined.register_fake(fake)
    reverse_mode = make_autograd_impl(getattr(torch.ops.aicf, name).default, defined)

    def differentiate(keys: Any, /, *inputs: Any, **named: Any) -> Any:
        """`custom_op` drops tangents without a word, and refuses `torch.func.grad`. So under those,
        PyTorch's own ops compute the result, and its derivatives follow."""
        transformed = forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()
        if defined._backward_fn is not None:
            if not transformed:
                return reverse_mode(keys, *inputs, **named)
            attributes = {key: value for key, value in named.items() if key not in OPTIONS}
            return tree_map(Tensor.contiguous, BUILT_IN[name](*inputs, **attributes))
        tensors = [x for x in inputs if isinstance(x, Tensor)]
        sources = [x for x in tensors if x.requires_grad and torch.is_grad_enabled()]
        if transformed and (sources or any(map(has_tangent, tensors))):
            raise RuntimeError(f"{op} has no gradient")
        if not sources:
            return reverse_mode(keys, *inputs, **named)
        with torch.no_grad():
            outputs = reverse_mode(keys, *inputs, **named)
        for result in tree_leaves([outputs, [inputs[i] for i in written if i < len(inputs)]]):
            if result is not None and result.is_floating_point():
                NoGradient.apply(result, op, *(x for x in sources if x is not result))
        return outputs

    for key in "AutogradCPU", "AutogradCUDA":
        library.impl(name, differentiate, key, with_keyset=True)
    return defined


def operator(op: str, schema: str) -> Callable[[Callable[..., Any]], CustomOpDef]:
    """Registers a function under its own name."""

    def decorate(function: Callable[..., Any]) -> CustomOpDef:
        defined = register(op, function.__name__, schema, function)
        defined.__doc__ = function.__doc__
        own_operators[op, schema] = function.__name__
        return defined

    return decorate


def has_tangent(x: Tensor) -> bool:
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(x).tangent is not None


@torch.library.custom_op("aicf::no_gradient", mutates_args=())
def no_gradient(grad: Tensor, op: str) -> Tensor:
    """An op, so that it fails when a backward pass runs, and not when one is traced."""
    raise RuntimeError(f"{op} has no gradient; detach its inputs, or call it under torch.no_grad()")


no_gradient.register_fake(lambda grad, _op: grad.new_empty(()))


class NoGradient(torch.autograd.Function):  # type: ignore[misc]
    """Ties a tensor that an op wrote to that op's inputs, so that no gradient is silently lost."""

    @staticmethod
    def forward(ctx: Any, written: Tensor, op: str, *sources: Tensor) -> Tensor:
        ctx.mark_dirty(written)
        ctx.op, ctx.types = op, [(x.shape, x.dtype, x.device) for x in (written, *sources)]
        return written

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        failure = no_gradient(grad, ctx.op)
        first, *others = (failure.to(where, kind).expand(shape) for shape, kind, where in ctx.types)
        return first, None, *others
