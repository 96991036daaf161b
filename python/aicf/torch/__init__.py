"""aicf in PyTorch: its ops with autograd and tracing, whole models, and tuning across ranks."""

from aicf.torch import _version  # noqa: F401, I001  (first, since it refuses an old PyTorch)
from aicf.torch import _gradients  # noqa: F401  (registers them)
from aicf.torch._distributed import tune
from aicf.torch._eager.accelerate import accelerate, restore
from aicf.torch._eager.reports import Calls, Report, Usage, usage
from aicf.torch._ops import (
    add,
    cast,
    gelu,
    gemm,
    layer_norm,
    mul,
    reduce,
    relu,
    rms_norm,
    silu,
    softmax,
    sub,
)

__all__ = [
    "Calls",
    "Report",
    "Usage",
    "accelerate",
    "add",
    "cast",
    "gelu",
    "gemm",
    "layer_norm",
    "mul",
    "reduce",
    "relu",
    "restore",
    "rms_norm",
    "silu",
    "softmax",
    "sub",
    "tune",
    "usage",
]
