"""Times functions on a GPU against each other, as CUDA graphs in shuffled rounds."""

import random
import statistics
from collections.abc import Callable, Sequence

import torch

ROUNDS = 9
SECONDS_IN_GRAPH = 2e-3


def copies_past_cache(size: int) -> int:
    """How many sets of inputs of so many bytes to rotate through, so that none stays in L2."""
    return int(-(-4 * torch.cuda.get_device_properties().L2_cache_size // size))


def calls_in_graph(copies: int, flops: float, size: int) -> int:
    seconds = max(flops / 6e14, size / 3e12, 1e-5)
    return copies * max(1, round(SECONDS_IN_GRAPH / seconds / copies))


def capture(
    side: Callable[..., object], inputs: Sequence[Sequence[object]], calls: int
) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    for call in range(calls):
        side(*inputs[call % len(inputs)])
    graph.capture_end()
    return graph


def race(graphs: list[torch.cuda.CUDAGraph], calls: int) -> list[float]:
    """Each graph's median microseconds a call."""
    events: list[list[tuple[torch.cuda.Event, torch.cuda.Event]]] = [[] for _ in graphs]
    for graph in graphs:
        graph.replay()
    for _ in range(ROUNDS):
        for index in random.sample(range(len(graphs)), len(graphs)):
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            start.record()
            graphs[index].replay()
            end.record()
            events[index].append((start, end))
    torch.cuda.synchronize()
    return [statistics.median(a.elapsed_time(b) for a, b in own) * 1e3 / calls for own in events]
