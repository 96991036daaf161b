"""Carries an `aicf.Packed` through torch.library: its bytes as a tensor, the rest as attributes."""

from typing import Any

from aicf._arrays import Packed

PARAMETERS = ("str[]? packed_labels=None", "int[]? packed_lengths=None")


def is_among(inputs: tuple[Any, ...], named: dict[str, Any]) -> bool:
    return any(isinstance(x, Packed) for x in (*inputs, *named.values()))


def taken_apart(
    names: tuple[str, ...], inputs: tuple[Any, ...], named: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments of a call whose first parameters have these names."""
    labels, lengths = [], []
    for name, x in (*zip(names[: len(inputs)], inputs, strict=True), *named.items()):
        if isinstance(x, Packed):
            labels.append(f"{name} {x.op} {x.input} {x.format} {x.dtype} {len(x.shape)}")
            lengths += list(x.shape)
    keywords = {key: bytes_of(x) for key, x in named.items()}
    keywords["packed_labels"], keywords["packed_lengths"] = labels, lengths
    return tuple(bytes_of(x) for x in inputs), keywords


def bytes_of(x: Any) -> Any:
    return x.data if isinstance(x, Packed) else x


def joined(arguments: dict[str, Any]) -> dict[str, Any]:
    """Undoes `taken_apart`, for arguments by name."""
    given = dict(arguments)
    lengths = iter(given.pop("packed_lengths", None) or ())
    for label in given.pop("packed_labels", None) or ():
        name, op, input_name, format, dtype, rank = label.split()
        shape = tuple(int(next(lengths)) for _ in range(int(rank)))
        given[name] = Packed(given[name], op, input_name, format, dtype, shape)
    return given
