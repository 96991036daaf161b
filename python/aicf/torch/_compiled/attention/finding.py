"""Finds attention: a call of one of PyTorch's kernels for it, or the formula spelt out."""

import math
from dataclasses import dataclass
from typing import Any

from torch import fx

from aicf.torch._compiled.nodes import same, shape, step, value

KERNELS = {
    f"_scaled_dot_product_{name}"
    for name in (
        "flash_attention",
        "flash_attention_for_cpu",
        "efficient_attention",
        "cudnn_attention",
    )
}
CUDNN_HIDDEN = -65504.0
MOST_STEPS = 48  # between the two products of a formula


@dataclass
class Found:
    result: fx.Node
    q: fx.Node
    k: fx.Node
    v: fx.Node
    bias: fx.Node | None = None  # added to the scores
    is_causal: bool = False  # with the first query at the first key
    scale: float | None = None
    softcap: float = 0.0
    sinks: fx.Node | None = None
    is_formula: bool = False  # and then k is transposed
    hidden: float = -math.inf  # what PyTorch has made of a bool mask's false


def attention_at(node: fx.Node) -> Found | None:
    match step(node):
        case "getitem", call, 0 if step(call)[:1] and step(call)[0] in KERNELS:
            return kernel_call(node, call)
        case "reshape", product, _ if step(product)[:1] == ("bmm",):
            return formula(node, product)
    return None


def kernel_call(result: fx.Node, call: Any) -> Found | None:
    names = (each.name for each in call.target._schema.arguments)
    given = dict(zip(names, call.args, strict=False)) | call.kwargs
    # A backward pass needs the kernel's other outputs.
    if any(user.users for user in call.users if user is not result) or given.get("dropout_p"):
        return None
    if "q_descale" in given or isinstance(given.get("scale"), fx.Node):
        return None
    q, k, v = given["query"], given["key"], given["value"]
    bias, is_causal = given.get("attn_bias") or given.get("attn_mask"), given.get("is_causal")
    # The GPU's flash kernel lines up the last query and key, unlike the others.
    is_flash = step(call)[0] == "_scaled_dot_product_flash_attention"
    if is_causal and (bias or (is_flash and not same(shape(q)[-2], shape(k)[-2]))):
        return None
    hidden = CUDNN_HIDDEN if "cudnn" in step(call)[0] else -math.inf
    return Found(result, q, k, v, bias, bool(is_causal), given.get("scale"), hidden=hidden)


def formula(result: fx.Node, product: Any) -> Found | None:
    """Works back from the second product."""
    weights, v = map(factor, product.args)
    if weights is None or v is None or len(product.users) != 1:
        return None
    scores, sinks, times = under_softmax(weights)
    bias, softcap = None, 0.0
    match step(scores):
        case "add", fx.Node() as inner, fx.Node() as added if times == 1:
            (scores, times), bias = scaled(inner), added
    match step(scores):
        case "tanh", inner if times > 0:
            softcap, (scores, inside) = times, scaled(inner)
            times *= inside
    match step(scores):
        case "reshape", first, _ if step(first)[:1] == ("bmm",) and is_private(first, product):
            q, k = map(factor, first.args)
            if q is None or k is None:
                return None
            rows, (keys, dv) = shape(q)[:3], shape(v)[2:]
            shapes = [(scores, (*rows, keys)), (weights, (*rows, keys)), (result, (*rows, dv))]
            if all(same(shape(x), expected) for x, expected in shapes):
                return Found(result, q, k, v, bias, False, times, softcap, sinks, is_formula=True)
    return None


def factor(node: fx.Node) -> Any:
    """The tensor of four axes whose matrices `bmm` is given."""
    match step(node):
        case "reshape", x, _ if len(shape(x)) == 4 and same(shape(x)[2:], shape(node)[1:]):
            return uncopied(x)
    return None


def uncopied(node: Any) -> Any:
    match step(node):
        case "clone" | "alias" | "expand" | "slice", x, *_ if same(shape(x), shape(node)):
            return uncopied(x)
    return node


def uncast(node: Any) -> Any:
    """Scores and weights may be rounded on the way."""
    match step(node := uncopied(node)):
        case "convert_element_type", x, dtype if dtype.is_floating_point:
            return uncast(x) if value(x).is_floating_point() else node
    return node


def scaled(node: Any, is_centred: bool = False) -> tuple[Any, float]:
    """A node and a factor. Right under a softmax, taking away each row's maximum does nothing."""
    match step(node := uncast(node)):
        case "mul" | "div" as op, x, int() | float() as number if number:
            x, times = scaled(x, is_centred)
            return x, times * number if op == "mul" else times / number
        case "sub", x, maximum if is_centred and is_maximum(maximum, x):
            return scaled(x, is_centred)
    return node, 1.0


def is_maximum(node: Any, of: fx.Node) -> bool:
    match step(node):
        case "amax", x, [-1 | 3], True:
            return x is of
        case "getitem", both, 0:
            forms = [("max", of, axis, True) for axis in (-1, 3)]
            return step(both) in forms + [("prepare_softmax_online", of, axis) for axis in (-1, 3)]
    return False


def exponents(node: Any) -> Any:
    """What a softmax over the last axis exponentiates."""
    match step(uncast(node)):
        case "div", powers, total if step(powers)[:1] == ("exp",):
            (x,) = powers.args
            match step(total), step(x):
                case ("sum", summed, [-1 | 3], True), _ if summed is powers:
                    return x
                case ("getitem", both, 1), ("sub", source, maximum):
                    is_online = step(both)[:1] == ("prepare_softmax_online",)
                    if is_online and is_maximum(maximum, source) and maximum.args[0] is both:
                        return x
    return None


def under_softmax(weights: fx.Node) -> tuple[Any, fx.Node | None, float]:
    """The scores, the sinks that join them as a last column, and the scores' factor."""
    match step(uncast(weights)):
        case "slice", whole, 3 | -1, 0, -1:
            both, times = scaled(exponents(whole), is_centred=True)
            match step(both):
                case "cat", [scores, column], 3 | -1 if times == 1:
                    if (sinks := sinks_in(column)) is not None:
                        scores, times = scaled(scores)
                        return scores, sinks, times
            return None, None, 1.0
    scores, times = scaled(exponents(weights), is_centred=True)
    return scores, None, times


def sinks_in(column: Any) -> Any:
    heads = shape(column)[1]
    while step(column := uncast(column))[:1] == ("expand",):
        column = column.args[0]
    match step(column):
        case "reshape", x, _ if same(shape(column), (1, heads, 1, 1)) and len(shape(x)) == 1:
            return x if value(x).is_floating_point() else None
    return None


def is_private(first: fx.Node, second: fx.Node) -> bool:
    """Whether only the second product needs the scores: no caller, and no backward pass."""
    seen, pending = {first, second}, [first]
    while pending:
        users = [user for user in pending.pop().users if user not in seen]
        seen.update(users)
        pending += users
        if len(seen) > MOST_STEPS or any(user.op == "output" for user in users):
            return False
    return True
