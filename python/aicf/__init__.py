"""The fastest correct kernel behind one call, on NumPy, PyTorch and CuPy arrays."""

from aicf._command import CheckReport, check, prefix
from aicf._context import Variant, configure, variants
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
