"""How an accelerated module reaches aicf, and when it must not."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.modules import module as modules

import aicf

FLOATS = (torch.bfloat16, torch.float16, torch.float32, torch.float64)
PLAIN = (Tensor, nn.Parameter)


def suit(x: Any, *others: Any) -> bool:
    """Whether these are ordinary tensors of one float dtype and device, in an ordinary context.

    Any of the others may be None.
    """
    if type(x) not in PLAIN or x.dtype not in FLOATS or not (x.is_cuda or x.is_cpu):
        return False
    dtype, device = x.dtype, x.device
    for tensor in (x, *others):
        if tensor is not None and (
            type(tensor) not in PLAIN
            or tensor.dtype != dtype
            or tensor.device != device
            or tensor.layout != torch.strided
            or tensor.is_nested
        ):
            return False
    if torch.is_autocast_enabled("cuda" if x.is_cuda else "cpu"):
        return False
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return False
    # A tracer or a mode would not see a call that bypasses the dispatcher.
    return torch.compiler.is_compiling() or not (
        torch._C._len_torch_dispatch_stack() or torch._C._get_tracing_state() or x.is_neg()
    )


def need_grad(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)


def is_traced(*tensors: Tensor | None) -> bool:
    """Whether autograd or torch.compile has to see a call on these."""
    return torch.compiler.is_compiling() or need_grad(*tensors)


def call(op: str, *tensors: Tensor | None, **named: Any) -> Tensor | None:
    """The op's result, or None if no variant runs it. A traced call cannot take `out`."""
    result: Tensor
    try:
        if is_traced(*tensors):
            result = getattr(torch.ops.aicf, op)(*tensors, **named)
        else:
            result = aicf.run(op, *tensors, **named)  # several times quicker than the dispatcher
    except NotImplementedError as error:
        warnings.warn(f"PyTorch stands in for aicf: {error}", stacklevel=2)
        return None
    return result


def call_keeping_layout(op: str, x: Tensor, *others: Tensor | None, **named: Any) -> Tensor | None:
    """The result's dimensions lie in the order of x's, as after PyTorch's elementwise ops."""
    if x.is_contiguous():
        return call(op, x, *others, **named)
    if is_traced(x, *others):
        return None
    return call(op, x, *others, out=torch.empty_like(x), **named)


def is_unobserved(module: nn.Module) -> bool:
    """Whether calling a module is no more than running its class's forward."""
    return not (
        module._forward_hooks
        or module._forward_pre_hooks
        or modules._global_forward_hooks
        or modules._global_forward_pre_hooks
        or "forward" in module.__dict__
    )
