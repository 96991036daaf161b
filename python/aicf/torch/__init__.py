"""aicf in PyTorch: its ops with autograd and tracing, whole models, and tuning across ranks."""

from aicf.torch import _gradients  # noqa: F401  (registers them)
from aicf.torch._accelerate import Report, accelerate
from aicf.torch._distributed import tune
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
    "Report",
    "accelerate",
    "add",
    "cast",
    "gelu",
    "gemm",
    "layer_norm",
    "mul",
    "reduce",
    "relu",
    "rms_norm",
    "silu",
    "softmax",
    "sub",
    "tune",
]
