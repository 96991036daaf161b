"""Races the jit plugin's f16 add against Triton's: to the first result, and in host time per call.

Each round starts a fresh process with empty caches for each side. A side prints the seconds from
having its tensors on the GPU to having the first sums on the host, and then the seconds per call.
The aicf package takes part too, if it can be imported.
"""

import argparse
import functools
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
LENGTH = 100003
BLOCK_N = 1024
VARIANT = f"jit/add.BLOCK_N-{BLOCK_N}"
BURSTS = 51
CALLS_IN_BURST = 200
FIGURES = (
    ("first result, from the start of the process", "ms", 1e3),
    ("first result, from tensors on the GPU", "ms", 1e3),
    ("host time per call", "us", 1e6),
)


def python_side(side: str) -> None:
    import torch

    a, b, out = (torch.ones(LENGTH, dtype=torch.float16).cuda() for _ in range(3))
    call: Callable[[], object]
    if side == "triton":
        sys.path.insert(0, str(EXAMPLES / "triton"))
        kernel = importlib.import_module("kernels").add[(-(-LENGTH // BLOCK_N),)]
        call = functools.partial(kernel, a, b, out, LENGTH, BLOCK_N)
    else:
        add = importlib.import_module("aicf").add
        call = functools.partial(add, a, b, out=out, variant=VARIANT)
    start = time.perf_counter()
    call()
    sums = out.cpu()
    print(time.perf_counter() - start, flush=True)
    assert bool((sums == 2).all())

    bursts = []
    for _ in range(BURSTS):
        start = time.perf_counter()
        for _ in range(CALLS_IN_BURST):
            call()
        bursts.append((time.perf_counter() - start) / CALLS_IN_BURST)
        torch.cuda.synchronize()
    print(statistics.median(bursts))


def measure(command: list[str]) -> tuple[float, float, float]:
    with tempfile.TemporaryDirectory() as caches:
        names = ("AICF_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")
        environment = os.environ | {name: f"{caches}/{name}" for name in names}
        environment["AICF_MANIFEST"] = str(EXAMPLES / "jit/plugin_manifest.toml")
        start = time.perf_counter()
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            first = process.stdout.readline()
            whole = time.perf_counter() - start
            per_call = process.stdout.readline()
        if process.returncode != 0:
            sys.exit(f"{' '.join(command)} failed")
        return whole, float(first), float(per_call)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        python_side(options.side)
        return

    program = options.build / "bin/aicf_first_call_bench"
    sides = {
        "Triton": [sys.executable, __file__, "--side", "triton"],
        "aicf from C++": [str(program), VARIANT, str(LENGTH)],
    }
    if importlib.util.find_spec("aicf") is not None:
        sides["aicf from PyTorch"] = [sys.executable, __file__, "--side", "aicf"]
    with tempfile.TemporaryDirectory() as bytecode:
        # One round is unreported, so that no side pays for a cold disk or for missing bytecode.
        os.environ["PYTHONPYCACHEPREFIX"] = bytecode
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        with ThreadPoolExecutor() as pool:
            list(pool.map(measure, sides.values()))
        rounds = [{side: measure(sides[side]) for side in sides} for _ in range(options.rounds)]
    for index, (figure, unit, scale) in enumerate(FIGURES):
        print(f"{figure}, median of {options.rounds}")
        times = {side: statistics.median(each[side][index] for each in rounds) for side in sides}
        for side, seconds in times.items():
            print(f"  {side:20}{scale * seconds:10.2f} {unit}{times['Triton'] / seconds:8.1f}x")


if __name__ == "__main__":
    main()
