"""The variants that a launcher makes: one for each configuration of an autotuned kernel."""

import inspect
import sys
from collections.abc import Iterator
from importlib import import_module
from types import CodeType
from typing import Any

import torch

from aicf._authoring import Kernel
from aicf._script.calls import Call, Declined, Failure, Mistake, explained
from aicf._script.recorder import Recorder, Zeroing

LONGEST_NAME = 64
# These are slips of the author's. Anything else that a launcher raises declines the problem.
SLIPS = (Mistake, NameError, TypeError, AttributeError, ImportError)


def is_triton_launch(step: Any) -> bool:
    return hasattr(step, "exact")


class Variant:
    def __init__(self, kernel: Kernel, name: str, configuration: int, uses_triton: bool) -> None:
        self.kernel, self.name, self.configuration = kernel, name, configuration
        self.uses_triton = uses_triton
        self.first_builds: dict[Any, Any] = {}

    def record(self, tape: Recorder) -> Recorder:
        # A signature's T allows f64, and few kernels are written with that in mind.
        if not self.kernel.takes_f64 and any(x.dtype == "f64" for x in tape.call.operands):
            raise Declined(
                "f64 is left out, unless its op's signature or one of its samples has it"
            )
        try:
            tape.record(self.kernel.launcher)
        except SLIPS as error:
            raise Mistake(explained(error)) from error
        except (Exception, SystemExit) as error:
            raise Declined(explained(error)) from error
        return tape

    def objection(self, call: Call) -> str:
        try:
            for step in self.record(Recorder(call, self.configuration)).steps:
                if is_triton_launch(step) and call.is_sweeping:  # its case may come up soon
                    step.choose(self.first_builds).start()
        except Declined as declined:
            return str(declined)
        except Exception:  # `prepare` fails with it
            return ""
        return ""

    def prepare(self, call: Call) -> tuple[dict[str, Any], list[bytes]]:
        tape = self.record(Recorder(call, self.configuration))
        builds = {}
        for step in filter(is_triton_launch, tape.steps):
            try:
                compiled = step.compile(self.first_builds)
            except Failure:
                raise
            except Exception as error:  # such as an unknown keyword
                raise Mistake(explained(error)) from error
            size = step.scratch_size(compiled)
            scratch = torch.empty(size, dtype=torch.uint8, device="meta")
            builds[id(step)] = compiled, tape.add(scratch, None) if size else None
        workspace = tape.lay_out_workspace()

        def describe(step: Any) -> Any:
            if isinstance(step, Zeroing):
                size = step.tensor.numel() * step.tensor.element_size()
                return {"zero": tape.pointer_to(step.tensor), "size": size}
            return step.describe(tape, *builds.get(id(step), ()))

        fields = {"steps": [describe(step) for step in tape.steps], "workspace": workspace}
        return fields, [compiled.asm["cubin"] for compiled, _ in builds.values()]


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


def reached_from(function: Any, found: dict[int, Any]) -> dict[int, Any]:
    """What a function of the user's names, and what the functions and classes among those do."""
    names = list(names_in(function.__code__))
    values = [function.__globals__.get(name) for name in names]
    values += inspect.getclosurevars(function).nonlocals.values()
    for holder in [x for x in values if inspect.ismodule(x) or inspect.isclass(x)]:
        values += [vars(holder).get(name) for name in (*names, "forward")]
    for value in (getattr(x, "__func__", x) if isinstance(x, staticmethod) else x for x in values):
        if id(value) not in found:
            found[id(value)] = value
            if inspect.isfunction(value) and not is_of_frameworks(value):
                reached_from(value, found)
    return found


def is_of_frameworks(function: Any) -> bool:
    package = (function.__module__ or "").partition(".")[0]
    return package in ("torch", "triton", "numpy", "aicf") or package in sys.stdlib_module_names


def label_of(config: Any) -> str:
    sizes = "x".join(f"{value:d}" for value in config.kwargs.values() if isinstance(value, int))
    return "-".join(filter(None, (sizes, f"w{config.num_warps}", f"s{config.num_stages}")))


def variants_of(kernel: Kernel) -> list[Variant]:
    name = kernel.launcher.__name__
    tuned: list[list[Any]] = []
    if "triton" in sys.modules:
        launches = import_module("aicf._script.triton_launches")
        kind = sys.modules["triton"].KernelInterface
        reached = reached_from(kernel.launcher, {}).values()
        tuned = [launches.configurations_of(x) for x in reached if isinstance(x, kind)]
    configs = max(tuned, key=len, default=[])
    if len(configs) < 2:
        return [Variant(kernel, name, 0, bool(tuned))]
    names = [f"{name}.{label_of(config)}" for config in configs]
    if len(set(names)) < len(names) or max(map(len, names)) > LONGEST_NAME:
        names = [f"{name}.{index}" for index in range(len(configs))]
    return [Variant(kernel, each, index, True) for index, each in enumerate(names)]
