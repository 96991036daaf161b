"""Runs a launcher on tensors whose lengths are symbols.

That gives its grid and arguments as expressions, and whatever it or Triton assumes as conditions.
"""

import math
from typing import Any

import sympy
import torch
import triton
from torch._dynamo.source import ConstantSource
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from aicf._script.calls import Attribute, Call, Declined, Operand
from aicf._script.recorder import LARGEST_OFFSET, Recorder, dtype_of
from aicf._script.triton_launches import bits_of

SIGNS = {"Add": "+", "Mul": "*", "And": "&&", "Or": "||"}


class Real:
    """A float attribute, which notes whether the launcher does more than pass it on."""

    def __init__(self, attribute: Attribute) -> None:
        self.attribute, self.is_used = attribute, False

    def __float__(self) -> float:
        self.is_used = True
        return float(self.attribute.value)


def forward(method: str) -> None:
    def operate(self: Real, *others: Any) -> Any:
        numbers = (
            float(x) if isinstance(x, torch.SymInt | torch.SymFloat | Real) else x for x in others
        )
        return getattr(float(self), method)(*numbers)

    setattr(Real, method, operate)


for word in ("add", "sub", "mul", "truediv", "pow"):
    forward(f"__{word}__")
    forward(f"__r{word}__")
for word in ("neg", "abs", "bool", "eq", "ne", "lt", "le", "gt", "ge"):
    forward(f"__{word}__")


class SymbolicRecorder(Recorder):
    def __init__(self, call: Call, configuration: int) -> None:
        super().__init__(call, configuration)
        self.place = call.device
        self.shapes = ShapeEnv()
        self.symbols: dict[Any, tuple[str, int]] = {}  # each one's name and example
        self.lines: dict[str, str] = {}  # of the operands
        self.needs: list[str] = []
        self.reals = [Real(x) for x in call.attributes if isinstance(x.value, float)]

    def symbol(self, name: str, example: int) -> Any:
        """PyTorch takes a symbol to be 2 or more."""
        if example < 2:
            self.needs += [f"{name} == {example}"] * name.startswith("stride")
            return example
        source = ConstantSource(f"symbol{len(self.symbols)}")
        symbol = self.shapes.create_symbol(example, source, DimDynamic.DYNAMIC)
        self.symbols[symbol] = name, example
        self.needs.append(f"{name} > 1")
        return self.shapes.create_symintnode(symbol, hint=example)

    def tensor_for(self, operand: Operand) -> torch.Tensor:
        if operand not in self.call.operands:
            raise Declined("it takes 4-bit data")
        name = operand.name
        is_dense = super().tensor_for(operand).is_contiguous()
        shape = [self.symbol(f"{name}_{dim}", n) for dim, n in enumerate(operand.shape)]
        strides = [
            math.prod(shape[dim + 1 :])
            if is_dense or n == 1
            else self.symbol(f"stride({name}, {dim})", step)
            for dim, (n, step) in enumerate(zip(operand.shape, operand.strides, strict=True))
        ]
        reach = sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
        self.require((math.prod(shape) if is_dense else reach) < LARGEST_OFFSET)
        words = ["exact_rank"] * bool(shape) + ["strided"] * (not is_dense)
        words.append(f"align={min(operand.alignment, 16)}")
        lengths = ", ".join(map(self.text_of, shape)) or "1"
        self.lines[name] = f"{name}: {operand.dtype}[{lengths}] {' '.join(words)}"
        return torch.empty_strided(shape, strides, dtype=dtype_of(operand.dtype), device=self.place)

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {real.attribute.name: real for real in self.reals}

    def example_of(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self.example_of, value))
        if isinstance(value, Real):
            return value.attribute.value
        is_symbolic = isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool)
        return value.node.hint if is_symbolic else value

    @staticmethod
    def require(condition: Any) -> None:
        """Asking for its truth is what makes it a guard."""
        if not condition:
            raise AssertionError(condition)

    def text_of(self, value: Any) -> str:
        """What a description cannot say is fixed to the example."""
        formula = sympy.sympify(value.node.expr if hasattr(value, "node") else value)
        try:
            return self.spell(formula)
        except NotImplementedError:
            examples = {symbol: self.symbols[symbol][1] for symbol in formula.free_symbols}
            self.needs += [f"{self.symbols[x][0]} == {n}" for x, n in examples.items()]
            return self.spell(formula.subs(examples))

    def spell(self, formula: Any) -> str:
        kind = type(formula).__name__
        if formula in (sympy.true, sympy.false):
            return str(int(bool(formula)))
        if formula.is_Integer:
            return str(formula) if formula >= 0 else f"(0 - {-formula})"
        if formula.is_Symbol:
            return self.symbols[formula][0]
        parts = [self.spell(part) for part in formula.args]
        if kind in SIGNS or formula.is_Relational:
            return "(" + f" {SIGNS.get(kind) or formula.rel_op} ".join(parts) + ")"
        if kind in ("Min", "Max") and len(parts) == 2:
            return f"{kind.lower()}({parts[0]}, {parts[1]})"
        if kind == "Pow" and formula.exp.is_Integer and formula.exp > 0:
            return "(" + " * ".join([parts[0]] * int(formula.exp)) + ")"
        if kind not in ("FloorDiv", "CleanDiv", "Mod", "PythonMod"):
            raise NotImplementedError(kind)
        (top, bottom), is_division = parts, kind.endswith("Div")
        if formula.args[0].is_nonnegative and formula.args[1].is_nonnegative:
            return f"({top} {'/' if is_division else '%'} {bottom})"
        rest = f"(({top} % {bottom} + {bottom}) % {bottom})"  # Python's, which rounds down
        return f"(({top} - {rest}) / {bottom})" if is_division else rest

    def argument_for(self, kind: str, fact: Any, value: Any) -> str | None:
        """None for what was compiled in. `fact` is what Triton assumed of it."""
        if isinstance(value, Real) and kind in ("fp32", "fp64"):
            return f"f{kind[2:]}({value.attribute.name})"
        if kind == "constexpr":
            if isinstance(value, Real | torch.SymInt | torch.SymFloat | torch.SymBool):
                type(self.example_of(value))(value)  # which makes a guard of its value
            return None
        if isinstance(value, torch.Tensor):
            buffer = self.passed(value, any_layout=True)
            if value.storage_offset() != 0:
                raise Declined("it passes a slice of a tensor")
            return buffer.operand.name if buffer.operand else "workspace"
        if kind == "fp32":  # of compiled code, only a parameter's size is checked
            return f"i32({(bits_of(kind, float(value)) ^ 2**31) - 2**31})"
        if kind not in ("i32", "i64"):
            raise Declined(f"it passes a {kind.partition('<')[0]}")
        if fact == "D":
            self.require(value % 16 == 0)
        return f"{kind}({self.text_of(value)})"

    def requirements(self) -> list[str]:
        guards = [self.text_of(guard.expr) for guard in self.shapes.guards]
        return list(dict.fromkeys([*self.needs, *guards]))


def allow_symbols_in_powers(tape: SymbolicRecorder) -> None:
    """So that a block of the next power of two serves a range of lengths."""
    exact = triton.next_power_of_2.fn

    def next_power_of_2(length: Any) -> Any:
        power = exact(tape.example_of(length))
        tape.require(power // 2 < length <= power or length == 0)
        return power

    triton.next_power_of_2.fn = next_power_of_2
