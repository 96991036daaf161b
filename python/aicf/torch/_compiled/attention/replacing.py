"""Puts aicf's op in the place of each attention that it is worth it for."""

import functools
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from aicf.torch._compiled.attention.finding import Found, attention_at, uncopied
from aicf.torch._compiled.attention.masks import Mask, mask_of
from aicf.torch._compiled.nodes import add_call, erase_unused, same, shape, step, typical, value
from aicf.torch._compiled.ops import OPS
from aicf.torch._fusion.policy import LEAST_KEYS_TO_BOUND, offer
from aicf.torch._fusion.terms import FLOATS

aten, prims = torch.ops.aten, torch.ops.prims
HEADS_FIRST, TOKENS_FIRST = (0, 1, 2, 3), (0, 2, 1, 3)  # orders of the axes in memory


def replace_attention(graph: fx.Graph) -> None:
    made: dict[Any, fx.Node] = {}
    for node in list(graph.nodes):
        found = None if node._erased else attention_at(node)
        if found and fits(found) and is_wanted(found, mask := mask_in(found)):
            order = TOKENS_FIRST if spare_copy(node) else order_of(node)
            with graph.inserting_before(node):
                node.replace_all_uses_with(Builder(found, made).result(mask, order))
            erase(graph, node.args[0])


def spare_copy(result: fx.Node) -> bool:
    """Erases the copy that puts the heads within the tokens, if only that reads the result."""
    moved = only_user(result)
    copy = only_user(moved)
    match step(moved), step(copy):
        case ("permute", _, [0, 2, 1, 3]), ("clone", _) if order_of(copy) == HEADS_FIRST:
            moved.meta["val"] = value(copy)
            copy.replace_all_uses_with(moved)
            result.graph.erase_node(copy)
            return True
    return False


def only_user(node: Any) -> Any:
    return next(iter(node.users)) if node and len(node.users) == 1 else None


def order_of(node: fx.Node) -> tuple[int, ...]:
    """Of its axes in memory, on which later steps and the caller may rely."""
    strides = tuple(map(typical, value(node).stride()))
    long = [axis for axis, length in enumerate(shape(node)) if not same(length, 1)]
    by_stride = iter(sorted(long, key=lambda axis: -strides[axis]))
    return tuple(next(by_stride) if axis in long else axis for axis in range(4))


def erase(graph: fx.Graph, call: Any) -> None:
    """PyTorch's kernels count as having effects, for their dropout, which here they have not."""
    inputs = call.all_input_nodes
    for node in (*call.users, call):
        graph.erase_node(node)
    erase_unused(graph, inputs)


def fits(found: Found) -> bool:
    q, k, v = map(value, (found.q, found.k, found.v))
    if not (q.ndim == k.ndim == v.ndim == 4 and q.dtype == k.dtype == v.dtype in FLOATS):
        return False
    if found.bias is not None:
        bias = value(found.bias)
        if not isinstance(bias, torch.Tensor) or bias.dtype not in FLOATS or bias.ndim < 2:
            return False
    is_aligned = not found.is_causal or statically_known_true(q.shape[2] <= v.shape[2])
    has_batch = same(q.shape[0], k.shape[0]) and same(tuple(k.shape[:2]), v.shape[:2])
    return q.device.type in ("cpu", "cuda") and is_aligned and has_batch


def mask_in(found: Found) -> Mask:
    if found.bias is None:
        return Mask(causal=found.is_causal)
    queries, keys = shape(found.q)[2], shape(found.v)[2]
    return mask_of(found.bias, queries, keys, found.sinks is not None, found.hidden)


def is_wanted(found: Found, mask: Mask) -> bool:
    kind = value(mask.bias).dtype if mask.bias else torch.bool if found.bias else None
    q, (keys, dv) = value(found.q), map(typical, shape(found.v)[2:])
    lengths, gpu = tuple(map(typical, q.shape)), q.device.index if q.is_cuda else -1
    return all((*lengths, keys, dv)) and offer().takes_attention(
        gpu, q.dtype, lengths, keys, dv, kind, found.is_formula
    )


class Builder:
    def __init__(self, found: Found, made: dict[Any, fx.Node]) -> None:
        self.found = found
        self.made = made  # so that the layers share the steps that their mask takes

    def call(self, target: Any, *arguments: Any, **named: Any) -> fx.Node:
        key = target, arguments, tuple(named.items())
        if key not in self.made or self.made[key]._erased:
            self.made[key] = add_call(self.found.result, target, *arguments, **named)
        return self.made[key]

    def length(self, node: fx.Node, axis: int) -> Any:
        length = shape(node)[axis]
        if isinstance(length, int):
            return length
        key = "length", length.node.expr
        if key not in self.made or self.made[key]._erased:
            self.made[key] = self.call(aten.sym_size.int, node, axis)
        return self.made[key]

    def result(self, mask: Mask, order: tuple[int, ...]) -> fx.Node:
        found = self.found
        q, k, v = found.q, self.unrepeated(found.k, 1), self.unrepeated(found.v, 1)
        if not same(shape(k)[1], shape(v)[1]):
            erase_unused(q.graph, [k, v])
            k, v = found.k, found.v
        if found.is_formula:
            k = self.call(aten.permute.default, k, (0, 1, 3, 2))
        if found.is_causal and not same(shape(q)[2], shape(v)[2]):
            k, v = (self.call(aten.slice.Tensor, x, 2, 0, self.length(q, 2)) for x in (k, v))
        seen = mask.bias
        if mask.conditions:
            both = functools.partial(self.call, aten.logical_and.default)
            seen = functools.reduce(both, mask.conditions)
        starts, ends = self.bounds(seen, q, v) if seen and mask.conditions else (None, None)
        if mask.causal:  # the op would line up the last query with each end
            ends = None
        out = add_call(
            found.result,
            OPS["attention"],
            *(q, k, v, seen, starts, ends, mask.causal, mask.window),
            *(found.sinks, found.scale, found.softcap, order == TOKENS_FIRST),
        )
        if order in (HEADS_FIRST, TOKENS_FIRST):
            return out
        out = self.call(aten.permute.default, out, order)
        out = self.call(aten.clone.default, out, memory_format=torch.contiguous_format)
        return self.call(aten.permute.default, out, tuple(map(order.index, range(4))))

    def unrepeated(self, node: Any, axis: int) -> Any:
        """Without the steps that repeat each head, which lie along the axis."""
        match step(uncopied(node)):
            case "convert_element_type", x, dtype if (few := self.unrepeated(x, axis)) is not x:
                return self.call(prims.convert_element_type.default, few, dtype)
            case "permute", x, order if (few := self.unrepeated(x, order[axis] % 4)) is not x:
                return self.call(aten.permute.default, few, tuple(order))
            case "reshape", joined, _ if step(wide := unclone(joined))[:1] == ("expand",):
                match step(uncopied(wide.args[0])):
                    case "unsqueeze", x, new if len(shape(x)) == 4 and new % 5 == axis + 1:
                        before, heads, after = shape(x)[:axis], shape(x)[axis], shape(x)[axis + 1 :]
                        count = shape(wide)[-4 + axis]
                        if same(shape(wide), (*before, heads, count, *after)) and same(
                            shape(node), (*before, heads * count, *after)
                        ):
                            return x
        return node

    def bounds(self, seen: fx.Node, q: fx.Node, v: fx.Node) -> tuple[Any, Any]:
        """Where each sequence's keys start and end, if all heads share the mask."""
        lengths, keys = shape(seen), shape(v)[2]
        is_long = typical(keys) >= LEAST_KEYS_TO_BOUND or offer().is_batch_invariant
        if not (is_long and len(lengths) == 4 and same(lengths[1::2], (1, keys))):
            return None, None
        where = {"dtype": torch.int32, "device": value(q).device}
        live = self.call(aten.expand.default, seen, (self.length(q, 0), -1, -1, -1))
        places = self.call(
            prims.iota.default, self.length(v, 2), start=0, step=1, requires_grad=False, **where
        )

        def extreme(reduction: Any, otherwise: int) -> fx.Node:
            filler = self.call(aten.full.default, (), otherwise, **where)
            return self.call(reduction, self.call(aten.where.self, live, places, filler), (1, 2, 3))

        ends = self.call(aten.add.Tensor, extreme(aten.amax.default, -1), 1)
        return self.call(aten.minimum.default, extreme(aten.amin.default, 2**31 - 1), ends), ends


def unclone(node: Any) -> Any:
    return node.args[0] if step(node)[:1] == ("clone",) else node
