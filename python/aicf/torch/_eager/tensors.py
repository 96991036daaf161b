"""What PyTorch's built-in functions do to tensors that have no data.

Only a tensor's dtype is known, so one capture serves every shape. Lengths are terms too.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from aicf.torch._eager.guards import Obstacle, Stop
from aicf.torch._fusion.terms import FLOATS, Term, terms_in

UNARY = {"neg", "sqrt", "rsqrt", "reciprocal", "square", "exp", "tanh", "erf", "sigmoid"}
UNARY |= {"relu", "silu"}
BINARY = {"add": "add", "sub": "sub", "mul": "mul", "pow": "pow", "div": "div", "truediv": "div"}
CASTS = {"float": torch.float32, "double": torch.float64, "half": torch.float16}
CASTS |= {"bfloat16": torch.bfloat16}
VIEWS = {"view", "reshape", "transpose", "permute", "unflatten"}
# Autocast leaves the 16-bit inputs of the other ops as they are.
WIDENED_BY_AUTOCAST = {"pow", "square", "rsqrt", "reciprocal", "exp", "layer_norm", "rms_norm"}


class Call(NamedTuple):
    """How PyTorch computes a term."""

    function: Callable[..., Any]
    inputs: tuple[Any, ...]
    named: dict[str, Any] = {}


@dataclass(eq=False)
class Tensor:
    """A tensor object. Its term changes when it is updated in place."""

    term: Term
    cls: type = torch.Tensor
    is_shared: bool = False  # with the caller, or with a view


def plain(value: Any) -> Any:
    """With each tensor as the term that it is now."""
    if isinstance(value, Tensor):
        return value.term
    if isinstance(value, tuple | list):
        return tuple(map(plain, value))
    if isinstance(value, slice):
        return slice(*plain((value.start, value.stop, value.step)))
    if isinstance(value, Term | int | float | str | torch.dtype | None) or value is Ellipsis:
        return value
    raise Stop(f"it passes a {type(getattr(value, 'value', value)).__name__} to PyTorch")


def size(function: Callable[..., Any], *inputs: Any) -> Term:
    """A length or a shape. The last length of a tensor, and half of that, are known as such."""
    op, arguments = "size", plain(inputs)
    if any(term.dtype for term in terms_in(arguments)) and function is not torch._C.TensorBase.size:
        raise Stop("it mixes tensors and lengths")
    match function, arguments:
        case torch._C.TensorBase.size, (x,):
            op = "shape"
        case (torch._C.TensorBase.size, (x, -1)) | (operator.getitem, (Term("shape", (x,)), -1)):
            op, arguments = "length", (x,)
        case operator.floordiv, (Term("length", (x,)), int(2)):
            op, arguments = "half_length", (x,)
    return Term(op, arguments, origin=Call(function, plain(inputs)))


def exactly(sequence: Any, count: int) -> Any:
    if len(sequence) != count:
        raise ValueError(f"expected {count} values to unpack, not {len(sequence)}")
    return sequence


def autocast_copy(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Autocast keeps its copies of parameters, and hands one to any op that it narrows."""
    return (torch.einsum("...->...", x) if x.requires_grad and x.is_leaf else x).to(dtype)


class Tensors:
    """A method that is named after an op takes that op's arguments, with terms for tensors."""

    def __init__(self, autocast: Callable[[], Any], is_survey: bool) -> None:
        self.autocast = autocast  # gives its dtype, or None
        self.is_survey = is_survey
        self.made: list[Term] = []

    def call(self, function: Any, inputs: tuple[Any, ...], named: dict[str, Any]) -> Any:
        full_name = function.__name__
        name = full_name.strip("_")
        call = Call(function, plain(inputs), {key: plain(value) for key, value in named.items()})
        if name == "size" and not named:
            return size(function, *inputs)
        if name == "dropout":
            return self.dropout(*inputs, **named)
        if name[0] in "ir" and name[1:] in BINARY and full_name.endswith("__"):
            name = name[1:]
        if full_name in (f"{name}_", f"__i{name}__"):
            return self.update(name, inputs[0], call)

        term = self.compute(name, call)
        if isinstance(term, tuple):
            inputs[0].is_shared = True
            return tuple(Tensor(each, is_shared=True) for each in term)
        if inputs and isinstance(inputs[0], Tensor) and term is inputs[0].term:
            return inputs[0]
        is_view = name in (*VIEWS, "getitem", "unsqueeze", "contiguous")
        if is_view:
            inputs[0].is_shared = True
        return Tensor(term, is_shared=is_view)

    def update(self, name: str, target: Tensor, call: Call) -> Tensor:
        if target.is_shared:
            raise Obstacle("it changes its input in place")
        function = getattr(torch._C._nn if name == "silu" else torch._C.TensorBase, name)
        term = self.compute(name, call._replace(function=function))
        if term.dtype != target.term.dtype:
            raise Stop("it narrows a result in place")
        target.term = term
        return target

    def compute(self, name: str, call: Call) -> Any:
        _, inputs, named = call
        has_halves = any(term.dtype and term.dtype.itemsize == 2 for term in terms_in(inputs))
        if has_halves and name in WIDENED_BY_AUTOCAST and self.autocast():
            raise Obstacle(f"autocast may run {name} in f32")
        if name in UNARY and len(inputs) == 1 and not named:
            return self.make(name, inputs, call, like=inputs)
        if name in BINARY and len(inputs) == 2 and not named:
            if not all(type(x) in (int, float) or getattr(x, "dtype", None) for x in inputs):
                raise Stop(f"it passes {name} something other than tensors and numbers")
            is_reflected = call.function.__name__ == f"__r{name}__"
            return self.make(BINARY[name], inputs[::-1] if is_reflected else inputs, call, inputs)
        if name in CASTS and len(inputs) == 1 and not named:
            return self.op_to(call, inputs[0], CASTS[name])
        if name in (*VIEWS, "contiguous") and not named:
            if any(isinstance(argument, torch.dtype) for argument in inputs):
                raise Stop("it views a tensor as another dtype")
            return self.make(
                "view" if name == "view" else name, inputs, call, dtype=inputs[0].dtype
            )
        if not hasattr(self, f"op_{name}"):
            raise Stop(f"it calls {name}")
        return getattr(self, f"op_{name}")(call, *inputs, **named)

    def make(
        self, op: str, arguments: tuple[Any, ...], call: Call, like: Any = (), dtype: Any = None
    ) -> Term:
        """The tensors in `like` broadcast to the result, and give it a dtype if none is given."""
        ranks: list[Any] = [x.rank for x in terms_in(like)]
        rank = max(ranks) if ranks and None not in ranks else None
        if dtype is None:
            dtype, *others = (x.dtype for x in terms_in(like))
            dtype = torch.promote_types(dtype, others[0]) if others else dtype
        self.made.append(Term(op, arguments, dtype, rank, origin=call))
        return self.made[-1]

    def make_alike(self, op: str, arguments: tuple[Any, ...], call: Call) -> Term:
        dtypes = {x.dtype for x in terms_in(arguments) if x.dtype}
        if len(dtypes) != 1:
            raise Obstacle(f"the tensors of {op} differ in dtype")
        return self.make(op, arguments, call, dtype=dtypes.pop())

    def dropout(self, input: Tensor, p: float, train: bool) -> Tensor:
        if train and p != 0 and not self.is_survey:
            raise Obstacle("its dropout is at work")
        return input

    def op_to(self, call: Call, input: Term, dtype: Any) -> Term:
        if dtype not in FLOATS:
            raise Stop("it moves a tensor, or casts it to no float")
        return input if dtype == input.dtype else self.make("cast", (input,), call, input, dtype)

    def op_type_as(self, call: Call, input: Term, other: Term) -> Term:
        return self.op_to(Call(torch._C.TensorBase.to, (input, other.dtype)), input, other.dtype)

    def op_rsub(self, call: Call, input: Term, other: float) -> Term:
        return self.make("sub", (float(other), input), call, like=input)

    def op_gelu(self, call: Call, input: Term, *, approximate: str = "none") -> Term:
        return self.make({"none": "gelu", "tanh": "gelu_tanh"}[approximate], (input,), call, input)

    def op_mean(self, call: Call, input: Term, dim: Any, keepdim: bool, op: str = "mean") -> Term:
        if dim not in (-1, (-1,)) or not keepdim:
            raise Stop("it reduces other than along the last axis")
        return self.make(op, (input,), call, like=input)

    def op_var(self, call: Call, input: Term, dim: Any, *, keepdim: bool, **how: Any) -> Term:
        if how not in ({"unbiased": False}, {"correction": 0}):
            raise Stop("its variance is unbiased")
        return self.op_mean(call, input, dim, keepdim, "var")

    def op_unsqueeze(self, call: Call, input: Term, dim: int) -> Term:
        return self.make("unsqueeze", (input, dim), call, dtype=input.dtype)

    def op_getitem(self, call: Call, input: Term, index: Any) -> Term:
        match index:
            case (dots, slice(start=start, stop=stop, step=None)) if dots is Ellipsis:
                match start, stop:
                    case (None, Term("half_length", (x,))) | (Term("half_length", (x,)), None):
                        if x is input:
                            return self.make("half", (x, int(stop is None)), call, like=x)
            case (slice(start=None, stop=None, step=None), None):
                return self.op_unsqueeze(call, input, 1)
        raise Stop("it indexes a tensor")

    def op_chunk(self, call: Call, input: Term, chunks: int, dim: int) -> tuple[Term, ...]:
        if (chunks, dim) != (2, -1):
            raise Stop("it cuts a tensor other than in halves")
        both = Term("chunks", (input,), origin=call)
        return tuple(
            self.make("half", (input, i), Call(operator.getitem, (both, i)), input) for i in (0, 1)
        )

    def op_cat(self, call: Call, tensors: tuple[Term, ...], dim: int) -> Term:
        if len(tensors) != 2 or dim != -1:
            raise Stop("it joins tensors other than two halves")
        return self.make_alike("cat", tensors, call)

    def op_linear(self, call: Call, input: Term, weight: Term, bias: Term | None = None) -> Term:
        return self.product("linear", call, input, weight, bias)

    def op_addmm(self, call: Call, input: Term, mat1: Term, mat2: Term) -> Term:
        return self.product("matmul", call, mat1, mat2, input)

    def product(self, op: str, call: Call, x: Term, weight: Term, bias: Term | None) -> Term:
        if weight.rank not in (2, None) or (bias is not None and bias.rank != 1):
            raise Obstacle("its weight is no matrix, or its bias no vector")
        operands = [x, weight, bias]
        if dtype := self.autocast():
            for i, each in enumerate(operands):
                if each is not None and each.dtype != torch.float64:
                    operands[i] = self.op_to(Call(autocast_copy, (each, dtype)), each, dtype)
        return self.make_alike(op, tuple(operands), call)

    def op_layer_norm(
        self, call: Call, input: Term, shape: Any, weight: Any, bias: Any, eps: float, _cudnn: Any
    ) -> Term:
        return self.make_alike("layer_norm", (input, row(shape), weight, bias, float(eps)), call)

    def op_rms_norm(self, call: Call, input: Term, shape: Any, weight: Any, eps: Any) -> Term:
        if eps is None:  # PyTorch's releases differ on the default in 16 bits
            probe = torch.full((1,), 2.0**-10, dtype=input.dtype, device="cpu")
            is_f32s = input.dtype.itemsize == 2 and torch.rms_norm(probe, (1,)).item() > 0.5
            eps = torch.finfo(torch.float32 if is_f32s else input.dtype).eps
        return self.make_alike("rms_norm", (input, row(shape), weight, float(eps)), call)


def row(shape: Any) -> Any:
    if not isinstance(shape, Term) and len(shape) != 1:
        raise Obstacle("it normalises over several axes")
    return shape
