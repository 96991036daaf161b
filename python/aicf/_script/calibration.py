"""How far a correct kernel may be from the float64 reference, by what the reference itself loses.

The bound of a result is the sum of two parts, each from the largest error in that result:

  f32     of runs in f32 on inputs that were moved in their last bits. It has a wide margin, for
          other orders of summation and for approximate functions.
  narrow  of a run in the inputs' own dtypes, or the precision that the kernel claims. Its margin is
          small, so that rounding a running sum to 16 bits is too much.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy

from aicf._script.calls import Call, Operand
from aicf._script.frameworks import NumPy

Arrays = dict[str, Any]
# From inputs, and the float dtype to keep to if any, to the results by name.
Run = Callable[[Arrays, Any], Arrays]

UNITS = {"f64": 2.0**-53, "f32": 2.0**-24, "f16": 2.0**-11, "bf16": 2.0**-8}
UNITS |= dict.fromkeys(("f8e4m3", "f8e5m2"), UNITS["bf16"])  # the last rounding is the host's
HALVES = ("f16", "bf16")
WIDE_MARGIN = 16
NARROW_MARGINS = {"full": 2, "tf32": 4, "f16": 16, "bf16": 16}
FEW_ELEMENTS = 64  # so few may all be near 0 by chance, so more runs move the inputs further
NOISE_PERIOD = 4099


class Calibration:
    def __init__(self, framework: NumPy, call: Call, inputs: Arrays, run: Run) -> None:
        self.framework, self.xp, self.call, self.run = framework, framework.xp, call, run
        self.inputs = inputs
        self.floats = [x for x in call.inputs if x.dtype in UNITS]
        self.random = numpy.random.default_rng(0)
        self.exact = self.run_in("f64")

    def run_in(self, dtype: str, change: Callable[[Any], Any] = lambda x: x) -> Arrays:
        own = self.framework.dtype(dtype)
        cast = {x.name: change(self.framework.copy(self.inputs[x.name], own)) for x in self.floats}
        return self.run(self.inputs | cast, own)

    def run_narrow(self, precision: str) -> Arrays:
        if precision == "tf32" and any(x.dtype == "f32" for x in self.floats):
            return self.run_in("f32", lambda x: self.moved(x, -(2.0**-10), 0))
        if not self.framework.has_narrow_floats:
            return self.run_in("f32")

        def narrow(x: Operand) -> Any:
            dtype = x.dtype if x.dtype in HALVES else precision if precision in HALVES else "f32"
            return self.framework.copy(self.inputs[x.name], self.framework.dtype(dtype))

        return self.run(self.inputs | {x.name: narrow(x) for x in self.floats}, None)

    def moved(self, array: Any, least: float, most: float) -> Any:
        """Each element times 1 + e, for some e in that range."""
        count = math.prod(array.shape)
        noise = self.random.uniform(least, most, min(count, NOISE_PERIOD)) + 1
        factors = self.xp.asarray(noise, dtype=array.dtype, device=array.device)
        factors = self.xp.tile(factors, (count // NOISE_PERIOD + 1,))[:count]
        return array * factors.reshape(array.shape)

    def largest(self, array: Any) -> float:
        """Of the finite magnitudes."""
        if math.prod(array.shape) == 0:
            return 0.0
        magnitudes = abs(array)
        found = float(magnitudes.max())
        if math.isfinite(found):
            return found
        return float(self.xp.nan_to_num(magnitudes, nan=0.0, posinf=0.0).max())

    def error_of(self, name: str, runs: list[Arrays]) -> float:
        return max(self.largest(run[name] - self.exact[name]) for run in runs)

    def nudged_runs(self, dtype: str, step: float, count: int) -> list[Arrays]:
        return [self.run_in(dtype, lambda x: self.moved(x, -step, step)) for _ in range(count)]

    def bounds(self, precision: str) -> dict[str, float]:
        """It also opens, as NaN, those exact values that the narrow run has no finite one for."""
        results = [x for x in self.call.results if x.dtype in UNITS]
        bounds = {x.name: 0.0 for x in self.call.results}
        if not results:
            return bounds
        dtypes = {x.dtype for x in (*self.floats, *results)}
        wide = "f64" if dtypes == {"f64"} else "f32"
        fewest = max(1, min(x.count for x in results))
        is_large = fewest >= FEW_ELEMENTS and sum(x.count for x in self.floats) > 1 << 16
        wide_runs = self.nudged_runs(wide, 4 * UNITS[wide], 1 if is_large else 2)
        units = {x.name: max(UNITS[x.dtype], UNITS.get(precision, 0)) for x in results}
        narrow_runs = []
        if dtypes - {"f64", "f32"} or precision != "full":
            narrow_runs = [self.run_narrow(precision)]
            if fewest < FEW_ELEMENTS:
                step = max(units.values()) * math.sqrt(FEW_ELEMENTS / fewest)
                narrow_runs += self.nudged_runs("f32", step, 3)

        longest = max((n for x in self.call.inputs for n in x.shape), default=1)
        for name, unit in units.items():
            peak = self.largest(self.exact[name])
            # No less than a few roundings, and more where a sum may be long.
            floor = UNITS[wide] * (4 + longest / 128) * peak
            bounds[name] = WIDE_MARGIN * max(floor, self.error_of(name, wide_runs))
            if narrow_runs:
                error = max(unit * peak, self.error_of(name, narrow_runs))
                bounds[name] += NARROW_MARGINS[precision] * error
                is_finite = self.xp.isfinite(narrow_runs[0][name])
                self.exact[name] = self.xp.where(is_finite, self.exact[name], math.nan)
        return bounds
