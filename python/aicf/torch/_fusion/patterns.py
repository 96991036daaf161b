"""The parts of a graph that one kernel computes.

A pattern takes a term, and yields the fusions that would compute it. To add one, write it here, add
it to PATTERNS, and give its kernel to each front end.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from aicf.torch._fusion.algebra import Formula, match
from aicf.torch._fusion.terms import FLOATS, Graph, Term, apply, terms_in


@dataclass(frozen=True, eq=False)
class Fusion:
    kernel: str
    results: tuple[Term, ...]
    arguments: dict[str, Any]  # of the kernel, by name
    product: Term | None = None  # the GEMM's own term
    view: Term | None = None  # that lies between the product and the result

    def extended(self, result: Term, **arguments: Any) -> "Fusion":
        return replace(self, results=(result,), arguments={**self.arguments, **arguments})

    @property
    def operands(self) -> list[Term]:
        lengths = self.view.arguments[1:] if self.view else ()
        return list(terms_in([*self.arguments.values(), lengths]))


def gelu_tanh_argument(x: Term) -> Term:
    return math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)


def unit_rows(x: Term, eps: Term) -> Term:
    return x * (apply("mean", x**2) + eps) ** -0.5


def standard_rows(x: Term, eps: Term) -> Term:
    return unit_rows(x - apply("mean", x), eps)


def rotated(x: Term, cos: Term, sin: Term) -> Term:
    return x * cos + apply("cat", apply("half", x, 1) * -1, apply("half", x, 0)) * sin


ACTIVATIONS: dict[Formula, str] = {
    lambda x: x * apply("sigmoid", x): "silu",
    lambda x: 0.5 * x * (1 + apply("erf", x * math.sqrt(0.5))): "gelu",
    lambda x: 0.5 * x * (1 + apply("tanh", gelu_tanh_argument(x))): "gelu_tanh",
    lambda x: x * apply("sigmoid", 2 * gelu_tanh_argument(x)): "gelu_tanh",
}
NORMS: dict[Formula, str] = {
    unit_rows: "rms_norm",
    lambda x, weight, eps: unit_rows(x, eps) * weight: "rms_norm",
    standard_rows: "layer_norm",
    lambda x, weight, eps: standard_rows(x, eps) * weight: "layer_norm",
    lambda x, weight, bias, eps: standard_rows(x, eps) * weight + bias: "layer_norm",
}


def activation(graph: Graph, root: Term) -> Iterator[Fusion]:
    if root.op in ("relu", *ACTIVATIONS.values()):
        yield Fusion("activation", (root,), {"x": root.arguments[0], "activation": root.op})
    for name, values in match(graph, root, ACTIVATIONS):
        yield Fusion("activation", (root,), {**values, "activation": name})


def norm(graph: Graph, root: Term) -> Iterator[Fusion]:
    if root.op in NORMS.values():
        x, shape, *parameters, eps = root.arguments
        vectors = dict(zip(("weight", "bias"), parameters, strict=False))
        yield Fusion("norm", (root,), {"x": x, "op": root.op, "eps": eps, **vectors, "row": shape})
    for name, values in match(graph, root, NORMS):
        if all(is_row(values[key], values["x"]) for key in ("weight", "bias") if key in values):
            yield Fusion("norm", (root,), {**values, "op": name})


def rope(graph: Graph, root: Term) -> Iterator[Fusion]:
    """Of q or of k. `paired` joins the two."""
    for _, values in match(graph, root, {rotated: "rope"}):
        tables = {name: values[name] for name in ("cos", "sin")}
        if all(table.op == "unsqueeze" and table.arguments[1] == 1 for table in tables.values()):
            tables = {name: table.arguments[0] for name, table in tables.items()}
            yield Fusion("rope", (root,), {"q": values["x"], **tables})


def gemm(graph: Graph, root: Term) -> Iterator[Fusion]:
    """activation(product + bias + addend)"""
    for outer in activation(graph, root):
        x = outer.arguments["x"]
        # Each of its users must be a step of the activation, and so lead nowhere but to root.
        if leads_only_to(graph, x, root):
            for inner in sums(graph, x):
                yield inner.extended(root, activation=outer.arguments["activation"])
    if root.op != "view":
        yield from sums(graph, root)


def sums(graph: Graph, term: Term, steps: int = 5) -> Iterator[Fusion]:
    """product + bias + addend"""
    if term.op in ("linear", "matmul"):
        x, weight, bias = term.arguments
        yield Fusion(term.op, (term,), {"x": x, "weight": weight, "bias": bias}, product=term)
    if term.op not in ("add", "view") or steps == 0:
        return
    first, *others = term.arguments
    for own, other in [(first, None)] if term.op == "view" else [term.arguments, (*others, first)]:
        if not isinstance(own, Term) or graph.users[own] != {term} or own is other:
            continue
        for inner in sums(graph, own, steps - 1):
            can_see_rows = inner.view is None or term.shape is not None
            if term.op == "view":
                if can_see_rows and is_as_long(own, term):
                    yield replace(inner.extended(term), view=term)
            elif isinstance(other, Term) and other.dtype == own.dtype and can_see_rows:
                if inner.arguments["bias"] is None and is_row(other, own):
                    yield inner.extended(term, bias=other)
                elif "addend" not in inner.arguments and other.shape == own.shape:
                    yield inner.extended(term, addend=other)


PATTERNS = [gemm, norm, rope, activation]


def is_as_long(x: Term, y: Term) -> bool:
    """In the last axis, as far as is known. What is not is left to the kernel's contract."""
    return x.shape is None or y.shape is None or x.shape[-1:] == y.shape[-1:]


def is_row(vector: Term, x: Term) -> bool:
    return vector.rank == 1 and is_as_long(vector, x)


def leads_only_to(graph: Graph, term: Term | None, root: Term) -> bool:
    pending, seen = [term], {root}
    while pending:
        each = pending.pop()
        if each is None or graph.places[each] > graph.places[root]:
            return False
        if each not in seen:
            seen.add(each)
            pending += graph.users[each]
    return True


def fuse(graph: Graph, is_wanted: Callable[[Fusion], bool]) -> dict[Term, Fusion]:
    """The fusions by their results. Going back from the outputs, it meets the largest first."""
    needed, found = set(graph.outputs), []
    for term in reversed(graph.order):
        if term not in needed:
            continue
        patterns = PATTERNS if term.dtype in FLOATS else []
        fusion = next(
            (f for pattern in patterns for f in pattern(graph, term) if is_wanted(f)), None
        )
        needed.update(fusion.operands if fusion else terms_in(term.arguments))
        found += [fusion] if fusion else []
    return {result: fusion for fusion in paired(found[::-1]) for result in fusion.results}


def paired(fusions: list[Fusion]) -> Iterator[Fusion]:
    """One kernel rotates both q and k. A rotation without a partner is left to PyTorch."""
    waiting: dict[tuple[Term, Term], Fusion] = {}
    for fusion in fusions:
        if fusion.kernel != "rope":
            yield fusion
            continue
        tables, k = (fusion.arguments["cos"], fusion.arguments["sin"]), fusion.arguments["q"]
        first = waiting.pop(tables, None)
        if first is None or first.results[0] in Graph([k]).users:
            waiting[tables] = fusion
        else:
            yield Fusion("rope", first.results + fusion.results, {**first.arguments, "k": k})
