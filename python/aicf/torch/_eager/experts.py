"""What an accelerated module of Transformers' experts does when it is called."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from aicf.torch._eager.layers import Counted
from aicf.torch._eager.programs import IS_SLOWER, NEEDS_GRAD
from aicf.torch._experts.computing import Projection
from aicf.torch._experts.modules import (
    bias_of,
    compute,
    is_experts_forward,
    matrices_of,
    projections_of,
)
from aicf.torch._fusion.policy import takes_grouped
from aicf.torch._quantized.ops import Weight, is_watched

# Transformers' own ways to compute the same. Any other was chosen on purpose.
IMPLEMENTATIONS = (None, "eager", "grouped_mm", "batched_mm")
PLAIN = (Tensor, nn.Parameter)


class Experts(Counted):
    def call(self, function: Any, inputs: tuple[Any, ...], named: dict[str, Any]) -> Any:
        result = attempt(function, inputs, named)
        if isinstance(result, str):
            self.declined[result] += 1
            return function(*inputs, **named)
        self.served += 1
        return result


def attempt(function: Any, inputs: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """The layer's output, or why the model's own code has to run."""
    if not is_experts_forward(function):
        return "its forward was replaced"
    if len(inputs) + len(named) != 4:
        return "its arguments are not the usual three"
    module, *routed = inputs
    routed += map(named.get, function.__wrapped__.__code__.co_varnames[len(inputs) : 4])
    up, down = (projection(module, name) for name in projections_of(module))
    if reason := reason_to_decline(module, [up.weight.data, down.weight.data, *routed]):
        return reason
    if not all(takes_grouped(each.weight.data) for each in (up, down)):
        return IS_SLOWER
    try:
        return compute(module, type(module)._apply_gate, up, down, *routed)
    except torch.OutOfMemoryError:
        raise
    except (ValueError, RuntimeError) as error:
        warnings.warn(f"PyTorch stands in for aicf: {error}", stacklevel=2)
        return "aicf refused the call"


def reason_to_decline(module: Any, tensors: list[Any]) -> str:
    """`tensors` are the two weights, which a parametrization may compute, and the inputs."""
    (_, down, x, *_), kind = tensors, module.config._experts_implementation
    if kind not in IMPLEMENTATIONS:
        return f"its experts are {kind}"
    if "_apply_gate" in vars(module):
        return "its gate was replaced"
    if any(type(t) not in PLAIN for t in tensors) or not (x.is_cuda or x.is_cpu):
        return "its tensors are not plain ones on the CPU or a GPU"
    if torch.is_grad_enabled() and any(t.requires_grad for t in (*tensors, *module.parameters())):
        return NEEDS_GRAD
    if is_watched() or nn.modules.module._global_forward_hooks:
        return "a mode or a global hook has to see its steps"
    is_cast = torch.is_autocast_enabled("cuda" if x.is_cuda else "cpu")
    return "its dtypes are mixed" if is_cast or x.dtype is not down.dtype else ""


def projection(module: Any, name: str) -> Projection:
    matrices = matrices_of(module, name)
    return Projection(Weight(matrices, None, None, matrices.shape), bias_of(module, name))
