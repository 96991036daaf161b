#!/usr/bin/env python3
"""Streams text from a language model, and swaps a rebuilt kernel into it between two prompts.

    python examples/huggingface/stream.py

The kernel is examples/my_project. CMake builds it, unless --built names a folder with its builds.
"""

import argparse
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import transformers

import aicf
import aicf.torch

SOURCE = Path(__file__).resolve().parents[1] / "my_project"
MANIFEST = """
[plugins.my_project]
path = "my_project.so"

[variants."my_project/*"]
priority = 1
"""
PROMPTS = ["Why is the sky blue?", "How do bees make honey?"]


class TimedStreamer(transformers.TextStreamer):  # type: ignore[misc]
    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer, skip_prompt=True, skip_special_tokens=True)
        self.times: list[float] = []

    def put(self, value: torch.Tensor) -> None:
        if not self.next_tokens_are_prompt:
            self.times.append(time.perf_counter())
        super().put(value)


def answer(title: str, model: Any, tokenizer: Any, prompt: str, tokens: int) -> None:
    print(f"\n== {title}\n> {prompt}")
    if tokenizer.chat_template:
        chat = [{"role": "user", "content": prompt}]
        inputs = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt"
        )
    else:
        inputs = tokenizer(prompt, return_tensors="pt", return_token_type_ids=False)
    model.generate(**inputs.to(model.device), max_new_tokens=2)  # so that no start-up is timed
    streamer = TimedStreamer(tokenizer)
    model.generate(**inputs, max_new_tokens=tokens, streamer=streamer)
    first, *others = streamer.times
    if others:
        print(f"-- {len(others) / (others[-1] - first):.1f} tokens a second")


def build(lanes: int, folder: Path) -> None:
    print(f"\nbuilding {SOURCE.name} with LANES={lanes}", flush=True)
    options = [f"-DCMAKE_PREFIX_PATH={aicf.prefix()}", "-DCMAKE_BUILD_TYPE=Release"]
    for command in (
        ["-S", SOURCE, "-B", folder, *options],
        ["--build", folder, "-t", f"my_project_{lanes}"],
    ):
        subprocess.run(["cmake", *map(str, command)], check=True, stdout=subprocess.DEVNULL)


def run(arguments: argparse.Namespace, site: Path) -> None:
    (site / "manifest.toml").touch()
    aicf.configure(manifest=site / "manifest.toml")
    dtype = torch.bfloat16 if arguments.device == "cuda" else torch.float32
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, dtype=dtype)
    model.to(arguments.device)

    answer("PyTorch", model, tokenizer, arguments.prompts[0], arguments.tokens)
    aicf.torch.accelerate(model)
    answer("aicf", model, tokenizer, arguments.prompts[0], arguments.tokens)
    for lanes, prompt in zip((1, 32), arguments.prompts, strict=True):
        if not arguments.built:
            build(lanes, site / "build")
        library = (arguments.built or site / "build") / f"my_project_{lanes}.so"
        Path(shutil.copyfile(library, site / "my_project.so")).chmod(0o755)
        (site / "manifest.toml").write_text(MANIFEST)
        aicf.reload()
        answer(f"aicf with {library.name}", model, tokenizer, prompt, arguments.tokens)
        served = [x.id for x in aicf.variants() if x.id.startswith("my_project/") and x.calls]
        print(f"-- with {', '.join(served) or 'no kernel of that plugin'}")
    if calls := aicf.torch.usage(model).get("generate()"):
        print(f"\naicf's decode step served {calls.served} calls of generate()")
        for reason, count in calls.declined.items():
            print(f"and not {count}, since {reason}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--prompts", nargs=2, default=PROMPTS)
    parser.add_argument("--tokens", type=int, default=80, help="at most, for each prompt")
    usual = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "cuda"], default=usual)
    parser.add_argument("--built", type=Path, help="such as build/examples")
    arguments = parser.parse_args()
    if arguments.tokens < 1:
        parser.error("--tokens must be at least 1")
    with tempfile.TemporaryDirectory() as site:
        run(arguments, Path(site))


if __name__ == "__main__":
    main()
