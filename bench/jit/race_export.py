"""Races the Triton kernels of examples/python, as `aicf export` writes them, against Triton's own
launch of the same functions. The .py files, which aicf replays, race too.

Usage: python bench/jit/race_export.py
"""

import functools
import importlib
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

import aicf

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples/python"
sys.path[:0] = [str(ROOT / "bench"), str(EXAMPLES)]
graph_race = importlib.import_module("graph_race")

# The file, its launcher, the op, the inputs' shapes and the attributes.
Case = tuple[str, str, str, list[tuple[int, ...]], dict[str, float]]
CASES: list[Case] = [
    ("matmul", "matmul", "gemm", [(4096, 4096)] * 2, {}),
    ("softmax", "row_per_block", "example.softmax", [(8192, 4000)], {"scale": 0.5}),
    ("causal_attention", "flash", "example.causal_attention", [(2, 16, 2048, 128)] * 3, {}),
]


def export(folder: Path, case: Case) -> dict[str, str]:
    file, _, op, shapes, attributes = case
    words = [op, *(f"f16:{'x'.join(map(str, shape))}" for shape in shapes)]
    words += [f"{name}={value}" for name, value in attributes.items()]
    words += ["--plugin", str(EXAMPLES / f"{file}.py"), "-o", str(folder / "kernels"), "--json"]
    command = [sys.executable, "-m", "aicf", "export", *words, f"--manifest={folder}/bare.toml"]
    report: dict[str, str] = json.loads(subprocess.check_output(command))["cases"][0]
    return report


def race(case: Case, exported: dict[str, str]) -> None:
    file, launcher, op, shapes, attributes = case
    variants = f"jit/{Path(exported['file']).stem}", exported["variant"]
    sides: list[Any] = [getattr(importlib.import_module(file), launcher)]
    sides += [functools.partial(aicf.run, op, variant=variant) for variant in variants]
    sides = [functools.partial(side, **attributes) for side in sides]
    inputs = [
        [torch.randn(shape, dtype=torch.float16, device="cuda") for shape in shapes]
        for _ in range(4)
    ]
    for side in sides[1:]:
        torch.testing.assert_close(side(*inputs[0]), sides[0](*inputs[0]))
    calls = 16
    graphs = [graph_race.capture(side, inputs, calls) for side in sides]
    rounds = [graph_race.race(graphs, calls) for _ in range(5)]
    own, cubin, replayed = torch.tensor(rounds).median(0).values.tolist()
    print(
        f"{file:18}{own:9.1f} us{cubin / own:10.3f}{replayed / own:10.3f}  {variants[1]}",
        flush=True,
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "bare.toml").write_text("gate = 'load'\n")
        (folder / "jit.toml").write_text(
            "gate = 'load'\nplugins.jit.options.kernel_paths = ['kernels']\n"
        )
        with ThreadPoolExecutor() as threads:
            exported = list(threads.map(functools.partial(export, folder), CASES))
        aicf.configure(manifest=folder / "jit.toml")
        print(f"{torch.cuda.get_device_name()}: Triton's time, and the others' as shares of it")
        print(f"{'':18}{'Triton':>12}{'exported':>10}{'.py':>10}")
        with torch.cuda.stream(torch.cuda.Stream()):
            for case, files in zip(CASES, exported, strict=True):
                race(case, files)


if __name__ == "__main__":
    main()
