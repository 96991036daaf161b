"""Says what a mask shows in the op's own terms, so that the kernel can skip what it hides.

All of it follows from the mask's values, whoever made it. The layers of a model get one mask, so
the first works that out and the others look it up.
"""

import weakref
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from aicf.torch._eager import forking
from aicf.torch._fusion.policy import FEW_QUERIES, LEAST_KEYS_TO_BOUND, offer

# Reading a mask takes some forty small kernels and a wait for the GPU. So it is done only for at
# least so many scores: where all layers share the answer, and where each must read for itself.
LEAST_SCORES_TO_READ = 1 << 25
LEAST_SCORES_TO_READ_AGAIN = 1 << 29


class Visible(NamedTuple):
    """The op's arguments that say which keys a query sees."""

    mask: Tensor | None = None
    k_starts: Tensor | None = None
    k_lengths: Tensor | None = None
    causal: bool = False
    window: int = 0


EVERYTHING, CAUSAL = Visible(), Visible(causal=True)


@dataclass
class Reading:
    of: "weakref.ref[Tensor]"
    state: tuple[object, ...]
    readers: set[int]  # one that comes back has begun another pass through the model
    visible: Visible  # but for the mask itself, which this must not keep alive
    keeps_mask: bool


readings: dict[int, Reading] = {}  # by the mask's id


def visible_through(mask: Tensor, q: Tensor, keys: int, reader: object, has_sinks: bool) -> Visible:
    batch, _, queries, _ = q.shape
    # A change must be noticed, and a graph must compute for itself all that it depends on.
    is_capturing = mask.is_cuda and forking.is_capturing()
    if is_capturing or mask.is_inference():
        return described(mask, q, keys, has_sinks, is_kept=False, can_wait=not is_capturing)
    stream = mask.is_cuda and torch._C._cuda_getCurrentRawStream(mask.get_device())
    state = mask._version, stream, batch, queries, keys, has_sinks
    known = readings.get(key := id(mask))
    if known is not None and known.state == state and id(reader) not in known.readers:
        known.readers.add(id(reader))
        return Visible(mask, *known.visible[1:]) if known.keeps_mask else known.visible
    visible = described(mask, q, keys, has_sinks, is_kept=True, can_wait=True)
    keeps_mask = visible.mask is mask
    readings[key] = Reading(
        weakref.ref(mask, lambda _, forget=readings.pop: forget(key, None)),  # type: ignore[misc]
        state,
        {id(reader)},
        visible._replace(mask=None) if keeps_mask else visible,
        keeps_mask,
    )
    return visible


def described(
    mask: Tensor, q: Tensor, keys: int, has_sinks: bool, is_kept: bool, can_wait: bool
) -> Visible:
    batch, heads, queries, _ = q.shape
    shapes = [(b, 1, rows, keys) for b in (1, batch) for rows in (1, queries)]
    if mask.shape not in shapes or mask.device != q.device:
        return Visible(mask)
    # Padding changes no bits only if the kernel knows where each sequence starts.
    insists = offer().is_batch_invariant
    least = LEAST_SCORES_TO_READ if is_kept else LEAST_SCORES_TO_READ_AGAIN
    is_large = queries > FEW_QUERIES and batch * heads * queries * keys >= least
    if can_wait and (insists or is_large):
        return read(mask, batch, queries, has_sinks)
    if mask.dtype is torch.bool and (insists or (is_kept and keys >= LEAST_KEYS_TO_BOUND)):
        live = mask[:, 0, 0] if mask.shape[2] == 1 else mask[:, 0].any(1)
        return Visible(mask, *bounds(live.expand(batch, -1)))
    return Visible(mask)


def bounds(seen: Tensor) -> tuple[Tensor, Tensor]:
    """Where each row's true elements start and end. Without any, the end precedes the start."""
    length = seen.shape[-1]
    places = torch.arange(length + 1, dtype=torch.int32, device=seen.device)
    return torch.where(seen, places[:-1], length).amin(-1), (seen * places[1:]).amax(-1)


def read(mask: Tensor, batch: int, queries: int, has_sinks: bool) -> Visible:
    """Tests whether the mask is a band along a diagonal, less some keys of each sequence."""
    keys, seen, facts = mask.shape[-1], mask, []
    if mask.dtype is not torch.bool:
        # Adding the lowest number hides a key, unless a row holds nothing else to give weight to.
        seen = mask == 0
        facts.append((seen | (mask <= torch.finfo(mask.dtype).min)).all())
        facts += [] if has_sinks else [seen.any(-1).all()]
    seen = seen.expand(-1, -1, queries, -1)
    live = seen[:, 0].any(1).expand(batch, -1)  # no view, which would keep the mask alive
    starts, ends = bounds(live)

    # The narrowest band that holds all that is seen: lowest <= key - query <= highest.
    rows, columns = (torch.arange(n, device=mask.device) for n in (queries, keys))
    union = seen[:, 0].any(0)
    has_keys = union.any(1)
    first, from_last = (x.view(torch.uint8).argmax(1) for x in (union, union.flip(1)))
    lowest = torch.where(has_keys, first - rows, keys).min()
    highest = torch.where(has_keys, keys - 1 - from_last - rows, -queries).max()
    band = (columns >= (rows + lowest)[:, None]) & (columns <= (rows + highest)[:, None])
    facts.append((seen[:, 0] == (band & live[: len(seen), None])).all())
    is_solid = (live.sum(1) == (ends - starts).clamp(min=0)).all()

    numbers = lowest, highest, starts.min(), starts.max(), ends.min(), ends.max(), is_solid, *facts
    answers = torch.stack([x.long() for x in numbers]).tolist()
    low, high, first_start, last_start, first_end, last_end, has_no_holes, *holds = answers
    k_starts, k_lengths = starts if last_start else None, ends if first_end < keys else None
    has_window = low > first_start - (queries - 1)
    end = high + queries  # where the last query stands, plus one
    if all(holds) and not has_window and high >= last_end - 1:
        return Visible(None if has_no_holes else live[:, None, None], k_starts, k_lengths)
    if all(holds) and 0 < end <= keys:
        # The op lines up the last query with a sequence's end, so padding there stays a mask.
        return Visible(
            None if has_no_holes and first_end == end else live[:, None, None],
            k_starts,
            None if end == keys else torch.full_like(ends, end),
            causal=True,
            window=high - low + 1 if has_window else 0,
        )
    return Visible(mask, k_starts, k_lengths) if mask.dtype is torch.bool else Visible(mask)
