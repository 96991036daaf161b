"""Declaring ops and kernels in a Python file, which makes that file a plugin."""

import inspect
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from aicf import _context, _native
from aicf._types import StrPath

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)
Flag = Literal["deterministic", "batch_invariant", "in_place"]
Precision = Literal["full", "tf32", "f16", "bf16"]

# By their values in <aicf/abi.h>.
FLAGS = {"deterministic": 1, "batch_invariant": 3, "in_place": 4}
PRECISIONS = ("full", "tf32", "f16", "bf16")


@dataclass(frozen=True, eq=False)
class Op:
    """Calling it runs the op by its best kernel."""

    name: str
    signature: str
    reference: Function
    samples: list[str]
    inputs: Mapping[str, Function]
    validate: Function | None
    place: str

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        if declared is not None:  # within the reference of another op
            return self.reference(*inputs, **named)
        if not hasattr((*inputs, *named.values(), None)[0], "requires_grad"):
            return _native.run(self.name, *inputs, **named)
        from aicf.torch import run

        return run(self.name, *inputs, **named)


@dataclass(frozen=True, eq=False)
class Kernel:
    op: str
    launcher: Function
    device: str
    flags: Sequence[str]
    precision: str
    samples: list[str]
    takes_f64: bool
    place: str


@dataclass(frozen=True, eq=False)
class JitKernel:
    op: Op
    source: Path
    description: dict[str, Any]
    place: str


# A list only in the process that runs a file for the plugin.
declared: list[Op | Kernel | JitKernel] | None = None


def caller() -> tuple[str, str]:
    """The file that called the public function which calls this, and "FILE:LINE"."""
    frame = sys._getframe(2)
    file = frame.f_globals.get("__file__", "")
    if not os.path.isfile(file):
        raise RuntimeError("ops and kernels are declared in a .py file, which aicf runs by itself")
    return os.path.realpath(file), f"{os.path.basename(file)}:{frame.f_lineno}"


def declare(file: str, item: Op | Kernel | JitKernel) -> None:
    if declared is None:
        _context.adopt(file)
    else:
        declared.append(item)


def listed(texts: str | Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def names_f64(sample: str) -> bool:
    words = re.findall(r"[\w.]+", sample)
    return any(_native.with_own_dtype_names(word) == "f64" for word in words)


def require_among(what: str, given: Sequence[str], choices: Sequence[str]) -> None:
    for word in given:
        if word not in choices:
            raise ValueError(f"{what} is one of {', '.join(choices)}, not {word!r}")


def op(
    name: str,
    signature: str,
    *,
    samples: str | Sequence[str] = (),
    inputs: Mapping[str, Function] | None = None,
    validate: Function | None = None,
) -> Callable[[Function], Op]:
    """Declares the op "vendor.name", whose reference in PyTorch or NumPy is the decorated function.

    `inputs` has a generator for each input that cannot be noise. `validate` judges the results that
    it takes, in place of the reference. All these functions take operands and attributes by name.
    """
    file, place = caller()
    signature = _native.with_own_dtype_names(signature)

    def decorate(reference: Function) -> Op:
        if not inspect.isfunction(reference):
            raise TypeError("aicf.op goes on a plain Python function")
        made = Op(name, signature, reference, listed(samples), inputs or {}, validate, place)
        declare(file, made)
        return made

    return decorate


def kernel(
    op: Op | str,
    *,
    device: Literal["cuda", "cpu"] = "cuda",
    flags: Flag | Sequence[Flag] = (),
    precision: Precision = "full",
    samples: str | Sequence[str] = (),
) -> Callable[[F], F]:
    """Makes a variant of a function that launches Triton kernels or calls tvm-ffi functions.

    The function takes the op's operands and attributes by name, and either takes its outputs too
    or returns them. It declines a problem by raising, as with `assert`. It is returned unchanged.
    """
    if not isinstance(op, Op | str):
        raise TypeError("aicf.kernel takes the op first, as in @aicf.kernel('gemm')")
    require_among("a flag", listed(flags), list(FLAGS))
    require_among("precision", [precision], PRECISIONS)
    require_among("device", [device], ("cuda", "cpu"))
    file, place = caller()

    def decorate(launcher: F) -> F:
        if not inspect.isfunction(launcher):
            raise TypeError("aicf.kernel goes on the function that launches a kernel")
        name, signature = (op, "") if isinstance(op, str) else (op.name, op.signature)
        problems = listed(samples)
        takes_f64 = "f64" in signature or any(map(names_f64, problems))
        declare(
            file,
            Kernel(name, launcher, device, listed(flags), precision, problems, takes_f64, place),
        )
        return launcher

    return decorate


def jit_kernel(
    op: Op,
    source: StrPath,
    *,
    grid: int | str | Sequence[int | str],
    block: int | str | Sequence[int | str],
    **description: Any,
) -> None:
    """Makes variants of the kernel in a .cu file, which is relative to the calling file.

    Its parameters are named as the op's operands, lengths and attributes. The keywords are those
    of a JIT description, and what they leave out follows from the op's signature.
    """
    if not isinstance(op, Op):
        raise TypeError("aicf.jit_kernel takes what aicf.op returned")
    file, place = caller()
    description |= {"grid": grid, "block": block}
    declare(file, JitKernel(op, Path(file).parent / source, description, place))
