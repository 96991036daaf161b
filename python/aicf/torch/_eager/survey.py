"""What a module could gain, as far as can be told before any call. No result relies on it."""

from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any

import torch
from torch import nn

from aicf.torch._eager.bytecode import instructions_of
from aicf.torch._eager.capture import Capture
from aicf.torch._eager.guards import Guards, Stop
from aicf.torch._eager.programs import siblings, tensors_in
from aicf.torch._eager.tensors import Tensor
from aicf.torch._fusion.patterns import Fusion, fuse
from aicf.torch._fusion.policy import op_of
from aicf.torch._fusion.terms import FLOATS, Graph, Term

# With these, code could tell that its globals are not its module's own dict.
USES_GLOBALS = {"STORE_GLOBAL", "DELETE_GLOBAL", "globals", "eval", "exec"}
COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


@dataclass
class Survey:
    capture: Capture
    fusions: dict[Term, Fusion] = field(default_factory=dict)
    stop: Stop | None = None

    def ops(self) -> list[str]:
        named = (
            f.arguments["activation"] if f.kernel == "activation" else op_of(f)
            for f in self.fusions.values()
        )
        return list(dict.fromkeys(named))

    def across(self, children: dict[str, Any]) -> list[str]:
        """The fusions that no one child holds, by the children's names."""
        names = {id(child): name for name, child in children.items()}
        visits = (visit for visit in self.capture.visits if visit.depth == 0)
        owners = {term: names.get(id(v.module.value)) for v in visits for term in v.terms}

        def parts(fusion: Fusion) -> list[str]:
            root, arguments = fusion.results[0], fusion.arguments
            first = owners.get(fusion.product or root)
            if first is not None and owners.get(root) == first:
                return [first]
            words = [first or op_of(fusion), *["residual"] * ("addend" in arguments)]
            if fusion.product and "activation" in arguments:
                words.append(owners.get(root) or arguments["activation"])
            return words

        groups = siblings(self.fusions)
        groups += [
            [f] for f in dict.fromkeys(self.fusions.values()) if not any(f in g for g in groups)
        ]
        described = ([word for fusion in group for word in parts(fusion)] for group in groups)
        return [
            " + ".join(dict.fromkeys(words))
            for words in described
            if set(words) - set(children) or len(set(words)) > 1
        ]


def survey(function: Any, given: tuple[Any, ...], tensors: int, dtype: torch.dtype) -> Survey:
    """Of a call with these arguments, and then so many tensors."""
    capture = Capture(Guards(function=function, given=given), is_survey=True)
    found = Survey(capture)
    inputs = [Tensor(Term("input", (), dtype), is_shared=True) for _ in range(tensors)]
    try:
        result = capture.run(capture.load("function"), (*capture.load("given"), *inputs), {})
        found.fusions = fuse(Graph(tensors_in(result)), lambda _: True)
    except Stop as stop:
        found.stop = stop
    return found


def dtype_of(module: nn.Module) -> torch.dtype:
    return next((p.dtype for p in module.parameters() if p.dtype in FLOATS), torch.float32)


def survey_forward(module: nn.Module, function: FunctionType) -> Survey:
    required = function.__code__.co_argcount - len(function.__defaults__ or ()) - 1
    return survey(function, (module,), max(required, 1), dtype_of(module))


def rotations_of(function: FunctionType, known: dict[int, bool]) -> list[str]:
    """The globals that a function calls and that are rotary embeddings. `known` is by their ids."""
    if needs_own_globals(function):
        return []
    steps = instructions_of(function.__code__)
    names = [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]
    values = {name: function.__globals__.get(name) for name in names}
    for value in values.values():
        if id(value) not in known and isinstance(value, FunctionType | nn.Module):
            known[id(value)] = "aicf.rope" in survey(value, (), 4, torch.float32).ops()
    return [name for name, value in values.items() if known.get(id(value))]


def needs_own_globals(function: FunctionType) -> bool:
    """Dynamo finds no global among stand-ins, and `flex_attention` and `cond` give it closures."""

    def needs(code: CodeType, is_closure: bool) -> bool:
        steps = instructions_of(code)
        if {*code.co_names, *(step.opname for step in steps)} & USES_GLOBALS:
            return True
        loaded = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
        return bool(is_closure and loaded & function.__globals__.keys()) or any(
            needs(inner, is_closure or inner.co_name not in COMPREHENSIONS)
            for inner in code.co_consts
            if isinstance(inner, CodeType)
        )

    return needs(function.__code__, False)
