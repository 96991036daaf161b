#!/usr/bin/env python3
"""Races aicf's untuned dispatch against PyTorch eager and torch.compile on memory-bound ops.

All three run in this process, on the same inputs, as CUDA graphs in shuffled rounds. Inputs and
outputs rotate through more than twice the L2 cache. aicf's result is compared with PyTorch's first.
"""

import argparse
import ctypes
import json
import multiprocessing
import os
import random
import re
import statistics
import struct
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomllib
import torch
from torch import Tensor
from torch.nn import functional

ROOT = Path(__file__).resolve().parent.parent
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
AICF_DTYPES = {torch.float32: 2, torch.float16: 3, torch.bfloat16: 4}
AICF_ABSENT = -(2**63)
OPERAND = re.compile(r"(?:\w+=)?(\w+):([\dx]+)(?:@([\d,]+))?(?:\+(\d+))?(\.T)?")
ROUNDS = 9
FEWEST_CALLS_IN_GRAPH = 8


@dataclass
class Case:
    op: str
    inputs: list[str]
    attrs: dict[str, Any]

    def __str__(self) -> str:
        return " ".join([self.op, *self.inputs, *(f"{k}={v}" for k, v in self.attrs.items())])


def read_cases(files: list[Path]) -> list[Case]:
    return [
        Case(case["op"], case["inputs"], case.get("attrs", {}))
        for file in files
        for case in tomllib.loads(file.read_text(encoding="utf-8"))["case"]
    ]


def random_tensor(operand: str) -> Tensor:
    match = OPERAND.fullmatch(operand)
    if match is None or match[1] not in DTYPES:
        sys.exit(f"race_pytorch: cannot make the operand {operand}")
    shape = [int(length) for length in match[2].split("x")]
    strides = list(torch.empty(shape, device="meta").stride())
    if match[3]:
        strides = [int(stride) for stride in match[3].split(",")]
    offset = int(match[4] or 0)
    size = (
        offset + 1 + sum((length - 1) * step for length, step in zip(shape, strides, strict=True))
    )
    storage = torch.randn(size, dtype=DTYPES[match[1]], device="cuda")
    tensor = storage.as_strided(shape, strides, offset).detach()
    return tensor.mT if match[5] else tensor


def torch_function(case: Case) -> Callable[..., Tensor]:
    """The case in PyTorch. Its result is contiguous, as aicf's is."""
    axis = case.attrs.get("axis")
    dtype = DTYPES.get(case.attrs.get("dtype", ""))
    functions: dict[str, Callable[..., Tensor]] = {
        "add": lambda a, b: a + b,
        "relu": lambda x: torch.relu(x),
        "gelu": lambda x: functional.gelu(x),
        "cast": lambda x: x.to(dtype, memory_format=torch.contiguous_format),
        "reduce": lambda x: x.sum(axis),
        "softmax": lambda x: torch.softmax(x, -1),
        "rms_norm": lambda x, weight: functional.rms_norm(x, x.shape[-1:], weight, 1e-5),
        "layer_norm": lambda x, weight, bias: functional.layer_norm(x, x.shape[-1:], weight, bias),
    }
    known_attrs = {"cast": {"dtype"}, "reduce": {"axis"}}.get(case.op, set())
    if case.op not in functions or not set(case.attrs) <= known_attrs:
        sys.exit(f"race_pytorch: has no PyTorch form of {case}")
    return functions[case.op]


def compiled(case: Case) -> Callable[..., Tensor]:
    torch.compiler.reset()
    # Tuning results from the workers, which share the GPU, must not be reused in the race.
    options = {"autotune_local_cache": False, "compile_threads": 1}
    function: Callable[..., Tensor] = torch.compile(
        torch_function(case), dynamic=False, fullgraph=True, options=options
    )
    return function


def fill_compile_cache(case: Case) -> None:
    compiled(case)(*map(random_tensor, case.inputs))
    torch.cuda.empty_cache()


class TensorDesc(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_uint32),
        ("dtype", ctypes.c_int32),
        ("data", ctypes.c_void_p),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("stride", ctypes.POINTER(ctypes.c_int64)),
        ("device_kind", ctypes.c_int32),
        ("device_index", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("filled_by_host", ctypes.c_uint32 * 3),
    )


class Request(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_uint32),
        ("op", ctypes.c_char_p),
        ("inputs", ctypes.POINTER(ctypes.POINTER(TensorDesc))),
        ("outputs", ctypes.POINTER(ctypes.POINTER(TensorDesc))),
        ("num_inputs", ctypes.c_uint32),
        ("num_outputs", ctypes.c_uint32),
        ("attr", ctypes.c_char_p),
        ("stream", ctypes.c_void_p),
        ("variant", ctypes.c_char_p),
    )


class Aicf:
    """Just enough of <aicf/aicf.h> for one-shot calls on PyTorch's tensors and stream."""

    def __init__(self, library: Path) -> None:
        self.library = ctypes.CDLL(str(library))
        self.library.aicf_last_error.restype = ctypes.c_char_p
        self.context = ctypes.c_void_p()
        self.check(self.library.aicf_context_create(None, ctypes.byref(self.context)))

    def check(self, status: int) -> None:
        if status != 0:
            sys.exit(f"race_pytorch: {self.library.aicf_last_error().decode()}")

    def run(self, case: Case, inputs: list[Tensor], out: Tensor) -> Tensor:
        request = Request(
            struct_size=ctypes.sizeof(Request),
            op=case.op.encode(),
            inputs=self.describe(inputs),
            outputs=self.describe([out]),
            num_inputs=len(inputs),
            num_outputs=1,
            attr=self.attr_struct(case, out),
            stream=torch.cuda.current_stream().cuda_stream,
        )
        self.check(self.library.aicf_run(self.context, ctypes.byref(request)))
        return out

    @staticmethod
    def attr_struct(case: Case, out: Tensor) -> bytes | None:
        if case.op == "cast":
            return struct.pack("Ii", 8, AICF_DTYPES[out.dtype])
        if case.op == "reduce":
            return struct.pack("Iiq", 16, 0, case.attrs.get("axis", AICF_ABSENT))
        return None

    @staticmethod
    def describe(tensors: list[Tensor]) -> Any:
        pointers = []
        for tensor in tensors:
            integers = ctypes.c_int64 * max(tensor.ndim, 1)
            description = TensorDesc(
                struct_size=ctypes.sizeof(TensorDesc),
                dtype=AICF_DTYPES[tensor.dtype],
                data=tensor.data_ptr(),
                shape=integers(*tensor.shape),
                stride=integers(*tensor.stride()),
                device_kind=1,
                device_index=tensor.device.index,
                ndim=tensor.ndim,
            )
            pointers.append(ctypes.pointer(description))
        return (ctypes.POINTER(TensorDesc) * len(pointers))(*pointers)


def capture(
    function: Callable[..., Tensor], calls: list[list[Tensor]]
) -> tuple[torch.cuda.CUDAGraph, list[Tensor]]:
    """The outputs stay alive, so that each call writes to memory of its own."""
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    outputs = [function(*inputs) for inputs in calls]
    graph.capture_end()
    return graph, outputs


def replay_us(graph: torch.cuda.CUDAGraph) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    graph.replay()  # keeps the GPU busy while the timed replay is enqueued
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1000


def race(aicf: Aicf, case: Case) -> dict[str, float]:
    """The median time of one call in microseconds, for each contender."""
    sets = [[random_tensor(operand) for operand in case.inputs]]
    l2_size = torch.cuda.get_device_properties().L2_cache_size
    more_sets = min(2 * l2_size // sum(tensor.nbytes for tensor in sets[0]) + 1, 255)
    sets += [[random_tensor(operand) for operand in case.inputs] for _ in range(more_sets)]
    calls = sets * -(-FEWEST_CALLS_IN_GRAPH // len(sets))

    expected = torch_function(case)(*sets[0])
    contenders: dict[str, Callable[..., Tensor]] = {
        "aicf": lambda *inputs: aicf.run(case, list(inputs), torch.empty_like(expected)),
        "eager": torch_function(case),
        "compiled": compiled(case),
    }
    for name, function in contenders.items():
        error = (function(*sets[0]).float() - expected).norm() / expected.float().norm()
        if not error < (1e-4 if expected.dtype == torch.float32 else 1e-2):
            sys.exit(f"race_pytorch: {name} is off by {error:.2g} of the result in {case}")

    graphs = {name: capture(function, calls) for name, function in contenders.items()}
    times: dict[str, list[float]] = {name: [] for name in graphs}
    for _ in range(ROUNDS):
        for name in random.sample(list(graphs), len(graphs)):
            times[name].append(replay_us(graphs[name][0]) / len(calls))
    return {name: statistics.median(samples) for name, samples in times.items()}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    workloads = sorted((ROOT / "bench/workloads").glob("stream_*.toml"))
    parser.add_argument("workloads", nargs="*", type=Path, default=workloads)
    parser.add_argument("--library", type=Path, default=ROOT / "build/lib/libaicf.so")
    parser.add_argument(
        "--workers",
        type=int,
        default=min(os.cpu_count() or 1, 16),
        help="processes that fill torch.compile's cache first; 0 for none",
    )
    parser.add_argument("--json", type=Path, help="write the times to this file too")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    if not torch.cuda.is_available():
        sys.exit("race_pytorch: PyTorch finds no GPU")
    cases = read_cases(arguments.workloads)
    aicf = Aicf(arguments.library)
    if arguments.workers > 0:
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(arguments.workers, context) as workers:
            pending = workers.map(fill_compile_cache, cases[1:])
            fill_compile_cache(cases[0])  # a process's first compilation is slow too
            list(pending)

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; microseconds")
    print(f"{'aicf':>8} {'eager':>8} {'compiled':>8} {'speedup':>8}  case")
    results, speedups = [], []
    with torch.cuda.stream(torch.cuda.Stream()):
        for case in cases:
            times = race(aicf, case)
            torch.cuda.empty_cache()
            speedups.append(min(times["eager"], times["compiled"]) / times["aicf"])
            results.append({"case": str(case), "time_us": times, "speedup": speedups[-1]})
            columns = " ".join(f"{time:8.1f}" for time in times.values())
            print(f"{columns} {speedups[-1]:8.2f}  {case}", flush=True)
    mean = statistics.geometric_mean(speedups)
    print(f"over the better of the two: geometric mean {mean:.2f}, least {min(speedups):.2f}")
    if arguments.json:
        report = {"device": torch.cuda.get_device_name(), "geomean_speedup": mean, "cases": results}
        arguments.json.write_text(json.dumps(report, indent=2), encoding="utf-8")


if __name__ == "__main__":
    main()
