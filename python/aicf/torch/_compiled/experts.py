"""Takes over experts: Transformers' standard layers whole, and any other grouped product."""

import itertools
import re
from typing import Any

import torch
from torch import Tensor, fx
from torch.nn import functional

from aicf.torch._compiled.nodes import add_call, same, step, value
from aicf.torch._experts.computing import standard
from aicf.torch._fusion.policy import takes_grouped
from aicf.torch._quantized.ops import Weight, grouped

FRAME = re.compile(r'File "(.*)", line \d+, in (\S+)')
MOE = re.compile(r"transformers.integrations.moe\.py$")
LAYERS = ("grouped_mm_experts_forward", "batched_mm_experts_forward")
GATE = "_default_apply_gate"
LENGTHS = (int, torch.SymInt, torch.SymBool, torch.Size)
ACTIVATIONS = {
    (functional.silu, None): "silu",
    (functional.relu, None): "relu",
    (functional.gelu, None): "gelu",
    (functional.gelu, "tanh"): "gelu_tanh",
}


def calls_in_layer(node: fx.Node) -> list[str]:
    """The functions of Transformers' layer that made the node. Others' are empty names."""
    frames = FRAME.findall(node.meta.get("stack_trace") or "")
    names = [name if MOE.search(file) else "" for file, name in frames]
    if names[-2:] == ["_grouped_mm", ""] and node.target is getattr(torch, "_grouped_mm", None):
        names.pop()  # PyTorch's wrapper
    return list(itertools.dropwhile(lambda name: name not in LAYERS, names))


def traced(node: Any) -> Any:
    return node.meta.get("example_value")


def replace_layers(graph: fx.GraphModule) -> None:
    """In Dynamo's graph, whose nodes say which code made them. Its guards hold that code fixed."""
    calls = (x for x in graph.graph.nodes if x.op.startswith("call"))
    steps = [x for x in calls if not isinstance(traced(x), LENGTHS)]  # which others may share
    runs = itertools.groupby(steps, lambda node: bool(calls_in_layer(node)))
    for layer in [list(nodes) for is_layer, nodes in runs if is_layer]:
        if arguments := arguments_of(layer):
            with graph.graph.inserting_after(layer[-1]):
                whole = graph.graph.call_function(standard.op, arguments)
            whole.meta = dict(layer[-1].meta)
            layer[-1].replace_all_uses_with(whole)
            for node in reversed(layer):
                graph.graph.erase_node(node)
    graph.recompile()


def activation_of(layer: list[fx.Node]) -> str | None:
    """If the gate is the standard one, and nothing else is foreign to Transformers' layer."""
    gate = [node for node in layer if GATE in calls_in_layer(node)]
    if len(gate) != 5 or any("" in calls_in_layer(node) for node in layer if node not in gate):
        return None
    _, first, second, act, product = gate
    if act.args != (first,) or product.args != (act, second):
        return None
    is_unmixed = traced(first).dtype == traced(layer[-1]).dtype
    return ACTIVATIONS.get((act.target, act.kwargs.get("approximate"))) if is_unmixed else None


def arguments_of(layer: list[fx.Node]) -> tuple[Any, ...] | None:
    """Those of `standard`, if it can and should stand in."""
    inside, activation = set(layer), activation_of(layer)
    if not activation or traced(layer[-1]).requires_grad:
        return None
    if any(user not in inside for node in layer[:-1] for user in node.users):
        return None
    # Each input, with the node that first reads it. The routing is flattened at once.
    readers = {x: node for node in reversed(layer) for x in node.all_input_nodes if x not in inside}
    inputs = [x for x in reversed(readers) if isinstance(traced(x), Tensor)]
    routing = [x for x in inputs if readers[x].target == "reshape"]
    tokens = [x for x in inputs if x not in routing and traced(x).ndim == 2]
    stacks = sorted(
        (x for x in inputs if traced(x).ndim == 3), key=lambda x: layer.index(readers[x])
    )
    if (len(inputs), len(routing), len(tokens), len(stacks)) != (5, 2, 1, 2):
        return None
    indices, weights = sorted(routing, key=lambda x: traced(x).is_floating_point())
    x, up, down = map(traced, (*tokens, *stacks))
    experts, hidden, width = down.shape
    if not same((*up.shape, x.shape[1]), (experts, 2 * width, hidden, hidden)):
        return None  # they are transposed
    if not all(is_worth(w, x) for w in (up, down)):
        return None
    parts = (part for w in stacks for part in Weight(w, None, None, list(traced(w).shape)))
    return *tokens, indices, weights, activation, *parts


def is_worth(weight: Tensor, x: Tensor) -> bool:
    is_fixed = all(isinstance(length, int) for length in weight.shape)
    is_plain = weight.dtype == x.dtype and x.dtype.itemsize > 1 and (x.is_cuda or x.is_cpu)
    return is_fixed and is_plain and takes_grouped(weight)


def replace_grouped_products(graph: fx.Graph) -> None:
    """In Inductor's graph, and so in backward passes too."""
    for node in list(graph.nodes):
        is_fallback = str(node.target) == "transformers.grouped_mm_fallback.default"
        if not is_fallback and step(node)[:1] != ("_grouped_mm",):
            continue
        x, stack, ends, *others = list(node.args) + [None]
        if ends is None or any(others) or node.kwargs or value(ends).dtype != torch.int32:
            continue
        ranks = value(x).ndim, value(stack).ndim
        if ranks != (2, 3) or not is_worth(value(stack).mT, value(x)):
            continue
        with graph.inserting_before(node):
            matrices = add_call(node, torch.ops.aten.permute.default, stack, [0, 2, 1])
            weight = Weight(matrices, None, None, list(value(matrices).shape))
            node.replace_all_uses_with(add_call(node, grouped.op, x, ends, None, *weight))
        graph.erase_node(node)
