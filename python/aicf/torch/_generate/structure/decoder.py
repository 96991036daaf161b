"""What a decode step computes. It holds no part of the model, but the keys of a table of them."""

from dataclasses import dataclass

import torch

Key = str


@dataclass(frozen=True)
class Norm:
    gain: Key
    eps: float
    offset: float  # which is added to the gain


@dataclass(frozen=True)
class Linear:
    weight: Key  # of a matrix or a quantised layer
    bias: Key | None
    rows: range  # that it takes of both


@dataclass(frozen=True)
class Rotary:
    module: Key
    arguments: tuple[str, ...]  # after the positions


@dataclass(frozen=True)
class Attention:
    q: Linear
    k: Linear
    v: Linear
    q_norm: Norm | None
    k_norm: Norm | None
    rotary: Rotary | None
    size: int  # of a head
    layer: int  # of the cache
    window: int
    scale: float | None
    softcap: float
    out: Linear


@dataclass(frozen=True)
class Gated:
    gate: Linear
    up: Linear
    activation: str
    out: Linear


@dataclass(frozen=True)
class Mixture:
    router: Linear
    top: int
    normalize: bool
    experts: Key


@dataclass(frozen=True)
class Block:
    """x + after(body(before(x)))"""

    before: Norm
    body: Attention | Gated | Mixture
    after: Norm | None


@dataclass(frozen=True)
class Decoder:
    dtype: torch.dtype
    embedding: Key
    scale: float  # of the embedding
    blocks: tuple[Block, ...]
    norm: Norm
    head: Linear
    tail: tuple[tuple[str, tuple[float, ...]], ...]  # methods of the logits, with their arguments

    @property
    def attentions(self) -> list[Attention]:
        return [block.body for block in self.blocks if isinstance(block.body, Attention)]
