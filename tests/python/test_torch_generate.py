"""generate() on aicf's decode step behaves as Transformers' own loop does."""

import concurrent.futures
import contextlib
import copy
import gc
import pickle
import re
import runpy
import sys
import types
import weakref
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers
from test_torch_decoders import (
    WORDS,
    assert_same,
    assert_same_caches,
    compare,
    generated,
    models_of,
    plain_model,
    prompt_of,
)

import aicf
from aicf.torch import accelerate, quantize, restore, usage
from aicf.torch._generate import loop
from aicf.torch._generate.cache import Buffer
from aicf.torch._generate.graphs import lane_on

EXAMPLE = Path(__file__).parents[2] / "examples/huggingface/stream.py"
SAMPLING = {"do_sample": True, "temperature": 1.5, "top_k": 20, "top_p": 0.9}


class Collector:
    def __init__(self, fails_at=None):
        self.items, self.fails_at = [], fails_at

    def put(self, tokens):
        self.items.append((tokens.dtype, tokens.device.type, tokens.tolist()))
        if len(self.items) == self.fails_at:
            raise KeyboardInterrupt

    def end(self):
        self.items.append("end")


class LateLane:
    """On the CPU, tokens arrive as late as they may on a GPU: only when they are waited for."""

    def __init__(self):
        self.generator = self

    def capture(self, step):
        return step

    def to_host(self, tokens):
        return tokens, types.SimpleNamespace(query=lambda: False, synchronize=lambda: None)

    def get_offset(self):
        return torch.get_rng_state().tolist()

    def set_offset(self, state):
        torch.set_rng_state(torch.tensor(state, dtype=torch.uint8))


@pytest.fixture
def runs_ahead(device, monkeypatch):
    if device == "cpu":
        monkeypatch.setattr(loop, "lane_on", lambda _device: contextlib.nullcontext(LateLane()))


def early_ends(model, **options):
    """End tokens by which the sequences stop at different steps."""
    sequences = generated(model, **options)[0].sequences
    return [int(row[8 + step]) for row, step in zip(sequences, (5, 2, 4), strict=True)]


@pytest.mark.parametrize(
    "options",
    [
        {"do_sample": True},
        {"do_sample": True, "top_k": 0, "top_p": 0.6},
        {"repetition_penalty": 1.8},
        SAMPLING | {"repetition_penalty": 1.3, "num_return_sequences": 2},
        {"max_new_tokens": 1},
        {"max_new_tokens": 2},
        {"max_new_tokens": 3.5},
        {"max_new_tokens": torch.inf, "eos_token_id": [20, 32, 37, *range(60, 80)]},
    ],
    ids=str,
)
def test_the_same_seed_gives_the_same_tokens_and_scores(options, device):
    compare(models_of("llama", device), **options, output_scores=True)


def test_sampled_tokens_follow_the_models_distribution(device):
    model, rows = models_of("llama", device, num_hidden_layers=1)[0], 2000
    prompt = {name: x.repeat(rows, 1) for name, x in prompt_of(device, [0], 2).items()}
    output, _ = generated(model, **prompt, **SAMPLING, max_new_tokens=2, output_scores=True)
    assert usage(model)["generate()"] == (1, {})
    chances, tokens = output.scores[1].softmax(1), output.sequences[:, -1]
    assert chances.gather(1, tokens[:, None]).all()
    expected, counts = chances.sum(0), tokens.bincount(minlength=WORDS)
    usual = expected > 5
    chi_square = ((counts - expected)[usual] ** 2 / expected[usual]).sum()
    assert usual.sum() > 30 and chi_square < usual.sum() + 4 * (2 * usual.sum()) ** 0.5


@pytest.mark.parametrize("family", ["llama", "gemma3"])
@pytest.mark.parametrize("options", [{}, SAMPLING | {"repetition_penalty": 1.2}], ids=len)
def test_steps_past_the_end_leave_no_trace(family, options, device, little_room, runs_ahead):
    models = models_of(family, device)
    options = options | {"eos_token_id": early_ends(models[1], **options), "max_new_tokens": 30}
    outputs = compare(models, **options)
    assert outputs[0].sequences.shape[1] <= 14
    mask = prompt_of(device)["attention_mask"]
    assert_same_caches(*(output.past_key_values for output in outputs), mask)


@pytest.mark.parametrize("least", [{"min_new_tokens": 4}, {"min_length": 13}], ids=str)
def test_end_tokens_wait_for_the_least_length(least, device, runs_ahead):
    models = models_of("gemma2", device)
    compare(models, **least, eos_token_id=list(range(3, 60)), output_scores=True)


def test_a_streamer_gets_the_same_calls(device, runs_ahead):
    models, streamers = models_of("llama", device), (Collector(), Collector())
    ends = early_ends(models[1])
    for model, streamer in zip(models, streamers, strict=True):
        model.generate(**prompt_of(device), max_new_tokens=20, eos_token_id=ends, streamer=streamer)
    assert streamers[0].items == streamers[1].items
    assert usage(models[0])["generate()"] == (1, {})


@pytest.mark.parametrize("family", ["llama", "gemma3"])
def test_a_returned_cache_can_be_passed_back(family, device):
    models, results = models_of(family, device), []
    for model, output in zip(models, compare(models), strict=True):
        tokens = torch.cat([output.sequences, output.sequences[:, -3:]], 1)
        mask = torch.ones_like(tokens)
        mask[:, :8] = prompt_of(device)["attention_mask"]
        own = copy.deepcopy(output.past_key_values)
        results.append(generated(model, input_ids=tokens, attention_mask=mask, past_key_values=own))
        assert results[-1][0].past_key_values is own
    assert_same(*results)
    assert usage(models[0])["generate()"] == (2, {})


def test_a_streamer_may_look_at_the_cache(device, little_room, runs_ahead):
    def seen_by_streamer(model):
        cache, streamer = transformers.DynamicCache(config=model.config), Collector()
        streamer.put = lambda _tokens: streamer.items.append(copy.deepcopy(cache))
        generated(model, past_key_values=cache, streamer=streamer)
        return streamer.items[1:-1]

    for caches in zip(*map(seen_by_streamer, models_of("gemma3", device)), strict=True):
        assert_same_caches(*caches, prompt_of(device)["attention_mask"])


@pytest.mark.parametrize("is_passed", [False, True])
def test_a_cache_that_the_caller_sees_is_dense(is_passed, device):
    model, cache = models_of("llama", device)[0], transformers.DynamicCache()
    options = {"past_key_values": cache} if is_passed else {"return_dict_in_generate": True}
    output = model.generate(**prompt_of(device), max_new_tokens=4, **options)
    for layer in (cache if is_passed else output.past_key_values).layers:
        for x in layer.keys, layer.values:
            assert x.is_contiguous() and x.untyped_storage().nbytes() == x.nbytes


def test_scores_take_the_place_of_logits_that_are_not_asked_for(monkeypatch):
    model, earlier, top = models_of()[0], [], torch.topk

    def watched(logits, k):
        assert all(each() is None for each in earlier)
        earlier.append(weakref.ref(logits))
        return top(logits, k)

    monkeypatch.setattr(torch, "topk", watched)
    generated(model, do_sample=True, output_scores=True, output_logits=False)
    assert len(earlier) > 10 and usage(model)["generate()"] == (1, {})


def test_sampling_from_nan_raises(device, runs_ahead):
    model, streamer = models_of("llama", device)[0], Collector()
    prompt = prompt_of(device)
    third = generated(model, **prompt, **SAMPLING)[0].sequences[0, 10]
    model.model.embed_tokens.weight.data[third] = torch.nan
    with pytest.raises(RuntimeError, match="logits hold NaN"):
        generated(model, **prompt, **SAMPLING, streamer=streamer)
    assert 1 < len(streamer.items) <= 4


def test_more_positions_than_the_model_has_are_warned_of(monkeypatch):
    model, warned = models_of(max_position_embeddings=12)[0], []
    logger = transformers.generation.stopping_criteria.logger
    monkeypatch.setattr(logger, "warning_once", warned.append)
    generated(model, max_new_tokens=5)
    assert not warned
    generated(model, max_new_tokens=6)
    assert "maximum length (12)" in warned[0]


def test_a_cache_without_windows_serves_a_model_with_them(device):
    models = models_of("mistral", device)
    assert_same(*(generated(m, past_key_values=transformers.DynamicCache()) for m in models))
    assert usage(models[0])["generate()"] == (1, {})


def test_an_interrupt_leaves_the_cache_and_the_generator_as_pytorch_does(
    device, little_room, runs_ahead
):
    models, caches, numbers = models_of("gemma3", device), [], []
    for model in models:
        caches.append(transformers.DynamicCache(config=model.config))
        with pytest.raises(KeyboardInterrupt):
            generated(model, **SAMPLING, past_key_values=caches[-1], streamer=Collector(7))
        numbers.append(torch.rand(4, device=device).tolist())
    assert numbers[0] == numbers[1]
    assert_same_caches(*caches, prompt_of(device)["attention_mask"])
    compare(models)


def test_threads_share_a_model_beside_one_that_samples(device):
    ours, theirs = models_of("llama", device)
    prompts = [prompt_of(device, [0] * (1 + i % 2), 4 + i) for i in range(8)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        other = pool.submit(theirs.generate, **prompts[0], **SAMPLING, max_new_tokens=100)
        found = list(pool.map(lambda x: ours.generate(**x, max_new_tokens=8).tolist(), prompts))
        other.result()
    assert found == [theirs.generate(**x, max_new_tokens=8).tolist() for x in prompts]
    assert not usage(ours)["generate()"].declined


def test_modes_and_streams_may_change_between_calls(device):
    models = models_of("llama", device)
    with torch.inference_mode():
        compare(models, **SAMPLING)
    prompt = prompt_of(device)
    with torch.device(device):
        compare(models, **prompt)
    if device == "cuda":
        with torch.cuda.stream(torch.cuda.Stream()):
            compare(models, **SAMPLING)


@pytest.mark.parametrize("family", ["llama", "phi3", "qwen3_moe"])
@pytest.mark.parametrize("kind, group", [("int4", 32), ("fp8", 128), ("fp8", None)])
def test_quantised_models_decode_as_their_layers_do(family, kind, group, device):
    theirs = plain_model(family, device)
    quantize(theirs, kind, group)
    ours = copy.deepcopy(theirs)
    accelerate(ours)
    compare((ours, theirs))


@pytest.mark.parametrize("family", ["qwen3", "phi3"])
def test_quantised_layers_may_reorder_their_inputs(family, device):
    theirs = plain_model(family, device)
    quantize(theirs, "int4", 32)
    for module in theirs.modules():
        if hasattr(module, "order"):
            module.order = torch.randperm(module.in_features, device=device).int()[None]
    ours = copy.deepcopy(theirs)
    accelerate(ours)
    compare((ours, theirs))


@pytest.mark.parametrize("family", ["llama", "phi3"])
def test_quantised_layers_may_differ_in_their_zeros_and_scales(family, device):
    theirs = plain_model(family, device)
    quantize(theirs, "int4", 32)
    layers = [module for module in theirs.modules() if hasattr(module, "zeros")]
    for layer in layers[1::2]:
        layer.zeros = torch.randint_like(layer.scales, 7, 10, dtype=torch.uint8)
    layers[1].scales = layers[1].scales.to(torch.bfloat16)
    ours = copy.deepcopy(theirs)
    accelerate(ours)
    compare((ours, theirs))


def test_the_cpu_leaves_a_large_model_to_pytorch_unless_aicf_is_asked_for(configure):
    models = models_of(intermediate_size=4096)
    compare(models, "PyTorch is as fast")
    configure(deterministic="batch_invariant")
    compare(models)


def test_copies_keep_the_fast_loop_and_pickles_do_not():
    ours, theirs = models_of()
    compare((copy.deepcopy(ours), theirs))
    assert type(pickle.loads(pickle.dumps(ours))) is type(theirs)
    restore(ours)
    with aicf.record() as problems:
        assert_same(generated(ours), generated(theirs))
    assert not problems and type(ours) is type(theirs)


def test_the_model_goes_on_where_no_variant_runs_a_step(configure, device):
    models = models_of("llama", device)
    configure('[variants."*qkv*"]\nenabled = false')
    with pytest.warns(UserWarning, match="PyTorch stands in"):
        compare(models, "qkv", **SAMPLING)


def test_the_example_swaps_a_kernel(device, build, configure, tmp_path, monkeypatch, capsys):
    plain_model("llama").save_pretrained(tmp_path)
    words = tokenizers.models.WordLevel({f"w{i}": i for i in range(WORDS)}, "w5")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words))
    tokenizer.save_pretrained(tmp_path)
    options = ["--tokens=6", f"--device={device}", f"--built={build / 'examples'}"]
    monkeypatch.setattr(sys, "argv", [EXAMPLE.name, str(tmp_path), *options])
    runpy.run_path(str(EXAMPLE))["main"]()
    printed = capsys.readouterr().out
    assert re.findall(r"-- with (.*)", printed) == [f"my_project/{device}_{n}" for n in (1, 32)]
    assert printed.count("tokens a second") == 4
    assert printed.endswith("served 6 calls of generate()\n")


def test_a_growing_cache_holds_one_buffer_twice_at_most(monkeypatch, little_room):
    olds, moved = [], Buffer.moved

    def watched(buffer, *where):
        assert all(old() is None for old in olds)
        olds.append(weakref.ref(buffer.slots.untyped_storage()))
        return moved(buffer, *where)

    monkeypatch.setattr(Buffer, "moved", watched)
    generated(models_of("gemma3")[0])
    assert len(olds) == 3 * 4


@pytest.mark.gpu
def test_memory_grows_with_the_tokens_and_is_given_back():
    sizes = {"hidden_size": 512, "num_hidden_layers": 8, "num_key_value_heads": 4}
    models, peaks = models_of("llama", "cuda", torch.bfloat16, **sizes), []
    prompt = prompt_of("cuda", [0] * 32, 256)
    options = {
        "max_new_tokens": 10**6,
        "min_new_tokens": 100,
        "eos_token_id": list(range(1, WORDS)),
    }
    for model in models:
        model.generate(**prompt, **options)
        gc.collect()
        torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_allocated()
        model.generate(**prompt, **options)
        assert torch.cuda.memory_allocated() == held
        peaks.append(torch.cuda.max_memory_allocated() - held)
    assert peaks[0] <= 1.1 * peaks[1]
    assert usage(models[0])["generate()"] == (2, {})


@pytest.mark.gpu
def test_a_capture_may_need_the_memory_that_pytorch_has_cached():
    x, floats = torch.zeros(4, device="cuda"), 2**26
    with lane_on(x.device) as lane:
        x.new_empty(4 * floats)
        whole = torch.cuda.get_device_properties(x.device).total_memory
        torch.cuda.set_per_process_memory_fraction(torch.cuda.memory_reserved() / whole)
        try:
            graph = lane.capture(lambda: x.add_(x.new_ones(floats)[:4]))
        finally:
            torch.cuda.set_per_process_memory_fraction(1.0)
        graph()
    assert x.tolist() == [1] * 4
