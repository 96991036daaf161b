"""What PyTorch's functions do in a decode step, where all lengths but the batch's are known.

An activation's shape begins with BATCH, and its other axes hold one sequence's row. Beside the ops
of `terms.py` there are these:

    view(x)                 the same rows in another shape
    slice(x, start, stop)   of the last axis
    number(value)           a tensor without axes
    embedding(table, tokens), softmax(x), sum(x), top_values(x, k), top_indices(x, k)
"""

import math
from typing import Any

import torch

from aicf.torch._eager.guards import Stop
from aicf.torch._eager.tensors import Call, Tensor, Tensors, plain
from aicf.torch._fusion.terms import Term, terms_in

BATCH = Term("batch")
DEVICE = Term("device")  # on which all the tensors are
ALL = slice(None)
NO_CALL = Call(print, ())  # terms of a step are matched, and never replayed


def shape_of(term: Term) -> tuple[Any, ...]:
    if term.shape is None:
        raise Stop(f"it computes with {term.op}")
    return term.shape


def row_of(term: Term) -> tuple[int, ...]:
    shape = shape_of(term)
    if shape[:1] != (BATCH,):
        raise Stop("it rearranges a parameter")
    return shape[1:]


def broadcast(terms: list[Term]) -> tuple[Any, ...]:
    shapes = [shape_of(term) for term in terms]
    rank = max(map(len, shapes))
    result = []
    for axis, lengths in enumerate(zip(*((1,) * (rank - len(x)) + x for x in shapes), strict=True)):
        length, *others = set(lengths) - {1} or {1}
        if others or (axis and length is BATCH):
            raise Stop("its shapes do not broadcast")
        result.append(length)
    return tuple(result)


class Rows(Tensors):
    def __init__(self) -> None:
        super().__init__(lambda: None, is_survey=False)
        self.dtype: Any = None  # of the embeddings

    def call(self, function: Any, inputs: tuple[Any, ...], named: dict[str, Any]) -> Any:
        name = function.__name__
        if name in ("size", "dim"):
            shape, axis = shape_of(inputs[0].term), (*inputs[1:], *named.values(), ALL)[0]
            return len(shape) if name == "dim" else shape[axis]
        if name == "topk":
            return self.top(*plain(inputs), **named)
        result = super().call(function, inputs, named)
        is_copy = name in ("mul", "__mul__", "__rmul__", "div", "__truediv__")  # even times 1
        return Tensor(result.term) if is_copy else result

    def compute(self, name: str, call: Call) -> Any:
        if name in ("view", "reshape", "transpose", "contiguous"):
            return getattr(self, f"op_{name}")(call, *call.inputs, **call.named)
        term = super().compute(name, call)
        is_scaled = isinstance(term, Term) and term.op in ("mul", "div")
        return term.arguments[0] if is_scaled and term.arguments[1] == 1 else term

    def make(
        self, op: str, arguments: tuple[Any, ...], call: Call, like: Any = (), dtype: Any = None
    ) -> Term:
        term = super().make(op, arguments, NO_CALL, like, dtype)
        if terms := list(terms_in(like)):
            shape = broadcast(terms)
            term.shape = (*shape[:-1], 1) if op in ("mean", "var", "sum") else shape
        return term

    def shaped(self, op: str, arguments: tuple[Any, ...], row: Any, dtype: Any = None) -> Term:
        term = self.make(op, arguments, NO_CALL, dtype=dtype or arguments[0].dtype)
        term.shape = (BATCH, *row)
        return term

    def viewed(self, x: Term, row: Any) -> Term:
        return x if tuple(row) == row_of(x) else self.shaped("view", (x,), row)

    def op_view(self, call: Call, input: Term, *lengths: Any) -> Term:
        first, *row = lengths[0] if isinstance(lengths[0], tuple) else lengths
        size = math.prod(row_of(input))
        if first is BATCH and row.count(-1) == 1:
            row[row.index(-1)] = size // -math.prod(row)
        if first not in (BATCH, -1) or math.prod(row) != size:
            raise Stop("it mixes the rows of a batch")
        return self.viewed(input, row)

    op_reshape = op_view

    def op_contiguous(self, call: Call, input: Term) -> Term:
        return input

    def op_transpose(self, call: Call, input: Term, dim0: int, dim1: int) -> Term:
        shape = list(shape_of(input))
        low, high = sorted(axis % len(shape) for axis in (dim0, dim1))
        if low == 0 or sum(length != 1 for length in shape[low : high + 1]) > 1:
            raise Stop("it reorders the elements of a row")
        shape[low], shape[high] = shape[high], shape[low]
        return self.viewed(input, shape[1:])

    def op_unsqueeze(self, call: Call, input: Term, dim: int) -> Term:
        return self.op_getitem(call, input, (*[ALL] * (dim % (len(row_of(input)) + 2)), None))

    def op_getitem(self, call: Call, input: Term, index: Any) -> Term:
        index, lengths = list(index) if isinstance(index, tuple) else [index], row_of(input)
        place = index.index(...) if ... in index else len(index)
        count = sum(each is not None and each is not ... for each in index)
        index[place : place + 1] = [ALL] * (len(lengths) + 1 - count)
        if index[0] != ALL or not all(isinstance(each, slice | None) for each in index):
            raise Stop("it indexes a tensor")
        row, rest = [], list(lengths)
        for each in index[1:]:
            length = 1 if each is None else rest.pop(0)
            start, stop, stride = (each or ALL).indices(length)
            if stride != 1 or (rest and stop - start != length):
                raise Stop("it takes other than a run of the last axis")
            if stop - start != length:
                input = self.columns(input, start, stop)
            row.append(stop - start)
        return self.viewed(input, row)

    def columns(self, x: Term, start: int, stop: int) -> Term:
        *heads, length = row_of(x)
        if 2 * (stop - start) == length and length in (stop, 2 * stop):
            return self.shaped("half", (x, int(start > 0)), (*heads, stop - start))
        return self.shaped("slice", (x, start, stop), (*heads, stop - start))

    def op_chunk(self, call: Call, input: Term, chunks: int, dim: int) -> tuple[Term, ...]:
        length = row_of(input)[-1]
        if length % chunks or dim not in (-1, len(row_of(input))):
            raise Stop("it cuts a tensor other than along its last axis")
        part = length // chunks
        return tuple(self.columns(input, start, start + part) for start in range(0, length, part))

    def op_cat(self, call: Call, tensors: tuple[Term, ...], dim: int) -> Term:
        parts = tuple(x for x in tensors if row_of(x)[-1])
        if len(parts) == 1 and dim == -1:
            return parts[0]
        term = super().op_cat(call, parts, dim)
        term.shape = (*shape_of(parts[0])[:-1], sum(row_of(x)[-1] for x in parts))
        return term

    def op_to(self, call: Call, input: Term, dtype: Any = None, device: Any = DEVICE) -> Term:
        if device is not DEVICE:
            raise Stop("it moves a tensor")
        if dtype is None or dtype is DEVICE:
            return input
        if input.op == "number":
            value = torch.tensor(input.arguments[0], dtype=dtype, device="cpu").item()
            return Term("number", (value,), dtype, 0, ())
        if self.dtype and torch.promote_types(self.dtype, dtype) != dtype:
            raise Stop(f"it rounds a tensor to {dtype}")
        return super().op_to(call, input, dtype)

    def op_embedding(self, call: Call, weight: Term, indices: Term, *_for_gradients: Any) -> Term:
        self.dtype = weight.dtype
        return self.shaped("embedding", (weight, indices), (*row_of(indices), shape_of(weight)[1]))

    def product(self, op: str, call: Call, x: Term, weight: Term, bias: Term | None) -> Term:
        term = super().product(op, call, x, weight, bias)
        term.shape = (*shape_of(x)[:-1], shape_of(weight)[op == "matmul"])
        return term

    def op_rms_norm(self, call: Call, input: Term, shape: Any, weight: Any, eps: Any) -> Term:
        term = super().op_rms_norm(call, input, shape, weight, eps)
        term.shape = input.shape
        return term

    def op_layer_norm(self, call: Call, *_inputs: Any, **_named: Any) -> Term:
        raise Stop("its norms are layer norms")

    def op_softmax(self, call: Call, input: Term, dim: int, dtype: Any = None) -> Term:
        if dim not in (-1, len(row_of(input))):
            raise Stop("it reduces other than along the last axis")
        return self.make("softmax", (input,), call, input, dtype)

    def op_sum(self, call: Call, input: Term, dim: Any, keepdim: bool = False) -> Term:
        return self.op_mean(call, input, dim, keepdim, "sum")

    def top(self, input: Term, k: int, dim: int = -1, sorted: bool = True) -> tuple[Tensor, Tensor]:
        if dim not in (-1, len(row_of(input))):
            raise Stop("it reduces other than along the last axis")
        row = (*row_of(input)[:-1], k)
        values = self.shaped("top_values", (input, k), row)
        return Tensor(values), Tensor(self.shaped("top_indices", (input, k), row, torch.int64))
