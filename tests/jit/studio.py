"""A folder of kernels for one test, and the command with the jit plugin alone."""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cli"))
from sandbox import BUILD, Sandbox, main

__all__ = ["BUILD", "EXAMPLES", "SKIPPED", "Studio", "compilations", "export_triton", "main"]

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SKIPPED = 77

RELU_SOURCE = """\
__global__ void relu(const T* x, T* out, int64_t n) {
  const int64_t i = int64_t{blockIdx.x} * BLOCK + threadIdx.x;
  if (i < n) out[i] = x[i] < T(0) ? T(0) : x[i];
}
"""
RELU = {
    "version": 1,
    "op": "relu",
    "dtypes": ["f32"],
    "inputs": ["x: T[n]"],
    "outputs": ["out: T[n]"],
    "arguments": ["x", "out", "n"],
    "grid": "ceil_div(n, BLOCK)",
    "block": "BLOCK",
    "BLOCK": 128,
}


def compilations(log: str) -> list[str]:
    """The variants that NVRTC compiled, by a debug log."""
    return sorted(re.findall(r"jit: compiled (\S+) for", log))


def export_triton(description: Path, folder: Path) -> subprocess.CompletedProcess[str]:
    script = BUILD / "share/aicf/export_triton.py"
    words = ["-B", str(script), str(description), "-o", str(folder), "--architecture", "sm_90"]
    return subprocess.run([sys.executable, *words], capture_output=True, text=True, check=False)


class Studio(Sandbox):
    device = "sm_90"

    def setUp(self) -> None:
        super().setUp()
        self.kernels = self.folder / "kernels"
        self.kernels.mkdir()
        self.environment["AICF_LOG"] = "debug"
        self.use_options()

    def use_options(self, **options: object) -> None:
        library = json.dumps(str(BUILD / "lib/aicf/plugins/jit.so"))
        lines = [
            f"{k} = {json.dumps(v)}\n" for k, v in ({"kernel_paths": ["kernels"]} | options).items()
        ]
        head = f"gate = 'off'\nbundled = false\n[plugins.jit]\npath = {library}\n"
        self.use_manifest(head + "[plugins.jit.options]\n" + "".join(lines))

    def use_examples(self, *patterns: str) -> None:
        for pattern in patterns:
            for file in (EXAMPLES / "jit/kernels").glob(pattern):
                shutil.copy(file, self.kernels)

    def describe(self, name: str, changes: Mapping[str, object]) -> None:
        """Writes RELU, a key to a line, with changes. None drops a key; capitals are constants."""
        lines = (
            f"{'constants.' * key.isupper()}{key} = {json.dumps(value)}\n"
            for key, value in {**RELU, **changes}.items()
            if value is not None
        )
        self.write(f"kernels/{name}.toml", "".join(lines))

    def add_kernel(self, name: str = "relu", code: str = RELU_SOURCE, /, **changes: object) -> None:
        self.describe(name, changes)
        self.write(f"kernels/{name}.cu", code)

    def edit(self, name: str, old: str, new: str) -> None:
        text = (self.folder / name).read_text(encoding="utf-8")
        self.assertIn(old, text)
        self.write(name, text.replace(old, new))

    def verdicts(self, problem: str, status: int = 0) -> dict[str, str]:
        """For each variant of the op, why it declines the problem, or "" if it fits."""
        candidates = self.json(f"explain {problem}", status)["candidates"]
        return {c["id"]: "" if c["priority"] else c["reason"] for c in candidates}
