"""A model's decoder, or why it has none, with the guards under which that stays true."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import torch

from aicf.torch._eager.guards import Guards, Stop
from aicf.torch._eager.programs import MISS, program_of, require_stock_kernels
from aicf.torch._generate.structure.decoder import Decoder, Key
from aicf.torch._generate.structure.following import Known
from aicf.torch._generate.structure.library import StepFollower
from aicf.torch._generate.structure.matching import decoder_of

Parts = dict[Key, Any]  # the model's tensors and modules


class Reading:
    def __init__(self, model: torch.nn.Module) -> None:
        guards = Guards(function=model)
        self.decoder: Decoder | None = None
        self.reason, keys = "", []
        try:
            self.decoder = follow(guards, model._supports_logits_to_keep())
            keys = [key for key in dict.fromkeys(texts_in(self.decoder)) if key in guards.scope]
        except Stop as stop:
            self.reason = str(stop)
        table = ", ".join(f"{key!r}: {key}" for key in keys)
        self.program = program_of(guards, [f"return {{{table}}}"])

    def parts_of(self, model: torch.nn.Module) -> Parts | None:
        """None if the model has changed in a way that matters."""
        parts = self.program(model, (), {})
        return None if parts is MISS else parts


def follow(guards: Guards, keeps_last: bool) -> Decoder:
    """`keeps_last` is whether Transformers passes `logits_to_keep` to this model."""
    follower = StepFollower(guards)
    named = {
        **{"input_ids": follower.tokens, "attention_mask": follower.padding},
        **{"position_ids": follower.positions, "past_key_values": follower.cache},
        **{"use_cache": True, "return_dict": True},
        **({"logits_to_keep": 1} if keeps_last else {}),
    }
    try:
        output = follower.run(follower.load("function"), (), named)
    except Stop as stop:
        raise Stop(f"in {follower.place}, {stop}" if follower.place else stop) from stop
    require_stock_kernels(follower)
    match = Known(
        lambda: decoder_of(follower.attribute(output, "logits").term, follower.tensors.made)
    )
    decoder: Decoder = follower.run(match, (), {})  # so that any surprise is a Stop too
    layers = [attention.layer for attention in decoder.attentions]
    if follower.updated != layers or layers != list(range(len(layers))) or not layers:
        raise Stop("its layers do not each have a layer of the cache")
    if follower.find(output, "past_key_values") is not follower.cache:
        raise Stop("it does not return its cache")
    return decoder


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, tuple) or dataclasses.is_dataclass(value):
        for item in value if isinstance(value, tuple) else vars(value).values():
            yield from texts_in(item)
