"""Any op as a torch.library op, which is registered when it is first used."""

import functools
import hashlib
import threading
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from aicf import _native
from aicf._arrays import Packed
from aicf._description import describe
from aicf._schema import inputs_without_default, parameter_name, torch_schema
from aicf.torch import _packed
from aicf.torch._library import own_operators, register
from aicf.torch._shapes import Answers, still_hold

# Of the attributes of `operator_names`, for calls without and with packed inputs.
PLAIN, PACKED = "op", "packed"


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

    def compute(*inputs: Any, **named: Any) -> Any:
        given = _packed.joined(dict(zip(own_names, inputs, strict=False)) | named)
        return _native.run(op, **{own_names.get(key, key): x for key, x in given.items()})

    definition = Definition(name)
    register(op, name, schema, compute, definition.answers)
    return definition


def operator_name(op: str, kind: str) -> str:
    described = describe(op)
    schema = torch_schema(described, _packed.PARAMETERS if kind == PACKED else ())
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
def entry_of(op: str, kind: str, _revision: int) -> tuple[str, tuple[str, ...], tuple[int, ...]]:
    """The operator's name, its inputs' names, and the places of the optional inputs that it must be
    told."""
    described = describe(op)
    optional = tuple(i for i, x in enumerate(inputs_without_default(described)) if x.optional)
    names = tuple(parameter_name(x.name) for x in described.inputs)
    return operator_name(op, kind), names, optional


def look_up(attribute: str) -> object:
    kind, space, op = attribute.partition(" ")
    if not space:
        raise AttributeError(attribute)
    return entry_of(op.replace("/", "."), kind, _native.revision())


# Dynamo does not trace the reading of a module's attribute: it reads it, and reads it again as a
# guard of each call. So an op can be registered while compiling, and a redefinition recompiles.
operator_names = types.ModuleType("operator_names")
vars(operator_names)["__getattr__"] = look_up


def run(op: str, /, *inputs: Tensor | Packed | None, **named: Any) -> Any:
    """Runs any op, built in or added by a plugin, so that autograd and tracers see it.

    It takes the arguments of `aicf.run` but `out`, and dtypes are PyTorch's.
    """
    if not isinstance(op, str):
        raise TypeError(f"the op's name must be a str, not {type(op).__name__}")
    kind = PACKED if _packed.is_among(inputs, named) else PLAIN
    name, names, optional = getattr(operator_names, kind + " " + op.replace(".", "/"))
    given = {names[place]: None for place in optional if place >= len(inputs)}
    given.update({parameter_name(key): x for key, x in named.items() if x is not None})
    if kind == PACKED:
        inputs, given = _packed.taken_apart(names, inputs, given)
    return getattr(torch.ops.aicf, name).default(*inputs, **given)


def also_packed(op: str) -> Callable[[Any], Any]:
    """Lets a registered op's function take packed inputs, which are no tensors."""

    def decorate(plain: Any) -> Any:
        @functools.wraps(plain._init_fn)
        def function(*inputs: Any, **named: Any) -> Any:
            if _packed.is_among(inputs, named):
                return run(op, *inputs, **named)
            return plain(*inputs, **named)

        return function

    return decorate
