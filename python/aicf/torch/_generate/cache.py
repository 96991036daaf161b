"""Holds the keys and values of a Transformers cache in buffers with room for further steps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from aicf.torch._fusion.policy import offer

SPARE_SHARE = 0.05  # of the memory of the weights and the cache, which unused slots may take
LEAST_ROOM, INVARIANT_ROOM, USUAL_ROOM = 16, 64, 256


class Buffers(NamedTuple):
    keys: Tensor
    values: Tensor
    first: int  # the token in slot 0, since a sliding layer drops the earlier ones


def buffers_of(layer: Any) -> Buffers:
    return Buffers(layer.keys, layer.values, layer.get_seq_length() - layer.keys.shape[2])


class Store:
    """The cache's layers are empty until `give_back`, so that no key is held twice."""

    def __init__(self, layers: Sequence[Any], weight_bytes: int) -> None:
        self.layers, self.weight_bytes = layers, weight_bytes
        self.buffers = [buffers_of(layer) for layer in layers]

    def room(self, length: int) -> int:
        """For how many steps to make room. Attention's plan suits a buffer that is nearly full."""
        if offer().is_batch_invariant:  # where a sliding layer's keys lie may change the bits
            return INVARIANT_ROOM
        token_bytes = [2 * x.keys[:, :, 0].nbytes for x in self.buffers]
        held = sum(n * (length - x.first) for n, x in zip(token_bytes, self.buffers, strict=True))
        affordable = int(SPARE_SHARE * (self.weight_bytes + held)) // sum(token_bytes)
        return max(LEAST_ROOM, min(affordable, max(USUAL_ROOM, length // 4)))

    def grow(self, length: int, room: int, certain: int) -> None:
        """For `room` tokens after the first `length`. It can go back to `certain` of those."""
        unit = 1 << (room // 8).bit_length()  # so that a new length seldom needs new plans
        for i, layer in enumerate(self.layers):
            keys, values, old = self.buffers[i]
            first = max(old, certain - layer.sliding_window + 1) if layer.is_sliding else 0
            slots = -(-(length - first + room) // unit) * unit
            both = keys.new_empty((2, *keys.shape[:2], slots, keys.shape[3])).unbind()
            for new, x in zip(both, (keys, values), strict=True):
                new.narrow(2, 0, length - first).copy_(x.narrow(2, first - old, length - first))
            self.buffers[i] = Buffers(both[0], both[1], first)
            layer.keys = layer.values = None

    def give_back(self, length: int) -> None:
        """Leaves the cache as Transformers would have after so many tokens."""
        for layer, (keys, values, first) in zip(self.layers, self.buffers, strict=True):
            start = first
            if layer.is_sliding:
                start = max(first, length - layer.sliding_window + 1)
                layer.cumulative_length = length
            layer.keys, layer.values = (
                torch.narrow(x, 2, start - first, length - start) for x in (keys, values)
            )
