"""accelerate on Hugging Face's models, in small random configurations."""

import copy
import runpy
import sys
from pathlib import Path

import peft
import pytest
import tokenizers
import torch
import transformers
from accelerate import cpu_offload, dispatch_model

import aicf
from aicf.torch import accelerate, usage

EXAMPLE = Path(__file__).parents[2] / "examples/huggingface/run_model.py"
SWEEP = Path(__file__).parents[2] / "scripts/sweep_transformers.py"
SIZES = {
    "vocab_size": 101,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.1,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": None,
}
DECODER = {"intermediate_size": 96, "num_key_value_heads": 2, "head_dim": 16}
OPTIONAL = {"gelu", "silu", "attention"}
# Each family's own sizes, and the other ops that it should reach.
FAMILIES = {
    "gpt2": ({}, {"gemm", "layer_norm"}),
    "llama": (DECODER, {"gemm", "rms_norm", "aicf.rope"}),
    "qwen3": (DECODER, {"gemm", "rms_norm", "aicf.rope"}),
    "gemma2": (DECODER, {"gemm", "rms_norm", "aicf.rope"}),
    "gpt_neox": ({"intermediate_size": 96}, {"gemm", "layer_norm"}),  # turns a part of each head
    "cohere": (DECODER, {"gemm", "layer_norm"}),  # turns neighbouring elements
    "bert": ({"intermediate_size": 96, "is_decoder": True}, {"gemm", "layer_norm"}),
}


def models_of(family, device="cpu", dtype=torch.float32):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SIZES, **FAMILIES[family][0])
    theirs = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).to(device).eval()
    for parameter in theirs.parameters():
        if parameter.ndim == 1:
            parameter.data += 0.1 * torch.randn_like(parameter)
    ours = copy.deepcopy(theirs)
    accelerate(ours)
    return ours, theirs


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_logits_and_greedy_tokens_agree(family, device):
    models = models_of(family, device)
    tokens = torch.randint(1, 101, (2, 7), device=device)
    with aicf.record() as problems:
        torch.testing.assert_close(*(m(tokens).logits for m in models), rtol=1e-4, atol=1e-4)
    assert {problem.split()[0] for problem in problems} - OPTIONAL == FAMILIES[family][1]
    assert torch.equal(*(m.generate(tokens, max_new_tokens=8, do_sample=False) for m in models))


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@torch.no_grad()
def test_bf16_is_as_accurate_as_pytorchs(family, device):
    models = models_of(family, device, torch.bfloat16)
    tokens = torch.randint(101, (4, 33), device=device)
    exact = copy.deepcopy(models[1]).float()(tokens).logits
    ours, theirs = ((model(tokens).logits - exact).norm() for model in models)
    assert ours < 1.1 * theirs


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_gradients_agree(family, device):
    models = models_of(family, device)
    tokens = torch.randint(101, (2, 7), device=device)
    for model in models:
        model.train().gradient_checkpointing_enable()
        torch.manual_seed(1)
        model(tokens, labels=tokens).loss.backward()
    gradients = ({name: p.grad for name, p in model.named_parameters()} for model in models)
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@torch.no_grad()
def test_hidden_states_and_saving_work(family, tmp_path):
    ours, theirs = models_of(family)
    tokens = torch.randint(101, (2, 7))
    ours.save_pretrained(tmp_path)
    models = ours, theirs, transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    states = [model(tokens, output_hidden_states=True).hidden_states for model in models]
    torch.testing.assert_close(states[0], states[1], rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(states[2], states[1], rtol=0, atol=0)


@torch.no_grad()
def problems_of(model, tokens):
    with aicf.record() as problems:
        model(tokens)
    return problems


@pytest.mark.parametrize("family", ["gpt2", "llama", "bert"])
def test_asking_for_hidden_states_costs_later_calls_nothing(family):
    ours, tokens = models_of(family)[0], torch.randint(101, (1, 3))
    before = problems_of(ours, tokens)
    ours(tokens, output_hidden_states=True)
    assert problems_of(ours, tokens) == before


@torch.no_grad()
def test_autocast_is_followed(device):
    models, tokens = models_of("llama", device), torch.randint(101, (1, 3), device=device)
    with torch.autocast(device, torch.bfloat16), aicf.record() as problems:
        ours, theirs = (model(tokens).logits for model in models)
    assert any(problem.startswith("gemm bf16") for problem in problems)
    torch.testing.assert_close(ours, theirs, rtol=0.05, atol=0.05)


@pytest.mark.parametrize("is_accelerated_first", [False, True])
@pytest.mark.parametrize("hooks", ["device_map", "offload"])
@torch.no_grad()
def test_hooks_that_move_tensors_leave_every_layer_served(
    hooks, is_accelerated_first, device, tmp_path
):
    ours, theirs = models_of("llama", device)
    ours = ours if is_accelerated_first else copy.deepcopy(theirs)
    if hooks == "offload":
        cpu_offload(ours, execution_device=device)
    else:
        here = 0 if device == "cuda" else "cpu"
        places = {
            f"model.{name}": here for name in ("embed_tokens", "norm", "rotary_emb", "layers.0")
        }
        places |= {"model.layers.1": "disk", "lm_head": here}
        dispatch_model(ours, places, main_device=here, offload_dir=tmp_path)
    if not is_accelerated_first:
        accelerate(ours)
    tokens = torch.randint(101, (1, 3), device=device)
    torch.testing.assert_close(ours(tokens).logits, theirs(tokens).logits, rtol=1e-4, atol=1e-4)
    calls = usage(ours)
    layers = [name for name in calls if name.endswith(("proj", "norm"))]
    assert [calls[name].served for name in layers] == [1] * 19


def test_lora_trains_merges_and_can_be_turned_off(device):
    config = peft.LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False)
    theirs = peft.get_peft_model(models_of("llama", device)[1], config)
    ours, tokens = copy.deepcopy(theirs), torch.randint(101, (1, 3), device=device)
    accelerate(ours)
    results = []
    for model in ours, theirs:
        model(tokens, labels=tokens).loss.backward()
        results.append([p.grad for p in model.parameters() if p.requires_grad])
        with torch.no_grad():
            results[-1].append(model(tokens).logits)
            with model.disable_adapter():
                results[-1].append(model(tokens).logits)
            results[-1].append(model.merge_and_unload()(tokens).logits)
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)
    assert usage(ours)["base_model.model.model.layers.0.mlp.up_proj"].served


def test_a_part_of_the_sweep_agrees(device, monkeypatch, capsys):
    names = ["bloom", "falcon", "gemma3_text", "gptj", "mixtral", "olmo2", "opt", "phi3", "roberta"]
    monkeypatch.setattr(sys, "argv", [SWEEP.name, *names, f"--device={device}"])
    assert runpy.run_path(str(SWEEP))["main"]() == 0
    assert capsys.readouterr().out.endswith(f"\n{len(names)} same\n")


def test_llama_is_fused_throughout():
    fused = accelerate(models_of("llama")[1]).fused
    assert {name: fused[name] for name in fused if name.startswith("model.layers.1")} == {
        "model.layers.1.self_attn": [
            "q_proj + k_proj + v_proj",
            "apply_rotary_pos_emb",
            "attention",
        ],
        "model.layers.1.mlp": ["gate_proj + act_fn + up_proj"],
    }


@torch.no_grad()
def test_llama_runs_without_the_rotary_plugin(configure):
    configure("[plugins.rotary]\nenabled = false")
    tokens = torch.randint(101, (2, 7))
    torch.testing.assert_close(
        *(m(tokens).logits for m in models_of("llama")), rtol=1e-4, atol=1e-4
    )


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@torch.no_grad()
def test_compiles_without_a_graph_break(family):
    ours, theirs = models_of(family)
    tokens = torch.randint(101, (2, 7))
    logits = torch.compile(ours, backend="eager", fullgraph=True)(tokens).logits
    torch.testing.assert_close(logits, theirs(tokens).logits, rtol=1e-4, atol=1e-4)


@pytest.mark.gpu
@pytest.mark.parametrize("family", ["gpt2", "llama", "qwen3"])
@pytest.mark.parametrize("shape", [(1, 1), (16, 1), (2, 100)])
@torch.no_grad()
def test_a_cuda_graph_replays_with_new_tokens(family, shape):
    models = models_of(family, "cuda")
    tokens = torch.randint(101, shape, device="cuda")
    models[0](tokens)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits = models[0](tokens).logits
    for _ in range(3):
        tokens.random_(101)
        graph.replay()
        torch.testing.assert_close(logits, models[1](tokens).logits, rtol=1e-4, atol=1e-4)


def test_the_example_runs(device, tmp_path, configure, monkeypatch, capsys):
    configure()
    models_of("gpt2")[1].save_pretrained(tmp_path)
    words = tokenizers.models.WordLevel({f"w{i}": i for i in range(101)}, "w0")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words))
    tokenizer.save_pretrained(tmp_path)
    options = ["--prompt=w5", "--tokens=6", "--dtype=f32", f"--device={device}"]
    monkeypatch.setattr(sys, "argv", [EXAMPLE.name, str(tmp_path), *options])
    assert runpy.run_path(str(EXAMPLE))["main"]() == 0
    printed = capsys.readouterr().out
    count = 8 if device == "cpu" else 6  # a GPU leaves attention in f32 to PyTorch
    for line in f"tuned {count} problems", "the first 6 of 6 are the same", "speedup: ":
        assert line in printed
