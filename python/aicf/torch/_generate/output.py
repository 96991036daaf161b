"""The new tokens on their way to the host, which learns of each some steps after it was chosen."""

import collections
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from aicf.torch._generate.graphs import Lane
from aicf.torch._generate.request import Request

NO_TOKEN = -1  # in place of one that would be sampled from NaN


class Pending(NamedTuple):
    tokens: Tensor  # on the host, once `copied` has happened
    copied: Any
    source: Tensor  # which has to outlive the copy
    logits: Tensor | None
    offset: int  # of the GPU's generator, once they were drawn


class Output:
    def __init__(
        self, request: Request, lane: Lane | None, streamer: Any, keeps_logits: bool
    ) -> None:
        self.request, self.lane, self.streamer = request, lane, streamer
        self.keeps_logits = keeps_logits
        self.pending: collections.deque[Pending] = collections.deque()
        self.tokens: list[list[int]] = []  # of each step
        self.logits: list[Tensor] = []
        self.finished = [False] * len(request.starts)
        self.generator = lane.generator if lane and request.samples else None
        self.offset = 0
        self.before_streaming: Callable[[], None] | None = None

    @property
    def count(self) -> int:
        """Of the steps that have been launched."""
        return len(self.tokens) + len(self.pending)

    @property
    def is_done(self) -> bool:
        return len(self.tokens) >= self.request.most or all(self.finished)

    def push(self, tokens: Tensor, logits: Tensor) -> None:
        """The tokens stay as they are, and the next step overwrites the logits."""
        on_host, copied = self.lane.to_host(tokens) if self.lane else (tokens, None)
        kept = logits.to(torch.float32, copy=True) if self.keeps_logits else None
        offset = self.generator.get_offset() if self.generator else 0
        self.pending.append(Pending(on_host, copied, tokens, kept, offset))

    def receive(self, most_pending: int) -> None:
        """Takes what has arrived, and waits until no more than so many steps are under way."""
        while self.pending and not self.is_done:
            on_host, copied, _, logits, offset = self.pending[0]
            if copied is not None:
                if len(self.pending) <= most_pending and not copied.query():
                    return
                copied.synchronize()
            self.offset, tokens = offset, on_host.tolist()
            if NO_TOKEN in tokens:
                raise RuntimeError("no token can be sampled, since the model's logits hold NaN")
            self.pending.popleft()
            self.tokens.append(tokens)
            self.logits += [] if logits is None else [logits]
            if ends := self.request.ends:
                self.finished = [x or t in ends for x, t in zip(self.finished, tokens, strict=True)]
            if self.streamer is not None:
                if self.before_streaming:
                    self.before_streaming()
                self.streamer.put(torch.tensor(tokens, device="cpu"))

    def discard(self) -> None:
        """Forgets the steps past the end, and their random numbers unless others followed."""
        has_overrun = self.pending and self.tokens
        if (
            self.generator
            and has_overrun
            and self.generator.get_offset() == self.pending[-1].offset
        ):
            self.generator.set_offset(self.offset)
        self.pending.clear()
