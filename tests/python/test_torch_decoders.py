"""generate() on small random decoders of each family, which its other tests use too."""

import copy

import pytest
import torch
import transformers

from aicf.torch import accelerate, quantize, usage
from aicf.torch._generate import attention

WORDS = 101
SIZES = {
    **{"vocab_size": WORDS, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2},
    **{"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.15},
    **{"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None},
}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 64, "num_experts": 4}
LOCAL = {"head_dim": 16, "sliding_window": 6, "tie_word_embeddings": False}
LOCAL["layer_types"] = ["sliding_attention", "full_attention"]
CAPS = {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0, "query_pre_attn_scalar": 9}
# Each has a type, and settings that make its peculiarities count.
FAMILIES = {
    "llama": ("llama", {}),
    "llama with biases": ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 32}),
    "llama with a tied head": ("llama", {"tie_word_embeddings": True, "hidden_act": "gelu_new"}),
    "mistral": ("mistral", {"sliding_window": 6}),
    "qwen2": ("qwen2", {}),
    "qwen3": ("qwen3", {"head_dim": 32}),
    "qwen3_moe": ("qwen3_moe", EXPERTS | {"norm_topk_prob": True}),
    "qwen3_moe with a dense layer": ("qwen3_moe", EXPERTS | {"mlp_only_layers": [0]}),
    "gemma2": ("gemma2", LOCAL | CAPS),
    "gemma2 with its cap": ("gemma2", LOCAL | CAPS | {"attn_implementation": "eager"}),
    "gemma3": ("gemma3_text", LOCAL),
    "phi3": ("phi3", {"partial_rotary_factor": 0.75}),
    "smollm3": ("smollm3", {"no_rope_layers": [1, 0]}),
    "granite": ("granite", {"embedding_multiplier": 3.0, "logits_scaling": 2.0}),
}


def plain_model(family, device="cpu", dtype=torch.float32, **settings):
    kind, own = FAMILIES.get(family, (family, {}))
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | own | settings)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter.data += 0.2 * torch.randn_like(parameter)
    return model.to(device)


def models_of(family="llama", *where, **settings):
    """The accelerated one, and the plain one."""
    theirs = plain_model(family, *where, **settings)
    ours = copy.deepcopy(theirs)
    accelerate(ours)
    return ours, theirs


def prompt_of(device="cpu", padding=(0, 3, 1), length=8):
    generator = torch.Generator().manual_seed(length)
    tokens = torch.randint(3, WORDS, (len(padding), length), generator=generator)
    mask = (torch.arange(length) >= torch.tensor(padding)[:, None]).long()
    return {"input_ids": (tokens * mask).to(device), "attention_mask": mask.to(device)}


def generated(model, **options):
    """With its logits and cache, and the next random numbers."""
    torch.manual_seed(1)
    if "input_ids" not in options:
        options |= prompt_of(model.device)
    options = {"max_new_tokens": 10, "output_logits": True} | options
    output = model.generate(**options, return_dict_in_generate=True)
    return output, torch.rand(4, device=output.sequences.device)


def assert_same(ours, theirs):
    (ours, our_numbers), (theirs, their_numbers) = ours, theirs
    assert ours.sequences.tolist() == theirs.sequences.tolist()
    assert our_numbers.tolist() == their_numbers.tolist()
    assert ours.keys() == theirs.keys()
    for name in {"logits", "scores"} & ours.keys():
        torch.testing.assert_close(ours[name], theirs[name], rtol=1e-3, atol=1e-3)


def assert_same_caches(ours, theirs, mask):
    """Apart from the padding, where attention's output is left open."""
    assert (type(ours), ours.get_seq_length()) == (type(theirs), theirs.get_seq_length())
    mask = torch.nn.functional.pad(mask, (0, ours.get_seq_length() - mask.shape[1]), value=1)
    for one, other in zip(ours.layers, theirs.layers, strict=True):
        seen = mask[:, None, -other.keys.shape[2] :, None]
        pairs = [(x.keys * seen, x.values * seen) for x in (one, other)]
        torch.testing.assert_close(*pairs, rtol=1e-3, atol=1e-3)


def compare(models, reason=None, **options):
    """That both give the same, and that the first takes the fast loop unless there is a reason."""
    before = usage(models[0])["generate()"]
    results = [generated(model, **options) for model in models]
    after = usage(models[0])["generate()"]
    new = [why for why, count in after.declined.items() if count > before.declined.get(why, 0)]
    if reason is None:
        assert (new, after.served) == ([], before.served + 1)
    else:
        assert len(new) == 1 and reason in new[0], new
    assert_same(*results)
    return [output for output, _ in results]


@pytest.mark.parametrize("family", FAMILIES)
def test_greedy_tokens_logits_and_caches_equal_the_plain_models(family, device, little_room):
    outputs = compare(models_of(family, device), max_new_tokens=14)
    mask = prompt_of(device)["attention_mask"]
    assert_same_caches(*(output.past_key_values for output in outputs), mask)


@pytest.mark.parametrize("family", ["llama", "gemma2 with its cap"])
def test_attention_in_one_op_and_in_steps_agree(family, device, little_room, monkeypatch):
    """Each device takes the other's way with f32, with NaN in the cache's unused slots."""
    monkeypatch.setattr(attention, "is_spelt_out", lambda *_: device == "cpu")
    monkeypatch.setattr(torch.Tensor, "new_empty", poisoned)
    compare(models_of(family, device), max_new_tokens=14)


def poisoned(like, *shape, **named):
    x = torch._C.TensorBase.new_empty(like, *shape, **named)
    return x.fill_(torch.nan) if x.is_floating_point() else x


@pytest.mark.parametrize(
    "family, kind, batch",
    [
        *(("llama", None, 1), ("qwen2", None, 20), ("qwen3_moe", None, 3), ("gemma3", None, 9)),
        *(("phi3", None, 70), ("phi3", "int4", 1), ("qwen3_moe", "int4", 5), ("llama", "fp8", 2)),
    ],
)
@torch.no_grad()
def test_logits_in_bf16_are_as_near_to_f32s_as_eagers(family, kind, batch, device):
    sizes = {"hidden_size": 256, "intermediate_size": 512, "initializer_range": 0.04}
    if family == "qwen3_moe":
        sizes["num_experts_per_tok"] = 4  # all, so that no rounding changes the choice
    ours, eager = models_of(family, device, torch.bfloat16, **sizes)
    for model in (ours, eager) if kind else ():
        quantize(model, kind)
    output, _ = generated(ours, **prompt_of(device, [0] * batch), max_new_tokens=16)
    assert usage(ours)["generate()"] == (1, {})
    exact, theirs = (
        model(output.sequences[:, :-1]).logits[:, 8:].float()
        for model in (copy.deepcopy(eager).to(torch.float32), eager)
    )
    logits = torch.stack(output.logits[1:], 1)
    assert (logits - exact).norm() <= 1.1 * (theirs - exact).norm()
