"""Finds calls in a forward method that can run fused, and puts a shortcut in front of each.

    self.act(self.fc(x))

becomes, in effect,

    fused.activate(self.act, self.fc, x) or else self.act(self.fc(x))

The shortcut looks at the modules and tensors as they are at that call, and may decline. So the
model's own code stays the definition, and all its branches and attributes stay live.
"""

import ast
import collections
import copy
import itertools
from collections.abc import Mapping
from types import FunctionType
from typing import Literal, NamedTuple

from aicf.torch._source import Source

# An "adder" is a module whose forward ends in a linear layer, and so can add a residual to it.
Kind = Literal["linear", "activation", "norm", "dropout", "rotation", "adder"]

# With these, dropping or adding a variable could be noticed.
UNSAFE_NODES = (ast.Try, ast.NamedExpr, ast.Global, ast.Nonlocal, ast.Yield, ast.YieldFrom)
UNSAFE_NAMES = {"locals", "vars", "eval", "exec"}
# Tensor methods that change no values.
VIEWS = {"view", "reshape", "transpose", "permute", "unflatten", "contiguous", "size"}
RESULT, INPUT, ADDEND, PROJECTED = (
    f"_aicf_{x}" for x in ("result", "input", "addend", "projected")
)


class Rewritten(NamedTuple):
    function: FunctionType
    fusions: list[str]


def callees(source: Source) -> dict[str, int]:
    """What the method calls as `self.a` or by a global name, with the most arguments of a call."""
    definition, code = source.definition, source.function.__code__
    nodes = list(ast.walk(definition))
    rebound = [n for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)]
    if (
        code.co_varnames[: code.co_argcount][:1] != ("self",)
        or any(name.id == "self" for name in rebound)
        or any(isinstance(node, UNSAFE_NODES) for node in nodes)
        or UNSAFE_NAMES & set(code.co_names)
    ):
        return {}
    variables = {*code.co_varnames, *code.co_cellvars, *code.co_freevars} - {"self"}
    found: dict[str, int] = {}
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        name = dotted(call.func)
        if name and name.split(".")[0] not in variables:
            found[name] = max(found.get(name, 0), len(call.args))
    return found


def dotted(node: ast.expr) -> str:
    """The text of a name such as a.b.c. It is empty for any other kind of expression."""
    if isinstance(node, ast.Attribute):
        return (base := dotted(node.value)) and f"{base}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def rewrite(source: Source, kinds: Mapping[str, Kind]) -> Rewritten:
    source = source.copy()
    fuser = Fuser(source, kinds)
    fuser.generic_visit(source.definition)
    return Rewritten(source.compiled(), fuser.fusions)


def rewrite_to_add(source: Source, kinds: Mapping[str, Kind]) -> tuple[FunctionType, bool] | None:
    """If the method's result comes from a linear layer, one that adds its first argument to that.

    Also says whether that result is the first of a tuple.
    """
    source = source.copy()
    definition, fuser = source.definition, Fuser(source, kinds)
    last = definition.body[-1]
    returns = [node for node in ast.walk(definition) if isinstance(node, ast.Return)]
    if returns != [last] or definition.args.posonlyargs or not isinstance(last, ast.Return):
        return None
    if isinstance(last.value, ast.Tuple) and last.value.elts:
        result = last.value.elts[0] = plus_addend(last.value.elts[0])
    else:
        result = last.value = plus_addend(last.value or ast.Constant(None))
    if fuser.linear_under(result.left) is None:
        return None
    definition.args.args.insert(1, ast.arg(ADDEND))
    in_tuple = isinstance(last.value, ast.Tuple)
    fuser.generic_visit(definition)
    return source.compiled(), in_tuple


def plus_addend(value: ast.expr) -> ast.BinOp:
    return ast.copy_location(ast.BinOp(value, ast.Add(), load(ADDEND)), value)


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def bind(name: str, value: ast.expr) -> ast.NamedExpr:
    return ast.NamedExpr(ast.Name(name, ast.Store()), value)


def shortcut(name: str, *arguments: ast.expr) -> ast.Call:
    """A call of a function in _fused.py, which the accelerated class holds."""
    fused = ast.Attribute(load("self"), "_aicf_fused", ast.Load())
    return ast.Call(ast.Attribute(fused, name, ast.Load()), list(arguments), [])


def or_else(attempt: ast.Call, original: ast.expr) -> ast.expr:
    succeeded = ast.Compare(bind(RESULT, attempt), [ast.IsNot()], [ast.Constant(None)])
    return ast.copy_location(ast.IfExp(succeeded, load(RESULT), original), original)


def uses(node: ast.AST) -> collections.Counter[str]:
    names = (part for part in ast.walk(node) if isinstance(part, ast.Name))
    return collections.Counter(name.id for name in names if not isinstance(name.ctx, ast.Store))


def only_target(statement: ast.stmt) -> ast.expr | None:
    is_simple = isinstance(statement, ast.Assign) and len(statement.targets) == 1
    return statement.targets[0] if is_simple else None  # type: ignore[attr-defined]


def addition(node: ast.expr | None) -> list[tuple[ast.expr, ast.Name]]:
    """The ways to read an expression as something plus a variable."""
    if not isinstance(node, ast.BinOp) or not isinstance(node.op, ast.Add):
        return []
    orders = ((node.left, node.right), (node.right, node.left))
    return [(term, addend) for term, addend in orders if isinstance(addend, ast.Name)]


class Replacer(ast.NodeTransformer):
    def __init__(self, old: ast.expr, new: ast.expr) -> None:
        self.old, self.new = old, new

    def visit(self, node: ast.AST) -> ast.AST:
        return self.new if node is self.old else self.generic_visit(node)


class Fuser(ast.NodeTransformer):
    """First joins statements that hand one value on, then matches the expressions."""

    def __init__(self, source: Source, kinds: Mapping[str, Kind]) -> None:
        self.kinds = kinds
        self.fusions: list[str] = []
        self.captured = set(source.function.__code__.co_cellvars)
        self.uses = uses(source.definition)
        for statement in ast.walk(source.definition):  # `x += y` reads x
            if isinstance(statement, ast.AugAssign):
                self.uses[dotted(statement.target)] += 1
        self.join_blocks(source.definition)

    def called(self, node: ast.expr, kind: Kind) -> ast.Call | None:
        """The node, if it calls something of that kind, on one argument unless it is an adder."""
        if not isinstance(node, ast.Call) or self.kinds.get(dotted(node.func)) != kind:
            return None
        is_unary = len(node.args) == 1 and not isinstance(node.args[0], ast.Starred)
        return node if kind == "adder" or (is_unary and not node.keywords) else None

    def linear_under(self, node: ast.expr) -> tuple[ast.Call, ast.Call | None] | None:
        """Of `linear(x)` or `dropout(linear(x))`, the two calls."""
        dropout = self.called(node, "dropout")
        linear = self.called(node if dropout is None else dropout.args[0], "linear")
        return None if linear is None else (linear, dropout)

    def activated_linear(self, node: ast.expr) -> tuple[ast.Call, ast.Call] | None:
        activation = self.called(node, "activation")
        linear = activation and self.called(activation.args[0], "linear")
        return (activation, linear) if activation and linear else None

    def note(self, *parts: ast.Call | str) -> None:
        names = (p if isinstance(p, str) else dotted(p.func).removeprefix("self.") for p in parts)
        self.fusions.append(" + ".join(names))

    # Statements

    def join_blocks(self, node: ast.AST) -> None:
        if not isinstance(node, ast.FunctionDef | ast.If | ast.For | ast.While | ast.With):
            return
        for block in (node.body, getattr(node, "orelse", [])):
            for statement in block:
                if not isinstance(statement, ast.FunctionDef):
                    self.join_blocks(statement)
            self.project(block)
            for join in (self.added_to_first_result, self.inlined):
                for i in reversed(range(len(block) - 1)):
                    if joined := join(block[i], block[i + 1]):
                        block[i : i + 2] = [joined]

    def projection(self, statement: ast.stmt) -> ast.Call | None:
        """The call of `q = self.linear(x).view(...)`, in a statement that cannot change x."""
        target = only_target(statement)
        others = [
            node
            for node in ast.walk(statement)
            if isinstance(node, ast.Call)
            and not self.called(node, "norm")
            and not (isinstance(node.func, ast.Attribute) and node.func.attr in VIEWS)
        ]
        linear = self.called(others[0], "linear") if len(others) == 1 else None
        if linear is None or not isinstance(target, ast.Name):
            return None
        x = linear.args[0]
        if any(isinstance(node, ast.comprehension | ast.Lambda) for node in ast.walk(statement)):
            return None
        return linear if isinstance(x, ast.Name) and x.id != target.id else None

    def project(self, block: list[ast.stmt]) -> None:
        """Starts the linear layers of neighbouring statements together, if they share an input."""
        found = [(statement, self.projection(statement)) for statement in block]
        block.clear()
        for x, group in itertools.groupby(found, lambda pair: pair[1] and dotted(pair[1].args[0])):
            statements, calls = zip(*group, strict=True)
            if x and len(calls) > 1:
                self.note(*calls)
                attempt = shortcut("project", load(x), *(call.func for call in calls))
                first = ast.Assign([ast.Name(PROJECTED, ast.Store())], attempt)
                block.append(ast.copy_location(first, statements[0]))
                for i, (statement, call) in enumerate(zip(statements, calls, strict=True)):
                    result = ast.Subscript(load(PROJECTED), ast.Constant(i), ast.Load())
                    Replacer(call, ast.IfExp(load(PROJECTED), result, call)).visit(statement)
            block += statements

    def is_last_use(self, name: str, statement: ast.stmt) -> bool:
        """Whether the statement reads a variable once, and nothing reads that value later."""
        target = only_target(statement)
        ends = isinstance(statement, ast.Return) or (target is not None and dotted(target) == name)
        is_read_once = uses(statement)[name] == 1 and name not in self.captured
        return is_read_once and (ends or self.uses[name] == 1)

    def inlined(self, first: ast.stmt, second: ast.stmt) -> ast.stmt | None:
        """`h = f(x); y = g(h)` as `y = g(f(x))`."""
        target = only_target(first)
        if not isinstance(first, ast.Assign) or not isinstance(target, ast.Name):
            return None
        value = first.value
        is_known = isinstance(value, ast.Call) and dotted(value.func) in self.kinds
        if not is_known or not isinstance(second, ast.Assign | ast.Return) or second.value is None:
            return None
        if not self.is_last_use(target.id, second):
            return None
        replaced = with_first_step(second.value, target.id, value)
        if replaced is None:
            return None
        second.value = replaced
        return second

    def added_to_first_result(self, first: ast.stmt, second: ast.stmt) -> ast.stmt | None:
        """`h, other = self.child(...); y = h + residual`."""
        targets = only_target(first)
        if not isinstance(first, ast.Assign) or not isinstance(targets, ast.Tuple):
            return None
        call, names = self.called(first.value, "adder"), [dotted(t) for t in targets.elts]
        if call is None or not isinstance(second, ast.Assign) or not names or not all(names):
            return None
        for term, addend in addition(second.value):
            is_match = isinstance(term, ast.Name) and term.id == names[0] and addend.id not in names
            if is_match and self.is_last_use(names[0], second):
                fused = copy.deepcopy([first, second])
                test, fused[0].value = self.adding_call(fused[0].value, addend, in_tuple=True)  # type: ignore[arg-type]
                fused[1].value = term
                return ast.copy_location(ast.If(test, [*fused], [first, second]), first)
        return None

    def adding_call(
        self, call: ast.Call, addend: ast.Name, in_tuple: bool
    ) -> tuple[ast.expr, ast.expr]:
        """The test of whether a child can add, and the call in which it does."""
        self.note(call, "residual")
        method = ast.Attribute(call.func, "_aicf_adding", ast.Load())
        adding = ast.copy_location(ast.Call(method, [addend, *call.args], call.keywords), call)
        return shortcut("can_add", call.func, addend, ast.Constant(in_tuple)), adding

    # Expressions

    def visit(self, node: ast.AST) -> ast.AST:
        scopes = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.arguments)
        if isinstance(node, scopes) or hasattr(node, "generators"):
            return node
        if isinstance(node, ast.expr):
            for fuse in (self.add, self.gate, self.activate, self.rotate):
                if fused := fuse(node):
                    return fused
        return self.generic_visit(node)

    def input_of(self, linear: ast.Call) -> ast.expr:
        """The layer's input for the shortcut. The original then reads it from a variable."""
        x = self.visit(linear.args[0])
        assert isinstance(x, ast.expr)
        linear.args[0] = load(INPUT)
        return bind(INPUT, x)

    def add(self, node: ast.expr) -> ast.expr | None:
        for term, addend in addition(node):
            if found := self.linear_under(term):
                linear, dropout = found
                x = self.input_of(linear)
                self.note(linear, "residual")
                skipped = [] if dropout is None else [dropout.func]
                return or_else(shortcut("add", linear.func, x, addend, *skipped), node)
            if call := self.called(term, "adder"):
                test, adding = self.adding_call(call, addend, in_tuple=False)
                return ast.copy_location(ast.IfExp(test, adding, node), node)
        return None

    def gate(self, node: ast.expr) -> ast.expr | None:
        if not isinstance(node, ast.BinOp) or not isinstance(node.op, ast.Mult):
            return None
        for gated, other in ((node.left, node.right), (node.right, node.left)):
            found, up = self.activated_linear(gated), self.called(other, "linear")
            if found and up:
                activation, gate = found
                x = gate.args[0]
                if isinstance(x, ast.Name) and dotted(up.args[0]) == x.id:
                    self.note(gate, activation, up)
                    return or_else(shortcut("gate", activation.func, gate.func, up.func, x), node)
        return None

    def activate(self, node: ast.expr) -> ast.expr | None:
        if (found := self.activated_linear(node)) is None:
            return None
        activation, linear = found
        x = self.input_of(linear)
        self.note(linear, activation)
        return or_else(shortcut("activate", activation.func, linear.func, x), node)

    def rotate(self, node: ast.expr) -> ast.expr | None:
        if not isinstance(node, ast.Call) or self.kinds.get(dotted(node.func)) != "rotation":
            return None
        if node.keywords or [isinstance(x, ast.Name) for x in node.args] != [True] * 4:
            return None
        self.note(node)
        return or_else(shortcut("rotate", node.func, *node.args), node)


def with_first_step(node: ast.expr, name: str, value: ast.expr) -> ast.expr | None:
    """The expression with `value` for a variable, if no work comes before that variable is read."""
    if isinstance(node, ast.Name):
        return value if node.id == name else None
    parts: list[ast.expr] = []
    if isinstance(node, ast.Call) and dotted(node.func):
        parts = node.args
    elif isinstance(node, ast.Tuple):
        parts = node.elts
    elif isinstance(node, ast.BinOp):
        parts = [node.left, node.right]
    for i, part in enumerate(parts):
        if replaced := with_first_step(part, name, value):
            parts[i] = replaced
            if isinstance(node, ast.BinOp):
                node.left, node.right = parts
            return node
        if not isinstance(part, ast.Name):
            break
    return None
