#!/usr/bin/env python3
"""Quantises a language model, and prints what that does to its size, logits and perplexity.

The twin is the plain PyTorch model with the values that the quantised weights stand for.
"""

import argparse
import copy
import math
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn import functional

import aicf.torch

WINDOW = 512


def bytes_of(model: Any, names: list[str]) -> int:
    return sum(x.nbytes for name in names for x in model.get_submodule(name).state_dict().values())


def perplexity(model: Any, windows: Tensor) -> float:
    losses = (
        functional.cross_entropy(model(x[None]).logits[0, :-1].float(), x[1:]) for x in windows
    )
    return math.exp(sum(map(float, losses)) / len(windows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder, or a name such as HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--kind", choices=["int4", "fp8"], default="int4")
    parser.add_argument("--group", type=int, default=128)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--text", type=Path, help="by default, Python's language reference")
    parser.add_argument("--windows", type=int, default=8, help=f"of {WINDOW} tokens each")
    arguments = parser.parse_args()

    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    text = arguments.text.read_text() if arguments.text else "\n".join(topics.values())
    tokens = transformers.AutoTokenizer.from_pretrained(arguments.model)(text)["input_ids"]
    if len(tokens) < WINDOW:
        parser.error(f"the text has {len(tokens)} tokens, and a window takes {WINDOW}")
    windows = torch.tensor(tokens, device=device).unfold(0, WINDOW, WINDOW)
    windows = windows[:: max(1, len(windows) // arguments.windows)][: arguments.windows]

    maker = transformers.AutoModelForCausalLM
    plain = maker.from_pretrained(arguments.model, dtype=arguments.dtype).to(device)
    ours, twin = copy.deepcopy(plain), copy.deepcopy(plain)
    names = list(aicf.torch.quantize(ours, arguments.kind, arguments.group).replaced)
    for name in names:
        layer = ours.get_submodule(name)
        for key, weight in twin.get_submodule(name).named_parameters(recurse=False):
            if weight.ndim > 1:
                values = (layer if key == "weight" else getattr(layer, key)).dequantize()
                weight.copy_(values.mT if layer.is_transposed else values)

    in_16_bits = bytes_of(plain, names) * 2 / plain.dtype.itemsize
    print(f"{len(names)} layers take {bytes_of(ours, names) / in_16_bits:.3f} of their 16-bit size")
    got, expected = (model(windows[:1]).logits.float() for model in (ours, twin))
    print(f"logits differ from the twin's by {(got - expected).norm() / expected.norm():.1e}")
    print(f"perplexity over {windows.numel()} tokens:")
    for title, model in ("unquantised", plain), ("quantised", ours), ("twin", twin):
        print(f"  {title:12} {perplexity(model, windows):.3f}", flush=True)


if __name__ == "__main__":
    main()
