"""Runs a launcher on tensors that have no data, and records what it launches.

The launcher may look at its tensors, take views of them, and allocate. What it allocates becomes an
output if it is returned, and else a part of the workspace.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import torch

from aicf._arrays import LONG_NAMES
from aicf._script.calls import Call, Declined, Mistake, Operand, arguments_for, as_list

WORKSPACE = -1
ALIGNMENT = 256
LARGEST_OFFSET = 2**31 - 2**24  # Triton's are of 32 bits, and those of a masked tail go further
FACTORIES = {
    "empty",
    "zeros",
    "empty_strided",
    "new_empty",
    "new_zeros",
    "empty_like",
    "zeros_like",
}

# The recorder whose launcher is running.
active: "Recorder | None" = None


@dataclass(eq=False)
class Buffer:
    tensor: torch.Tensor
    operand: Operand | None  # None: the launcher's own
    offset: int = 0  # in the workspace
    has_known_layout: bool = False  # the launcher has looked at all of it
    read_strides: set[tuple[int, int]] = field(default_factory=set)  # by a view's id and dimension

    @property
    def size(self) -> Any:
        return self.tensor.untyped_storage().nbytes()


@dataclass(frozen=True)
class Zeroing:
    tensor: torch.Tensor


def dtype_of(name: str) -> Any:
    return getattr(torch, LONG_NAMES[name])


def as_bytes(operand: Operand) -> Operand:
    """A u8 tensor [n, k / 2] stands for 4-bit [n, k], as everywhere in Python."""
    if operand.dtype not in ("u4", "i4", "f4e2m1"):
        return operand
    (*outer, length), (*strides, step) = operand.shape, operand.strides
    if step != 1 or any(n % 2 for n in (length, *strides)):
        raise Declined(f"needs the rows of {operand.name} to be whole bytes")
    shape, steps = [*outer, length // 2], [*(n // 2 for n in strides), 1]
    return Operand(operand.name, operand.role, operand.slot, "u8", shape, steps, operand.alignment)


class Recorder(torch.overrides.TorchFunctionMode):  # type: ignore[misc,unused-ignore]
    place = "meta"  # of its tensors

    def __init__(self, call: Call, configuration: int) -> None:
        super().__init__()
        self.call = call
        self.configuration = configuration  # of an autotuned kernel
        self.device = torch.device(call.device)
        self.buffers: dict[int, Buffer] = {}
        self.seen: list[torch.Tensor] = []  # so that no id is used again
        self.steps: list[Any] = []

    def record(self, launcher: Any) -> None:
        global active
        operands = [as_bytes(x) for x in self.call.operands if x.dtype]
        tensors = {x.name: self.add(self.tensor_for(x), x) for x in operands}
        arguments = arguments_for(launcher, tensors | self.attributes())
        active = self
        try:
            with self:
                returned = as_list(launcher(**arguments))
        finally:
            active = None
        names = [x.name for x in self.call.outputs]
        if missing := [name for name in names if name not in arguments]:
            names = names if len(returned) == len(names) else missing
            if len(returned) != len(names):
                raise Mistake(f"the launcher must take or return {', '.join(missing)}")
            for name, made in zip(names, returned, strict=True):
                if name in missing:
                    self.stand_in(made, tensors[name])

    def attributes(self) -> dict[str, Any]:
        return self.call.values(dtype_of)

    def example_of(self, value: Any) -> Any:
        """An argument as Triton is to see it."""
        return value

    def tensor_for(self, operand: Operand) -> torch.Tensor:
        shape, strides = operand.shape, list(operand.strides)
        for dim in reversed(range(len(shape))):
            if shape[dim] == 1 or operand.count == 0:  # then the stride means nothing
                strides[dim] = max(1, math.prod(shape[dim + 1 :]))
        if min(strides, default=0) < 0:
            raise Declined(f"{operand.name} has a negative stride, which PyTorch has not")
        if sum((n - 1) * step for n, step in zip(shape, strides, strict=True)) >= LARGEST_OFFSET:
            raise Declined(f"{operand.name} is too large for offsets of 32 bits")
        return torch.empty_strided(shape, strides, dtype=dtype_of(operand.dtype), device=self.place)

    def add(self, tensor: torch.Tensor, operand: Operand | None) -> torch.Tensor:
        self.buffers[tensor.untyped_storage()._cdata] = Buffer(tensor, operand)
        return tensor

    def buffer_of(self, value: Any) -> Buffer | None:
        is_tensor = isinstance(value, torch.Tensor)
        return self.buffers.get(value.untyped_storage()._cdata) if is_tensor else None

    def stand_in(self, made: Any, output: torch.Tensor) -> None:
        """Puts an output's memory in the place of what the launcher allocated for it."""
        own, operand = self.buffer_of(made), self.passed(output, any_layout=True).operand
        assert operand is not None
        if own is None or own.operand is not None:
            raise Mistake(f"the launcher must allocate {operand.name}, or else take it")
        if made.dtype != output.dtype or made.shape != output.shape:
            raise Declined(f"it makes {operand.name} as {made.dtype} {list(made.shape)}")
        steps = zip(made.shape, made.stride(), output.stride(), strict=True)
        if any(n != 1 and mine != theirs for n, mine, theirs in steps) or operand.alignment < 16:
            raise Declined(f"needs {operand.name} to be as it allocates it, and aligned")
        if made.storage_offset() != 0 or own.size != made.numel() * made.element_size():
            raise Declined(f"it returns a part of a larger tensor as {operand.name}")
        own.operand = operand

    def passed(self, tensor: torch.Tensor, any_layout: bool = False) -> Buffer:
        """A kernel that is not told a stride takes it to be that of a contiguous tensor."""
        buffer = self.buffer_of(tensor)
        if buffer is None:
            raise Declined("it passes a tensor that is neither an operand nor newly allocated")
        if buffer.operand is None or buffer.has_known_layout or any_layout:
            return buffer
        dense = 1
        for dim in reversed(range(tensor.ndim)):
            length, stride = tensor.shape[dim], tensor.stride(dim)
            if length <= 1:
                continue
            if (id(tensor), dim) not in buffer.read_strides and stride != dense:
                name = buffer.operand.name
                raise Declined(f"needs {name} dense, as it does not read {name}.stride({dim})")
            dense = length * stride
        return buffer

    def address_of(self, tensor: torch.Tensor) -> int:
        """Only its alignment is real."""
        operand = self.passed(tensor, any_layout=True).operand
        start = 2**40 + (operand.alignment % ALIGNMENT if operand else 0)
        return start + int(tensor.storage_offset() * tensor.element_size())

    def pointer_to(self, tensor: torch.Tensor) -> list[int]:
        buffer = self.passed(tensor, any_layout=True)
        offset = buffer.offset + tensor.storage_offset() * tensor.element_size()
        return [buffer.operand.slot if buffer.operand else WORKSPACE, offset]

    def lay_out_workspace(self) -> int:
        size = 0
        for buffer in self.buffers.values():
            if buffer.operand is None:
                buffer.offset = size
                size += -(-buffer.size // ALIGNMENT) * ALIGNMENT
        return size

    def is_ours(self, device: Any) -> bool:
        return isinstance(device, str | int | torch.device) and (
            isinstance(device, int) or str(device).partition(":")[0] == self.device.type
        )

    def allocate(self, name: str, args: Any, kwargs: dict[str, Any]) -> torch.Tensor:
        options = {"dtype": kwargs.get("dtype"), "device": self.place}
        if name.startswith("new_") or name.endswith("_like"):
            model, *args = args
            options["dtype"] = options["dtype"] or model.dtype
            args = [model.shape] if name.endswith("_like") else args
        make: Any = torch.empty_strided if name == "empty_strided" else torch.empty
        sizes = {key: kwargs[key] for key in ("size", "stride") if key in kwargs}
        tensor = make(*args, **sizes, **options)
        # PyTorch would keep another order, which a launcher may count on.
        keeps_order = name.endswith("_like") and "memory_format" not in kwargs
        if keeps_order and not model.is_contiguous() and is_permuted(model):
            tensor = tensor.as_strided(model.shape, model.stride())
        if "zeros" in name:
            self.steps.append(Zeroing(tensor))
        return self.add(tensor, None)

    def __torch_function__(self, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        buffer = self.buffer_of(args[0]) if args else None
        if name in FACTORIES and (buffer or self.is_ours(kwargs.get("device") or "cpu")):
            return self.allocate(name, args, kwargs)
        if buffer is not None:
            answer = self.look_at(args[0], buffer, name, [*args[1:], *kwargs.values()])
            if answer is not None:
                return answer
        if name == "to":
            args = [self.place if not isinstance(x, int) and self.is_ours(x) else x for x in args]
        if kwargs.get("device") is not None and self.is_ours(kwargs["device"]):
            kwargs = kwargs | {"device": self.place}
        writes = name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))
        if not (writes and buffer) and self.buffer_of(kwargs.get("out")) is None:
            result = func(*args, **kwargs)
            made = [x for x in as_list(result) if isinstance(x, torch.Tensor)]
            if all(self.buffer_of(x) or (x.is_cpu and buffer is None) for x in made):
                return result
        raise Declined(f"PyTorch's `{name}` would compute or copy here, which aicf cannot replay")

    def look_at(self, tensor: torch.Tensor, buffer: Buffer, name: str, rest: list[Any]) -> Any:
        """What only a tensor with data would answer, or else None."""
        if name == "stride" and rest:
            self.seen.append(tensor)
            buffer.read_strides.add((id(tensor), rest[0] % max(1, tensor.ndim)))
        elif name == "stride" or (name == "is_contiguous" and tensor.is_contiguous()):
            buffer.has_known_layout = True
        elif name == "data_ptr":
            return self.address_of(tensor)
        elif name == "zero_" or (name == "fill_" and rest == [0]):
            if not is_permuted(tensor):
                raise Declined("it zeroes a tensor that has gaps")
            self.steps.append(Zeroing(tensor))
            return tensor
        on_gpu = self.device.type == "cuda"
        answers = {"device": self.device, "is_cuda": on_gpu, "is_cpu": not on_gpu, "is_meta": False}
        answers |= {"get_device": self.device.index if on_gpu else -1, self.device.type: tensor}
        return answers.get(name)


def is_permuted(tensor: torch.Tensor) -> bool:
    """Whether it is contiguous in some order of its dimensions."""
    order = sorted(range(tensor.ndim), key=lambda dim: -tensor.stride(dim))
    return bool(tensor.permute(order).is_contiguous())
