"""The layers that aicf computes. Each takes a module and its input, and gives None to decline."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from aicf.torch._calls import call, call_keeping_layout, is_traced, suit

# A module's attributes, as they were when its formula was recognised.
Settings = tuple[tuple[str, object], ...]


def still_hold(settings: Settings, module: Any) -> bool:
    return all(getattr(module, name, None) == value for name, value in settings)


@dataclass(frozen=True)
class Linear:
    transposed: bool  # the weight is [out, in]

    def __str__(self) -> str:
        return "gemm"

    def __call__(
        self, module: Any, x: Tensor, activation: str = "none", addend: Tensor | None = None
    ) -> Tensor | None:
        weight, bias = module.weight, module.bias
        if not suit(x, weight, bias, addend) or weight.ndim != 2 or x.ndim == 0:
            return None
        b = weight.t() if self.transposed else weight
        (k, n), leading = b.shape, x.shape[:-1]
        if x.shape[-1] != k or k == 0 or n == 0:
            return None
        if addend is not None:
            if addend.shape != (*leading, n) or not addend.is_contiguous():
                return None
            addend = addend.view(-1, n)
        tf32 = x.dtype == torch.float32 and x.is_cuda and allows_tf32()
        a = x.reshape(-1, k)
        out = call("gemm", a, b, addend, bias, activation=activation, allow_tf32=tf32)
        if out is None:
            return None
        # A view made without grad could not be updated in place later, with it.
        return out.view(*leading, n) if is_traced(out) else out.resize_(*leading, n)


@torch.compiler.assume_constant_result  # torch.compile guards this setting itself
def allows_tf32() -> bool:
    return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")


@dataclass(frozen=True)
class Activation:
    name: str  # as gemm's `activation` has it
    settings: Settings = ()
    in_place: bool = False

    def __str__(self) -> str:
        return self.name

    def __call__(self, module: Any, x: Tensor) -> Tensor | None:
        if not suit(x) or not still_hold(self.settings, module):
            return None
        op, named = (
            ("gelu", {"approximate": "tanh"}) if self.name == "gelu_tanh" else (self.name, {})
        )
        if not self.in_place:
            return call_keeping_layout(op, x, **named)
        return None if is_traced(x) or not x.is_contiguous() else call(op, x, out=x, **named)


@dataclass(frozen=True)
class TorchNorm:
    """nn.LayerNorm or nn.RMSNorm."""

    op: str

    def __str__(self) -> str:
        return self.op

    def __call__(self, module: Any, x: Tensor) -> Tensor | None:
        parameters = (module.weight, module.bias) if self.op == "layer_norm" else (module.weight,)
        if (
            not suit(x, *parameters)
            or x.ndim == 0
            or x.shape[-1:] != tuple(module.normalized_shape)
        ):
            return None
        eps = module.eps
        if eps is None:
            eps = torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps
        return call(self.op, x, *parameters, eps=eps)


@dataclass(frozen=True)
class WrittenNorm:
    """A norm that a model spells out itself."""

    op: str
    parameters: tuple[str, ...]  # the names of the weight and the bias, as far as it has them
    eps: float
    adds_one: bool  # to the weight
    keeps_layout: (
        bool  # as elementwise steps do, where PyTorch's own norms give a contiguous result
    )
    settings: Settings

    def __str__(self) -> str:
        return self.op

    def __call__(self, module: Any, x: Tensor) -> Tensor | None:
        parameters = [getattr(module, name) for name in self.parameters]
        if not suit(x, *parameters) or not still_hold(self.settings, module) or x.ndim == 0:
            return None
        if any(parameter is None or parameter.shape != x.shape[-1:] for parameter in parameters):
            return None
        if self.adds_one:
            parameters[0] = parameters[0] + 1
        run = call_keeping_layout if self.keeps_layout else call
        return run(self.op, x, *parameters, eps=self.eps)


Layer = Linear | Activation | TorchNorm | WrittenNorm
