"""The pass that replaces parts of Inductor's graph with aicf's ops."""

import hashlib
import math
import operator
from pathlib import Path
from typing import Any

import torch
from torch import fx
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.pattern_matcher import stable_topological_sort

from aicf.torch._compiled.attention.replacing import replace_attention
from aicf.torch._compiled.experts import replace_grouped_products
from aicf.torch._compiled.nodes import add_call, erase_unused, typical
from aicf.torch._compiled.ops import OPS
from aicf.torch._compiled.reading import graph_of
from aicf.torch._fusion.patterns import Fusion, fuse
from aicf.torch._fusion.policy import offer
from aicf.torch._fusion.terms import Term

aten = torch.ops.aten


class Rewrite(CustomGraphPass):  # type: ignore[misc]
    def __init__(self, earlier: Any = None) -> None:
        self.earlier = earlier  # the user's own pass, which runs first

    def __call__(self, graph: fx.Graph) -> None:
        if self.earlier is not None:
            self.earlier(graph)
            stable_topological_sort(graph)
        rewrite(graph)

    def uuid(self) -> Any:
        """Inductor's caches are keyed by it. None turns them off."""
        theirs = self.earlier and getattr(self.earlier, "uuid", lambda: None)()
        if self.earlier is not None and theirs is None:
            return None
        sources = b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py"))))
        now = offer()
        plugins = now.is_batch_invariant, sorted(now.plugins), sorted(now.foreign)
        return hashlib.sha256(sources + repr(plugins).encode()).hexdigest(), theirs


def value_of(term: Term) -> Any:
    return term.origin.meta["val"]


def is_wanted(fusion: Fusion) -> bool:
    result = value_of(fusion.results[0])
    device = result.device
    if fusion.kernel not in OPS or device.type not in ("cpu", "cuda") or not fits(fusion):
        return False
    if any(value_of(term).device != device for term in fusion.operands):
        return False
    *leading, length = map(typical, result.shape)
    rows = math.prod(leading)
    depth = typical(value_of(fusion.arguments["x"]).shape[-1]) if fusion.product else 1
    if not 0 < rows <= offer().most_rows(fusion, device.type, length, depth):
        return False
    if offer().insists(fusion, device.type):
        return True
    return not leaves_addend(fusion) and (device.type == "cpu" or beats_inductor(fusion))


def leaves_addend(fusion: Fusion) -> bool:
    """Whether it is only the product of an `addmm`, whose node stands for the sum too."""
    result = fusion.results[0]
    is_bare = result is fusion.product and fusion.arguments["bias"] is None
    return is_bare and result.origin.target is aten.addmm.default


def beats_inductor(fusion: Fusion) -> bool:
    """On a GPU. Inductor calls cuBLAS, and joins a rotation with the copies around it."""
    return fusion.kernel == "norm" or offer().has_own_gemm(fusion)


def fits(fusion: Fusion) -> bool:
    """Whether the kernel takes these shapes, and gives that of the result."""
    arguments, shape = fusion.arguments, fusion.results[0].shape
    if fusion.kernel == "norm":
        return bool(arguments["x"].shape == shape)
    if fusion.kernel == "rope":
        q, tables = arguments["q"].shape, (arguments["cos"].shape, arguments["sin"].shape)
        return (
            len(q) == 4 and q == shape and all(t in ((1, *q[2:]), (q[0], *q[2:])) for t in tables)
        )
    return True


def rewrite(graph: fx.Graph) -> None:
    replace_attention(graph)
    replace_grouped_products(graph)
    fusions = fuse(graph_of(graph), is_wanted)
    replaced: dict[fx.Node, fx.Node] = {}
    for fusion in dict.fromkeys(fusions.values()):
        if fusion.kernel == "rope" and len({(x.shape or ())[:1] for x in fusion.results}) > 1:
            continue
        with graph.inserting_before(fusion.results[-1].origin):
            new = Builder(fusion, replaced).results()
        for term, node in zip(fusion.results, new, strict=True):
            replaced[term.origin] = node
            term.origin.replace_all_uses_with(node)
    if replaced:
        stable_topological_sort(graph)
        erase_unused(graph, list(replaced))


class Builder:
    def __init__(self, fusion: Fusion, replaced: dict[fx.Node, fx.Node]) -> None:
        self.fusion, self.replaced = fusion, replaced

    def call(self, target: Any, *arguments: Any) -> fx.Node:
        return add_call(self.fusion.results[0].origin, target, *arguments)

    def node_of(self, value: Any) -> Any:
        return self.replaced.get(value.origin, value.origin) if isinstance(value, Term) else value

    def reshaped(self, node: fx.Node, like: Term) -> fx.Node:
        """`like` lends its lengths. Where those are symbolic, they come from its own node."""
        shape = value_of(like).shape
        if like.op == "view":
            return self.call(aten.reshape.default, node, like.origin.args[1])
        return self.call(aten.reshape.default, node, [-1, self.length(shape[-1])])

    def length(self, length: Any) -> Any:
        if isinstance(length, int):
            return length
        return self.call(aten.sym_size.int, self.node_of(self.fusion.arguments["weight"]), 1)

    def results(self) -> list[fx.Node]:
        fusion, op = self.fusion, OPS[self.fusion.kernel]
        arguments = {key: self.node_of(value) for key, value in fusion.arguments.items()}
        if (
            fusion.product
            and "addend" in arguments
            and fusion.arguments["addend"].shape != fusion.product.shape
        ):
            arguments["addend"] = self.reshaped(arguments["addend"], fusion.product)
        names = [each.name for each in op._schema.arguments if not each.kwarg_only]
        node = self.call(op, *map(arguments.get, names))
        if len(fusion.results) > 1:
            return [self.call(operator.getitem, node, i) for i in range(len(fusion.results))]
        if leaves_addend(fusion):
            return [self.call(aten.add.Tensor, node, fusion.results[0].origin.args[0])]
        return [self.reshaped(node, fusion.view) if fusion.view else node]
