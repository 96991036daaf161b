"""Runs independent GEMMs of few rows as parallel branches of a CUDA graph.

Such a GEMM spends microseconds starting and draining, with the memory idle. Side by side, those
gaps overlap almost as if the weights were one matrix, and no parameter has to move. Outside a
graph, a fork would cost the host more than it saves the GPU.
"""

import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from aicf.torch._kernels import linear

# With more, a GEMM is bound by arithmetic and fills the GPU alone.
MOST_ROWS = 128

is_capturing: Callable[[], bool] = torch.cuda.is_current_stream_capturing


class Streams(threading.local):
    def __init__(self) -> None:
        self.of: dict[tuple[torch.device, int], torch.cuda.Stream] = {}

    def branch(self, device: torch.device, index: int) -> torch.cuda.Stream:
        # PyTorch hands out streams from two pools in turn. Programs seldom use this one.
        if (device, index) not in self.of:
            self.of[device, index] = torch.cuda.Stream(device, priority=-1)
        return self.of[device, index]


streams = Streams()


def side_by_side(x: Tensor, *layers: dict[str, Any]) -> list[Tensor]:
    """`linear` of x with each of these keywords. All are ready on the current stream."""
    is_here = x.device.index == torch.cuda.current_device()
    if not is_here or x.ndim < 2 or x.shape[:-1].numel() > MOST_ROWS:
        return [linear(x, **layer) for layer in layers]
    # PyTorch gives freed memory to the next taker on the stream that allocated it. All trunks
    # share a branch, which knows nothing of their later reads, so the results must be the trunk's.
    results = [x.new_empty(*x.shape[:-1], len(layer["weight"])) for layer in layers]
    trunk = torch.cuda.current_stream()
    branches = [streams.branch(x.device, i) for i in range(len(layers) - 1)]
    for branch in branches:
        branch.wait_stream(trunk)
    try:
        for stream, layer, result in zip([trunk, *branches], layers, results, strict=True):
            with torch.cuda.stream(stream):
                linear(x, **layer, out=result)
    finally:
        for branch in branches:
            trunk.wait_stream(branch)
    return results
