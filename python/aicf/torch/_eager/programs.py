"""Captures a call, and writes the Python function that stands in for it.

    def program(function, inputs, named):
        if <anything that the capture read has changed>: return MISS
        ...
        return linear(x=v3, weight=v8, bias=None, activation="gelu")

A program has no effect but its result, so the model's own code can always run in its place.
"""

import collections
import functools
import itertools
import re
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import torch
from torch import nn
from torch.autograd import forward_ad, profiler

from aicf import _native
from aicf.torch import _kernels
from aicf.torch._eager import differentiable, forking
from aicf.torch._eager.capture import Capture
from aicf.torch._eager.guards import Guards, Obstacle, Stop
from aicf.torch._eager.subclass import STATE
from aicf.torch._eager.tensors import Call, Tensor
from aicf.torch._fusion.patterns import Fusion, fuse
from aicf.torch._fusion.policy import offer, op_of
from aicf.torch._fusion.terms import Graph, Term, terms_in

Program = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]

# Other exceptions steer the caller, as the one with which a checkpoint ends its recomputation.
REFUSALS = (ValueError, RuntimeError, TypeError, IndexError)
MOST_REFUSALS = 256
TEMPORARY = re.compile(r"\bt\d+\b")
NEEDS_GRAD = "a gradient is needed"
IS_SLOWER = "PyTorch is as fast here"
# What a kernel stands in for, besides the terms' own ops.
INNER_OPS = {"mm", "bmm", "addmm", "matmul", "native_layer_norm", "_fused_rms_norm", "_to_copy"}


@dataclass(frozen=True)
class Declined:
    reason: str


MISS = Declined("its guards failed")


class Slower(Obstacle):
    """PyTorch is as fast, for the captured module and a first tensor of at least this size."""

    def __init__(self, tensor: torch.Tensor, least: float) -> None:
        super().__init__(IS_SLOWER)
        self.tensor, self.least = tensor, least


def program_for(
    function: Any, inputs: tuple[Any, ...], named: dict[str, Any]
) -> tuple[Program, bool]:
    """Also says whether other modules may use it."""
    guards, is_shareable = Guards(function=function, inputs=inputs, named=named), True
    try:
        steps = Writer(*follow(guards)).lines()
    except Stop as stop:
        if isinstance(stop, Slower) and (few := few_guards(inputs, stop)):
            guards, is_shareable = few, False
        steps = [f"return {guards.constant(Declined(str(stop)))}"]
    return program_of(guards, steps), is_shareable


def program_of(guards: Guards, steps: list[str]) -> Program:
    lines = [
        "def program(function, inputs, named):",
        " try:",
        *(f"  {line}" for line in guards.lines),
        " except Exception: return MISS",
        *(f" {line}" for line in steps),
    ]
    scope = {**guards.constants, "MISS": MISS}
    exec(compile("\n".join(lines), "<aicf program>", "exec"), scope)
    program: Program = scope.pop("program")
    return program


def few_guards(inputs: tuple[Any, ...], slower: Slower) -> Guards | None:
    """Most calls on the CPU are declined. That is always right, so it needs few guards."""
    place = next((i for i, x in enumerate(inputs) if x is slower.tensor), None)
    if place is None or not slower.tensor.is_cpu:
        return None
    guards = Guards(inputs=inputs)
    x = guards.variable(f"inputs[{place}]")
    guards.equal(guards.calling(_native.revision))
    guards.test(f"{x}.is_cpu")
    guards.same(f"{x}.dtype")
    if slower.least:
        guards.test(f"{x}.numel() < {slower.least}")
    return guards


def follow(guards: Guards) -> tuple[Capture, Any]:
    """The capture of the call, and its result."""
    guards.miss_if(guards.calling(torch._C._is_torch_function_mode_enabled))
    guards.equal(guards.calling(_native.revision))
    # Training comes to this at every call, so it is decided first.
    function, inputs = guards.scope["function"], guards.scope["inputs"]
    is_forward = isinstance(function, FunctionType) and inputs and isinstance(inputs[0], nn.Module)
    if is_forward and torch.is_grad_enabled() and not offer().is_batch_invariant:
        last = f"{guards.calling(torch.is_grad_enabled)} and inputs[-1].requires_grad"
        if type(inputs[-1]) is torch.Tensor and guards.test(last):
            raise Obstacle(NEEDS_GRAD)
    require_no_observer(guards)
    capture = Capture(guards)
    return capture, capture.run(*map(capture.load, ("function", "inputs", "named")))


def require_no_observer(guards: Guards) -> None:
    """Each of these would have to see the calls that a program leaves out."""
    for condition, reason in (
        (guards.calling(torch._C._is_tracing), "it is being traced"),
        (guards.calling(torch._C._len_torch_dispatch_stack), "a dispatch mode is on"),
        (guards.calling(torch._C._are_functorch_transforms_active), "torch.func is at work"),
        (f"{guards.constant(forward_ad)}._current_level >= 0", "forward-mode AD is on"),
    ):
        if guards.test(condition):
            raise Obstacle(reason)


def require_stock_kernels(capture: Capture) -> None:
    """`torch.library` can replace the kernels of PyTorch's own ops."""
    count = capture.guards.equal(f"len({capture.guards.constant(torch.library._impls)})")
    ops = {term.op.removesuffix("_tanh") for term in capture.tensors.made} | INNER_OPS
    if replaced := ops & replaced_ops(count):
        raise Obstacle(f"PyTorch's {min(replaced)} has been replaced")


def require_stock_methods(guards: Guards) -> None:
    """Our gradients call tensors' methods, where PyTorch's own would pass over a patch of them."""
    guards.freeze(torch.Tensor)
    for name, method in vars(torch.Tensor).items():
        is_python = isinstance(method, FunctionType) and hasattr(torch._C.TensorBase, name)
        if is_python and not method.__globals__.get("__name__", "").startswith("torch."):
            raise Obstacle(f"Tensor.{name} has been replaced")


@functools.lru_cache(maxsize=1)
def replaced_ops(_count: int) -> set[str]:
    keys = (key.split("/") for key in torch.library._impls)
    return {
        name.split(".")[0]
        for space, name, key in (key for key in keys if len(key) == 3)
        if space == "aten" and key.endswith(("CPU", "CUDA", "Autograd"))
    }


def tensors_in(result: Any) -> list[Term]:
    if isinstance(result, tuple):
        return [term for item in result for term in tensors_in(item)]
    if not isinstance(result, Tensor | None):
        raise Stop("it returns something other than tensors")
    return [result.term] if result else []


def siblings(fusions: dict[Term, Fusion]) -> list[list[Fusion]]:
    """The groups of linear layers that need nothing but parameters and one same input."""
    groups = collections.defaultdict(list)
    for fusion in fusions.values():
        is_plain = (
            fusion.kernel == "linear" and "addend" not in fusion.arguments and not fusion.view
        )
        if is_plain and all(term.op == "input" for term in fusion.operands[1:]):
            groups[fusion.arguments["x"]].append(fusion)
    return [group for group in groups.values() if len(group) > 1]


def first_tensor(term: Term) -> Term:
    """Among an elementwise step's arguments, the one whose layout PyTorch gives the result."""
    return next(terms_in(term.origin.inputs))


class Writer:
    def __init__(self, capture: Capture, result: Any) -> None:
        self.capture, self.guards, self.result = capture, capture.guards, result
        self.graph = Graph(tensors_in(result))
        self.first = next(iter(capture.inputs), "")  # its rows stand for those of all tensors
        self.least_declined = 0.0  # of its elements
        self.fusions = fuse(self.graph, self.is_wanted)
        if not self.fusions:
            if not fuse(self.graph, lambda _: True):
                raise Stop("aicf has no op for what it computes")
            if capture.needs_grad:
                raise Obstacle(NEEDS_GRAD)
            raise Slower(self.guards.scope[self.first], self.least_declined)
        require_stock_kernels(capture)
        if capture.needs_grad:
            require_stock_methods(self.guards)
        self.is_profiled = self.guards.test(
            f"{self.guards.constant(profiler)}._is_profiler_enabled"
        )
        groups = (
            siblings(self.fusions) if capture.device == "cuda" and not capture.needs_grad else []
        )
        forks = groups and self.guards.test(self.guards.calling(forking.is_capturing))
        self.forks = {fusion: group for group in groups for fusion in group} if forks else {}
        self.names = {x.term: name for name, x in capture.inputs.items()}
        self.steps: list[str] = []
        self.replayed: set[Term] = set()
        self.numbers = itertools.count()

    def is_wanted(self, fusion: Fusion) -> bool:
        capture, scope = self.capture, self.guards.scope
        if fusion.kernel == "rope":  # its result must be laid out like its input
            if any(term.op == "cat" for term in Graph([first_tensor(fusion.results[0])]).order):
                return False
        elif capture.needs_grad and not offer().is_batch_invariant:
            return False
        lengths = width, _ = scope[self.first].shape[-1], 1
        if fusion.product is not None:
            source = Graph([fusion.arguments["weight"]]).order[0]
            shape = f"{source.origin}.shape"  # which decides only on the CPU
            read = self.guards.equal if capture.device == "cpu" else self.guards.evaluate
            lengths = tuple(read(shape))[:: 1 if fusion.kernel == "linear" else -1]
        rows = offer().most_rows(fusion, capture.device, *lengths[:2])
        if rows in (0, float("inf")):
            return bool(rows)
        if self.guards.test(f"{self.first}.numel() <= {rows * width}"):
            return True
        self.least_declined = max(self.least_declined, rows * width + 1)
        return False

    def lines(self) -> list[str]:
        result = self.expression(self.result)
        refusals = self.guards.constant({})
        shapes = f"({''.join(f'{name}.shape, ' for name in self.capture.inputs)})"
        return [
            f"if {refusals} and {shapes} in {refusals}: return {refusals}[{shapes}]",
            "try:",
            *(f" {step}" for step in with_early_frees(self.steps, result)),
            f"except {self.guards.constant(REFUSALS)} as error:",
            f" return {self.guards.calling(refusal, f'error, {shapes}, {refusals}')}",
            *self.counts(),
            f"return {result}",
        ]

    def counts(self) -> list[str]:
        """The layers that the program passes over count its calls as their own."""
        lines = []
        for visit in self.capture.visits:
            if visit.terms and STATE in vars(visit.module.value):
                layer = f"{self.guards.variable(f'{visit.module.name}.__dict__')}[{STATE!r}]"
                if self.replayed.issuperset(visit.terms):
                    lines.append(f"{layer}.declined[{IS_SLOWER!r}] += 1")
                else:
                    lines.append(f"{layer}.served += 1")
        return lines

    def expression(self, value: Any) -> str:
        if isinstance(value, Tensor):
            return self.expression(value.term)
        if isinstance(value, Term):
            if value not in self.names:
                self.compute(value)
            return self.names[value]
        if isinstance(value, tuple):
            return f"({''.join(f'{self.expression(item)}, ' for item in value)})"
        if isinstance(value, slice):
            return "slice" + self.expression((value.start, value.stop, value.step))
        return self.guards.constant(value)

    def call(self, function: Any, inputs: Any = (), named: Any = ()) -> str:
        keywords = (f"{key}={self.expression(value)}" for key, value in dict(named).items())
        return self.guards.calling(function, ", ".join([*map(self.expression, inputs), *keywords]))

    def assign(self, terms: Any, expression: str) -> None:
        self.names.update({term: f"t{next(self.numbers)}" for term in terms})
        self.steps.append(f"{', '.join(self.names[term] for term in terms)} = {expression}")

    def compute(self, term: Term) -> None:
        fusion = self.fusions.get(term)
        if fusion is None:
            self.replayed.add(term)
            self.assign([term], self.call(*term.origin))
        elif group := self.forks.get(fusion):
            layers = [{k: v for k, v in each.arguments.items() if k != "x"} for each in group]
            texts = [self.expression(fusion.arguments["x"])]
            texts += [self.call(dict, named=layer) for layer in layers]
            kernel = self.labelled(forking.side_by_side, fusion)
            results = [each.results[0] for each in group]
            self.assign(results, self.guards.calling(kernel, ", ".join(texts)))
        else:
            kernel = getattr(differentiable if self.capture.needs_grad else _kernels, fusion.kernel)
            arguments = dict(fusion.arguments)
            if "addend" in arguments:
                kernel, arguments["leads"] = adding(kernel), addend_leads(fusion)
            expression = self.call(self.labelled(kernel, fusion), named=arguments)
            if fusion.view is not None:  # detached, since the model's own result is no view
                view: Call = fusion.view.origin
                lengths = self.expression(view.inputs[1:])
                expression = f"{expression}.view(*{lengths}).detach()"
            self.assign(fusion.results, expression)

    def labelled(self, kernel: Callable[..., Any], fusion: Fusion) -> Callable[..., Any]:
        if not self.is_profiled:
            return kernel
        label = "aicf::" + op_of(fusion).removeprefix("aicf.")

        def profiled(*inputs: Any, **named: Any) -> Any:
            with torch._C._profiler._RecordFunctionFast(label):
                return kernel(*inputs, **named)

        return profiled


def with_early_frees(steps: list[str], result: str) -> list[str]:
    """Deletes each temporary after its last use, so that no more memory is held than needed."""
    seen, lines = set(TEMPORARY.findall(result)), []
    for step in reversed(steps):
        last_used = sorted(set(TEMPORARY.findall(step)) - seen)
        seen.update(last_used)
        lines.append(f"{step}; del {', '.join(last_used)}" if last_used else step)
    return lines[::-1]


def addend_leads(fusion: Fusion) -> bool:
    steps = Graph(fusion.results).order
    addend = fusion.arguments["addend"]
    return any(term.op == "add" and first_tensor(term) is addend for term in steps)


def adding(kernel: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    """A sum is laid out like its first term, which may be the addend."""

    def add(addend: torch.Tensor, leads: bool, **others: Any) -> torch.Tensor:
        result = kernel(addend=addend, **others)
        if addend.ndim > result.ndim or (leads and not addend.is_contiguous()):
            if addend.shape != result.shape:
                raise ValueError("the addend is broadcast")
            return torch.empty_like(addend).copy_(result)
        return result

    return add


def refusal(error: Exception, shapes: Any, known: dict[Any, Declined]) -> Declined:
    """A bad argument gets PyTorch's own error next. That aicf cannot run is said once."""
    declined = Declined(str(error).partition("\n")[0])
    frames = traceback.walk_tb(error.__traceback__)
    is_ours = any(frame.f_globals is vars(_kernels) for frame, _ in frames)
    if (
        is_ours
        and isinstance(error, RuntimeError)
        and not isinstance(error, torch.OutOfMemoryError)
    ):
        warnings.warn(f"PyTorch stands in for aicf: {error}", stacklevel=2)
        if len(known) == MOST_REFUSALS:
            known.clear()
        known[shapes] = declined
    return declined
