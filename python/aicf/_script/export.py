"""Writes a Triton launch as a cubin and a JIT description.

The launcher runs once more, on tensors whose lengths are symbols. That gives its grid and arguments
as expressions. Whatever it or Triton assumes on the way becomes a line of `requires`.
"""

import hashlib
import math
import re
from pathlib import Path
from typing import Any

import sympy
import torch
import triton
from torch._dynamo.source import ConstantSource
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from aicf._script import calls
from aicf._script.calls import Attribute, Call, Declined, Operand
from aicf._script.cuda_source import toml_text
from aicf._script.recorder import LARGEST_OFFSET, Recorder, dtype_of
from aicf._script.triton_launches import Launch, bits_of, flattened
from aicf._script.variants import Variant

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
        numbers = (float(x) if isinstance(x, torch.SymInt | torch.SymFloat | Real) else x for x in others)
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
            math.prod(shape[dim + 1 :]) if is_dense or n == 1 else self.symbol(f"stride({name}, {dim})", step)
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
                self.require(value == self.example_of(value))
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


def word_of(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value).lower()


def claims_of(tape: SymbolicRecorder, passed: set[str]) -> list[str]:
    """An attribute that is not claimed is at its default. One that is must be as it was here."""
    claims = []
    reals = {real.attribute.name: real for real in tape.reals}
    for each in tape.call.attributes:
        name = each.name
        if name in reals and name in passed and not reals[name].is_used and each.default is not None:
            claims.append(name)
        elif each.value == each.default:
            continue
        elif each.type in (calls.INT, calls.BOOL, calls.ENUM) and each.value is not None:
            value = each.value if each.type == calls.ENUM else int(each.value)
            if name == "axis" and each.value >= 0:  # which a description counts from the end
                value = each.value - len(tape.call.inputs[0].shape)
            claims.append(f"{name}={value}" if each.type == calls.ENUM else name)
            tape.needs.append(f"{name} == {value}")
        else:
            raise Declined(f"a description cannot fix {name}; leave it at its default")
    return claims


def sample_of(call: Call) -> str:
    words = [
        f"{x.name}={x.dtype}:{'x'.join(map(str, x.shape))}@{','.join(map(str, x.strides))}"
        if x.shape
        else f"{x.name}={x.dtype}:scalar"
        for x in call.inputs
    ]
    words += [f"{x.name}={word_of(x.value)}" for x in call.attributes if x.value != x.default]
    return " ".join(words)


def description_of(variant: Variant, tape: SymbolicRecorder, launch: Launch) -> dict[str, Any]:
    compiled, kernel, call = launch.exact.result(), variant.kernel, tape.call
    facts = compiled.metadata
    own = [buffer for buffer in tape.buffers.values() if buffer.operand is None]
    if facts.num_ctas != 1 or facts.launch_cooperative_grid or facts.global_scratch_size or own[1:]:
        raise Declined("it needs a cluster, a cooperative grid, or more than one scratch tensor")
    kinds, assumed = zip(*launch.exact.specialisation, strict=True)
    pairs = zip(flattened(kinds, assumed), flattened(kinds, launch.values), strict=True)
    arguments = [tape.argument_for(kind, fact, value) for (kind, fact), (_, value) in pairs]
    target = re.search(r"^\.target (\w+)", compiled.asm["ptx"], re.MULTILINE)
    assert target is not None
    table = {
        "kernel": facts.name,
        "architecture": target[1],
        "inputs": [tape.lines[x.name] for x in call.inputs],
        "outputs": [tape.lines[x.name] for x in call.outputs],
        "arguments": [*filter(None, arguments), 0, 0],  # and Triton's two scratch pointers
        "grid": [tape.text_of(count) for count in launch.grid],
        "block": 32 * facts.num_warps,
        "shared_memory": facts.shared,
        "understands": claims_of(tape, set(re.findall(r"f\d\d\((\w+)\)", str(arguments)))),
        # Whether it accepts a problem now depends on the batch size.
        "flags": list({"deterministic" if x == "batch_invariant" else x: 0 for x in kernel.flags}),
        "precision": kernel.precision,
    }
    if own:
        table["workspace"] = tape.text_of(own[0].size)
    return table | {"requires": tape.requirements()}


def export(variant: Variant, call: Call, request: dict[str, Any]) -> str:
    tape = SymbolicRecorder(call, variant.configuration)
    allow_symbols_in_powers(tape)
    with FakeTensorMode(shape_env=tape.shapes):
        variant.record(tape)
    if len(tape.steps) != 1 or not isinstance(tape.steps[0], Launch):
        raise Declined(f"a description holds one Triton launch, and it takes {len(tape.steps)} steps")
    table: dict[str, Any] = {"version": 1, "op": variant.kernel.op}
    if "." in variant.kernel.op and request["signature"]:
        table["signature"] = request["signature"]
    table |= description_of(variant, tape, tape.steps[0])

    # Problems that need the same code and the same description share their files.
    name = f"{variant.name[:55]}.{hashlib.sha256(repr(table).encode()).hexdigest()[:8]}"
    table |= {"source": f"{name}.cubin", "samples": [sample_of(call)]}
    description = Path(request["folder"]) / f"{name}.toml"
    try:
        description.parent.mkdir(0o755, parents=True, exist_ok=True)
        description.with_suffix(".cubin").write_bytes(tape.steps[0].exact.result().asm["cubin"])
        description.write_text(f"# Exported from {variant.kernel.place}.\n{toml_text(table)}", "utf-8")
    except OSError as error:
        raise calls.Failure(str(error)) from None
    return str(description)
