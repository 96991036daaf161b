"""Any op as a torch.library op, which is registered when it is first used."""

import functools
import hashlib
import threading
import types
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from aicf import _native
from aicf._description import describe
from aicf._schema import inputs_without_default, parameter_name, torch_schema
from aicf.torch._library import own_operators, register
from aicf.torch._shapes import Answers, still_hold

PREFIX = "op "


@dataclass
class Definition:
    """Compiled graphs name it, so an op that a reload has changed gets another."""

    name: str
    answers: Answers = field(default_factory=dict)


definitions: dict[tuple[str, str, str], list[Definition]] = {}
defining = threading.Lock()


def define(op: str, schema: str, name: str) -> Definition:
    described = describe(op)
    own_names = {parameter_name(x.name): x.name for x in described.inputs}
    own_names |= {parameter_name(x.name): x.name for x in described.attributes}
    in_order = list(own_names.values())

    def compute(*inputs: Any, **named: Any) -> Any:
        keywords = {own_names.get(key, key): value for key, value in named.items()}
        return _native.run(op, **dict(zip(in_order, inputs, strict=False)), **keywords)

    definition = Definition(name)
    register(op, name, schema, compute, definition.answers)
    return definition


def operator_name(op: str) -> str:
    described = describe(op)
    schema = torch_schema(described)
    if (op, schema) in own_operators:
        return own_operators[op, schema]
    key = op, described.signature, schema
    with defining:
        known = definitions.setdefault(key, [])
        for definition in known:
            if still_hold(op, definition.answers):
                return definition.name
        stem = op.replace(".", "_").replace("-", "_")
        digest = hashlib.sha256(repr((key, len(known))).encode()).hexdigest()[:8]
        known.append(define(op, schema, f"{'_' * stem[0].isdigit()}{stem}_{digest}"))
        return known[-1].name


@functools.lru_cache(maxsize=1024)
def entry_of(op: str, _revision: int) -> tuple[str, tuple[tuple[int, str], ...]]:
    """The operator's name, and the places and names of the optional inputs that it must be told."""
    inputs = enumerate(inputs_without_default(describe(op)))
    return operator_name(op), tuple((i, parameter_name(x.name)) for i, x in inputs if x.optional)


def look_up(attribute: str) -> object:
    if not attribute.startswith(PREFIX):
        raise AttributeError(attribute)
    return entry_of(attribute.removeprefix(PREFIX).replace("/", "."), _native.revision())


# Dynamo does not trace the reading of a module's attribute: it reads it, and reads it again as a
# guard of each call. So an op can be registered while compiling, and a redefinition recompiles.
operator_names = types.ModuleType("operator_names")
vars(operator_names)["__getattr__"] = look_up


def run(op: str, /, *inputs: Tensor | None, **named: Any) -> Any:
    """Runs any op, built in or added by a plugin, so that autograd and tracers see it.

    It takes the arguments of `aicf.run` but `out`, and dtypes are PyTorch's.
    """
    if not isinstance(op, str):
        raise TypeError(f"the op's name must be a str, not {type(op).__name__}")
    name, optional = getattr(operator_names, PREFIX + op.replace(".", "/"))
    given = {key: None for place, key in optional if place >= len(inputs)}
    given |= {parameter_name(key): value for key, value in named.items() if value is not None}
    return getattr(torch.ops.aicf, name).default(*inputs, **given)
