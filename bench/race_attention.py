#!/usr/bin/env python3
"""Races aicf.attention, untuned, against cuDNN, PyTorch's flash backend and FlashInfer.

All sides run in this process on the same inputs, as CUDA graphs in shuffled rounds, with inputs
that rotate through several times the L2 cache. Each result is compared with the peer's first.
"""

import argparse
import statistics
from collections.abc import Callable
from dataclasses import dataclass

import torch
from graph_race import calls_in_graph, capture, copies_past_cache, race
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import aicf

PAGE = 16

Inputs = tuple[Tensor, Tensor, Tensor]
Side = Callable[[Tensor, Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Case:
    batch: int
    queries: int
    keys: int
    causal: bool = False
    heads: int = 32
    kv_heads: int = 8
    size: int = 128

    def __str__(self) -> str:
        return (
            f"{self.batch}x{self.queries}x{self.keys} {self.heads}/{self.kv_heads}x{self.size}"
            + " causal" * self.causal
        )

    def flops(self) -> float:
        pairs = self.queries * (self.keys - self.causal * (self.queries - 1) / 2)
        return 4 * self.batch * self.heads * self.size * pairs

    def cache_bytes(self) -> int:
        return 4 * self.batch * self.kv_heads * self.keys * self.size


PREFILL = [
    *(Case(b, n, n, True) for b, n in [(16, 1024), (4, 4096), (1, 16384), (1, 512)]),
    Case(4, 4096, 4096),
    Case(4, 4096, 4096, True, 16, 8, 256),
    Case(8, 1024, 1024, True, 12, 12, 64),
    Case(64, 197, 197, False, 12, 12, 64),
]
DECODE = [
    Case(b, 1, n)
    for b, n in [(1, 1024), (1, 8192), (1, 65536), (16, 1024), (16, 8192), (128, 2048)]
]
# Qwen2.5-7B, Phi-3, Llama-3.2-1B, Gemma 3, Llama-2-7B, Whisper, BERT and FLUX.
OTHER_PREFILL = [
    Case(2, 3000, 3000, True, 28, 4),
    Case(4, 2048, 2048, True, 32, 32, 96),
    Case(2, 8192, 8192, True, 32, 8, 64),
    Case(1, 2048, 2048, True, 8, 4, 256),
    Case(1, 2048, 2048, True, 32, 32),
    Case(8, 1500, 1500, False, 20, 20, 64),
    Case(32, 512, 512, False, 16, 16, 64),
    Case(1, 4608, 4608, False, 24, 24),
]
MASKED = [
    Case(1, 512, 512, True),
    Case(4, 2048, 2048, True),
    Case(8, 1024, 1024, True, 12, 12, 64),
    Case(1, 128, 128, False, 12, 12, 64),
    Case(32, 512, 512, False, 12, 12, 64),
]
OTHER_DECODE = [
    Case(1, 1, 32768, False, 28, 4),
    Case(8, 1, 4096, False, 32, 32, 96),
    Case(32, 1, 4096, False, 32, 8, 64),
    Case(4, 1, 8192, False, 8, 4, 256),
    Case(1, 1, 4096, False, 32, 32),
    Case(20, 1, 3000, False, 64, 8),
    Case(8, 8, 4096, False, 64, 8),
    Case(1, 1, 16384, False, 4, 1, 256),
]


def noise(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda")


def make_inputs(case: Case, paged: bool = False) -> list[Inputs]:
    """Heads lie within tokens, as in a model, except in the cache of a dense decode."""

    def cache() -> Tensor:
        if paged:
            pages = case.batch * case.keys // PAGE
            return noise(pages, PAGE, case.kv_heads, case.size).transpose(1, 2)
        if case.queries < case.keys:
            return noise(case.batch, case.kv_heads, case.keys, case.size)
        return noise(case.batch, case.keys, case.kv_heads, case.size).transpose(1, 2)

    return [
        (noise(case.batch, case.queries, case.heads, case.size).transpose(1, 2), cache(), cache())
        for _ in range(copies_past_cache(case.cache_bytes()))
    ]


def pytorch(case: Case, backend: SDPBackend, mask: Tensor | None = None) -> Side:
    is_causal = case.causal and mask is None

    def side(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        with sdpa_kernel(backend):
            return scaled_dot_product_attention(q, k, v, mask, is_causal=is_causal, enable_gqa=True)

    return side


def flashinfer_paged(case: Case, table: Tensor) -> Side:
    import flashinfer

    workspace = torch.empty(256 << 20, dtype=torch.uint8, device="cuda")
    wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(
        workspace, "NHD", use_tensor_cores=True, backend="fa2"
    )
    starts = torch.arange(case.batch + 1, dtype=torch.int32, device="cuda") * table.shape[1]
    last_page = torch.full_like(starts[1:], PAGE)
    sizes = case.heads, case.kv_heads, case.size, PAGE
    wrapper.plan(starts, table.flatten(), last_page, *sizes, q_data_type=torch.bfloat16)

    def side(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        out: Tensor = wrapper.run(q[:, :, 0], (k.transpose(1, 2), v.transpose(1, 2)))
        return out[:, :, None]

    return side


def compare(case: Case, inputs: list[Inputs], ours: Side, peer: Side) -> float:
    expected = peer(*inputs[0]).float()
    error = (ours(*inputs[0]).float() - expected).norm() / expected.norm()
    if not error < 1e-2:
        raise SystemExit(f"race_attention: {case} differs from the peer by {error:.3g}")
    calls = calls_in_graph(len(inputs), case.flops(), case.cache_bytes())
    own, other = race([capture(side, inputs, calls) for side in (ours, peer)], calls)
    rate = (
        f"{case.cache_bytes() / own / 1e6:5.2f} TB/s"
        if case.queries < case.keys
        else f"{case.flops() / own / 1e6:4.0f} TFLOP/s"
    )
    print(f"  {case!s:36} {own:8.1f} us {rate}   peer {other:8.1f} us   {other / own:.2f}x")
    return other / own


def dense(case: Case, backend: SDPBackend, variant: str | None = None) -> float:
    def ours(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return aicf.attention(q, k, v, causal=case.causal, out=torch.empty_like(q), variant=variant)

    return compare(case, make_inputs(case), ours, pytorch(case, backend))


def masked(case: Case) -> float:
    """Both sides get a bool mask. Its sequences are left-padded by up to half of their length."""
    keys = torch.arange(case.keys, device="cuda")
    starts = torch.linspace(0, case.keys // 2, case.batch, device="cuda")
    mask = (keys >= starts[:, None])[:, None, None]
    if case.causal:
        # A padding token sees itself, since PyTorch's kernels differ on rows that see nothing.
        mask = (mask & (keys <= keys[:, None])) | (keys == keys[:, None])

    def ours(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return aicf.attention(q, k, v, mask, out=torch.empty_like(q))

    return compare(case, make_inputs(case), ours, pytorch(case, CUDNN, mask))


def paged(case: Case) -> float:
    pages = torch.randperm(case.batch * case.keys // PAGE, dtype=torch.int32, device="cuda")
    table = pages.view(case.batch, -1)
    lengths = torch.full((case.batch,), case.keys, dtype=torch.int32, device="cuda")

    def ours(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return aicf.attention(q, k, v, k_lengths=lengths, page_table=table)

    return compare(case, make_inputs(case, paged=True), ours, flashinfer_paged(case, table))


CUDNN, FLASH = SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION
SUITES: dict[str, tuple[list[Case], Callable[[Case], float]]] = {
    "prefill": (PREFILL, lambda case: dense(case, CUDNN)),
    "decode": (DECODE, lambda case: dense(case, CUDNN)),
    "mma": (PREFILL, lambda case: dense(case, FLASH, "attention/mma_prefill")),
    "other_prefill": (OTHER_PREFILL, lambda case: dense(case, CUDNN)),
    "other_decode": (OTHER_DECODE, lambda case: dense(case, CUDNN)),
    "masked": (MASKED, masked),
    "example": (PREFILL[:4], lambda case: dense(case, CUDNN, "hopper_attention/causal")),
    "paged": (DECODE, paged),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", choices=SUITES, help="`paged` needs FlashInfer")
    parser.add_argument("--plugin", action="append", default=[], help="such as the example's")
    arguments = parser.parse_args()
    aicf.configure(plugins=arguments.plugin)
    print(f"{torch.cuda.get_device_name()}, cuDNN {torch.backends.cudnn.version()}")
    with torch.cuda.stream(torch.cuda.Stream()):
        for name in arguments.suites:
            print(name)
            cases, run = SUITES[name]
            ratios = [run(case) for case in cases]
            mean = statistics.geometric_mean(ratios)
            print(f"  geometric mean {mean:.2f}x, least {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
