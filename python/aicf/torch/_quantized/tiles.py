"""The packed format `u4_tiles`, made on the weight's own device. sdk/quantized.hpp defines it."""

import torch
from torch import Tensor
from torch.nn import functional

ROWS, COLUMNS = 16, 64


def to_tiles(codes: Tensor) -> Tensor:
    """The bytes of a matrix that has one code in each u8."""
    n, k = codes.shape
    if n % ROWS or k % COLUMNS:
        codes = functional.pad(codes, (0, -k % COLUMNS, 0, -n % ROWS))
    # A byte holds rows r and r + 8. The columns are tile, word, half, pair and element.
    halves = codes.unflatten(0, (-1, 2, 8)).unflatten(3, (-1, 4, 2, 4, 2))
    pairs = torch.add(halves[:, 0], halves[:, 1], alpha=16)
    return pairs.permute(0, 2, 1, 5, 3, 6, 4).flatten()


def from_tiles(data: Tensor, n: int, k: int) -> Tensor:
    pairs = data.view(-(-n // ROWS), -1, 8, 4, 4, 2, 2).permute(0, 2, 1, 4, 6, 3, 5).flatten(2)
    return torch.stack([pairs & 15, pairs >> 4], 1).flatten(0, 2)[:n, :k]
