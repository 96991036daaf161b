"""A model's tensors as its format lays them out, with one set for each expert."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from aicf.torch._checkpoints.layouts import Fp8, PackQuantized
from aicf.torch._checkpoints.names import Names
from aicf.torch._quantized.layers import QuantizedLinear, QuantizedWeight


def state_of(model: Any) -> dict[str, Tensor]:
    """The matrices are on the CPU, so that saving takes no more of a GPU than one of them."""
    state: dict[str, Tensor] = model.state_dict()
    names = Names(model)
    linears = [path for path, x in names.modules.items() if isinstance(x, QuantizedLinear)]
    if names.is_converted_back([path + ".weight" for path in linears]):
        model._weight_conversions = []  # or Transformers would join packed tensors like plain ones
    for path, holder in names.modules.items():
        if not isinstance(holder, QuantizedWeight):
            continue
        for name in holder._buffers:
            state.pop(f"{path}.{name}", None)
        for paths, parts in zip(paths_of(names, path), holder.matrices(), strict=False):
            if len(parts) < len(paths):
                parts = parts[0].split(len(paths))
            for own, part in zip(paths, parts, strict=True):
                group = part.group if part.padding else holder.layout.group_of(holder.shape[-1])
                if isinstance(holder.layout, PackQuantized) and holder.dtype == torch.float32:
                    part = replace(part, scales=part.scales.float())  # it multiplies in their dtype
                tensors = holder.layout.write(part.regrouped(part.group_rows, group))
                state |= {f"{own}.{name}": on_cpu(x) for name, x in tensors.items()}
    return state


def paths_of(names: Names, path: str) -> list[list[str]]:
    """Of each matrix's parts."""
    holder = names.modules[path]
    if isinstance(holder, QuantizedLinear):
        if holder.is_transposed and isinstance(holder.layout, Fp8):
            raise NotImplementedError(f"{path} was a Conv1D, which no fp8 format lays out")
        if names.is_converted(path + ".weight"):
            raise NotImplementedError(f"Transformers would rearrange {path} as it loads it")
        return [[path]]
    experts, _, projection = path.rpartition(".")
    parts = names.parts_of(experts, projection)
    rows = holder.shape[1] // len(parts)
    if holder.parts < len(parts) and rows % holder.group_rows:
        raise NotImplementedError(f"{path} has blocks that span its gate and up rows")
    return [[f"{experts}.{i}.{part}" for part in parts] for i in range(holder.shape[0])]


def on_cpu(x: Tensor) -> Any:
    """Safetensors refuses tensors that share their memory."""
    return x.to("cpu", copy=True, memory_format=torch.contiguous_format)
