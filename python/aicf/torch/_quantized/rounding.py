"""Rounds a weight to the nearest codes. It needs no calibration data."""

import torch
from torch import Tensor
from torch.nn import functional

from aicf.torch._quantized.matrix import FP8, LARGEST_FP8, MIDDLE, Matrix

# The numbers of steps, from zero to a group's largest magnitude, that are tried. More would lower
# the squared error, but they clip the largest weights, which raises a model's perplexity.
STEPS = (7.0, 7.5, 8.0)


def blocks_of(weight: Tensor, rows: int, columns: int) -> Tensor:
    """[blocks down, rows, blocks across, columns] in f32, padded with zeros."""
    n, k = weight.shape
    padded = functional.pad(weight.float(), (0, -k % columns, 0, -n % rows))
    return padded.unflatten(1, (-1, columns)).unflatten(0, (-1, rows))


def matrix_of(blocks: Tensor, weight: Tensor) -> Tensor:
    return blocks.flatten(2).flatten(0, 1)[: weight.shape[0], : weight.shape[1]]


def to_int4(weight: Tensor, group: int) -> Matrix:
    """Symmetric. Each group takes the scale that leaves it the least squared error."""
    dtype = weight.dtype if weight.dtype.itemsize == 2 else torch.bfloat16
    blocks = blocks_of(weight, 1, group)
    largest = blocks.abs().amax(3, keepdim=True)

    def levels(scales: Tensor) -> Tensor:
        return (blocks / scales).round_().clamp_(-MIDDLE, MIDDLE - 1)

    tried = torch.stack([largest / steps for steps in STEPS]).to(dtype)
    tried = tried.where(tried > 0, 1)
    errors = [levels(s).mul_(s).sub_(blocks).norm(dim=3, keepdim=True) for s in tried]
    scales = tried.gather(0, torch.stack(errors).argmin(0, keepdim=True))[0]
    codes = levels(scales).add_(MIDDLE).to(torch.uint8)
    return Matrix(matrix_of(codes, weight), scales[:, 0, :, 0], None, group)


def to_fp8(weight: Tensor, group_rows: int, group: int) -> Matrix:
    blocks = blocks_of(weight, group_rows, group)
    largest = blocks.abs().amax((1, 3), keepdim=True)
    scales = (largest / LARGEST_FP8).clamp(min=torch.finfo(torch.float32).tiny)
    codes = (blocks / scales).clamp_(-LARGEST_FP8, LARGEST_FP8).to(FP8)
    return Matrix(matrix_of(codes, weight), scales[:, 0, :, 0], None, group, group_rows)
