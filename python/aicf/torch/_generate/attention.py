"""A step's attention, over the live slots of a cache's buffers."""

from typing import Any

import torch
from torch import Tensor

from aicf._native import run
from aicf.torch._fusion.policy import offer
from aicf.torch._generate.structure.decoder import Attention


def is_spelt_out(weight: Tensor, body: Attention) -> bool:
    """For a model with this weight. The only GPU variant of `attention` in f32 is far too slow."""
    return bool(weight.is_cuda) and not offer().takes_attention(
        weight.get_device(), weight.dtype, (1, body.size), 1, body.size, torch.bool
    )


def attend(
    body: Attention, q: Tensor, keys: Tensor, values: Tensor, starts: Tensor | None, lengths: Tensor
) -> Any:
    """As [batch, heads * size]."""
    named: dict[str, Any] = {"k_starts": starts, "k_lengths": lengths, "scale": body.scale}
    if body.window:
        named |= {"causal": True, "window": body.window}
    return run("attention", q, keys, values, softcap=body.softcap, **named).flatten(1)


def attend_in_steps(
    body: Attention, q: Tensor, keys: Tensor, values: Tensor, starts: Tensor | None, lengths: Tensor
) -> Any:
    """The same, if the unused values are finite."""
    batch, heads, slots, size = keys.shape
    scale = size**-0.5 if body.scale is None else body.scale
    scores = run("gemm", q.view(batch * heads, -1, size), keys.flatten(0, 1).mT, alpha=scale)
    if body.softcap:
        scores.div_(body.softcap).tanh_().mul_(body.softcap)
    places = torch.arange(slots, device=q.device)
    is_hidden = places >= lengths[:, None]
    for first in starts, lengths - body.window if body.window else None:
        if first is not None:
            is_hidden |= places < first[:, None]
    scores.view(batch, -1, slots).masked_fill_(is_hidden[:, None], -torch.inf)
    return run("gemm", scores.softmax(-1), values.flatten(0, 1)).view(batch, -1)
