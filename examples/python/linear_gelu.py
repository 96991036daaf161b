"""One op with three kernels: in Triton, in TileLang, and on aicf's tile library.

python compile_tilelang.py
aicf bench example.linear_gelu f16:4096x4096 f16:4096x4096.T f16:4096 --plugin linear_gelu.py
"""

import ctypes
import importlib.util
from pathlib import Path

import torch
import triton
import triton.language as tl
import tvm_ffi
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

import aicf


@aicf.op(
    "example.linear_gelu",
    "a: T[m, k], b: T[k, n], bias: T[n] -> out: T[m, n]; T: f16; flops = 2 * m * n * k",
    samples="f16:256x128 f16:256x128.T f16:256",
)
def linear_gelu(a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
    return torch.nn.functional.gelu(torch.addmm(bias, a, b), approximate="tanh")


aicf.jit_kernel(
    linear_gelu,
    "../jit/kernels/linear_gelu.cu",
    grid="min(ceil_div(m, 128) * ceil_div(n, BLOCK_N), sm_count)",
    block=384,
    shared_memory="227 * 1024",
    architecture="sm_90a",
    constants={"BLOCK_K": 64, "BLOCK_N": 256},
    inputs={"b": "column_major"},
    arguments={
        "a": "tma_load(a, 128, BLOCK_K)",
        "b": "tma_load(b, BLOCK_K, BLOCK_N)",
        "out": "tma_store(out, BLOCK_N)",
    },
)


@triton.jit
def linear_gelu_kernel(
    a: tl.tensor, weight: tl.tensor, bias: tl.tensor, out: tl.tensor, n: tl.tensor, k: tl.tensor
) -> None:
    row, column = tl.program_id(0) * 128, tl.program_id(1) * 256
    total = tl.zeros((128, 256), tl.float32)
    for depth in range(0, k, 64):
        total = tl.dot(a.load([row, depth]), weight.load([column, depth]).T, total)
    columns = column + tl.arange(0, 256)[None, :]
    x = total + tl.load(bias + columns, mask=columns < n)
    out.store([row, column], x * tl.sigmoid(1.5957691216 * (x + 0.044715 * x * x * x)))


@aicf.kernel(linear_gelu)
def in_triton(a: Tensor, b: Tensor, bias: Tensor, out: Tensor) -> None:
    m, n = out.shape
    assert n % 8 == 0, "TMA stores 16 bytes at a time, also past the end of a row"
    tiles = [(a, [128, 64]), (b.T, [256, 64]), (out, [128, 256])]
    a_map, b_map, out_map = (TensorDescriptor.from_tensor(*tile) for tile in tiles)
    grid = (triton.cdiv(m, 128), triton.cdiv(n, 256))
    linear_gelu_kernel[grid](a_map, b_map, bias, out_map, n, a.shape[1], num_warps=8, num_stages=3)


COMPILED = Path(__file__).with_name("linear_gelu_tilelang.so")
if COMPILED.exists() and (tilelang := importlib.util.find_spec("tilelang")):
    # The module needs only TVM's runtime, which is far quicker to load than `import tilelang`.
    ctypes.CDLL(str(Path(str(tilelang.origin)).parent / "lib/libtvm_runtime.so"))
    module = tvm_ffi.load_module(COMPILED)

    @aicf.kernel(linear_gelu)
    def in_tilelang(a: Tensor, b: Tensor, bias: Tensor, out: Tensor) -> None:
        (m, n), k = out.shape, a.shape[1]
        assert m % 128 == 0 and n % 256 == 0 and k % 64 == 0 and k > 0
        module.main(a, b.T, bias, out)
