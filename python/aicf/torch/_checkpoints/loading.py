"""Loads a checkpoint's quantised matrices, while Transformers loads the rest.

The files' headers say which modules are quantised. Each becomes an empty layer that has its final
size, so that Transformers can place it. Then the matrices are read and repacked one at a time.
"""

import collections
import contextlib
import ctypes
import math
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from aicf.torch._checkpoints.files import Stored, tensors_in
from aicf.torch._checkpoints.layouts import FLOATS, Layout, padded_group, sorted_by_group
from aicf.torch._checkpoints.names import Names
from aicf.torch._experts.modules import is_experts, projections_of
from aicf.torch._quantized.layers import QuantizedWeight, convert, is_transposed_linear, obstacle
from aicf.torch._quantized.matrix import FP8, Matrix

Entry = dict[str, Stored]  # the tensors of one module, by their last names

# Tensors of these names belong to a quantised module, unless the model has them itself.
QUANTIZED = re.compile(
    r"\w*(qweight|qzeros|g_idx|_packed|_zero_point|_scale_inv)|scales|weight_scale"
)
OF_EXPERT = re.compile(r"(.+)\.\d+\.\w+")


@dataclass(frozen=True)
class Source:
    """Of one matrix."""

    path: str
    entry: Entry
    layout: Layout
    shape: tuple[int, int]

    @property
    def g_idx(self) -> str | None:
        return next((name for name in self.entry if name.endswith("g_idx")), None)

    def padded_group(self) -> int:
        if self.g_idx is None:
            return 0
        try:
            return padded_group(self.entry[self.g_idx].read(), self.layout.group_of(self.shape[1]))
        except NotImplementedError as error:
            raise refusal(self.path, str(error)) from None

    def read(self, device: torch.device, dtype: torch.dtype, padded: int) -> Matrix:
        tensors = {name: stored.read().to(device) for name, stored in self.entry.items()}
        matrix = self.layout.read(tensors, *self.shape)
        matrix = sorted_by_group(matrix, tensors[self.g_idx] if self.g_idx else None, padded)
        if matrix.codes.dtype != FP8 and matrix.scales.itemsize > dtype.itemsize:
            return replace(matrix, scales=matrix.scales.to(dtype))  # as the fast kernels need
        return matrix


def refusal(path: str, reason: str) -> NotImplementedError:
    return NotImplementedError(f"aicf cannot load {path}: {reason}")


def misfit(entry: Entry, layout: Layout, n: int, k: int) -> str:
    """How the tensors differ from those of a matrix [n, k] in this layout, if they do."""
    slots = layout.slots(n, k)
    for name, (dtypes, shape, is_optional) in slots.items():
        stored = entry.get(name)
        if stored is None and not is_optional:
            return f"it has no {name}"
        if stored is not None and (stored.dtype not in dtypes or stored.shape != shape):
            expected = f"{dtypes[0]} {list(shape)}"
            return f"its {name} is {stored.dtype} {list(stored.shape)}, and not {expected}"
    return next((f"it has an unknown tensor {name}" for name in entry if name not in slots), "")


def is_quantized(entry: Entry, module: nn.Module | None) -> bool:
    own = {} if module is None else module._parameters | module._buffers
    weights = ["weight", *(name for name, x in own.items() if x is not None and x.dtype in FLOATS)]
    return any(
        (name in weights and stored.dtype not in (*FLOATS, torch.float64))
        or (name not in own and QUANTIZED.fullmatch(name))
        for name, stored in entry.items()
    )


def without_bias(path: str, entry: Entry, is_loaded: bool = False) -> Entry:
    """Transformers loads a linear layer's own. AutoGPTQ writes zeros for a matrix that has none."""
    if "bias" in entry and not is_loaded and entry["bias"].read().any():
        raise refusal(path, "it has a bias, and the model has no place for it")
    return {name: stored for name, stored in entry.items() if name != "bias"}


def return_free_memory() -> None:
    """glibc keeps the holes between the layers, which would come to as much as the layers."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class Loading:
    def __init__(self, model: Any, paths: Sequence[str], layouts: list[Layout]) -> None:
        """The model is still on the meta device."""
        self.model, self.layouts, self.names = model, layouts, Names(model)
        self.closing = contextlib.ExitStack()
        self.sources: dict[QuantizedWeight, list[list[Source]]] = {}
        self.entries: dict[str, Entry] = collections.defaultdict(dict)
        self.strays: list[str] = []  # quantised modules that the model lacks
        by_path: dict[str, Entry] = collections.defaultdict(dict)
        for key, stored in tensors_in(paths, self.closing).items():
            path, _, name = key.rpartition(".")
            by_path[path][name] = stored
        for path, entry in by_path.items():
            self.entries[self.names.renamed(path)] |= entry

        owners = dict.fromkeys(self.owners())
        if not owners:
            raise refusal("the checkpoint", "it has no quantised tensors that belong to the model")
        for path in owners:
            self.prepare(path)
        bare = [re.escape(path.removeprefix(self.names.prefix)) for path in owners]
        for kind, suffix in ("missing", r"\.(\w+\.)?codes$"), ("unexpected", r"\."):
            attribute = f"_keys_to_ignore_on_load_{kind}"
            pattern = rf"(^|\.)({'|'.join(bare)}){suffix}"
            setattr(model, attribute, {*(getattr(model, attribute) or ()), pattern})

    def owners(self) -> Iterator[str]:
        """The paths of the quantised modules, with the checkpoint's prefix."""
        for path, entry in self.entries.items():
            module = self.module_at(path)
            if not is_quantized(entry, module):
                continue
            of_expert = OF_EXPERT.fullmatch(path)
            if module is not None:
                yield path
            elif of_expert and self.module_at(of_expert[1]) is not None:
                yield of_expert[1]
            elif self.names.is_converted(path + ".weight") and not of_expert:
                raise refusal(path, "Transformers splits or joins its weight")
            else:
                self.strays.append(path)

    def module_at(self, path: str) -> Any:
        return self.names.modules.get(self.names.found(path))

    def prepare(self, path: str) -> None:
        module = self.module_at(path)
        if reason := obstacle(module):
            raise refusal(path, reason)
        if is_experts(module):
            entries = {name: self.of_experts(path, name) for name in projections_of(module)}
            inner = (x for x in self.entries if x.startswith(path + "."))
            if unknown := next((x for x in inner if OF_EXPERT.fullmatch(x)), None):
                raise refusal(unknown, "the model has no such expert or matrix")
            known = {*module._parameters, *module._buffers, *(x + "_scale_inv" for x in entries)}
            if others := self.entries.get(path, {}).keys() - known:
                raise refusal(path, f"it has an unknown tensor {min(others)}")
        else:
            entries = {"": [[(path, self.of_linear(path))]]}
        for name, holder in convert(module).items():
            rows, k = holder.shape[-2:]
            sources = self.sources[holder] = [
                [self.source(*part, rows // len(parts), k) for part in parts]
                for parts in entries[name]
            ]
            every = [source for parts in sources for source in parts]
            if len({source.layout for source in every}) > 1:
                raise refusal(path, "its experts differ in their layouts")
            size = sum(
                math.prod(x.shape) * x.dtype.itemsize for s in every for x in s.entry.values()
            )
            holder.layout, holder._is_hf_initialized = every[0].layout, True
            holder.codes = torch.empty(size, dtype=torch.uint8, device="meta")

    def of_linear(self, path: str) -> Entry:
        module, entry = self.module_at(path), self.entries[path]
        if self.names.is_converted(path + ".weight"):
            raise refusal(path, "Transformers rearranges its weight")
        tied = self.model.all_tied_weights_keys
        if f"{self.names.found(path)}.weight" in (*tied, *tied.values()):
            raise refusal(path, "the model ties its weight; pass tie_word_embeddings=False")
        if is_transposed_linear(module) and "qweight" not in entry:
            raise refusal(path, "it is a Conv1D, which only GPTQ and AWQ lay out")
        return without_bias(path, entry, is_loaded=module.bias is not None)

    def of_experts(self, path: str, projection: str) -> list[list[tuple[str, Entry]]]:
        """For each expert, its parts. It takes those out of the entries."""
        module, own = self.module_at(path), self.entries.get(path, {})
        count = len(getattr(module, projection))
        if projection not in own:
            parts = self.names.parts_of(self.names.found(path) or path, projection)
            paths = [[f"{path}.{i}.{part}" for part in parts] for i in range(count)]
            return [[(x, without_bias(x, self.entries.pop(x, {}))) for x in each] for each in paths]
        path, scales = f"{path}.{projection}", own.get(projection + "_scale_inv")
        if module.is_transposed or self.names.is_converted(path) or scales is None:
            raise refusal(path, "it is stacked, and is transposed or lacks block scales")
        if (own[projection].shape[:1], scales.shape[:1]) != ((count,), (count,)):
            raise refusal(path, f"it does not have {count} experts")
        pairs = zip(own[projection].unstacked(), scales.unstacked(), strict=True)
        return [[(path, {"weight": x, "weight_scale_inv": y})] for x, y in pairs]

    def source(self, path: str, entry: Entry, n: int, k: int) -> Source:
        reasons = {layout: misfit(entry, layout, n, k) for layout in self.layouts}
        layout = next((layout for layout, reason in reasons.items() if not reason), None)
        if layout is None:
            raise refusal(path, "; or ".join(dict.fromkeys(reasons.values())))
        return Source(path, entry, layout, (n, k))

    def finish(self) -> None:
        """Once Transformers has given each layer its device."""
        with self.closing:
            parameters = self.model.base_model.named_parameters()
            lacking = [key for key, x in parameters if not getattr(x, "_is_hf_initialized", False)]
            if self.strays and lacking:
                raise refusal(
                    self.strays[0], f"the model has no such module, and lacks {lacking[0]}"
                )
            for holder, sources in self.sources.items():
                device, holder.codes = holder.codes.device, None
                padded = max(x.padded_group() for parts in sources for x in parts)
                holder.store(
                    [x.read(device, holder.dtype, padded) for x in parts] for parts in sources
                )
                if device.type == "cpu":
                    return_free_memory()
