"""The time that a reference takes, as the baseline of a race."""

import statistics
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy

from aicf._script.calibration import UNITS
from aicf._script.calls import Call, Declined, Failure, arguments_for, explained
from aicf._script.reference import Reference

FEWEST_ROUNDS = 5
LEAST_CALLS = 16  # in a round, so that starting a graph costs little


def median_of(time_round: Callable[[], float], budget: float) -> float:
    time_round()
    times: list[float] = []
    while len(times) < FEWEST_ROUNDS or sum(times) < budget:
        times.append(time_round())
    return statistics.median(times)


def time_on_cpu(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def waits_for_gpu(work: Callable[[], Any]) -> bool:
    import torch

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
        try:
            work()
        except RuntimeError:
            return True
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return False


def timer_on_gpu(work: Callable[[], Any]) -> Callable[[], float]:
    """From a graph, as the variants are timed, unless the function waits for the GPU."""
    import torch

    launch = work
    if not waits_for_gpu(work):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            work()
        launch = graph.replay

    def time_round() -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(100_000)  # lets the host get ahead
        start.record()
        launch()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3

    return time_round


def seconds(reference: Reference, call: Call, request: dict[str, Any]) -> float:
    framework, function = reference.framework, reference.op.reference
    is_pytorch, on_gpu = framework.has_narrow_floats, call.device != "cpu"
    if not is_pytorch and (on_gpu or request["compiled"]):
        raise Declined("NumPy runs on the CPU, and eagerly")
    inputs = reference.load(call.inputs, [b""] * len(call.inputs))
    random = numpy.random.default_rng(0)
    for x in call.inputs:
        if x.name in reference.op.inputs:
            inputs[x.name] = reference.generate(call, x, inputs, 0)
        elif x.dtype in UNITS:
            noise = numpy.resize(random.standard_normal(4099, numpy.float32), x.shape)
            inputs[x.name] = framework.copy(noise, framework.dtype(x.dtype))

    def placed(x: Any) -> Any:
        if not is_pytorch or min(x.strides, default=1) <= 0:
            return inputs[x.name].to(call.device) if is_pytorch else inputs[x.name].copy()
        options = {"dtype": inputs[x.name].dtype, "device": call.device}
        return framework.xp.empty_strided(x.shape, x.strides, **options).copy_(inputs[x.name])

    values = call.values(framework.dtype)
    copies = [values | {x.name: placed(x) for x in call.inputs} for _ in range(request["copies"])]
    named = [arguments_for(function, copy) for copy in copies]
    if request["compiled"]:
        function = framework.xp.compile(function, dynamic=False, options={"compile_threads": 1})

    def work() -> Any:
        return [function(**arguments) for arguments in named]  # each result in memory of its own

    try:
        if not on_gpu:
            return median_of(lambda: time_on_cpu(work), request["budget"]) / len(named)
        framework.xp.cuda.set_device(call.device)
        framework.xp.set_default_device(call.device)
        work()
        if sum(x.count for x in call.operands) < 1 << 26:
            named *= -(-LEAST_CALLS // len(named))
        return median_of(timer_on_gpu(work), request["budget"]) / len(named)
    except Exception as error:
        raise Failure(explained(error)) from error
