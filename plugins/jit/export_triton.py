#!/usr/bin/env python3
"""Compiles a Triton kernel to cubins that aicf's jit plugin serves without Python.

DESCRIPTION is a kernel description whose `source` is a Python file, and which has no `block` or
`shared_memory`. Its constants give the kernel's tl.constexpr parameters, num_warps and num_stages,
and its `arguments` give the other parameters. It needs Triton 3.6 and Python 3.11, and no GPU.
"""

import argparse
import importlib.util
import itertools
import json
import re
import sys
from pathlib import Path
from typing import Any

import tomllib

Table = dict[str, Any]

LAUNCH_OPTIONS = ("num_warps", "num_stages")
TRITON_TYPES = {
    "f64": "fp64",
    "f32": "fp32",
    "f16": "fp16",
    "f8e4m3": "fp8e4nv",
    "f8e5m2": "fp8e5",
    "bool": "u1",
    "u4": "u8",  # two to a byte
    "i4": "u8",
    "f4e2m1": "u8",
}
OPERAND = re.compile(r"\s*(\w+)\s*:\s*(\w+)\s*\[.*\](.*)")
CALL = re.compile(r"(\w+)\((.*)\)")


class Mistake(Exception):
    pass


def squeezed(text: object) -> str:
    return "".join(str(text).split())


def load_kernel(source: Path, name: str) -> Any:
    spec = importlib.util.spec_from_file_location(source.stem, source)
    if not source.is_file() or spec is None or spec.loader is None:
        raise Mistake(f"`source` must name a Python file, and {source} is none")
    module = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(source.parent))
    spec.loader.exec_module(module)
    kernel = getattr(module, name, None)
    if not hasattr(kernel, "params"):
        raise Mistake(f"{source} has no kernel `{name}` with @triton.jit as its only decorator")
    return kernel


def argument_type(description: Table, argument: str, dtype: str | None) -> tuple[str, bool]:
    """Triton's name for its type, and whether the description makes it a multiple of 16."""
    for operand in [*description["inputs"], *description["outputs"]]:
        match = OPERAND.fullmatch(operand)
        if match is None:
            raise Mistake(f'the operand "{operand}" is not written as "x: T[n]"')
        if match[1] == argument:
            element = match[2] if match[2] != "T" or dtype is None else dtype
            alignment = re.search(r"align=(\d+)", squeezed(match[3]))
            aligned = alignment is not None and int(alignment[1]) >= 16
            return "*" + TRITON_TYPES.get(element, element), aligned
    if argument == "workspace":
        return "*u8", True
    call = CALL.fullmatch(argument)
    function = call[1] if call else argument
    if function in ("span", "matrix", "tma_load", "tma_store", "attributes"):
        raise Mistake(f"a Triton kernel takes pointers and numbers, not {argument}")
    if function in ("f32", "f64"):
        return TRITON_TYPES[function], False
    value = call[2] if call and function in ("i32", "i64") else argument
    needs = {squeezed(need) for need in description.get("requires", [])}
    is_term = re.fullmatch(r"\w+(\([\w,]*\))?", value) is not None  # `a + b % 16` says nothing
    return "i32" if function == "i32" else "i64", is_term and f"{value}%16==0" in needs


def compile_kernel(
    kernel: Any, description: Table, dtype: str | None, constants: Table, capability: int
) -> Any:
    import triton
    from triton.backends.compiler import GPUTarget

    arguments = [squeezed(argument) for argument in description["arguments"]]
    names = [parameter.name for parameter in kernel.params if not parameter.is_constexpr]
    if len(names) != len(arguments):
        raise Mistake(f"there are {len(arguments)} arguments for the kernel's {', '.join(names)}")
    signature, values, hints = {}, {}, {}
    for index, parameter in enumerate(kernel.params):
        name = parameter.name
        if not parameter.is_constexpr:
            signature[name], divisible = argument_type(description, arguments.pop(0), dtype)
            if divisible:
                hints[(index,)] = [["tt.divisibility", 16]]
        elif name in constants or parameter.has_default:
            signature[name], values[name] = "constexpr", constants.get(name, parameter.default)
        else:
            raise Mistake(f"[constants] lacks the kernel's {name}")
    compiled = triton.compile(
        triton.compiler.ASTSource(kernel, signature, values, hints),
        target=GPUTarget("cuda", capability, 32),
        options={name: constants[name] for name in LAUNCH_OPTIONS if name in constants},
    )
    if compiled.metadata.global_scratch_size or compiled.metadata.profile_scratch_size:
        raise Mistake("the kernel needs Triton's scratch memory, as tensor descriptors do")
    return compiled


def exported(description: Table, name: str, compiled: Any) -> Table:
    ptx = compiled.asm["ptx"]
    target = re.search(r"^\.target (\w+)", ptx, re.MULTILINE)
    assert target is not None
    # Triton adds pointers to scratch memory after the kernel's own parameters.
    hidden = ptx.partition(".entry")[2].partition(")")[0].count(".param ") - len(
        description["arguments"]
    )
    return description | {
        "source": f"{name}.cubin",
        "kernel": compiled.metadata.name,
        "architecture": target[1],
        "arguments": description["arguments"] + [0] * hidden,
        "block": 32 * compiled.metadata.num_warps,
        "shared_memory": compiled.metadata.shared,
    }


def toml_lines(table: Table) -> str:
    return "".join(f"{key} = {json.dumps(table[key], ensure_ascii=False)}\n" for key in table)


def export(path: Path, capability: int) -> dict[str, bytes]:
    """A cubin and a description for each dtype and each choice of constants, by file name."""
    description = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    for key in ("source", "inputs", "outputs", "arguments"):
        if key not in description:
            raise Mistake(f"`{key}` is missing")
    for key in ("block", "shared_memory", "architecture"):
        if key in description:
            raise Mistake(f"leave `{key}` out: the export decides it")
    kernel = load_kernel(path.parent / description["source"], description.get("kernel", path.stem))
    given = description.pop("constants", {})
    lists = [value if isinstance(value, list) else [value] for value in given.values()]
    dtypes = description.get("dtypes", [None])

    files = {}
    for dtype, *values in itertools.product(dtypes, *lists):
        constants = dict(zip(given, values, strict=True))
        varied = [f"{k}-{constants[k]:d}" for k in sorted(given) if isinstance(given[k], list)]
        name = ".".join([path.stem, *([dtype] if len(dtypes) > 1 else []), *varied])
        compiled = compile_kernel(kernel, description, dtype, constants, capability)
        table = exported(description, name, compiled) | ({"dtypes": [dtype]} if dtype else {})
        text = f"# Exported from {path.name}.\n{toml_lines(table)}\n[constants]\n"
        files[f"{name}.cubin"] = compiled.asm["cubin"]
        files[f"{name}.toml"] = (text + toml_lines(constants)).encode()
    return files


def capability_of(architecture: str) -> int:
    match = re.fullmatch(r"sm_(\d+)a?", architecture)
    if match is None:
        raise argparse.ArgumentTypeError("write it as sm_90")
    return int(match[1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("description", type=Path, metavar="DESCRIPTION")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--architecture", type=capability_of, required=True, metavar="sm_90")
    options = parser.parse_args()
    try:
        if options.output.resolve() == options.description.resolve().parent:
            raise Mistake("export to another folder than the description's own")
        files = export(options.description, options.architecture)
        options.output.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (options.output / name).write_bytes(content)
            print(options.output / name)
    except (Mistake, OSError, ImportError, UnicodeError, tomllib.TOMLDecodeError) as error:
        print(f"{options.description}: {error}", file=sys.stderr)
        return 3
    return 0


if __name__ == "__main__":
    sys.exit(main())
