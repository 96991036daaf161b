"""Compiles the TileLang kernel of linear_gelu.py to a tvm-ffi module beside it. It needs no GPU."""

from pathlib import Path

import tilelang
import tilelang.language as T

m, n, k = T.dynamic("m"), T.dynamic("n"), T.dynamic("k")


@T.prim_func
def main(  # noqa: ANN201
    a: T.Tensor((m, k), "float16"),
    weight: T.Tensor((n, k), "float16"),
    bias: T.Tensor((n,), "float16"),
    out: T.Tensor((m, n), "float16"),
):
    with T.Kernel(T.ceildiv(m, 128), T.ceildiv(n, 256), threads=256) as (row, column):
        a_shared = T.alloc_shared((128, 64), "float16")
        weight_shared = T.alloc_shared((256, 64), "float16")
        total = T.alloc_fragment((128, 256), "float32")
        T.assume(m % 128 == 0)  # as the launcher asserts; then it loads 16 bytes at a time
        T.assume(n % 256 == 0)
        T.assume(k % 64 == 0)
        T.clear(total)
        for depth in T.Pipelined(T.ceildiv(k, 64), num_stages=2):
            T.copy(a[row * 128, depth * 64], a_shared)
            T.copy(weight[column * 256, depth * 64], weight_shared)
            T.gemm(a_shared, weight_shared, total, transpose_B=True)
        for i, j in T.Parallel(128, 256):
            x = total[i, j] + bias[column * 256 + j]
            total[i, j] = x * T.sigmoid(1.5957691216 * (x + 0.044715 * x * x * x))
        T.copy(total, out[row * 128, column * 256])


# With TMA, the module would need the whole of `import tilelang`, and not just TVM's runtime.
kernel = tilelang.compile(
    main,
    target={"kind": "cuda", "arch": "sm_90a"},
    execution_backend="tvm_ffi",
    pass_configs={"tl.disable_tma_lower": True, "tl.disable_warp_specialized": True},
)
kernel.export_library(str(Path(__file__).with_name("linear_gelu_tilelang.so")))
