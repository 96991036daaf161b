"""Races the example GEMM as NVRTC compiles it against the same source as nvcc compiles it."""

import argparse
import json
import re
import subprocess
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
KERNELS = CHECKOUT / "examples/jit/kernels"
BLOCK_N = 256
SHAPES = ((4096, 4096, 4096), (8192, 3072, 768), (4096, 14336, 4096))


def build_with_nvcc(folder: Path) -> None:
    """Makes the variant jit/by_nvcc: the example's own description, around a ready cubin."""
    (folder / "by_nvcc.cu").write_text(
        "#include <cuda_bf16.h>\nusing T = __nv_bfloat16;\n"
        f'constexpr int BLOCK_K = 64, BLOCK_N = {BLOCK_N};\n#include "linear_gelu.cu"\n'
    )
    includes = [f"-I{path}" for path in (KERNELS, *CHECKOUT.glob("*/include"))]
    options = ["-std=c++20", "-O3", "-arch=sm_90a", "--expt-relaxed-constexpr", "-cubin"]
    subprocess.run(["nvcc", *options, *includes, "by_nvcc.cu"], cwd=folder, check=True)
    (folder / "by_nvcc.cu").unlink()
    text = (KERNELS / "linear_gelu.toml").read_text()
    text = re.sub(r"dtypes = .*", 'dtypes = ["bf16"]', text)
    text = re.sub(r"BLOCK_N = .*", f"BLOCK_N = {BLOCK_N}", text)
    (folder / "by_nvcc.toml").write_text(
        f'source = "by_nvcc.cubin"\nkernel = "linear_gelu"\n{text}'
    )


def race(aicf: Path, folder: Path) -> None:
    paths = json.dumps([str(KERNELS), str(folder)])
    (folder / "manifest.toml").write_text(f"plugins.jit.options.kernel_paths = {paths}\n")
    (folder / "cases.toml").write_text(
        "".join(
            f'[[case]]\nop = "gemm"\nattrs.activation = "gelu_tanh"\n'
            f'inputs = ["bf16:{m}x{k}", "bf16:{n}x{k}.T", "bias=bf16:{n}"]\n'
            for m, n, k in SHAPES
        )
    )
    ids = (f"jit/linear_gelu.BLOCK_N-{BLOCK_N}", "jit/by_nvcc")
    command = [str(aicf), "bench", str(folder / "cases.toml"), "--json", "--seconds", "0.3"]
    command += ["--manifest", str(folder / "manifest.toml"), "--only", ids[0], "--only", ids[1]]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    print(f"{report['device']}\n{'M x N x K':20}{'NVRTC us':>10}{'nvcc us':>10}  ratio  cuBLAS us")
    for shape, case in zip(SHAPES, report["cases"], strict=True):
        times = {candidate["id"]: candidate["time_us"] for candidate in case["candidates"]}
        nvrtc, nvcc = (times[name] for name in ids)
        print(
            f"{'x'.join(map(str, shape)):20}{nvrtc:10.1f}{nvcc:10.1f}{nvrtc / nvcc:7.3f}"
            f"{case['baseline_time_us']:11.1f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        build_with_nvcc(Path(folder))
        race(options.build / "bin/aicf", Path(folder))


if __name__ == "__main__":
    main()
