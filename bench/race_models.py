#!/usr/bin/env python3
"""Races Hugging Face models on aicf against the same on plain PyTorch.

The weights are random, and nothing is tuned or configured. The sides share their weights and take
turns in shuffled rounds. Each ratio is the median of the rounds' ratios.
"""

import argparse
import copy
import functools
import random
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import peft
import torch
import transformers
from torch import Tensor, nn

import aicf.torch

Work = Callable[[], Tensor]
Sides = tuple[Work, Work]  # PyTorch's, and aicf's

LLAMA_8B = {"hidden_size": 4096, "intermediate_size": 14336, "vocab_size": 128256}
LLAMA_8B |= {"num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 8192}
SMOL_135M = {"hidden_size": 576, "intermediate_size": 1536, "vocab_size": 49152}
SMOL_135M |= {"num_attention_heads": 9, "num_key_value_heads": 3}
LEAST_ROUNDS, ROUND_SECONDS = 7, 0.02
MOST_DIFFERENCE = 0.1  # between the sides, as a share of the norm: bf16 through 32 random layers


def random_model(config: Any, maker: Any, device: str = "cuda", dtype: Any = torch.bfloat16) -> Any:
    torch.manual_seed(0)
    with torch.device(device):
        return maker.from_config(config, dtype=dtype).eval()


def llama(layers: int, sizes: dict[str, int] = LLAMA_8B, **where: Any) -> Any:
    config = transformers.LlamaConfig(num_hidden_layers=layers, pad_token_id=0, **sizes)
    return random_model(config, transformers.AutoModelForCausalLM, **where)


def gpt2() -> Any:
    return random_model(transformers.GPT2Config(), transformers.AutoModelForCausalLM)


def with_lora(model: Any) -> Any:
    config = peft.LoraConfig(r=16, target_modules="all-linear", init_lora_weights="gaussian")
    return peft.get_peft_model(model, config)


def tokens_for(model: Any, *shape: int) -> Tensor:
    return torch.randint(1, model.config.vocab_size, shape, device=model.device)


def eager(model: Any, use: Callable[[Any], Tensor]) -> Sides:
    twin = copy.deepcopy(model, {id(p): p for p in model.parameters()})
    aicf.torch.accelerate(twin)
    return functools.partial(use, model), functools.partial(use, twin)


def forward(model: Any, *shape: int) -> Sides:
    tokens = tokens_for(model, *shape)
    return eager(model, lambda each: each(tokens)[0])


def generate(model: Any, count: int = 32) -> Sides:
    prompt = tokens_for(model, 1, 32)
    options = {"min_new_tokens": count, "max_new_tokens": count, "do_sample": False}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    return eager(model, lambda each: each.generate(prompt, **options).logits[0])


def train(model: Any, *shape: int) -> Sides:
    tokens = tokens_for(model, *shape)
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-7)

    def step(each: Any) -> Tensor:
        with torch.enable_grad():
            loss = each(tokens, labels=tokens).loss
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return eager(model.train(), step)


def vit(batch: int) -> Sides:
    pixels = torch.randn(batch, 3, 224, 224, device="cuda", dtype=torch.bfloat16)
    model = random_model(transformers.ViTConfig(), transformers.AutoModel)
    return eager(model, lambda each: each(pixels)[0])


def bert(*shape: int) -> Sides:
    return forward(random_model(transformers.BertConfig(), transformers.AutoModel), *shape)


def one_layer() -> Sides:
    x = torch.randn(1, 1, 256, device="cuda", dtype=torch.bfloat16)
    return eager(nn.Linear(256, 256).to(x), lambda layer: layer(x))


def compiled(model: Any, *shape: int, **named: Any) -> Sides:
    torch.compiler.reset()
    tokens = tokens_for(model, *shape)
    theirs, ours = (torch.compile(model, backend=name) for name in ("inductor", "aicf"))
    return lambda: theirs(tokens, **named)[0], lambda: ours(tokens, **named)[0]


def captured(work: Work) -> Work:
    work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = work()
    return lambda _weights=work: graph.replay() or output  # type: ignore[misc]


def graphs(model: Any, *shape: int) -> Sides:
    theirs, ours = map(captured, forward(model, *shape))
    return theirs, ours


def padded(model: Any, batch: int, length: int, most: float) -> dict[str, Tensor]:
    """Prompts with evenly spread left padding, up to that share of their length."""
    starts = torch.linspace(0, most * length, batch, device=model.device).long()
    mask = torch.arange(length, device=model.device) >= starts[:, None]
    return {"input_ids": tokens_for(model, batch, length), "attention_mask": mask}


def prefill(model: Any, batch: int, length: int, padding: float = 0) -> Sides:
    prompts = padded(model, batch, length, padding)
    return eager(model, lambda each: each(**prompts, logits_to_keep=1, use_cache=False).logits)


def decode(model: Any, batch: int, keys: int, padding: float = 0, how: str = "dynamic") -> Sides:
    """One step onto a cache of random keys, which is dynamic, static, or static and compiled."""
    config, mask = model.config, padded(model, batch, keys, padding)["attention_mask"]
    is_dynamic, tokens = how == "dynamic", tokens_for(model, batch, 1)
    cache = transformers.DynamicCache() if is_dynamic else transformers.StaticCache(config, keys)
    for layer in range(config.num_hidden_layers):
        shape = 2, batch, config.num_key_value_heads, keys - 1, config.head_dim
        cache.update(*torch.randn(shape, device=model.device, dtype=model.dtype), layer)

    def step(each: Any) -> Tensor:
        logits = each(tokens, attention_mask=mask, past_key_values=cache).logits
        if is_dynamic:
            cache.crop(-1)
        for layer in () if is_dynamic else cache.layers:
            layer.cumulative_length -= 1
        return logits

    if how != "compiled":
        return eager(model, step)
    torch.compiler.reset()
    theirs, ours = (
        captured(functools.partial(step, torch.compile(model, backend=name)))
        for name in ("inductor", "aicf")
    )
    return theirs, ours


def on_cpu(dtype: Any) -> Any:
    return llama(8, SMOL_135M, device="cpu", dtype=dtype)


CASES: dict[str, Callable[[], Sides]] = {
    "compile-gpt2": lambda: compiled(gpt2(), 8, 1024),
    "compile-llama": lambda: compiled(llama(4), 1, 2048, logits_to_keep=1),
    "compile-token": lambda: compiled(llama(4), 1, 1),
    "prefill": lambda: prefill(llama(2), 4, 4096),
    "prefill-padded": lambda: prefill(llama(2), 4, 4096, padding=0.5),
    "decode": lambda: decode(llama(4), 32, 4096),
    "decode-padded": lambda: decode(llama(4), 32, 4096, padding=0.5),
    "decode-static": lambda: decode(llama(4), 32, 4096, how="static"),
    "compile-decode": lambda: decode(llama(2), 32, 4096, how="compiled"),
    "lora-train": lambda: train(with_lora(llama(8)), 1, 512),
    "lora-generate": lambda: generate(with_lora(llama(8)), 16),
    "bert-1": lambda: bert(1, 128),
    "bert-32": lambda: bert(32, 512),
    "vit-1": lambda: vit(1),
    "vit-64": lambda: vit(64),
    "linear": one_layer,
    "graph-gpt2": lambda: graphs(gpt2(), 8, 1024),
    "graph-llama-1": lambda: graphs(llama(4).model, 1, 1),
    "graph-llama-16": lambda: graphs(llama(4).model, 16, 1),
    "cpu-f32-generate": lambda: generate(on_cpu(torch.float32), 8),
    "cpu-f32-prefill": lambda: forward(on_cpu(torch.float32), 1, 128),
    "cpu-bf16-generate": lambda: generate(on_cpu(torch.bfloat16), 8),
    "cpu-bf16-prefill": lambda: forward(on_cpu(torch.bfloat16), 1, 128),
}


def seconds_of(work: Callable[[], object], times: int = 1) -> float:
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(times):
        work()
    wait()
    return (time.perf_counter() - start) / times


def print_kernels(work: Work) -> None:
    """Kernels that overlap are each counted whole."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        seconds_of(work)
    kernels = [event for event in profile.key_averages() if event.device_time_total > 0]
    for kernel in sorted(kernels, key=lambda event: -event.device_time_total)[:16]:
        print(f"  {kernel.device_time_total:9.1f} us {kernel.count:5}x  {kernel.key[:110]}")
    print()


def race(name: str, seconds: float, profile: bool) -> bool:
    """Prints a row, and says whether the sides agree."""
    sides = CASES[name]()
    theirs, ours = (work().float() for work in sides)
    difference = float((ours - theirs).norm() / theirs.norm())
    once = min(seconds_of(work) for work in sides * 2)
    repeats = max(1, round(ROUND_SECONDS / once))
    rounds = []
    for _ in range(max(LEAST_ROUNDS, round(seconds / (2 * once * repeats)))):
        times = {work: seconds_of(work, repeats) for work in random.sample(sides, 2)}
        rounds.append([times[work] for work in sides])
    before, after = (statistics.median(side) * 1e6 for side in zip(*rounds, strict=True))
    ratio = statistics.median(a / b for a, b in rounds)
    print(f"{name:18} {before:11.1f} {after:11.1f} {ratio:6.2f}x {difference:11.4f}", flush=True)
    for work in sides if profile else ():
        print_kernels(work)
    return difference <= MOST_DIFFERENCE


def time_first_call() -> None:
    model = llama(32)
    tokens = tokens_for(model, 1, 32)
    model(tokens)
    seconds = seconds_of(lambda: (aicf.torch.accelerate(model), model(tokens)))
    print(f"accelerate and the first call, 32 layers: {seconds:.2f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    known = ["first-call", *CASES]
    parser.add_argument("cases", nargs="*", help=f"by default all: {', '.join(known)}")
    parser.add_argument("--seconds", type=float, default=2, help="to spend on timing each case")
    parser.add_argument("--profile", action="store_true", help="list each side's GPU kernels")
    arguments = parser.parse_args()
    runnable = [name for name in known if torch.cuda.is_available() or name.startswith("cpu")]
    if unknown := set(arguments.cases) - set(runnable):
        parser.error(f"{min(unknown)} is no case that can run here; those are {' '.join(runnable)}")

    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(f"{gpu}, {torch.get_num_threads()} CPU threads, PyTorch {torch.__version__}")
    names = arguments.cases or runnable
    if "first-call" in names:
        time_first_call()
    print(f"{'':18} {'PyTorch, us':>11} {'aicf, us':>11} {'ratio':>7} {'difference':>11}")
    timed = (name for name in names if name in CASES)
    if wrong := [name for name in timed if not race(name, arguments.seconds, arguments.profile)]:
        sys.exit(f"race_models: the results differ in {', '.join(wrong)}")


if __name__ == "__main__":
    main()
