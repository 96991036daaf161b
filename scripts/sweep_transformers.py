#!/usr/bin/env python3
"""Compares accelerated Transformers models with plain ones, in tiny random configurations.

With no names, it takes every architecture that has a causal or a masked language model.
"""

import argparse
import collections
import copy
import sys
import warnings
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

import aicf
import aicf.torch

MAKERS = {
    **dict.fromkeys(modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES, "AutoModelForMaskedLM"),
    **dict.fromkeys(modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, "AutoModelForCausalLM"),
}
WORDS = 101
MOST_PARAMETERS = 5_000_000
TOLERANCE = 1e-3  # of the norm of a difference, as a share of the result's
SIZES = {
    WORDS: ["vocab_size"],
    32: ["hidden_size", "d_model", "n_embd", "embed_dim", "embedding_size", "dim", "emb_dim"],
    48: [
        *("intermediate_size", "ffn_dim", "d_ff", "n_inner", "hidden_dim", "ffn_hidden_size"),
        *("encoder_ffn_dim", "decoder_ffn_dim", "moe_intermediate_size"),
        "shared_expert_intermediate_size",
    ],
    2: [
        *("num_hidden_layers", "n_layer", "n_layers", "num_layers", "encoder_layers"),
        *("decoder_layers", "num_experts_per_tok", "num_key_value_heads"),
        *("num_attention_heads", "n_head", "n_heads", "num_heads"),
        *("encoder_attention_heads", "decoder_attention_heads"),
    ],
    16: ["head_dim", "kv_lora_rank", "q_lora_rank", "qk_rope_head_dim", "v_head_dim"],
    4: ["num_experts", "num_local_experts", "n_routed_experts", "rotary_dim"],
    1: ["n_group", "topk_group", "pad_token_id", "bos_token_id", "eos_token_id"],
    128: ["max_position_embeddings", "n_positions"],
}
# For generate(): settings that count in so few tokens, and states that are quick to update.
TELLING = {"sliding_window": 5, "attention_chunk_size": 5, "embedding_multiplier": 2.0}
TELLING |= {"logits_scaling": 2.0, "mamba_d_state": 8, "mamba_chunk_size": 8, "chunk_size": 8}


def tiny_model(name: str, attention: str | None, **own: Any) -> Any:
    stored = transformers.AutoConfig.for_model(name).to_dict()
    sizes = {key: size for size, keys in SIZES.items() for key in keys if key in stored}
    sizes |= {key: value for key, value in own.items() if key in stored}
    config = transformers.AutoConfig.for_model(name, **sizes)
    maker = getattr(transformers, MAKERS[name])
    with torch.device("meta"):
        if maker.from_config(config).num_parameters() > MOST_PARAMETERS:
            raise ValueError("it cannot be made small")
    torch.manual_seed(0)
    model = maker.from_config(config, dtype=torch.float32, attn_implementation=attention).eval()
    for parameter in model.parameters():
        if parameter.is_floating_point():
            parameter.data += 0.05 * torch.randn_like(parameter)
    return model


def results_of(model: Any, tokens: torch.Tensor) -> list[torch.Tensor]:
    """The logits without and with padding, and all the gradients as one vector."""
    torch.manual_seed(1)
    padding = torch.ones_like(tokens)
    padding[0, :3] = padding[1, -2:] = 0
    with torch.no_grad():
        logits = torch.cat([model(tokens).logits, model(tokens, attention_mask=padding).logits])
    model(tokens).logits.sin().sum().backward()
    return [logits, torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])]


def compare(name: str, device: str, attention: str | None) -> tuple[str, str]:
    """Gives "same", "DIFFERS" or "skipped", and the details."""
    tokens = torch.randint(2, WORDS, (2, 8), generator=torch.Generator().manual_seed(0)).to(device)
    try:
        plain = tiny_model(name, attention).to(device)
        fast = copy.deepcopy(plain)
        expected = results_of(plain, tokens)
    except Exception as error:  # the plain model's own
        return "skipped", f"{type(error).__name__}: {error}".strip().partition("\n")[0][:100]
    if not all(x.isfinite().all() for x in expected):
        return "skipped", "the plain model's results are not finite"
    try:
        aicf.torch.accelerate(fast)
        with aicf.record() as problems:
            pairs = list(zip(results_of(fast, tokens), expected, strict=True))
    except Exception as error:
        return "DIFFERS", f"{type(error).__name__}: {error}"
    errors = [float((ours - theirs).norm() / theirs.norm()) for ours, theirs in pairs]
    ops = " ".join(sorted({problem.split()[0] for problem in problems}))
    is_same = all(error <= TOLERANCE for error in errors)
    return "same" if is_same else "DIFFERS", f"{errors[0]:.0e} {errors[1]:.0e} {ops}"


def compare_generated(name: str, device: str, attention: str | None) -> tuple[str, str]:
    """Gives "fast" or "ordinary" for the loop by which generate() gave the same, or as above."""
    tokens = torch.randint(2, WORDS, (2, 8), generator=torch.Generator().manual_seed(0)).to(device)
    padding = torch.ones_like(tokens)
    padding[0, :3] = 0
    options = {"attention_mask": padding, "max_new_tokens": 6, "min_new_tokens": 6}
    options |= {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    try:
        model = tiny_model(name, attention, **TELLING).to(device)
        expected = torch.stack(copy.deepcopy(model).generate(tokens, **options).logits)
    except Exception as error:  # the plain model's own
        return "skipped", f"{type(error).__name__}: {error}".strip().partition("\n")[0][:100]
    try:
        aicf.torch.accelerate(model)
        difference = torch.stack(model.generate(tokens, **options).logits) - expected
    except Exception as error:
        return "DIFFERS", f"{type(error).__name__}: {error}"
    share = float(difference.norm() / expected.norm())
    calls = aicf.torch.usage(model).get("generate()", aicf.torch.Calls(0, {}))
    outcome = "fast" if calls.served else "ordinary"
    return outcome if share <= TOLERANCE else "DIFFERS", f"{share:.0e} {', '.join(calls.declined)}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="model types, such as llama")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument(
        "--attention", choices=["sdpa", "eager"], help="by default, the model's own"
    )
    parser.add_argument("--generate", action="store_true", help="compare generate() instead")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(MAKERS):
        parser.error(f"Transformers has no language model of the type {min(unknown)}")
    transformers.logging.set_verbosity_error()
    warnings.simplefilter("ignore")
    counts: collections.Counter[str] = collections.Counter()
    comparison = compare_generated if arguments.generate else compare
    for name in arguments.names or sorted(MAKERS):
        outcome, details = comparison(name, arguments.device, arguments.attention)
        counts[outcome] += 1
        print(f"{name:28} {outcome:8} {details}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    return 0 if counts.total() > counts["skipped"] and not counts["DIFFERS"] else 1


if __name__ == "__main__":
    sys.exit(main())
