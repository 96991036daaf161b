"""The weights that spelt-out attention returns. aicf never forms them, and few callers look."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only


def are_asked_for(module: Any, named: dict[str, Any]) -> bool:
    if named.get("output_attentions"):
        return True
    return isinstance(module, nn.Module) and not all(map(is_idle, module._forward_hooks.values()))


def is_idle(hook: Any) -> bool:
    """Transformers' hooks for `output_attentions` stay, once any such output has been asked for."""
    collector = getattr(hook, "__globals__", {}).get("_active_collector")
    return collector is not None and not any("attentions" in key for key in collector.get() or ())


def versions_of(tensors: list[Tensor]) -> list[int]:
    return [x._version for x in tensors if not x.is_inference()]


class Deferred(Tensor):  # type: ignore[misc]
    """Has the model's own function compute them, if anything uses them after all."""

    compute: Callable[[], Tensor]

    @staticmethod
    def of(call: Any, read: list[Tensor], shape: tuple[int, ...], like: Tensor) -> "Deferred":
        function, inputs, named = call
        versions, device, dtype = versions_of(read), like.device, like.dtype
        is_narrowed = torch.is_autocast_enabled(device.type)
        autocast_dtype = torch.get_autocast_dtype(device.type) if is_narrowed else None
        known: list[Tensor] = []

        def compute() -> Tensor:
            if not known:
                if versions_of(read) != versions:
                    raise RuntimeError(
                        "aicf: these attention weights are computed at their first use, and their "
                        "inputs have changed since; pass output_attentions=True to get them at once"
                    )
                with torch.no_grad(), torch.autocast(device.type, autocast_dtype, is_narrowed):
                    known.append(function(*inputs, **named)[1])
            return known[0]

        weights: Deferred = Tensor._make_wrapper_subclass(
            Deferred, shape, dtype=dtype, device=device
        )
        weights.compute = compute
        return weights

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, inputs: Any = (), named: Any = None) -> Any:
        inputs, named = tree_map_only(Deferred, lambda x: x.compute(), (inputs, named or {}))
        return function(*inputs, **named)

    __torch_dispatch__ = __torch_function__
