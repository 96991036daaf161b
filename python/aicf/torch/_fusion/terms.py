"""The graph that patterns are matched on, whether it came from a forward method or from Inductor.

These ops have a meaning. Any other is a step that PyTorch computes and no pattern looks into.

    add sub mul div pow neg sqrt rsqrt reciprocal square exp tanh erf sigmoid cast
    relu silu gelu gelu_tanh
    mean(x), var(x)             over the last axis, which stays; var is the biased one
    half(x, 0 or 1), cat(x, y)  along the last axis
    unsqueeze(x, axis), view(x, ...)
    linear(x, weight, bias), matmul(a, b, bias)
    rms_norm(x, shape, weight, eps), layer_norm(x, shape, weight, bias, eps)
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

FLOATS = (torch.bfloat16, torch.float16, torch.float32, torch.float64)


@dataclass(eq=False, repr=False)
class Term:
    op: str
    arguments: tuple[Any, ...] = ()  # terms and constants, or tuples of them
    dtype: Any = None  # None if it is no tensor
    rank: int | None = None  # None if it is unknown
    shape: tuple[Any, ...] | None = None  # likewise; a length is an int or a symbolic expression
    origin: Any = None  # the front end's own note of where it came from

    # With these, a pattern is written as a formula.
    def __add__(self, other: "Term | float") -> "Term":
        return Term("add", (self, other))

    def __sub__(self, other: "Term | float") -> "Term":
        return Term("sub", (self, other))

    def __mul__(self, other: "Term | float") -> "Term":
        return Term("mul", (self, other))

    def __pow__(self, exponent: float) -> "Term":
        return Term("pow", (self, exponent))

    __radd__, __rmul__ = __add__, __mul__


def apply(op: str, *arguments: Any) -> Term:
    return Term(op, arguments)


def terms_in(value: Any) -> Iterator[Term]:
    if isinstance(value, Term):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from terms_in(item)


class Graph:
    """The terms that some outputs depend on."""

    def __init__(self, outputs: Iterable[Term]) -> None:
        self.outputs = list(outputs)
        self.order: list[Term] = []  # each term after its arguments
        self.users: dict[Term, set[Term | None]] = {}  # None stands for the caller
        pending: list[tuple[Term, Term | None, bool]]
        pending = [(term, None, False) for term in reversed(self.outputs)]
        while pending:
            term, user, is_done = pending.pop()
            if is_done:
                self.order.append(term)
                continue
            if term not in self.users:
                pending.append((term, user, True))
                pending += [(each, term, False) for each in terms_in(term.arguments[::-1])]
            self.users.setdefault(term, set()).add(user)
        self.places = {term: place for place, term in enumerate(self.order)}

    def is_private(self, inner: set[Term], root: Term) -> bool:
        """Whether nothing needs the inner terms once the root is computed without them."""
        whole = inner | {root}
        return all(self.users[term] <= whole for term in inner if term.op != "cast")
