"""Decides at each call of `generate()` whether the fast loop serves it."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from aicf.torch._eager.attention.serving import is_chosen, is_observed
from aicf.torch._eager.guards import Stop
from aicf.torch._eager.programs import IS_SLOWER
from aicf.torch._fusion.policy import offer
from aicf.torch._generate.graphs import has_pools
from aicf.torch._generate.loop import Loop
from aicf.torch._generate.request import check_cache, request_of
from aicf.torch._generate.step import Layers
from aicf.torch._generate.structure.decoder import Decoder
from aicf.torch._generate.structure.following import name_of
from aicf.torch._generate.structure.inputs import plain_steps
from aicf.torch._generate.structure.reading import Parts, Reading

SAMPLE = "transformers.generation.utils._sample"


def current(reading: Reading | None, model: nn.Module) -> tuple[Reading, Parts]:
    """The reading, or a new one if the model has changed."""
    if reading is None or (parts := reading.parts_of(model)) is None:
        reading = Reading(model)
        parts = reading.parts_of(model)
    if parts is None:
        raise Stop("what it depends on keeps changing")
    return reading, parts


def check_surroundings() -> None:
    hooks = nn.modules.module
    for is_so, reason in (
        (is_observed(), "a mode, a tracer or a transform has to see its steps"),
        (torch._C._is_any_autocast_enabled() or torch.is_autocast_enabled("cpu"), "autocast is on"),
        (hooks._global_forward_hooks or hooks._global_forward_pre_hooks, "there is a global hook"),
        (torch.is_grad_enabled(), "gradients are recorded"),
        (is_chosen(), "one of PyTorch's attention kernels has been chosen"),
    ):
        if is_so:
            raise Stop(reason)


def tensors_in(parts: Iterable[Any]) -> list[Tensor]:
    """Several times as fast as the modules' `parameters()` and `buffers()`."""
    found, pending = [], list(parts)
    for part in pending:
        if isinstance(part, nn.Module):
            pending += (
                *part._parameters.values(),
                *part._buffers.values(),
                *part._modules.values(),
            )
        elif part is not None:
            found.append(part)
    return found


def checked_bytes(decoder: Decoder, parts: Parts, prompt: Tensor) -> int:
    """The size of the weights, if aicf runs their steps where the prompt is."""
    tensors = {id(x): x for x in tensors_in(parts.values())}.values()
    if {x.device for x in tensors} != {prompt.device} or not (prompt.is_cuda or prompt.is_cpu):
        raise Stop("its weights and its prompt are not all on one GPU or the CPU")
    if prompt.is_cuda and not has_pools():
        raise Stop("PyTorch's caching allocator is not in use")
    heads, size = {each.size for each in decoder.attentions}, sum(x.nbytes for x in tensors)
    if not offer().takes_decoding(prompt.get_device(), decoder.dtype, heads, size):
        raise Stop(IS_SLOWER if prompt.is_cpu else "aicf has no fast kernels for its step here")
    return size


def loop_for(holder: Any, function: Any, inputs: Any, named: Mapping[str, Any]) -> Loop:
    """Raises Stop with the reason if there is none. `holder` keeps the model's `reading`."""
    if name_of(function) != SAMPLE:
        raise Stop("its decoding loop is not Transformers' own")
    call = inspect.signature(function).bind(*inputs, **named)
    call.apply_defaults()
    model, prompt, processors, criteria, config, is_synced, streamer, others = (
        call.arguments.values()
    )
    if is_synced:
        raise Stop("synced_gpus is set")
    check_surroundings()
    holder.reading, parts = current(holder.reading, model)
    if (decoder := holder.reading.decoder) is None:
        raise Stop(holder.reading.reason)
    size = checked_bytes(decoder, parts, prompt)
    request = request_of(model, prompt, processors, criteria, config, others)
    check_cache(others["past_key_values"], decoder)
    reason, steps = plain_steps(
        model, others, prompt.shape[1] + 1, others["attention_mask"].shape[1]
    )
    if not steps:
        raise Stop(reason)
    words = len(parts[decoder.embedding])
    if len(decoder.head.rows) > words or (len(prompt) > 1 and not 0 <= request.pad < words):
        raise Stop("it may choose a token that has no embedding")
    layers = Layers(decoder, parts)
    return Loop(model, layers, size, request, prompt, processors, config, streamer, others)
