"""Captures a step as a CUDA graph.

It calls the driver, since a capture by PyTorch claims the default generator, and so makes any other
thread that draws a random number on the GPU fail.
"""

import collections
import contextlib
import ctypes
import functools
import os
import weakref
from collections.abc import Callable, Iterator
from ctypes import byref, c_void_p
from typing import Any

import torch

from aicf import _arrays

NON_BLOCKING, RELAXED = 1, 2  # of CUstream_flags and CUstreamCaptureMode


@functools.cache
def driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: Any) -> None:
    if status := getattr(driver(), name)(*arguments):
        text = ctypes.c_char_p()
        driver().cuGetErrorString(status, byref(text))
        raise RuntimeError(f"{name} failed: {(text.value or b'').decode()}")


def has_pools() -> bool:
    """Whether PyTorch's allocator can keep the memory that a graph uses."""
    is_caching = os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING", "0") == "0"
    return is_caching and torch.cuda.get_allocator_backend() == "native"


def own_stream(device: torch.device) -> Any:
    """PyTorch hands each of its streams out many times."""
    handle = c_void_p()
    call("cuStreamCreate", byref(handle), NON_BLOCKING)
    return torch.cuda.ExternalStream(handle.value, device)


class Graph:
    def __init__(self, captured: c_void_p, stream: c_void_p) -> None:
        self.handle, self.stream = c_void_p(), stream
        call("cuGraphInstantiateWithFlags", byref(self.handle), captured, ctypes.c_ulonglong(0))
        # The driver puts this off until the launches have finished.
        weakref.finalize(self, call, "cuGraphExecDestroy", self.handle).atexit = False

    def __call__(self) -> None:
        call("cuGraphLaunch", self.handle, self.stream)


class Lane:
    """What one call of `generate()` at a time needs of a GPU, beside its current stream."""

    def __init__(self, device: torch.device) -> None:
        self.capturing, self.copying = own_stream(device), own_stream(device)
        self.pool = torch.cuda.MemPool()  # for the activations and workspaces of its graphs
        self.generator = torch.cuda.default_generators[device.index]

    def to_host(self, x: torch.Tensor) -> tuple[torch.Tensor, Any]:
        """With the event of its arrival. The next step does not wait for the copy."""
        self.copying.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.copying):
            return x.to("cpu", non_blocking=True), self.copying.record_event()

    def capture(self, step: Callable[[], None]) -> Graph:
        with contextlib.suppress(torch.OutOfMemoryError):
            return self.capture_once(step)
        torch.cuda.empty_cache()  # as PyTorch would have, but not while it allocates from a pool
        return self.capture_once(step)

    def capture_once(self, step: Callable[[], None]) -> Graph:
        stream, captured = c_void_p(self.capturing.cuda_stream), c_void_p()
        main = c_void_p(torch.cuda.current_stream().cuda_stream)
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.cuda.stream(self.capturing))
            stack.enter_context(torch.cuda.use_mem_pool(self.pool))
            stack.callback(_arrays.in_graph_pool.reset, _arrays.in_graph_pool.set(True))
            try:
                call("cuStreamBeginCapture_v2", stream, RELAXED)
                step()
            finally:
                status = driver().cuStreamEndCapture(stream, byref(captured))
                if captured:
                    stack.callback(call, "cuGraphDestroy", captured)
            if status:
                raise RuntimeError(f"its capture ended with the CUDA error {status}")
            return Graph(captured, main)


idle: dict[torch.device, list[Lane]] = collections.defaultdict(list)


@contextlib.contextmanager
def lane_on(device: torch.device) -> Iterator[Lane | None]:
    """None on the CPU."""
    if device.type != "cuda":
        yield None
        return
    with torch.cuda.device(device):
        torch.cuda.current_stream().query()  # which gives a new thread its CUDA context
        try:
            lane = idle[device].pop()
        except IndexError:
            lane = Lane(device)
        try:
            yield lane
        finally:
            torch.cuda.current_stream().synchronize()  # since the next call may have another
            idle[device].append(lane)
