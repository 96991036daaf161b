"""A whole layer of experts: routing, two products with a gate between them, and a weighted sum.

Nothing waits for the device or adds atomically, so a layer can be captured and repeats its bits.
"""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from aicf._native import run
from aicf.torch._fusion.policy import offer
from aicf.torch._quantized.ops import Weight, define, grouped, weight_schema

WHOLE_LAYER = "aicf.experts"
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "relu": functional.relu,
}


def padded_to(x: Tensor, length: int) -> Any:
    return x if x.shape[-1] == length else functional.pad(x, (0, length - x.shape[-1]))


class Projection(NamedTuple):
    weight: Weight
    bias: Tensor | None = None
    # [experts, parts, k]: for each equal part of the rows, the input's element that a column meets
    order: Tensor | None = None

    def of(self, x: Tensor, ends: Tensor, experts: Tensor) -> Any:
        """`experts` has each row's expert."""
        if self.order is None:
            return grouped(x, ends, self.bias, *self.weight)
        x = padded_to(x, self.order.shape[2])
        orders = self.order[experts.clamp(max=len(ends) - 1)].long().unbind(1)
        wholes = [grouped(x.gather(1, order), ends, self.bias, *self.weight) for order in orders]
        return torch.cat([y.chunk(len(wholes), 1)[i] for i, y in enumerate(wholes)], 1)


def in_steps(
    x: Tensor,
    indices: Tensor,
    weights: Tensor,
    up: Projection,
    gate: Callable[[Tensor], Tensor],
    down: Projection,
) -> Any:
    """For any gate. Indices that name no expert are skipped."""
    count, (tokens, top) = up.weight.shape[0], indices.shape
    is_chosen = (indices >= 0) & (indices < count)
    experts, slots = indices.long().where(is_chosen, count).flatten().sort(stable=True)
    numbers = torch.arange(count, device=x.device)
    ends = torch.searchsorted(experts, numbers, right=True, out_int32=True)
    hidden = gate(up.of(x[slots // top], ends, experts)).to(x.dtype)
    rows = down.of(hidden, ends, experts)[slots.argsort()]  # of which the skipped ones are zero
    shares = weights.where(is_chosen, 0)[..., None]
    return (rows.unflatten(0, (tokens, top)) * shares).sum(1).to(x.dtype)


def in_one_call(
    x: Tensor, indices: Tensor, weights: Tensor, activation: str, up: Weight, down: Weight
) -> Any:
    named: dict[str, Any] = {"group": up.group, "group_rows": up.group_rows}
    for name, weight in ("gate_up", up), ("down", down):
        operands = weight.operands(WHOLE_LAYER, name)
        named[name], named[name + "_scales"], named[name + "_zeros"] = operands
    return run(WHOLE_LAYER, x, indices, weights, activation=activation, **named)


def standard_kernel(
    x: Tensor, indices: Tensor, weights: Tensor, activation: str, *parts: Any
) -> Any:
    up, down = Weight(*parts[: len(parts) // 2]), Weight(*parts[len(parts) // 2 :])
    if x.is_cuda and (WHOLE_LAYER, "cuda") in offer().ops:
        # `in_steps` says what is wrong with arguments that it refuses too.
        with contextlib.suppress(NotImplementedError, ValueError):
            return in_one_call(x.contiguous(), indices, weights, activation, *alike(up, down))

    def gate(both: Tensor) -> Tensor:
        first, second = both.chunk(2, 1)
        return ACTIVATIONS[activation](first) * second

    with torch.no_grad():
        return in_steps(x, indices, weights, Projection(up), gate, Projection(down))


def alike(up: Weight, down: Weight) -> tuple[Weight, Weight]:
    """With the same groups, as one call needs. Whole rows are groups of any larger size too."""
    if up.group >= up.shape[2] and down.group >= down.shape[2]:
        group = max(up.group, down.group)
        up, down = up._replace(group=group), down._replace(group=group)
    if (up.group, up.group_rows) != (down.group, down.group_rows):
        raise NotImplementedError("the two weights differ in their groups")
    return up, down


# Without biases, and with activation(first half) * second half as the gate.
standard = define(
    "standard_experts(Tensor x, Tensor indices, Tensor weights, str activation, "
    f"{weight_schema('up_')}, {weight_schema('down_')}) -> Tensor",
    standard_kernel,
    lambda x, *_: x.new_empty(x.shape),
)
