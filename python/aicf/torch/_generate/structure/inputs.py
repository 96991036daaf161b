"""For how long a model's `prepare_inputs_for_generation` passes on just the usual inputs."""

import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from transformers.generation import utils

from aicf.torch._eager.capture import OPERATORS
from aicf.torch._eager.guards import Guards, Stop
from aicf.torch._generate.structure.following import Follower, Known, Record, name_of
from aicf.torch._generate.structure.library import given
from aicf.torch._generate.structure.rows import BATCH

STOCK = "transformers.generation.utils.prepare_inputs_for_generation"
OWN_WAY = "it prepares its inputs in its own way"
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
LAST = {name: given(name, torch.int64, (BATCH, 1)) for name in ("input_ids", "position_ids")}


@dataclass(frozen=True)
class Growing:
    """A length that grows by one with each step."""

    now: int


class InputsFollower(Follower):
    def __init__(self, guards: Guards) -> None:
        super().__init__(guards)
        self.steps = math.inf  # for which each comparison so far has the same outcome
        self.whole: dict[str, Any] = {}  # the inputs that Transformers' own method has cut

    def call(self, function: Any, inputs: Any, named: dict[str, Any]) -> Any:
        if name_of(function) != STOCK:
            return super().call(function, inputs, named)
        passed = dict(zip(function.__code__.co_varnames[1:], inputs[1:], strict=False)) | named
        if passed.pop("next_sequence_length", None) != 1 or passed.pop("is_first_iteration", False):
            raise Stop("it prepares a prompt")
        self.whole = {name: passed.get(name) for name in LAST}
        return kept_of(passed) | LAST

    def operate(self, symbol: str, *operands: Any) -> Any:
        match operands:
            case Growing(now), int(bound) if symbol in COMPARISONS:
                compare = getattr(operator, OPERATORS[symbol])
                for length in bound, bound + 1:
                    if length > now and compare(length, bound) != compare(now, bound):
                        self.steps = min(self.steps, length - now)
                return compare(now, bound)
        return super().operate(symbol, *operands)


def kept_of(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Those that Transformers' own method passes on to a step."""
    dropped = (*utils.MULTIMODAL_INPUTS_TO_DROP_OUTSIDE_PREFILL, "inputs_embeds", "tokenizer")
    return {name: x for name, x in inputs.items() if x is not None and name not in dropped}


def plain_steps(
    model: Any, inputs: Mapping[str, Any], tokens: int, cached: int
) -> tuple[str, float]:
    """What would change, and after how many steps. The first has so many tokens and cached keys."""
    usual = {
        "input_ids": given("tokens", torch.int64, (BATCH, Growing(tokens))),
        "attention_mask": given("the attention mask", torch.int64),
        "position_ids": given("the positions", torch.int64),
        "past_key_values": Record("the cache", {"get_seq_length": Known(lambda: Growing(cached))}),
        **{"use_cache": True, "logits_to_keep": 1},
    }
    named = {name: object() for name, x in inputs.items() if x is not None} | usual
    follower, prepared = InputsFollower(Guards(model=model)), named | LAST
    if name_of(getattr(model.prepare_inputs_for_generation, "__func__", None)) != STOCK:
        try:
            method = follower.attribute(follower.load("model"), "prepare_inputs_for_generation")
            prepared = follower.entries(
                follower.run(method, (), named | {"next_sequence_length": 1})
            )
        except Stop:
            return OWN_WAY, 0
        if follower.whole != {name: usual[name] for name in LAST}:
            return OWN_WAY, 0
    if others := kept_of(prepared).keys() - usual.keys():
        return f"its steps are given {min(others)}", 0
    return OWN_WAY, follower.steps if kept_of(prepared) == usual | LAST else 0
