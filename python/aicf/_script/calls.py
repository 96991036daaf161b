"""A call as the plugin tells it, and calling a user's function on its operands."""

import functools
import inspect
import math
import os
import struct
import sysconfig
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

# By their values in <aicf/abi.h>.
ERROR, NOT_IMPLEMENTED, INVALID_ARGUMENT = 1, 2, 3
IN, OUT, IN_OUT = 0, 1, 2
INT, FLOAT, BOOL, ENUM, DTYPE, INTS = range(6)
ABSENT = -(2**63)

LIBRARIES = (
    os.path.dirname(os.path.dirname(__file__)),
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
)


class Failure(Exception):
    status = ERROR

    def fields(self) -> dict[str, Any]:
        return {"error": str(self), "status": self.status}


class Declined(Failure):
    status = NOT_IMPLEMENTED


class Mistake(Failure):
    status = INVALID_ARGUMENT


@dataclass(frozen=True)
class Operand:
    name: str
    role: int
    slot: int
    dtype: str = ""  # empty: it is absent
    shape: list[int] = field(default_factory=list)
    strides: list[int] = field(default_factory=list)
    alignment: int = 0

    @property
    def count(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Attribute:
    name: str
    type: int
    value: Any
    default: Any


def attribute_value(kind: int, sent: Any) -> Any:
    if kind == FLOAT:
        (number,) = struct.unpack("d", struct.pack("q", sent))
        return None if math.isnan(number) else number
    return tuple(sent) if kind == INTS else None if sent == ABSENT else sent


class Call:
    def __init__(self, fields: dict[str, Any]) -> None:
        self.operands = [Operand(*operand) for operand in fields["operands"]]
        self.attributes = [
            Attribute(name, kind, attribute_value(kind, value), attribute_value(kind, default))
            for name, kind, value, default in fields["attributes"]
        ]
        self.capability, self.index, self.shared_memory = fields["device"]
        self.is_sweeping: bool = fields["sweeping"]  # one of the checker's own cases
        present = [operand for operand in self.operands if operand.dtype]
        self.inputs = [operand for operand in present if operand.role != OUT]
        self.outputs = [operand for operand in present if operand.role == OUT]
        self.results = [operand for operand in present if operand.role != IN]
        self.device = f"cuda:{max(self.index, 0)}" if self.capability else "cpu"

    def values(self, dtype_of: Callable[[str], Any]) -> dict[str, Any]:
        """The attributes, and None for each absent operand."""
        absent = {operand.name: None for operand in self.operands if not operand.dtype}
        return absent | {
            each.name: dtype_of(each.value) if each.type == DTYPE and each.value else each.value
            for each in self.attributes
        }


@functools.cache
def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    every = inspect.signature(function).parameters
    return {k: x for k, x in every.items() if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)}


def arguments_for(function: Callable[..., Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """A parameter that has a default keeps it where the value is absent."""
    given = {}
    for name, parameter in parameters_of(function).items():
        if parameter.default is not parameter.empty and values.get(name) is None:
            continue
        if name not in values:
            raise Mistake(f"it takes `{name}`, and the op has only {', '.join(values)}")
        given[name] = values[name]
    return given


def as_list(returned: Any) -> list[Any]:
    if returned is None:
        return []
    return list(returned) if isinstance(returned, tuple | list) else [returned]


def explained(error: BaseException) -> str:
    """With the innermost line of the user's own that led to it."""
    frames = [
        (frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    own = [place for place in frames if not place[0].startswith((*LIBRARIES, "<"))]
    text = str(error) if isinstance(error, Failure) else f"{type(error).__name__}: {error}"
    text = text.partition("\nException raised from")[0]  # PyTorch's own stack
    if not own:
        return text
    file, line = own[-1]
    if not str(error):  # as from a bare assert
        text = str(traceback.FrameSummary(file, line, "").line)
    return f"{os.path.basename(file)}:{line}: {text}"
