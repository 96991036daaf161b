"""Follows a call through Python down to PyTorch's built-in functions, and guards all that it reads.

Nothing is taken on trust by its name: `nn.Module.__call__`, `nn.Linear.forward` and `F.silu` are
followed like the model's own code, so a patch of any of them is seen. None of that code runs.
"""

import functools
import math
import operator
import types
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import nn

from aicf.torch._eager.bytecode import Frame
from aicf.torch._eager.guards import SINGLETONS, Guards, Held, Obstacle, Stop
from aicf.torch._eager.subclass import STATE, Inherited
from aicf.torch._eager.tensors import Tensor, Tensors, exactly, size
from aicf.torch._fusion.terms import FLOATS, Term

MOST_CALLS = 400
PLAIN = (torch.Tensor, nn.Parameter)
SEQUENCES = (tuple, list, torch.Size)
ABSENT = object()
OPERATORS = {
    **{"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "**": "pow"},
    **{"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"},
    **{"[]": "getitem", "neg": "neg"},
}
# On constants, these give constants.
PURE = (float, int, bool, abs, min, max, len, tuple, torch.finfo)
# The guards see to it that these are false.
NEVER = (
    *(torch._C._has_torch_function, torch._C._has_torch_function_unary),
    *(torch._C._has_torch_function_variadic, torch._C._get_tracing_state),
)


@dataclass(frozen=True)
class Method:
    function: Any
    receiver: Any


class Visit(NamedTuple):
    """A call of a module."""

    module: Held
    depth: int  # 0 for one that the captured function calls itself
    inputs: tuple[Any, ...]
    terms: list[Term]  # that it made


def look_up(cls: type, name: str) -> Any:
    found = (vars(base).get(name, ABSENT) for base in cls.__mro__)
    return next((x for x in found if x is not ABSENT and not isinstance(x, Inherited)), ABSENT)


def is_constant(value: Any) -> bool:
    if isinstance(value, slice):
        return is_constant((value.start, value.stop, value.step))
    if isinstance(value, tuple | list | frozenset):
        return all(map(is_constant, value))
    return isinstance(value, (int, float, str, *SINGLETONS))


def is_pytorchs(function: Any) -> bool:
    """Whether it is one of the C functions that compute on tensors."""
    if isinstance(function, types.MethodDescriptorType | types.WrapperDescriptorType):
        return function.__objclass__ is torch._C.TensorBase
    return isinstance(function, types.BuiltinFunctionType) and (
        function.__self__ is torch._C._nn
        or function is getattr(torch._C._VariableFunctionsClass, function.__name__, None)
    )


class Capture:
    """A survey asks what the code could do: it passes over hooks, dropout and gradients."""

    def __init__(self, guards: Guards, is_survey: bool = False) -> None:
        self.guards, self.is_survey = guards, is_survey
        self.tensors = Tensors(self.autocast, is_survey)
        self.inputs: dict[str, Tensor] = {}  # by the variables that hold them
        self.visits: list[Visit] = []
        self.device = ""
        self.needs_grad = False
        self.depth = self.calls = 0

    def run(self, function: Any, inputs: Any, named: Any) -> Any:
        try:
            return self.call(function, self.items(inputs), self.entries(named))
        except Stop:
            raise
        except Exception as error:  # which the code would raise too, or has a handler for
            raise Stop(f"following it ends in {type(error).__name__}: {error}") from error

    def autocast(self) -> Any:
        guards, device = self.guards, repr(self.device)
        if self.is_survey or not guards.test(guards.calling(torch.is_autocast_enabled, device)):
            return None
        return guards.same(guards.calling(torch.get_autocast_dtype, device))

    def load(self, expression: str) -> Any:
        value = self.guards.read(expression)
        if not isinstance(value, Held):
            return value
        if type(value.value) in SEQUENCES:
            count = self.guards.equal(f"len({value.name})")
            items = [self.load(f"{value.name}[{i}]") for i in range(count)]
            return items if type(value.value) is list else tuple(items)
        if type(value.value) in PLAIN and self.guards.same(f"{value.name}.dtype") in FLOATS:
            return self.inputs.get(value.name) or self.load_tensor(value)
        return value

    def load_tensor(self, held: Held) -> Tensor:
        guards, name, rank = self.guards, held.name, None
        if not self.is_survey:
            if not self.device:  # the kernels refuse any other tensor that is elsewhere
                kinds = (kind for kind in ("cuda", "cpu") if guards.test(f"{name}.is_{kind}"))
                self.device = next(kinds, "")
            if not self.device:
                raise Obstacle("its tensors are on neither a GPU nor the CPU")
            if type(held.value) is torch.Tensor and guards.test(f"{name}.is_nested"):
                raise Obstacle("a tensor is nested")
            if guards.test(guards.calling(torch.is_grad_enabled)):
                self.needs_grad |= guards.test(f"{name}.requires_grad")
        if type(held.value) is nn.Parameter or self.inputs:
            rank = guards.equal(f"{name}.ndim")
        if rank == 0 or (rank is None and not guards.test(f"{name}.ndim")):
            raise Obstacle("a tensor has no axis")  # and so would promote otherwise
        term = Term("input", (), held.value.dtype, rank, origin=name)
        self.inputs[name] = Tensor(term, type(held.value), is_shared=True)
        return self.inputs[name]

    def read(self, owner: object, path: str) -> Any:
        return self.load(self.guards.constant(owner) + path)

    def global_of(self, function: Any, name: str) -> Any:
        if type(function.__globals__) is not dict:
            raise Stop(f"{function.__qualname__} has no ordinary globals")
        if name in function.__globals__:
            return self.read(function.__globals__, f"[{name!r}]")
        self.guards.miss_if(f"{name!r} in {self.guards.constant(function.__globals__)}")
        return self.read(function.__builtins__, f"[{name!r}]")

    def attribute(self, value: Any, name: str) -> Any:
        if isinstance(value, Tensor):
            return self.tensor_attribute(value, name)
        if isinstance(value, Held):
            return self.object_attribute(value, name)
        if isinstance(value, types.ModuleType) or value is torch._C._VariableFunctionsClass:
            return self.read(value, f".{name}")
        if isinstance(value, type) and isinstance(look_up(value, name), types.FunctionType):
            return self.read(value, f".{name}")
        if isinstance(value, torch.finfo | torch.dtype) and is_constant(getattr(value, name)):
            return getattr(value, name)
        raise Stop(f"it reads {name} of a {type(value).__name__}")

    def tensor_attribute(self, tensor: Tensor, name: str) -> Any:
        self.guards.freeze(tensor.cls)
        found = look_up(tensor.cls, name)
        if isinstance(found, types.FunctionType) or is_pytorchs(found):
            return Method(found, tensor)
        if found is torch._C.TensorBase.dtype:
            return tensor.term.dtype
        if found is torch._C.TensorBase.shape:
            return size(torch._C.TensorBase.size, tensor)
        raise Stop(f"it reads a tensor's {name}")

    def object_attribute(self, held: Held, name: str) -> Any:
        guards, cls = self.guards, type(held.value)
        if isinstance(held.value, torch.Tensor):
            raise unfit(held)
        if not isinstance(look_up(cls, "__getattribute__"), types.WrapperDescriptorType):
            raise Stop(f"{cls.__name__} finds its attributes in its own way")
        found = look_up(cls, name)
        if name == "__dict__" or type(found) is types.MemberDescriptorType:
            return self.load(f"{held.name}.{name}")
        if type(found) is property:
            return self.call(found.fget, (held,), {})
        if hasattr(type(found), "__set__"):
            raise Stop(f"{cls.__name__}.{name} is computed")
        if cls.__dictoffset__:
            own = guards.variable(f"{held.name}.__dict__")
            if name in guards.scope[own]:
                return self.load(f"{own}[{name!r}]")
            guards.miss_if(f"{name!r} in {own}")
        if found is ABSENT:
            return self.call(look_up(cls, "__getattr__"), (held, name), {})
        if type(found) is types.FunctionType:
            return Method(found, held)
        if type(found) is staticmethod:
            return self.read(found, ".__func__")
        if hasattr(type(found), "__get__"):
            raise Stop(f"{cls.__name__}.{name} is computed")
        return found if found is None else self.read(found, "")

    def call(self, function: Any, inputs: Any, named: dict[str, Any]) -> Any:
        self.calls += 1
        if self.calls > MOST_CALLS:
            raise Stop("it makes too many calls")
        if isinstance(inputs, Term):  # a shape that is spread over the arguments
            if not isinstance(function, Method) or function.function.__name__ not in (
                "view",
                "reshape",
            ):
                raise Stop("it spreads a shape over a call")
            inputs = (inputs,)
        if isinstance(function, Method):
            return self.call(function.function, (function.receiver, *inputs), named)
        if isinstance(function, types.FunctionType):
            return Frame(self, function).run(inputs, named)
        if isinstance(function, Held):
            return self.call_object(function, inputs, named)
        if is_pytorchs(function):
            self.check_tensors((inputs, *named.values()))
            return self.tensors.call(function, inputs, named)
        if any(function is each for each in NEVER):
            self.check_tensors(inputs)
            return False
        is_pure = any(function is f for f in PURE) or getattr(function, "__self__", None) is math
        if is_pure and is_constant(inputs) and not named:
            return function(*inputs)
        if function is isinstance and isinstance(inputs[0], Tensor) and inputs[1] is torch.Tensor:
            return True
        raise Stop(f"it calls {getattr(function, '__qualname__', type(function).__name__)}")

    def check_tensors(self, value: Any) -> None:
        if isinstance(value, Held):
            raise unfit(value)
        for item in value if isinstance(value, tuple | list) else ():
            self.check_tensors(item)

    def call_object(self, held: Held, inputs: tuple[Any, ...], named: dict[str, Any]) -> Any:
        cls = type(held.value)
        if cls is types.MethodType:
            function, receiver = (self.load(f"{held.name}.__{x}__") for x in ("func", "self"))
            return self.call(function, (receiver, *inputs), named)
        if cls is functools.partial:
            function, fixed, keywords = (
                self.attribute(held, x) for x in ("func", "args", "keywords")
            )
            return self.call(function, (*fixed, *inputs), {**self.entries(keywords), **named})
        if not isinstance(held.value, nn.Module):
            return self.call(look_up(cls, "__call__"), (held, *inputs), named)

        own = self.guards.variable(f"{held.name}.__dict__")
        is_accelerated = self.guards.test(f"{STATE!r} in {own}")
        if not is_accelerated and self.guards.test(f"{own}['_parameters']"):
            raise Obstacle(f"its {cls.__name__} is not accelerated")
        for hooks in () if self.is_survey else ("_forward_hooks", "_forward_pre_hooks"):
            if self.guards.test(f"{own}[{hooks!r}]"):
                raise Obstacle(f"its {cls.__name__} has a hook")
        start = len(self.tensors.made)
        terms = tuple(x.term if isinstance(x, Tensor) else x for x in inputs)
        self.depth += 1
        entry = look_up(cls, "forward" if self.is_survey else "__call__")
        result = self.call(entry, (held, *inputs), named)
        self.depth -= 1
        self.visits.append(Visit(held, self.depth, terms, self.tensors.made[start:]))
        return result

    def operate(self, symbol: str, *operands: Any) -> Any:
        left, right = operands[0], operands[-1]
        if symbol == "is":
            if not any(isinstance(x, SINGLETONS) for x in operands):
                raise Stop("it compares identities")
            return left is right
        if symbol in ("in", "[]") and isinstance(
            mapping := right if symbol == "in" else left, Held
        ):
            key = left if symbol == "in" else right
            if type(mapping.value) not in (dict, OrderedDict) or type(key) is not str:
                raise Stop(f"it looks into a {type(mapping.value).__name__}")
            if symbol == "in":
                return self.guards.test(f"{key!r} in {mapping.name}")
            return self.load(f"{mapping.name}[{key!r}]")
        if symbol == "in" and is_constant(operands):
            return left in right
        is_in_place = symbol not in OPERATORS
        if symbol.removesuffix("=") not in OPERATORS and is_in_place:
            raise Stop(f"it uses the operator {symbol}")
        name = OPERATORS[symbol.removesuffix("=") if is_in_place else symbol]
        if isinstance(left, Tensor):
            special = f"__i{name}__" if is_in_place else f"__{name}__"
            return self.call(self.attribute(left, special), operands[1:], {})
        if isinstance(right, Tensor) and type(left) in (int, float):
            return self.call(self.attribute(right, f"__r{name}__"), (left,), {})
        if is_in_place and isinstance(left, list):
            raise Stop("it changes a list")
        is_packing = isinstance(left, tuple | list | dict) and (
            (name == "getitem" and is_constant(right))
            or (name == "add" and type(right) is type(left))
        )
        if is_packing or is_constant(operands):
            return getattr(operator, name)(*operands)
        if name in ("add", "sub", "mul", "floordiv", "getitem"):
            return size(getattr(operator, name), *operands)
        raise Stop("it compares lengths or objects")

    def truth(self, value: Any) -> bool:
        if isinstance(value, Held) and type(value.value) in (dict, OrderedDict):
            return self.guards.test(value.name)
        if is_constant(value) or isinstance(value, tuple | list | dict):
            return bool(value)
        raise Stop("it branches on a tensor, a length or an object")

    def items(self, sequence: Any, count: int | None = None) -> tuple[Any, ...]:
        if isinstance(sequence, Term) and count is not None:
            checked = size(exactly, sequence, count)
            return tuple(size(operator.getitem, checked, i) for i in range(count))
        if not isinstance(sequence, tuple | list):
            raise Stop("it unpacks something other than a tuple")
        return tuple(sequence if count is None else exactly(sequence, count))

    def entries(self, mapping: Any) -> dict[str, Any]:
        if isinstance(mapping, Held) and type(mapping.value) is dict:
            keys = self.guards.equal(f"tuple({mapping.name})") if self.truth(mapping) else ()
            mapping = {key: self.operate("[]", mapping, key) for key in keys}
        if not isinstance(mapping, dict) or not all(type(key) is str for key in mapping):
            raise Stop("it has a mapping other than of keywords")
        return mapping

    def joined(self, first: Any, second: Any) -> Any:
        """A tuple, or a term if the length of either is unknown."""
        if isinstance(first, Term) or isinstance(second, Term):
            return size(operator.add, size(tuple, first), size(tuple, second))
        return (*self.items(first), *self.items(second))


def unfit(held: Held) -> Stop:
    if type(held.value) in PLAIN:
        return Obstacle(f"a tensor is {held.value.dtype}")
    return Obstacle(f"it is given a {type(held.value).__name__}")
