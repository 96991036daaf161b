"""The JIT description of a .cu kernel, from its op's signature and its parameters' names."""

import json
import re
from typing import Any

from aicf._arrays import LONG_NAMES
from aicf._authoring import JitKernel
from aicf._script.calls import Mistake

OPERAND = re.compile(r"(\w+)(\??)\s*:\s*([\w|\s]+)\[([^\]]*)\]")
ATTRIBUTE = re.compile(r"(\w+)\s*:\s*([\w|\s]+?)\s*=")
PLAIN_TYPES = ("int", "float", "bool", "dtype", "ints")
SCALARS = {"int": "i32", "int32_t": "i32", "unsigned": "i32", "float": "f32", "double": "f64"}
SETS = {"float": ["f16", "bf16", "f32"], "fp8": ["f8e4m3", "f8e5m2"]}


def toml_text(table: dict[str, Any]) -> str:
    keys = {key: value for key, value in table.items() if key != "constants"}
    keys |= {f"constants.{key}": value for key, value in table.get("constants", {}).items()}
    lines = []
    for key, value in keys.items():
        text = json.dumps(value, ensure_ascii=False)
        if len(text) > 80:
            text = json.dumps(value, ensure_ascii=False, indent=2)
        lines.append(f"{key} = {text}\n")
    return "".join(lines)


def split(text: str, brackets: str) -> list[str]:
    """At the commas outside those brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in brackets[::2]) - (character in brackets[1::2])
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def kernel_in(source: str, wanted: str | None) -> tuple[str, list[tuple[str, str]]]:
    """Its name, and the type and name of each parameter."""
    code = re.sub(r"//[^\n]*|/\*.*?\*/", " ", source, flags=re.DOTALL)
    code = re.sub(r"__(launch_bounds|cluster_dims|maxnreg)__\s*\((\([^()]*\)|[^()])*\)", " ", code)
    found = dict(re.findall(r"__global__\s+void\s+(\w+)\s*\(([^{;]*)\)\s*\{", code))
    name = wanted or next(iter(found), "")
    if name.partition("<")[0] not in found or (wanted is None and len(found) > 1):
        raise Mistake(f"give `kernel`, among those that it has: {', '.join(found) or 'none'}")
    parameters = (
        re.fullmatch(r"(.*?)(\w+)", x, re.S) for x in split(found[name.partition("<")[0]], "<>()")
    )
    return name, [(match[1], match[2]) for match in parameters if match]


def argument_for(kind: str, name: str, given: dict[str, str]) -> str:
    if name in given:
        return given[name]
    if "Tma" in kind or "TileStore" in kind:
        raise Mistake(f'give its tile, as in arguments={{"{name}": "tma_load({name}, 128, 64)"}}')
    for word, function in (("Span", "span"), ("GlobalMatrix", "matrix")):
        if word in kind:
            return f"{function}({name})"
    scalar = None if "*" in kind else SCALARS.get(kind.replace("const", "").strip())
    return f"{scalar}({name})" if scalar else name


def dtypes_of(word: str, statements: list[str]) -> list[str]:
    for statement in statements:
        name, colon, choices = statement.partition(":")
        if colon and name.strip() == word:
            word = choices
    words = [each.strip() for each in word.split("|")]
    return [
        x
        for each in words
        for x in ([each] if each in LONG_NAMES else SETS.get(each, SETS["float"]))
    ]


def description_of(kernel: JitKernel) -> dict[str, Any]:
    declaration, *statements = kernel.op.signature.split(";")
    given = dict(kernel.description)
    name, parameters = kernel_in(kernel.source.read_text(encoding="utf-8"), given.get("kernel"))
    named = given.pop("arguments") if isinstance(given.get("arguments"), dict) else {}
    arguments = given.get("arguments") or [argument_for(*each, named) for each in parameters]
    used = set(re.findall(r"\w+", str([arguments, given.get("requires", "")])))
    table: dict[str, Any] = {"version": 1, "op": kernel.op.name, "source": kernel.source.name}
    table |= {"kernel": name, "arguments": arguments, "understands": []}

    for key, side in zip(("inputs", "outputs"), declaration.split("->"), strict=True):
        table[key] = []
        layouts = given.pop(key) if isinstance(given.get(key), dict) else {}
        for operand, optional, dtype, shape in OPERAND.findall(side):
            if optional and operand not in used:
                continue
            choices = dtypes_of(dtype.strip(), statements)
            is_t = len(choices) > 1 or dtype.strip() == "T"
            if is_t:
                table.setdefault("dtypes", choices)
            lengths = [x.lstrip("#") for x in split(shape, "()")] or ["1"]
            lengths = [{"...": "rows" if len(lengths) > 1 else "n"}.get(x, x) for x in lengths]
            words = f"{' optional' * bool(optional)} {layouts.get(operand, '')}".rstrip()
            element = "T" if is_t else choices[0]
            table[key].append(f"{operand}: {element}[{', '.join(lengths)}]{words}")
    for attribute, kind in ATTRIBUTE.findall(OPERAND.sub("", declaration)):
        if attribute in used or "attributes" in used:
            values = "" if kind in PLAIN_TYPES else "=" + "".join(kind.split())
            table["understands"].append(attribute + values)
    return table | given


def describe(kernel: JitKernel) -> dict[str, Any]:
    try:
        table = description_of(kernel)
    except (Mistake, OSError, ValueError) as error:
        raise Mistake(f"{kernel.place}: {kernel.source.name}: {error}") from None
    # The jit plugin names variants after this path, and looks for the source beside it.
    path = kernel.source.with_name(re.sub(r"\W+", "_", table["kernel"]).strip("_") + ".cu")
    fields = {"op": kernel.op.name, "place": kernel.place}
    return fields | {"source": str(path), "description": toml_text(table)}
