"""The modules that linear layers and experts turn into. Each keeps its identity and its hooks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from aicf.torch._eager.subclass import detach, kept_forwards, original_of
from aicf.torch._experts.computing import Projection, padded_to
from aicf.torch._experts.modules import bias_of, compute, is_experts, matrices_of, projections_of
from aicf.torch._quantized.matrix import FP8, MIDDLE, Matrix, joined
from aicf.torch._quantized.ops import Weight, linear
from aicf.torch._quantized.tiles import from_tiles, to_tiles

INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class QuantizedWeight(nn.Module):  # type: ignore[misc]
    """A matrix [n, k] or a stack of them, in buffers that the kernels read as they are."""

    def reset(self, shape: Sequence[int], dtype: torch.dtype) -> None:
        """To hold nothing yet. `dtype` is that of the weight that it stands for."""
        self.shape, self.dtype = tuple(shape), dtype
        self.group, self.group_rows, self.parts, self.padding = shape[-1], 1, 1, 0
        self.layout: Any = None  # in which it is saved
        for name in "codes", "scales", "zeros", "order":
            self.register_buffer(name, None)

    def store(self, matrices: Iterable[Sequence[Matrix]]) -> None:
        """Takes one matrix at a time. Each comes in parts, such as an expert's gate and up rows."""
        count = self.shape[0] if len(self.shape) == 3 else 1
        stacks: dict[str, Tensor] = {}
        for i, parts in enumerate(matrices):
            matrix = joined(parts)
            self.group, self.group_rows, self.parts = matrix.group, matrix.group_rows, len(parts)
            self.padding, k = parts[0].padding, matrix.codes.shape[1]
            for name, x in buffers_of(matrix, parts).items():
                if name not in stacks:
                    stacks[name] = x.new_empty((count, *x.shape))
                    if name in ("zeros", "order"):  # which other matrices may lack
                        stacks[name][:] = MIDDLE if name == "zeros" else torch.arange(k)
                stacks[name][i] = x
        if "zeros" in stacks and (stacks["zeros"] == MIDDLE).all():
            del stacks["zeros"]
        if "order" in stacks and (stacks["order"] == stacks["order"][:, :1]).all():
            stacks["order"] = stacks["order"][:, :1].clone()
        for name, stack in stacks.items():
            is_packed = name == "codes" and stack.dtype != FP8
            shape = (-1,) if is_packed else (*self.shape[:-2], *stack.shape[1:])
            setattr(self, name, stack.view(shape))

    def matrices(self) -> Iterator[list[Matrix]]:
        """What `store` was given."""
        *experts, n, k = self.held().shape
        for i in range(experts[0]) if experts else [...]:
            zeros, order = (None if x is None else x[i] for x in (self.zeros, self.order))
            if self.codes.dtype == FP8:
                whole = Matrix(self.codes[i], self.scales[i], None, self.group, self.group_rows)
            else:
                codes = from_tiles(self.codes.view(*experts, -1)[i], n, k)
                zeros = None if zeros is None else zeros.T
                whole = Matrix(codes, self.scales[i].T, zeros, self.group)
            yield [
                part
                if order is None
                else replace(part, order=order[j % len(order)], padding=self.padding)
                for j, part in enumerate(whole.split(self.parts))
            ]

    def dequantize(self) -> Any:
        """The values that it stands for, in f32."""
        rows = [part.values() for parts in self.matrices() for part in parts]
        return torch.cat(rows).view(self.shape)

    def held(self) -> Weight:
        own = self._buffers
        shape = (*self.shape[:-1], self.shape[-1] + self.padding) if self.padding else self.shape
        sizes = shape, self.group, self.group_rows
        return Weight(own["codes"], own["scales"], own["zeros"], *sizes)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """A change of dtype, as by `.half()`, passes over the codes and the scales."""
        own = {id(x) for x in self._buffers.values()}

        def moved(x: Tensor) -> Any:
            return fn(x.view(INTEGERS[x.itemsize])).view(x.dtype) if id(x) in own else fn(x)

        self.dtype = fn(self.codes.new_empty(0, dtype=self.dtype)).dtype
        return super()._apply(moved, recurse)

    def extra_repr(self) -> str:
        kind = "fp8" if self.codes.dtype == FP8 else "int4"
        return f"{kind} {list(self.shape)}, blocks of {self.group_rows}x{self.group}"


def buffers_of(matrix: Matrix, parts: Sequence[Matrix]) -> dict[str, Tensor]:
    """The 4-bit kernels read the scales and zeros of neighbouring rows together."""
    if matrix.codes.dtype == FP8:
        return {"codes": matrix.codes, "scales": matrix.scales}
    buffers = {"codes": to_tiles(matrix.codes), "scales": matrix.scales.T}
    if matrix.zeros is not None:
        buffers["zeros"] = matrix.zeros.T
    if any(part.order is not None for part in parts):
        natural = torch.arange(matrix.codes.shape[1], device=matrix.codes.device)
        buffers["order"] = torch.stack(
            [natural if x.order is None else x.order for x in parts]
        ).int()
    return buffers


def autocast(x: Tensor) -> Any:
    device = "cuda" if x.is_cuda else "cpu"
    return x.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else x


class QuantizedLinear(QuantizedWeight):
    def forward(self, input: Tensor) -> Any:
        if input.shape[-1:] != (self.in_features,):
            raise ValueError(
                f"the layer takes rows of {self.in_features}, and its input is {list(input.shape)}"
            )
        x, order = autocast(input), self._buffers["order"]
        if order is not None:
            x = padded_to(x, order.shape[1]).index_select(-1, order[0])
        return linear(x, self._parameters["bias"], *self.held())

    @property
    def weight(self) -> Any:
        """A copy, made at each use, for models that read a layer's weight themselves."""
        if self.scales is None:
            weight = torch.empty(self.shape, dtype=self.dtype, device="meta")
        else:
            weight = self.dequantize().to(self.dtype)
        return weight.T if self.is_transposed else weight


class QuantizedExperts(nn.Module):  # type: ignore[misc]
    """It has the attributes of Transformers' module, with a `QuantizedWeight` for each weight."""

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Any:
        up, down = (self.projection(name) for name in projections_of(self))
        x = autocast(hidden_states)
        out = compute(self, self.apply_gate, up, down, x, top_k_index, top_k_weights)
        return out if x is hidden_states else out.to(hidden_states.dtype)

    def projection(self, name: str) -> Projection:
        weight = self._modules[name]
        return Projection(weight.held(), bias_of(self, name), weight._buffers["order"])


def is_transposed_linear(module: nn.Module) -> bool:
    return (type(module).__module__, type(module).__name__) == (
        "transformers.pytorch_utils",
        "Conv1D",
    )


def is_linear(module: nn.Module) -> bool:
    cls = original_of(type(module))
    is_plain = cls.forward is nn.Linear.forward or cls.__name__ == "FalconLinear"
    return (isinstance(module, nn.Linear) and is_plain) or is_transposed_linear(module)


def obstacle(module: Any) -> str:
    """Why the module cannot be turned into a quantised one, if it cannot."""
    if not is_linear(module) and not is_experts(module):
        return f"aicf has no quantised form of {type(module).__name__}"
    if type(module).__name__ == "NonDynamicallyQuantizableLinear":
        return "MultiheadAttention reads its weight and never calls it"
    if "forward" in vars(module) and not kept_forwards(module):
        return "its forward was replaced"
    if parametrize.is_parametrized(module):
        return "it is parametrized"
    for name in ["weight"] if is_linear(module) else projections_of(module):
        weight = getattr(module, name)
        if type(weight) is not nn.Parameter:
            return f"its {name} is a {type(weight).__name__}"
        if not weight.is_floating_point() or weight.itemsize < 2 or not weight.numel():
            return f"its {name} is {weight.dtype} {list(weight.shape)}"
    return ""


def weights_of(module: Any) -> dict[str, Tensor]:
    """As [n, k] or [experts, n, k], by the path from the module to their quantised holders."""
    if is_experts(module):
        return {name: matrices_of(module, name) for name in projections_of(module)}
    return {"": module.weight.T if is_transposed_linear(module) else module.weight}


def convert(module: Any) -> dict[str, QuantizedWeight]:
    """Drops the module's weights, and gives their empty holders, by the keys of `weights_of`."""
    weights = weights_of(module)
    detach(module)
    kept = kept_forwards(module)
    if is_experts(module):
        module.apply_gate = type(module)._apply_gate
        module.__class__ = QuantizedExperts
        for name in weights:
            delattr(module, name)
            module.add_module(name, QuantizedWeight())
    else:
        module.is_transposed = is_transposed_linear(module)
        module.out_features, module.in_features = weights[""].shape
        del module.weight
        module.__class__ = QuantizedLinear
    vars(module).update(dict.fromkeys(kept, type(module).forward.__get__(module)))
    holders = {name: module.get_submodule(name) for name in weights}
    for name, holder in holders.items():
        holder.reset(weights[name].shape, weights[name].dtype)
    return holders
