"""Moves a model's modules onto aicf.

A module keeps its identity, parameters and hooks. Only its class changes, to a subclass of the same
name with another forward.
"""

import collections
import copy
import copyreg
import functools
import inspect
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from torch import nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.utils import parametrize

from aicf.torch import _formulas, _fused, _rewrite
from aicf.torch._calls import FLOATS, PLAIN
from aicf.torch._layers import Activation, Layer, Linear, TorchNorm
from aicf.torch._source import source_of

COPYING = ("__reduce__", "__reduce_ex__", "__copy__", "__deepcopy__")


@dataclass(frozen=True)
class Report:
    """Modules go by the names of `named_modules()`."""

    replaced: dict[str, str] = field(default_factory=dict)  # by which op
    fused: dict[str, list[str]] = field(default_factory=dict)  # which calls in its forward
    left: dict[str, str] = field(default_factory=dict)  # why

    def __str__(self) -> str:
        fused = {name: "; ".join(fusions) for name, fusions in self.fused.items()}
        lines = []
        for title, entries in ("replaced", self.replaced), ("fused in", fused), ("left", self.left):
            rows = collections.Counter(
                (re.sub(r"\b\d+\b", "*", name) or "(the model)", text)
                for name, text in entries.items()
            )
            width = max((len(name) for name, _ in rows), default=0)
            lines.append(f"{title} {len(entries)} module{'' if len(entries) == 1 else 's'}")
            lines += [f"  {n:4}  {name:{width}}  {text}" for (name, text), n in rows.items()]
        return "\n".join(lines)


def accelerate(model: nn.Module) -> Report:
    """Moves a model's linear layers, norms and activations onto aicf, in place.

    It computes the same up to rounding, and its parameters and `state_dict` are untouched. A call
    that aicf cannot stand in for runs the model's own code.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"accelerate takes a torch.nn.Module, not {type(model).__name__}")
    modules = dict(model.named_modules())
    for module in modules.values():
        if "_aicf_original" in vars(type(module)):
            module.__class__ = module._aicf_original

    report = Report()
    for name, module in modules.items():
        if not module._modules or parametrize.is_parametrized(module):
            layer = obstacle(module) or layer_for(module)
            if isinstance(layer, str):
                report.left[name] = layer
            else:
                module.__class__ = layer_class(module.__class__, layer)
                report.replaced[name] = str(layer)
        elif own := [key for key, _ in module.named_parameters(recurse=False)]:
            report.left[name] = f"it uses {', '.join(own)} itself"
    # Children come first, since what a parent can fuse depends on them.
    parents = [name for name, module in modules.items() if module._modules and not obstacle(module)]
    fusions = {name: fuse(modules[name]) for name in reversed(parents)}
    report.fused.update((name, fusions[name]) for name in parents if fusions[name])
    return report


def obstacle(module: nn.Module) -> str:
    """Why the module's class must stay, if it must."""
    if "forward" in vars(module):
        return "its forward was replaced"
    if isinstance(module, LazyModuleMixin):
        return "its parameters are not made yet"
    if parametrize.is_parametrized(module):
        return "it is parametrized"
    if any(getattr(type(module), f, None) is not getattr(nn.Module, f, None) for f in COPYING):
        return "its class copies itself in its own way"
    if any("__init_subclass__" in vars(base) for base in type(module).__mro__[:-1]):
        return "its class acts on being subclassed"
    return ""


def layer_for(module: Any) -> Layer | str:
    """The layer, or why there is none."""
    kind, forward = type(module).__name__, type(module).forward
    for parameter in module.parameters():
        if type(parameter) not in PLAIN:
            return f"its parameters are {type(parameter).__name__}"
        if parameter.dtype not in FLOATS:
            return f"its parameters are {parameter.dtype}"
    if type(module).__call__ is not nn.Module.__call__:
        return "its class has its own __call__"
    if kind == "NonDynamicallyQuantizableLinear":
        return "MultiheadAttention reads its weight and never calls it"
    if forward is nn.Linear.forward:
        return Linear(transposed=True)
    if (forward.__module__, forward.__qualname__) == (
        "transformers.pytorch_utils",
        "Conv1D.forward",
    ):
        return Linear(transposed=False)
    if forward in (nn.LayerNorm.forward, nn.RMSNorm.forward):
        if len(module.normalized_shape) != 1:
            return "it normalises over several axes"
        return TorchNorm("layer_norm" if forward is nn.LayerNorm.forward else "rms_norm")
    if forward in (nn.ReLU.forward, nn.SiLU.forward):
        name = "relu" if forward is nn.ReLU.forward else "silu"
        return Activation(name, (("inplace", module.inplace),), in_place=module.inplace)
    if forward is nn.GELU.forward and module.approximate in ("none", "tanh"):
        name = "gelu" if module.approximate == "none" else "gelu_tanh"
        return Activation(name, (("approximate", module.approximate),))
    return _formulas.recognise(module) or f"aicf has no op for {kind}"


def fuse(module: Any) -> list[str]:
    """Gives a parent a forward that fuses its children, and says which."""
    cls = module.__class__
    if cls.forward is nn.Sequential.forward:
        fusions = [
            f"{first} + {second}"
            for (first, a), (second, b) in itertools.pairwise(module._modules.items())
            if (kind_of(a), kind_of(b)) == ("linear", "activation")
        ]
        if fusions:
            module.__class__ = sequential_class(cls)
        return fusions
    source = source_of(inspect.getattr_static(cls, "forward"))
    if source is None:
        return []
    scope = {**source.function.__globals__, "self": module}
    kinds = []
    for name, arguments in _rewrite.callees(source).items():
        callee = look_up(name, scope)
        if arguments == 4 and isinstance(callee, FunctionType) and is_rotation(callee):
            kinds.append((name, "rotation"))
        elif kind := kind_of(callee):
            kinds.append((name, kind))
    module.__class__, fusions = parent_class(cls, tuple(kinds))
    return list(fusions)


def look_up(name: str, scope: dict[str, Any]) -> object:
    """The value of a dotted name, found without running a property."""
    first, *attributes = name.split(".")
    value = scope.get(first)
    for attribute in attributes:
        if isinstance(value, nn.Module) and attribute in value._modules:
            value = value._modules[attribute]
        else:
            value = inspect.getattr_static(value, attribute, None)
    return value


def is_rotation(function: FunctionType) -> bool:
    if function not in _fused.rotations and _formulas.is_rotation(function):
        _fused.rotations.add(function)
    return function in _fused.rotations


def kind_of(callee: object) -> _rewrite.Kind | None:
    layer = _fused.layer_of(callee)
    if isinstance(layer, Linear):
        return "linear"
    if isinstance(layer, Activation) or any(callee is f for f, _ in _fused.FUNCTIONS):
        return "activation"
    if layer is not None:
        return "norm"
    if type(callee) in (nn.Dropout, nn.Identity):
        return "dropout"
    return "adder" if hasattr(type(callee), "_aicf_adding") else None


@functools.cache
def layer_class(cls: Any, layer: Layer) -> Any:
    original: Callable[..., Any] = cls.forward

    @functools.wraps(original)
    def forward(self: nn.Module, *inputs: Any, **named: Any) -> Any:
        result = layer(self, inputs[0]) if len(inputs) == 1 and not named else None
        return original(self, *inputs, **named) if result is None else result

    return subclass(cls, forward=forward, _aicf_layer=layer)


@functools.cache
def sequential_class(cls: Any) -> Any:
    return subclass(cls, forward=_fused.sequential)


@functools.cache
def parent_class(cls: Any, kinds: tuple[tuple[str, Any], ...]) -> tuple[Any, list[str]]:
    source = source_of(cls.forward)
    if source is None or not kinds:
        return cls, []
    forward, fusions = _rewrite.rewrite(source, dict(kinds))
    members: dict[str, object] = {"forward": forward} if fusions else {}
    if cls.__call__ is nn.Module.__call__ and (
        adding := _rewrite.rewrite_to_add(source, dict(kinds))
    ):
        members["_aicf_adding"], members["_aicf_adds_in_tuple"] = adding
    return subclass(cls, _aicf_fused=_fused, **members) if members else cls, fusions


def subclass(cls: Any, **members: object) -> Any:
    """A deep copy of its instances is accelerated too. A pickle is not, and loads without aicf."""

    def deep_copy(self: nn.Module, memo: dict[int, Any]) -> nn.Module:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(cls.__getstate__(self), memo))
        return twin

    def reduce(self: nn.Module, _protocol: int) -> tuple[object, ...]:
        return copyreg._reconstructor, (cls, object, None), cls.__getstate__(self)  # type: ignore[attr-defined]

    names = {name: getattr(cls, name) for name in ("__module__", "__qualname__", "__doc__")}
    copying = {"__deepcopy__": deep_copy, "__reduce_ex__": reduce}
    return type(cls)(cls.__name__, (cls,), {**names, **copying, **members, "_aicf_original": cls})
