"""Where aicf's kernels are worth calling.

The rules are fixed, and nothing is timed, so a program gives the same bits in every run.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch

from aicf import _native
from aicf._arrays import dtype_name
from aicf._context import DETERMINISM
from aicf._tuning import explain
from aicf.torch._fusion.patterns import Fusion

# On the CPU, PyTorch's kernels are as fast as ours or faster, and two pools of threads would fight
# for the cores. So only calls that are small enough to be mostly overhead are ours.
CPU_PRODUCTS = 1 << 18  # of a GEMM, counting at least the rows that packing its weight costs
CPU_PACKING_ROWS = 16
CPU_ELEMENTS = 1 << 10  # where PyTorch has one kernel, and of a GEMM's activation
CPU_FORMULA_ELEMENTS = 1 << 15  # where it takes many steps
CPU_ATTENTION_PRODUCTS = 1 << 15  # where PyTorch has one kernel in f32; else CPU_PRODUCTS
CPU_EXPERT_WEIGHTS = 1 << 16  # of one matrix; packing a larger one for few rows is too slow
CPU_DECODER_BYTES = 1 << 22  # of all the weights of a decode step

LARGEST_HEAD = 256  # of the GPU's attention kernels, whose rows are multiples of 16 bytes
FEW_QUERIES = 8  # up to which attention is bound by reading the keys
LEAST_KEYS_TO_BOUND = 512  # for which it pays to find where a mask's keys start and end

DECODING_OPS = (
    *("aicf.norm", "aicf.store_qkv", "aicf.norm_qkv", "aicf.project", "aicf.norm_gated"),
    *("aicf.route", "aicf.next_token", "aicf.advance"),
)


@dataclass(frozen=True)
class Offer:
    """What the loaded plugins can do."""

    is_batch_invariant: bool
    plugins: frozenset[tuple[str, str, str]]  # an op, a kind of device, and a plugin's name
    foreign: frozenset[tuple[str, str]]  # an op and a kind of device

    @functools.cached_property
    def ops(self) -> frozenset[tuple[str, str]]:
        """Each with a kind of device on which it has a variant."""
        return frozenset((op, device) for op, device, _ in self.plugins)

    def insists(self, fusion: Fusion, device: str) -> bool:
        """Whether the user has asked for something that only aicf gives."""
        return self.is_batch_invariant or (op_of(fusion), device) in self.foreign

    def most_rows(self, fusion: Fusion, device: str, length: int, depth: int = 1) -> float:
        """Up to how many rows of this length a call is worth it. `depth` is a GEMM's K."""
        op, dtype = op_of(fusion), fusion.results[0].dtype
        plugins = {plugin for *place, plugin in self.plugins if place == [op, device]}
        has_activation = op == "gemm" and "activation" in fusion.arguments
        if self.is_batch_invariant and (has_activation or "addend" in fusion.arguments):
            return 0  # whether an epilogue applies may depend on the batch, and it changes the bits
        if op == "aicf.rope" and not plugins:
            return 0
        if self.insists(fusion, device) or not plugins:  # and then the call says why there is none
            return math.inf
        if device == "cuda":
            is_fast = plugins & {"cublas", "streaming", "rotary"} or self.has_own_gemm(fusion)
            return math.inf if is_fast and dtype != torch.float64 else 0
        length = max(length, 1)
        if op == "gemm":
            rows = CPU_PRODUCTS // (length * max(depth, 1))
            most = min(rows, CPU_ELEMENTS // length) if has_activation else rows
            return most if rows >= CPU_PACKING_ROWS else 0
        is_slow_here = op == "aicf.rope" and dtype.itemsize == 2
        is_formula = fusion.results[0].op not in (op, "gelu_tanh") and not is_slow_here
        return (CPU_FORMULA_ELEMENTS if is_formula else CPU_ELEMENTS) // length

    def takes_attention(
        self,
        gpu: int,
        dtype: torch.dtype,
        q: Sequence[int],
        keys: int,
        dv: int,
        mask: torch.dtype | None,
        is_formula: bool = False,
    ) -> bool:
        """`gpu` is -1 for the CPU. A formula is attention that is spelt out in many steps."""
        device = "cpu" if gpu < 0 else "cuda"
        if self.is_batch_invariant or ("attention", device) in self.foreign:
            return True
        if gpu < 0:
            is_slow_there = is_formula or dtype.itemsize == 2
            most = CPU_PRODUCTS if is_slow_there else CPU_ATTENTION_PRODUCTS
            has_kernel = ("attention", device, "cpu") in self.plugins
            return has_kernel and math.prod(q[:-1]) * keys * (q[-1] + dv) <= most
        d = q[-1]
        if dtype.itemsize != 2 or d % 8 or dv % 8 or max(d, dv) > LARGEST_HEAD:
            return False
        if ("attention", device, "attention") not in self.plugins:
            return False
        if mask not in (None, torch.bool) and q[-2] > FEW_QUERIES and not is_formula:
            return False  # cuDNN adds a bias as fast or faster
        # Off Hopper, ours only ties with PyTorch's flash kernel, which takes no mask.
        capability = capability_of(gpu)
        return capability == (9, 0) or (capability >= (8, 0) and (mask is not None or is_formula))

    def takes_decoding(
        self, gpu: int, dtype: torch.dtype, heads: Iterable[int], weight_bytes: int
    ) -> bool:
        """Whole steps of `generate()`, with heads of these sizes. `gpu` is -1 for the CPU."""
        device = "cpu" if gpu < 0 else "cuda"
        if dtype == torch.float64 or ("aicf.advance", device) not in self.ops:
            return False
        if self.is_batch_invariant or any((op, device) in self.foreign for op in DECODING_OPS):
            return True
        if gpu < 0:
            return weight_bytes <= CPU_DECODER_BYTES
        has_attention = ("attention", device, "attention") in self.plugins
        are_usual = all(size % 8 == 0 and size <= LARGEST_HEAD for size in heads)
        return has_attention and are_usual and capability_of(gpu) >= (8, 0)

    def has_own_gemm(self, fusion: Fusion) -> bool:
        """Whether it is a GEMM that the Hopper kernels run."""
        return (
            (op_of(fusion), "cuda", "tensor_core") in self.plugins
            and fusion.results[0].dtype.itemsize == 2
            and torch.cuda.get_device_capability() == (9, 0)
        )


@functools.cache
def capability_of(gpu: int) -> tuple[int, ...]:
    return tuple(torch.cuda.get_device_capability(gpu))


def op_of(fusion: Fusion) -> str:
    """The op that its kernel calls."""
    if fusion.kernel == "activation":
        return str(fusion.arguments["activation"]).removesuffix("_tanh")
    if fusion.kernel == "norm":
        return str(fusion.arguments["op"])
    return "aicf.rope" if fusion.kernel == "rope" else "gemm"


@functools.lru_cache(maxsize=1)
def offer_at(_revision: int) -> Offer:
    determinism, variants = _native.offers()
    return Offer(
        determinism == DETERMINISM["batch_invariant"],
        frozenset((op, device, plugin) for op, device, plugin, _ in variants),
        frozenset((op, device) for op, device, _, is_foreign in variants if is_foreign),
    )


def offer() -> Offer:
    return offer_at(_native.revision())


def takes_grouped(weight: torch.Tensor) -> bool:
    """Whether aicf should multiply by a stack of matrices [experts, n, k]."""
    now, gpu = offer(), weight.device.index if weight.is_cuda else None
    if now.is_batch_invariant or ("gemm_grouped", "cpu" if gpu is None else "cuda") in now.foreign:
        return True
    experts, n, k = weight.shape
    if gpu is None:
        has_kernel = ("gemm_grouped", "cpu", "cpu") in now.plugins
        return has_kernel and n * k <= CPU_EXPERT_WEIGHTS
    stack = f"{experts}x{n}x{k}" if weight.stride(2) == 1 else f"{experts}x{k}x{n}.T"
    return has_fast_grouped(gpu, dtype_name(weight.dtype), k, stack, experts, _native.revision())


@functools.lru_cache(maxsize=256)
def has_fast_grouped(
    gpu: int, dtype: str, k: int, stack: str, experts: int, _revision: int
) -> bool:
    problem = f"gemm_grouped {dtype}:64x{k} {dtype}:{stack} i32:{experts}"
    try:
        variant = explain(problem, device=f"cuda:{gpu}").variant
    except (ValueError, RuntimeError):
        return False
    return variant is not None and not variant.startswith("naive/")
