#!/usr/bin/env python3
"""Races accelerated Hugging Face models against eager PyTorch and torch.compile.

The weights are random and bf16, the cublas plugin is disabled, and nothing is tuned. Each side is
one CUDA graph of the forward pass, and the graphs are replayed in shuffled rounds. The replayed
outputs are compared with those of the same model in f32.
"""

import argparse
import copy
import functools
import random
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor

import aicf
import aicf.torch

ROUNDS = 15
ROUND_SECONDS = 0.01


class Case(NamedTuple):
    model: str
    batch: int
    tokens: int


CASES = {
    "gpt2": Case("gpt2", 8, 1024),
    "llama-1": Case("llama", 1, 1),
    "llama-16": Case("llama", 16, 1),
    "llama-head-1": Case("llama-head", 1, 1),
    "llama-head-16": Case("llama-head", 16, 1),
}


@functools.lru_cache(maxsize=1)
def random_model(name: str) -> Any:
    """Llama has four layers of Llama-3-8B's size. Its head is the projection to logits."""
    torch.manual_seed(0)
    with torch.device("cuda"):
        if name == "gpt2":
            config = transformers.GPT2Config()
        else:
            config = transformers.LlamaConfig(
                num_hidden_layers=4,
                hidden_size=4096,
                intermediate_size=14336,
                num_attention_heads=32,
                num_key_value_heads=8,
                vocab_size=128256,
            )
        maker = transformers.AutoModel if name == "llama" else transformers.AutoModelForCausalLM
        return maker.from_config(config, dtype=torch.bfloat16).eval()


def capture(forward: Callable[[], Tensor]) -> tuple[torch.cuda.CUDAGraph, Tensor]:
    forward()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = forward()
    return graph, output


def replay_us(graph: torch.cuda.CUDAGraph, times: int) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    graph.replay()  # so that the GPU is busy when the clock starts
    start.record()
    for _ in range(times):
        graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3 / times


def print_kernels(graph: torch.cuda.CUDAGraph) -> None:
    """Kernels that overlap are each counted whole."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        replay_us(graph, 1)
    kernels = [event for event in profile.key_averages() if event.device_time_total > 0]
    for kernel in sorted(kernels, key=lambda event: -event.device_time_total):
        print(
            f"  {kernel.device_time_total / 2:8.1f} us {kernel.count // 2:4}x  {kernel.key[:140]}"
        )


def race(name: str, with_compile: bool, profile: bool) -> bool:
    """Prints a row, and says whether aicf was about as accurate as eager PyTorch."""
    case = CASES[name]
    eager = random_model(case.model)
    sides = {"eager": eager, "aicf": copy.deepcopy(eager)}
    aicf.torch.accelerate(sides["aicf"])
    if with_compile:
        torch.compiler.reset()
        # Launch shapes are timed in this run, since an earlier one may have shared the GPU.
        options = {"autotune_local_cache": False}
        sides["compile"] = torch.compile(eager, dynamic=False, options=options)
    tokens = torch.randint(eager.config.vocab_size, (case.batch, case.tokens), device="cuda")
    graphs = {side: capture(lambda m=model: m(tokens)[0]) for side, model in sides.items()}  # type: ignore[misc]

    replays = max(2, round(ROUND_SECONDS * 1e6 / replay_us(graphs["eager"][0], 1)))
    times: dict[str, list[float]] = {side: [] for side in sides}
    for _ in range(ROUNDS):
        for side in random.sample(list(sides), len(sides)):
            times[side].append(replay_us(graphs[side][0], replays))
    us = {side: statistics.median(own) for side, own in times.items()}

    exact = copy.deepcopy(eager).float()(tokens)[0]
    errors = {side: float((out - exact).norm() / exact.norm()) for side, (_, out) in graphs.items()}
    cells = (
        f"{side} {us[side]:7.0f} us {us['eager'] / us[side]:.2f}x error {errors[side]:.4f}"
        for side in sides
    )
    print(f"{name:14}", " | ".join(cells), flush=True)
    if profile:
        print_kernels(graphs["aicf"][0])
    return errors["aicf"] <= 1.5 * errors["eager"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all: {', '.join(CASES)}")
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    parser.add_argument("--profile", action="store_true", help="list the accelerated kernels")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}; there are {', '.join(CASES)}")
    if not torch.cuda.is_available():
        sys.exit("race_models: needs a GPU")

    torch.set_grad_enabled(False)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        manifest = Path(folder, "manifest.toml")
        manifest.write_text("[plugins.cublas]\nenabled = false\n", encoding="utf-8")
        aicf.configure(manifest=manifest, cache_dir=folder)
        wrong = [
            name
            for name in arguments.cases or CASES
            if not race(name, not arguments.no_compile, arguments.profile)
        ]
    if wrong:
        sys.exit(f"race_models: aicf is less accurate than PyTorch in {', '.join(wrong)}")


if __name__ == "__main__":
    main()
