"""Reads the live state of a program, and writes down how to check that it still holds.

Everything is read by evaluating an expression, and the guard is that same expression. So nothing
can be assumed without being checked.
"""

import functools
import types
from dataclasses import dataclass
from typing import Any

import torch

from aicf import _native

NUMBERS_AND_TEXT = (int, float, str)
# Those whose identity is all that matters, until an attribute is read.
SINGLETONS = (
    *(type(None), bool, type(Ellipsis), torch.dtype, type, types.ModuleType),
    *(types.FunctionType, types.CodeType, types.BuiltinFunctionType, types.MethodDescriptorType),
    types.WrapperDescriptorType,
)
HEAP_TYPE = 1 << 9


class Stop(Exception):
    """The code does something that cannot be proven harmless, so it has to run itself."""


class Obstacle(Stop):
    """The code could be followed, but not with these tensors or settings."""


@dataclass(frozen=True)
class Held:
    """A mutable object, whose class is guarded."""

    value: Any
    name: str  # of the variable that holds it


@functools.lru_cache(maxsize=4096)
def compiled(expression: str) -> types.CodeType:
    return compile(expression, "<aicf guard>", "eval")


class Guards:
    def __init__(self, **variables: Any) -> None:
        self.lines: dict[str, None] = {}  # which return MISS unless all is as it was
        self.constants: dict[str, Any] = {}  # the lines' globals
        self.scope = dict(variables)
        self.names: dict[object, str] = {}  # by a constant's id, or a variable's expression
        self.frozen: set[int] = set()  # ids, since an accelerated class equals its original

    def evaluate(self, expression: str) -> Any:
        return eval(compiled(expression), self.scope)

    def constant(self, value: Any) -> str:
        if id(value) not in self.names:
            name = self.names[id(value)] = f"c{len(self.names)}"
            self.scope[name] = self.constants[name] = value
        return self.names[id(value)]

    def variable(self, expression: str) -> str:
        if expression not in self.names:
            value = self.evaluate(expression)
            name = self.names[expression] = f"v{len(self.names)}"
            self.scope[name] = value
            self.lines[f"{name} = {expression}"] = None
        return self.names[expression]

    def miss_if(self, condition: str) -> None:
        self.lines[f"if {condition}: return MISS"] = None

    def test(self, expression: str) -> bool:
        holds = bool(self.evaluate(expression))
        self.miss_if(f"not ({expression})" if holds else expression)
        return holds

    def equal(self, expression: str) -> Any:
        value = self.evaluate(expression)
        self.miss_if(f"{expression} != {self.constant(value)}")
        return value

    def same(self, expression: str) -> Any:
        value = self.evaluate(expression)
        self.miss_if(f"{expression} is not {self.constant(value)}")
        return value

    def calling(self, function: Any, arguments: str = "") -> str:
        return f"{self.constant(function)}({arguments})"

    def freeze(self, cls: type) -> None:
        """Guards all the attributes of a class and its bases at once."""
        if id(cls) in self.frozen or not cls.__flags__ & HEAP_TYPE:
            return
        self.frozen.add(id(cls))
        if not self.equal(self.calling(_native.version_of, self.constant(cls))):
            raise Stop(f"{cls.__name__} has been changed too often")

    def read(self, expression: str) -> Any:
        """A value that cannot change, or else a Held."""
        value = self.evaluate(expression)
        if issubclass(type(value), SINGLETONS):
            return self.same(expression)
        name = self.variable(expression)
        self.freeze(self.same(f"type({name})"))
        if type(value) not in NUMBERS_AND_TEXT:
            return Held(value, name)
        return self.equal(name) if value == value else self.same(name)
