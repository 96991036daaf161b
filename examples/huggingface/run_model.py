#!/usr/bin/env python3
"""Runs a Hugging Face language model on aicf, and compares it with PyTorch.

    python examples/huggingface/run_model.py distilbert/distilgpt2

Under torchrun, the ranks split the tuning.
"""

import argparse
import copy
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers

import aicf
import aicf.torch

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
# How far logits may differ, as a share of the largest.
TOLERANCES = {"f32": 1e-4, "f16": 1e-2, "bf16": 5e-2}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a name on the hub, or a folder")
    parser.add_argument("--prompt", default="When the old lighthouse keeper opened the door, he")
    parser.add_argument("--tokens", type=int, default=50, help="how many to generate")
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], help="by default, a GPU if there is one"
    )
    parser.add_argument(
        "--dtype", choices=DTYPES, help="by default, f32 on a CPU and bf16 on a GPU"
    )
    arguments = parser.parse_args()
    if arguments.tokens < 1:
        parser.error("--tokens must be at least 1")
    arguments.device = arguments.device or ("cuda" if torch.cuda.is_available() else "cpu")
    arguments.dtype = arguments.dtype or ("bf16" if arguments.device == "cuda" else "f32")
    return arguments


def greedy(model: Any, prompt: torch.Tensor, count: int) -> list[int]:
    tokens, cache, latest = [], None, prompt
    for _ in range(count):
        output = model(latest, past_key_values=cache, use_cache=True)
        cache, latest = output.past_key_values, output.logits[:, -1:].argmax(-1)
        tokens.append(int(latest))
    return tokens


def median_seconds(runs: list[Callable[[], object]], rounds: int = 3) -> list[float]:
    """The runs take turns. Each ends by reading a result, so the GPU is idle between them."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds):
        for work, own in zip(runs, times, strict=True):
            start = time.perf_counter()
            work()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]


def run(arguments: argparse.Namespace) -> int:
    if torch.distributed.is_torchelastic_launched():
        if arguments.device == "cuda":
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        torch.distributed.init_process_group("gloo")
    speaks = os.environ.get("RANK", "0") == "0"

    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    original = transformers.AutoModelForCausalLM.from_pretrained(
        arguments.model, dtype=DTYPES[arguments.dtype]
    ).to(arguments.device)
    prompt = tokenizer(arguments.prompt, return_tensors="pt").input_ids.to(arguments.device)

    model = copy.deepcopy(original)
    report = aicf.torch.accelerate(model)
    with aicf.record() as problems:
        greedy(model, prompt, 2)
    results = aicf.torch.tune(problems, device=arguments.device)
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
    if not speaks:
        return 0
    print(f"{report}\n\ntuned {len(results)} problems")
    for tuned in results:
        print(f"  {tuned.time_us:9.1f} us  {tuned.variant:28}  {tuned.problem}")

    expected, tokens = (greedy(each, prompt, arguments.tokens) for each in (original, model))
    same = next((i for i, token in enumerate(tokens) if token != expected[i]), len(tokens))
    text = torch.cat([prompt, prompt.new_tensor([expected])], 1)
    theirs, ours = (each(text).logits.float() for each in (original, model))
    error = float((ours - theirs).abs().max() / theirs.abs().max())
    print(f"\n{arguments.prompt}{tokenizer.decode(tokens)}\n")
    print(f"logits: within {error:.1e} of PyTorch's, as a share of the largest")
    print(f"tokens: the first {same} of {len(tokens)} are the same")

    before, after = median_seconds(
        [lambda m=each: greedy(m, prompt, len(tokens)) for each in (original, model)]  # type: ignore[misc]
    )
    print(f"speedup: {before / after:.2f}x, from {before * 1e3:.0f} ms to {after * 1e3:.0f} ms")
    return 0 if error <= TOLERANCES[arguments.dtype] else 1


def main() -> int:
    with torch.no_grad():
        return run(parse_arguments())


if __name__ == "__main__":
    sys.exit(main())
