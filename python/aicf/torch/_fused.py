"""The shortcuts that a rewritten forward tries. Each gives None to have the model's own code run.

They serve inference only, and never skip a module that has a hook.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

import aicf
from aicf.torch._calls import call, is_unobserved, need_grad, suit
from aicf.torch._forking import is_worth_forking, side_by_side
from aicf.torch._layers import Activation, Linear, still_hold

FUNCTIONS: tuple[tuple[object, str], ...] = (
    (functional.relu, "relu"),
    (torch.relu, "relu"),
    (functional.gelu, "gelu"),
    (functional.silu, "silu"),
)
# The functions that were recognised as rotary embeddings.
rotations: weakref.WeakSet[Callable[..., Any]] = weakref.WeakSet()


def layer_of(module: Any) -> object:
    return getattr(type(module), "_aicf_layer", None)


def activation_name(activation: Any) -> str | None:
    layer = layer_of(activation)
    if isinstance(layer, Activation):
        is_same = is_unobserved(activation) and still_hold(layer.settings, activation)
        return layer.name if is_same else None
    for function, name in FUNCTIONS:
        if activation is function:
            return name
    return None


def is_idle(dropout: Any) -> bool:
    if type(dropout) is nn.Dropout:
        return (not dropout.training or dropout.p == 0) and is_unobserved(dropout)
    return type(dropout) is nn.Identity and is_unobserved(dropout)


def can_skip(linear: Any, x: Any) -> bool:
    """Whether a linear layer's work may be done without calling it."""
    return (
        isinstance(layer_of(linear), Linear)
        and is_unobserved(linear)
        and isinstance(x, Tensor)
        and not need_grad(x, linear.weight, linear.bias)
    )


def product(linear: Any, x: Any, activation: str = "none", addend: Any = None) -> Tensor | None:
    result: Tensor | None = type(linear)._aicf_layer(linear, x, activation, addend)
    return result


def activate(activation: Any, linear: Any, x: Any) -> Tensor | None:
    """activation(linear(x))"""
    name = activation_name(activation)
    return None if name is None or not can_skip(linear, x) else product(linear, x, name)


def gate(activation: Any, linear: Any, up: Any, x: Any) -> Tensor | None:
    """activation(linear(x)) * up(x)"""
    name = activation_name(activation)
    if name is None or not can_skip(linear, x) or not can_skip(up, x):
        return None
    gated, other = side_by_side(x, [lambda: product(linear, x, name), lambda: product(up, x)])
    return None if gated is None or other is None else call("mul", gated, other)


def project(x: Any, *linears: Any) -> list[Tensor | None] | None:
    """[linear(x) for linear in linears]"""
    if not is_worth_forking(x) or not all(can_skip(linear, x) for linear in linears):
        return None
    results = side_by_side(x, [functools.partial(product, linear, x) for linear in linears])
    return None if any(result is None for result in results) else results


def add(linear: Any, x: Any, addend: Any, *dropouts: Any) -> Tensor | None:
    """dropout(linear(x)) + addend"""
    if not isinstance(addend, Tensor) or need_grad(addend) or not can_skip(linear, x):
        return None
    return product(linear, x, addend=addend) if all(is_idle(d) for d in dropouts) else None


def can_add(module: Any, addend: Any, in_tuple: bool) -> bool:
    """Whether `module._aicf_adding(addend, ...)` may stand in for `module(...) + addend`."""
    return (
        getattr(type(module), "_aicf_adds_in_tuple", None) is in_tuple
        and not torch.is_grad_enabled()
        and is_unobserved(module)
        and suit(addend)
        and addend.is_contiguous()
    )


def rotate(function: Any, q: Any, k: Any, cos: Any, sin: Any) -> tuple[Tensor, Tensor] | None:
    """function(q, k, cos, sin). torch.compile makes one kernel of that by itself."""
    if torch.compiler.is_compiling() or function not in rotations:
        return None
    if any(x is None for x in (k, cos, sin)) or not suit(q, k, cos, sin):
        return None
    if need_grad(q, k, cos, sin):
        return None
    rotated = torch.empty_like(q), torch.empty_like(k)
    try:
        aicf.run("aicf.rope", q, k, cos, sin, out=rotated)
    except (ValueError, NotImplementedError):  # other shapes, or the plugin is disabled
        return None
    return rotated


def sequential(self: nn.Sequential, input: Any) -> Any:
    """nn.Sequential's forward."""
    steps = list(self)
    was_fused = False
    for step, following in zip(steps, [*steps[1:], None], strict=False):
        if was_fused:
            was_fused = False
            continue
        fused = activate(following, step, input)
        was_fused = fused is not None
        input = fused if was_fused else step(input)
    return input
