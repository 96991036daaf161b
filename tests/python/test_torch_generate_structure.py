"""generate() takes aicf's step only where that computes what the model does, and else says why."""

import copy
import gc
import inspect
import sys
import types
import weakref

import peft
import pytest
import tokenizers
import torch
import transformers
from accelerate import cpu_offload
from test_torch_decoders import assert_same, compare, generated, models_of, plain_model, prompt_of
from torch import nn
from transformers.models.llama import modeling_llama

from aicf.torch import accelerate, usage


def test_the_report_names_the_path():
    assert str(accelerate(plain_model("llama"))).endswith("\ngenerate() takes aicf's decode step")
    report = accelerate(nn.ModuleDict({"lm": plain_model("olmo2")}))
    assert report.generate == {"lm": "a block's input is no RMS norm with a gain"}
    assert "lm.generate() takes the ordinary loop: a block's input" in str(report)


def test_a_renamed_copy_of_a_family_is_recognised(monkeypatch, tmp_path):
    source = inspect.getsource(modeling_llama).replace("from ...", "from transformers.")
    source = source.replace("from .", "from transformers.models.llama.").replace(
        "@auto_docstring", ""
    )
    source = source.replace("Llama", "Vicuna").replace(
        "import Vicuna", "import LlamaConfig as Vicuna"
    )
    (tmp_path / "vicuna.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "vicuna", __import__("vicuna"))
    theirs = sys.modules["vicuna"].VicunaForCausalLM(plain_model("llama").config).eval()
    ours = copy.deepcopy(theirs)
    accelerate(ours)
    compare((ours, theirs))


@pytest.mark.parametrize(
    "family, settings, reason",
    [
        ("granite", {"residual_multiplier": 0.5}, "the end of a block"),
        ("olmo2", {}, "no RMS norm"),
        ("cohere", {}, "in CohereRotaryEmbedding, its rotary tables"),
        ("helium", {"head_dim": 16}, ""),
        ("gemma3", {"use_bidirectional_attention": True}, ""),
        ("gpt2", {}, ""),
    ],
)
def test_other_structures_take_the_ordinary_loop(family, settings, reason):
    compare(models_of(family, **settings), reason)


def test_the_prompt_may_hold_an_image():
    text = plain_model("gemma3").config
    vision = {"hidden_size": 16, "intermediate_size": 16, "image_size": 8, "patch_size": 2}
    vision |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Gemma3Config(
        text_config=text, vision_config=vision, mm_tokens_per_image=4, image_token_index=2
    )
    theirs = transformers.AutoModelForCausalLM.from_config(config).eval()
    nn.init.normal_(theirs.model.multi_modal_projector.mm_input_projection_weight)
    ours, prompt = copy.deepcopy(theirs), prompt_of(padding=[0])
    accelerate(ours)
    compare((ours, theirs), **prompt)
    prompt["input_ids"][0, 2:6] = 2
    image = {"pixel_values": torch.randn(1, 3, 8, 8), "token_type_ids": prompt["input_ids"] == 2}
    compare((ours, theirs), **prompt, **image)


def test_the_prompt_may_be_embeddings():
    inputs = {"input_ids": None, "inputs_embeds": torch.randn(2, 5, 64)}
    compare(models_of(), **inputs, repetition_penalty=1.5)


def test_a_pipeline_takes_the_fast_loop():
    words = tokenizers.models.WordLevel({f"w{i}": i for i in range(101)}, "w5")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words))
    models, texts = models_of(), []
    for model in models:
        generator = transformers.pipeline(
            "text-generation", model, tokenizer=tokenizer, device="cpu"
        )
        torch.manual_seed(0)
        texts.append(generator("w7", max_new_tokens=8))
    assert texts[0] == texts[1]
    assert usage(models[0])["generate()"] == (1, {})


def halve(_tokens, scores):
    return scores / 2


@pytest.mark.parametrize(
    "options, reason",
    [
        ({"num_beams": 2}, "beams"),
        ({"logits_processor": [halve]}, "halve"),
        ({"no_repeat_ngram_size": 2}, "NoRepeatNGram"),
        ({"logits_processor": [transformers.TopKLogitsWarper(3, min_tokens_to_keep=2)]}, "TopK"),
        ({"max_time": 100.0}, "MaxTime"),
        ({"use_cache": False}, "no cache"),
        ({"logits_to_keep": torch.tensor([0, -1])}, "other logits"),
        ({"cache_implementation": "static"}, "StaticCache"),
        ({"output_hidden_states": True}, "output_hidden_states"),
        (prompt_of() | {"attention_mask": prompt_of()["attention_mask"].flip(1)}, "on the left"),
        (prompt_of(padding=[0]) | {"prompt_lookup_num_tokens": 2}, "assisted"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_other_requests_take_the_ordinary_loop(options, reason):
    models = models_of()
    compare(models, reason, **options)
    compare(models)


def set_in(name, value):
    def edit(model):
        path, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(path), attribute, copy.deepcopy(value))

    return edit


def patched(model):
    mlp = model.model.layers[1].mlp
    mlp.forward = types.MethodType(
        lambda self, x: modeling_llama.LlamaMLP.forward(self, x) * 2, mlp
    )


def counting(model):
    def forward(self, x):
        self.calls += 1
        return modeling_llama.LlamaMLP.forward(self, x)

    mlp = model.model.layers[1].mlp
    mlp.calls, mlp.forward = 0, types.MethodType(forward, mlp)


def swap_layers(model):
    first, second = model.model.layers
    first.mlp, second.mlp = second.mlp, first.mlp


EDITS = {
    "a weight in place": (lambda m: m.model.layers[0].mlp.up_proj.weight.data.mul_(2), None),
    "a new head": (set_in("lm_head", nn.Linear(64, 101)), None),
    "an activation": (set_in("model.layers.0.mlp.act_fn", nn.ReLU()), None),
    "an epsilon": (set_in("model.norm.variance_epsilon", 3.0), None),
    "a scale": (set_in("model.layers.1.self_attn.scaling", 1.0), None),
    "a norm": (set_in("model.norm", nn.RMSNorm(64)), None),
    "the frequencies": (lambda m: m.model.rotary_emb.inv_freq.mul_(2), None),
    "the implementation": (lambda m: m.set_attn_implementation("eager"), None),
    "swapped layers": (swap_layers, None),
    "training": (lambda m: m.train(), None),
    "an unknown activation": (set_in("model.layers.0.mlp.act_fn", nn.Tanh()), "gated MLP"),
    "a layer norm": (set_in("model.norm", nn.LayerNorm(64)), "layer norm"),
    "a hook": (lambda m: m.model.norm.register_forward_hook(lambda *x: -x[2]), "has a hook"),
    "a first hook": (lambda m: m.register_forward_pre_hook(lambda *_: None), "has a hook"),
    "a patch": (patched, "the end of a block"),
    "a patch with an effect": (counting, "stores calls"),
    "a context": (set_in("_optimize_model_for_decode", torch.no_grad), "for_decode"),
    "f64": (lambda m: m.double(), ""),
    "offloading": (lambda m: cpu_offload(m, "cpu"), ""),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_takes_effect_at_the_next_call(name):
    models, (edit, reason) = models_of(), EDITS[name]
    compare(models)
    for model in models:
        edit(model)
    compare(models, reason, **prompt_of())


@pytest.mark.parametrize(
    "owner, name, patch",
    [
        (modeling_llama, "rotate_half", lambda own: lambda x: -own(x)),
        (modeling_llama, "create_causal_mask", lambda _own: lambda **_: None),
        (modeling_llama.LlamaRMSNorm, "forward", lambda own: lambda m, x: own(m, x) + 0.1),
        (
            modeling_llama.LlamaRotaryEmbedding,
            "forward",
            lambda own: lambda *x, **y: own(*x, **y)[::-1],
        ),
        (nn.Linear, "forward", lambda own: lambda m, x: own(m, x) * 0.9),
        (nn.functional, "silu", lambda _own: torch.tanh),
        (nn.functional, "scaled_dot_product_attention", lambda own: lambda *x, **y: -own(*x, **y)),
        (transformers.DynamicLayer, "update", lambda own: lambda m, k, v: own(m, k, -v)),
        (transformers.integrations.sdpa_attention, "repeat_kv", lambda own: lambda *x: -own(*x)),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_patch_of_the_libraries_is_seen(owner, name, patch, monkeypatch):
    models = models_of()
    compare(models)
    with monkeypatch.context() as context:
        context.setattr(owner, name, patch(getattr(owner, name)))
        compare(models, "")
    compare(models)


def doubled_in_steps(inputs, _tokens):
    if inputs["input_ids"].shape[1] == 1:
        inputs["position_ids"] = inputs["position_ids"] * 2


def doubled_with_layers(inputs, _tokens):
    if hasattr(inputs["past_key_values"], "layers"):
        inputs["position_ids"] = inputs["position_ids"] * 2


def uncut(inputs, tokens):
    inputs["input_ids"] = tokens


def unchanged(_inputs, _tokens):
    pass


@pytest.mark.parametrize("edit", [doubled_in_steps, doubled_with_layers, uncut, unchanged])
def test_a_model_may_prepare_its_inputs_in_its_own_way(edit):
    class Own(transformers.LlamaForCausalLM):
        def prepare_inputs_for_generation(self, input_ids, **kwargs):
            inputs = super().prepare_inputs_for_generation(input_ids, **kwargs)
            edit(inputs, input_ids)
            return inputs

    theirs = plain_model("llama")
    theirs.__class__ = Own
    ours = copy.deepcopy(theirs)
    accelerate(ours)
    compare((ours, theirs), None if edit is unchanged else "own way", **prompt_of(padding=[0]))


def test_a_forward_is_followed_with_the_arguments_that_it_would_get():
    class Own(transformers.LlamaForCausalLM):
        def forward(self, input_ids, attention_mask, position_ids, **kwargs):
            output = super().forward(input_ids, attention_mask, position_ids, **kwargs)
            if "logits_to_keep" not in kwargs:
                output.logits = -output.logits
            return output

    theirs = plain_model("llama")
    theirs.__class__ = Own
    ours = copy.deepcopy(theirs)
    accelerate(ours)
    assert_same(generated(ours), generated(theirs))


def test_dropout_and_autocast_take_the_ordinary_loop():
    models = models_of(attention_dropout=0.5)
    compare(models)
    with torch.autocast("cpu", torch.float16):
        generated(models[0])
    assert usage(models[0])["generate()"].declined == {"autocast is on": 1}
    compare([model.train() for model in models], "dropout")


def test_lora_takes_the_ordinary_loop_until_it_is_merged():
    config = peft.LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False)
    theirs = peft.get_peft_model(plain_model("llama"), config).eval()
    ours = copy.deepcopy(theirs)
    accelerate(ours)
    assert_same(generated(ours), generated(theirs))
    (reason,) = usage(ours)["base_model.model.generate()"].declined
    assert reason.startswith("in peft's Linear")
    compare([model.merge_and_unload() for model in (ours, theirs)])


def test_a_replaced_weight_is_freed():
    model = models_of()[0]
    generated(model)
    old = weakref.ref(model.lm_head.weight)
    model.lm_head.weight = nn.Parameter(torch.zeros(101, 64))
    gc.collect()
    assert old() is None


LONG = {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [4.0] * 8}
LONG |= {"original_max_position_embeddings": 12, "factor": 4.0}
DYNAMIC = {
    "rope_parameters": {"rope_type": "dynamic", "factor": 4.0},
    "max_position_embeddings": 12,
}


@pytest.mark.parametrize(
    "family, settings, is_steady_later",
    [
        ("llama", {"rope_parameters": LONG}, True),
        ("llama", DYNAMIC, False),
        ("phi3", {"original_max_position_embeddings": 12}, True),
    ],
    ids=["long", "dynamic", "phi3"],
)
def test_the_model_takes_the_steps_at_which_it_changes(family, settings, is_steady_later, device):
    models = models_of(family, device, **copy.deepcopy(settings))
    reason = "its own way" if family == "phi3" else "frequencies change"
    compare(models, max_new_tokens=5)
    options = {"do_sample": True, "repetition_penalty": 1.5, "eos_token_id": list(range(3, 12))}
    compare(models, reason, **options, min_new_tokens=2, **prompt_of(device, [0] * 6))
    if family != "phi3":
        compare(models, None if is_steady_later else reason, **prompt_of(device, length=14))
        compare(models, max_new_tokens=3)
