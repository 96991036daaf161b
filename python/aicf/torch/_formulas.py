"""Recognises the activations, norms and rotations that models spell out themselves.

Names prove nothing, so code is recognised by what it does. A trace shows that it is one formula of
smooth steps, without branches. Two such formulas that agree on many points agree everywhere, so it
is then compared with each candidate on sample values.
"""

import contextlib
import copy
import dis
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional

from aicf.torch._layers import Activation, Settings, WrittenNorm

Formula = Callable[..., Any]

ACTIVATIONS: dict[str, Formula] = {
    "gelu": functional.gelu,
    "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}
ARITHMETIC = {"to", "float", "type_as", "dtype", "shape", "add", "sub", "mul", "neg"}
SMOOTH = ARITHMETIC | {"truediv", "div", "pow", "square", "sqrt", "rsqrt"}
ELEMENTWISE = SMOOTH | {"tanh", "erf", "exp", "sigmoid", "gelu", "silu"}
ON_ROWS = SMOOTH | {"mean", "var", "rms_norm", "layer_norm"}
ON_HALVES = ARITHMETIC | {"floordiv", "getitem", "unsqueeze", "cat", "chunk"}
SIDE_EFFECTS = {"POP_TOP", "STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL", "STORE_SUBSCR"}
# In 16 bits the comparison is only of the dtype and the rough values, since steps round.
TOLERANCES = {torch.float32: 1e-5, torch.bfloat16: 5e-2, torch.float16: 5e-2}
MODULE_FIELDS = frozenset(vars(nn.Module()))


def recognise(module: nn.Module) -> Activation | WrittenNorm | None:
    """What a module without children computes, if aicf has that."""
    parameters = {name: p for name, p in module._parameters.items() if p is not None}
    settings = settings_of(module)
    if settings is None or module._buffers or len(parameters) > 2:
        return None
    if any(p.ndim != 1 for p in parameters.values()):
        return None
    names = tuple(parameters)
    length = next((len(p) for p in parameters.values()), 16)

    def forward(training: bool, x: Any, *values: Any) -> Any:
        stand_in = copy.copy(module)
        replaced = {**module._parameters, **dict(zip(names, values, strict=True))}
        vars(stand_in).update(training=training, _parameters=replaced)
        return type(module).forward(stand_in, x)

    modes = [functools.partial(forward, training) for training in (False, True)]
    with probing():
        if has_side_effects(type(module).forward):
            return None
        steps, numbers = trace(modes, 1 + len(names))
        if steps <= ELEMENTWISE and not names:
            for name, formula in ACTIVATIONS.items():
                if agree(modes, formula, [[(8, 48)]]):
                    return Activation(name, settings)
        elif steps <= ON_ROWS:
            shapes = [[(*rows, length), *[(length,)] * len(names)] for rows in ((8,), (8, 2, 1))]
            ops = ("layer_norm",) if len(names) == 2 else ("rms_norm", "layer_norm")
            for op, eps, adds_one in itertools.product(ops, sorted(numbers), (False, True)):
                if agree(modes, functools.partial(norm, op, eps, adds_one), shapes):
                    return WrittenNorm(op, names, eps, adds_one, op not in steps, settings)
    return None


def norm(op: str, eps: float, adds_one: bool, x: Tensor, *parameters: Tensor) -> Any:
    shifted = [p + 1 if adds_one and i == 0 else p for i, p in enumerate(parameters)]
    return getattr(functional, op)(x, x.shape[-1:], *shifted, eps=eps)


def is_rotation(function: Formula) -> bool:
    """Whether function(q, k, cos, sin) is a rotary embedding that pairs the halves of each head.

    q and k are [batch, heads, tokens, length], and cos and sin [batch, tokens, length].
    """

    def rotate(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, ...]:
        turned = [
            torch.cat([-second, first], -1) for first, second in (q.chunk(2, -1), k.chunk(2, -1))
        ]
        return tuple(
            x * cos[:, None] + y * sin[:, None] for x, y in zip((q, k), turned, strict=True)
        )

    shapes = [[(8, 4, 3, n), (8, 2, 3, n), (8, 3, n), (8, 3, n)] for n in (6, 514)]
    with probing():
        if has_side_effects(function) or not trace([function], 4)[0] <= ON_HALVES:
            return False
        return agree([function], rotate, shapes, spread=False)
    return False


def settings_of(module: nn.Module) -> Settings | None:
    """None if the module holds objects, whose later changes could not be noticed."""
    fields = {name: value for name, value in vars(module).items() if name not in MODULE_FIELDS}
    values = {name: value for name, value in fields.items() if not callable(value)}
    if not all(isinstance(value, int | float | str | tuple | None) for value in values.values()):
        return None
    return tuple(values.items())


def has_side_effects(function: Formula) -> bool:
    """Whether it stores into anything but its own variables, or discards a call's result."""
    return any(step.opname in SIDE_EFFECTS for step in dis.get_instructions(function))


@contextlib.contextmanager
def probing() -> Iterator[None]:
    """Code that raises in this block is not what it was tried for."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        contextlib.suppress(Exception),
    ):
        yield


def trace(functions: Sequence[Formula], arguments: int) -> tuple[set[str], set[float]]:
    """The names of the steps that the functions take, and the floats in those. A branch raises."""
    graph = fx.Graph()
    tracer = fx.proxy.GraphAppendingTracer(graph)
    for function, dtype in itertools.product(functions, (*TOLERANCES, torch.float64)):
        symbols = [fx.Proxy(graph.placeholder("x"), tracer) for _ in range(arguments)]
        for symbol in symbols:
            vars(symbol)["dtype"] = dtype
        function(*symbols)
    nodes = [node for node in graph.nodes if node.op != "placeholder"]
    steps = (node.args[1] if node.target is getattr else node.target for node in nodes)
    values = (value for node in nodes for value in (*node.args, *node.kwargs.values()))
    return (
        {getattr(step, "__name__", str(step)) for step in steps},
        {value for value in values if isinstance(value, float)},
    )


def agree(
    functions: Sequence[Formula],
    formula: Formula,
    cases: Sequence[Sequence[tuple[int, ...]]],
    spread: bool = True,
) -> bool:
    """Compares values and gradients on arguments of each case's shapes.

    With `spread`, the eight rows of the first argument range from far below any eps to 100.
    """
    generator = torch.Generator().manual_seed(0)
    for (dtype, tolerance), shapes in itertools.product(TOLERANCES.items(), cases):
        inputs = [
            torch.randn(s, generator=generator, dtype=torch.float32, device="cpu") for s in shapes
        ]
        if spread and dtype == torch.float32:
            sizes = inputs[0].new_tensor([1e-7, 1e-5, 1e-3, 1e-2, 0.3, 1, 3, 100])
            inputs[0] = ((inputs[0] + 0.5).movedim(0, -1) * sizes).movedim(-1, 0).contiguous()
        inputs = [x.to(dtype).requires_grad_() for x in inputs]
        expected = outcome(formula, inputs)
        for function in functions:
            for ours, theirs in zip(expected, outcome(function, inputs), strict=True):
                if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
                    return False
                row_size = ours.abs().amax(-1, keepdim=True)
                if not ((ours - theirs).abs() <= tolerance * row_size).all():
                    return False
    return True


def outcome(function: Formula, inputs: list[Tensor]) -> list[Tensor]:
    """The outputs, and in f32 the gradients. Autograd refuses a function that changes an input."""
    result = function(*inputs)
    outputs = list(result) if isinstance(result, tuple) else [result]
    if inputs[0].dtype != torch.float32:
        return outputs
    weights = [x.new_tensor(range(x.shape[-1])).cos().expand_as(x) for x in outputs]
    return [*outputs, *torch.autograd.grad(outputs, inputs, weights)]
