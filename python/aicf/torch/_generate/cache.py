"""Holds the keys and values of a Transformers cache in buffers with room for further steps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from aicf.torch._fusion.policy import offer

SPARE_SHARE = 0.05  # of the memory of the weights and the cache, which unused slots may take
LEAST_ROOM, INVARIANT_ROOM, USUAL_ROOM = 16, 64, 256


class Buffer(NamedTuple):
    slots: Tensor  # [batch, heads, slots, size]
    first: int  # the token in slot 0, since a sliding layer drops the earlier ones

    def tokens(self, start: int, stop: int) -> Any:
        return self.slots.narrow(2, start - self.first, stop - start)

    def moved(self, first: int, length: int, room: int) -> "Buffer":
        batch, heads, _, size = self.slots.shape
        unit = 1 << (room // 8).bit_length()  # so that a new length seldom needs new plans
        count = -(-(length - first + room) // unit) * unit
        new = Buffer(self.slots.new_empty((batch, heads, count, size)), first)
        new.tokens(first, length).copy_(self.tokens(first, length))
        return new

    def first_seen(self, layer: Any, length: int) -> int:
        """The first token that a layer of this length keeps."""
        return max(self.first, length - layer.sliding_window + 1) if layer.is_sliding else 0


class Store:
    """The cache's layers hold views of its buffers, and lag behind them until `give_back`."""

    def __init__(self, layers: Sequence[Any], weight_bytes: int) -> None:
        self.layers, self.weight_bytes = layers, weight_bytes
        self.buffers = [  # the keys and the values of each layer
            [Buffer(x, layer.get_seq_length() - x.shape[2]) for x in (layer.keys, layer.values)]
            for layer in layers
        ]

    def room(self, length: int) -> int:
        """For how many steps to make room. Attention's plan suits a buffer that is nearly full."""
        if offer().is_batch_invariant:  # where a sliding layer's keys lie may change the bits
            return INVARIANT_ROOM
        sizes = [(2 * x.nbytes // x.shape[2], length - first) for (x, first), _ in self.buffers]
        held = self.weight_bytes + sum(size * count for size, count in sizes)
        affordable = int(SPARE_SHARE * held) // sum(size for size, _ in sizes)
        return max(LEAST_ROOM, min(affordable, max(USUAL_ROOM, length // 4)))

    def grow(self, length: int, room: int, certain: int) -> None:
        """For `room` tokens after the first `length`. It can go back to `certain` of those."""
        for layer, pair in zip(self.layers, self.buffers, strict=True):
            first = pair[0].first_seen(layer, certain)
            for i, name in enumerate(("keys", "values")):  # an old one is freed before the next
                pair[i] = pair[i].moved(first, length, room)
                setattr(layer, name, pair[i].tokens(first, length))

    def give_back(self, length: int) -> None:
        """Leaves the cache as Transformers would have after so many tokens."""
        for layer, pair in zip(self.layers, self.buffers, strict=True):
            layer.keys, layer.values = (x.tokens(x.first_seen(layer, length), length) for x in pair)
            if layer.is_sliding:
                layer.cumulative_length = length

    def drop_room(self) -> None:
        """After `give_back`, whose views would show a buffer's unused slots to a pickle."""
        self.buffers.clear()
        for layer in self.layers:
            layer.keys = layer.keys.clone(memory_format=torch.contiguous_format)
            layer.values = layer.values.clone(memory_format=torch.contiguous_format)
