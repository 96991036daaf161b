"""Leads a forward's calls of attention to aicf, by way of the globals through which it finds them.

    F.scaled_dot_product_attention(...)        F is a module
    attend(...)                                a function that calls it in turn
    ALL_ATTENTION_FUNCTIONS.get_interface(...) Transformers' table of such functions

Only the accelerated module sees the stand-ins. No library and no configuration is changed.
"""

import functools
import itertools
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from aicf.torch._eager.attention import formula, serving, weights
from aicf.torch._eager.bytecode import instructions_of
from aicf.torch._eager.layers import Helper, Layer, with_helpers
from aicf.torch._eager.programs import Declined, Program
from aicf.torch._eager.survey import needs_own_globals

SDPA = torch._C._nn.scaled_dot_product_attention
MOST_DEPTH = 2  # of functions between a forward and PyTorch's
COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


def is_table(value: Any) -> bool:
    cls = type(value)
    return (cls.__module__, cls.__name__) == ("transformers.modeling_utils", "AttentionInterface")


def routes_of(function: FunctionType, depth: int = MOST_DEPTH) -> set[tuple[str, ...]]:
    """Each is a global's name, and those of the attributes that lead on from it to attention."""
    routes = set()
    for path in paths_in(function.__code__):
        value: Any = function.__globals__.get(path[0])
        count = 1
        while isinstance(value, ModuleType) and count < len(path):
            value, count = vars(value).get(path[count]), count + 1
        goes_on = depth and type(value) is FunctionType and value is not function
        if value is SDPA or is_table(value) or (goes_on and routes_of(value, depth - 1)):
            routes.add(path[:count])
    if not routes or needs_own_globals(function.__code__):
        return set()
    # Dynamo finds no global among stand-ins, and `flex_attention` and `cond` give it closures.
    return set() if read_by_closures(function.__code__) & function.__globals__.keys() else routes


def read_by_closures(code: CodeType, is_closure: bool = False) -> set[str]:
    """The globals of the functions that the code defines."""
    names = {path[0] for path in paths_in(code) if is_closure}
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            names |= read_by_closures(inner, is_closure or inner.co_name not in COMPREHENSIONS)
    return names


@functools.lru_cache(maxsize=1024)
def paths_in(code: Any) -> set[tuple[str, ...]]:
    steps = [step for step in instructions_of(code) if step.opname != "EXTENDED_ARG"]
    paths = set()
    for place, step in enumerate(steps):
        if step.opname == "LOAD_GLOBAL":
            later = itertools.islice(steps, place + 1, None)
            reads = itertools.takewhile(lambda x: x.opname in ("LOAD_ATTR", "LOAD_METHOD"), later)
            paths.add((step.argval, *(read.argval for read in reads)))
    return paths


def is_called_elsewhere(cls: type) -> bool:
    """Whether a method other than the forward calls attention."""
    methods = (x for name, x in vars(cls).items() if name != "forward" and type(x) is FunctionType)
    return any(routes_of(method, 0) for method in methods)


class Attention(Helper):
    """One module's calls of attention."""

    def __init__(self, names: frozenset[str], shared: list[Program]) -> None:
        super().__init__()
        self.names = names  # on the routes of its forward
        self.spelt_out = Layer(shared, formula.program_for)
        self.own = Router(self, names)
        self.by_table: dict[Any, Any] = {}

    def __deepcopy__(self, _memo: object) -> "Attention":
        return Attention(self.names, self.spelt_out.shared)

    def parts(self) -> list[Any]:
        return [self, self.spelt_out]

    def standing_in(self, value: Any) -> Any:
        return self.own.standing_in(value)

    def from_table(self, name: Any, function: Any, is_default: bool) -> Any:
        if is_default and type(function) is FunctionType:
            return functools.partial(self.call_spelt_out, function)
        if type(function) is FunctionType:
            if (router := self.by_table.get(function)) is None:
                router = self.by_table[function] = TableRouter(self, function)
            if router.names:
                return router.standing_in(function)
        self.declined[f"its attention is {name}"] += 1
        return function

    def call_spelt_out(self, function: Any, /, *inputs: Any, **named: Any) -> Any:
        if inputs and weights.are_asked_for(inputs[0], named):
            self.declined["its weights are asked for"] += 1
            return function(*inputs, **named)
        return self.spelt_out.call(function, inputs, named)


class Router:
    """Makes the stand-ins along some routes."""

    layer: Attention | None = None  # for `serving.sdpa`

    def __init__(self, counts: Attention, names: frozenset[str]) -> None:
        self.counts, self.names = counts, names
        self.made: dict[int, tuple[Any, Any]] = {id(SDPA): (SDPA, self.sdpa)}

    def standing_in(self, value: Any) -> Any:
        made = self.made.get(id(value))
        if type(value) is FunctionType:
            if made is None or made[1].__code__ is not value.__code__:
                made = self.made[id(value)] = value, self.twin_of(value)
            twin = made[1]
            if twin.__defaults__ is not value.__defaults__ or value.__kwdefaults__:
                twin.__defaults__, twin.__kwdefaults__ = value.__defaults__, value.__kwdefaults__
            return twin
        if made is None:
            if isinstance(value, ModuleType):
                made = self.made[id(value)] = value, detour(value, self)
            elif is_table(value):
                made = self.made[id(value)] = value, Table(value, self.counts)
        return value if made is None else made[1]

    def twin_of(self, function: FunctionType) -> FunctionType:
        routes = routes_of(function)
        self.names = self.names.union(*routes)
        helpers = {route[0]: self.standing_in for route in routes}
        return with_helpers(function, helpers | self.extras(function)) if routes else function

    def extras(self, function: FunctionType) -> dict[str, Any]:
        return {}

    def sdpa(
        self,
        query: Any,
        key: Any,
        value: Any,
        attn_mask: Any = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        *,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> Any:
        call = query, key, value, attn_mask, dropout_p, is_causal
        if is_dynamo_compiling():  # a forward has handed this on to `torch.compile`
            return self.decline(*call, scale=scale, enable_gqa=enable_gqa)
        result = serving.sdpa(*call, scale, enable_gqa, self.layer)
        if type(result) is not Declined:
            self.counts.served += 1
            return result
        self.counts.declined[result.reason] += 1
        return self.decline(*call, scale=scale, enable_gqa=enable_gqa)

    sdpa.__doc__ = SDPA.__doc__  # where some models look up which arguments it takes

    def decline(self, *call: Any, **named: Any) -> Any:
        return SDPA(*call, **named)


class TableRouter(Router):
    """For a function of Transformers' table.

    Its own "sdpa" repeats the KV heads where `use_gqa_in_sdpa` finds PyTorch slow without. So that
    is put off until a call has been declined.
    """

    def __init__(self, counts: Attention, function: FunctionType) -> None:
        super().__init__(counts, frozenset().union(*routes_of(function)))
        self.live = function.__globals__
        self.is_stock = self.live.get("__name__") == "transformers.integrations.sdpa_attention"
        self.layer = counts if self.is_stock else None

    def extras(self, function: FunctionType) -> dict[str, Any]:
        return {"use_gqa_in_sdpa": self.grouping} if self.is_stock else {}

    def grouping(self, own: Any) -> Any:
        is_patched = getattr(self.live["repeat_kv"], "__globals__", None) is not self.live
        return own if is_patched else always

    def decline(self, *call: Any, **named: Any) -> Any:
        q, k, v, mask, *others = call
        is_put_off = self.is_stock and named["enable_gqa"] and "use_gqa_in_sdpa" in self.live
        if is_put_off and not self.live["use_gqa_in_sdpa"](mask, k, v):
            k, v = (self.live["repeat_kv"](x, q.shape[1] // x.shape[1]) for x in (k, v))
            named["enable_gqa"] = False
        return SDPA(q, k, v, mask, *others, **named)


def always(*_: object) -> bool:
    return True


def detour(module: ModuleType, router: Router) -> Any:
    class Detour:
        def __getattribute__(self, name: str) -> Any:
            value = getattr(module, name)
            return router.standing_in(value) if name in router.names else value

        def __setattr__(self, name: str, value: Any) -> None:
            setattr(module, name, value)

    return Detour()


class Table:
    def __init__(self, table: Any, attention: Attention) -> None:
        self.table, self.attention = table, attention

    def get_interface(self, attn_implementation: Any, default: Any) -> Any:
        function = self.table.get_interface(attn_implementation, default)
        return self.attention.from_table(attn_implementation, function, function is default)

    def __getitem__(self, name: str) -> Any:
        return self.attention.from_table(name, self.table[name], False)

    def __contains__(self, name: str) -> bool:
        return name in self.table

    def __getattr__(self, name: str) -> Any:
        return getattr(self.table, name)
