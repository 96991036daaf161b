"""Giving a reference its arrays, in PyTorch or in NumPy."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy

from aicf._arrays import LONG_NAMES
from aicf._script.calls import Failure, Operand

SIZES = {"bf16": 2, "f8e4m3": 1, "f8e5m2": 1}  # of those that NumPy lacks


def dense_bits(operand: Operand, memory: bytes) -> Any:
    """A copy in row-major order, as signed integers. Where no memory was sent, it has zeros."""
    size = SIZES.get(operand.dtype) or numpy.dtype(LONG_NAMES[operand.dtype]).itemsize
    if not memory:
        return numpy.zeros(operand.shape, f"i{size}")
    steps = [stride * size for stride in operand.strides]
    origin = -sum(min(0, (n - 1) * step) for n, step in zip(operand.shape, steps, strict=True))
    return numpy.ndarray(operand.shape, f"i{size}", memory, origin, steps).copy()


class NumPy:
    """It has no bf16, and sums f16 in f16, so both are held and computed in f32."""

    xp: Any = numpy
    has_narrow_floats = False

    def dtype(self, name: str) -> Any:
        return numpy.dtype("float32" if name in ("f16", *SIZES) else LONG_NAMES[name])

    def load(self, operand: Operand, memory: bytes, device: str = "cpu") -> Any:
        bits = dense_bits(operand, memory)
        if operand.dtype == "bf16":
            return numpy.asarray(bits.astype("i4") << 16).view("f4")
        if operand.dtype in SIZES:
            raise Failure(f"NumPy has no {operand.dtype}; write it in PyTorch")
        return bits.view(LONG_NAMES[operand.dtype]).astype(self.dtype(operand.dtype), copy=False)

    def stored(self, array: Any, dtype: str) -> bytes:
        if dtype == "bf16":
            array, dtype = numpy.asarray(array, "f4").view("i4") >> 16, "i16"
        return bytes(numpy.asarray(array).astype(LONG_NAMES[dtype]).tobytes())

    def copy(self, array: Any, dtype: Any = None) -> Any:
        return numpy.array(array, dtype, order="C")

    def to_numpy(self, array: Any) -> Any:
        return array

    def seed(self, seed: int) -> None:
        numpy.random.seed(seed % 2**32)

    def computing(self, device: str, dtype: Any = None) -> contextlib.AbstractContextManager[Any]:
        return numpy.errstate(all="ignore")


class PyTorch(NumPy):
    has_narrow_floats = True

    def __init__(self) -> None:
        self.xp = sys.modules["torch"]

    def dtype(self, name: str) -> Any:
        return getattr(self.xp, LONG_NAMES[name])

    def load(self, operand: Operand, memory: bytes, device: str = "cpu") -> Any:
        bits = self.xp.from_numpy(dense_bits(operand, memory))
        return bits.view(self.dtype(operand.dtype)).to(device)

    def stored(self, array: Any, dtype: str) -> bytes:
        dense = self.copy(array, self.dtype(dtype)).cpu().reshape(-1)
        return bytes(dense.view(self.xp.uint8).numpy()) if dense.numel() else b""

    def copy(self, array: Any, dtype: Any = None) -> Any:
        tensor = self.xp.as_tensor(array).detach()
        return tensor.to(dtype or tensor.dtype, copy=True, memory_format=self.xp.contiguous_format)

    def to_numpy(self, array: Any) -> Any:
        return array.cpu().numpy()

    def seed(self, seed: int) -> None:
        super().seed(seed)
        self.xp.default_generator.manual_seed(seed)

    @contextlib.contextmanager
    def computing(self, device: str, dtype: Any = None) -> Iterator[None]:
        """With a `dtype`, a cast to a narrower float, as by `.float()`, is one to that dtype."""
        with contextlib.ExitStack() as stack:
            if device != "cpu":
                stack.enter_context(self.xp.device(device))
            stack.callback(self.xp.set_default_dtype, self.xp.get_default_dtype())
            self.xp.set_default_dtype(dtype or self.xp.float32)
            stack.enter_context(precision_mode()(dtype))
            yield


@functools.cache
def precision_mode() -> Callable[[Any], Any]:
    import torch

    halves = (torch.float16, torch.bfloat16)
    casts = (torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16)
    products = {"matmul", "__matmul__", "mm", "bmm", "linear", "einsum", "addmm", "baddbmm"}

    class Mode(torch.overrides.TorchFunctionMode):  # type: ignore[misc,unused-ignore]
        def __init__(self, dtype: Any) -> None:
            super().__init__()
            self.dtype = dtype

        def __torch_function__(
            self, func: Any, _types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            kwargs = kwargs or {}
            if self.dtype is None:
                return self.narrow(func, args, kwargs)
            if func in casts:
                return args[0].to(self.dtype)
            if func is torch.Tensor.view:  # which reads bits
                return func(*args, **kwargs)
            return func(*map(self.widened, args), **{k: self.widened(x) for k, x in kwargs.items()})

        def widened(self, value: Any) -> Any:
            is_narrow = isinstance(value, torch.dtype) and value in (*halves, torch.float32)
            return self.dtype if is_narrow else value

        @staticmethod
        def narrow(func: Any, args: Any, kwargs: Any) -> Any:
            """Most CPUs are very slow at 16-bit products, which a GPU sums in f32 anyway."""
            tensors = [x for x in args if isinstance(x, torch.Tensor)]
            is_slow = func.__name__ in products and not kwargs and tensors and tensors[0].is_cpu
            if not is_slow or any(
                x.dtype != tensors[0].dtype or x.dtype not in halves for x in tensors
            ):
                return func(*args, **kwargs)
            wide = [x.float() if isinstance(x, torch.Tensor) else x for x in args]
            return func(*wide).to(tensors[0].dtype)

    return Mode


def framework_of(function: Callable[..., Any]) -> NumPy:
    """PyTorch, unless the function names NumPy alone or its file does not import PyTorch."""

    def packages(values: Any) -> set[str]:
        modules = (x if inspect.ismodule(x) else inspect.getmodule(x) for x in values)
        return {module.__name__.partition(".")[0] for module in modules if module is not None}

    used = packages(inspect.getclosurevars(function).globals.values())
    used |= {"numpy" for hint in function.__annotations__.values() if "array" in str(hint).lower()}
    if "torch" in used:
        return PyTorch()
    is_imported = "torch" in packages(function.__globals__.values())
    return PyTorch() if is_imported and "numpy" not in used else NumPy()
