"""The types of an op's outputs for a tracer, whose lengths may be symbolic.

The signature's formulas give them where there are any. Elsewhere a formula is fitted to what the op
infers for many other lengths. A length for which none fits is fixed at its present value, so that
another value compiles anew.
"""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

import torch
from torch import Tensor

from aicf import _native
from aicf._arrays import dtype_name
from aicf._description import OpDescription, TensorType

Type = tuple[str, tuple[Any, ...]]
# From the types of the inputs and the attributes, by name, to the outputs' types or a refusal.
Answers = dict[tuple[tuple[str, Any], ...], list[Type] | None]
# From a value for each group of symbolic lengths.
Formula = Callable[[Sequence[Any]], Any]

# Small, odd, round and large, so that rounding and limits show.
PROBES = (2, 3, 4, 5, 7, 16, 33, 100, 257, 1024, 4099, 65_537, 1 << 20, 1_000_000_007)
MULTIPLES = (2, 3, 5, 64, 4096)
FEWEST_PROBES = 4
# For a length that depends on data, and so has no present value.
STAND_IN = 384


def quotient(a: Any, b: Any) -> Any:
    """Rounded toward zero."""
    return abs(a) // abs(b) * (1 if bool(a < 0) == bool(b < 0) else -1)


OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "==": lambda a, b: int(bool(a == b)),
    "!=": lambda a, b: int(bool(a != b)),
    "<=": lambda a, b: int(bool(a <= b)),
    ">=": lambda a, b: int(bool(a >= b)),
    "<": lambda a, b: int(bool(a < b)),
    ">": lambda a, b: int(bool(a > b)),
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: a // b if a >= 0 and b > 0 else quotient(a, b),
    "%": lambda a, b: a % b if a >= 0 and b > 0 else a - b * quotient(a, b),
    "ceil_div": lambda a, b: (a + b - 1) // b if b > 0 else -(-a // b),
    "min": torch.sym_min,
    "max": torch.sym_max,
    "broadcast": lambda a, b: torch.broadcast_shapes((a,), (b,))[0],
}


def evaluate(formula: Any, tensors: dict[str, Tensor]) -> Any:
    """native/shape_formulas.hpp says what a formula is."""
    if isinstance(formula, int):
        return formula
    sign, first, *others = formula
    if sign == "length":
        return tensors[first].shape[others[0]]
    value = evaluate(first, tensors)
    if sign == "?":
        return evaluate(others[0 if value != 0 else 1], tensors)
    if sign in ("&&", "||"):
        is_decided = bool(value != 0) == (sign == "||")
        return int(bool((value if is_decided else evaluate(others[0], tensors)) != 0))
    return OPERATORS[sign](value, evaluate(others[0], tensors))


def present(length: Any) -> int | None:
    """Its value in the call that is being traced. Asking adds no guard."""
    hint = length.node.hint if isinstance(length, torch.SymInt) else length
    return None if hint is None else int(hint)


def answer(op: str, arguments: dict[str, Any]) -> list[Type] | None:
    try:
        return _native.infer(op, **arguments)
    except (ValueError, RuntimeError):
        return None


def still_hold(op: str, answers: Answers) -> bool:
    return all(answer(op, dict(question)) == types for question, types in list(answers.items()))


class Call:
    def __init__(
        self, op: str, tensors: dict[str, Tensor], attributes: dict[str, Any], answers: Answers
    ) -> None:
        self.op, self.tensors, self.attributes, self.answers = op, tensors, attributes, answers
        self.symbols: dict[Any, Any] = {}
        self.shapes = {name: [*map(self.key_of, x.shape)] for name, x in tensors.items()}
        self.values = {key: present(length) for key, length in self.symbols.items()}

    def key_of(self, length: Any) -> Any:
        """A plain int stands for itself."""
        if isinstance(length, int) or length.node.expr.is_number:
            return int(length)
        self.symbols[length.node.expr] = length
        return length.node.expr

    def arguments(self, values: Mapping[Any, int | None]) -> dict[str, Any]:
        """With these values for the symbols. One that is left out is unknown."""
        types = {
            name: TensorType(
                dtype_name(self.tensors[name].dtype),
                tuple(key if isinstance(key, int) else values.get(key) for key in shape),
            )
            for name, shape in self.shapes.items()
        }
        return types | self.attributes

    def ask(self, values: Mapping[Any, int | None]) -> list[Type] | None:
        arguments = self.arguments(values)
        types = self.answers[tuple(arguments.items())] = answer(self.op, arguments)
        return types

    def from_signature(self) -> dict[int, Type]:
        """By the place of each output that the signature decides."""
        try:
            general = _native.infer(self.op, **self.arguments({}))
            formulas = _native.shape_formulas(self.op, **self.arguments({}))
        except (ValueError, RuntimeError):  # it cannot do without some length
            return {}
        return {
            place: (general[place][0], tuple(evaluate(length, self.tensors) for length in shape))
            for place, shape in enumerate(formulas)
            if shape is not None
        }


class Fit:
    """Formulas for some outputs while some groups of symbols move. A group's members are equal."""

    def __init__(
        self, call: Call, start: dict[Any, int], groups: list[list[Any]], outputs: list[int]
    ) -> None:
        self.call, self.start, self.groups, self.outputs = call, start, groups, outputs
        self.origin = tuple(start[group[0]] for group in groups)
        self.seen: dict[tuple[int, ...], list[Type]] = {}

    def probes_of(self, axis: int) -> list[int]:
        now, length = self.origin[axis], self.call.symbols[self.groups[axis][0]]
        symbolic = torch.fx.experimental.symbolic_shapes
        least = () if symbolic.statically_known_true(length >= 2) else (0, 1)
        return [*least, *PROBES, now + 1, *(now * factor for factor in MULTIPLES)]

    def moved(self, axis: int, value: int) -> tuple[int, ...]:
        return (*self.origin[:axis], value, *self.origin[axis + 1 :])

    def points(self) -> Iterator[tuple[int, ...]]:
        probes = [self.probes_of(axis) for axis in range(len(self.groups))]
        yield self.origin
        for axis, values in enumerate(probes):
            yield from (self.moved(axis, value) for value in values)
        for turn in range(len(PROBES) + len(MULTIPLES)):
            for shift in 0, 1, 5:  # all alike, and then unlike
                yield tuple(x[-(turn + shift * axis) % len(x)] for axis, x in enumerate(probes))

    def formulas(self) -> dict[int, tuple[str, list[Formula]]] | None:
        for point in self.points():
            moves = {key: x for group, x in zip(self.groups, point, strict=True) for key in group}
            if types := self.call.ask({**self.start, **moves}):
                self.seen[point] = types
        if self.origin not in self.seen:
            return None
        lines = [
            {x for x in self.probes_of(axis) if self.moved(axis, x) in self.seen} - {now}
            for axis, now in enumerate(self.origin)
        ]
        if any(len(line) < FEWEST_PROBES for line in lines):
            return None
        found = {}
        for place in self.outputs:
            kinds = {(types[place][0], len(types[place][1])) for types in self.seen.values()}
            if len(kinds) > 1:
                return None
            ((dtype, rank),) = kinds
            shape = [self.formula_of(place, dim, [*map(max, lines)]) for dim in range(rank)]
            if None in shape:
                return None
            found[place] = dtype, [formula for formula in shape if formula is not None]
        return found

    def formula_of(self, place: int, dim: int, farthest: list[int]) -> Formula | None:
        """A sum of multiples of the lengths, rounded down, or a multiple of their product."""
        lengths = {point: types[place][1][dim] for point, types in self.seen.items()}
        now = lengths[self.origin]
        slopes = [
            Fraction(lengths[self.moved(axis, far)] - now, far - self.origin[axis])
            for axis, far in enumerate(farthest)
        ]
        divisor = math.lcm(*(slope.limit_denominator(256).denominator for slope in slopes))
        weights = [round(slope * divisor) for slope in slopes]

        def weighted(values: Sequence[Any]) -> Any:
            return sum(w * value for w, value in zip(weights, values, strict=True) if w)

        def product(values: Sequence[Any]) -> Any:
            return math.prod(value for slope, value in zip(slopes, values, strict=True) if slope)

        offset = max(length * divisor - weighted(point) for point, length in lengths.items())
        factor = now // max(product(self.origin), 1)
        candidates: list[Formula] = [
            lambda values: (weighted(values) + offset) // divisor,
            lambda values: factor * product(values),
        ]
        fitting = (f for f in candidates if all(f(at) == length for at, length in lengths.items()))
        return next(fitting, None)


def by_probing(call: Call, outputs: list[int]) -> dict[int, Type]:
    start = {key: STAND_IN if value is None else value for key, value in call.values.items()}
    moving: list[list[Any]] = []
    found = None

    def try_to_move(group: list[Any]) -> bool:
        nonlocal found
        formulas = Fit(call, start, [*moving, group], outputs).formulas()
        if formulas is not None:
            moving.append(group)
            found = formulas
        return formulas is not None

    # Lengths that cannot move alone may have to be equal.
    stuck = [key for key in start if not try_to_move([key])]
    for value in dict.fromkeys(start[key] for key in stuck):
        group = [key for key in stuck if start[key] == value]
        moves = len(group) > 1 and try_to_move(group)
        for key in group:  # each adds a guard
            bool(call.symbols[key] == (call.symbols[group[0]] if moves else value))
    if found is None:
        fixed = _native.infer(call.op, **call.arguments(start))
        return {place: fixed[place] for place in outputs}
    lengths = [call.symbols[group[0]] for group in moving]
    return {
        place: (dtype, tuple(formula(lengths) for formula in shape))
        for place, (dtype, shape) in found.items()
    }


def output_types(
    op: OpDescription, tensors: dict[str, Tensor], attributes: dict[str, Any], answers: Answers
) -> list[Type]:
    """It refuses what a real call would, and adds to `answers` what the result rests on."""

    def plain(value: Any, is_runtime: bool) -> Any:
        """No output depends on a run-time attribute, so its value gets no guard."""
        if isinstance(value, list | tuple):
            return tuple(plain(item, is_runtime) for item in value)
        if isinstance(value, torch.SymInt):
            return present(value) or 0 if is_runtime else int(value)
        return value

    runtime = {attribute.name for attribute in op.attributes if attribute.runtime}
    attributes = {name: plain(value, name in runtime) for name, value in attributes.items()}
    call = Call(op.name, tensors, attributes, answers)
    now = call.ask(call.values) or _native.infer(op.name, **call.arguments(call.values))
    if not call.symbols:
        return now
    # An op's `infer` may overrule its signature.
    types = {
        place: (dtype, shape)
        for place, (dtype, shape) in call.from_signature().items()
        if None in call.values.values() or (dtype, tuple(map(present, shape))) == now[place]
    }
    if others := [place for place in range(len(now)) if place not in types]:
        types |= by_probing(call, others)
    return [types[place] for place in range(len(now))]
