"""Stands in for Transformers' loop of greedy and sampled decoding.

The model's own forward takes the prompt, and any later step that aicf's cannot stand in for.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers.generation import GenerateDecoderOnlyOutput

from aicf.torch._generate import rotary
from aicf.torch._generate.cache import Store
from aicf.torch._generate.graphs import lane_on
from aicf.torch._generate.output import Output
from aicf.torch._generate.request import Request
from aicf.torch._generate.step import Layers
from aicf.torch._generate.steps import Refused, Steps
from aicf.torch._generate.structure.inputs import plain_steps


@dataclass
class Loop:
    model: Any
    layers: Layers
    weight_bytes: int
    request: Request
    prompt: Tensor
    processors: Any
    config: Any
    streamer: Any
    inputs: dict[str, Any]  # of the model, beside the tokens
    reason: str = ""  # why the model's own forward took a step
    refusal: str = ""  # why aicf could not launch one

    def run(self) -> Any:
        config, streamer = self.config, self.streamer
        keeps_logits = config.return_dict_in_generate and (
            config.output_logits or config.output_scores
        )
        with lane_on(self.prompt.device) as lane:
            output = Output(self.request, lane, streamer, keeps_logits)
            try:
                self.decode(output)
            finally:
                output.discard()
        sequences = self.sequences(output)
        for limit in self.request.limits:  # which warns of more positions than the model has
            limit(sequences[:, :-1], None)
        if streamer is not None:
            streamer.end()
        if not config.return_dict_in_generate:
            return sequences
        logits = tuple(output.logits) if config.output_logits else None
        scores = output.logits  # in their place, since both may be too large to hold
        for i in range(len(scores)) if config.output_scores else ():
            scores[i] = self.processors(sequences[:, : self.prompt.shape[1] + i], scores[i])
        return GenerateDecoderOnlyOutput(
            sequences=sequences,
            scores=tuple(scores) if config.output_scores else None,
            logits=logits,
            past_key_values=self.inputs["past_key_values"],
        )

    def sequences(self, output: Output) -> Any:
        if not output.tokens:
            return self.prompt
        return torch.cat([self.prompt, torch.tensor(output.tokens, device=self.prompt.device).T], 1)

    def decode(self, output: Output) -> None:
        model, cached = self.model, self.inputs["attention_mask"].shape[1]
        sequences, result = self.prompt, model._prefill(self.prompt, self.config, self.inputs)
        while True:
            before, cache = output.count, result.past_key_values
            self.inputs["past_key_values"] = cache
            token = self.choose(result.logits[:, -1], sequences, output)
            del result
            is_last = output.count == self.request.most
            reason = "" if is_last else self.go_on(token, output, cache, cached)
            output.receive(0)
            if output.is_done:
                return
            self.reason = self.reason or reason
            self.inputs = model._update_model_kwargs_for_generation(
                {}, self.inputs, num_new_tokens=output.count - before
            )
            sequences = self.sequences(output)
            inputs = model.prepare_inputs_for_generation(
                sequences, next_sequence_length=1, **self.inputs
            )
            result = model(**inputs, return_dict=True)

    def choose(self, logits: Tensor, sequences: Tensor, output: Output) -> Tensor:
        scores = self.processors(sequences, logits.to(torch.float32, copy=True))
        if self.request.samples:
            token = torch.multinomial(scores.softmax(-1), 1).squeeze(1)
        else:
            token = scores.argmax(-1)
        if any(output.finished):
            token.masked_fill_(
                token.new_tensor(output.finished, dtype=torch.bool), self.request.pad
            )
        output.push(token, logits)
        return token

    def go_on(self, token: Tensor, output: Output, cache: Any, cached: int) -> str:
        """By aicf's steps, as far as they compute what the model's would. Says why no further."""
        reason, steps = self.steady_steps(output.count, cache, cached)
        if self.refusal or steps <= 0:
            return self.refusal or reason
        count = int(min(self.request.most, output.count + steps))
        store = Store(cache.layers[: len(self.layers.decoder.attentions)], self.weight_bytes)
        is_passed = getattr(cache, "_is_user_defined", False)

        def give_back() -> None:
            store.give_back(cached + max(len(output.tokens) - 1, 0))

        output.before_streaming = give_back if is_passed else None  # which may look at the cache
        try:
            try:
                Steps(self.layers, output, self.prompt, token).run(store, cached, count)
            except Refused as error:
                warnings.warn(f"PyTorch stands in for aicf's decode step: {error}", stacklevel=2)
                reason = self.refusal = str(error).partition("\n")[0]
            output.receive(0)
        finally:
            output.before_streaming = None
            give_back()
        if output.is_done and (is_passed or self.config.return_dict_in_generate):
            store.drop_room()
        return reason

    def steady_steps(self, count: int, cache: Any, cached: int) -> tuple[str, float]:
        """What first changes after `count` new tokens, and in how many steps."""
        length, position = cached + count - 1, max(self.request.positions) + count - 1
        if cache.get_seq_length() != length:
            return "its cache and its mask differ in length", 0
        limits = [plain_steps(self.model, self.inputs, self.prompt.shape[1] + count, length)]
        for own in {each.rotary for each in self.layers.decoder.attentions if each.rotary}:
            until = rotary.steady_until(self.layers.parts[own.module], own.arguments, position)
            limits.append(("its rotary frequencies change", until - position - 1))
        return min(limits, key=lambda limit: limit[1])
