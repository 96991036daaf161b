"""A quantised matrix in the plain form through which it is converted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

FP8 = torch.float8_e4m3fn
LARGEST_FP8 = 448.0
MIDDLE = 8  # the zero of a symmetric 4-bit group


def require_fp8() -> None:
    """Before any weight is given up for one that no kernel could read."""
    try:
        torch.utils.dlpack.to_dlpack(torch.empty(1, dtype=FP8, device="cpu"))
    except RuntimeError:
        raise NotImplementedError(
            f"fp8 weights need a PyTorch that shares them through DLPack, not {torch.__version__}"
        ) from None


@dataclass(frozen=True)
class Matrix:
    """(codes - zeros) * scales, with a scale and a zero for each block of group_rows by group."""

    codes: Tensor  # [n, k], fp8, or u8 from 0 to 15
    scales: Tensor
    zeros: Tensor | None  # u8; without them, MIDDLE for 4 bits
    group: int
    group_rows: int = 1
    order: Tensor | None = None  # column j meets the input's element order[j]
    padding: int = 0  # the zeros that follow the input, so that `order` can fill uneven groups

    def regrouped(self, group_rows: int, group: int) -> "Matrix":
        """The same values, if each new block has a single scale and zero now."""
        if (group_rows, group) == (self.group_rows, self.group):
            return self
        (n, k), device = self.codes.shape, self.codes.device
        rows = torch.arange(0, n, group_rows, device=device)[:, None] // self.group_rows
        columns = torch.arange(0, k, group, device=device) // self.group
        zeros = None if self.zeros is None else self.zeros[rows, columns]
        scales = self.scales[rows, columns]
        return replace(self, scales=scales, zeros=zeros, group=group, group_rows=group_rows)

    def all_zeros(self) -> Tensor:
        if self.zeros is not None:
            return self.zeros
        return torch.full_like(self.scales, MIDDLE, dtype=torch.uint8)

    def in_input_order(self, columns: Tensor) -> Tensor:
        if self.order is None:
            return columns
        return columns[..., self.order.argsort()[: len(self.order) - self.padding]]

    def values(self) -> Tensor:
        """In f32."""
        each = self.regrouped(1, 1)
        zeros = 0 if self.codes.dtype == FP8 else each.all_zeros()
        return self.in_input_order((self.codes.float() - zeros) * each.scales.float())

    def split(self, count: int) -> list["Matrix"]:
        """Undoes `joined`, but for the orders."""
        zeros = [None] * count if self.zeros is None else self.zeros.chunk(count)
        parts = zip(self.codes.chunk(count), self.scales.chunk(count), zeros, strict=True)
        return [replace(self, codes=q, scales=s, zeros=z) for q, s, z in parts]


def joined(parts: Sequence[Matrix]) -> Matrix:
    """Matrices of one shape, one below the other. It leaves their orders to the caller."""
    first = parts[0]
    if len(parts) == 1:
        return first
    group_rows = math.gcd(first.group_rows, len(first.codes))  # so that no block spans two
    parts = [part.regrouped(group_rows, first.group) for part in parts]
    codes = torch.cat([part.codes.view(torch.uint8) for part in parts]).view(first.codes.dtype)
    has_zeros = any(part.zeros is not None for part in parts)
    zeros = torch.cat([part.all_zeros() for part in parts]) if has_zeros else None
    return Matrix(codes, torch.cat([part.scales for part in parts]), zeros, first.group, group_rows)
