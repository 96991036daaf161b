"""An op's parameters in Python's terms and in PyTorch's. It needs no PyTorch."""

import keyword
import math

from aicf._description import Attribute, OpDescription, Operand

TORCH_TYPES = {
    "int": "SymInt",
    "float": "float",
    "bool": "bool",
    "enum": "str",
    "dtype": "ScalarType",
    "ints": "SymInt[]",
}
# What every call takes, unless the op has an operand or attribute of that name.
OPTIONS = {"variant": "str? variant=None", "constant": "str[]? constant=None"}
# PyTorch passes its own `mode` beside the arguments of an op that writes to an input.
RESERVED = frozenset([*keyword.kwlist, "mode"])


def parameter_name(name: str) -> str:
    return name + "_" if name in RESERVED else name


def positional_attributes(op: OpDescription) -> tuple[Attribute, ...]:
    """An op with one input takes its first attribute by position too."""
    return op.attributes[: len(op.inputs) == 1]


def options_of(op: OpDescription) -> list[str]:
    taken = {operand.name for operand in op.operands} | {field.name for field in op.attributes}
    return [option for option in OPTIONS if option not in taken]


def literal_default(attribute: Attribute) -> int | float | str | None:
    """None, which also stands for the default, where that has no plain literal."""
    value = attribute.default
    if isinstance(value, tuple) or attribute.type == "dtype":
        return None
    if isinstance(value, str):
        return value if value.isascii() and value.isidentifier() else None
    return value if value is None or math.isfinite(value) else None


def inputs_without_default(op: OpDescription) -> tuple[Operand, ...]:
    """PyTorch drops trailing defaults, and then misses any of them that the op may write."""
    needed = (i for i, x in enumerate(op.inputs) if not x.optional or x.role == "inout")
    return op.inputs[: max(needed, default=-1) + 1]


def torch_schema(op: OpDescription, extra: tuple[str, ...] = ()) -> str:
    """As torch.library reads it, without the name. `extra` are further keywords."""

    def of_input(index: int, operand: Operand) -> str:
        kind = f"Tensor(a{index}!)" if operand.role == "inout" else "Tensor"
        default = "" if operand in inputs_without_default(op) else "=None"
        return f"{kind}{'?' * operand.optional} {parameter_name(operand.name)}{default}"

    def of_attribute(attribute: Attribute) -> str:
        default = literal_default(attribute)
        kind = TORCH_TYPES[attribute.type] + "?" * (default is None)
        return f"{kind} {parameter_name(attribute.name)}={default!r}"

    by_position = positional_attributes(op)
    by_keyword = [*map(of_attribute, op.attributes[len(by_position) :])]
    by_keyword += [*(OPTIONS[option] for option in options_of(op)), *extra]
    parameters = [of_input(*each) for each in enumerate(op.inputs)]
    parameters += [*map(of_attribute, by_position), *(["*", *by_keyword] if by_keyword else [])]
    results = ", ".join(["Tensor"] * len(op.outputs))
    return f"({', '.join(parameters)}) -> {results if len(op.outputs) == 1 else f'({results})'}"
