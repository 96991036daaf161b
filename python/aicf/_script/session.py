"""One run of a user's file, and the answers to what the plugin then asks of it."""

import hashlib
import importlib.machinery
import inspect
import os
import re
import sys
import types
from importlib import import_module
from pathlib import Path
from typing import Any

import aicf
from aicf import _authoring
from aicf._authoring import FLAGS, PRECISIONS, JitKernel, Kernel, Op
from aicf._script import cuda_source
from aicf._script.calls import LIBRARIES, Call, Mistake, explained, parameters_of
from aicf._script.reference import Reference

Reply = tuple[dict[str, Any], list[bytes]]

# Their versions decide what a file computes, or how fast.
PACKAGES = ("aicf", "numpy", "torch", "triton", "tvm_ffi")
FFI_USERS = re.compile(rb"(?m)^\s*(import|from) .*\b(tvm_ffi|tilelang|flashinfer|cutlass)\b")


def with_generated_inputs(op: Op) -> str:
    """The op's signature, in which each input that has a generator is marked as such."""
    signature = op.signature
    for name in op.inputs:
        found = re.search(rf"\b{re.escape(name)}\??\s*:[^,\[]*\[[^\]]*\]([\w ]*)", signature)
        if found is None or "->" in signature[: found.start()]:
            raise Mistake(f"{op.place}: {op.name} has no input `{name}` to generate")
        if not {"filled", "index"} & set(found[1].split()):
            signature = f"{signature[: found.start(1)]} filled{signature[found.start(1) :]}"
    return signature


class Session:
    def __init__(self, file: str, cache: str) -> None:
        self.file = Path(file)
        self.cache = cache
        self.files = {file}
        self.references: dict[str, Reference] = {}
        self.variants: dict[str, Any] = {}

    def answer(self, request: dict[str, Any], blobs: list[bytes]) -> Reply:
        task = request["do"]
        if task == "run":
            return self.run_file(), []
        call = Call(request["call"])
        if "op" in request:
            return self.references[request["op"]].answer(task, call, request, blobs)
        variant = self.variants[request["kernel"]]
        if task == "supported":
            return {"objection": variant.objection(call)}, []
        if task == "export":
            export = import_module("aicf._script.export").export
            return {"description": export(variant, call, request)}, []
        reply: Reply = variant.prepare(call)
        return reply

    def run_file(self) -> dict[str, Any]:
        source = self.file.read_bytes()
        declared = _authoring.declared = []
        try:
            self.execute(source)
            if not declared:
                raise Mistake("it declares nothing with aicf.op, aicf.kernel or aicf.jit_kernel")
            ops = [self.add_op(item) for item in declared if isinstance(item, Op)]
            kernels = [
                variant
                for item in declared
                if isinstance(item, Kernel)
                for variant in self.add(item)
            ]
            for rank, kernel in enumerate(
                reversed(kernels)
            ):  # the first serves until they are tuned
                kernel["rank"] = rank
            kernels += [cuda_source.describe(x) for x in declared if isinstance(x, JitKernel)]
        except (Exception, SystemExit) as error:
            return Mistake(explained(error)).fields() | {"files": sorted(self.files)}

        digest = hashlib.sha256(source)
        for file in sorted(self.files - {str(self.file)}):
            digest.update(Path(file).read_bytes())
        for name in PACKAGES:  # whichever the server has imported for others plays no part
            if re.search(rf"\b{name}\b".encode(), source) and name in sys.modules:
                digest.update(sys.modules[name].__version__.encode())
        self.files |= {str(item.source) for item in declared if isinstance(item, JitKernel)}
        contents = {"ops": ops, "kernels": kernels, "fingerprint": digest.hexdigest()[:32]}
        return contents | {"files": sorted(self.files)}

    def execute(self, source: bytes) -> None:
        """As Python imports it. It also learns which of the files beside it that takes."""
        folder = str(self.file.parent)
        sys.path.insert(0, folder)
        sys.dont_write_bytecode = True  # which goes by the second, and would miss a quick edit
        name = f"{aicf.__name__}_plugin_{self.file.stem}"
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = str(self.file)
        module.__spec__ = importlib.machinery.ModuleSpec(name, None, origin=module.__file__)
        earlier = set(sys.modules)
        if FFI_USERS.search(source):
            import_module("aicf._script.ffi_calls").intercept(self.cache, self.files)
        try:
            exec(compile(source, self.file, "exec", dont_inherit=True), vars(module))
        finally:
            for imported in set(sys.modules) - earlier:
                file = getattr(sys.modules[imported], "__dict__", {}).get("__file__") or ""
                if file.startswith(folder + os.sep) and not file.startswith(LIBRARIES):
                    self.files.add(file)

    def add_op(self, op: Op) -> dict[str, Any]:
        self.references[op.name] = Reference(op)
        return {
            "name": op.name,
            "about": (inspect.getdoc(op.reference) or "").partition("\n")[0],
            "signature": with_generated_inputs(op),
            "samples": op.samples,
            "has_validator": op.validate is not None,
            "place": op.place,
        }

    def add(self, kernel: Kernel) -> list[dict[str, Any]]:
        variants = import_module("aicf._script.variants").variants_of(kernel)
        self.variants |= {variant.name: variant for variant in variants}
        flags = 0
        for flag in kernel.flags:
            flags |= FLAGS[flag]
        return [
            {
                "name": variant.name,
                "op": kernel.op,
                "device": kernel.device,
                "flags": flags,
                "precision": PRECISIONS.index(kernel.precision),
                "samples": kernel.samples,
                "parameters": list(parameters_of(kernel.launcher)),
                "uses_triton": variant.uses_triton,
                "place": kernel.place,
            }
            for variant in variants
        ]
