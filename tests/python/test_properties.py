"""Every op against PyTorch in float64, on seeded shapes, strides, dtypes and special values.

AICF_TEST_SEED picks other cases.
"""

import math
import os
import random

import pytest
import torch
import torch.nn.functional as F

import aicf

CASES = 150
FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
FP8 = [torch.float8_e4m3fn, torch.float8_e5m2]
LENGTHS = [0, 1, 1, 2, 3, 5, 7, 8, 16, 31, 46, 64, 65, 128, 257, 1000, 1024, 4099]
ACTIVATIONS = {
    "none": lambda x: x,
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "silu": F.silu,
}


class Case(random.Random):
    """Draws arrays, and compares a call with an exact answer."""

    def __init__(self, name, device):
        super().__init__(name)
        self.name, self.device = name, device
        self.noise = torch.Generator().manual_seed(self.getrandbits(32))
        self.dtype = self.choice(FLOATS)
        self.special = self.random() < 0.3

    def shape(self, least_rank=0, most_rank=4, most_elements=20000):
        while True:
            shape = self.choices(LENGTHS, k=self.randint(least_rank, most_rank))
            if math.prod(max(length, 1) for length in shape) <= most_elements:
                return shape

    def broadcasting_to(self, shape):
        if self.random() < 0.5:
            return shape
        return [self.choice([1, n, n]) for n in shape[self.randint(0, len(shape)) :]]

    def lay_out(self, shape, dtype):
        """An array that is dense, or else permuted, padded, stepped and offset."""
        if self.random() < 0.4:
            return torch.empty(shape, dtype=dtype, device=self.device)
        strides, span = [0] * len(shape), self.choice([1, 1, 1, 2])
        for axis in self.sample(range(len(shape)), len(shape)):
            strides[axis] = span
            span *= max(shape[axis], 1) + self.choice([0, 0, 1, 8])
        offset = self.choice([0, 0, 1, 3])
        memory = torch.empty(span + offset, dtype=dtype, device=self.device)
        return memory.as_strided(shape, strides, offset)

    def array(self, shape, dtype=None, extremes=False):
        dtype = dtype or self.dtype
        stored = [1 if n > 1 and self.random() < 0.05 else n for n in shape]  # for a stride of 0
        values = torch.randn(stored, generator=self.noise, dtype=torch.float64)
        values *= self.choice([0.1, 1, 1, 4])
        if self.special and values.numel():
            limits = torch.finfo(dtype)
            odd = [math.nan, math.inf, -math.inf, 0.0, -0.0]
            odd += [limits.max / 4, limits.min / 4, limits.tiny, limits.tiny / 2] * extremes
            for _ in range(self.randint(1, 4)):
                values.view(-1)[self.randrange(values.numel())] = self.choice(odd)
        return self.lay_out(stored, dtype).copy_(values.to(dtype)).expand(shape)

    def check(self, op, inputs, exact, *, slack=0, dtype=None, **named):
        """The arithmetic may be off by `slack` roundings, and its result is then rounded once."""
        dtype = dtype or self.dtype
        if self.random() < 0.3:
            named["out"] = self.lay_out(list(exact.shape), dtype)
        with aicf.record() as problems:
            result = getattr(aicf, op)(*inputs, **named)
        assert result is named["out"] if "out" in named else result.is_contiguous()
        assert (result.dtype, result.shape, result.device.type) == (dtype, exact.shape, self.device)

        got, rounded, limits = f64(result), exact.to(dtype).double(), torch.finfo(dtype)
        arithmetic = torch.finfo(torch.float64 if dtype == torch.float64 else torch.float32)
        bound = slack * arithmetic.eps + (exact.abs() + limits.tiny) * limits.eps / 2
        right = (got == rounded) | (got.isnan() & rounded.isnan())
        if not isinstance(slack, int):
            right |= exact.isfinite() & ((got - exact).abs() <= bound)
        assert right.all(), f"{self.name}: {problems}: {got[~right][:4]} for {exact[~right][:4]}"


def f64(tensor):
    return tensor.cpu().double()


def arithmetic(case, op):
    shape = case.shape()
    a, b = (case.array(case.broadcasting_to(shape), extremes=True) for _ in range(2))
    # PyTorch too computes in f32 and rounds once, so the bits must agree.
    case.check(op, [a, b], f64(getattr(torch, op)(a.cpu(), b.cpu())))


def activation(case, op):
    x = case.array(case.shape(), extremes=True)
    named = {"approximate": case.choice(["none", "tanh"])} if op == "gelu" else {}
    slack = 0 if op == "relu" else 4 * f64(x).abs()
    case.check(op, [x], getattr(F, op)(f64(x), **named), slack=slack, **named)


def cast(case, op):
    # PyTorch takes f64 to the narrow floats through f32, and so rounds twice.
    x = case.array(case.shape(), case.choice(FLOATS[1:] + FP8), extremes=True)
    if x.dtype == torch.float32 and case.random() < 0.3:
        x = x.double()
    dtype = case.choice(FLOATS + FP8)
    out = case.lay_out(list(x.shape), dtype) if case.random() < 0.3 else None
    got = aicf.cast(x, dtype, out=out)
    assert got.dtype == dtype
    expected = f64(x.cpu().to(dtype))
    torch.testing.assert_close(f64(got), expected, rtol=0, atol=0, equal_nan=True, msg=case.name)


def gemm(case, op):
    batch = case.shape(0, 2, most_elements=6)
    m, n, k = case.shape(3, 3, most_elements=600000)
    fp8 = case.random() < 0.15
    a, b = (
        case.array(case.broadcasting_to(batch) + matrix, case.choice(FP8) if fp8 else None)
        for matrix in ([m, k], [k, n])
    )
    dtype = case.choice(FLOATS[1:]) if fp8 else case.dtype
    if dtype in FLOATS[2:] and case.random() < 0.2:
        dtype = torch.float32
    named = {"alpha": case.choice([1, 1, -0.5]), "activation": case.choice(list(ACTIVATIONS))}
    left, right = f64(a), f64(b)
    if fp8:
        scales = [torch.rand(shape, generator=case.noise) + 0.5 for shape in ([m, 1], [n])]
        named |= {"a_scale": scales[0].to(case.device), "b_scale": scales[1].to(case.device)}
        left, right = left * scales[0], right * scales[1]
    exact, size = named["alpha"] * (left @ right), left.abs() @ right.abs()
    if case.random() < 0.4:
        named["c"] = case.array(case.broadcasting_to(list(exact.shape)), dtype)
        named["beta"] = case.choice([1, 0, 2])
        if named["beta"] != 0:
            exact, size = exact + named["beta"] * f64(named["c"]), size + 2 * f64(named["c"]).abs()
    if case.random() < 0.5:
        named["bias"] = case.array([n], dtype)
        exact, size = exact + f64(named["bias"]), size + f64(named["bias"]).abs()
    exact = ACTIVATIONS[named["activation"]](exact)
    slack = (8 + math.sqrt(k)) * size
    if fp8 and case.device == "cuda":  # the op's contract: tensor cores keep 14 of f32's 24 bits
        slack += 2**10 * math.sqrt(min(k, 128)) * size
    case.check(op, [a, b], exact, slack=slack, dtype=dtype, out_dtype=dtype, **named)


def reduce(case, op):
    x = case.array(case.shape())
    kind = case.choice(["sum", "mean", "max", "min"])
    axis = case.randrange(-x.ndim, x.ndim) if x.ndim and case.random() < 0.8 else None
    named = {"kind": kind, "axis": axis, "keepdim": case.random() < 0.5}
    count = x.numel() if axis is None else x.shape[axis]
    if kind in ("max", "min") and count == 0:
        with pytest.raises(ValueError, match="reduce"):
            aicf.reduce(x, **named)
        return
    function = getattr(torch, {"max": "amax", "min": "amin"}.get(kind, kind))
    axes = list(range(x.ndim)) if axis is None else axis
    exact, size = (function(values, axes, named["keepdim"]) for values in (f64(x), f64(x).abs()))
    slack = 0 if kind in ("max", "min") else (4 + math.sqrt(count)) * size
    case.check(op, [x], exact, slack=slack, **named)


def softmax(case, op):
    x = case.array(case.shape(1))
    axis = case.randrange(-x.ndim, x.ndim)
    exact = F.softmax(f64(x), axis)
    # The exponent is up to 40, and its rounding error becomes a relative one.
    case.check(op, [x], exact, slack=(48 + math.sqrt(x.shape[axis])) * exact, axis=axis)


def norm(case, op):
    x = case.array(case.shape(1))
    row, eps = x.shape[-1:], case.choice([1e-5, 1e-2])
    extras = [case.array(row) if case.random() < 0.7 else None for _ in range(2)]
    extras = extras[: 2 if op == "layer_norm" else 1]
    wide = [extra if extra is None else f64(extra) for extra in extras]
    exact = getattr(F, op)(f64(x), row, *wide, eps=eps)

    size = f64(x).abs() + f64(x).abs().mean(-1, keepdim=True)
    spread = f64(x) - f64(x).mean(-1, keepdim=True) * (op == "layer_norm")
    size /= (spread.square().mean(-1, keepdim=True) + eps).sqrt()
    size = size * (1 if wide[0] is None else wide[0].abs()) + exact.abs()
    case.check(op, [x, *extras], exact, slack=(8 + math.sqrt(row[0])) * size, eps=eps)


PROPERTIES = {
    **dict.fromkeys(["add", "sub", "mul"], arithmetic),
    **dict.fromkeys(["relu", "silu", "gelu"], activation),
    **dict.fromkeys(["rms_norm", "layer_norm"], norm),
    **{function.__name__: function for function in (cast, gemm, reduce, softmax)},
}


@pytest.mark.parametrize("op", PROPERTIES)
def test_it_agrees_with_pytorch(op, device):
    seed = os.environ.get("AICF_TEST_SEED", "0")
    for index in range(CASES):
        PROPERTIES[op](Case(f"{op}, seed {seed}, case {index}", device), op)


def test_every_built_in_op_is_compared():
    elsewhere = {"attention", "gemm_grouped", "gemm_quantized"}  # in test_llm_ops.py
    assert {*PROPERTIES, *elsewhere} == {op.name for op in aicf.ops() if "." not in op.name}
