"""The names that annotations share."""

import os
from typing import Any, Protocol, TypeVar

from aicf._arrays import Packed


class Array(Protocol):
    """A NumPy, PyTorch or CuPy array."""

    def __dlpack_device__(self) -> Any: ...


A = TypeVar("A", bound=Array)
Input = Array | Packed | None
StrPath = str | os.PathLike[str]
