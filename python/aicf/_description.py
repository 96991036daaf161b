"""What an op says of itself, and the types of its outputs."""

import re
from dataclasses import dataclass
from typing import Any

from aicf import _native

# By their values in <aicf/abi.h>.
ROLES = ("in", "out", "inout")
ATTRIBUTE_TYPES = ("int", "float", "bool", "enum", "dtype", "ints")
OPTIONAL, HOST, MAY_ALIAS, FILLED, INDEX = 1, 2, 4, 8, 16


@dataclass(frozen=True)
class Operand:
    name: str
    role: str  # "in", "out" or "inout"
    optional: bool
    words: tuple[str, ...]  # as a signature has them: "alias", "host", "index" and so on

    def __str__(self) -> str:
        return " ".join([f"{self.name}{'?' * self.optional}: any[?]", *self.words])


@dataclass(frozen=True)
class Attribute:
    name: str
    type: str  # "int", "float", "bool", "enum", "dtype" or "ints"
    default: int | float | str | tuple[int, ...] | None
    choices: tuple[str, ...]  # of an enum
    runtime: bool  # a new value needs no new plan
    offset: int  # in the C struct

    def __str__(self) -> str:
        value = list(self.default) if isinstance(self.default, tuple) else self.default
        default = value if isinstance(value, str) else str(value).lower()
        kind = "|".join(self.choices) or self.type
        return f"{self.name}: {kind} = {default}{' runtime' * self.runtime}"


@dataclass(frozen=True)
class Format:
    name: str
    input: str  # that may be pre-packed in it
    id: int


@dataclass(frozen=True)
class OpDescription:
    name: str
    version: int
    description: str
    signature: str  # on one line; composed from the rest where the op gives none
    operands: tuple[Operand, ...]  # the inputs, and then the outputs
    attributes: tuple[Attribute, ...]
    sizes: tuple[str, ...]
    batch_sizes: tuple[str, ...]  # those that vary with the batch
    formats: tuple[Format, ...]
    decomposition: str | None
    samples: tuple[str, ...]

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return tuple(operand for operand in self.operands if operand.role != "out")

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return tuple(operand for operand in self.operands if operand.role == "out")

    @property
    def statements(self) -> list[str]:
        """The parts of the signature: the declaration, and then each rule."""
        return [part.strip() for part in re.findall(r'(?:"[^"]*"|[^;])+', self.signature)]

    def __str__(self) -> str:
        rows = {
            "signature": self.statements,
            "inputs": [", ".join(f"[{x.name}]" if x.optional else x.name for x in self.inputs)],
            "outputs": [", ".join(x.name for x in self.outputs)],
            "attributes": [str(attribute) for attribute in self.attributes],
            "sizes": [", ".join(self.sizes)],
            "formats": [f"{each.name}, for {each.input}" for each in self.formats],
            "stands for": [self.decomposition or ""],
        }
        lines = [f"{self.name}: {self.description}" if self.description else self.name]
        for title, texts in rows.items():
            lines += [f"  {'' if i else title:12}{text}" for i, text in enumerate(texts) if text]
        return "\n".join(lines)


def operand_from(name: str, role: int, flags: int) -> Operand:
    applies = {
        "inout": ROLES[role] == "inout",
        "alias": flags & MAY_ALIAS,
        "host": flags & HOST,
        "filled": flags & FILLED and not flags & INDEX,
        "index": flags & INDEX,
    }
    words = tuple(word for word in applies if applies[word])
    return Operand(name, ROLES[role], bool(flags & OPTIONAL), words)


def describe(op: str) -> OpDescription:
    """The signature, operands, attributes and sizes of any op, built in or added by a plugin."""
    *texts, samples, raw_inputs, raw_outputs, fields, raw_sizes, formats = _native.describe(op)
    name, version, description, signature, decomposition = texts
    inputs, outputs = ([operand_from(*raw) for raw in each] for each in (raw_inputs, raw_outputs))
    attributes = [Attribute(field, ATTRIBUTE_TYPES[kind], *rest) for field, kind, *rest in fields]
    sizes = tuple(size for size, _ in raw_sizes)
    batch_sizes = tuple(size for size, varies in raw_sizes if varies)
    if not signature:
        sides = (", ".join(map(str, side)) for side in ([*inputs, *attributes], outputs))
        rules = [f"{size} = ?" for size in sizes]
        for word, names in ("sizes", sizes), ("varying", batch_sizes):
            rules += [f"{word}({', '.join(names)})"] if names else []
        signature = "; ".join([" -> ".join(sides).strip(), *rules])
    return OpDescription(
        name,
        version,
        description,
        " ".join(signature.split()),
        (*inputs, *outputs),
        tuple(attributes),
        sizes,
        batch_sizes,
        tuple(Format(*each) for each in formats),
        decomposition or None,
        samples,
    )


def ops() -> list[OpDescription]:
    """Every op that can be used, in the order of their names."""
    return [describe(op) for op in _native.ops()]


@dataclass(frozen=True)
class TensorType:
    """A dtype's name, such as "bf16", and a shape in which None is an unknown length."""

    dtype: str
    shape: tuple[int | None, ...]


def infer(op: str, /, *inputs: Any, **named: object) -> list[TensorType]:
    """The types of a call's outputs. An input is anything with a `dtype` and a `shape`.

    A length that is no plain int, such as None or a symbolic one, is unknown.
    """
    return [TensorType(*output) for output in _native.infer(op, *inputs, **named)]


def missing_attribute(module: str, name: str) -> AttributeError:
    message = f"module {module!r} has no attribute {name!r}"
    if op := _native.op_known_as(name).removeprefix("aicf."):
        # With a `name`, even None, Python adds no guess of its own, such as mul for matmul.
        return AttributeError(f"{message}; did you mean {op!r}?", name=None)
    return AttributeError(message)
