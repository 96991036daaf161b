"""Inputs that are laid out once, in a format that an op's kernels read faster."""

from typing import Any

from aicf import _native
from aicf._arrays import Framework, Packed, framework_of
from aicf._description import describe
from aicf._types import Array


def framework_for(array: object) -> Framework:
    framework = framework_of(type(array))
    if framework is None:
        raise TypeError(f"expected a NumPy, PyTorch or CuPy array, not {type(array).__name__}")
    return framework


def pack(op: str, input_name: str, array: Array, format: str | None = None) -> Packed:
    """A copy that calls of the op take in that input's place, on the array's own device.

    `format` is by default the op's first for that input. The work is done on the host.
    """
    if format is None:
        formats = describe(op).formats
        format = next((each.name for each in formats if each.input == input_name), None)
        if format is None:
            others = ", ".join(dict.fromkeys(each.input for each in formats)) or "none"
            raise ValueError(f"{op} has no format for {input_name!r}; it has one for {others}")
    framework = framework_for(array)
    data, dtype, shape = _native.pack(op, input_name, framework.to_host(array), format)
    return Packed(framework.to_device_of(data, array), op, input_name, format, dtype, shape)


def unpack(packed: Packed) -> Any:
    """A contiguous array with the values that were packed, on the device of the packed data."""
    if not isinstance(packed, Packed):
        raise TypeError(f"unpack takes what pack returned, not {type(packed).__name__}")
    framework = framework_for(packed.data)
    array = _native.unpack(packed, framework.to_host(packed.data))
    return framework.to_device_of(array, packed.data)
