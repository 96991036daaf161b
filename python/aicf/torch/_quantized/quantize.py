"""Quantises a model that has only float weights."""

import collections
import fnmatch
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from aicf import _transformers
from aicf.torch._checkpoints.configs import config_for
from aicf.torch._checkpoints.layouts import Fp8, Gptq, Layout, PackQuantized
from aicf.torch._eager.accelerate import modules_of
from aicf.torch._eager.reports import Report
from aicf.torch._experts.modules import is_experts
from aicf.torch._quantized.layers import (
    QuantizedWeight,
    convert,
    is_linear,
    is_transposed_linear,
    obstacle,
    weights_of,
)
from aicf.torch._quantized.matrix import Matrix, require_fp8
from aicf.torch._quantized.rounding import to_fp8, to_int4

GROUPS = {"int4": (32, 64, 128, None), "fp8": (128, None)}
HEADS = ("head", "lm_head")


def quantize(
    model: nn.Module,
    kind: Literal["int4", "fp8"],
    group: int | None = 128,
    *,
    skip: Sequence[str] = (),
) -> Report:
    """Rounds the weights of a model's linear layers and experts, in place and for inference.

    A scale serves `group` weights of a row for "int4", and a square of that side for "fp8". With
    None or -1 it serves a whole row. Heads, routers and tied weights stay as they are, and so do
    the modules that lie at or below a name in `skip`, which may have wildcards.
    """
    modules, group = modules_of(model), None if group == -1 else group
    if kind not in GROUPS:
        raise ValueError(f'the kind must be "int4" or "fp8", not {kind!r}')
    if group not in GROUPS[kind] or isinstance(group, float):
        sizes = ", ".join(map(str, GROUPS[kind][:-1]))
        raise ValueError(f"the group of {kind} must be {sizes}, or None for a row, not {group!r}")
    if kind == "fp8":
        require_fp8()
    if any(isinstance(x, QuantizedWeight) or vars(x).get("hf_quantizer") for x in modules.values()):
        raise ValueError("the model is quantised already")

    report = Report(left=dict(reasons_to_leave(modules, skip)))
    chosen = {x: module for x, module in modules.items() if has_matrices(module)}
    chosen = {name: module for name, module in chosen.items() if name not in report.left}
    if not chosen:
        raise ValueError(f"the model has nothing to quantise\n{report}")
    for name, module in chosen.items():  # first, so that a failure changes nothing
        for weight in weights_of(module).values():
            require_values(name, weight)

    layout = layout_for(kind, group, list(chosen.values()))
    try:
        for name, module in chosen.items():
            round_module(module, kind, group, layout)
            report.replaced[name] = kind
    finally:  # what is done when memory runs out can still be saved
        if (
            report.replaced
            and _transformers.is_among_its_models(model)
            and _transformers.is_recent()
        ):
            from aicf.torch._checkpoints.quantizer import mark_quantized

            undone = [name for name in chosen if name not in report.replaced]
            mark_quantized(model, config_for(layout, [*report.left, *undone]))
    return report


def has_matrices(module: nn.Module) -> bool:
    """Embeddings and convolutions are of no concern."""
    if isinstance(module, nn.Linear) or is_linear(module) or is_experts(module):
        return True
    return "Experts" in type(module).__name__ and bool(module._parameters)


def reasons_to_leave(modules: dict[str, Any], skip: Sequence[str]) -> Iterator[tuple[str, str]]:
    model, patterns = modules[""], [skip] if isinstance(skip, str) else list(skip)
    for pattern in patterns:
        if not fnmatch.filter(modules, pattern):
            raise ValueError(f"skip has {pattern!r}, which names no module")
    patterns += [pattern + ".*" for pattern in patterns]
    in_f32 = {*(getattr(model, "_keep_in_fp32_modules", None) or ())}
    in_f32 |= {*(getattr(model, "_keep_in_fp32_modules_strict", None) or ())}
    users = collections.Counter(id(x) for m in modules.values() for x in m._parameters.values())
    heads, routers = heads_of(modules), routers_of(modules)
    for name, module in modules.items():
        if not has_matrices(module):
            continue
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns):
            yield name, "it is skipped"
        elif reason := obstacle(module):
            yield name, reason
        elif module in heads:
            yield name, "it is a head"
        elif module in routers:
            yield name, "it routes tokens to experts"
        elif any(users[id(x)] > 1 for x in module.parameters(recurse=False) if x.ndim > 1):
            yield name, "its weight is tied"
        elif any(f".{part}." in f".{name}." for part in in_f32):
            yield name, "the model keeps it in f32"


def heads_of(modules: dict[str, Any]) -> set[nn.Module]:
    heads = {module for name, module in modules.items() if name.rpartition(".")[2] in HEADS}
    for module in modules.values():
        if _transformers.is_among_its_models(module):
            heads.add(module.get_output_embeddings())
            if module.base_model is not module:
                heads |= {x for x in module.children() if is_linear(x)}
    return heads


def routers_of(modules: dict[str, Any]) -> set[nn.Module]:
    """The linear layers beside experts that give a score for each of them, or a single one."""
    routers = set()
    for parent in modules.values():
        for experts in filter(is_experts, parent.children()):
            scores = len(experts.down_proj), 1
            near = [*parent.children(), *(x for y in parent.children() for x in y.children())]
            routers |= {x for x in near if getattr(x, "out_features", None) in scores}
    return routers


def require_values(name: str, weight: Tensor) -> None:
    if weight.is_meta:
        raise ValueError(f"the weight of {name or 'the model'} is offloaded or on the meta device")
    if not torch.stack(weight.detach().aminmax()).isfinite().all():
        raise ValueError(f"the weight of {name or 'the model'} holds a NaN or an infinity")


def layout_for(kind: str, group: int | None, modules: list[nn.Module]) -> Layout:
    if kind == "fp8":
        return Fp8(group, group, "weight_scale_inv") if group else Fp8(None, 1, "weight_scale")
    if any(map(is_transposed_linear, modules)):
        return Gptq(group)
    # compressed-tensors has no short last group. Smaller groups can hold the same values.
    depths = (weight.shape[-1] for module in modules for weight in weights_of(module).values())
    return PackQuantized(group and math.gcd(group, *depths))


@torch.no_grad()
def round_module(module: Any, kind: str, group: int | None, layout: Layout) -> None:
    def rounded(weight: Tensor) -> Matrix:
        columns = group or weight.shape[1]
        return to_int4(weight, columns) if kind == "int4" else to_fp8(weight, group or 1, columns)

    done = {}
    for name, weight in weights_of(module).items():
        parts = 2 if name == "gate_up_proj" and module.is_concatenated else 1
        holder = done[name] = QuantizedWeight()
        holder.reset(weight.shape, weight.dtype)
        matrices = weight if name else [weight]
        holder.store([rounded(part) for part in matrix.chunk(parts)] for matrix in matrices)
    for name, holder in convert(module).items():  # last, so that a failure loses no weight
        for key in *done[name]._buffers, "group", "group_rows", "parts":
            setattr(holder, key, getattr(done[name], key))
        holder.layout = layout
