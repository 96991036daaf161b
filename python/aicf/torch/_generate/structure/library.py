"""The parts of PyTorch and Transformers whose effect on a decode step is known without following.

Each is recognised by where its code was written, so a patch in its place is followed like the
model's own code. These add the following ops to those of `rows.py`:

    tables(0 or 1)          the cosines or sines of the step's positions
    mask(window)            hides the padding, and what lies outside a window that is not 0
    cached(x, layer)        all the keys or values so far, of which x is the last
    attention(q, k, v, mask, scale, softcap)
    experts(x, indices, weights, module)
"""

import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch import nn
from transformers import masking_utils
from transformers.utils import generic

from aicf.torch._eager.attention import formula
from aicf.torch._eager.attention.routes import SDPA, is_table
from aicf.torch._eager.bytecode import instructions_of
from aicf.torch._eager.capture import Method, look_up
from aicf.torch._eager.guards import Guards, Held, Stop
from aicf.torch._eager.tensors import Tensor, plain
from aicf.torch._experts.modules import is_experts_forward
from aicf.torch._fusion.terms import Term
from aicf.torch._generate import rotary
from aicf.torch._generate.structure.following import Follower, Known, Record, name_of
from aicf.torch._generate.structure.rows import BATCH, NO_CALL, row_of, shape_of
from aicf.torch._generate.weights import experts_obstacle

CALLS = "torch.nn.modules.module"
RECORDING_HOOK = "transformers.utils.output_capturing.output_capturing_hook"  # idle unless asked
RETURNS_TUPLE = generic.can_return_tuple(lambda: None).__code__
MERGES_DEFAULTS = generic.merge_with_config_defaults(lambda: None).__code__


def is_hooked(module: nn.Module) -> bool:
    after = module._forward_hooks.values()
    return bool(module._forward_pre_hooks) or any(name_of(x) != RECORDING_HOOK for x in after)


def is_stock(function: Any) -> bool:
    return name_of(function).startswith(("transformers.", "torch."))


def place_of(cls: type) -> str:
    """With its package, where that may be the news: LoRA's layer is called Linear too."""
    package = cls.__module__.partition(".")[0]
    is_usual = package in ("torch", "transformers", "aicf", "__main__")
    return cls.__name__ if is_usual else f"{package}'s {cls.__name__}"


def given(name: str, dtype: Any, shape: Any = None) -> Tensor:
    return Tensor(Term(name, (), dtype, shape=shape), is_shared=True)


class StepFollower(Follower):
    def __init__(self, guards: Guards) -> None:
        super().__init__(guards)
        self.tokens = given("tokens", torch.int64, (BATCH, 1))
        self.positions = given("the positions", torch.int64)
        self.padding = given("the attention mask", torch.int64)
        self.cache = Record("the cache", {"update": Known(self.update)})
        self.updated: list[int] = []  # the cache's layers
        self.place = ""  # the class of the module that is being followed
        self.checked: set[FunctionType] = set()
        self.effects: dict[str, Callable[..., Any]] = {
            f"{CALLS}._wrapped_call_impl": self.call_module,
            "transformers.utils.output_capturing.wrapper": self.pass_on,
            "transformers.masking_utils.create_causal_mask": self.mask,
            "transformers.masking_utils.create_sliding_window_causal_mask": self.mask,
            "transformers.masking_utils.create_masks_for_generate": self.masks,
            "transformers.configuration_utils.get_text_config": self.text_config,
            "aicf.torch._quantized.layers.forward": self.quantized,
        }

    def find(self, value: Any, name: str) -> Any:
        if isinstance(value, Held) and is_table(value.value) and name == "get_interface":
            return Known(lambda kind, default: self.attention_of(value, kind, default))
        return super().find(value, name)

    def call(self, function: Any, inputs: Any, named: dict[str, Any]) -> Any:
        if type(function) is FunctionType:
            code = self.read(function, ".__code__")
            if code is RETURNS_TUPLE or code is MERGES_DEFAULTS:
                return self.pass_on(function, *inputs, **named)
            if effect := self.effects.get(name_of(function)):
                return effect(function, *inputs, **named)
        return super().call(function, inputs, named)

    def require_stock(self, function: Any) -> None:
        """With the functions that it calls through its globals."""
        if not is_stock(function):
            raise Stop(f"{getattr(function, '__name__', function)} stands in for Transformers' own")
        if function in self.checked or not name_of(function).startswith("transformers."):
            return
        self.checked.add(function)
        for step in instructions_of(self.read(function, ".__code__")):
            if step.opname == "LOAD_GLOBAL" and callable(function.__globals__.get(step.argval)):
                callee = self.global_of(function, step.argval)
                if isinstance(callee, FunctionType):
                    self.require_stock(callee)

    def call_module(self, _function: Any, module: Held, /, *inputs: Any, **named: Any) -> Any:
        guards, cls = self.guards, type(module.value)
        if guards.test(guards.calling(is_hooked, module.name)):
            raise Stop(f"its {cls.__name__} has a hook")
        if guards.test(f"{module.name}._compiled_call_impl"):
            raise Stop(f"its {cls.__name__} is compiled")
        if name_of(look_up(cls, "_call_impl")) != f"{CALLS}._call_impl":
            raise Stop(f"its {cls.__name__} is called in its own way")
        outer, self.place = self.place, place_of(cls)
        result = self.call_forward(module, inputs, named)
        self.place = outer
        return result

    def call_forward(self, module: Held, inputs: Any, named: dict[str, Any]) -> Any:
        forward = self.attribute(module, "forward")
        if isinstance(forward, Method) and is_experts_forward(forward.function):
            return self.experts(module, *inputs, **named)
        if isinstance(forward, Method) and rotary.is_rotary(module.value, forward.function):
            return self.tables(module, forward.function, *inputs, **named)
        if isinstance(forward, Method) and rotary.unwrapped(forward.function)[1]:
            raise Stop("its rotary tables are not just cosines and sines of the positions")
        return self.call(forward, inputs, named)

    def pass_on(self, wrapper: Any, model: Held, /, *inputs: Any, **named: Any) -> Any:
        """The decorators that fill in a forward's arguments, and record or repack its outputs."""
        config = self.attribute(model, "config")
        for name in "output_attentions", "output_hidden_states", "output_router_logits":
            if named.get(name) or self.call(getattr, (config, name, False), {}):
                raise Stop(f"{name} is set")
        if not named.pop("return_dict", self.attribute(config, "return_dict")):
            raise Stop("its outputs are tuples")
        if not self.call(getattr, (config, "is_causal", True), {}):
            raise Stop("it is not causal")
        return self.call(self.read(wrapper, ".__wrapped__"), (model, *inputs), named)

    def text_config(self, _function: Any, config: Held) -> Any:
        return self.load(f"{config.name}.get_text_config()")

    def masks(self, function: FunctionType, /, **named: Any) -> Any:
        """One for each of the types of layer that a configuration lists."""
        config = named["config"] = self.text_config(None, named["config"])
        makers = self.global_of(function, "LAYER_PATTERN_TO_MASK_FUNCTION_MAPPING")
        kinds = dict.fromkeys(self.attribute(config, "layer_types"))
        return {kind: self.call(self.operate("[]", makers, kind), (), named) for kind in kinds}

    def mask(self, function: FunctionType, /, *inputs: Any, **named: Any) -> Tensor:
        self.require_stock(function)
        given = inspect.signature(function).bind(*inputs, **named).arguments
        overlays = "or_mask_function", "and_mask_function", "block_sequence_ids", "layer_idx"
        is_plain = (
            given["attention_mask"] is self.padding and given["past_key_values"] is self.cache
        )
        config = given["config"]
        is_causal = self.call(getattr, (config, "is_causal", True), {})
        if not (is_plain and is_causal) or any(given.get(name) is not None for name in overlays):
            raise Stop("its mask is more than causal")
        kind = self.attribute(config, "_attn_implementation")
        if kind not in ("sdpa", "eager"):
            raise Stop(f"its attention is {kind}")
        self.require_stock(self.read(masking_utils, f".ALL_MASK_ATTENTION_FUNCTIONS[{kind!r}]"))
        is_sliding = "sliding" in function.__code__.co_name
        window = self.attribute(config, "sliding_window") if is_sliding else 0
        return Tensor(Term("mask", (window,), self.tensors.dtype), is_shared=True)

    def tables(self, module: Held, forward: Any, /, *inputs: Any, **named: Any) -> Any:
        arguments = inspect.signature(forward).bind(module, *inputs, **named).args
        _, x, positions, *others = arguments
        if positions is not self.positions or not all(type(each) is str for each in others):
            raise Stop("its rotary embedding is not that of the positions")
        self.guards.equal(self.guards.calling(rotary.settings_of, module.name))
        width = rotary.tables(module.value, others, x.term.dtype, range(1))[0].shape[-1]
        origin, shape = (module.name, tuple(others)), (BATCH, 1, width)
        terms = (Term("tables", (i,), x.term.dtype, shape=shape, origin=origin) for i in (0, 1))
        return tuple(Tensor(term, is_shared=True) for term in terms)

    def update(self, key_states: Tensor, value_states: Tensor, layer_idx: int, *_: Any) -> Any:
        self.updated.append(layer_idx)
        terms = plain((key_states, value_states))
        return tuple(Tensor(Term("cached", (x, layer_idx), x.dtype), is_shared=True) for x in terms)

    def attention_of(self, table: Held, kind: Any, default: Any) -> Known:
        function = self.load(f"{table.name}.get({kind!r})")
        if function is None and kind == "eager":
            return Known(functools.partial(self.spelt_out, default))
        if name_of(function) != "transformers.integrations.sdpa_attention.sdpa_attention_forward":
            raise Stop(f"its attention is {kind}, and not Transformers' sdpa or eager")
        self.require_stock(function)
        if self.read(torch, ".nn.functional.scaled_dot_product_attention") is not SDPA:
            raise Stop("scaled_dot_product_attention has been replaced")
        return Known(functools.partial(self.sdpa, function))

    def sdpa(self, function: Any, /, *inputs: Any, **named: Any) -> Any:
        given = inspect.signature(function).bind(*inputs, **named).arguments
        if given.get("dropout"):
            raise Stop("its dropout is at work")
        if given.get("position_bias") is not None:
            raise Stop("its attention has a bias")
        q, k, v, mask = plain([given[x] for x in ("query", "key", "value", "attention_mask")])
        return self.attended(q, k, v, mask, given.get("scaling"), 0.0), None

    def spelt_out(self, function: Any, module: Held, /, *tensors: Tensor, **named: Any) -> Any:
        if "attention_mask" in named:
            tensors = (*tensors, named.pop("attention_mask"))
        follower = formula.Follower(self.guards)
        follower.device = "cpu"  # which only decides whose autocast is read, and both are off
        inputs = [given("input", x.term.dtype) for x in tensors]
        result = plain(follower.run(function, (module, *inputs), named))
        found, operands = formula.recognised(result)
        if operands != [*plain(inputs), None]:
            raise Stop("its attention has a bias or sinks")
        return self.attended(*plain(tensors), found.scale, found.softcap), given("weights", None)

    def attended(self, q: Term, k: Term, v: Term, mask: Any, *settings: Any) -> Tensor:
        heads, _, size = row_of(q)
        return Tensor(
            self.tensors.shaped("attention", (q, k, v, mask, *settings), (1, heads, size))
        )

    def quantized(self, function: Any, module: Held, *inputs: Any, **named: Any) -> Any:
        if "apply_gate" in vars(module.value):
            return self.experts(module, *inputs, **named)
        (x,), shape = plain((*inputs, *named.values())), self.attribute(module, "shape")
        bias = self.attribute(module, "bias")
        weight = Term("input", (), x.dtype, 2, shape, module.name)
        return Tensor(self.tensors.product("linear", NO_CALL, x, weight, plain(bias)))

    def experts(
        self, module: Held, hidden_states: Any, top_k_index: Any, top_k_weights: Any
    ) -> Any:
        if reason := self.guards.equal(self.guards.calling(experts_obstacle, module.name)):
            raise Stop(reason)
        x, indices, weights = plain((hidden_states, top_k_index, top_k_weights))
        holder = Term("input", origin=module.name)
        return Tensor(
            self.tensors.shaped("experts", (x, indices, weights, holder), shape_of(x)[1:])
        )
