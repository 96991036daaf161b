"""The fastest correct kernel behind one call, on NumPy, PyTorch and CuPy arrays."""

import importlib as _importlib
import typing as _typing

from aicf._command import CheckReport, check, prefix
from aicf._context import Variant, configure, free_unused, reload, variants
from aicf._native import run
from aicf._native import version as __version__
from aicf._ops import (
    TensorType,
    add,
    cast,
    gelu,
    gemm,
    infer,
    layer_norm,
    mul,
    reduce,
    relu,
    rms_norm,
    silu,
    softmax,
    sub,
)
from aicf._tuning import (
    Candidate,
    Explanation,
    Tuned,
    explain,
    export_tuning,
    import_tuning,
    read_workload,
    record,
    tune,
    write_workload,
)

__all__ = [
    "Candidate",
    "CheckReport",
    "Explanation",
    "TensorType",
    "Tuned",
    "Variant",
    "__version__",
    "add",
    "cast",
    "check",
    "configure",
    "explain",
    "export_tuning",
    "free_unused",
    "gelu",
    "gemm",
    "import_tuning",
    "infer",
    "layer_norm",
    "mul",
    "prefix",
    "read_workload",
    "record",
    "reduce",
    "reload",
    "relu",
    "rms_norm",
    "run",
    "silu",
    "softmax",
    "sub",
    "tune",
    "variants",
    "write_workload",
]

if not _typing.TYPE_CHECKING:  # where it would make every misspelt name valid

    def __getattr__(name: str) -> object:
        if name == "torch":
            return _importlib.import_module("aicf.torch")
        raise AttributeError(f"module 'aicf' has no attribute {name!r}")
