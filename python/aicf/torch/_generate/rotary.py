"""The tables of a rotary embedding, which the model's own module computes for many steps."""

import functools
import math
from collections.abc import Sequence
from types import CodeType, FunctionType
from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_rope_utils import dynamic_rope_update

from aicf.torch._eager.bytecode import instructions_of

UPDATES = dynamic_rope_update(lambda: None).__code__
WITHOUT_GRADIENTS = torch.no_grad()(lambda: None).__code__
# Code that uses only these and the module's numbers has no effect, and no reduction by which one
# position could depend on another.
WORDS = {
    *("torch", "getattr", "isinstance", "str", "maybe_autocast", "autocast"),
    *("shape", "device", "dtype", "type", "to", "float", "float32"),
    *("expand", "transpose", "cat", "cos", "sin"),
}


def unwrapped(forward: Any) -> tuple[Any, bool]:
    """Also says whether its frequencies are updated around it."""
    is_updated = False
    while getattr(forward, "__code__", None) in (UPDATES, WITHOUT_GRADIENTS):
        forward, is_updated = forward.__wrapped__, is_updated or forward.__code__ is UPDATES
    return forward, is_updated


@functools.lru_cache(maxsize=256)
def attributes_in(code: CodeType) -> frozenset[str] | None:
    """Those that are not in WORDS, if it computes cosines and sines, and stores nothing."""
    steps = instructions_of(code)
    stores = (x for x in steps if "STORE" in x.opname and "STORE_FAST" not in x.opname)
    outside = {x.argval for x in steps if x.opname == "LOAD_GLOBAL"} - WORDS
    if not {"cos", "sin"} <= set(code.co_names) or code.co_freevars or outside or any(stores):
        return None
    return frozenset(code.co_names) - WORDS


def is_rotary(module: nn.Module, forward: Any) -> bool:
    function = unwrapped(forward)[0]
    names = attributes_in(function.__code__) if type(function) is FunctionType else None
    return names is not None and all(
        isinstance(getattr(module, name, None), Tensor | float | int) for name in names
    )


def settings_of(module: nn.Module) -> tuple[Any, ...]:
    """All that the tables' form depends on."""
    shapes = [x.shape for x in (*module._buffers.values(), *module._parameters.values())]
    return unwrapped(type(module).forward)[0].__code__, shapes


def tables(module: Any, arguments: Sequence[str], dtype: Any, positions: range) -> list[Tensor]:
    """The cosines and sines, as a step with one sequence at each position would get them."""
    device = next(module.buffers()).device
    rows = torch.arange(positions.start, positions.stop, device=device)[:, None]
    x = torch.empty(0, dtype=dtype, device=device)
    return [t[:, 0] for t in unwrapped(type(module).forward)[0](module, x, rows, *arguments)]


def steady_until(module: Any, arguments: Sequence[str], position: int) -> float:
    """The first position whose frequencies differ from those that this one has just been given."""
    if not unwrapped(type(module).forward)[1]:
        return math.inf
    kind = module.rope_type[arguments[0]] if arguments else module.rope_type
    if "dynamic" in kind:
        own = f"{arguments[0]}_max_seq_len_cached" if arguments else ""
        return float(getattr(module, own, module.max_seq_len_cached))
    if kind != "longrope":
        return math.inf
    settings = module.config.rope_parameters
    switch = (settings[arguments[0]] if arguments else settings)["original_max_position_embeddings"]
    return float(switch) if position < switch else math.inf
