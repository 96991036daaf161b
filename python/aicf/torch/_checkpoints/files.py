"""The tensors in a checkpoint's files, which are read one at a time."""

import contextlib
from collections.abc import Sequence
from typing import Any

import safetensors
import torch
from torch import Tensor

DTYPES = {
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E5M2": torch.float8_e5m2,
    "I64": torch.int64,
    "I32": torch.int32,
}


class Stored:
    """A tensor in a file, or one of a stack of them."""

    def __init__(self, source: Any, key: str, index: int | None = None) -> None:
        self.source, self.key, self.index = source, key, index
        if isinstance(source, dict):
            self.dtype, shape = source[key].dtype, source[key].shape
        else:
            header = source.get_slice(key)
            self.dtype, shape = (
                DTYPES.get(header.get_dtype(), header.get_dtype()),
                header.get_shape(),
            )
        self.shape = tuple(shape if index is None else shape[1:])

    def unstacked(self) -> list["Stored"]:
        return [Stored(self.source, self.key, i) for i in range(self.shape[0])]

    def read(self) -> Tensor:
        if isinstance(self.source, dict):
            return self.source[self.key][... if self.index is None else self.index]
        if self.index is None:
            return self.source.get_tensor(self.key)
        return self.source.get_slice(self.key)[self.index]


def tensors_in(paths: Sequence[str], closing: contextlib.ExitStack) -> dict[str, Stored]:
    """Safetensors are not mapped, since pages that were read would stay resident."""
    tensors: dict[str, Stored] = {}
    for path in map(str, paths):
        if path.endswith(".safetensors"):
            source = closing.enter_context(safetensors.safe_open(path, "pt", backend="pread"))
        else:
            source = torch.load(path, "cpu", weights_only=True, mmap=True)
        tensors |= {key: Stored(source, key) for key in source.keys()}  # noqa: SIM118
    return tensors
