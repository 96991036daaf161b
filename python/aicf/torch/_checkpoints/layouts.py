"""How each format lays out the tensors of a matrix [n, k]. Nibbles fill an i32 from below."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from aicf.torch._quantized.matrix import FP8, Matrix

Tensors = dict[str, Tensor]
FLOATS = (torch.float16, torch.bfloat16, torch.float32)
WORDS = (torch.int32,)
INDICES = (torch.int32, torch.int64)


class Slot(NamedTuple):
    dtypes: tuple[torch.dtype, ...]
    shape: tuple[int, ...]
    is_optional: bool = False


def nibbles_of(words: Tensor, count: int) -> Tensor:
    """The first `count` of each row."""
    pairs = words.contiguous().flatten().view(torch.uint8).view(len(words), -1)
    nibbles = pairs.new_empty((*pairs.shape, 2))
    torch.bitwise_and(pairs, 15, out=nibbles[..., 0])
    torch.bitwise_right_shift(pairs, 4, out=nibbles[..., 1])
    return nibbles.flatten(1)[:, :count]


def words_of(nibbles: Tensor) -> Tensor:
    padded = functional.pad(nibbles, (0, -nibbles.shape[1] % 8))
    pairs = (padded[:, ::2] | padded[:, 1::2] << 4).contiguous()
    return pairs.flatten().view(torch.int32).view(len(pairs), -1)


def groups_of_inputs(matrix: Matrix) -> Tensor:
    """What the formats call g_idx."""
    columns = torch.arange(matrix.codes.shape[1], dtype=torch.int32, device=matrix.codes.device)
    return matrix.in_input_order(columns // matrix.group)


def padded_group(g_idx: Tensor, group: int) -> int:
    """The size to which uneven groups have to be padded, or 0 if they are even."""
    natural = torch.arange(len(g_idx), device=g_idx.device) // group
    if (g_idx.sort().values == natural).all():
        return 0
    if g_idx.min() < 0 or g_idx.max() > natural[-1]:
        raise NotImplementedError("its g_idx names a group that has no scales")
    largest = int(g_idx.bincount().max())
    if largest > 4 * group:  # which would take more memory than 16 bits
        raise NotImplementedError(f"its g_idx gives {largest} columns to a group of {group}")
    return math.ceil(max(largest, group) / 32) * 32  # as the fast kernels need


def sorted_by_group(matrix: Matrix, g_idx: Tensor | None, padded: int) -> Matrix:
    """With the columns of each group side by side. `padded` is what `padded_group` gave."""
    if g_idx is None and not padded:
        return matrix
    natural = groups_of_inputs(matrix)
    g_idx = natural if g_idx is None else g_idx
    if padded:
        lacking = padded - g_idx.bincount(minlength=matrix.scales.shape[1])
        fillers = torch.repeat_interleave(lacking)
        g_idx, codes = torch.cat([g_idx, fillers]), functional.pad(matrix.codes, (0, len(fillers)))
        matrix = replace(matrix, codes=codes, group=padded, padding=len(fillers))
    elif (g_idx == natural).all():
        return matrix
    order = g_idx.argsort(stable=True)
    return replace(matrix, codes=matrix.codes.index_select(1, order), order=order)


@dataclass(frozen=True)
class Layout:
    group: int | None  # None for a whole row

    def group_of(self, k: int) -> int:
        return self.group or k

    def groups(self, k: int) -> int:
        return math.ceil(k / self.group_of(k))

    def slots(self, n: int, k: int) -> dict[str, Slot]:
        raise NotImplementedError

    def read(self, tensors: Tensors, n: int, k: int) -> Matrix:
        """It leaves a g_idx to `sorted_by_group`."""
        raise NotImplementedError

    def write(self, matrix: Matrix) -> Tensors:
        raise NotImplementedError


@dataclass(frozen=True)
class Gptq(Layout):
    # What the stored zeros are less by: nothing in version 2, and one in version 1. GPTQModel
    # subtracts from the whole word, so that a zero of 0 borrows from its neighbour.
    offset: int = 1
    borrows: bool = False

    def slots(self, n: int, k: int) -> dict[str, Slot]:
        return {
            "qweight": Slot(WORDS, (math.ceil(k / 8), n)),
            "qzeros": Slot(WORDS, (self.groups(k), math.ceil(n / 8))),
            "scales": Slot(FLOATS, (self.groups(k), n)),
            "g_idx": Slot(INDICES, (k,), is_optional=True),
        }

    def shifted(self, words: Tensor, by: int) -> Tensor:
        if self.borrows:
            return (words.long() + by * 0x11111111).int()
        return words_of((nibbles_of(words, 8 * words.shape[1]) + by % 16) & 15)

    def read(self, tensors: Tensors, n: int, k: int) -> Matrix:
        codes = nibbles_of(tensors["qweight"].T, k)
        zeros = nibbles_of(self.shifted(tensors["qzeros"], self.offset), n)
        return Matrix(codes, tensors["scales"].T, zeros.T, self.group_of(k))

    def write(self, matrix: Matrix) -> Tensors:
        return {
            "qweight": words_of(matrix.in_input_order(matrix.codes)).T,
            "qzeros": self.shifted(words_of(matrix.all_zeros().T), -self.offset),
            "scales": matrix.scales.T,
            "g_idx": groups_of_inputs(matrix),
        }


@dataclass(frozen=True)
class Awq(Layout):
    """A word holds rows 0, 2, 4, 6, 1, 3, 5 and 7."""

    def slots(self, n: int, k: int) -> dict[str, Slot]:
        return {
            "qweight": Slot(WORDS, (k, math.ceil(n / 8))),
            "qzeros": Slot(WORDS, (self.groups(k), math.ceil(n / 8))),
            "scales": Slot(FLOATS, (self.groups(k), n)),
        }

    def read(self, tensors: Tensors, n: int, k: int) -> Matrix:
        def rows(words: Tensor) -> Tensor:
            nibbles = nibbles_of(words, 8 * words.shape[1])
            return nibbles.unflatten(1, (-1, 2, 4)).permute(1, 3, 2, 0).flatten(0, 2)[:n]

        codes, zeros = rows(tensors["qweight"]), rows(tensors["qzeros"])
        return Matrix(codes, tensors["scales"].T, zeros, self.group_of(k))

    def write(self, matrix: Matrix) -> Tensors:
        def words(rows: Tensor) -> Tensor:
            padded = functional.pad(rows.T, (0, -len(rows) % 8))
            return words_of(padded.unflatten(1, (-1, 4, 2)).mT.flatten(1))

        qweight, qzeros = words(matrix.codes), words(matrix.all_zeros())
        return {"qweight": qweight, "qzeros": qzeros, "scales": matrix.scales.T}


@dataclass(frozen=True)
class PackQuantized(Layout):
    """compressed-tensors' 4 bits. It stores signed codes and zeros plus 8, which are ours."""

    is_symmetric: bool = True
    has_order: bool = False

    def slots(self, n: int, k: int) -> dict[str, Slot]:
        slots = {
            "weight_packed": Slot(WORDS, (n, math.ceil(k / 8))),
            "weight_scale": Slot(FLOATS, (n, self.groups(k))),
            "weight_shape": Slot(INDICES, (2,), is_optional=True),
        }
        if not self.is_symmetric:
            slots["weight_zero_point"] = Slot(WORDS, (math.ceil(n / 8), self.groups(k)))
        if self.has_order:
            slots["weight_g_idx"] = Slot(INDICES, (k,))
        return slots

    def read(self, tensors: Tensors, n: int, k: int) -> Matrix:
        codes, group = nibbles_of(tensors["weight_packed"], k), self.group_of(k)
        zeros = None if self.is_symmetric else nibbles_of(tensors["weight_zero_point"].T, n).T
        return Matrix(codes, tensors["weight_scale"], zeros, group)

    def write(self, matrix: Matrix) -> Tensors:
        codes = matrix.in_input_order(matrix.codes)
        tensors = {
            "weight_packed": words_of(codes),
            "weight_scale": matrix.scales,
            "weight_shape": torch.tensor(codes.shape),
        }
        if not self.is_symmetric:
            tensors["weight_zero_point"] = words_of(matrix.all_zeros().T).T
        if self.has_order:
            tensors["weight_g_idx"] = groups_of_inputs(matrix)
        return tensors


@dataclass(frozen=True)
class Fp8(Layout):
    group_rows: int
    scales: str  # their name; they multiply, whatever it says

    def slots(self, n: int, k: int) -> dict[str, Slot]:
        blocks = math.ceil(n / self.group_rows), self.groups(k)
        return {"weight": Slot((FP8,), (n, k)), self.scales: Slot(FLOATS, blocks)}

    def read(self, tensors: Tensors, n: int, k: int) -> Matrix:
        scales = tensors[self.scales].float()
        return Matrix(tensors["weight"], scales, None, self.group_of(k), self.group_rows)

    def write(self, matrix: Matrix) -> Tensors:
        blocks = matrix.regrouped(self.group_rows, matrix.group)
        return {"weight": blocks.codes, self.scales: blocks.scales}
