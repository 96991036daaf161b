"""Races the jit plugin's f16 add against Triton's: to the first result, and in host time per call.

Each round starts a fresh process with empty caches for each side. A side prints the seconds from
having its tensors on the GPU to having the first sums on the host, and then the seconds per call.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
LENGTH = 100003
BLOCK_N = 1024
BURSTS = 51
CALLS_IN_BURST = 200
FIGURES = (
    ("first result, from the start of the process", "ms", 1e3),
    ("first result, from tensors on the GPU", "ms", 1e3),
    ("host time per call", "us", 1e6),
)


def triton_side() -> None:
    import torch

    sys.path.insert(0, str(EXAMPLES / "triton"))
    from kernels import add

    a, b, out = (torch.ones(LENGTH, dtype=torch.float16).cuda() for _ in range(3))
    launch = add[(-(-LENGTH // BLOCK_N),)]
    start = time.perf_counter()
    launch(a, b, out, LENGTH, BLOCK_N)
    sums = out.cpu()
    print(time.perf_counter() - start, flush=True)
    assert bool((sums == 2).all())

    bursts = []
    for _ in range(BURSTS):
        start = time.perf_counter()
        for _ in range(CALLS_IN_BURST):
            launch(a, b, out, LENGTH, BLOCK_N)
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
    parser.add_argument("--triton-side", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.triton_side:
        triton_side()
        return

    program = options.build / "bin/aicf_first_call_bench"
    ours, theirs = [], []
    for _ in range(options.rounds):
        theirs.append(measure([sys.executable, __file__, "--triton-side"]))
        ours.append(measure([str(program), f"jit/add.BLOCK_N-{BLOCK_N}", str(LENGTH)]))
    print(f"{f'median of {options.rounds}':45}{'aicf':>13}{'Triton':>13}  speedup")
    for index, (name, unit, scale) in enumerate(FIGURES):
        jit, triton = (scale * statistics.median(r[index] for r in side) for side in (ours, theirs))
        print(f"{name:45}{jit:10.2f} {unit}{triton:10.2f} {unit}{triton / jit:8.1f}x")


if __name__ == "__main__":
    main()
