"""Transformers' attention on aicf, with every kind of mask and cache."""

import copy
import functools

import pytest
import torch
import transformers
from transformers import masking_utils
from transformers.integrations import sdpa_attention
from transformers.models.llama import modeling_llama

import aicf
from aicf.torch import accelerate, restore, usage

SIZES = {"vocab_size": 101, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4, "initializer_range": 0.1, "pad_token_id": 0}
SIZES |= {"bos_token_id": 1, "eos_token_id": None}
GROUPED = {"num_key_value_heads": 2, "head_dim": 32}
WINDOWED = GROUPED | {"sliding_window": 6}
LATENT = {"num_key_value_heads": 4, "kv_lora_rank": 16, "q_lora_rank": 16, "v_head_dim": 16}
LATENT |= {"qk_rope_head_dim": 16, "qk_nope_head_dim": 16}
# A family, its attention function, its own sizes, and what our op must be called with.
DECODERS = {
    "llama": ("llama", "sdpa", GROUPED, "causal=true"),
    "llama-eager": ("llama", "eager", GROUPED, "causal=true"),
    "mistral": ("mistral", "sdpa", WINDOWED, "window=6"),
    "gemma2": ("gemma2", "eager", WINDOWED | {"attn_logit_softcapping": 0.25}, "softcap=0.25"),
    "gpt_oss": ("gpt_oss", "eager", WINDOWED | {"num_local_experts": 4}, "sinks="),
    "deepseek_v3": ("deepseek_v3", "sdpa", LATENT, "x12x16"),
}
PADDINGS = {
    "none": [],
    "left": [(0, slice(5))],
    "right": [(1, slice(7, None))],
    "holes": [(0, slice(2)), (1, slice(4, 6))],
}


@pytest.fixture(autouse=True)
def without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def models_from(config, maker, attention, where):
    """An accelerated model, a plain one, and a plain one in f32."""
    theirs = maker.from_config(config, attn_implementation=attention, dtype=where["dtype"])
    theirs = theirs.to(where["device"]).eval()
    ours = copy.deepcopy(theirs)
    accelerate(ours)
    return ours, theirs, copy.deepcopy(theirs).float()


def decoders(name, where):
    family, attention, sizes, _ = DECODERS[name]
    config = transformers.AutoConfig.for_model(family, **SIZES, **sizes)
    return models_from(config, transformers.AutoModelForCausalLM, attention, where)


def batch_of(padding, device, length=12):
    mask = torch.ones(2, length, dtype=torch.long, device=device)
    for place in PADDINGS[padding]:
        mask[place] = 0
    return {"input_ids": torch.randint(1, 101, mask.shape, device=device), "attention_mask": mask}


def assert_agree(models, use, padding=None):
    """Gives our problems. In 16 bits, ours has to be about as near to f32 as PyTorch is."""
    with aicf.record() as problems:
        ours = use(models[0])
    theirs, exact = map(use, models[1:])
    if ours.dtype == torch.float32:
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
    else:
        # The GPU's kernels differ on a row that sees no key, PyTorch's among themselves too.
        live = ... if padding is None else padding.cummax(1).values.bool()
        assert ours.isfinite().all()
        assert (ours - exact)[live].norm() <= 1.5 * (theirs - exact)[live].norm()
    problems = [problem for problem in problems if problem.startswith("attention")]
    assert problems
    return problems


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("name", DECODERS)
def test_a_prefill_agrees_at_every_position(name, padding, attention_type):
    models, batch = decoders(name, attention_type), batch_of(padding, attention_type["device"])
    problems = assert_agree(models, lambda model: model(**batch).logits, batch["attention_mask"])
    if padding == "none":
        assert DECODERS[name][3] in problems[0] and "mask" not in problems[0]
    if padding == "left" and name in ("llama", "mistral", "gpt_oss"):
        assert "k_starts" in problems[0] and "mask" not in problems[0]
    assert name == "deepseek_v3" or ":2x2x12x32" in problems[0].split()[2]


def in_steps(model, batch, cache, ends=(10, 20, 21, 22, 24)):
    """A prefill, another onto its cache, and decoding."""
    config = model.config
    cache = (
        transformers.StaticCache(config, 520) if cache else transformers.DynamicCache(config=config)
    )
    tokens, mask = batch.values()
    steps = [
        model(tokens[:, start:end], attention_mask=mask[:, :end], past_key_values=cache).logits
        for start, end in zip((0, *ends), ends, strict=False)
    ]
    return torch.cat(steps, 1)


@pytest.mark.parametrize("cache", ["", "static"])
@pytest.mark.parametrize("padding", ["none", "left", "holes"])
@pytest.mark.parametrize("name", ["llama", "mistral", "gemma2", "gpt_oss"])
def test_steps_onto_a_cache_agree(name, padding, cache, attention_type):
    models, batch = decoders(name, attention_type), batch_of(padding, attention_type["device"], 24)
    use = functools.partial(in_steps, batch=batch, cache=cache)
    problems = assert_agree(models, use, batch["attention_mask"])
    assert not usage(models[0])["model.layers.0.self_attn"].declined.keys() - {
        "PyTorch is as fast here"
    }
    if name == "llama" and cache:
        assert all("k_lengths" in each for each in problems if "x520x" in each)


def test_inference_mode_follows_a_mask_that_changes_between_layers(attention_type):
    models, batch = decoders("llama", attention_type), batch_of("left", attention_type["device"])

    def knock_out(_module, _inputs, named):
        named["attention_mask"][..., 8:, 6] = False

    for model in models:
        model.model.layers[1].register_forward_pre_hook(knock_out, with_kwargs=True)
    for mode in torch.inference_mode, torch.no_grad:
        with mode():
            assert_agree(models, lambda model: model(**batch).logits, batch["attention_mask"])


@pytest.mark.parametrize("kind", ["packed", "or", "and", "bias"])
def test_other_masks_agree(kind, attention_type):
    device = attention_type["device"]
    models, tokens = decoders("llama", attention_type), batch_of("none", device)["input_ids"]
    bias = torch.randn(2, 1, 12, 12, **attention_type)

    def use(model):
        if kind == "packed":
            positions = torch.arange(12, device=device)[None] % 5
            return model(tokens, position_ids=positions, use_cache=False).logits
        if kind == "bias":
            return model(tokens, attention_mask=bias.to(model.dtype)).logits
        more = {f"{kind}_mask_function": lambda _batch, _head, i, j: (i + j) % 3 != 1}
        embedded = model.model.embed_tokens(tokens)
        mask = masking_utils.create_causal_mask(model.config, embedded, None, None, **more)
        return model(tokens, attention_mask=mask).logits

    assert "mask=" in assert_agree(models, use)[0]


@pytest.mark.parametrize("padding", ["none", "right", "holes"])
@pytest.mark.parametrize("family", ["bert", "bart", "t5"])
def test_encoders_and_cross_attention_agree(family, padding, attention_type):
    sizes = {"bert": {}, "t5": {"d_kv": 16, "d_ff": 96, "num_decoder_layers": 2}}.get(family)
    if sizes is None:
        sizes = {"decoder_layers": 2, "decoder_attention_heads": 4}
        sizes |= {"encoder_ffn_dim": 96, "decoder_ffn_dim": 96}
    config = transformers.AutoConfig.for_model(family, **SIZES, **sizes)
    models = models_from(config, transformers.AutoModel, "sdpa", attention_type)
    batch = batch_of(padding, attention_type["device"])
    if config.is_encoder_decoder:
        batch["decoder_input_ids"] = batch["input_ids"][:, :10]
    problems = assert_agree(models, lambda model: model(**batch)[0])
    assert len(problems) == (3 if config.is_encoder_decoder else 1)
    if (family, padding) == ("bert", "right"):
        assert "k_lengths" in problems[0] and "mask" not in problems[0]


def test_a_vision_transformer_agrees(attention_type):
    config = transformers.ViTConfig(image_size=32, patch_size=8, **SIZES)
    models = models_from(config, transformers.AutoModel, "sdpa", attention_type)
    pixels = torch.randn(2, 3, 32, 32, **attention_type)
    assert_agree(models, lambda model: model(pixels.to(model.dtype))[0])


CPU = {"device": "cpu", "dtype": torch.float32}


@pytest.mark.parametrize("name", ["llama", "gemma2"])
def test_autocast_is_followed(name, device):
    ours, theirs, exact = decoders(name, CPU | {"device": device})
    batch = batch_of("right", device)

    def use(model):
        with torch.autocast(device, torch.bfloat16, enabled=model is not exact):
            return model(**batch).logits

    assert assert_agree((ours, theirs, exact), use)[0].startswith("attention bf16")


def test_a_declined_call_and_a_patched_one_go_as_without_aicf(monkeypatch):
    ours, theirs, _ = decoders("llama", CPU)
    batch, calls = batch_of("left", "cpu", 4), []

    class Spy(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, _types, inputs=(), named=None):
            if function is torch.nn.functional.scaled_dot_product_attention:
                calls.append((inputs[1].shape, named.get("enable_gqa", False)))
            return function(*inputs, **named or {})

    with Spy():
        assert torch.equal(ours(**batch).logits, theirs(**batch).logits)
    assert calls == [((2, 4, 4, 32), False)] * 4
    monkeypatch.setattr(sdpa_attention, "repeat_kv", lambda x, n: x.repeat(1, n, 1, 1))
    assert_agree((ours, theirs, theirs), lambda model: model(**batch).logits)


def test_a_formula_that_is_patched_into_another_is_left(monkeypatch):
    ours, theirs, _ = decoders("llama-eager", CPU)
    tokens = batch_of("none", "cpu")["input_ids"]
    ours(tokens)
    monkeypatch.setattr(modeling_llama, "repeat_kv", lambda x, n: torch.cat((x, x), 1))
    torch.testing.assert_close(ours(tokens).logits, theirs(tokens).logits, rtol=1e-4, atol=1e-4)
    declined = usage(ours)["model.layers.0.self_attn"].declined
    assert declined == {"its attention is not a formula that aicf knows": 1}


def test_weights_are_there_however_they_are_asked_for():
    models, batch = decoders("gemma2", CPU)[:2], batch_of("right", "cpu")
    weights = [model(**batch, output_attentions=True).attentions for model in models]
    assert type(weights[0][0]) is torch.Tensor
    torch.testing.assert_close(*weights, rtol=1e-4, atol=1e-5)

    x, tables = torch.randn(2, 12, 64), tuple(torch.randn(2, 1, 12, 32))
    with aicf.record() as problems:
        weights = [model.model.layers[0].self_attn(x, tables, None)[1] for model in models]
    assert any(problem.startswith("attention") for problem in problems)
    torch.testing.assert_close(weights[0].cpu() + 0, weights[1], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["llama", "gpt_oss"])
def test_training_with_dropout_takes_the_same_steps(name):
    models, batch = decoders(name, CPU)[:2], batch_of("left", "cpu")
    for model in models:
        for layer in model.train().model.layers:
            layer.self_attn.attention_dropout = 0.5
        torch.manual_seed(1)
        with torch.enable_grad():
            model(**batch).logits.sin().sum().backward()
    gradients = ([p.grad for p in model.parameters()] for model in models)
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)
    logits = []
    for model in models:
        torch.manual_seed(1)
        logits.append(model(**batch).logits)
    torch.testing.assert_close(*logits, rtol=1e-4, atol=1e-4)


def test_nothing_of_transformers_or_of_the_configuration_changes(tmp_path):
    tables = transformers.AttentionInterface, transformers.AttentionMaskInterface
    before = [dict(table()) for table in tables]
    ours, theirs, _ = decoders("llama", CPU)
    ours(**batch_of("left", "cpu"))
    assert [dict(table()) for table in tables] == before
    assert vars(ours.config) == vars(theirs.config)
    ours.save_pretrained(tmp_path)
    torch.save(ours, tmp_path / "whole.pt")
    assert not any(b"aicf" in file.read_bytes() for file in tmp_path.iterdir())
    ours.config._attn_implementation = "flex_attention"
    assert accelerate(ours).left["model.layers.0.self_attn"] == "its attention is flex_attention"
    restore(ours)
    assert not usage(ours)


@pytest.mark.parametrize(
    ("name", "padding", "expected"),
    [
        ("llama", "holes", "mask=bool:2x1x1x12 causal=true"),
        ("mistral", "", "causal=true window=6"),
        ("gemma2", "", "causal=true window=6 softcap=0.25"),
        ("gemma2", "left", "mask="),
        ("gpt_oss", "left", "causal=true window=6"),
    ],
)
@pytest.mark.filterwarnings("ignore:Dynamo detected")
def test_a_compiled_prefill_agrees(name, padding, expected, attention_type, rewritten):
    _, theirs, exact = decoders(name, attention_type)
    batch = batch_of(padding or "none", attention_type["device"])
    batch["attention_mask"] = batch["attention_mask"] if padding else None
    for model in (theirs, exact) if name == "gpt_oss" else ():
        model.set_experts_implementation("batched_mm")  # which can be traced in any dtype
    models = rewritten(theirs), theirs, exact
    problem = assert_agree(models, lambda model: model(**batch).logits, batch["attention_mask"])[0]
    assert ":2x2x12x32" in problem.split()[2]
    assert all(word in problem for word in expected.split())
    assert padding or "mask" not in problem


def test_compiled_steps_onto_a_growing_cache_agree(attention_type, rewritten):
    _, theirs, exact = decoders("llama", attention_type)
    batch = batch_of("left", attention_type["device"], 24)
    ours = rewritten(theirs)
    use = functools.partial(in_steps, batch=batch, cache="", ends=(10, 20, 21))
    problems = assert_agree((ours, theirs, exact), use, batch["attention_mask"][:, :21])
    assert all(":2x2x" in problem.split()[2] for problem in problems)
    assert "causal=true" in problems[1]


def filled_cache(model, batch):
    cache = transformers.StaticCache(model.config, 520)
    model(**batch, past_key_values=cache)
    return cache


@pytest.mark.gpu
def test_inductor_decodes_from_a_static_cache():
    _, theirs, exact = decoders("llama", {"device": "cuda", "dtype": torch.bfloat16})
    batch = batch_of("left", "cuda")
    torch.compiler.reset()
    ours = torch.compile(theirs, backend="aicf", mode="reduce-overhead", fullgraph=True)
    mask = torch.nn.functional.pad(batch["attention_mask"], (0, 508), value=1)

    def use(model):
        cache = filled_cache(theirs if model is ours else model, batch)
        steps = batch["input_ids"].T[:4, :, None].contiguous()
        logits = (model(x, attention_mask=mask, past_key_values=cache).logits for x in steps)
        return torch.cat([x.clone() for x in logits], 1)

    for problem in assert_agree((ours, theirs, exact), use):
        assert ":2x2x520x32" in problem.split()[2] and "k_lengths" in problem


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("queries", [1, 12])
def test_a_cuda_graph_follows_new_masks_and_a_growing_cache(dtype, queries):
    ours, theirs, exact = decoders("llama", {"device": "cuda", "dtype": dtype})
    batch, tokens = batch_of("left", "cuda"), torch.randint(101, (2, queries), device="cuda")
    mask = torch.nn.functional.pad(batch["attention_mask"], (0, 508), value=1)

    def use(model):
        cache, own = filled_cache(model, batch), mask.clone()
        step = functools.partial(model, tokens, attention_mask=own, past_key_values=cache)
        step()
        if model is ours:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                output = step()
        results = []
        for hidden in 0, 1, 7:
            own[1, hidden] = 0
            results.append(((graph.replay() or output) if model is ours else step()).logits.clone())
        return torch.cat(results, 1)

    assert_agree((ours, theirs, exact), use)
    assert not usage(ours)["model.layers.1.self_attn"].declined


@pytest.mark.gpu
def test_decoding_never_waits_for_the_gpu():
    ours = decoders("llama", {"device": "cuda", "dtype": torch.bfloat16})[0]
    batch = batch_of("left", "cuda")
    cache, mask = filled_cache(ours, batch), torch.ones(2, 520, dtype=torch.bool, device="cuda")
    step = functools.partial(ours, batch["input_ids"][:, :1], mask, past_key_values=cache)
    step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not usage(ours)["model.layers.1.self_attn"].declined


def test_a_real_model_gives_the_same_greedy_tokens(configure):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")
    prompts = ["The capital of France is", "Count to ten in words: one, two, three, four,"]
    batches = [tokenizer(x, return_tensors="pt", padding=True) for x in (prompts[:1], prompts)]
    assert not batches[1]["attention_mask"][0, 0]

    def generated():
        return [model.generate(**x, max_new_tokens=12, do_sample=False).tolist() for x in batches]

    expected = generated()
    configure(deterministic="batch_invariant")  # under which aicf takes every call
    accelerate(model)
    assert generated() == expected
    assert "Paris" in tokenizer.decode(expected[0][0])
    assert sum(v.calls for v in aicf.variants() if v.op == "attention") == 2 * 12 * 30
