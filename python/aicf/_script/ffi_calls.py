"""Calls of tvm-ffi functions within a launcher. The plugin loads their module, and repeats them."""

import contextlib
import functools
import hashlib
import os
import re
import struct
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import tvm_ffi

from aicf._script import recorder
from aicf._script.calls import Declined
from aicf._script.recorder import Recorder

# DLPack's codes, by how a dtype's name starts.
TYPE_CODES = {"int": 0, "uint": 1, "float8_e4m3fn": 10, "float8_e5m2": 12, "float": 2}
TYPE_CODES |= {"bfloat": 4, "bool": 6}
KEPT_SECONDS = 7 * 24 * 3600


@dataclass
class FfiCall:
    library: str
    function: str
    arguments: tuple[Any, ...]

    def describe(self, tape: Recorder) -> dict[str, Any]:
        arguments = [described(argument, tape) for argument in self.arguments]
        fields = {"library": self.library, "function": self.function, "arguments": arguments}
        return fields | {"runtime": runtime_libraries(self.library)}


def described(argument: Any, tape: Recorder) -> Any:
    if isinstance(argument, float):
        return {"bits": struct.unpack("Q", struct.pack("d", argument))[0]}
    if not isinstance(argument, torch.Tensor):
        return argument
    name = str(argument.dtype).removeprefix("torch.")
    code = next(code for start, code in TYPE_CODES.items() if name.startswith(start))
    return {
        "pointer": tape.pointer_to(argument),
        "dtype": code | 8 * argument.element_size() << 8 | 1 << 16,
        "shape": argument.shape,
        "strides": argument.stride(),
    }


@functools.cache
def runtime_libraries(_module: str) -> list[str]:
    """libtvm_ffi, and then those such as TVM's runtime that the file has loaded beside it."""
    mapped = Path("/proc/self/maps").read_text()
    found = re.findall(
        r" (/.*/lib(tvm_ffi|tvm_runtime|tilelang|cute_dsl_runtime)\.so[.\d]*)$", mapped, re.M
    )
    return list(
        dict.fromkeys(file for file, name in sorted(found, key=lambda x: x[1] != "tvm_ffi"))
    )


def private_copy(file: Path, cache: Path) -> Path:
    """A process that has loaded a path gets the same code for it ever after."""
    content = file.read_bytes()
    copy = cache / f"{hashlib.sha256(content).hexdigest()[:32]}.so"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        if not copy.exists():
            partial = copy.with_suffix(f".{os.getpid()}")
            partial.write_bytes(content)
            partial.replace(copy)
        copy.touch()
    except OSError:
        return file
    with contextlib.suppress(OSError):
        for other in cache.glob("*.so"):
            if other.stat().st_mtime < time.time() - KEPT_SECONDS:
                other.unlink()
    return copy


def record_call(tape: Recorder, call: FfiCall) -> None:
    for argument in call.arguments:
        if isinstance(argument, torch.Tensor):
            tape.passed(argument)
            if tape.call.capability and tape.address_of(argument) % 16 != 0:
                raise Declined("needs its tensors to start at multiples of 16 bytes")
        elif not isinstance(argument, int | float | str | None):
            raise Declined(f"it passes a {type(argument).__name__}, which aicf cannot replay")
    tape.steps.append(call)


def intercept(cache: str, files: set[str]) -> None:
    """From now on, modules remember their files, which are added to `files`."""
    load, find = tvm_ffi._ffi_api.ModuleLoadFromFile, tvm_ffi.Module.get_function
    libraries: dict[int, tuple[Any, Path]] = {}

    def load_module(path: str) -> Any:
        file = Path(path).resolve()
        files.add(str(file))
        module = load(str(file))
        libraries[module.__chandle__()] = module, private_copy(file, Path(cache)) if cache else file
        return module

    def get_function(module: Any, name: str, query_imports: bool = False) -> Any:
        real = find(module, name, query_imports)
        if module.__chandle__() not in libraries:
            return real

        def function(*arguments: Any) -> Any:
            if recorder.active is None:
                return real(*arguments)
            with torch._C.DisableTorchFunction():
                library = str(libraries[module.__chandle__()][1])
                return record_call(recorder.active, FfiCall(library, name, arguments))

        return function

    tvm_ffi._ffi_api.ModuleLoadFromFile = load_module
    tvm_ffi.Module.get_function = get_function
