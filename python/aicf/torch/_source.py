"""Reads a function's syntax tree, and makes a function from an edited copy."""

import ast
import copy
import functools
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any


@dataclass(frozen=True)
class Source:
    function: FunctionType
    # Its imports and enclosing scopes, which decide how the function's names compile.
    module: ast.Module
    definition: ast.FunctionDef

    def copy(self) -> "Source":
        return Source(self.function, *copy.deepcopy((self.module, self.definition)))

    def code(self) -> CodeType:
        old = self.function.__code__
        whole = compile(
            ast.fix_missing_locations(self.module), old.co_filename, "exec", dont_inherit=True
        )
        place = (old.co_name, old.co_firstlineno)
        return next(code for code in nested(whole) if (code.co_name, code.co_firstlineno) == place)

    def compiled(self) -> FunctionType:
        """It has the original's globals, closure, defaults and line numbers."""
        old = self.function
        new = FunctionType(self.code(), old.__globals__, None, old.__defaults__, old.__closure__)
        new.__kwdefaults__, new.__annotations__ = old.__kwdefaults__, old.__annotations__
        new.__doc__ = old.__doc__
        vars(new).update(vars(old))
        return new


def nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested(constant)


@functools.cache
def source_of(function: Any) -> Source | None:
    """None unless the source is at hand, and compiles to the very code that is running."""
    if not isinstance(function, FunctionType):
        return None
    try:
        return find_source(function)
    except (OSError, SyntaxError):
        return None


def find_source(function: FunctionType) -> Source | None:
    code = function.__code__
    module = ast.parse("".join(inspect.findsource(code)[0]))
    module.body = [
        node
        for node in module.body
        if not isinstance(node, ast.ClassDef | ast.FunctionDef)
        or first_line(node) <= code.co_firstlineno <= (node.end_lineno or 0)
    ]
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            source = Source(function, module, node)
            if first_line(node) == code.co_firstlineno and source.code() == code:
                return source
    return None


def first_line(node: ast.ClassDef | ast.FunctionDef) -> int:
    return min(part.lineno for part in (node, *node.decorator_list))
