"""An op's reference, input generators and validator, as the checker asks them."""

import math
import os
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy

from aicf._authoring import PRECISIONS, Op
from aicf._script.calibration import UNITS, Arrays, Calibration, Run
from aicf._script.calls import (
    IN_OUT,
    Call,
    Declined,
    Failure,
    Mistake,
    Operand,
    arguments_for,
    as_list,
    explained,
    parameters_of,
)
from aicf._script.frameworks import framework_of

# A result's exact values in row-major order, and their bound, by its name.
Outcome = dict[str, tuple[Any, float]]

LARGE = 1 << 20  # elements, from which a GPU's problem is worth a context on that GPU
KEPT_OUTCOMES = 4


class Reference:
    def __init__(self, op: Op) -> None:
        self.op = op
        self.framework = framework_of(op.reference)
        self.outcomes: dict[int, Outcome] = {}

    def answer(
        self, task: str, call: Call, request: dict[str, Any], blobs: list[bytes]
    ) -> tuple[dict[str, Any], list[bytes]]:
        if task == "fill":
            target = next(x for x in call.inputs if x.slot == request["input"])
            inputs = self.load(call.inputs, blobs) | self.load([target], [b""])
            generated = self.generate(call, target, inputs, request["seed"])
            return {}, [self.framework.stored(generated, target.dtype)]
        if task == "validate":
            self.validate(call, blobs)
            return {}, []
        if task == "time":
            return {
                "seconds": import_module("aicf._script.timing").seconds(self, call, request)
            }, []

        positions, *inputs_sent = blobs
        key, started = request["key"], time.thread_time()
        if key not in self.outcomes:
            if len(inputs_sent) < len(call.inputs):
                return {}, []
            if len(self.outcomes) == KEPT_OUTCOMES or not call.is_sweeping:
                self.outcomes.clear()
            self.outcomes[key] = self.compute(call, inputs_sent, PRECISIONS[request["precision"]])
        values, bound = self.outcomes[key][call.operands[request["operand"]].name]
        fields = {"bound": bound, "seconds": time.thread_time() - started}
        return fields, [values[numpy.frombuffer(positions, "i8")].tobytes()]

    def load(self, operands: list[Operand], blobs: list[bytes], device: str = "cpu") -> Arrays:
        pairs = zip(operands, blobs, strict=True)
        return {x.name: self.framework.load(x, blob, device) for x, blob in pairs}

    def invoke(self, function: Callable[..., Any], call: Call, arrays: Arrays) -> Any:
        try:
            return function(**arguments_for(function, arrays | call.values(self.framework.dtype)))
        except (Exception, SystemExit) as error:
            if "OutOfMemory" in type(error).__name__ or isinstance(error, MemoryError):
                raise Declined(f"there is no room for it: {explained(error)}") from error
            if call.is_sweeping and any(x.count == 0 for x in call.inputs):
                raise Declined(explained(error)) from error  # as for the largest of nothing
            shapes = ", ".join(f"{x.name}: {x.dtype}{x.shape}" for x in call.inputs)
            raise Failure(f"{explained(error)} (given {shapes})") from error

    def checked(self, array: Any, operand: Operand, dtype: Any) -> Any:
        try:
            result = self.framework.copy(array, dtype)
        except (TypeError, ValueError, RuntimeError):
            raise Failure(f"it returned a {type(array).__name__} for {operand.name}") from None
        if list(result.shape) != operand.shape:
            raise Failure(
                f"it returned the shape {list(result.shape)} for {operand.name}, "
                f"where the signature gives {operand.shape}"
            )
        return result

    def results_of(self, call: Call, inputs: Arrays, device: str, dtype: Any) -> Arrays:
        """In float64. An in-out operand is what the function has left in it."""
        own = {name: self.framework.copy(x) for name, x in inputs.items()}
        with self.framework.computing(device, dtype):
            returned = as_list(self.invoke(self.op.reference, call, own))
        if call.outputs and len(returned) != len(call.outputs):
            raise Failure(f"it returned {len(returned)} values, and the op has {len(call.outputs)}")
        arrays = own | {x.name: array for x, array in zip(call.outputs, returned, strict=False)}
        f64 = self.framework.dtype("f64")
        return {x.name: self.checked(arrays[x.name], x, f64) for x in call.results}

    def runner(self, call: Call, device: str) -> Run:
        return lambda inputs, dtype: self.results_of(call, inputs, device, dtype)

    def compute(self, call: Call, blobs: list[bytes], precision: str) -> Outcome:
        elements = sum(x.count for x in call.operands)
        device = "cpu"
        if self.framework.has_narrow_floats:
            is_large, torch = elements > LARGE and not call.is_sweeping, self.framework.xp
            # The checker runs several references at once.
            torch.set_num_threads(len(os.sched_getaffinity(0)) if is_large else 1)
            device = call.device if is_large else "cpu"

        with numpy.errstate(all="ignore"):
            inputs = self.load(call.inputs, blobs, device)
            calibration = Calibration(self.framework, call, inputs, self.runner(call, device))
            bounds = calibration.bounds(precision)

        judged = parameters_of(self.op.validate) if self.op.validate else {}
        outcome = {}
        for name, exact in calibration.exact.items():
            values = self.framework.to_numpy(exact).reshape(-1)
            outcome[name] = values * math.nan if name in judged else values, bounds[name]
        del calibration, inputs
        if device != "cpu":
            self.framework.xp.cuda.empty_cache()
        return outcome

    def generate(self, call: Call, target: Operand, inputs: Arrays, seed: int) -> Any:
        if target.name not in self.op.inputs:
            raise Failure(f"give aicf.op a generator for it, as inputs={{{target.name!r}: ...}}")
        self.framework.seed(seed)
        generated = self.invoke(self.op.inputs[target.name], call, inputs)
        return self.checked(generated, target, self.framework.dtype(target.dtype))

    def objection_to(self, call: Call, inputs: Arrays, results: Arrays) -> str:
        """Floats are given in float64, so that the validator's own arithmetic loses nothing."""
        assert self.op.validate is not None

        def given(x: Operand, arrays: Arrays) -> Any:
            dtype = self.framework.dtype("f64" if x.dtype in UNITS else x.dtype)
            return self.framework.copy(arrays[x.name], dtype)

        arrays = {"old_" * (x.role == IN_OUT) + x.name: given(x, inputs) for x in call.inputs}
        arrays |= {x.name: given(x, results) for x in call.results}
        try:
            verdict = self.invoke(self.op.validate, call, arrays)
        except Failure as failure:
            return str(failure)
        return "" if verdict is None or self.framework.copy(verdict).all() else "it returned False"

    def validate(self, call: Call, blobs: list[bytes]) -> None:
        count = len(call.inputs)
        inputs = self.load(call.inputs, blobs[:count])
        objection = self.objection_to(call, inputs, self.load(call.results, blobs[count:]))
        if not objection:
            return
        exact = Calibration(self.framework, call, inputs, self.runner(call, "cpu")).exact
        if own := self.objection_to(call, inputs, exact):
            raise Failure(f"it refuses the reference's own results: {own}")
        raise Mistake(objection)
