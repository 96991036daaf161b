"""The built-in ops, with their signatures. `run` does the work.

Each returns a new contiguous array of its first input's framework, or `out`. `variant` is the id of
the one variant that may serve.
"""

from dataclasses import dataclass
from typing import Any, Literal

from aicf import _native
from aicf._native import run
from aicf._types import A, Array

# `run` is untyped in its result, which here is always of its first input's type.
# mypy: disable-error-code="no-any-return"


def add(a: A, b: Array, *, out: A | None = None, variant: str | None = None) -> A:
    """a + b, which broadcast."""
    return run("add", a, b, out=out, variant=variant)


def sub(a: A, b: Array, *, out: A | None = None, variant: str | None = None) -> A:
    """a - b, which broadcast."""
    return run("sub", a, b, out=out, variant=variant)


def mul(a: A, b: Array, *, out: A | None = None, variant: str | None = None) -> A:
    """a * b, which broadcast."""
    return run("mul", a, b, out=out, variant=variant)


def relu(x: A, *, out: A | None = None, variant: str | None = None) -> A:
    """max(x, 0)."""
    return run("relu", x, out=out, variant=variant)


def silu(x: A, *, out: A | None = None, variant: str | None = None) -> A:
    """x * sigmoid(x)."""
    return run("silu", x, out=out, variant=variant)


def gelu(
    x: A,
    *,
    approximate: Literal["none", "tanh"] = "none",
    out: A | None = None,
    variant: str | None = None,
) -> A:
    """x times the standard normal distribution function of x."""
    return run("gelu", x, approximate=approximate, out=out, variant=variant)


def cast(x: A, dtype: object = None, *, out: A | None = None, variant: str | None = None) -> A:
    """A copy of x in `dtype`, by default that of `out` or else its own."""
    if dtype is None:
        dtype = getattr(out, "dtype", None)
    return run("cast", x, dtype=dtype, out=out, variant=variant)


def gemm(
    a: A,
    b: Array,
    *,
    c: Array | None = None,
    bias: Array | None = None,
    a_scale: Array | None = None,
    b_scale: Array | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    activation: Literal["none", "relu", "gelu", "gelu_tanh", "silu"] = "none",
    out_dtype: object = None,
    allow_tf32: bool = False,
    out: A | None = None,
    variant: str | None = None,
) -> A:
    """activation(alpha * a @ b + beta * c + bias).

    Leading dimensions are batches, and broadcast. The scales are for fp8.
    """
    return run(
        "gemm",
        a,
        b,
        c,
        bias,
        a_scale,
        b_scale,
        alpha=alpha,
        beta=beta,
        activation=activation,
        out_dtype=out_dtype,
        allow_tf32=allow_tf32,
        out=out,
        variant=variant,
    )


def reduce(
    x: A,
    kind: Literal["sum", "mean", "max", "min"] = "sum",
    *,
    axis: int | None = None,
    keepdim: bool = False,
    out: A | None = None,
    variant: str | None = None,
) -> A:
    """Reduces x over one axis, or over all."""
    return run("reduce", x, kind=kind, axis=axis, keepdim=keepdim, out=out, variant=variant)


def softmax(x: A, axis: int = -1, *, out: A | None = None, variant: str | None = None) -> A:
    """exp(x) divided by its sum along an axis."""
    return run("softmax", x, axis=axis, out=out, variant=variant)


def rms_norm(
    x: A,
    weight: Array | None = None,
    *,
    eps: float = 1e-5,
    out: A | None = None,
    variant: str | None = None,
) -> A:
    """x / sqrt(mean(x * x) + eps) * weight, over the last axis."""
    return run("rms_norm", x, weight, eps=eps, out=out, variant=variant)


def layer_norm(
    x: A,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    eps: float = 1e-5,
    out: A | None = None,
    variant: str | None = None,
) -> A:
    """(x - mean(x)) / sqrt(var(x) + eps) * weight + bias, over the last axis."""
    return run("layer_norm", x, weight, bias, eps=eps, out=out, variant=variant)


@dataclass(frozen=True)
class TensorType:
    """A dtype's name, such as "bf16", and a shape in which None is an unknown length."""

    dtype: str
    shape: tuple[int | None, ...]


def infer(op: str, /, *inputs: Any, **named: object) -> list[TensorType]:
    """The types of a call's outputs. An input is anything with a `dtype` and a `shape`.

    A length that is no plain int, such as None or a symbolic one, is unknown.
    """
    return [TensorType(*output) for output in _native.infer(op, *inputs, **named)]
