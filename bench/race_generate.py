#!/usr/bin/env python3
"""Races `generate()` on aicf against the vendor chain, a sweep of memory, and PyTorch.

The vendor chain is one token's cuBLAS GEMMs, with joined weights, and cuDNN's attention, in a CUDA
graph with nothing between them. The sweep reads as many bytes as a step has to. The weights are
random, and nothing is tuned. A token's time runs from the arrival of the first to the return of
`generate()`, so it includes the capture. The sides take turns.
"""

import argparse
import contextlib
import copy
import fcntl
import functools
import os
import statistics
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import graph_race
import torch
import transformers
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import aicf
import aicf.torch

LLAMA = {"vocab_size": 128256, "num_attention_heads": 32, "num_key_value_heads": 8}
LLAMA |= {"max_position_embeddings": 8192}
LLAMA_8B = LLAMA | {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32}
LLAMA_1B = LLAMA | {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}
QWEN_30B = {"vocab_size": 151936, "hidden_size": 2048, "num_hidden_layers": 48, "head_dim": 128}
QWEN_30B |= {"num_attention_heads": 32, "num_key_value_heads": 4, "moe_intermediate_size": 768}
QWEN_30B |= {"num_experts": 128, "num_experts_per_tok": 8, "norm_topk_prob": True}
# The type, sizes, batches and quantisation of each.
MODELS: dict[str, tuple[str, dict[str, Any], list[int], Any]] = {
    "llama-8b": ("llama", LLAMA_8B, [1, 32], None),
    "llama-1b": ("llama", LLAMA_1B | {"tie_word_embeddings": True}, [1, 32], None),
    "llama-8b-int4": ("llama", LLAMA_8B, [1], "int4"),
    "llama-8b-fp8": ("llama", LLAMA_8B, [1], "fp8"),
    "qwen3-30b": ("qwen3_moe", QWEN_30B, [1, 16], None),
}
SIDES = ["aicf", "chain", "eager", "compiled"]
SWEPT_BYTES = 1 << 31


class Timing(NamedTuple):
    """Of one call, in milliseconds."""

    token: float
    steady: float  # the median time between two tokens
    first: float  # to the first token
    second: float  # from there to the second
    whole: float
    gigabytes: float  # at the peak, beside what was held before


class Clock:
    """A streamer, which gets the prompt first."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _tokens: object) -> None:
        self.times.append(time.perf_counter() * 1e3)

    def end(self) -> None:
        pass


def timed(model: Any, prompt: torch.Tensor, tokens: int, **options: Any) -> Timing:
    clock, mask = Clock(), torch.ones_like(prompt)
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    held, start = torch.cuda.memory_allocated(), time.perf_counter() * 1e3
    model.generate(prompt, attention_mask=mask, max_new_tokens=tokens, streamer=clock, **options)
    torch.cuda.synchronize()
    end, times = time.perf_counter() * 1e3, clock.times[1:]
    gaps = [b - a for a, b in zip(times, times[1:], strict=False)]
    peak = (torch.cuda.max_memory_allocated() - held) / 1e9
    token = (end - times[0]) / len(gaps)
    return Timing(token, statistics.median(gaps), times[0] - start, gaps[0], end - start, peak)


def random(*shape: int) -> Any:
    return torch.empty(shape, dtype=torch.bfloat16, device="cuda").normal_(std=0.02)


def vendor_chain(config: Any, batch: int, keys: int) -> tuple[Any, Any]:
    """Its graph, and the tensors that this reads."""
    hidden, inner, size = config.hidden_size, config.intermediate_size, config.head_dim
    heads, kv_heads = config.num_attention_heads, config.num_key_value_heads
    shapes = [((heads + 2 * kv_heads) * size, hidden), (hidden, heads * size)]
    shapes += [(2 * inner, hidden), (hidden, inner), *[(batch, kv_heads, keys, size)] * 2]
    layers = [[random(*shape) for shape in shapes] for _ in range(config.num_hidden_layers)]
    x, q, y = random(batch, hidden), random(batch, heads, 1, size), random(batch, inner)
    head = random(config.vocab_size, hidden)

    def step() -> None:
        for qkv, out, gate_up, down, k, v in layers:
            functional.linear(x, qkv)
            functional.scaled_dot_product_attention(q, k, v, enable_gqa=True)
            functional.linear(q.flatten(1), out)
            functional.linear(x, gate_up)
            functional.linear(y, down)
        functional.linear(x, head)

    torch.cuda.synchronize()
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION), torch.cuda.stream(torch.cuda.Stream()):
        step()
        graph = graph_race.capture(step, [()], 1)
    torch.cuda.synchronize()
    return graph, (layers, x, q, y, head)


@functools.cache
def sweep_speed() -> float:
    """In bytes a millisecond, by the fastest variant of the `bandwidth` plugin."""
    data = torch.zeros(SWEPT_BYTES, dtype=torch.uint8, device="cuda")
    ids = [x.id for x in aicf.variants() if x.op == "bandwidth.sweep" and x.device == "cuda"]
    graphs = []
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for variant in ids:
            sweep = functools.partial(aicf.run, "bandwidth.sweep", write_bytes=16, variant=variant)
            with contextlib.suppress(NotImplementedError):  # as a copy, which writes all it reads
                sweep(data)
                graphs.append(graph_race.capture(sweep, [(data,)], 2))
    torch.cuda.synchronize()
    return SWEPT_BYTES / min(graph_race.race(graphs, 2)) * 1e3


def bytes_of_step(model: Any, batch: int, keys: int) -> float:
    """Experts count as often as a uniform router would be expected to choose them."""
    config, tensors = model.config, model.state_dict()
    experts, top = getattr(config, "num_experts", 1), getattr(config, "num_experts_per_tok", 1)
    chosen = 1 - (1 - top / experts) ** batch
    weights = sum(
        x.nbytes * (chosen if ".experts." in name else "embed_tokens" not in name)
        for name, x in tensors.items()
    )
    token = 2 * config.num_hidden_layers * config.num_key_value_heads * config.head_dim * 2
    return float(weights + batch * keys * token)


@contextlib.contextmanager
def in_turn(path: str | None) -> Iterator[None]:
    with open(path or os.devnull, "a") as file:
        if path:
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def race(name: str, arguments: argparse.Namespace) -> None:
    kind, sizes, batches, quantization = MODELS[name]
    sizes = sizes | ({"num_hidden_layers": arguments.layers} if arguments.layers else {})
    config = transformers.AutoConfig.for_model(kind, pad_token_id=0, eos_token_id=2, **sizes)
    torch.manual_seed(0)
    with torch.device("cuda"):
        plain = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    if quantization:
        aicf.torch.quantize(plain, quantization)
    tensors = [*plain.parameters(), *plain.buffers()]
    ours, start = copy.deepcopy(plain, {id(x): x for x in tensors}), time.perf_counter()
    aicf.torch.accelerate(ours)
    weights = sum(x.nbytes for x in tensors) / 1e9
    print(f"\n{name}: {weights:.1f} GB; accelerate took {time.perf_counter() - start:.2f} s")
    options = {"do_sample": True, "temperature": 0.7, "top_p": 0.9} if arguments.sample else {}
    few = min(arguments.tokens, arguments.peer_tokens)
    sides: dict[str, tuple[Any, int, Any]] = {
        "aicf": (ours, arguments.tokens, options),
        "eager": (plain, few, options),
        "compiled": (plain, few, options | {"cache_implementation": "static"}),
    }
    sides = {side: sides[side] for side in arguments.sides if side in sides}
    has_chain = "chain" in arguments.sides and kind == "llama"
    keys = arguments.prompt + arguments.tokens // 2
    for batch in arguments.batches or batches:
        prompt = torch.randint(3, config.vocab_size, (batch, arguments.prompt), device="cuda")
        firsts = {side: timed(m, prompt, n, **own) for side, (m, n, own) in sides.items()}
        chain = vendor_chain(config, batch, keys) if has_chain else None
        timings: dict[str, list[Timing]] = {side: [] for side in sides}
        chained = []
        with in_turn(arguments.lock):
            for _ in range(arguments.rounds):
                for side, (model, tokens, own) in sides.items():
                    timings[side].append(timed(model, prompt, tokens, **own))
                chained += [graph_race.race([chain[0]], 1)[0] / 1e3] if chain else []
            limit = bytes_of_step(plain, batch, keys) / sweep_speed()
        peer = statistics.median(chained) if chain else float("nan")
        print(f"  batch {batch}: sweep {limit:.3f} ms, vendor chain {peer:.3f} ms")
        for side, own_timings in timings.items():
            usual = Timing(*map(statistics.median, zip(*own_timings, strict=True)))
            print(
                f"    {side:9}{usual.token:7.3f} ms a token ({usual.steady:.3f} steady),"
                f" {peer / usual.token:.2f}x the chain, {limit / usual.token:.2f} of the sweep;"
                f" first token {usual.first:.1f} ms, second {usual.second:.1f};"
                f" first call {(firsts[side].whole - usual.whole) / 1e3:+.2f} s;"
                f" peak {weights + usual.gigabytes:.2f} GB",
                flush=True,
            )
        del chain
    if "aicf" in sides:
        with in_turn(arguments.lock):
            shorter = prompt[:1, : arguments.prompt * 7 // 10 + 1]
            timed(ours, prompt[:1], 4, **options)
            new, again = (timed(ours, shorter, 4, **options).whole for _ in range(2))
        print(f"  a new prompt length: {new - again:+.1f} ms")
    if declined := aicf.torch.usage(ours)["generate()"].declined:
        raise SystemExit(f"{name} took the ordinary loop: {declined}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"by default, all of {', '.join(MODELS)}")
    parser.add_argument("--batches", type=int, nargs="+")
    parser.add_argument("--sides", choices=SIDES, nargs="+", default=SIDES[:2])
    parser.add_argument("--prompt", type=int, default=1024)
    parser.add_argument("--tokens", type=int, default=256)
    parser.add_argument("--peer-tokens", type=int, default=32, help="for PyTorch, which is slow")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--layers", type=int, help="fewer than the model has")
    parser.add_argument("--sample", action="store_true", help="with top-k and top-p")
    parser.add_argument("--lock", help="a file by which processes on one GPU take turns to time")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(MODELS):
        parser.error(f"there is no model {min(unknown)}")
    if min(arguments.tokens, arguments.peer_tokens) < 2:
        parser.error("a call needs at least 2 tokens")
    transformers.logging.set_verbosity_error()
    print(torch.cuda.get_device_name())
    for name in arguments.models or MODELS:
        race(name, arguments)
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
