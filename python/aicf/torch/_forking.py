"""Runs independent GEMMs of few rows as parallel branches of a CUDA graph.

Such a GEMM spends microseconds starting and draining, with the memory idle. Side by side, those
gaps overlap almost as if the weights were one matrix, and no parameter has to move.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from aicf.torch._calls import suit

T = TypeVar("T")

# With more, a GEMM is bound by arithmetic and fills the GPU alone.
MOST_ROWS = 128


class Streams(threading.local):
    def __init__(self) -> None:
        self.of: dict[tuple[torch.device, int], torch.cuda.Stream] = {}

    def branch(self, device: torch.device, index: int) -> torch.cuda.Stream:
        # PyTorch hands out streams from two pools in turn. Programs seldom use this one.
        if (device, index) not in self.of:
            self.of[device, index] = torch.cuda.Stream(device, priority=-1)
        return self.of[device, index]


streams = Streams()


def is_worth_forking(x: Any) -> bool:
    """Outside a graph, a fork would cost the host more than it saves the GPU."""
    return (
        not torch.compiler.is_compiling()
        and isinstance(x, Tensor)
        and x.is_cuda
        and torch.cuda.is_current_stream_capturing()
        and suit(x)
        and x.device.index == torch.cuda.current_device()
        and x.shape[:-1].numel() <= MOST_ROWS
    )


def side_by_side(x: Tensor, tasks: Sequence[Callable[[], T]]) -> list[T]:
    """The results of tasks on x, all ready on the current stream.

    Every branch starts from that stream and ends in it, so the allocator's reuse stays in order.
    """
    if not is_worth_forking(x):
        return [task() for task in tasks]
    trunk = torch.cuda.current_stream()
    branches = [streams.branch(x.device, i) for i in range(len(tasks) - 1)]
    for branch in branches:
        branch.wait_stream(trunk)
    try:
        results = []
        for stream, task in zip([trunk, *branches], tasks, strict=True):
            with torch.cuda.stream(stream):
                results.append(task())
        return results
    finally:
        for branch in branches:
            trunk.wait_stream(branch)
