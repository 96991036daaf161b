#!/usr/bin/env python3
"""Races a whole expert layer of Qwen3-30B-A3B's shape, router included, against Transformers' own.

The weights are random, and nothing is tuned. All sides take turns in shuffled rounds, and a speedup
is the median of the rounds' ratios to the fastest of Transformers' layers.
"""

import argparse
import copy
import functools
import random
import statistics
import sys
from collections.abc import Callable
from typing import Any

import torch
import transformers
from race_models import captured, print_kernels, seconds_of
from torch import Tensor
from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeSparseMoeBlock

import aicf.torch

Work = Callable[[], Tensor]

SIZES = {"hidden_size": 2048, "moe_intermediate_size": 768}
SIZES |= {"num_experts": 128, "num_experts_per_tok": 8}
SMALL = {
    "hidden_size": 128,
    "moe_intermediate_size": 64,
    "num_experts": 16,
    "num_experts_per_tok": 2,
}
MOST_BATCHED_TOKENS = 64  # `batched_mm` copies an expert's weights for each token that it gets
ROUNDS, ROUND_SECONDS = 15, 0.01
MOST_DIFFERENCE = {"int4": 0.3, "fp8": 0.1}  # as a share of the norm
MOST_ROUNDING = 0.03


def layer_of(sizes: dict[str, int], device: str) -> Any:
    torch.manual_seed(0)
    with torch.device(device):
        layer = Qwen3MoeSparseMoeBlock(transformers.Qwen3MoeConfig(**sizes, norm_topk_prob=True))
    for parameter in layer.parameters():
        parameter.normal_(std=0.02)
    return layer.bfloat16().eval()


def twin_of(layer: Any, implementation: str = "grouped_mm") -> Any:
    twin = copy.deepcopy(layer, {id(p): p for p in layer.parameters()})
    twin.experts.config._experts_implementation = implementation
    return twin


def sides_of(layer: Any, tokens: int, kinds: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Transformers' layers, and aicf's."""
    torch.compiler.reset()
    theirs = {}
    for name in ["grouped_mm", "batched_mm"] if tokens <= MOST_BATCHED_TOKENS else ["grouped_mm"]:
        theirs[name] = twin_of(layer, name)
        theirs[f"{name}, compiled"] = torch.compile(twin_of(layer, name), fullgraph=True)
    ours = {name: twin_of(layer) for name in ("accelerate", *kinds)}
    aicf.torch.accelerate(ours["accelerate"])
    for kind in kinds:
        aicf.torch.quantize(ours[kind], kind)  # type: ignore[arg-type]
    ours["backend"] = torch.compile(twin_of(layer), backend="aicf", fullgraph=True)
    return theirs, ours


def race(title: str, theirs: dict[str, Work], ours: dict[str, Work], profile: bool) -> list[str]:
    """Prints a table, and gives the sides whose results are wrong."""
    sides = theirs | ours
    expected = sides["grouped_mm"]().float()
    differences = {x: float((y() - expected).norm() / expected.norm()) for x, y in sides.items()}
    repeats = {x: max(1, round(ROUND_SECONDS / seconds_of(y, 3))) for x, y in sides.items()}
    rounds = [
        {x: seconds_of(sides[x], repeats[x]) for x in random.sample(list(sides), len(sides))}
        for _ in range(ROUNDS)
    ]
    medians = {name: statistics.median(times[name] for times in rounds) for name in sides}
    best = min(theirs, key=medians.__getitem__)
    print(f"\n{title:26} {'us':>9} {'speedup':>8} {'difference':>11}")
    for name, work in sides.items():
        ratio = statistics.median(times[best] / times[name] for times in rounds)
        print(f"  {name:24} {medians[name] * 1e6:9.1f} {ratio:7.2f}x {differences[name]:11.4f}")
        if profile:
            print_kernels(work)
    return [x for x in ours if not differences[x] <= MOST_DIFFERENCE.get(x, MOST_ROUNDING)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokens", nargs="*", type=int, default=[16, 2048])
    parser.add_argument("--quantized", action="store_true", help="race int4 and fp8 experts too")
    parser.add_argument("--profile", action="store_true", help="list each side's GPU kernels")
    arguments = parser.parse_args()

    torch.set_grad_enabled(False)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    name = torch.cuda.get_device_name() if device == "cuda" else "No GPU, so a small layer"
    print(f"{name}, PyTorch {torch.__version__}")
    layer, wrong = layer_of(SIZES if device == "cuda" else SMALL, device), []
    for tokens in arguments.tokens:
        x = torch.randn(1, tokens, layer.experts.hidden_dim, dtype=torch.bfloat16, device=device)
        layers = sides_of(layer, tokens, list(MOST_DIFFERENCE) * arguments.quantized)
        theirs, ours = ({k: functools.partial(f, x) for k, f in side.items()} for side in layers)
        wrong += race(f"{tokens} tokens", {**theirs}, {**ours}, arguments.profile)
        if device == "cuda":
            graphs = [{k: captured(f) for k, f in side.items()} for side in (theirs, ours)]
            wrong += race(f"{tokens} tokens, CUDA graph", graphs[0], graphs[1], False)
    if wrong:
        sys.exit(f"race_experts: the results differ in {', '.join(dict.fromkeys(wrong))}")


if __name__ == "__main__":
    main()
