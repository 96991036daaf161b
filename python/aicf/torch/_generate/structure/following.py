"""Follows the Python of a whole model. As in any capture, all that it reads becomes a guard."""

import dataclasses
import operator
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import torch
import transformers
from torch import nn
from transformers.utils import ModelOutput

from aicf.torch._eager.capture import ABSENT, PLAIN, Capture, Method, is_constant, look_up
from aicf.torch._eager.guards import Guards, Held, Stop
from aicf.torch._eager.subclass import Inherited
from aicf.torch._eager.tensors import Tensor
from aicf.torch._fusion.terms import Term
from aicf.torch._generate.structure.frames import LoopingFrame, Super
from aicf.torch._generate.structure.rows import BATCH, DEVICE, Rows, shape_of

MEMBERS = ("_parameters", "_buffers", "_modules")


@dataclass(frozen=True)
class Known:
    """A function that is not followed, since what it does is known."""

    effect: Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Record:
    """An object of which just these attributes are known."""

    name: str
    fields: dict[str, Any]


def name_of(function: Any) -> str:
    """Where its code was written, which `functools.wraps` does not change."""
    if type(function) is not FunctionType:
        return ""
    return f"{function.__globals__.get('__name__')}.{function.__code__.co_name}"


class Follower(Capture):
    tensors: Rows

    def __init__(self, guards: Guards) -> None:
        super().__init__(guards)
        self.tensors = Rows()
        self.loaded: dict[str, Any] = {}

    def load(self, expression: str) -> Any:
        if expression not in self.loaded:
            self.loaded[expression] = super().load(expression)
        return self.loaded[expression]

    def load_tensor(self, held: Held) -> Tensor:
        shape = tuple(self.guards.equal(f"{held.name}.shape"))
        term = Term("input", (), held.value.dtype, len(shape), shape, held.name)
        if not shape and not self.guards.test(f"{held.name}.is_meta"):
            term.op, term.arguments = "number", (self.guards.equal(f"{held.name}.item()"),)
        self.inputs[held.name] = Tensor(term, type(held.value), is_shared=True)
        return self.inputs[held.name]

    def attribute(self, value: Any, name: str) -> Any:
        if (found := self.find(value, name)) is ABSENT:
            raise Stop(f"it reads {name} of an object that has none")
        return found

    def find(self, value: Any, name: str) -> Any:
        """An attribute, or ABSENT."""
        if isinstance(value, Record):
            if name not in value.fields:
                raise Stop(f"it reads {name} of {value.name}")
            return value.fields[name]
        if isinstance(value, Super):
            bases = type(value.receiver.value).__mro__
            later = bases[[base is value.cls for base in bases].index(True) + 1 :]
            found = (vars(base)[name] for base in later if name in vars(base))
            return Method(next(x for x in found if not isinstance(x, Inherited)), value.receiver)
        if type(value) is dict and name in ("get", "pop", "copy"):
            return Known(getattr(value, name))
        if isinstance(value, Held) and isinstance(value.value, transformers.PreTrainedConfig):
            if self.guards.test(f"hasattr({value.name}, {name!r})"):
                return self.load(f"{value.name}.{name}")
            return ABSENT
        if isinstance(value, Held) and isinstance(value.value, nn.Module):
            return self.member(value, name)
        return super().attribute(value, name)

    def member(self, module: Held, name: str) -> Any:
        """As following `nn.Module.__getattr__` would give, with fewer guards."""
        cls = type(module.value)
        is_usual = name_of(look_up(cls, "__getattr__")) == "torch.nn.modules.module.__getattr__"
        if not is_usual or name in vars(module.value) or look_up(cls, name) is not ABSENT:
            return super().attribute(module, name)
        own = self.guards.variable(f"{module.name}.__dict__")
        self.guards.miss_if(f"{name!r} in {own}")
        for kind in MEMBERS:  # of which only one can hold a name
            if name in vars(module.value)[kind]:
                return self.load(f"{own}[{kind!r}][{name!r}]")
        self.guards.miss_if(f"hasattr({module.name}, {name!r})")
        return ABSENT

    def tensor_attribute(self, tensor: Tensor, name: str) -> Any:
        if name in ("shape", "ndim"):
            return shape_of(tensor.term) if name == "shape" else len(shape_of(tensor.term))
        return DEVICE if name == "device" else super().tensor_attribute(tensor, name)

    def call(self, function: Any, inputs: Any, named: dict[str, Any]) -> Any:
        if isinstance(function, Known):
            return function.effect(*inputs, **named)
        if isinstance(function, Method):
            return self.call(function.function, (function.receiver, *inputs), named)
        if isinstance(function, FunctionType):
            return LoopingFrame(self, function).run(inputs, named)
        if isinstance(function, type) and issubclass(function, ModelOutput) and not inputs:
            fields = dict.fromkeys(x.name for x in dataclasses.fields(function)) | named
            return Record("a model's output", fields)
        if function is getattr or function is hasattr:
            found = self.find(*inputs[:2])
            if function is hasattr:
                return found is not ABSENT
            return inputs[2] if found is ABSENT else found
        if function is isinstance:
            return issubclass(self.class_of(inputs[0]), inputs[1])
        if function in (enumerate, zip):
            return tuple(function(*map(self.items, inputs), **named))
        if function is len and isinstance(inputs[0], tuple | list | dict):
            return len(inputs[0])
        if function in (set, range, slice) and is_constant(inputs):
            return (frozenset if function is set else function)(*inputs)
        self.calls = 0  # which limits the size of a layer, and not of a model
        return super().call(function, inputs, named)

    def class_of(self, value: Any) -> type:
        if isinstance(value, Tensor | Held):
            return value.cls if isinstance(value, Tensor) else type(value.value)
        if is_constant(value) or isinstance(value, tuple | list | dict):
            return type(value)
        raise Stop("it asks for the class of a length or an object")

    def call_object(self, held: Held, inputs: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if isinstance(held.value, nn.Module):
            return self.call(look_up(type(held.value), "__call__"), (held, *inputs), named)
        return super().call_object(held, inputs, named)

    def operate(self, symbol: str, *operands: Any) -> Any:
        left, right = operands[0], operands[-1]
        if symbol == "[]" and isinstance(left, Record) and type(right) is int:
            return [value for value in left.fields.values() if value is not None][right]
        if symbol == "[]" and isinstance(left, Held) and type(left.value) is nn.ModuleList:
            return self.items(left)[right]
        if symbol == "is" and isinstance(left, Held) and isinstance(right, Held):
            return self.guards.test(f"{left.name} is {right.name}")
        if symbol == "in" and type(right) is dict:
            return left in right
        if symbol in ("^", "%") and is_constant(operands):
            return (operator.xor if symbol == "^" else operator.mod)(left, right)
        if symbol == "*" and (left is BATCH and right == 1):
            return BATCH
        return super().operate(symbol, *operands)

    def items(self, sequence: Any, count: int | None = None) -> tuple[Any, ...]:
        if isinstance(sequence, Held) and type(sequence.value) is nn.ModuleList:
            members = self.guards.variable(f"{sequence.name}.__dict__['_modules']")
            keys = self.guards.equal(f"tuple({members})")
            sequence = [self.load(f"{members}[{key!r}]") for key in keys]
        is_iterable = isinstance(sequence, frozenset | range)
        return super().items(tuple(sequence) if is_iterable else sequence, count)

    def truth(self, value: Any) -> bool:
        return isinstance(value, Record) or super().truth(value)

    def check_tensors(self, value: Any) -> None:
        if isinstance(value, Held) and isinstance(value.value, torch.Tensor):
            kind = value.value.dtype if type(value.value) in PLAIN else type(value.value).__name__
            raise Stop(f"it has a parameter of {kind}")
        super().check_tensors(value)
