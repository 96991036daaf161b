"""A model's matrices and experts as the operands of aicf's ops. Nothing is copied."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from aicf.torch._eager import experts
from aicf.torch._eager.capture import PLAIN
from aicf.torch._experts.computing import standard
from aicf.torch._experts.modules import projections_of, standard_activation
from aicf.torch._generate.structure.decoder import Linear
from aicf.torch._quantized.layers import QuantizedExperts
from aicf.torch._quantized.ops import Weight
from aicf.torch._quantized.tiles import ROWS


class Projection(NamedTuple):
    weight: Weight
    bias: Tensor | None
    order: Tensor | None  # of the input's elements, as the weight's columns meet them
    rows: slice | None  # of the product, where the weight itself cannot be cut

    @property
    def is_direct(self) -> bool:
        return self.order is None and self.rows is None

    def operands(self, op: str, name: str, prefix: str) -> dict[str, Any]:
        """By the names that the op has for them, which begin with `prefix` but for the weight's."""
        data, scales, zeros = self.weight.operands(op, name)
        named = {name: data, f"{prefix}scales": scales, f"{prefix}zeros": zeros}
        named[f"{prefix}bias"] = self.bias
        return {key: value for key, value in named.items() if value is not None}

    @property
    def groups(self) -> dict[str, int]:
        weight = self.weight
        return (
            {}
            if weight.scales is None
            else {"group": weight.group, "group_rows": weight.group_rows}
        )


def are_alike(projections: Sequence[Projection]) -> bool:
    """Whether one call can take them all."""
    kinds = {
        (x.weight.data.dtype, getattr(x.weight.scales, "dtype", None), *x.groups.values())
        for x in projections
    }
    return len(kinds) == 1 and all(x.is_direct for x in projections)


def projection_of(linear: Linear, parts: Mapping[str, Any]) -> Projection:
    holder, rows = parts[linear.weight], slice(linear.rows.start, linear.rows.stop)
    bias = None if linear.bias is None else parts[linear.bias]
    if isinstance(holder, Tensor):
        weight, order = Weight(holder, None, None, holder.shape), None
    else:
        weight, order = holder.held(), holder._buffers["order"]
        order = None if order is None else order[0]
    if len(linear.rows) == weight.shape[0]:
        return Projection(weight, bias, order, None)
    if (part := rows_of(weight, rows)) is None:
        return Projection(weight, bias, order, rows)
    return Projection(part, None if bias is None else bias[rows], order, None)


def rows_of(weight: Weight, rows: slice) -> Weight | None:
    """None if they begin or end within a tile or a block."""
    data, scales, zeros, (n, k), _, block = weight
    weight = weight._replace(shape=(rows.stop - rows.start, k))
    if scales is None:
        return weight._replace(data=data[rows])
    is_tiled = data.dtype is torch.uint8
    unit = ROWS if is_tiled else block
    if rows.start % unit or (rows.stop % unit and rows.stop != n):
        return None
    units = slice(rows.start // unit, -(-rows.stop // unit))
    if not is_tiled:
        return weight._replace(data=data[rows], scales=scales[units])
    tiles = data.view(-(-n // ROWS), -1)[units].view(-1)
    zeros = None if zeros is None else zeros[:, rows]
    return weight._replace(data=tiles, scales=scales[:, rows], zeros=zeros)


def experts_obstacle(module: Any) -> str:
    is_quantized = isinstance(module, QuantizedExperts)
    if not is_quantized and module.config._experts_implementation not in experts.IMPLEMENTATIONS:
        return f"its experts are {module.config._experts_implementation}"
    gate = module.apply_gate if is_quantized else type(module)._apply_gate
    if module.has_bias or "_apply_gate" in vars(module) or not standard_activation(module, gate):
        return "its experts have biases, or a gate or an activation that aicf does not know"
    if not is_quantized and any(
        type(getattr(module, x)) not in PLAIN for x in projections_of(module)
    ):
        return "its experts' weights are no plain tensors"
    return ""


def through_experts(module: Any, x: Tensor, indices: Tensor, weights: Tensor) -> Any:
    if isinstance(module, QuantizedExperts):
        return module.forward(x, indices, weights)
    up, down = (experts.projection(module, name).weight for name in projections_of(module))
    activation = standard_activation(module, type(module)._apply_gate)
    return standard(x, indices, weights, activation, *up, *down)
