"""Runs decode steps one after another, while the host stays a few ahead of the GPU."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from aicf._native import run
from aicf.torch._generate import rotary
from aicf.torch._generate.cache import Store
from aicf.torch._generate.output import NO_TOKEN, Output
from aicf.torch._generate.step import Layers
from aicf.torch._generate.structure.decoder import Rotary

AHEAD = 3  # steps under way, of which all but one are wasted after an end token


class Refused(Exception):
    """A step could not be launched, and has had no effect."""


@contextlib.contextmanager
def refusals() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except (ValueError, RuntimeError) as error:
        raise Refused(error) from error


class Steps:
    """Goes on from the output's last token, which the model's own forward has led to."""

    def __init__(self, layers: Layers, output: Output, prompt: Tensor, token: Tensor) -> None:
        self.layers, self.output, self.request = layers, output, output.request
        self.table: Tensor = layers.parts[layers.decoder.embedding]
        self.token: Tensor | None = token  # until it has been embedded
        batch, self.prompt_length = prompt.shape
        shape = batch, len(layers.decoder.head.rows)
        self.x = self.table.new_empty(batch, self.table.shape[1])
        self.logits = self.table.new_empty(shape)
        self.noise = self.seen = self.ends = self.finished = self.ban = None
        if self.request.samples:
            self.noise = self.table.new_empty(shape, dtype=torch.float32)
        if "penalty" in self.request.choice:
            earlier = torch.cat([prompt, self.on_device(output.tokens).view(-1, batch).T], 1)
            self.seen = prompt.new_zeros(shape, dtype=torch.bool).scatter_(1, earlier, True)
        if self.request.ends:
            self.ends = self.on_device(self.request.ends)
            self.finished = self.on_device(output.finished, torch.bool)
        self.bans = self.bans_in_force()
        if self.bans:
            self.ban = self.table.new_empty(shape[1])
            self.write_ban(self.ban)

    def on_device(self, values: Any, dtype: torch.dtype = torch.int64) -> Any:
        """Without waiting for the work that is queued."""
        on_host = torch.tensor(values, dtype=dtype, device="cpu")
        if self.table.is_cpu:
            return on_host
        return on_host.pin_memory().to(self.table.device, non_blocking=True)

    def bans_in_force(self) -> list[Tensor]:
        length = self.prompt_length + self.output.count
        return [tokens for least, tokens in self.request.bans if length < least]

    def write_ban(self, ban: Tensor) -> None:
        words = torch.arange(len(ban), device=ban.device)[:, None]
        ban.zero_()
        for tokens in self.bans:
            ban.masked_fill_((words == tokens.flatten()).any(1), -torch.inf)

    def run(self, store: Store, cached: int, count: int) -> None:
        """Until `count` new tokens are under way. `cached` keys came before the first of them."""
        output = self.output
        while output.count < count and not output.is_done:
            length = cached + output.count - 1
            # The buffers decide attention's bits, so neither `count` nor any timing shapes them.
            room, certain = store.room(length), max(cached, length - AHEAD)
            output.receive(AHEAD)  # here and below, since the first token must not wait
            store.grow(length, room, certain)
            self.layers.buffers = store.buffers
            for _, values in store.buffers if self.layers.is_spelt_out else ():
                values.slots[:, :, length - values.first :].zero_()
            output.receive(AHEAD)
            with refusals():
                step, slots = self.prepare(length, min(room, count - output.count))
            for slot in slots:
                output.receive(AHEAD - 1)
                if output.is_done:
                    return
                if self.ban is not None and len(bans := self.bans_in_force()) < len(self.bans):
                    self.bans = bans
                    self.write_ban(self.ban)
                if self.noise is not None and output.lane:  # outside the graph
                    self.noise.exponential_()
                with refusals():
                    step()
                output.push(slot, self.logits)

    def prepare(self, length: int, room: int) -> tuple[Callable[[], None], Sequence[Tensor]]:
        """A step that serves `room` times after `length` keys, and where it puts their tokens."""
        layers, request, batch = self.layers, self.request, len(self.x)
        firsts = sorted({keys.first for keys, _ in layers.buffers})
        low, high = min(request.positions), max(request.positions)
        behind = int(self.token is not None)  # the advance that embeds it is still to come
        rows = [[position - low - behind for position in request.positions]]
        rows += [[length - first + 1 - behind] * batch for first in firsts]
        rows += [[max(start - first, 0) for start in request.starts] for first in firsts]
        state = self.on_device(rows, torch.int32)
        layers.positions, (lengths, starts) = state[0], state[1:].chunk(2)
        layers.bounds = {
            first: (starts[i] if max(request.starts) > first else None, lengths[i])
            for i, first in enumerate(firsts)
        }
        positions = range(low + self.output.count, high + self.output.count + room)
        kinds = {(each.rotary, each.size) for each in layers.decoder.attentions}
        layers.tables = {kind: self.tables(*kind, positions) for kind in kinds}
        slot = length - firsts[0] + 1
        tokens = self.table.new_empty((slot + room, batch), dtype=torch.int64)
        advance = functools.partial(self.advance, tokens=tokens.T, lengths=lengths)
        if self.token is not None:
            advance(self.token)
            self.token = None
        step, lane = functools.partial(self.step, advance), self.output.lane
        return lane.capture(step) if lane else step, tokens[slot:].unbind()

    def tables(self, own: Rotary | None, size: int, positions: range) -> list[Tensor]:
        if own is None:
            return [self.table.new_full((len(positions), size), value) for value in (1, 0)]
        module = self.layers.parts[own.module]
        return rotary.tables(module, own.arguments, self.table.dtype, positions)

    def step(self, advance: Callable[[Tensor], None]) -> None:
        self.layers.logits(self.x, self.logits)
        logits = self.logits if self.ban is None else self.logits + self.ban
        if self.noise is not None and not self.output.lane:
            self.noise.exponential_()
        token: Any = run("aicf.next_token", logits, self.seen, self.noise, **self.request.choice)
        if self.request.samples:  # it has chosen a NaN if there is one
            token.masked_fill_(logits.gather(1, token[:, None])[:, 0].isnan(), NO_TOKEN)
        advance(token)

    def advance(self, token: Tensor, tokens: Tensor, lengths: Tensor) -> None:
        state = tokens, self.layers.positions, lengths[0], self.ends, self.finished, self.seen
        pad, scale = self.request.pad, float(self.layers.decoder.scale)
        run("aicf.advance", token, self.table, *state, pad=pad, scale=scale, out=self.x)
        if len(lengths) > 1:  # those of sliding layers, which have dropped their first keys
            lengths[1:].add_(1)
