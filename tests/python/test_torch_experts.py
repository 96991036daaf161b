"""Transformers' experts under accelerate, the compile backend and quantize."""

import copy

import pytest
import torch
import transformers
from torch._dynamo.testing import EagerAndRecordGraphs
from transformers.models.gpt_oss.modeling_gpt_oss import GptOssExperts
from transformers.models.nemotron_h.modeling_nemotron_h import NemotronHExperts
from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeExperts

import aicf
from aicf.torch import accelerate, quantize, restore, usage
from aicf.torch._compiled.experts import replace_layers
from aicf.torch._fusion import policy

EXPERTS, HIDDEN, WIDTH = 6, 128, 192
OURS = {"gemm_grouped", "aicf.experts"}


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    torch.manual_seed(0)
    torch.compiler.reset()
    monkeypatch.setattr(policy, "has_fast_grouped", lambda *_: True)  # so that any form is taken


@pytest.fixture
def where(device):
    return {"device": device, "dtype": torch.bfloat16 if device == "cuda" else torch.float32}


def experts_of(form, implementation="eager", **where):
    """The form is a gate's activation, "gpt_oss" or "ungated"."""
    if form == "gpt_oss":
        cls, config = GptOssExperts, transformers.GptOssConfig(num_local_experts=EXPERTS)
    elif form == "ungated":
        cls, config = NemotronHExperts, transformers.NemotronHConfig(n_routed_experts=EXPERTS)
    else:
        cls = Qwen3MoeExperts
        config = transformers.Qwen3MoeConfig(num_experts=EXPERTS, hidden_act=form)
    config.hidden_size, config.intermediate_size, config.moe_intermediate_size = (
        HIDDEN,
        WIDTH,
        WIDTH,
    )
    config._experts_implementation = implementation
    module = cls(config)
    for parameter in module.parameters():
        parameter.data.normal_(std=0.1)
    return module.to(**where)


def routed(tokens, device, dtype):
    """The last expert gets no token."""
    weights, indices = torch.rand(tokens, EXPERTS - 1, device=device).topk(2)
    return torch.randn(tokens, HIDDEN, device=device, dtype=dtype), indices, weights.to(dtype)


def exact(module, x, indices, weights):
    """Transformers' own loop, in f64."""
    twin = copy.deepcopy(module).double()
    restore(twin)
    twin.config._experts_implementation = "eager"
    return twin(x.double(), indices, weights.double())


def assert_near(ours, theirs):
    assert ours.shape == theirs.shape
    assert (ours - theirs).norm() <= (
        1e-5 if ours.dtype == torch.float32 else 0.015
    ) * theirs.norm()


def ops_in(problems):
    return {problem.split()[0] for problem in problems}


@pytest.mark.parametrize(
    "form", ["silu", "gelu", "gelu_pytorch_tanh", "relu", "tanh", "gpt_oss", "ungated"]
)
@torch.no_grad()
def test_accelerate_serves_every_form(form, where):
    module = experts_of(form, **where)
    assert accelerate(module).replaced[""] == "experts"
    for tokens in 1, 19:
        inputs = routed(tokens, **where)
        with aicf.record() as problems:
            out = module(*inputs)
        assert out.dtype == where["dtype"] and ops_in(problems) & OURS
        assert_near(out, exact(module, *inputs))
    assert usage(module)[""] == (2, {})


@pytest.mark.parametrize("form", ["silu", "gpt_oss"])
@torch.no_grad()
def test_indices_that_name_no_expert_are_skipped(form, where):
    module = experts_of(form, **where)
    accelerate(module)
    x, indices, weights = routed(9, **where)
    wrong = torch.zeros_like(indices)
    wrong[0], wrong[1, 0], wrong[2, 1] = EXPERTS, -1, 1 << 40
    expected = exact(module, x, indices, weights * (wrong == 0))
    out = module(x, indices.where(wrong == 0, wrong), weights.where(wrong == 0, torch.nan))
    assert_near(out, expected)
    assert not out[0].any()


def test_accelerate_follows_changes_and_declines_what_it_must(where):
    module = experts_of("silu", "grouped_mm", **where)
    accelerate(module)
    x, indices, weights = inputs = routed(5, **where)
    module(*inputs).sum().backward()
    assert module.down_proj.grad.any()
    with torch.no_grad():
        out = module(x, top_k_weights=weights, top_k_index=indices)
        assert_near(out, exact(module, *inputs))
        hook = module.act_fn.register_forward_hook(lambda _module, _inputs, out: 2 * out)
        assert_near(module(*inputs), 2 * out.double())
        hook.remove()
        module.act_fn = torch.nn.ReLU()
        assert_near(module(*inputs), exact(module, *inputs))
        module._apply_gate = lambda both: both[:, :WIDTH]
        module(*inputs)
    assert usage(module)[""] == (3, {"a gradient is needed": 1, "its gate was replaced": 1})


def test_a_weight_that_an_adapter_computes_keeps_its_gradient(where):
    module = experts_of("silu", **where).requires_grad_(False)
    accelerate(module)
    adapter = torch.nn.Linear(WIDTH, WIDTH, **where)
    torch.nn.utils.parametrize.register_parametrization(module, "down_proj", adapter)
    module(*routed(5, **where)).sum().backward()
    assert adapter.weight.grad.any()


def compiled_with_layers_replaced(module, **options):
    backend = EagerAndRecordGraphs()

    def replacing(graph, inputs):
        replace_layers(graph)
        graph.graph.lint()
        return backend(graph, inputs)

    return torch.compile(module, backend=replacing, fullgraph=True, **options), backend.graphs


@pytest.mark.parametrize(
    ("form", "implementation", "is_whole"),
    [
        ("silu", "grouped_mm", True),
        ("gelu_pytorch_tanh", "batched_mm", True),
        ("tanh", "grouped_mm", False),
        ("gpt_oss", "batched_mm", False),
    ],
)
@torch.no_grad()
def test_the_backend_takes_a_standard_layer_whole(form, implementation, is_whole, where):
    module = experts_of(form, implementation, **where)
    compiled, graphs = compiled_with_layers_replaced(module, dynamic=True)
    for tokens in 5, 11:
        inputs = routed(tokens, **where)
        assert_near(compiled(*inputs), exact(module, *inputs))
    (graph,) = graphs
    assert ("standard_experts" in graph.code, "sum(" not in graph.code) == (is_whole, is_whole)


def test_the_backend_leaves_a_layer_that_needs_gradients(where):
    module = experts_of("silu", "batched_mm", **where)
    compiled, graphs = compiled_with_layers_replaced(module)
    compiled(*routed(5, **where)).sum().backward()
    assert "standard_experts" not in graphs[0].code and module.down_proj.grad.any()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])  # which take different ops
@torch.no_grad()
def test_the_backend_takes_the_products_of_other_layers(dtype, device, rewritten):
    module = experts_of("gpt_oss", "grouped_mm", device=device, dtype=dtype)
    inputs = routed(7, device, dtype)
    with aicf.record() as problems:
        assert_near(rewritten(module)(*inputs), exact(module, *inputs))
    assert sum(problem.startswith("gemm_grouped") for problem in problems) == 2


@torch.no_grad()
def test_the_backend_runs_a_layer_through_inductor(where):
    module = experts_of("silu", "grouped_mm", **where)
    inputs = routed(7, **where)
    with aicf.record() as problems:
        out = torch.compile(module, backend="aicf", fullgraph=True)(*inputs)
    assert ops_in(problems) & OURS
    assert_near(out, exact(module, *inputs))


def quantized_twins(form, kind, group, **where):
    ours = experts_of(form, **where)
    theirs = copy.deepcopy(ours)
    quantize(ours, kind, group)
    for name, weight in theirs.named_parameters():
        if weight.ndim == 3:
            values = getattr(ours, name).dequantize()
            values = values.mT if theirs.is_transposed else values
            assert (values - weight).norm() < 0.13 * weight.norm()  # 4 bits of a normal: about 0.11
            weight.data = values
    return ours, theirs


@pytest.mark.parametrize("form", ["silu", "gpt_oss", "ungated"])
@pytest.mark.parametrize(
    ("kind", "group"), [("int4", 64), ("int4", 128), ("int4", None), ("fp8", 128), ("fp8", None)]
)
@torch.no_grad()
def test_quantised_experts_compute_with_their_values(form, kind, group, where):
    ours, theirs = quantized_twins(form, kind, group, **where)
    inputs = routed(13, **where)
    assert_near(ours(*inputs), exact(theirs, *inputs))
    assert torch.equal(copy.deepcopy(ours)(*inputs), ours(*inputs))
    assert ours(*routed(0, **where)).shape == (0, HIDDEN)
    with pytest.raises(ValueError, match=r"not \[13, 128\], \[13, 1\] and \[13, 2\]"):
        ours(inputs[0], inputs[1][:, :1], inputs[2])


@pytest.mark.parametrize("form", ["silu", "gpt_oss"])
def test_quantised_experts_compile_to_one_graph(form, where):
    ours, theirs = quantized_twins(form, "int4", 64, **where)
    accelerate(ours)
    compiled = torch.compile(ours, backend="aot_eager", fullgraph=True, dynamic=True)
    for tokens in 5, 40:
        x, *routing = routed(tokens, **where)
        with torch._dynamo.config.patch(error_on_recompile=tokens > 5):
            out = compiled(x.requires_grad_(), *routing)
        assert_near(out, exact(theirs, x, *routing))
    with pytest.raises(RuntimeError, match="has no gradient"):
        out.sum().backward()


@torch.no_grad()
def test_a_compiled_quantised_layer_is_taken_whole_until_its_gate_changes(where, monkeypatch):
    module, inputs = experts_of("silu", **where), routed(9, **where)
    quantize(module, "int4", 64)
    compiled = torch.compile(module, backend=(backend := EagerAndRecordGraphs()), fullgraph=True)
    assert torch.equal(before := compiled(*inputs), module(*inputs))
    monkeypatch.setattr(type(module.act_fn), "forward", lambda _, x: x.tanh())
    assert torch.equal(after := compiled(*inputs), module(*inputs))
    assert not torch.equal(before, after)
    assert ["standard_experts" in graph.code for graph in backend.graphs] == [True, False]


@pytest.mark.gpu
@pytest.mark.parametrize("kind", [None, "int4", "fp8"])
@pytest.mark.parametrize("group", [128, None])
@torch.no_grad()
def test_a_standard_layer_is_one_call_on_a_gpu(kind, group, monkeypatch):
    if ("aicf.experts", "cuda") not in policy.offer().ops:
        pytest.skip("no plugin has aicf.experts")
    monkeypatch.undo()
    config = transformers.Qwen3MoeConfig(
        num_experts=EXPERTS, hidden_size=HIDDEN, moe_intermediate_size=256
    )
    module = Qwen3MoeExperts(config).to("cuda", torch.bfloat16)
    module.gate_up_proj.normal_(), module.down_proj.normal_()
    quantize(module, kind, group) if kind else accelerate(module)
    with aicf.record() as problems:
        module(*routed(16, "cuda", torch.bfloat16))
    assert ops_in(problems) == {"aicf.experts"}


@pytest.mark.gpu
@pytest.mark.parametrize("form", ["silu", "gpt_oss"])
@pytest.mark.parametrize("kind", [None, "int4", "fp8"])
@torch.no_grad()
def test_a_cuda_graph_follows_the_routing(form, kind):
    where = {"device": "cuda", "dtype": torch.bfloat16}
    module = experts_of(form, **where)
    quantize(module, kind) if kind else accelerate(module)
    inputs = routed(50, **where)
    module(*inputs)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = module(*inputs)
    for old, new in zip(inputs, routed(50, **where), strict=True):
        old.copy_(new)
    graph.replay()
    assert torch.equal(out, module(*inputs))
