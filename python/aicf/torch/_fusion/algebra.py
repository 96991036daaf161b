"""Proves that a term is a given formula, however it is spelt.

Both are multiplied out into a sum of products, and the sums are compared. Like terms are never
collected and nothing cancels, so `x + 1000 - 1000` and `x * x / x` are not `x`. What passes differs
from the formula only in the order of its roundings, none of which is coarser than the result's.
"""

import functools
import inspect
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from aicf.torch._fusion.terms import Graph, Term, apply, terms_in

Formula = Callable[..., Term]
Factor = tuple[str, float]  # a base and its exponent
Sum = list[tuple[float, tuple[Factor, ...]]]

MOST_STEPS = 14  # from a formula's result to its x
MOST_PRODUCTS = 32
FUNCTIONS = {"exp", "tanh", "erf", "mean", "half", "cat"}
DEFINITIONS: dict[str, Formula] = {
    "cast": lambda x: x,
    "neg": lambda x: x * -1,
    "sub": lambda x, y: apply("add", x, apply("mul", y, -1)),
    "div": lambda x, y: apply("mul", x, apply("pow", y, -1)),
    "square": lambda x: x * x,
    "sqrt": lambda x: x**0.5,
    "rsqrt": lambda x: x**-0.5,
    "reciprocal": lambda x: x**-1,
    "sigmoid": lambda x: (1 + apply("exp", x * -1)) ** -1,
    "var": lambda x: apply("mean", (x - apply("mean", x)) ** 2),
}
ALGEBRAIC = {"add", "mul", "pow", *FUNCTIONS, *DEFINITIONS}


class NoForm(Exception):
    pass


class Expansion:
    """Multiplies terms out, down to those that have names. The number `eps` has one too."""

    def __init__(self, names: Mapping[Term, str], digits: int, eps: float | None = None) -> None:
        self.sums: dict[Term, Sum] = {term: atom(name) for term, name in names.items()}
        self.digits, self.eps = digits, eps

    def text(self, value: Term | float) -> str:
        products = (f"{number:.{self.digits}g}{factors}" for number, factors in self.sum(value))
        return "+".join(sorted(products))

    def sum(self, value: Term | float) -> Sum:
        if not isinstance(value, Term):
            return [(value, ())]
        if value not in self.sums:
            self.sums[value] = self.expand(value.op, value.arguments)
        return self.sums[value]

    def expand(self, op: str, arguments: tuple[Any, ...]) -> Sum:
        if op in DEFINITIONS:
            return self.sum(DEFINITIONS[op](*arguments))
        if op in FUNCTIONS:
            return atom(f"{op}({','.join(map(self.text, arguments))})")
        x, y = arguments
        if op == "add":
            return [p for z in (x, y) for p in (atom("eps") if z == self.eps else self.sum(z))]
        if op == "mul":
            return product(self.sum(x), self.sum(y))
        if isinstance(y, Term) or x == 0:
            raise NoForm
        if y in (1, 2, 3):
            return functools.reduce(product, [self.sum(x)] * int(y))
        if not isinstance(x, Term):
            return [(x**y, ())]
        match self.sum(x):
            case [(1, ((base, 0.5),))] if y == -1:
                return atom(base, -0.5)
        return atom(self.text(x), float(y))


def atom(base: str, exponent: float = 1) -> Sum:
    return [(1, ((base, exponent),))]


def product(left: Sum, right: Sum) -> Sum:
    if len(left) * len(right) > MOST_PRODUCTS:
        raise NoForm
    return [(a * b, tuple(sorted(x + y))) for a, x in left for b, y in right]


@functools.cache
def form_of(formula: Formula, digits: int) -> tuple[str, tuple[str, ...]]:
    """Its text and its variables."""
    variables = {name: Term("input") for name in inspect.signature(formula).parameters}
    names = {term: name for name, term in variables.items()}
    return Expansion(names, digits).text(formula(**variables)), tuple(variables)


def match(
    graph: Graph, root: Term, formulas: Mapping[Formula, str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The labels of the formulas that root is, each with the values of its variables.

    A formula's variables are x, up to two more tensors of root's dtype, and perhaps the number eps.
    """
    digits = 14 if root.dtype == torch.float64 else 7
    forms = [(*form_of(formula, digits), label) for formula, label in formulas.items()]
    near = within_reach(root)
    for x in near:
        if x is root or x.dtype != root.dtype:
            continue
        inner = between(root, x, near)
        arguments = [argument for term in inner for argument in term.arguments]
        others = {
            t: unwidened(t, root) for t in terms_in(arguments) if t not in inner and t is not x
        }
        if (
            root not in inner
            or len(others) > 2
            or any(term.dtype != root.dtype for term in others.values())
            or not all(is_as_precise(term, root) for term in inner)
            or not graph.is_private(inner - {root}, root)
        ):
            continue
        added = (a for term in inner if term.op == "add" for a in term.arguments)
        numbers = {a for a in added if not isinstance(a, Term) and 0 <= a < math.inf}
        for text, variables, label in forms:
            tensors = [name for name in variables if name not in ("x", "eps")]
            if len(tensors) != len(others):
                continue
            epsilons: list[Any] = sorted(numbers) if "eps" in variables else [None]
            for order, eps in itertools.product(itertools.permutations(others), epsilons):
                names = {x: "x", **dict(zip(order, tensors, strict=True))}
                try:
                    if Expansion(names, digits, eps).text(root) != text:
                        continue
                except NoForm:
                    continue
                values = {name: others.get(term, term) for term, name in names.items()}
                yield label, values if eps is None else {**values, "eps": float(eps)}


def within_reach(root: Term) -> dict[Term, None]:
    """The terms that a few steps of algebra lead to, nearest first."""
    near, latest = {root: None}, [root]
    for _ in range(MOST_STEPS):
        found = terms_in([term.arguments for term in latest if term.op in ALGEBRAIC])
        latest = [term for term in dict.fromkeys(found) if term not in near]
        near.update(dict.fromkeys(latest))
    return near


def between(root: Term, x: Term, near: Mapping[Term, None]) -> set[Term]:
    """The algebraic steps on the ways from x to root."""
    leads_to_x = {x: True}

    def visit(term: Term) -> bool:
        if term not in leads_to_x:
            follow = term in near and term.op in ALGEBRAIC
            leads_to_x[term] = follow and sum(map(visit, terms_in(term.arguments))) > 0
        return leads_to_x[term]

    visit(root)
    return {term for term, leads in leads_to_x.items() if leads and term is not x}


def is_as_precise(term: Term, other: Term) -> bool:
    return bool(torch.promote_types(term.dtype, other.dtype) == term.dtype)


def unwidened(term: Term, root: Term) -> Term:
    is_widened = term.op == "cast" and term.dtype != root.dtype and is_as_precise(term, root)
    return term.arguments[0] if is_widened else term
