"""Reads Inductor's graph of ATen ops as terms."""

import operator
from typing import Any

import torch
from torch import fx

from aicf.torch._fusion.terms import FLOATS, Graph, Term

aten = torch.ops.aten
ELEMENTWISE = {
    **{
        getattr(aten, name).default: name
        for name in (
            *("neg", "sqrt", "rsqrt", "reciprocal", "exp", "tanh", "erf", "sigmoid"),
            *("relu", "silu"),
        )
    },
    **{getattr(aten, name).Tensor: name for name in ("add", "sub", "mul", "div")},
    **{getattr(aten, name).Scalar: name for name in ("add", "sub", "mul", "div")},
    aten.pow.Tensor_Scalar: "pow",
}
VIEWS = (aten.view.default, aten.reshape.default, aten._unsafe_view.default)


def length_of(length: Any) -> Any:
    """One that can be compared without adding a guard."""
    if isinstance(length, int):
        return length
    expression = length.node.expr
    return int(expression) if expression.is_number else expression


def graph_of(graph: fx.Graph) -> Graph:
    terms: dict[fx.Node, Term] = {}
    for node in graph.nodes:
        value = node.meta.get("val")
        term = terms[node] = Term(
            "other", tuple(terms[x] for x in node.all_input_nodes), origin=node
        )
        if (
            isinstance(value, torch.Tensor)
            and value.layout == torch.strided
            and not value.is_nested
        ):
            term.dtype, term.rank = value.dtype, value.ndim
            term.shape = tuple(map(length_of, value.shape))
            if node.op == "call_function" and value.dtype in FLOATS and value.ndim:
                inputs, named = fx.map_arg((node.args, node.kwargs), terms.__getitem__)
                term.op, term.arguments = meaning(node.target, inputs, named, term) or (
                    "other",
                    term.arguments,
                )
    return Graph(term for node, term in terms.items() if not node.users)


def meaning(
    target: Any, inputs: Any, named: Any, result: Term
) -> tuple[str, tuple[Any, ...]] | None:
    x: Any = inputs[0] if inputs else None
    if target is operator.getitem and x.origin.target is aten.var_mean.correction:
        statistics, (rows,) = x.origin, x.arguments
        is_biased = dict(statistics.kwargs) == {"correction": 0, "keepdim": True}
        if is_biased and is_float(rows) and is_last(statistics.args[1:], rows):
            return ("var", "mean")[inputs[1]], (rows,)
    if target is aten.cat.default and len(x) == 2 and all(map(is_float, x)):
        return ("cat", tuple(x)) if is_last([inputs[1:]], result) else None
    if named or not is_float(x):
        return None
    if target in ELEMENTWISE and all(type(y) in (int, float) or is_float(y) for y in inputs):
        return ELEMENTWISE[target], tuple(inputs)
    if target is torch.ops.prims.convert_element_type.default:
        return "cast", (x,)
    if target is aten.mean.dim and is_last(inputs[1:2], x) and inputs[2:] == (True,):
        return "mean", (x,)
    if target is aten.unsqueeze.default:
        return "unsqueeze", tuple(inputs)
    if target is aten.slice.Tensor and len(inputs) == 4 and is_last([inputs[1:2]], x):
        length, (start, end) = x.shape[-1], inputs[2:]
        if all(isinstance(n, int) for n in (start, end, length)) and length % 2 == 0:
            halves = {(0, length // 2): 0, (length // 2, length): 1}
            which = halves.get((start, min(end, length)))
            return None if which is None else ("half", (x, which))
    if target in VIEWS:
        return "view", (x,)
    if target is aten.mm.default:
        return "matmul", (*inputs, None)
    if target is aten.addmm.default:
        if x.shape == (result.shape or ())[1:]:
            return "matmul", (*inputs[1:], x)
        product = Term("matmul", (*inputs[1:], None), result.dtype, 2, result.shape, result.origin)
        return "add", (product, x)
    return None


def is_float(value: Any) -> bool:
    """Whether it is a tensor with an axis. One without would promote as a number does."""
    return isinstance(value, Term) and value.dtype in FLOATS and bool(value.rank)


def is_last(arguments: Any, x: Any) -> bool:
    """Whether they are one list of axes, which holds just the last."""
    return [list(axes or ()) for axes in arguments] in ([[-1]], [[x.rank - 1]])
