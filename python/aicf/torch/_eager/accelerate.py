"""Moves a model's modules onto aicf, and back."""

import collections
import inspect
import itertools
from types import FunctionType
from typing import Any

from torch import nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.utils import parametrize

from aicf.torch._eager.attention.routes import Attention, is_called_elsewhere, routes_of
from aicf.torch._eager.capture import PLAIN
from aicf.torch._eager.experts import Experts
from aicf.torch._eager.guards import Obstacle
from aicf.torch._eager.layers import (
    Chain,
    Helper,
    Host,
    Layer,
    in_turn,
    is_sequential,
    leading_projections,
)
from aicf.torch._eager.programs import Program
from aicf.torch._eager.reports import Report
from aicf.torch._eager.subclass import STATE, attach, detach, kept_forwards, original_of
from aicf.torch._eager.survey import dtype_of, rotations_of, survey, survey_forward
from aicf.torch._experts.modules import is_experts
from aicf.torch._fusion.terms import FLOATS
from aicf.torch._generate.entry import Generation, can_generate
from aicf.torch._quantized.layers import QuantizedExperts, QuantizedWeight

COPYING = ("__reduce__", "__reduce_ex__", "__copy__", "__deepcopy__")


def accelerate(model: nn.Module) -> Report:
    """Moves a model's linear layers, experts, norms, activations, rotations and attention to aicf.

    The model is changed in place, but for its parameters and `state_dict`, and computes the same up
    to rounding. Each call checks what it assumes. Where aicf cannot stand in or is no faster, the
    model's code runs.
    """
    modules = modules_of(model)
    for module in modules.values():
        detach(module, keeps_class=True)  # which may have been patched
    report, planner, fusions = Report(), Planner(), {}
    for name, module in modules.items():
        if isinstance(module, QuantizedWeight | QuantizedExperts):
            report.left[name] = "it is quantised, and so runs on aicf already"
        elif not module._modules or parametrize.is_parametrized(module) or is_experts(module):
            is_replaced, text = planner.replace(module)
            (report.replaced if is_replaced else report.left)[name] = text
        elif own := [key for key, _ in module.named_parameters(recurse=False)]:
            report.left[name] = f"it uses {', '.join(own)} itself"
    for name, module in reversed(modules.items()):  # what a parent can fuse depends on its children
        is_whole = isinstance(module, QuantizedExperts) or is_experts(module)
        if module._modules and not is_whole and not obstacle(module):
            fusions[name] = planner.fuse(module)
    for name, module in modules.items():
        if reason := attention_left(module):
            report.left[name] = reason
    report.fused.update((name, fusions[name]) for name in modules if fusions.get(name))
    for name, module in modules.items():
        if can_generate(module):
            report.generate[name] = obstacle(module) or planner.generate(module)
    return report


def restore(model: nn.Module) -> None:
    """Undoes `accelerate`, for a whole model or a part of one."""
    for module in modules_of(model).values():
        detach(module)


def modules_of(model: nn.Module) -> dict[str, nn.Module]:
    if not isinstance(model, nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    return dict(model.named_modules())


def obstacle(module: nn.Module) -> str:
    """Why the module's class must stay, if it must."""
    cls = original_of(type(module))
    if "forward" in vars(module) and not kept_forwards(module):
        return "its forward was replaced"
    if isinstance(module, LazyModuleMixin):
        return "its parameters are not made yet"
    if parametrize.is_parametrized(module):
        return "it is parametrized"
    if not isinstance(type(module).forward, FunctionType):
        return "its forward is no Python function"
    if any(getattr(cls, f, None) is not getattr(nn.Module, f, None) for f in COPYING):
        return "its class copies itself in its own way"
    hooked = [base for base in cls.__mro__[:-1] if "__init_subclass__" in vars(base)]
    if can_generate(module):  # Transformers' base class only notes the class of its configuration
        hooked = [base for base in hooked if base.__module__ != "transformers.modeling_utils"]
    if hooked:
        return "its class acts on being subclassed"
    return ""


def attention_left(module: Any) -> str:
    """Why aicf will not see the module's attention, if it has any."""
    cls = original_of(type(module))
    if not isinstance(cls.forward, FunctionType):
        return ""
    if not routes_of(inspect.unwrap(cls.forward)):
        return "it calls attention outside its forward" if is_called_elsewhere(cls) else ""
    if not routes_of(cls.forward):
        return "its attention lies within a decorator"
    kind = getattr(getattr(module, "config", None), "_attn_implementation", None)
    is_other = isinstance(kind, str) and ("flash" in kind or "flex" in kind)
    return obstacle(module) or (f"its attention is {kind}" if is_other else "")


class Planner:
    """Gives modules their layers. Those of one class share a subclass and their programs."""

    def __init__(self) -> None:
        self.subclasses: dict[type, type] = {}
        self.programs: dict[object, list[Program]] = collections.defaultdict(list)
        self.rotations: dict[int, bool] = {}

    def replace(self, module: Any) -> tuple[bool, str]:
        """Whether aicf stands in for a module without children, and by which op or why not."""
        kind = type(module).__name__
        if reason := obstacle(module):
            return False, reason
        for parameter in module.parameters():
            if type(parameter) not in PLAIN:
                return False, f"its parameters are {type(parameter).__name__}"
            if parameter.dtype not in FLOATS:
                return False, f"its parameters are {parameter.dtype}"
        if kind == "NonDynamicallyQuantizableLinear":
            return False, "MultiheadAttention reads its weight and never calls it"
        if is_experts(module):
            attach(module, Experts(), self.subclasses)
            return True, "experts"
        found = survey_forward(module, type(module).forward)
        if not found.fusions and (helpers := self.attention(type(module).forward)):
            attach(module, Host(type(module).forward, helpers, forks=False), self.subclasses)
            return True, "attention"
        if not found.fusions:
            is_telling = isinstance(found.stop, Obstacle)
            return False, str(found.stop) if is_telling else f"aicf has no op for {kind}"
        attach(module, Layer(self.programs[type(module)]), self.subclasses)
        return True, " + ".join(found.ops())

    def fuse(self, module: Any) -> list[str]:
        """Gives a parent the layer that fuses what it calls, and says what that is."""
        function = type(module).forward
        layer: Layer | Chain | Host
        if is_sequential(function):
            layer, fusions = self.chain(module)
        elif (found := survey_forward(module, function)).fusions:
            layer, fusions = Layer(self.programs[type(module)]), found.across(module._modules)
        else:
            names = {id(child): name for name, child in module._modules.items()}
            forked = [names.get(id(x.value), "") for x, _ in leading_projections(found.capture)]
            rotations = rotations_of(function, self.rotations)
            helpers = self.attention(function)
            fusions = (
                [" + ".join(forked)] * bool(forked) + rotations + ["attention"] * bool(helpers)
            )
            helpers |= {name: Layer(self.programs[function, name]) for name in rotations}
            layer = Host(function, helpers, forks=bool(forked))
        if fusions:
            attach(module, layer, self.subclasses)
        return fusions

    def generate(self, model: nn.Module) -> str:
        """Gives a language model the fast loop, and says why it would not take that now."""
        generation = Generation(vars(model).get(STATE))
        attach(model, generation, self.subclasses)
        return generation.survey(model)

    def attention(self, function: FunctionType) -> dict[str, Helper]:
        """For each global by which the function finds attention."""
        routes = routes_of(function)
        helper = Attention(frozenset().union(*routes), self.programs[function, Attention])
        return {route[0]: helper for route in routes}

    def chain(self, module: Any) -> tuple[Chain, list[str]]:
        pairs, fusions = {}, []
        for place, ((one, first), (two, second)) in enumerate(
            itertools.pairwise(module._modules.items())
        ):
            if first is None or STATE not in vars(first) or place - 1 in pairs:
                continue
            if survey(in_turn, (first, second), 1, dtype_of(first)).across(
                {one: first, two: second}
            ):
                pairs[place] = Layer(self.programs[type(first), type(second)])
                fusions.append(f"{one} + {two}")
        return Chain(pairs), fusions
