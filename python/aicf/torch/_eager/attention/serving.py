"""Runs a call of attention on aicf, or says why PyTorch has to."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad, profiler
from torch.utils._device import DeviceContext

from aicf.torch import _kernels
from aicf.torch._eager.attention.masks import CAUSAL, EVERYTHING, Visible, visible_through
from aicf.torch._eager.capture import PLAIN
from aicf.torch._eager.programs import (
    IS_SLOWER,
    NEEDS_GRAD,
    REFUSALS,
    Declined,
    refusal,
    replaced_ops,
)
from aicf.torch._fusion.policy import offer
from aicf.torch._fusion.terms import FLOATS

C = torch._C
MATH, EFFICIENT = 0, 2  # of torch.nn.attention.SDPBackend
SLOWER, GRADIENT = Declined(IS_SLOWER), Declined(NEEDS_GRAD)
UNUSUAL = Declined("its tensors are of a kind or shape that aicf leaves to PyTorch")
OBSERVED = Declined("a mode, a tracer or a transform has to see the call")
DROPOUT = Declined("its dropout is at work")
CHOSEN = Declined("one of PyTorch's kernels has been chosen")
MORE_QUERIES = Declined("it is causal, with more queries than keys")


def is_observed() -> bool:
    if C._is_torch_function_mode_enabled():
        modes = torch.overrides._get_current_function_mode_stack()
        if any(type(mode) is not DeviceContext for mode in modes):
            return True
    return bool(
        C._is_tracing()
        or C._len_torch_dispatch_stack()
        or C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    )


def is_chosen() -> bool:
    """As by `sdpa_kernel`, or by a kernel that was registered in PyTorch's place."""
    return not (
        C._get_math_sdp_enabled() and C._get_flash_sdp_enabled()
    ) or "scaled_dot_product_attention" in replaced_ops(len(torch.library._impls))


def dtype_in_use(x: Tensor) -> torch.dtype:
    """Autocast narrows the operands of attention, as it does those of a product."""
    if C._is_any_autocast_enabled() and x.dtype in FLOATS[:3]:
        device = x.device.type
        if torch.is_autocast_enabled(device):
            return torch.get_autocast_dtype(device)
    return x.dtype


def obstacle(q: Any, k: Any, v: Any, mask: Any, is_formula: bool = False) -> Declined | None:
    is_recorded = torch.is_grad_enabled()
    for x in (q, k, v) if mask is None else (q, k, v, mask):
        if type(x) not in PLAIN or x.is_nested or x.ndim < 2:
            return UNUSUAL
        if is_recorded and x.requires_grad:
            return GRADIENT
    if is_observed():
        return OBSERVED
    keys, dv = v.shape[-2:]
    if not (q.is_cuda or q.is_cpu) or not (q.numel() and v.numel()):
        return UNUSUAL
    kind = None if mask is None else mask.dtype
    is_worth_it = offer().takes_attention(
        q.get_device(), dtype_in_use(q), q.shape, keys, dv, kind, is_formula
    )
    return None if is_worth_it else SLOWER


def narrowed(*tensors: Any) -> list[Any]:
    return [x if x is None else x.to(dtype_in_use(x)) for x in tensors]


def launch(q: Tensor, k: Tensor, v: Tensor, visible: Visible, *others: Any, out: Tensor) -> Any:
    if not profiler._is_profiler_enabled:
        return _kernels.attention(q, k, v, *visible, *others, out=out)
    with C._profiler._RecordFunctionFast("aicf::attention"):
        return _kernels.attention(q, k, v, *visible, *others, out=out)


def sdpa(
    q: Any,
    k: Any,
    v: Any,
    mask: Any,
    dropout: float,
    is_causal: bool,
    scale: float | None,
    is_grouped: bool,
    layer: object | None,
) -> Any:
    """The result of `scaled_dot_product_attention`, or a Declined.

    A `layer` of Transformers shares its mask with the others, and wants heads within tokens.
    """
    if declined := obstacle(q, k, v, mask):
        return declined
    if dropout:
        return DROPOUT
    if is_chosen():
        return CHOSEN
    if C._is_any_autocast_enabled():
        q, k, v, mask = narrowed(q, k, v, mask)
    if mask is not None and (is_causal or mask.dtype not in (torch.bool, q.dtype, torch.float32)):
        return UNUSUAL
    try:
        shape, k_shape = q.shape, k.shape
        is_usual = len(shape) == len(k_shape) == v.ndim == 4 and shape[0] == k_shape[0]
        if not is_usual or not (is_grouped or shape[1] == k_shape[1]):
            return broadcasting(q, k, v, mask, is_causal, scale, is_grouped)
        if layer is None and (shape[2] > 1 or q.stride(0) < q.stride(1)):
            out = like_pytorchs(q, k, v, mask, is_causal, is_grouped)
        else:
            out = _kernels.empty_heads(q, v.shape[3], tokens_first=True)
        if mask is not None and layer is not None:
            visible = visible_through(mask, q, k_shape[2], layer, False)
            return launch(q, k, v, visible, None, scale, out=out)
        return aligned_at_start(q, k, v, mask, is_causal, scale, out)
    except REFUSALS as error:
        return refusal(error, None, {})


def aligned_at_start(
    q: Tensor, k: Tensor, v: Tensor, mask: Any, is_causal: bool, scale: Any, out: Tensor
) -> Any:
    """PyTorch's `is_causal` lines up the first query and key, so later keys are never seen."""
    if not is_causal:
        return launch(q, k, v, EVERYTHING if mask is None else Visible(mask), None, scale, out=out)
    queries, keys = q.shape[2], k.shape[2]
    if queries > keys or keys != v.shape[2]:
        return MORE_QUERIES if queries > keys else UNUSUAL
    if queries < keys:
        k, v = k[:, :, :queries], v[:, :, :queries]
    return launch(q, k, v, CAUSAL, None, scale, out=out)


def like_pytorchs(
    q: Tensor, k: Tensor, v: Tensor, mask: Any, is_causal: bool, is_grouped: bool
) -> Tensor:
    """An output with the strides that PyTorch's kernel gives, since the caller may `view` it."""
    backend = torch._fused_sdp_choice(q, k, v, mask, 0.0, is_causal, enable_gqa=is_grouped)
    dv = v.shape[3]
    if backend in (MATH, EFFICIENT):
        return _kernels.empty_heads(q, dv, tokens_first=backend == EFFICIENT)
    if dv == q.shape[3]:
        return torch.empty_like(q)
    return _kernels.empty_heads(q, dv, tokens_first=q.stride(1) < q.stride(2))


def broadcasting(
    q: Tensor, k: Tensor, v: Tensor, mask: Any, is_causal: bool, scale: Any, is_grouped: bool
) -> Any:
    """For any number of leading axes. PyTorch spells those calls out, with a contiguous result."""
    rank = max(x.ndim for x in (q, k, v))
    if (mask is not None and mask.ndim > rank) or (is_grouped and min(q.ndim, k.ndim, v.ndim) < 3):
        return UNUSUAL
    q, k, v = (x[(None,) * (max(rank, 4) - x.ndim)] for x in (q, k, v))
    leading = torch.broadcast_shapes(q.shape[:-3], k.shape[:-3])
    heads = q.shape[-3] if is_grouped else torch.broadcast_shapes(q.shape[-3:-2], k.shape[-3:-2])[0]
    if v.shape[:-2] != k.shape[:-2]:
        return UNUSUAL

    def batched(x: Tensor, heads: int = -1) -> Tensor:
        whole = x[(None,) * (q_rank - x.ndim)].expand(*leading, heads, -1, -1)
        return whole.reshape(math.prod(leading), *whole.shape[-3:])

    q_rank = q.ndim
    q, k, v, mask = (
        batched(q, heads),
        batched(k),
        batched(v),
        mask if mask is None else batched(mask),
    )
    out = q.new_empty((*leading, heads, q.shape[2], v.shape[3])[-rank:])
    result = aligned_at_start(q, k, v, mask, is_causal, scale, out.view(*q.shape[:3], -1))
    return result if type(result) is Declined else out
