"""The further bytecode that a whole model needs: `for` loops, dicts and `super()`."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from dis import Instruction
from typing import Any

from aicf.torch._eager.bytecode import Frame
from aicf.torch._eager.guards import Stop

END = object()


@dataclass(frozen=True)
class Super:
    cls: type
    receiver: Any


class LoopingFrame(Frame):
    def destination(self, name: str, instruction: Instruction) -> int | None:
        if name == "FOR_ITER":
            if (item := next(self.stack[-1], END)) is not END:
                self.stack.append(item)
                return None
            self.stack.pop()
            # From Python 3.12 on, it passes over the instructions that would pop the iterator.
            passed = (sys.version_info >= (3, 12)) + (sys.version_info >= (3, 13))
            return int(instruction.argval) + 2 * passed
        is_in_loop = any(isinstance(value, Iterator) for value in self.stack)
        if "JUMP" in name and is_in_loop:
            return instruction.argval if self.jumps(name.replace("BACKWARD", "FORWARD")) else None
        return super().destination(name, instruction)

    def call(self, slots: int, inputs: Any, named: dict[str, Any]) -> None:
        if inputs != () or not any(value is super for value in self.stack[-slots:]):
            return super().call(slots, inputs, named)
        place = self.code.co_freevars.index("__class__")
        cls = self.world.read(self.function, f".__closure__[{place}].cell_contents")
        self.stack[-slots:] = [Super(cls, self.locals[self.code.co_varnames[0]])]

    def step(self, name: str, instruction: Instruction) -> None:
        world, stack, number = self.world, self.stack, instruction.arg or 0
        match name:
            case "GET_ITER":
                stack.append(iter(world.items(stack.pop())))
            case "BUILD_CONST_KEY_MAP":
                keys = stack.pop()
                stack.append(world.entries(dict(zip(keys, self.pop(number), strict=True))))
            case "STORE_SUBSCR":
                value, mapping, key = self.pop(3)
                if type(mapping) is not dict:  # one that the code has made itself
                    raise Stop(f"{self.function.__qualname__} stores into an object")
                mapping.update(world.entries({key: value}))
            case "BINARY_XOR":
                stack.append(world.operate("^", *self.pop(2)))
            case "LOAD_SUPER_ATTR":
                function, cls, receiver = self.pop(3)
                if function is not super:
                    raise Stop(f"{self.function.__qualname__} has a `super` of its own")
                found = world.attribute(Super(cls, receiver), instruction.argval)
                (self.push_callable if number & 1 else stack.append)(found)
            case "STORE_ATTR" | "STORE_GLOBAL":
                raise Stop(f"{self.function.__qualname__} stores {instruction.argval}")
            case _:
                super().step(name, instruction)
