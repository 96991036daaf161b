"""Triton's launches within a launcher: what each would compile, and the arguments that it passes.

It follows `JITFunction.run` and the CUDA launcher of Triton 3.6.
"""

import copy
import functools
import math
import os
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import TMA_DTYPE_DEVICE_TO_HOST
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction, compute_cache_key, create_function_from_signature

from aicf._script import recorder
from aicf._script.calls import Declined
from aicf._script.recorder import Recorder

# By their values in <cuda.h>.
COOPERATIVE, CLUSTER_DIMENSION, CLUSTER_SCHEDULING, STREAM_SERIALIZATION = 2, 4, 5, 6
SPREAD = 1
FLOATS = {"fp16": torch.half, "bf16": torch.bfloat16, "fp32": torch.float, "fp64": torch.double}
MOST_BLOCKS = (2**31 - 1, 65535, 65535)

# Triton compiles anew wherever an integer is 1 or a multiple of 16, which over the checker's cases
# would make hundreds of builds. So among those cases, only the first few problems get Triton's own
# specialisation, and the rest share code without any.
SPECIALISED_BUILDS = 4
MOST_BUILDS = 64
LARGEST_CONSTANT = 1 << 14  # a larger block takes many seconds to compile


@functools.cache
def backend_for(capability: int) -> Any:
    return triton.compiler.make_backend(GPUTarget("cuda", capability, 32))


def warm_up() -> None:
    """Triton hashes its own library before it first compiles."""
    triton.runtime.cache.triton_key()
    backend_for(90).hash()


@functools.cache
def compilers() -> ThreadPoolExecutor:
    sys.setswitchinterval(0.0005)  # so that they do not hold up the reference
    return ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0))))


@functools.cache
def binder_for(kernel: Any, capability: int, specialises: bool) -> Any:
    parameters = [copy.copy(parameter) for parameter in kernel.params]
    for parameter in parameters:
        parameter.do_not_specialize |= not specialises
    return create_function_from_signature(kernel.signature, parameters, backend_for(capability))


def flattened(types: Any, values: Any) -> Iterator[tuple[str, Any]]:
    for kind, value in zip(types, values, strict=True):
        if isinstance(kind, tuple):
            yield from flattened(kind, value)
        else:
            yield kind, value


class Build:
    """A kernel with its specialisation and options."""

    compiled: dict[tuple[Any, str], Future[Any]] = {}

    def __init__(
        self, kernel: Any, capability: int, specialises: bool, args: Any, kwargs: Any
    ) -> None:
        self.kernel, self.backend, self.kwargs = kernel, backend_for(capability), kwargs
        bind = binder_for(kernel, capability, specialises)
        self.arguments, self.specialisation, self.options = bind(*args, **kwargs)
        self.key = kernel, f"{capability}{compute_cache_key({}, self.specialisation, self.options)}"

    def start(self) -> Future[Any]:
        if self.key not in self.compiled:
            options, *source = self.kernel._pack_args(
                self.backend, self.kwargs, self.arguments, self.specialisation, self.options
            )
            self.compiled[self.key] = compilers().submit(
                triton.compile,
                triton.compiler.ASTSource(self.kernel, *source),
                self.backend.target,
                vars(options),
            )
        return self.compiled[self.key]

    def result(self) -> Any:
        error = self.start().exception()
        if error is None:
            return self.start().result()
        while isinstance(error.__cause__, triton.CompilationError):
            error = error.__cause__
        lines = [line for line in str(error).splitlines() if line.strip(" ^")] or [repr(error)]
        line = self.kernel.starting_line_number + getattr(getattr(error, "node", None), "lineno", 1)
        detail = " | ".join(line.strip() for line in lines[-2:])
        raise Declined(f"{self.kernel.__name__} does not compile, near line {line}: {detail}")

    def suits(self, other: "Build") -> bool:
        """Whether this one assumes nothing that the other's arguments lack."""
        return all(
            mine == theirs or (mine[1] == "" and theirs in ((mine[0], "D"), ("constexpr", 1)))
            for mine, theirs in zip(self.specialisation, other.specialisation, strict=True)
        )

    def has_large_constant(self) -> bool:
        values = (value for kind, value in self.specialisation if kind == "constexpr")
        return any(isinstance(value, int) and value > LARGEST_CONSTANT for value in values)


@dataclass
class Launch:
    grid: tuple[Any, ...]
    values: list[Any]  # one for each parameter
    exact: Build
    general: Build | None  # only among the checker's cases

    def choose(self, first_builds: dict[Any, Build | None]) -> Build:
        """`first_builds` has the specialised build, if any, for each general one so far."""
        if self.general is None:
            return self.exact
        if self.general.key not in first_builds:
            is_early = len(first_builds) < SPECIALISED_BUILDS
            if not is_early and (
                len(first_builds) >= MOST_BUILDS or self.general.has_large_constant()
            ):
                raise Declined("the checker would have to compile too much")
            first_builds[self.general.key] = self.exact if is_early else None
        first = first_builds[self.general.key]
        return first if first is not None and first.suits(self.exact) else self.general

    def compile(self, first_builds: dict[Any, Build | None]) -> Any:
        try:
            return self.choose(first_builds).result()
        except Declined:
            return self.exact.result()  # it may count on a stride that is a constant

    def describe(self, tape: Recorder, compiled: Any, scratch: Any) -> dict[str, Any]:
        facts = compiled.metadata
        if facts.shared > tape.call.shared_memory:
            raise Declined(f"it needs {facts.shared} bytes of shared memory")
        maps = iter(facts.tensordesc_meta or ())
        arguments: list[dict[str, Any]] = []
        for kind, value in flattened(compiled.src.signature.values(), self.values):
            if kind.startswith("tensordesc"):
                arguments += descriptor_arguments(value, next(maps, None), tape)
            elif isinstance(value, torch.Tensor):
                arguments.append({"pointer": tape.pointer_to(value)})
            elif kind != "constexpr":
                arguments.append({"bits": bits_of(kind, value)})
        arguments += [{} if scratch is None else {"pointer": tape.pointer_to(scratch)}, {}]
        attributes = [[STREAM_SERIALIZATION, 1]] * facts.launch_pdl
        attributes += [[COOPERATIVE, 1]] * facts.launch_cooperative_grid
        if facts.num_ctas != 1:
            attributes += [[CLUSTER_DIMENSION, facts.num_ctas, 1, 1], [CLUSTER_SCHEDULING, SPREAD]]
        return {
            "kernel": facts.name,
            "grid": [self.grid[0] * facts.num_ctas, *self.grid[1:]],
            "threads": 32 * facts.num_warps,
            "shared": facts.shared,
            "attributes": attributes,
            "arguments": arguments,
        }

    def scratch_size(self, compiled: Any) -> int:
        facts = compiled.metadata
        return int(math.prod(self.grid) * facts.num_ctas * facts.global_scratch_size)


def bits_of(kind: str, value: Any) -> int:
    if kind in FLOATS:
        number = torch.tensor(value, dtype=FLOATS[kind])
        return int.from_bytes(bytes(number.reshape(1).view(torch.uint8).tolist()), "little")
    if not isinstance(value, int):
        raise Declined(f"it passes a {type(value).__name__}, which aicf cannot replay")
    return value % 2**64


def descriptor_arguments(descriptor: Any, facts: Any, tape: Recorder) -> list[dict[str, Any]]:
    """Without TMA, which has no `facts`, the kernel gets the lengths and strides twice."""
    start = {"pointer": tape.pointer_to(descriptor.base)}
    shape, strides = list(descriptor.shape), list(descriptor.strides)
    numbers = [{"bits": number} for number in (*shape, *strides)]
    pads_with_nan = int(descriptor.padding == "nan")
    if facts is None:
        return [start, *numbers, {"bits": pads_with_nan}, *numbers]
    if facts["fp4_padded"]:
        raise Declined("it has a descriptor of padded fp4, which aicf cannot replay")
    layout = {
        "type": TMA_DTYPE_DEVICE_TO_HOST[facts["elem_type"]],
        "swizzle": facts["swizzle"],
        "fill": pads_with_nan,
        "shape": shape[::-1],
        "strides": [stride * facts["elem_size"] for stride in (*strides[-2::-1], 0)],
        "box": facts["block_size"][::-1],
    }
    return [start | {"map": layout}, *numbers]


def tensors_in(values: Any) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, tuple):
            yield from tensors_in(value)
        elif isinstance(value, torch.Tensor):
            yield value


def record_launch(kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
    tape = recorder.active
    if tape is None or warmup:
        return run_kernel(kernel, *args, grid=grid, warmup=warmup, **kwargs)
    call = tape.call
    if not call.capability:
        raise Declined("a Triton kernel runs on a GPU")
    kwargs["debug"] = kwargs.get("debug", kernel.debug) or triton.knobs.runtime.debug
    kwargs["instrumentation_mode"] = ""
    plain = [*map(tape.example_of, args)], {k: tape.example_of(x) for k, x in kwargs.items()}
    exact = Build(kernel, call.capability, True, *plain)
    general = Build(kernel, call.capability, False, *plain) if call.is_sweeping else None
    named = exact.arguments | dict(zip(kernel.arg_names, args, strict=False))
    named |= {name: value for name, value in kwargs.items() if name in named}
    blocks = (*(grid(named) if callable(grid) else grid), 1, 1)[:3]
    if any(count > most for count, most in zip(blocks, MOST_BLOCKS, strict=True)):
        raise Declined(f"its grid {blocks} is too large")
    with torch._C.DisableTorchFunction():
        for tensor in tensors_in(named.values()):
            tape.passed(tensor)
    if all(count > 0 for count in blocks):
        tape.steps.append(Launch(blocks, list(named.values()), exact, general))
    return None


def run_one_configuration(tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    if recorder.active is None:
        return run_tuner(tuner, *args, **kwargs)
    config = tuner.best_config = tuner.configs[recorder.active.configuration % len(tuner.configs)]
    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    if len(tuner.configs) > 1 and config not in tuner.prune_configs(kwargs):
        raise Declined("its autotuner prunes this configuration")
    if config.pre_hook is not None:
        config.pre_hook(tuner.nargs | kwargs | config.all_kwargs())
    return tuner.fn.run(*args, **kwargs, **config.all_kwargs())


def configurations_of(kernel: Any) -> list[Any]:
    while not isinstance(kernel, Autotuner | JITFunction):
        kernel = kernel.fn
    return list(kernel.configs) if isinstance(kernel, Autotuner) else []


run_kernel, JITFunction.run = JITFunction.run, record_launch
run_tuner, Autotuner.run = Autotuner.run, run_one_configuration
