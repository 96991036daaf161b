"""Steps through a function's bytecode without running it.

It knows the instructions of straight-line code and of forward branches, in CPython 3.10 to 3.14.
Any other, such as a loop or a store into an object, stops it. A `World` gives values their meaning.
"""

import dis
import functools
import inspect
import re
import sys
from types import CodeType, FunctionType
from typing import Any, Protocol

from aicf.torch._eager.guards import Stop

NULL = object()  # beside a callable on the stack, where a method would have its self
IDLE = {
    *("RESUME", "NOP", "PRECALL", "EXTENDED_ARG", "NOT_TAKEN", "MAKE_CELL", "COPY_FREE_VARS"),
    *("SETUP_FINALLY", "POP_BLOCK"),  # no handler is ever entered, since an exception stops it all
}
# The instructions that are an operator, where it is not their argument.
SYMBOLS = {
    **{
        f"{kind}_{name}": symbol + suffix
        for kind, suffix in (("BINARY", ""), ("INPLACE", "="))
        for name, symbol in (
            *(("ADD", "+"), ("SUBTRACT", "-"), ("MULTIPLY", "*"), ("POWER", "**")),
            *(("TRUE_DIVIDE", "/"), ("FLOOR_DIVIDE", "//")),
        )
    },
    "BINARY_SUBSCR": "[]",
}
BRANCH = re.compile(r"(POP_)?JUMP_(?:FORWARD_)?IF_(TRUE|FALSE|NONE|NOT_NONE)(?:_OR_POP)?")


class World(Protocol):
    def read(self, owner: object, path: str) -> Any: ...
    def global_of(self, function: FunctionType, name: str) -> Any: ...
    def attribute(self, value: Any, name: str) -> Any: ...
    def call(self, function: Any, inputs: Any, named: dict[str, Any]) -> Any: ...
    def operate(self, symbol: str, *operands: Any) -> Any: ...
    def truth(self, value: Any) -> bool: ...
    def items(self, sequence: Any, count: int | None = None) -> tuple[Any, ...]: ...
    def entries(self, mapping: Any) -> dict[str, Any]: ...
    def joined(self, first: Any, second: Any) -> Any: ...


@functools.lru_cache(maxsize=512)
def instructions_of(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


@functools.lru_cache(maxsize=512)
def places_of(code: CodeType) -> dict[int, int]:
    return {instruction.offset: place for place, instruction in enumerate(instructions_of(code))}


class Frame:
    def __init__(self, world: World, function: FunctionType) -> None:
        self.world, self.function = world, function
        self.code: CodeType = world.read(function, ".__code__")
        self.locals: dict[str, Any] = {}
        self.stack: list[Any] = []
        self.keywords: tuple[str, ...] = ()

    def run(self, inputs: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if self.code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE):
            raise Stop(f"{self.function.__qualname__} is a generator")
        if sys.version_info >= (3, 15):
            raise Stop("aicf does not know this Python's bytecode")
        self.bind(inputs, dict(named))
        instructions, places, place = instructions_of(self.code), places_of(self.code), 0
        while place < len(instructions):
            instruction, place = instructions[place], place + 1
            name = instruction.opname.replace("_BORROW", "")
            if name in IDLE:
                continue
            if name in ("RETURN_VALUE", "RETURN_CONST"):
                return self.stack.pop() if name == "RETURN_VALUE" else instruction.argval
            if "JUMP" not in name and name != "FOR_ITER":
                self.step(name, instruction)
            elif (offset := self.destination(name, instruction)) is not None:
                place = places[offset]
        raise Stop(f"{self.function.__qualname__} does not return")

    def destination(self, name: str, instruction: dis.Instruction) -> int | None:
        """The offset at which it goes on, if it jumps."""
        if instruction.argval <= instruction.offset:
            raise Stop(f"{self.function.__qualname__} has the instruction {name}")
        return instruction.argval if self.jumps(name) else None

    def bind(self, inputs: tuple[Any, ...], named: dict[str, Any]) -> None:
        code = self.code
        count, names = code.co_argcount, code.co_varnames
        self.locals.update(zip(names[:count], inputs, strict=False))
        for place in range(min(len(inputs), count), count + code.co_kwonlyargcount):
            name = names[place]
            if name in named and place >= code.co_posonlyargcount:
                self.locals[name] = named.pop(name)
            else:
                path = (
                    f"defaults__[{place - count}]" if place < count else f"kwdefaults__[{name!r}]"
                )
                self.locals[name] = self.world.read(self.function, ".__" + path)
        rest = iter(names[count + code.co_kwonlyargcount :])
        has_tuple, has_dict = (
            code.co_flags & f for f in (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS)
        )
        if (
            (inputs[count:] and not has_tuple)
            or (named and not has_dict)
            or named.keys() & self.locals.keys()
        ):
            raise Stop(f"the arguments do not fit {self.function.__qualname__}")
        if has_tuple:
            self.locals[next(rest)] = inputs[count:]
        if has_dict:
            self.locals[next(rest)] = named

    def pop(self, count: int) -> list[Any]:
        start = len(self.stack) - count
        popped, self.stack[start:] = self.stack[start:], []
        return popped

    def jumps(self, name: str) -> bool:
        if name in ("JUMP_FORWARD", "JUMP_ABSOLUTE"):
            return True
        if not (branch := BRANCH.fullmatch(name)):
            raise Stop(f"{self.function.__qualname__} has the instruction {name}")
        always_pops, condition = branch.groups()
        value = self.stack[-1]
        holds = value is None if "NONE" in condition else self.world.truth(value)
        taken = holds == (condition in ("TRUE", "NONE"))
        if always_pops or not taken:
            self.stack.pop()
        return taken

    def push_callable(self, value: Any) -> None:
        self.stack += [value, NULL] if sys.version_info >= (3, 13) else [NULL, value]

    def call(self, slots: int, inputs: Any, named: dict[str, Any]) -> None:
        function, *receiver = (value for value in self.pop(slots) if value is not NULL)
        inputs = self.world.joined(tuple(receiver), inputs)
        self.stack.append(self.world.call(function, inputs, named))

    def step(self, name: str, instruction: dis.Instruction) -> None:
        world, stack, push = self.world, self.stack, self.stack.append
        value, number = instruction.argval, instruction.arg or 0
        match name:
            case "LOAD_CONST" | "LOAD_SMALL_INT":
                push(value)
            case "LOAD_DEREF" if value in self.code.co_freevars:
                place = self.code.co_freevars.index(value)
                push(world.read(self.function, f".__closure__[{place}].cell_contents"))
            case "LOAD_FAST" | "LOAD_FAST_CHECK" | "LOAD_DEREF":
                push(self.locals[value])
            case "STORE_FAST" | "STORE_DEREF" if value not in self.code.co_freevars:
                self.locals[value] = stack.pop()
            case "LOAD_FAST_LOAD_FAST":
                stack += [self.locals[each] for each in value]
            case "STORE_FAST_STORE_FAST":
                self.locals[value[0]], self.locals[value[1]] = stack.pop(), stack.pop()
            case "STORE_FAST_LOAD_FAST":
                self.locals[value[0]] = stack.pop()
                push(self.locals[value[1]])
            case "LOAD_GLOBAL":
                is_called = sys.version_info >= (3, 11) and number & 1
                (self.push_callable if is_called else push)(world.global_of(self.function, value))
            case "LOAD_ATTR" | "LOAD_METHOD":
                is_called = name == "LOAD_METHOD" or (sys.version_info >= (3, 12) and number & 1)
                (self.push_callable if is_called else push)(world.attribute(stack.pop(), value))

            case "POP_TOP":
                stack.pop()
            case "PUSH_NULL":
                push(NULL)
            case "COPY" | "DUP_TOP":
                push(stack[-(number or 1)])
            case "SWAP":
                stack[-1], stack[-number] = stack[-number], stack[-1]
            case "ROT_TWO" | "ROT_THREE":
                stack.insert(-1 if name == "ROT_TWO" else -2, stack.pop())

            case "BINARY_OP" | "COMPARE_OP":
                symbol = instruction.argrepr if name == "BINARY_OP" else value
                push(world.operate(symbol, *self.pop(2)))
            case _ if name in SYMBOLS:
                push(world.operate(SYMBOLS[name], *self.pop(2)))
            case "BINARY_SLICE":
                sequence, *bounds = self.pop(3)
                push(world.operate("[]", sequence, slice(*bounds)))
            case "IS_OP" | "CONTAINS_OP":
                push(world.operate("is" if name == "IS_OP" else "in", *self.pop(2)) != bool(number))
            case "UNARY_NEGATIVE":
                push(world.operate("neg", stack.pop()))
            case "UNARY_NOT" | "TO_BOOL":
                push(world.truth(stack.pop()) == (name == "TO_BOOL"))

            case "BUILD_TUPLE":
                push(tuple(self.pop(number)))
            case "BUILD_LIST":
                push(self.pop(number))
            case "BUILD_SLICE":
                push(slice(*self.pop(number)))
            case "BUILD_MAP":
                flat = self.pop(2 * number)
                push(world.entries(dict(zip(flat[::2], flat[1::2], strict=True))))
            case "LIST_APPEND" | "LIST_EXTEND" if number == 1:
                more = stack.pop()
                whole = world.joined(stack.pop(), (more,) if name == "LIST_APPEND" else more)
                push(list(whole) if isinstance(whole, tuple) else whole)
            case _ if "LIST_TO_TUPLE" in name + instruction.argrepr:
                push(world.joined((), stack.pop()))
            case "DICT_MERGE" if number == 1:
                more = world.entries(stack.pop())
                stack[-1] = dict(**stack[-1], **more)
            case "UNPACK_SEQUENCE":
                stack += world.items(stack.pop(), number)[::-1]

            case "KW_NAMES":
                self.keywords = self.code.co_consts[number]
            case "CALL" | "CALL_KW" | "CALL_METHOD" | "CALL_FUNCTION" | "CALL_FUNCTION_KW":
                keywords, self.keywords = stack.pop() if "KW" in name else self.keywords, ()
                named = dict(zip(keywords, self.pop(len(keywords)), strict=True))
                inputs = tuple(self.pop(number - len(keywords)))
                self.call(1 if "FUNCTION" in name else 2, inputs, named)
            case "CALL_FUNCTION_EX":
                mapping = stack.pop() if number & 1 or sys.version_info >= (3, 14) else NULL
                named = {} if mapping is NULL else world.entries(mapping)
                self.call(2 if sys.version_info >= (3, 11) else 1, stack.pop(), named)
            case _:
                raise Stop(f"{self.function.__qualname__} has the instruction {name}")
