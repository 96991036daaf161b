"""torch.compile with the backend "aicf"."""

import copy

import pytest
import torch
import transformers
from torch import nn
from torch._inductor import config
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

import aicf
from aicf.torch import accelerate
from aicf.torch._compiled.rewriting import rewrite


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.fixture
def where(device):
    """On a GPU, aicf's own GEMMs are for 16 bits."""
    return {"device": device, "dtype": torch.bfloat16 if device == "cuda" else torch.float32}


def assert_near(ours, theirs):
    tolerance = 0.03 if ours.dtype == torch.bfloat16 else 1e-5
    assert (ours - theirs).norm() <= tolerance * theirs.norm()


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(16), nn.Linear(16, 32), nn.Linear(32, 16)

    def forward(self, x):
        return x + self.down(functional.gelu(self.up(self.norm(x))))


@torch.no_grad()
def test_one_graph_of_fused_gemms_serves_every_length(where):
    model = Block().to(**where)
    compiled = torch.compile(model, backend="aicf", dynamic=True, fullgraph=True)
    for rows, stance in (3, "default"), (7, "fail_on_recompile"):
        x = torch.randn(2, rows, 16, **where)
        with torch.compiler.set_stance(stance), aicf.record() as problems:
            assert_near(compiled(x), model(x))
        up, down = (problem for problem in problems if problem.startswith("gemm"))
        assert "activation=gelu" in up and "bias=" in up
        assert f":{2 * rows}x16 bias=" in down


@pytest.mark.parametrize("determinism", [False, "batch_invariant"])
@pytest.mark.parametrize("shape", [(1,), (16,), (1, 16), (5, 1), (5, 16)])
def test_no_addend_is_lost(shape, determinism, configure):
    configure(deterministic=determinism)
    inputs = torch.randn(shape), torch.randn(5, 8), torch.randn(8, 16)
    graph = make_fx(lambda c, a, b: torch.addmm(c, a, b).relu(), tracing_mode="fake")(*inputs)
    rewrite(graph.graph)
    graph.recompile()
    with aicf.record() as problems:
        assert_near(graph(*inputs), torch.addmm(*inputs).relu())
    assert problems or not determinism


def test_gradients_agree(where):
    model, x = Block().to(**where), torch.randn(5, 16, **where)
    with aicf.record() as problems:
        ours, theirs = (
            torch.autograd.grad(each(x).sin().sum(), list(model.parameters()))
            for each in (torch.compile(model, backend="aicf"), model)
        )
    assert len(problems) > 4
    for pair in zip(ours, theirs, strict=True):
        assert_near(*pair)


@torch.no_grad()
def test_a_later_patch_takes_effect(monkeypatch):
    model, x = Block(), torch.randn(5, 16)
    fast = copy.deepcopy(model)
    accelerate(fast)
    compiled = torch.compile(fast, backend="aicf")
    before = compiled(x)
    monkeypatch.setattr(functional, "gelu", torch.tanh)
    assert_near(compiled(x), model(x))
    assert not torch.allclose(before, model(x))


@torch.no_grad()
def test_a_graph_outlives_the_variants_that_it_called(configure):
    model, x = Block(), torch.randn(5, 16)
    compiled = torch.compile(model, backend="aicf")
    compiled(x)
    configure('[variants."*"]\nenabled = false')
    with pytest.warns(UserWarning, match="PyTorch stands in"):
        assert_near(compiled(x), model(x))


@torch.no_grad()
def test_the_users_own_pass_runs_first():
    targets, model = [], nn.Linear(16, 16, bias=False)

    def spy(graph):
        targets.extend(node.target for node in graph.nodes)

    with config.patch(post_grad_custom_post_pass=spy), aicf.record() as problems:
        torch.compile(model, backend="aicf")(torch.randn(5, 16))
    assert torch.ops.aten.mm.default in targets
    assert problems == ["gemm f32:5x16 f32:16x16.T"]


@torch.no_grad()
def test_llama_agrees(where):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "vocab_size": 64, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 1}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes)).to(**where).eval()
    tokens = torch.randint(64, (2, 5), device=where["device"])
    with aicf.record() as problems:
        logits = torch.compile(model, backend="aicf", fullgraph=True)(tokens).logits
    assert_near(logits, model(tokens).logits)
    rotations = {"aicf.rope"} if where["device"] == "cpu" else set()
    assert {problem.split()[0] for problem in problems} == {
        "gemm",
        "rms_norm",
        "attention",
        *rotations,
    }
    assert any("activation=silu" in problem for problem in problems)


@pytest.mark.gpu
@torch.no_grad()
def test_cuda_graphs_replay_with_new_inputs():
    model = Block().to("cuda", torch.bfloat16)
    compiled = torch.compile(model, backend="aicf", mode="reduce-overhead")
    for _ in range(4):
        x = torch.randn(64, 16, device="cuda").bfloat16()
        assert_near(compiled(x), model(x))


def test_the_backend_needs_no_import(python):
    program = """
        import torch
        print(torch._dynamo.lookup_backend("aicf").__module__)
    """
    assert python(program) == "aicf.torch._compiled.backend"
