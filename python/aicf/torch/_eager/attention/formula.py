"""Recognises attention that is spelt out, as in the "eager" functions of Transformers.

    f(module, q, k, v, mask, ...) -> (output as [batch, tokens, heads, size], weights)

The function is followed and guarded like any other. Only this form has soft caps and sinks.
"""

import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from aicf.torch import _kernels
from aicf.torch._eager import tensors
from aicf.torch._eager.attention import serving
from aicf.torch._eager.attention.masks import EVERYTHING, visible_through
from aicf.torch._eager.attention.weights import Deferred
from aicf.torch._eager.capture import Capture, is_constant
from aicf.torch._eager.guards import Guards, Obstacle, Stop
from aicf.torch._eager.programs import (
    NEEDS_GRAD,
    REFUSALS,
    Declined,
    Program,
    program_of,
    refusal,
    require_no_observer,
    require_stock_kernels,
)
from aicf.torch._eager.tensors import Call, Tensors, exactly
from aicf.torch._fusion.terms import Term, terms_in

ALL = slice(None)
UNKNOWN = "its attention is not a formula that aicf knows"


class Steps(Tensors):
    """With the further steps that attention takes."""

    def like_first(self, op: str, call: Call, *arguments: Any) -> Term:
        return self.make(op, arguments, call, dtype=next(terms_in(arguments)).dtype)

    def op_matmul(self, call: Call, input: Term, other: Term) -> Term:
        return self.like_first("product", call, input, other)

    def op_softmax(self, call: Call, input: Term, dim: int, dtype: Any = None) -> Term:
        return self.make("softmax", (input, dim), call, dtype=dtype or input.dtype)

    def op_getitem(self, call: Call, input: Term, index: Any) -> Term:
        return self.like_first("index", call, input, index)

    def op_expand(self, call: Call, input: Term, *lengths: Any) -> Term:
        return self.like_first("expand", call, input, *lengths)

    def op_max(self, call: Call, input: Term, dim: int, keepdim: bool) -> Term:
        return self.like_first("max", call, input, dim, keepdim)

    def op_cat(self, call: Call, tensors: tuple[Term, ...], dim: int) -> Term:
        return self.like_first("cat", call, *tensors, dim)


class Follower(Capture):
    def __init__(self, guards: Guards) -> None:
        super().__init__(guards)
        self.tensors = Steps(self.autocast, is_survey=False)

    def tensor_attribute(self, tensor: tensors.Tensor, name: str) -> Any:
        if name == "values" and tensor.term.op == "max":
            return tensors.Tensor(Term("maximum", tensor.term.arguments, tensor.term.dtype))
        return super().tensor_attribute(tensor, name)


@dataclass(frozen=True)
class Formula:
    """What is left of it once the tensors are known."""

    repeats: int  # of each KV head
    scale: float
    softcap: float

    def compute(self, call: Any, q: Tensor, k: Tensor, v: Tensor, mask: Any, sinks: Any) -> Any:
        if declined := serving.obstacle(q, k, v, mask, is_formula=True):
            return declined
        if not (q.ndim == k.ndim == 4 and q.shape[1] == k.shape[1] * self.repeats):
            return serving.UNUSUAL
        read = [x for x in (q, k, mask, sinks) if x is not None]
        try:
            if torch._C._is_any_autocast_enabled():
                q, k, v = serving.narrowed(q, k, v)
            visible = EVERYTHING
            if mask is not None:
                visible = visible_through(mask, q, k.shape[2], call[1][0], sinks is not None)
            out = _kernels.empty_heads(q, v.shape[3], tokens_first=True)
            serving.launch(q, k, v, visible, sinks, self.scale, self.softcap, out=out)
        except REFUSALS as error:
            return refusal(error, None, {})
        return out.transpose(1, 2), Deferred.of(call, read, (*q.shape[:3], k.shape[2]), out)


def program_for(
    function: Any, inputs: tuple[Any, ...], named: dict[str, Any]
) -> tuple[Program, bool]:
    guards = Guards(function=function, inputs=inputs, named=named)
    try:
        require_no_observer(guards)
        guards.miss_if(guards.calling(torch._C._is_torch_function_mode_enabled))
        capture = Follower(guards)
        result = capture.run(*map(capture.load, ("function", "inputs", "named")))
        if capture.needs_grad:
            raise Obstacle(NEEDS_GRAD)
        require_stock_kernels(capture)
        formula, operands = recognised(tensors.plain(result))
        names = ", ".join(x.origin if x else "None" for x in operands)
        step = guards.calling(formula.compute, f"(function, inputs, named), {names}")
    except Stop as stop:
        step = guards.constant(Declined(str(stop)))
    return program_of(guards, [f"return {step}"]), True


def recognised(result: Any) -> tuple[Formula, list[Term | None]]:
    """With q, k, v, the mask and the sinks. It works back from the output."""
    match result:
        case Term("contiguous", (Term("transpose", (Term("product", (p, values)), 1, 2)),)), Term():
            v, repeats = unrepeated(values)
        case _:
            raise Stop(UNKNOWN)
    scores, sinks = under_softmax(p)
    mask, softcap = None, 0.0
    match scores:
        case Term("add", (inner, Term("input") as added)):
            scores, mask = uncast(inner), added
    match scores:
        case Term("mul", (Term("tanh", (Term("div", (inner, int() | float() as cap)),)), again)):
            if cap == again and cap > 0:
                scores, softcap = uncast(inner), float(cap)
    match scores:
        case Term(
            "mul",
            (
                Term("product", (Term("input") as q, Term("transpose", (keys, one, other)))),
                int() | float() as scale,
            ),
        ) if is_constant((one, other)) and {one % 4, other % 4} == {2, 3}:
            k, k_repeats = unrepeated(keys)
            if k_repeats == repeats:
                return Formula(repeats, float(scale), softcap), [q, k, v, mask, sinks]
    raise Stop(UNKNOWN)


def uncast(x: Any) -> Any:
    """Scores and weights may be rounded on the way."""
    return uncast(x.arguments[0]) if isinstance(x, Term) and x.op == "cast" else x


def under_softmax(weights: Term) -> tuple[Term, Term | None]:
    """The scores, and the sinks that join them as a last column which is then dropped."""
    match uncast(weights):
        case Term("softmax", (scores, -1)):
            return uncentred(scores), None
        case Term("index", (Term("softmax", (both, -1)), index)) if index == (..., slice(-1)):
            match uncentred(both):
                case Term("cat", (scores, Term("expand", (column, _, -1, _, -1)), -1)):
                    match column:
                        case Term("reshape", (Term("input", rank=1) as sinks, 1, -1, 1, 1)):
                            return uncast(scores), sinks
    raise Stop(UNKNOWN)


def uncentred(scores: Term) -> Any:
    match uncast(scores):
        case Term("sub", (x, Term("maximum", (same, -1, True)))) if x is same:
            return x
    return uncast(scores)


def unrepeated(x: Term) -> tuple[Term, int]:
    """The tensor whose heads x repeats, each in a row, and how often."""
    match x:
        case Term("input"):
            return x, 1
        case Term("reshape", (Term("expand", (Term("index", (source, index)), *wide)), *joined)):
            count = wide[2] if len(wide) == 5 else None
            if source.op == "input" and index == (ALL, ALL, None, ALL, ALL) and type(count) is int:
                b, h, s, d = ((source, axis, 1) for axis in range(4))
                lengths = [length_of(each) for each in (*wide, *joined)]
                if lengths == [b, h, count, s, d, b, (source, 1, count), s, d]:
                    return source, count
    raise Stop(UNKNOWN)


def length_of(length: Any) -> Any:
    """A tensor, an axis and a factor, for a multiple of one of a tensor's lengths."""
    if not isinstance(length, Term):
        return length
    match length.origin:
        case Call(operator.mul, (one, int(factor))) if isinstance(known := length_of(one), tuple):
            return known[0], known[1], known[2] * factor
        case Call(operator.getitem, (shape, int(axis))):
            shape = shape.origin.inputs[0] if shape.origin.function is exactly else shape
            if shape.op == "shape":
                return shape.arguments[0], axis % 4, 1
    return None
