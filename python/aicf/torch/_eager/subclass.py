"""Gives a module a subclass of the same name, whose forward goes by way of the module's layer.

The subclass holds no forward of its own. It finds the class's at each look-up, so a patch applies
to an accelerated module exactly when it would to a plain one.
"""

import copy
import copyreg
import functools
import inspect
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import nn
from torch.compiler import is_dynamo_compiling

STATE = "_aicf"  # the attribute that holds a module's layer
# The methods that Transformers' generate() looks up in a model's class, and why aicf leaves them.
DECODING = {"_sample": "", "_beam_search": "it has beams", "_assisted_decoding": "it is assisted"}
frames = torch._C._dynamo.eval_frame
dynamo_callback = frames.get_eval_frame_callback


@functools.lru_cache(maxsize=256)
def stand_in(function: FunctionType) -> Any:
    def forward(self: Any, /, *inputs: Any, **named: Any) -> Any:
        if (
            is_dynamo_compiling()
            or dynamo_callback()
            or (layer := self.__dict__.get(STATE)) is None
        ):
            return function(self, *inputs, **named)
        return layer.call(function, (self, *inputs), named)

    # Dynamo keeps its graphs with the code, and only a few with each.
    forward.__code__ = forward.__code__.replace(co_name=f"aicf {function.__qualname__}")
    functools.wraps(function)(forward)
    forward.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return forward


def stood_in_for(method: Any) -> Any:
    """The function that a method stands in for, or else its own."""
    function = method.__func__
    is_ours = isinstance(function, FunctionType) and function.__globals__ is globals()
    return function.__wrapped__ if is_ours else function


class Inherited:
    """Stands for the method of its name that the original class has at the time."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.base: Any = owner  # the class that holds it
        self.name = name


class Decoding(Inherited):
    def __get__(self, module: Any, cls: Any) -> Any:
        function = getattr(super(self.base, cls), self.name)

        @functools.wraps(function)
        def decode(model: Any, /, *inputs: Any, **named: Any) -> Any:
            layer = vars(model).get(STATE)
            if is_dynamo_compiling() or not hasattr(layer, "decode"):
                return function(model, *inputs, **named)
            return layer.decode(self.name, function, (model, *inputs), named)

        return decode if module is None else MethodType(decode, module)


class Forward(Inherited):
    def __get__(self, module: Any, cls: Any) -> Any:
        own = super(self.base, cls if module is None else module).forward  # type: ignore[misc]
        if is_dynamo_compiling() or type(own) is not MethodType or own.__self__ is not module:
            return own
        function = own.__func__
        return MethodType(stand_in(function), module) if type(function) is FunctionType else own


# Dynamo may trace it as part of a model, but must not compile it as a function of its own.
if hasattr(frames, "set_code_exec_strategy"):
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    frames.set_code_exec_strategy(Forward.__get__.__code__, skip)
else:
    frames.skip_code(Forward.__get__.__code__)


def original_of(cls: Any) -> Any:
    return vars(cls).get("_aicf_original", cls) if isinstance(cls, type) else cls


@functools.cache
def alike(metaclass: type) -> Any:
    """Its classes equal their originals, as `type(m) == nn.Linear` and tables of types need."""
    members = {
        "__eq__": lambda cls, other: original_of(cls) is original_of(other),
        "__hash__": lambda cls: type.__hash__(original_of(cls)),
    }
    return type(metaclass.__name__, (metaclass,), members)


def for_scripting(module: nn.Module) -> nn.Module:
    """TorchScript compiles a forward from its source and its globals."""
    detach(module)
    return module


def subclass_of(cls: Any) -> Any:
    """A deep copy of its instances is accelerated too. A pickle is not, and loads without aicf."""

    def deep_copy(self: nn.Module, memo: dict[int, Any]) -> nn.Module:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(cls.__getstate__(self), memo))
        return twin

    def reduce(self: nn.Module, _protocol: int) -> tuple[object, ...]:
        state = {key: value for key, value in self.__getstate__().items() if key != STATE}
        return copyreg._reconstructor, (cls, object, None), state  # type: ignore[attr-defined]

    names = {name: getattr(cls, name) for name in ("__module__", "__qualname__", "__doc__")}
    members = {"forward": Forward(), "__deepcopy__": deep_copy, "__reduce_ex__": reduce}
    members |= {name: Decoding() for name in DECODING if hasattr(cls, name)}
    members["__prepare_scriptable__"] = getattr(cls, "__prepare_scriptable__", for_scripting)
    # In two steps, so that a patch of the module's own class hides these and does not replace them.
    metaclass: Any = type(cls)
    base = metaclass(cls.__name__, (cls,), {**names, **members})
    return alike(metaclass)(cls.__name__, (base,), {**names, "_aicf_original": cls})


def has_subclass(module: nn.Module) -> bool:
    """Another tool may have put a subclass of its own on top."""
    return hasattr(type(module), "_aicf_original")


def kept_forwards(module: nn.Module) -> dict[str, Any]:
    """The module's forward methods that it holds itself, as when a hook has wrapped them."""
    methods = {key: x for key, x in vars(module).items() if type(x) is MethodType}
    own = type(module).forward
    return {key: x for key, x in methods.items() if x.__self__ is module and stood_in_for(x) is own}


def attach(module: nn.Module, layer: object, subclasses: dict[type, type]) -> None:
    if not has_subclass(module):
        if type(module) not in subclasses:
            subclasses[type(module)] = subclass_of(type(module))
        module.__class__ = subclasses[type(module)]
    for key, method in kept_forwards(module).items():
        vars(module)[key] = MethodType(stand_in(stood_in_for(method)), module)
    vars(module)[STATE] = layer


def detach(module: nn.Module, keeps_class: bool = False) -> None:
    if vars(module).pop(STATE, None) is not None:
        for key, method in list(vars(module).items()):
            if type(method) is MethodType and stood_in_for(method) is not method.__func__:
                vars(module)[key] = MethodType(stood_in_for(method), method.__self__)
    if not keeps_class and original_of(type(module)) is not type(module):
        module.__class__ = original_of(type(module))
