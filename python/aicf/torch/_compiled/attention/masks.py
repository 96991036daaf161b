"""Reads a mask from the steps that make it, and so needs none of its values.

A mask is often `key <= query & key > query - window & padding`. The comparisons become the op's
`causal` and `window`, and only the other conditions are still computed.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from aicf.torch._compiled.nodes import same, shape, step, value

QUERY, KEY = -2, -1
# left OP right holds if sign * (left - right) + gap <= 0.
COMPARISONS = {"le": (1, 0), "lt": (1, 1), "ge": (-1, 0), "gt": (-1, 1)}


@dataclass
class Mask:
    conditions: list[fx.Node] = field(default_factory=list)  # true where a key is seen
    bias: fx.Node | None = None
    causal: bool = False
    window: int = 0


@dataclass
class Linear:
    """Integers that are a constant plus multiples of their own indices."""

    constant: Any
    slopes: dict[int, int] = field(default_factory=dict)  # by the axis, counted from the end

    def plus(self, other: "Linear", sign: int) -> "Linear":
        axes = self.slopes.keys() | other.slopes.keys()
        slopes = {a: self.slopes.get(a, 0) + sign * other.slopes.get(a, 0) for a in axes}
        constant = self.constant + sign * other.constant
        return Linear(constant, {axis: slope for axis, slope in slopes.items() if slope})


def mask_of(bias: fx.Node, queries: Any, keys: Any, has_sinks: bool, false: float) -> Mask:
    """`false` is the bias that stands for a hidden key of a bool mask, before any rounding."""
    # The mask may have a symbol of its own for a length. This guard holds in every valid call.
    queries, keys = (
        own if not same(own, 1) and own == length else length
        for own, length in zip(shape(bias)[-2:], (queries, keys), strict=True)
    )
    bias = unpadded(bias)
    match step(bias):
        case "where", condition, then, otherwise if number_in(then) == 0:
            seen, hidden = condition, number_in(otherwise)
        case "where", condition, then, otherwise if number_in(otherwise) == 0:
            is_negated = step(condition)[:1] in (("logical_not",), ("bitwise_not",))
            seen, hidden = condition.args[0] if is_negated else None, number_in(then)
        case _:
            seen = hidden = None
    if seen is None or hidden is None or value(seen).dtype != torch.bool:
        return Mask(bias=bias)
    mask = banded(conditions_of(seen), queries, keys)
    # Adding the lowest number hides a key, unless a row holds nothing else to give weight to.
    sees_own_key = not mask.conditions and bool(statically_known_true(queries <= keys))
    is_lowest = hidden <= torch.finfo(value(bias).dtype).min and (has_sinks or sees_own_key)
    return mask if hidden <= false or is_lowest else Mask(bias=bias)


def unpadded(node: Any) -> Any:
    """Without the steps that broadcast it and align its rows for PyTorch's kernels."""
    match step(node):
        case "expand" | "alias" | "clone", x, *_:
            return unpadded(x)
        case "slice", padded, axis, 0, _ if axis % len(shape(node)) == len(shape(node)) - 1:
            match step(padded):
                case "constant_pad_nd", x, [0, _], *_ if same(shape(x), shape(node)):
                    return unpadded(x)
    return node


def number_in(node: Any) -> Any:
    """Of a tensor that holds the same everywhere."""
    match step(node):
        case ("full", _, int() | float() as x) | ("scalar_tensor", int() | float() as x):
            return x
    return None


def conditions_of(node: fx.Node) -> list[fx.Node]:
    """Those that all have to hold. Each broadcasts to the mask."""
    if value(node).dtype == torch.bool and number_in(node):
        return []
    match step(node):
        case "bitwise_and" | "logical_and", fx.Node() as one, fx.Node() as other:
            if value(one).dtype == value(other).dtype == torch.bool:
                return conditions_of(one) + conditions_of(other)
        case ("expand" | "alias" | "clone", x, *_) | ("unsqueeze", x, 0):
            return conditions_of(x)
        case "where", condition, then, otherwise if number_in(otherwise) == 0:
            return conditions_of(condition) + conditions_of(then)
    return [node]


def banded(conditions: list[fx.Node], queries: Any, keys: Any) -> Mask:
    mask, windows = Mask(), []
    for condition in dict.fromkeys(conditions):
        excess = excess_of(condition)  # which is at most 0 where the condition holds
        if excess is None or excess.slopes.keys() - {QUERY, KEY}:
            mask.conditions.append(condition)
            continue
        by_query, by_key = (excess.slopes.get(axis, 0) for axis in (QUERY, KEY))
        most = excess.constant + max(by_query, 0) * (queries - 1) + max(by_key, 0) * (keys - 1)
        if statically_known_true(most <= 0):
            continue
        if (by_query, by_key) == (-1, 1) and same(excess.constant, queries - keys):
            mask.causal = True
        elif (by_query, by_key) == (1, -1):
            windows.append((condition, constant_in(keys - queries + 1 - excess.constant)))
        else:
            mask.conditions.append(condition)
    for condition, window in windows:
        if mask.causal and window is not None and window > 0:
            mask.window = min(window, mask.window or window)
        else:
            mask.conditions.append(condition)
    return mask


def constant_in(length: Any) -> int | None:
    if isinstance(length, int):
        return length
    return int(length.node.expr) if length.node.expr.is_number else None


def excess_of(condition: fx.Node) -> Linear | None:
    match step(condition):
        case name, left, right if name in COMPARISONS:
            (sign, gap), one, other = COMPARISONS[name], linear(left), linear(right)
            return one and other and Linear(gap).plus(one, sign).plus(other, -sign)
    return None


def linear(node: Any) -> Linear | None:
    if isinstance(value(node), int | torch.SymInt):
        return Linear(value(node))
    if getattr(value(node), "dtype", None) not in (torch.int32, torch.int64):
        return None
    match step(node):
        case "iota", length:
            start, slope = value(node.kwargs["start"]), node.kwargs["step"]
            if isinstance(slope, int):
                return Linear(start, {} if same(value(length), 1) else {-1: slope})
        case "add" | "sub" as name, left, right:
            one, other = linear(left), linear(right)
            return one and other and one.plus(other, 1 if name == "add" else -1)
        case "expand" | "alias" | "clone", x, *_:
            return linear(x)
        case "slice", x, *_ if same(shape(x), shape(node)):
            return linear(x)
        case "unsqueeze" | "reshape", x, _ if inner := linear(x):
            old, new = long_axes(x), long_axes(node)
            if same(tuple(old.values()), tuple(new.values())):
                moved = dict(zip(old, new, strict=True))
                return Linear(inner.constant, {moved[a]: n for a, n in inner.slopes.items()})
    return None


def long_axes(node: fx.Node) -> dict[int, Any]:
    lengths = shape(node)
    return {i - len(lengths): n for i, n in enumerate(lengths) if not same(n, 1)}
