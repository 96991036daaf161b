"""Reads a decoder from the terms of a step. It works back from the logits."""

import math
from typing import Any

from aicf.torch._eager.guards import Stop
from aicf.torch._fusion.terms import Term
from aicf.torch._generate.structure.decoder import (
    Attention,
    Block,
    Decoder,
    Gated,
    Linear,
    Mixture,
    Norm,
    Rotary,
)
from aicf.torch._generate.structure.formulas import as_activation, as_norm, as_rotation, bare, span
from aicf.torch._generate.structure.rows import row_of, shape_of


def decoder_of(logits: Term, made: list[Term]) -> Decoder:
    """`made` has the terms in the order of their making."""
    places, tail = {term: place for place, term in enumerate(made)}, []
    while (logits := bare(logits)).op in ("mul", "div", "tanh"):
        step = logits.op, logits.arguments[1:]
        if not all(type(number) in (int, float) for number in step[1]):
            raise Stop("it scales its logits by a tensor")
        tail.append(step)
        logits = logits.arguments[0]
    head, x = projection(logits, "its head")
    norm, x = normed(x)
    dtype, blocks = x.dtype, []
    while x.op == "add" and x.dtype == dtype and all(each in places for each in x.arguments):
        residual, branch = sorted(x.arguments, key=places.__getitem__)
        x = bare(residual)
        blocks.append(block_of(bare(branch), x))
    scale = 1.0
    match x:
        case Term("mul", (Term() as x, Term("number", (scale,)) | (int() | float() as scale))):
            pass
    match bare(x):
        case Term("embedding", (Term("input") as table, Term("tokens"))) if table.dtype == dtype:
            return Decoder(dtype, table.origin, scale, (*blocks[::-1],), norm, head, (*tail[::-1],))
    raise Stop("its layers are not a sum of blocks on an embedding")


def is_one_row(term: Term) -> bool:
    return math.prod(row_of(term)[:-1]) == 1


def projection(term: Term, what: str) -> tuple[Linear, Term]:
    """With its input."""
    whole, rows = span(bare(term))
    match bare(whole):
        case Term("linear", (x, Term("input") as weight, None | Term("input") as bias)):
            if is_one_row(whole) and is_one_row(x):
                return Linear(weight.origin, bias.origin if bias else None, rows), bare(x)
    raise Stop(f"{what} is no linear layer")


def normed(term: Term) -> tuple[Norm, Term]:
    if (found := as_norm(term)) is None or not is_one_row(found[1]):
        raise Stop("a block's input is no RMS norm with a gain")
    return found[0], bare(found[1])


def block_of(branch: Term, x: Term) -> Block:
    after = None
    if as_norm(branch):
        after, branch = normed(branch)
    body: Attention | Gated | Mixture
    if branch.op == "experts":
        body, inputs = mixture_of(branch)
    else:
        out, inner = projection(branch, "the end of a block")
        body, inputs = attention_of(inner, out) if inner.op == "attention" else gated_of(inner, out)
    before, source = normed(inputs[0])
    if source is not x or any(each is not inputs[0] for each in inputs):
        raise Stop("a block reads other than the sum of those before it")
    return Block(before, body, after)


def gated_of(product: Term, out: Linear) -> tuple[Gated, list[Term]]:
    for one, other in (product.arguments, product.arguments[::-1]) if product.op == "mul" else ():
        if isinstance(one, Term) and isinstance(other, Term) and (found := as_activation(one)):
            (gate, x), (up, y) = (projection(t, "a factor of its MLP") for t in (found[1], other))
            if one.shape == other.shape:
                return Gated(gate, up, found[0], out), [x, y]
    raise Stop("a block is neither attention nor a gated MLP")


def mixture_of(term: Term) -> tuple[Mixture, list[Term]]:
    x, indices, weights, module = map(bare, term.arguments)
    normalize = False
    match weights:
        case Term("div", (values, Term("sum", (same,)))) if values is same:
            weights, normalize = values, True
    match indices, weights:
        case Term("top_indices", (scores, top)), Term("top_values", same) if same == (scores, top):
            if scores.op == "softmax" and is_one_row(scores):
                router, y = projection(scores.arguments[0], "its router")
                return Mixture(router, top, normalize, module.origin), [x, y]
    raise Stop("its router does not take the largest of a softmax")


def attention_of(term: Term, out: Linear) -> tuple[Attention, list[Term]]:
    match term.arguments:
        case q, Term("cached", (k, layer)), Term("cached", (v, same)), Term("mask", (window,)), *_:
            size = shape_of(q)[-1]
        case _:
            raise Stop("its attention does not read the cache under a causal mask")
    if layer != same or row_of(k) != row_of(v) or any(row_of(x)[1:] != (1, size) for x in (q, k)):
        raise Stop("its queries, keys and values differ in size")
    (q_rotary, q_norm, q), (k_rotary, k_norm, k) = heads_of(q, size), heads_of(k, size)
    if q_rotary != k_rotary:
        raise Stop("its queries and keys are rotated differently")
    if q_norm and k_norm and (q_norm.eps, q_norm.offset) != (k_norm.eps, k_norm.offset):
        raise Stop("its queries and keys have different norms")
    found = [projection(x, "the source of its queries, keys or values") for x in (q, k, v)]
    projections, inputs = zip(*found, strict=True)
    settings: Any = q_norm, k_norm, q_rotary, size, layer, window, *term.arguments[4:], out
    return Attention(*projections, *settings), list(inputs)


def heads_of(term: Term, size: int) -> tuple[Rotary | None, Norm | None, Term]:
    rotary, term = as_rotation(term) or (None, term)
    if rotary is None and bare(term).op in ("add", "cat"):
        raise Stop("its rotary embedding is not that of the two halves of a head")
    norm, x = as_norm(term) or (None, term)
    if shape_of(term)[-1] != size or shape_of(x)[-1] != size:
        raise Stop("it normalises or rotates other than each head")
    return rotary, norm, x
