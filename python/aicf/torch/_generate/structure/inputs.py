"""Up to which length a model's own `prepare_inputs_for_generation` just passes its inputs on."""

import math
import operator
from dataclasses import dataclass
from typing import Any

import torch

from aicf.torch._eager.capture import OPERATORS
from aicf.torch._eager.guards import Guards, Stop
from aicf.torch._generate.structure.following import Follower, Known, Record, name_of
from aicf.torch._generate.structure.library import given
from aicf.torch._generate.structure.rows import BATCH

STOCK = "transformers.generation.utils.prepare_inputs_for_generation"
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


@dataclass(frozen=True)
class Growing:
    """A length that grows by one with each step."""

    now: int


class InputsFollower(Follower):
    def __init__(self, guards: Guards) -> None:
        super().__init__(guards)
        self.steps = math.inf  # for which each comparison so far has the same outcome
        self.passed: dict[str, Any] = {}
        self.result = Record("the prepared inputs", {})

    def call(self, function: Any, inputs: Any, named: dict[str, Any]) -> Any:
        if name_of(function) != STOCK:
            return super().call(function, inputs, named)
        self.passed = dict(zip(function.__code__.co_varnames[1:], inputs[1:], strict=False)) | named
        return self.result

    def operate(self, symbol: str, *operands: Any) -> Any:
        match operands:
            case Growing(now), int(bound) if symbol in COMPARISONS:
                compare = getattr(operator, OPERATORS[symbol])
                for length in bound, bound + 1:
                    if length > now and compare(length, bound) != compare(now, bound):
                        self.steps = min(self.steps, length - now)
                return compare(now, bound)
        return super().operate(symbol, *operands)


def plain_steps(model: Any, tokens: int, cached: int) -> float:
    """For how many steps it does, from one with so many tokens, and so many keys in the cache."""
    if name_of(getattr(model.prepare_inputs_for_generation, "__func__", None)) == STOCK:
        return math.inf
    follower = InputsFollower(Guards(model=model))
    named = {
        "input_ids": given("tokens", torch.int64, (BATCH, Growing(tokens))),
        "attention_mask": given("the attention mask", torch.int64),
        "position_ids": given("the positions", torch.int64),
        "past_key_values": Record("the cache", {"get_seq_length": Known(lambda: Growing(cached))}),
        **{"use_cache": True, "logits_to_keep": 1, "next_sequence_length": 1},
    }
    try:
        method = follower.attribute(follower.load("model"), "prepare_inputs_for_generation")
        result = follower.run(method, (), named)
    except Stop:
        return 0
    passed = {name: value for name, value in follower.passed.items() if value is not None}
    return follower.steps if result is follower.result and passed == named else 0
