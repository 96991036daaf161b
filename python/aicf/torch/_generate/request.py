"""What a call of `generate()` asks for, if the fast loop can honour it exactly."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers import cache_utils, generation

from aicf.torch._eager.guards import Stop
from aicf.torch._generate.structure.decoder import Decoder
from aicf.torch._generate.structure.following import name_of
from aicf.torch._generate.structure.library import is_stock

INPUTS = ("attention_mask", "position_ids", "past_key_values")
LOOP = (
    *("_prefill", "_update_model_kwargs_for_generation"),
    *("_has_unfinished_sequences", "_optimize_model_for_decode"),
)
LEAST_LENGTHS = (generation.MinLengthLogitsProcessor, generation.MinNewTokensLengthLogitsProcessor)
# In the order in which aicf.next_token applies them, with the attribute that it shares with each.
PROCESSORS = {
    generation.RepetitionPenaltyLogitsProcessor: "penalty",
    generation.TemperatureLogitsWarper: "temperature",
    generation.TopKLogitsWarper: "top_k",
    generation.TopPLogitsWarper: "top_p",
}
USUAL = {"prompt_ignore_length": None, "filter_value": -torch.inf, "min_tokens_to_keep": 1}


@dataclass
class Request:
    samples: bool
    choice: dict[str, Any] = field(default_factory=dict)  # the attributes of aicf.next_token
    bans: list[tuple[int, Tensor]] = field(default_factory=list)  # tokens, below a length
    ends: list[int] = field(default_factory=list)
    pad: int = 0
    limits: list[Any] = field(default_factory=list)  # the criteria of the length
    most: int = 0  # new tokens
    starts: list[int] = field(default_factory=list)  # each sequence's padding
    positions: list[int] = field(default_factory=list)  # of each prompt's last token


def request_of(
    model: Any,
    input_ids: Tensor,
    processors: Any,
    criteria: Any,
    config: Any,
    inputs: Mapping[str, Any],
) -> Request:
    """Raises Stop with the reason if it cannot."""
    for name in "output_attentions", "output_hidden_states", "prefill_chunk_size", "is_assistant":
        if getattr(config, name):
            raise Stop(f"{name} is set")
    if not inputs["use_cache"]:
        raise Stop("it has no cache")
    if isinstance(kept := inputs.get("logits_to_keep", 1), Tensor) or kept != 1:
        raise Stop("it keeps other logits than the last")
    if ("logits_to_keep" in inputs) != model._supports_logits_to_keep():
        raise Stop("it is given logits_to_keep, which its forward does not name")
    if missing := [name for name in INPUTS if inputs.get(name) is None]:
        raise Stop(f"it has no {min(missing)}")
    for owner in processors, criteria:
        require_stock(owner, ["__call__"])
    require_stock(model, LOOP)
    request = Request(config.do_sample)
    read_processors(request, processors)
    read_criteria(request, criteria, config, input_ids.shape[1])
    read_prompt(request, inputs["attention_mask"], inputs["position_ids"], len(input_ids))
    return request


def require_stock(owner: Any, methods: Sequence[str]) -> None:
    for name in methods:
        function = getattr(getattr(owner, name), "__func__", None)
        if name_of(function) == "contextlib.helper":
            function = getattr(function, "__wrapped__", None)
        if not is_stock(function):
            raise Stop(f"{type(owner).__name__}.{name} is not Transformers' own")


def title_of(callee: Any) -> str:
    return getattr(callee, "__name__", type(callee).__name__)


def read_processors(request: Request, processors: Sequence[Any]) -> None:
    later = list(PROCESSORS)
    for processor in processors:
        cls = type(processor)
        is_usual = all(getattr(processor, name, usual) == usual for name, usual in USUAL.items())
        if cls in LEAST_LENGTHS and not request.choice.keys() - {"penalty"}:
            length = getattr(processor, "min_length", None)
            if length is None:
                length = processor.prompt_length_to_skip + processor.min_new_tokens
            request.bans.append((length, processor.eos_token_id))
        elif cls in later and is_usual:
            later = later[later.index(cls) + 1 :]
            request.choice[PROCESSORS[cls]] = getattr(processor, PROCESSORS[cls])
        else:
            raise Stop(f"it has the logits processor {title_of(processor)}")
        require_stock(processor, ["__call__"])


def read_criteria(request: Request, criteria: Sequence[Any], config: Any, length: int) -> None:
    limits = request.limits
    for criterion in criteria:
        if type(criterion) is generation.MaxLengthCriteria:
            limits.append(criterion)
        elif type(criterion) is generation.EosTokenCriteria:
            request.ends += criterion.eos_token_id.flatten().tolist()
        else:
            raise Stop(f"it has the stopping criterion {title_of(criterion)}")
        require_stock(criterion, ["__call__"])
    if not limits or (request.ends and config._pad_token_tensor is None):
        raise Stop("it has no padding token" if limits else "it has no maximum length")
    longest = math.ceil(min(sys.maxsize, *(float(each.max_length) for each in limits)))
    request.most = max(longest - length, 1)
    request.pad = int(config._pad_token_tensor) if request.ends else 0


def read_prompt(request: Request, mask: Tensor, positions: Tensor, batch: int) -> None:
    if mask.ndim != 2 or positions.ndim != 2 or len(mask) != batch or not mask.numel():
        raise Stop("its mask or its positions have an unusual shape")
    is_seen = mask.cpu().bool()
    if (is_seen[:, :-1] > is_seen[:, 1:]).any():
        raise Stop("its padding is not all on the left")
    if positions.is_floating_point():
        raise Stop("its positions are no integers")
    request.starts = (mask.shape[1] - is_seen.sum(1)).tolist()
    request.positions = positions[:, -1].expand(batch).tolist()


def check_cache(cache: Any, decoder: Decoder) -> None:
    """Its layers may not have been made yet."""
    if type(cache) is not cache_utils.DynamicCache or cache.offloading:
        raise Stop(f"its cache is {'offloaded' if cache.offloading else type(cache).__name__}")
    require_stock(cache, ["update"])
    for layer, attention in zip(cache.layers, decoder.attentions, strict=False):
        if type(layer) not in (cache_utils.DynamicLayer, cache_utils.DynamicSlidingWindowLayer):
            raise Stop(f"its cache has a {type(layer).__name__}")
        require_stock(layer, ["update"])
        if layer.is_sliding and (
            layer.record_past or not 1 < layer.sliding_window == attention.window
        ):
            raise Stop("its cache and its mask keep different windows")
