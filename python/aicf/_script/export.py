"""Writes a Triton launch as a cubin and a JIT description."""

import hashlib
import re
from pathlib import Path
from typing import Any

from torch._subclasses.fake_tensor import FakeTensorMode

from aicf._script import calls
from aicf._script.calls import Call, Declined
from aicf._script.cuda_source import toml_text
from aicf._script.symbols import SymbolicRecorder, allow_symbols_in_powers
from aicf._script.triton_launches import Launch, flattened
from aicf._script.variants import Variant


def word_of(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value).lower()


def claims_of(tape: SymbolicRecorder, passed: set[str]) -> list[str]:
    """An attribute that is not claimed is at its default. One that is must be as it was here."""
    claims = []
    reals = {real.attribute.name: real for real in tape.reals}
    for each in tape.call.attributes:
        name = each.name
        if (
            name in reals
            and name in passed
            and not reals[name].is_used
            and each.default is not None
        ):
            claims.append(name)
        elif each.value == each.default:
            continue
        elif each.type in (calls.INT, calls.BOOL, calls.ENUM) and each.value is not None:
            value = each.value if each.type == calls.ENUM else int(each.value)
            if name == "axis" and each.value >= 0:  # which a description counts from the end
                value = each.value - len(tape.call.inputs[0].shape)
            claims.append(f"{name}={value}" if each.type == calls.ENUM else name)
            tape.needs.append(f"{name} == {value}")
        else:
            raise Declined(f"a description cannot fix {name}; leave it at its default")
    return claims


def sample_of(call: Call) -> str:
    words = [
        f"{x.name}={x.dtype}:{'x'.join(map(str, x.shape))}@{','.join(map(str, x.strides))}"
        if x.shape
        else f"{x.name}={x.dtype}:scalar"
        for x in call.inputs
    ]
    words += [f"{x.name}={word_of(x.value)}" for x in call.attributes if x.value != x.default]
    return " ".join(words)


def description_of(variant: Variant, tape: SymbolicRecorder, launch: Launch) -> dict[str, Any]:
    compiled, kernel, call = launch.exact.result(), variant.kernel, tape.call
    facts = compiled.metadata
    own = [buffer for buffer in tape.buffers.values() if buffer.operand is None]
    if facts.num_ctas != 1 or facts.launch_cooperative_grid or facts.global_scratch_size or own[1:]:
        raise Declined("it needs a cluster, a cooperative grid, descriptors or two scratch tensors")
    kinds, assumed = zip(*launch.exact.specialisation, strict=True)
    pairs = zip(flattened(kinds, assumed), flattened(kinds, launch.values), strict=True)
    arguments = [tape.argument_for(kind, fact, value) for (kind, fact), (_, value) in pairs]
    target = re.search(r"^\.target (\w+)", compiled.asm["ptx"], re.MULTILINE)
    assert target is not None
    table = {
        "kernel": facts.name,
        "architecture": target[1],
        "inputs": [tape.lines[x.name] for x in call.inputs],
        "outputs": [tape.lines[x.name] for x in call.outputs],
        "arguments": [*filter(None, arguments), 0, 0],  # and Triton's two scratch pointers
        "grid": [tape.text_of(count) for count in launch.grid],
        "block": 32 * facts.num_warps,
        "shared_memory": facts.shared,
        "understands": claims_of(tape, set(re.findall(r"f\d\d\((\w+)\)", str(arguments)))),
        # Whether it accepts a problem now depends on the batch size.
        "flags": list({"deterministic" if x == "batch_invariant" else x: 0 for x in kernel.flags}),
        "precision": kernel.precision,
    }
    if own:
        table["workspace"] = tape.text_of(own[0].size)
    return table | {"requires": tape.requirements()}


def export(variant: Variant, call: Call, request: dict[str, Any]) -> str:
    tape = SymbolicRecorder(call, variant.configuration)
    allow_symbols_in_powers(tape)
    with FakeTensorMode(shape_env=tape.shapes):
        variant.record(tape)
    if len(tape.steps) != 1 or not isinstance(tape.steps[0], Launch):
        raise Declined(f"a description holds one launch, and it takes {len(tape.steps)} steps")
    table: dict[str, Any] = {"version": 1, "op": variant.kernel.op}
    if "." in variant.kernel.op and request["signature"]:
        table["signature"] = request["signature"]
    table |= description_of(variant, tape, tape.steps[0])

    # Problems that need the same code and the same description share their files.
    name = f"{variant.name[:55]}.{hashlib.sha256(repr(table).encode()).hexdigest()[:8]}"
    table |= {"source": f"{name}.cubin", "samples": [sample_of(call)]}
    description = Path(request["folder"]) / f"{name}.toml"
    try:
        description.parent.mkdir(0o755, parents=True, exist_ok=True)
        description.with_suffix(".cubin").write_bytes(tape.steps[0].exact.result().asm["cubin"])
        description.write_text(
            f"# Exported from {variant.kernel.place}.\n{toml_text(table)}", "utf-8"
        )
    except OSError as error:
        raise calls.Failure(str(error)) from None
    return str(description)
