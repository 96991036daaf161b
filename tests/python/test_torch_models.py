"""accelerate on Hugging Face's models, in small random configurations."""

import copy
import runpy
import sys
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers

import aicf
from aicf.torch import accelerate

EXAMPLE = Path(__file__).parents[2] / "examples/huggingface/run_model.py"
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
# Each family's own sizes, and the ops that it should reach.
FAMILIES = {
    "gpt2": ({}, {"gemm", "layer_norm"}),
    "llama": (DECODER, {"gemm", "mul", "rms_norm", "aicf.rope"}),
    "qwen3": (DECODER, {"gemm", "mul", "rms_norm", "aicf.rope"}),
    "gemma2": (DECODER, {"gemm", "mul", "rms_norm", "aicf.rope"}),
    "gpt_neox": ({"intermediate_size": 96}, {"gemm", "layer_norm"}),  # turns a part of each head
    "cohere": (DECODER, {"gemm", "mul", "layer_norm"}),  # turns neighbouring elements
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
    assert {problem.split()[0] for problem in problems} == FAMILIES[family][1]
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


def test_llama_is_fused_throughout():
    fused = accelerate(models_of("llama")[1]).fused
    assert {name: fused[name] for name in fused if name.startswith("model.layers.1")} == {
        "model.layers.1": ["self_attn + residual", "mlp + residual"],
        "model.layers.1.self_attn": ["q_proj + k_proj + v_proj", "apply_rotary_pos_emb"],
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
    with aicf.record() as problems:
        logits = torch.compile(ours, backend="eager", fullgraph=True)(tokens).logits
    assert any("activation=" in problem for problem in problems)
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
    for line in "tuned 6 problems", "the first 6 of 6 are the same", "speedup: ":
        assert line in printed
