#!/usr/bin/env python3
"""Races gemm_quantized and gemm_grouped, untuned, against Humming, DeepGEMM and torch._grouped_mm.

All sides run in this process, as CUDA graphs in shuffled rounds, with weights that rotate through
several times the L2 cache. Each side's result is first compared with a plain product.
"""

import argparse
import copy
import dataclasses
import functools
import statistics
from collections.abc import Callable
from typing import Any

import torch
from graph_race import calls_in_graph, capture, copies_past_cache, race
from torch import Tensor

import aicf

GROUP = 128
LLAMA = [(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336)]
# Layers of Qwen2.5-7B and Phi-3.
OTHERS = [(4608, 3584), (3584, 18944), (16384, 3072)]


@dataclasses.dataclass(frozen=True)
class Case:
    m: int
    n: int
    k: int
    experts: int = 0

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}" + f" over {self.experts}" * bool(self.experts)


@dataclasses.dataclass(frozen=True)
class Side:
    function: Callable[..., Tensor]
    inputs: list[tuple[Any, ...]]
    expected: Tensor


Sides = Callable[[Case], tuple[Side, int]]  # with the bytes of weights that a call reads


def noise(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda")


def spread(scales: Tensor, rows: int, like: Tensor) -> Tensor:
    """Each element's own scale."""
    wide = scales.float().repeat_interleave(rows, 0).repeat_interleave(GROUP, 1)
    return wide[: like.shape[0], : like.shape[1]]


@functools.cache
def u4_layer(n: int, k: int) -> tuple[aicf.Packed, Tensor, Tensor]:
    """Packed codes, their scales, and the weights that those stand for."""
    codes = torch.randint(16, (n, k), dtype=torch.uint8, device="cuda")
    scales = (noise(-(-k // GROUP), n).abs() / 64).T
    packed = aicf.pack("gemm_quantized", "weight", codes[:, ::2] | codes[:, 1::2] << 4)
    return packed, scales, ((codes.float() - 8) * spread(scales, 1, codes)).bfloat16()


def our_u4(case: Case) -> tuple[Side, int]:
    packed, scales, weight = u4_layer(case.n, case.k)
    a, size = noise(case.m, case.k), packed.data.nbytes + scales.nbytes
    inputs = [
        (a, dataclasses.replace(packed, data=packed.data.clone()), scales.clone())
        for _ in range(copies_past_cache(size))
    ]
    return Side(aicf.gemm_quantized, inputs, a @ weight.T), size


@functools.cache
def humming_layers(n: int, k: int) -> list[Any]:
    from humming.layer import HummingLayer

    config = {"dtype": "uint4", "group_size": GROUP}
    layer = HummingLayer(shape_n=n, shape_k=k, weight_config=config, torch_dtype=torch.bfloat16)
    layer.cuda().load_from_unquantized(u4_layer(n, k)[2])
    layer.transform()
    return [copy.deepcopy(layer) for _ in range(copies_past_cache(n * k * 33 // 64))]


def humming(case: Case) -> Side:
    a = noise(case.m, case.k)
    inputs = [(layer,) for layer in humming_layers(case.n, case.k)]
    return Side(lambda layer: layer(a), inputs, a @ u4_layer(case.n, case.k)[2].T)


def fp8_side(case: Case, function: Callable[..., Tensor]) -> Side:
    a, a_scales = aicf.run("aicf.quantize", noise(case.m, case.k))
    weight = (noise(case.n, case.k) * 64).to(torch.float8_e4m3fn)
    scales = noise(-(-case.n // GROUP), -(-case.k // GROUP)).float().abs() / 4096
    rows = (a.float() * spread(a_scales.T, 1, a)).bfloat16()
    expected = rows @ (weight.float() * spread(scales, GROUP, weight)).bfloat16().T
    copies = copies_past_cache(weight.nbytes + 2 * case.m * case.n)
    return Side(
        function, [(a, a_scales.T, weight.clone(), scales) for _ in range(copies)], expected
    )


def our_fp8(case: Case) -> tuple[Side, int]:
    def multiply(a: Tensor, a_scales: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
        return aicf.gemm_quantized(a, weight, scales, a_scales=a_scales, group_rows=GROUP)

    return fp8_side(case, multiply), case.n * case.k


def deep_gemm(case: Case) -> Side:
    import deep_gemm

    def multiply(a: Tensor, a_scales: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
        out = torch.empty(case.m, case.n, dtype=torch.bfloat16, device="cuda")
        deep_gemm.fp8_gemm_nt((a, a_scales), (weight, scales), out)
        return out

    return fp8_side(case, multiply)


def experts_side(case: Case, function: Callable[..., Tensor]) -> Side:
    """The rows are spread evenly."""
    bounds = [case.m * expert // case.experts for expert in range(case.experts + 1)]
    ends = torch.tensor(bounds[1:], dtype=torch.int32, device="cuda")
    a, weight = noise(case.m, case.k), noise(case.experts, case.n, case.k)
    expected = torch.cat(
        [a[i:j] @ w.T for i, j, w in zip(bounds, bounds[1:], weight, strict=False)]
    )
    copies = copies_past_cache(touched_bytes(case))
    return Side(function, [(a, weight.clone(), ends) for _ in range(copies)], expected)


def touched_bytes(case: Case) -> int:
    return 2 * min(case.m, case.experts) * case.n * case.k


def our_experts(case: Case) -> tuple[Side, int]:
    return experts_side(case, aicf.gemm_grouped), touched_bytes(case)


def grouped_mm(case: Case) -> Side:
    return experts_side(case, lambda a, w, ends: torch._grouped_mm(a, w.mT, offs=ends))


def graph_of(case: Case, side: Side, calls: int, tolerance: float = 1e-2) -> torch.cuda.CUDAGraph:
    expected = side.expected.float()
    error = (side.function(*side.inputs[0]).float() - expected).norm() / expected.norm()
    if not error < tolerance:
        raise SystemExit(f"race_quantized: a result for {case} is off by {error:.3g}")
    return capture(side.function, side.inputs, calls)


def compare(case: Case, make_ours: Sides, make_peer: Callable[[Case], Side]) -> float:
    ours, size = make_ours(case)
    flops = 2 * case.m * case.n * case.k
    calls = calls_in_graph(len(ours.inputs), flops, size)
    peer = make_peer(case)
    # Humming rounds the weights to four bits again, in its own way.
    peer_graph = graph_of(case, peer, calls, 0.2 if make_peer is humming else 1e-2)
    own, other = race([graph_of(case, ours, calls), peer_graph], calls)
    print(
        f"  {case!s:32} {own:8.1f} us {size / own / 1e6:5.2f} TB/s {flops / own / 1e6:5.0f} TFLOP/s"
        f"   peer {other:8.1f} us   {other / own:.2f}x"
    )
    return other / own


def layers(shapes: list[tuple[int, int]], *rows: int) -> list[Case]:
    return [Case(m, n, k) for m in rows for n, k in shapes]


EXPERTS = [
    *(Case(m, 14336, 4096, 8) for m in (8192, 64)),
    *(Case(m, 1536, 2048, 128) for m in (32768, 256, 8)),
]
SUITES: dict[str, tuple[list[Case], Sides, Callable[[Case], Side]]] = {
    "u4_few": (layers(LLAMA, 1, 16), our_u4, humming),
    "u4_many": (layers(LLAMA, 128, 2048), our_u4, humming),
    "u4_others": (layers(OTHERS, 4, 48, 700), our_u4, humming),
    "fp8": (layers(LLAMA, 128, 4096), our_fp8, deep_gemm),
    "experts": (EXPERTS, our_experts, grouped_mm),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", choices=SUITES, help="each needs its peer installed")
    print(torch.cuda.get_device_name())
    with torch.cuda.stream(torch.cuda.Stream()):
        for name in parser.parse_args().suites:
            print(name)
            cases, ours, peer = SUITES[name]
            ratios = [compare(case, ours, peer) for case in cases]
            mean = statistics.geometric_mean(ratios)
            print(f"  geometric mean {mean:.2f}x, least {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
