"""An autotuned Triton kernel for the built-in `gemm`. Each configuration becomes a variant."""

import torch
import triton
import triton.language as tl
from torch import Tensor

import aicf

TILES = [(128, 256, 64, 8, 3), (128, 128, 64, 4, 4), (64, 128, 64, 4, 4), (32, 64, 128, 4, 4)]


@triton.autotune(
    [
        triton.Config({"TILE_M": m, "TILE_N": n, "TILE_K": k}, num_warps=warps, num_stages=stages)
        for m, n, k, warps, stages in TILES
    ],
    key=["m", "n", "k"],
)
@triton.jit
def matmul_kernel(
    a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    a_row: tl.tensor,
    a_column: tl.tensor,
    b_row: tl.tensor,
    b_column: tl.tensor,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    TILE_K: tl.constexpr,
) -> None:
    # Blocks go down bands of eight tiles, so that neighbours share operands in the L2 cache.
    per_band = 8 * tl.cdiv(n, TILE_N)
    band, place = tl.program_id(0) // per_band, tl.program_id(0) % per_band
    height = tl.minimum(tl.cdiv(m, TILE_M) - 8 * band, 8)
    rows = (8 * band + place % height) * TILE_M + tl.arange(0, TILE_M)
    columns = place // height * TILE_N + tl.arange(0, TILE_N)
    depths = tl.arange(0, TILE_K)

    a_tile = a + (rows % m)[:, None] * a_row + depths[None, :] * a_column
    b_tile = b + depths[:, None] * b_row + (columns % n)[None, :] * b_column
    total = tl.zeros((TILE_M, TILE_N), tl.float32)
    for done in range(0, k, TILE_K):
        left = tl.load(a_tile, mask=depths[None, :] < k - done, other=0)
        right = tl.load(b_tile, mask=depths[:, None] < k - done, other=0)
        total = tl.dot(left, right, total)
        a_tile += TILE_K * a_column
        b_tile += TILE_K * b_row
    inside = (rows[:, None] < m) & (columns[None, :] < n)
    tl.store(out + rows[:, None] * n + columns[None, :], total, mask=inside)


@aicf.kernel("gemm", flags="deterministic", samples="f16:256x256 f16:256x256")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    assert a.dtype == b.dtype and a.dtype in (torch.float16, torch.bfloat16)
    (m, k), (_, n) = a.shape, b.shape
    out = torch.empty((m, n), dtype=a.dtype, device=a.device)

    def grid(tile: dict[str, int]) -> tuple[int]:
        return (triton.cdiv(m, tile["TILE_M"]) * triton.cdiv(n, tile["TILE_N"]),)

    matmul_kernel[grid](a, b, out, m, n, k, *a.stride(), *b.stride())
    return out
