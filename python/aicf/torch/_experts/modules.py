"""Transformers' modules of experts, as its `use_experts_implementation` declares them."""

import functools
from typing import Any

from torch import Tensor, nn

from aicf.torch._experts.computing import Projection, in_steps, standard

MOE = "transformers.integrations.moe"
# By the module and name of the forward, which a patch or an override changes.
ACTIVATIONS = {
    "torch.nn.modules.activation SiLU.forward": "silu",
    "torch.nn.modules.activation ReLU.forward": "relu",
    "transformers.activations SiLUActivation.forward": "silu",
    "transformers.activations GELUActivation.forward": "gelu",
    "transformers.activations GELUTanh.forward": "gelu_tanh",
    "transformers.activations NewGELUActivation.forward": "gelu_tanh",
}


def is_experts_forward(function: Any) -> bool:
    """Whether it is the decorator's, which lets any implementation stand in."""
    return bool(getattr(function, "__globals__", {}).get("__name__") == MOE)


def is_experts(module: nn.Module) -> bool:
    return is_experts_forward(type(module).forward) and all(
        getattr(getattr(module, name, None), "ndim", 0) == 3 for name in projections_of(module)
    )


def projections_of(module: Any) -> tuple[str, str]:
    return "gate_up_proj" if module.has_gate else "up_proj", "down_proj"


def matrices_of(module: Any, name: str) -> Any:
    """[experts, n, k]."""
    weight = getattr(module, name)
    return weight.mT if module.is_transposed else weight


def bias_of(module: Any, name: str) -> Any:
    return getattr(module, name + "_bias") if module.has_bias else None


def name_of(function: Any) -> str:
    return f"{function.__module__} {function.__qualname__}"


# Dynamo misreads `__qualname__`. This is `assume_constant_result`, without the import of Dynamo.
vars(name_of)["_dynamo_marked_constant"] = True


def standard_activation(module: Any, apply_gate: Any) -> str | None:
    """Its name, if the gate is activation(first half) * second half."""
    if not module.has_gate or name_of(apply_gate) != f"{MOE} _default_apply_gate":
        return None
    act = module.act_fn
    if not isinstance(act, nn.Module) or act._forward_hooks or act._forward_pre_hooks:
        return None
    return None if "forward" in act.__dict__ else ACTIVATIONS.get(name_of(type(act).forward))


def compute(module: Any, apply_gate: Any, up: Projection, down: Projection, *routed: Tensor) -> Any:
    """`routed` are the tokens, their experts' indices, and those experts' weights."""
    x, indices, weights = routed
    if x.ndim != 2 or indices.ndim != 2 or indices.shape != weights.shape or len(indices) != len(x):
        raise ValueError(
            "experts take x [tokens, hidden] with indices and weights [tokens, top], not "
            f"{list(x.shape)}, {list(indices.shape)} and {list(weights.shape)}"
        )
    is_plain = not module.has_bias and up.order is None and down.order is None
    if is_plain and (activation := standard_activation(module, apply_gate)):
        return standard(x, indices, weights, activation, *up.weight, *down.weight)
    gate = functools.partial(apply_gate, module) if module.has_gate else module.act_fn
    return in_steps(x, indices, weights, up, gate, down)
