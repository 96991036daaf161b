"""Looks at the nodes of Inductor's graph, and adds and removes them."""

from typing import Any

from torch import fx
from torch._guards import detect_fake_mode
from torch.fx.experimental.symbolic_shapes import statically_known_true


def step(node: Any) -> tuple[Any, ...]:
    """The op's bare name and its arguments, for a `match`. It is empty for all but a plain call."""
    if not isinstance(node, fx.Node) or node.op != "call_function" or "alpha" in node.kwargs:
        return ()
    if getattr(node.target, "namespace", "aten") not in ("aten", "prims"):
        return ()
    name, _, overload = getattr(node.target, "__name__", "").partition(".")
    if overload in ("dtype", "Tensor_mode", "Scalar_mode"):  # which mean something else
        return ()
    return "reshape" if name in ("view", "_unsafe_view") else name, *node.args


def value(node: Any) -> Any:
    return node.meta["val"] if isinstance(node, fx.Node) else node


def shape(node: fx.Node) -> tuple[Any, ...]:
    return tuple(value(node).shape)


def same(one: Any, other: Any) -> bool:
    """Of two lengths or shapes, in every call. It adds no guard."""
    if isinstance(one, tuple):
        return len(one) == len(other) and all(map(same, one, other))
    return bool(statically_known_true(one == other))


def typical(length: Any) -> int:
    """A symbolic length's value in the call that is being compiled. Only speed may depend on it."""
    return int(length if isinstance(length, int) else length.node.hint or 1 << 20)


def add_call(root: fx.Node, target: Any, *arguments: Any, **named: Any) -> fx.Node:
    """Where the graph is inserting. `root` is the node that it helps to replace."""
    node = root.graph.call_function(target, arguments, named)
    with detect_fake_mode([value(root)]):
        result = target(*fx.map_arg(arguments, value), **named)
    node.meta.update(val=result, stack_trace=root.meta.get("stack_trace"))
    return node


def erase_unused(graph: fx.Graph, nodes: list[fx.Node]) -> None:
    """With what only they needed. The graph's other dead code may be there for its effects."""
    while nodes:
        node = nodes.pop()
        if (
            not node.users
            and not node._erased
            and node.op == "call_function"
            and not node.is_impure()
        ):
            nodes += node.all_input_nodes
            graph.erase_node(node)
