"""Refuses a PyTorch that is too old, before anything fails on what it lacks."""

import torch

OLDEST = "2.6"

if tuple(map(int, torch.__version__.split(".")[:2])) < tuple(map(int, OLDEST.split("."))):
    raise ImportError(
        f"aicf.torch needs PyTorch {OLDEST} or later, and this is {torch.__version__}; "
        "aicf.gemm and the other plain calls do not"
    )
