"""What an accelerated module does when it is called, and its count of those calls."""

import collections
import contextlib
import copy
import functools
import threading
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType
from typing import Any

import torch
from torch import nn
from torch.utils._device import DeviceContext

from aicf.torch._eager import forking
from aicf.torch._eager.capture import Capture
from aicf.torch._eager.guards import Guards, Held, Stop
from aicf.torch._eager.programs import (
    MISS,
    Declined,
    Program,
    program_for,
    require_no_observer,
    require_stock_kernels,
)
from aicf.torch._eager.subclass import STATE
from aicf.torch._fusion.patterns import Fusion
from aicf.torch._fusion.policy import offer
from aicf.torch._fusion.terms import Term

MOST_PROGRAMS = 8  # of a layer, and again of all the layers of its class
# A capture takes as long as a hundred small calls, so a layer that keeps changing gets few.
FREE_CAPTURES, CALLS_PER_CAPTURE = 32, 1000
UNDER_MODE = Declined("a TorchFunctionMode is on")
KEEPS_CHANGING = Declined("what it depends on keeps changing")


def always_miss(*_: object) -> Declined:
    return MISS


class Counted:
    def __init__(self) -> None:
        self.served = 0
        self.declined: collections.defaultdict[str, int] = collections.defaultdict(int)

    def parts(self) -> list["Counted"]:
        """Those whose counts are the module's."""
        return [self]


class Helper(Counted):
    """Stands in for a global of a forward."""

    def standing_in(self, value: Any) -> Any:
        raise NotImplementedError


class Layer(Helper):
    """Stands in for a whole function, where a program can."""

    def __init__(self, shared: list[Program], write: Any = program_for) -> None:
        super().__init__()
        self.write = write
        self.shared = shared  # with the layers that are likely to need the same ones
        self.programs: list[Program] = []
        self.program: Program = always_miss  # the last that was used
        self.captures = 0

    def __deepcopy__(self, _memo: object) -> "Layer":
        return Layer(self.shared, self.write)

    def standing_in(self, value: Any) -> Any:
        return functools.partial(through, self, value)

    def call(self, function: Any, inputs: tuple[Any, ...], named: dict[str, Any]) -> Any:
        result = self.program(function, inputs, named)
        if result is MISS:
            result = self.search(function, inputs, named)
        if type(result) is Declined:
            self.declined[result.reason] += 1
            return function(*inputs, **named)
        self.served += 1
        return result

    def search(self, *call: Any) -> Any:
        if torch._C._is_torch_function_mode_enabled():
            # That of `torch.set_default_device` acts only on functions that make tensors anew.
            if any(
                type(x) is not DeviceContext
                for x in torch.overrides._get_current_function_mode_stack()
            ):
                return UNDER_MODE
            with torch._C.DisableTorchFunction():
                return self.search(*call)
        for program in (*self.programs, *self.shared):
            if (result := program(*call)) is not MISS:
                break
        else:
            calls = self.served + sum(self.declined.values())
            if self.captures >= FREE_CAPTURES + calls // CALLS_PER_CAPTURE:
                return KEEPS_CHANGING
            self.captures += 1
            program, is_shareable = self.write(*call)
            if is_shareable:
                self.shared[:] = [program, *self.shared][:MOST_PROGRAMS]
            result = program(*call)
        if program not in self.programs:
            self.programs = [program, *self.programs][:MOST_PROGRAMS]
        self.program = program
        return result


def in_turn(first: Any, second: Any, x: Any) -> Any:
    return second(first(x))


class Chain(Counted):
    """An nn.Sequential, some of whose neighbours fuse."""

    def __init__(self, pairs: dict[int, Layer]) -> None:
        super().__init__()
        self.pairs = pairs  # by the place of the first

    def call(self, function: Any, inputs: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if not is_sequential(function) or len(inputs) != 2 or named:
            return function(*inputs, **named)
        module, x = inputs
        steps, place = list(module), 0
        while place < len(steps):
            if place in self.pairs and place + 1 < len(steps):
                x = self.pairs[place].call(in_turn, (steps[place], steps[place + 1], x), {})
                place += 2
            else:
                x = steps[place](x)
                place += 1
        return x

    def parts(self) -> list[Counted]:
        return [self, *self.pairs.values()]


def is_sequential(function: Any) -> bool:
    """Whether it is PyTorch's own forward of nn.Sequential."""
    code = function.__code__
    return (code.co_filename, code.co_name) == (nn.modules.container.__file__, "forward") and (
        code.co_varnames == ("self", "input", "module") and not code.co_names
    )


class Host(Counted):
    """A module whose own forward runs, with stand-ins for some of what it calls."""

    def __init__(self, function: FunctionType, helpers: dict[str, Helper], forks: bool) -> None:
        super().__init__()
        self.function, self.code = function, function.__code__
        self.helpers = helpers  # by the names of globals
        self.forks = forks  # whether it begins with several linear layers on one input
        stand_ins = {name: helper.standing_in for name, helper in helpers.items()}
        self.twin = with_helpers(function, stand_ins) if helpers else function

    def __deepcopy__(self, memo: dict[int, Any]) -> "Host":
        return Host(self.function, copy.deepcopy(self.helpers, memo), self.forks)

    def call(self, function: Any, inputs: tuple[Any, ...], named: dict[str, Any]) -> Any:
        twin = self.twin
        if function is not self.function or function.__code__ is not self.code:
            twin = function
            for helper in set(self.helpers.values()):
                helper.declined["its forward was replaced"] += 1
        elif twin.__defaults__ is not function.__defaults__ or function.__kwdefaults__:
            twin.__defaults__, twin.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        if self.forks and torch.cuda.is_initialized() and forking.is_capturing():
            with computed_ahead(function, inputs, named) as has_forked:
                self.served += has_forked
                return twin(*inputs, **named)
        return twin(*inputs, **named)

    def parts(self) -> list[Counted]:
        return [self, *(part for x in dict.fromkeys(self.helpers.values()) for part in x.parts())]


def with_helpers(
    function: FunctionType, helpers: Mapping[str, Callable[[Any], Any]]
) -> FunctionType:
    """The same code with the live globals, of which the helpers turn some into stand-ins."""
    live = function.__globals__

    class Globals(dict[str, Any]):
        def __missing__(self, name: str) -> Any:
            value = live[name]
            return helpers[name](value) if name in helpers else value

    # The interpreter itself reads these, and does not ask for what is missing.
    fixed = Globals({name: value for name, value in live.items() if name.startswith("__")})
    twin = FunctionType(function.__code__, fixed, None, function.__defaults__, function.__closure__)
    twin.__dict__ = function.__dict__
    return twin


def through(layer: Layer, function: Any, /, *inputs: Any, **named: Any) -> Any:
    return layer.call(function, inputs, named)


def leading_projections(capture: Capture) -> list[tuple[Held, Term]]:
    """The children that a forward calls on one input, as linear layers, before it does anything
    that cannot be followed. Each comes with its product."""
    groups: dict[Term, dict[int, tuple[Held, Term]]] = collections.defaultdict(dict)
    for module, depth, inputs, terms in capture.visits:
        is_layer = type(vars(module.value).get(STATE)) is Layer
        if depth == 0 and is_layer and [term.op for term in terms] == ["linear"]:
            x, *parameters = terms[0].arguments
            if inputs == (x,) and all(t is None or t.op == "input" for t in (x, *parameters)):
                groups[x].setdefault(id(module.value), (module, terms[0]))
    return next((list(group.values()) for group in groups.values() if len(group) > 1), [])


@contextlib.contextmanager
def computed_ahead(function: Any, inputs: Any, named: Any) -> Iterator[bool]:
    """Runs the leading projections side by side. Each layer's next call gets its result."""
    guards = Guards(function=function, inputs=inputs, named=named)
    capture, layers, results = Capture(guards), [], []
    with contextlib.suppress(Stop, ValueError, RuntimeError):  # each layer will say why for itself
        require_no_observer(guards)
        if not torch._C._is_torch_function_mode_enabled():
            with contextlib.suppress(Stop):
                capture.run(*map(capture.load, ("function", "inputs", "named")))
        require_stock_kernels(capture)
        found = leading_projections(capture) if capture.device == "cuda" else []
        fusions = [Fusion("linear", (term,), {}) for _, term in found]
        if found and not capture.needs_grad and offer().most_rows(fusions[0], "cuda", 0):
            values = [[t and guards.scope[t.origin] for t in term.arguments] for _, term in found]
            x = values[0][0]
            results = forking.side_by_side(x, *({"weight": w, "bias": b} for _, w, b in values))
            layers = [vars(module.value)[STATE] for module, _ in found]
    thread, programs = threading.get_ident(), [layer.program for layer in layers]

    def hand_over(layer: Layer, own: Program, result: torch.Tensor, *call: Any) -> Any:
        if threading.get_ident() != thread:
            return own(*call)
        layer.program = own
        return result if call[1][-1] is x else own(*call)

    for layer, own, result in zip(layers, programs, results, strict=True):
        layer.program = functools.partial(hand_over, layer, own, result)
    try:
        yield bool(layers)
    finally:
        for layer, own in zip(layers, programs, strict=True):
            layer.program = own
