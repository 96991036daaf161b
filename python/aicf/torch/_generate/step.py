"""One decode step as calls of aicf's ops. All that changes between steps is on the device."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from aicf._native import run
from aicf.torch._experts.computing import ACTIVATIONS, padded_to
from aicf.torch._generate import attention
from aicf.torch._generate.cache import Buffer
from aicf.torch._generate.structure.decoder import (
    Attention,
    Block,
    Decoder,
    Gated,
    Linear,
    Mixture,
    Norm,
)
from aicf.torch._generate.weights import Projection, are_alike, projection_of, through_experts

QKV, GATED, PROJECT = "aicf.norm_qkv", "aicf.norm_gated", "aicf.project"


class Layers:
    """From the embeddings of a batch's last tokens to their logits."""

    def __init__(self, decoder: Decoder, parts: Mapping[str, Any]) -> None:
        self.decoder, self.parts = decoder, parts
        self.is_spelt_out = attention.is_spelt_out(parts[decoder.embedding], decoder.attentions[0])
        # These are set for each run of steps.
        self.buffers: Sequence[Sequence[Buffer]] = ()
        self.tables: dict[Any, Sequence[Tensor]] = {}  # by an attention's rotary and size
        self.positions: Any = None  # in the tables
        self.bounds: dict[int, tuple[Tensor | None, Tensor]] = {}  # by the buffers' first token

    def logits(self, x: Tensor, out: Tensor) -> None:
        decoder = self.decoder
        for block in decoder.blocks:
            x = self.block(block, x)
        self.project(self.projection(decoder.head), x, decoder.norm, out=out)
        for method, arguments in decoder.tail:
            getattr(out, f"{method}_")(*arguments)

    def block(self, block: Block, x: Tensor) -> Any:
        body, residual = block.body, None if block.after else x
        if isinstance(body, Mixture):
            y = self.mixture(body, self.norm(block.before, x), residual)
        else:
            if isinstance(body, Attention):
                inner = self.attention(body, block.before, x)
            else:
                inner = self.gated(body, block.before, x)
            y = self.project(self.projection(body.out), inner, residual=residual)
        return self.norm(block.after, y, x) if block.after else y

    def projection(self, linear: Linear) -> Projection:
        return projection_of(linear, self.parts)

    def call(self, op: str, x: Any, constants: dict[str, Any], norm: Any, **named: Any) -> Any:
        if norm is not None:
            constants["gain"] = self.parts[norm.gain]
            named["eps"], named["gain_offset"] = norm.eps, norm.offset
        return run(op, x, constant=tuple(constants), **constants, **named)

    def norm(self, norm: Norm, x: Tensor, residual: Tensor | None = None) -> Any:
        return self.call("aicf.norm", x, {}, norm, residual=residual)

    def project(self, by: Projection, x: Tensor, norm: Norm | None = None, **named: Any) -> Any:
        if by.order is not None:
            x = self.norm(norm, x) if norm else x
            x, norm = padded_to(x, len(by.order)).index_select(1, by.order), None
        y = self.call(PROJECT, x, by.operands(PROJECT, "weight", ""), norm, **by.groups, **named)
        return y if by.rows is None else y[:, by.rows]

    def attention(self, body: Attention, norm: Norm, x: Tensor) -> Any:
        (keys, first), (values, _) = self.buffers[body.layer]
        starts, lengths = self.bounds[first]
        cos, sin = self.tables[body.rotary, body.size]
        store = {"cos": cos, "sin": sin, "positions": self.positions, "lengths": lengths}
        store |= {"k_cache": keys, "v_cache": values}
        norms = {"q_gain": body.q_norm, "k_gain": body.k_norm}
        constants = {name: self.parts[each.gain] for name, each in norms.items() if each}
        own = body.q_norm or body.k_norm or norm
        projections = [self.projection(linear) for linear in (body.q, body.k, body.v)]
        if are_alike(projections) and (own.eps, own.offset) == (norm.eps, norm.offset):
            for name, each in zip("qkv", projections, strict=True):
                constants |= each.operands(QKV, f"{name}_weight", f"{name}_")
            q = self.call(QKV, x, constants, norm, **store, **projections[0].groups)
        else:
            q, k, v = (self.project(each, x, norm) for each in projections)
            store |= {"k": k, "v": v, "eps": own.eps, "gain_offset": own.offset}
            q = self.call("aicf.store_qkv", q, constants, None, **store)
        attend = attention.attend_in_steps if self.is_spelt_out else attention.attend
        return attend(body, q, keys, values, starts, lengths)

    def gated(self, body: Gated, norm: Norm, x: Tensor) -> Any:
        gate, up = self.projection(body.gate), self.projection(body.up)
        if not are_alike([gate, up]) or gate.bias is not None or up.bias is not None:
            project = functools.partial(self.project, x=x, norm=norm)
            return ACTIVATIONS[body.activation](project(gate)) * project(up)
        constants = gate.operands(GATED, "gate", "gate_") | up.operands(GATED, "up", "up_")
        return self.call(GATED, x, constants, norm, activation=body.activation, **gate.groups)

    def mixture(self, body: Mixture, x: Tensor, residual: Tensor | None) -> Any:
        logits = self.project(self.projection(body.router), x)
        indices, weights = run("aicf.route", logits, top=body.top, normalize=body.normalize)
        y = through_experts(self.parts[body.experts], x, indices, weights)
        return y if residual is None else torch.add(residual, y)
