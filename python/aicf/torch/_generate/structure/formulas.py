"""Proves that a term is a norm, an activation or a rotation, however it is spelt."""

from collections.abc import Mapping
from typing import Any

from aicf.torch._fusion.algebra import ALGEBRAIC, Expansion, Formula, NoForm, form_of, within_reach
from aicf.torch._fusion.patterns import ACTIVATIONS, rotated, unit_rows
from aicf.torch._fusion.terms import Term, terms_in
from aicf.torch._generate.structure.decoder import Norm, Rotary
from aicf.torch._generate.structure.rows import shape_of

DIGITS = 7
OFFSETS: dict[Formula, float] = {
    lambda x, gain, eps: unit_rows(x, eps) * gain: 0.0,
    lambda x, gain, eps: unit_rows(x, eps) * (1 + gain): 1.0,
}


def bare(term: Any) -> Any:
    """Without the views and casts around it, none of which is narrower than the model's dtype."""
    while isinstance(term, Term) and term.op in ("view", "cast"):
        term = term.arguments[0]
    return term


def span(term: Term) -> tuple[Term, range]:
    """The tensor of whose last axis it is a part, and which part."""
    length = shape_of(term)[-1]
    if term.op not in ("half", "slice"):
        return term, range(length)
    whole, columns = span(term.arguments[0])
    start = term.arguments[1] * (length if term.op == "half" else 1)
    return whole, columns[start : start + length]


def nearest(root: Term, op: str) -> Term | None:
    """Of the terms that algebra leads to."""
    seen = [root]
    for term in seen:
        if term.op == op:
            return term
        if term.op in ALGEBRAIC and len(seen) < 32:
            seen += terms_in(term.arguments)
    return None


def which(root: Term, formulas: Mapping[Formula, Any], names: Any, eps: Any = None) -> Any:
    """The label of the formula that root is in the named terms, or None."""
    try:
        text = Expansion(names, DIGITS, eps).text(root)
    except NoForm:
        return None
    return next((label for f, label in formulas.items() if form_of(f, DIGITS)[0] == text), None)


def inputs_of(root: Term, x: Term) -> list[Term] | None:
    """What algebra computes root from beside x, or None if that takes too many steps."""
    pending, found = [root], []
    for term in pending:
        if len(pending) > 128:
            return None
        if term is not x and term.op in ALGEBRAIC:
            pending += terms_in(term.arguments)
        elif term is not x:
            found.append(term)
    return list(dict.fromkeys(found))


def as_norm(root: Term) -> tuple[Norm, Term] | None:
    """With its input, over whose last axis it is."""
    root = bare(root)
    if root.op == "rms_norm":
        x, _, gain, eps = root.arguments
        return (Norm(gain.origin, eps, 0.0), x) if gain and gain.op == "input" else None
    total = next((t for t in within_reach(root) if is_mean_and_number(t)), None)
    if total is None:
        return None
    mean, eps = sorted(total.arguments, key=lambda each: not isinstance(each, Term))
    x = next(terms_in(mean.arguments[0].arguments), None)
    while x is not None and x.op == "cast":
        x = x.arguments[0]
    match x and inputs_of(root, x):
        case [Term("input") as gain] if x and gain.shape == shape_of(x)[-1:]:
            offset = which(root, OFFSETS, {x: "x", gain: "gain"}, eps)
            if offset is not None and gain.dtype == x.dtype:
                return Norm(gain.origin, float(eps), offset), x
    return None


def is_mean_and_number(term: Term) -> bool:
    return term.op == "add" and [each.op for each in terms_in(term.arguments)] == ["mean"]


def as_activation(root: Term) -> tuple[str, Term] | None:
    """With its input, which is a projection or a half of one."""
    if root.op in ("relu", *ACTIVATIONS.values()):
        return root.op, root.arguments[0]
    x = nearest(root, "half") or nearest(root, "linear")
    name = x and inputs_of(root, x) == [] and which(root, ACTIVATIONS, {x: "x"})
    return (name, x) if name and x else None


def as_rotation(root: Term) -> tuple[Rotary, Term] | None:
    """With the heads, of which it rotates the beginning."""
    root, rest = bare(root), None
    if root.op == "cat":
        root, rest = root.arguments
    joined = nearest(root, "cat")
    if joined is None or (half := nearest(joined, "half")) is None:
        return None
    x = half.arguments[0]
    tables = inputs_of(root, x) or []
    if len(tables) != 2 or any(bare(t).op != "tables" for t in tables):
        return None
    cos, sin = sorted(tables, key=lambda table: bare(table).arguments[0])
    (heads, columns), width = span(x), shape_of(x)[-1]
    if (
        bare(cos).origin == bare(sin).origin
        and [bare(t).arguments[0] for t in (cos, sin)] == [0, 1]
        and all(shape_of(t)[-1] == shape_of(bare(t))[-1] == width for t in tables)
        and which(root, {rotated: True}, {x: "x", cos: "cos", sin: "sin"})
    ):
        if rest is None:
            return Rotary(*bare(cos).origin), x
        if columns.start == 0 and span(rest) == (heads, range(width, shape_of(heads)[-1])):
            return Rotary(*bare(cos).origin), heads
    return None
