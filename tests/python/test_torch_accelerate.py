"""accelerate on small models written here: what it takes, and what it must leave as it was."""

import copy
import io
import math
import pickle

import pytest
import torch
from torch import nn
from torch.nn import functional

import aicf
from aicf.torch import accelerate, restore, usage


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def pair_of(model):
    """An accelerated copy and the report."""
    for parameter in model.parameters():
        if parameter.ndim == 1:
            nn.init.normal_(parameter)
    twin = copy.deepcopy(model)
    return twin, accelerate(twin)


def problems_of(model, *inputs):
    with torch.no_grad(), aicf.record() as problems:
        model(*inputs)
    return problems


def ops_of(model, *inputs):
    return {problem.split()[0] for problem in problems_of(model, *inputs)}


@torch.no_grad()
def assert_same(ours, theirs, x):
    torch.manual_seed(1)
    expected = theirs(x.clone())
    torch.manual_seed(1)
    result = ours(x.clone())
    torch.testing.assert_close(result, expected, check_stride=True, rtol=1e-4, atol=1e-5)


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.act = nn.Linear(8, 24), nn.GELU()
        self.down, self.drop = nn.Linear(24, 8), nn.Dropout(0.5)

    def forward(self, x):
        hidden = self.up(x)
        hidden = self.act(hidden)
        return self.drop(self.down(hidden))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.mlp = nn.LayerNorm(8), Mlp()
        self.doubles = False

    def forward(self, x):
        if self.doubles:
            x = 2 * x
        return x + self.mlp(self.norm(x))


@pytest.fixture
def block():
    model = Block().eval()
    return pair_of(model)[0], model


def test_reports_what_it_replaced_fused_and_left():
    report = accelerate(nn.Sequential(Block(), Block()))
    assert report.replaced["1.mlp.up"] == "gemm"
    assert report.fused["1"] == ["mlp + residual"]
    assert report.left["1.mlp.drop"] == "aicf has no op for Dropout"
    assert str(report).splitlines() == [
        "replaced 8 modules",
        "     2  *.norm      layer_norm",
        "     2  *.mlp.up    gemm",
        "     2  *.mlp.act   gelu",
        "     2  *.mlp.down  gemm",
        "fused in 4 modules",
        "     2  *      mlp + residual",
        "     2  *.mlp  up + act",
        "left 2 modules",
        "     2  *.mlp.drop  aicf has no op for Dropout",
    ]


def test_a_block_is_three_calls(block, device):
    ours, theirs = (model.to(device) for model in block)
    x = torch.randn(2, 3, 8, device=device)
    assert_same(ours, theirs, x)
    norm, up, down = problems_of(ours, x)
    assert (norm.split()[0], "activation=gelu" in up, "c=f32:6x8" in down) == ("layer_norm", 1, 1)


@pytest.mark.parametrize("shape", [(8,), (0, 8), (2, 0, 8), (1, 2, 3, 8)])
def test_takes_any_leading_dimensions(block, shape):
    assert_same(*block, torch.randn(shape))


def test_keeps_the_layout_of_results(block):
    x = torch.randn(3, 8, 5).mT
    assert_same(*block, x)
    assert_same(block[0].mlp.act, block[1].mlp.act, x)
    for norm in nn.RMSNorm(8), nn.LayerNorm(8):
        for each in x, torch.randn(2, 3, 2, 8).to(memory_format=torch.channels_last):
            assert_same(pair_of(norm)[0], norm, each)


def test_a_norm_keeps_the_layout_of_its_result_in_training(configure):
    configure(deterministic="batch_invariant")
    for norm in nn.RMSNorm(8), nn.LayerNorm(8):
        x = torch.randn(2, 3, 2, 8).to(memory_format=torch.channels_last).requires_grad_()
        with aicf.record() as problems:
            torch.testing.assert_close(pair_of(norm)[0](x), norm(x), check_stride=True)
        assert problems


def test_a_wrong_input_gets_pytorchs_own_error(block):
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        block[0].mlp(torch.randn(2, 16))
    with pytest.raises(RuntimeError, match="dtype"):
        block[0].mlp(torch.randn(2, 8).double())
    with pytest.raises(TypeError, match="Module, not str"):
        accelerate("gpt2")


@pytest.mark.parametrize("determinism", [False, "batch_invariant"])
def test_training_takes_the_same_steps(block, device, configure, determinism):
    configure(deterministic=determinism)
    x = torch.randn(5, 8, device=device)
    with aicf.record() as problems:
        for model in block:
            optimizer = torch.optim.SGD(model.to(device).train().parameters(), lr=0.1)
            torch.manual_seed(1)
            for _ in range(3):
                optimizer.zero_grad()
                model(x).square().mean().backward()
                optimizer.step()
    ops = {problem.split()[0] for problem in problems}
    assert ops == ({"layer_norm", "gemm", "gelu"} if determinism else set())
    torch.testing.assert_close(block[0].state_dict(), block[1].state_dict())
    assert_same(*block, x)  # with the dropout at work


def test_parameters_ties_and_names_are_untouched():
    model = nn.Sequential(nn.Embedding(9, 8), Block(), nn.Linear(8, 9, bias=False))
    model[2].weight = model[0].weight

    def facts():
        return repr(model), [
            (k, id(p), p.data_ptr()) for k, p in model.state_dict(keep_vars=True).items()
        ]

    before = facts()
    assert accelerate(model) == accelerate(model)
    assert facts() == before
    assert isinstance(model[2], nn.Linear)


def test_follows_later_changes(block):
    state = Block().state_dict()
    for model in block:
        model.load_state_dict(state)
        model.doubles, model.norm.eps, model.mlp.act.approximate = True, 0.5, "tanh"
        model.double()
    x = torch.randn(4, 8).double()
    assert_same(*block, x)
    for model in block:
        model.mlp.act, model.mlp.down = nn.Tanh(), nn.Sequential(model.mlp.down, nn.Softplus())
    assert_same(*block, x)


@pytest.mark.parametrize("name", ["mlp", "mlp.up", "mlp.act", "mlp.down", "mlp.drop"])
def test_fusion_skips_no_hook(block, name):
    for model in block:
        model.get_submodule(name).register_forward_hook(lambda _, __, out: out.sin())
    assert_same(*block, torch.randn(4, 8))


def test_a_deep_copy_stays_accelerated_and_a_pickle_does_not_need_aicf(block):
    x = torch.randn(4, 8)
    twin = copy.deepcopy(block[0])
    nn.init.zeros_(block[0].mlp.up.weight)
    assert len(problems_of(twin, x)) == 3
    assert_same(twin, block[1], x)
    assert b"aicf" not in pickle.dumps(twin)
    torch.save(twin, file := io.BytesIO())
    assert_same(torch.load(io.BytesIO(file.getvalue()), weights_only=False), block[1], x)


def test_a_layer_can_be_parametrized_afterwards(block):
    for model in block:
        nn.utils.parametrize.register_parametrization(model.mlp.up, "weight", nn.Tanh())
    assert_same(copy.deepcopy(block[0]), block[1], torch.randn(4, 8))


def test_a_result_made_without_grad_can_join_a_graph_in_place(block):
    with torch.no_grad():
        features = block[0].mlp.up(torch.randn(2, 3, 8))
    offset = torch.zeros(24, requires_grad=True)
    features.add_(offset).sum().backward()
    assert offset.grad.tolist() == [6] * 24


def under_autocast(model, x):
    with torch.autocast("cpu"):
        return model(x)


CONTEXTS = {
    "autocast": under_autocast,
    "inference_mode": lambda model, x: torch.inference_mode()(model)(x),
    "vmap": lambda model, x: torch.vmap(model)(x),
    "jvp": lambda model, x: torch.func.jvp(model, (x,), (x,)),
    "checkpoint": lambda model, x: torch.autograd.grad(
        torch.utils.checkpoint.checkpoint(model, x, use_reentrant=False).sum(), model.mlp.up.weight
    ),
    "jit.trace": lambda model, x: torch.jit.trace(model, torch.randn_like(x))(x),
    "export": lambda model, x: torch.export.export(model, (x + 1,), strict=False).module()(x),
    "fx": lambda model, x: torch.fx.symbolic_trace(model)(x),
    "jit.script": lambda model, x: torch.jit.script(model)(x),
    "nested": lambda model, x: model.mlp(torch.nested.nested_tensor([x, x[1:]])).unbind(),
    "by type": lambda model, x: model.apply(
        lambda m: type(m) == nn.Linear and nn.init.constant_(m.weight, 0.1)  # noqa: E721
    )(x),
    "quantize_dynamic": lambda model, x: torch.ao.quantization.quantize_dynamic(model, {nn.Linear})(
        x
    ),
    "meta": lambda model, x: model.to("meta")(x.to("meta")).shape,
}


@pytest.mark.parametrize("context", CONTEXTS)
def test_works_wherever_the_original_does(block, context):
    x = torch.randn(4, 8)
    torch.testing.assert_close(*(CONTEXTS[context](model, x) for model in block))


@pytest.mark.parametrize("grad", [False, True])
def test_compiles_whole_for_every_length(block, grad):
    torch.compiler.reset()
    compiled = torch.compile(block[0], backend="aot_eager", dynamic=True, fullgraph=True)
    for rows, stance in (3, "default"), (7, "fail_on_recompile"):
        x = torch.randn(rows, 8)
        with torch.set_grad_enabled(grad), torch.compiler.set_stance(stance):
            torch.testing.assert_close(compiled(x), block[1](x))


@pytest.mark.parametrize("strict", [False, True])
@torch.no_grad()
def test_an_exported_program_needs_no_aicf(block, strict):
    if strict and torch.__version__ < "2.11":
        restore(block[0])  # as the docs say
    x = torch.randn(4, 8)
    program = torch.export.export(block[0], (x,), strict=strict)
    assert {node.target.namespace for node in program.graph.nodes if callable(node.target)} == {
        "aten"
    }
    torch.export.save(program, file := io.BytesIO())
    torch.testing.assert_close(torch.export.load(file).module()(x), block[1](x))


def test_a_checkpoint_ends_its_recomputation_inside_a_kernel(block, configure):
    configure(deterministic="batch_invariant")
    x = torch.randn(4, 8)
    torch.testing.assert_close(*(CONTEXTS["checkpoint"](model, x) for model in block))


def test_a_parent_may_follow_a_child_that_could_not_be_surveyed():
    class Child(Layers):
        def forward(self, x, is_gated):
            a, b = self.a(x), self.b(x)
            return a * b if is_gated else a

    class Parent(Layers):
        def forward(self, x):
            return x + self.a(self.child(x, True))

    model = Parent()
    model.child = Child()
    assert_same(pair_of(model)[0], model, torch.randn(4, 8))


def test_usage_counts_calls_and_says_why_some_were_declined(block):
    ours, x = block[0], torch.randn(4, 8)
    with torch.no_grad():
        ours(x)
        with ours.mlp.act.register_forward_hook(lambda *_: None):
            ours(x)
    ours(x)
    calls = usage(ours)
    assert calls["mlp.up"] == (2, {"a gradient is needed": 1})
    assert calls["mlp"] == (1, {"its GELU has a hook": 1, "a gradient is needed": 1})
    assert "mlp.up 2 1 a gradient is needed" in " ".join(str(calls).split())


def test_on_the_cpu_only_small_calls_are_served_whatever_came_before():
    model = pair_of(nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 4096)))[0]
    for rows, expected in (1, 1), (5000, 0), (2, 1):
        assert len(problems_of(model, torch.randn(rows, 8))) == expected
    assert usage(model)["1"] == (0, {"PyTorch is as fast here": 3})


def test_restore_leaves_nothing_behind(block):
    ours, theirs = block
    x = torch.randn(4, 8)
    assert problems_of(ours, x)
    restore(ours)
    assert (problems_of(ours, x), usage(ours)) == ([], {})
    for one, other in zip(ours.modules(), theirs.modules(), strict=True):
        assert (type(one), vars(one).keys()) == (type(other), vars(other).keys())


@torch.no_grad()
def test_the_profiler_shows_the_ops(block):
    x = torch.randn(4, 8)
    block[0](x)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        block[0](x)
    counts = {event.key: event.count for event in profile.key_averages() if "aicf" in event.key}
    assert counts == {"aicf::layer_norm": 1, "aicf::gemm": 2}


@torch.no_grad()
def test_a_row_has_the_same_bits_alone_under_batch_invariance(configure, device):
    class Head(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = nn.Linear(256, 256)

        def forward(self, x):
            return self.mix(x) + x

    configure(deterministic="batch_invariant")
    head = pair_of(Head().to(device, torch.bfloat16))[0]
    last = torch.randn(4, 7, 256, device=device).bfloat16()[:, -1]  # only one row is contiguous
    assert ops_of(head, last) == {"gemm"}
    assert torch.equal(head(last[:1])[0], head(last)[0])


def test_a_residual_that_is_updated_in_place_trains(configure):
    configure(deterministic="batch_invariant")
    norm = Formula(lambda m, x: m.w * unit_rows(x.float(), m.eps).to(x.dtype), 1).bfloat16()
    x, gradients = torch.randn(4, 8).bfloat16().requires_grad_(), []
    with aicf.record() as problems:
        for model in pair_of(norm)[0], norm:
            h = x * 1
            h += model(h)
            gradients.append(torch.autograd.grad(h.sin().sum(), x))
    assert problems[0].startswith("rms_norm")
    torch.testing.assert_close(*gradients, rtol=0.05, atol=0.05)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@torch.no_grad()
def test_an_eps_may_depend_on_the_dtype(dtype):
    model = Formula(lambda _, x: unit_rows(x, torch.finfo(x.dtype).eps))
    x = torch.tensor([[0.02, -0.02] * 4], dtype=dtype)
    ours = pair_of(model)[0]
    assert ops_of(ours, x) == {"rms_norm"}
    torch.testing.assert_close(ours(x), model(x), rtol=0.02, atol=0)


@torch.no_grad()
def test_one_plus_a_weight_is_not_rounded_to_bf16(device):
    def gemmas(m, x):
        return (unit_rows(x.float(), m.eps) * (1 + m.w.float())).type_as(x)

    model = Formula(gemmas, 1).to(device, torch.bfloat16)
    ours = pair_of(model)[0]
    for each in ours, model:
        each.w.fill_(0.0035)  # 1 + 0.0035 is 1 in bf16
    x = torch.randn(100, 8, device=device).bfloat16()
    assert ops_of(ours, x) == {"rms_norm"}
    assert (ours(x) != model(x)).float().mean() < 0.02


@pytest.mark.gpu
@torch.no_grad()
def test_two_models_share_a_graph_on_two_streams():
    class Slow(Layers):
        def forward(self, x):
            a, b = self.a(x), self.b(x)
            torch.cuda._sleep(self.cycles)
            return a * b

    plain, xs = [Slow().cuda(), Slow().cuda()], torch.randn(2, 16, 8, device="cuda")
    plain[0].cycles, plain[1].cycles = 2_000_000, 1
    ours, outputs = [pair_of(model)[0] for model in plain], []
    streams, graph = [torch.cuda.Stream(), torch.cuda.Stream()], torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        trunk = torch.cuda.current_stream()
        for model, x, stream in zip(ours, xs, streams, strict=True):
            stream.wait_stream(trunk)
            with torch.cuda.stream(stream):
                outputs.append(model(x))
        for stream in streams:
            trunk.wait_stream(stream)
    assert usage(ours[0])[""].served == 1
    for _ in range(10):
        xs.normal_()
        graph.replay()
        torch.testing.assert_close(outputs, [m(x) for m, x in zip(plain, xs, strict=True)])


def test_pytorch_stands_in_when_no_variant_runs(block, configure):
    configure('[variants."*"]\nenabled = false')
    with pytest.warns(UserWarning, match="PyTorch stands in"):
        assert_same(*block, torch.randn(4, 8))


@pytest.mark.parametrize("act", [nn.ReLU(), nn.ReLU(True), nn.SiLU(True), nn.GELU("tanh")])
def test_fuses_in_a_sequential(act):
    model = nn.Sequential(act, nn.Linear(8, 8), act, nn.RMSNorm(8), nn.Linear(8, 2))
    ours, report = pair_of(model)
    assert report.fused == {"": ["1 + 2"]}
    changes_input = getattr(act, "inplace", False)  # which is left to PyTorch
    assert len(problems_of(ours, torch.randn(4, 8))) == (3 if changes_input else 4)
    assert_same(ours, model, torch.randn(4, 8))
    x = torch.randn(4, 8)
    assert (ours[0](x) is x) == changes_input


def test_leaves_what_it_cannot_stand_in_for():
    class Masked(nn.Linear):
        def forward(self, x):
            return functional.linear(x, self.weight.tril())

    class Final(nn.Linear):
        def __init_subclass__(cls):
            raise TypeError("it is final")

    patched = nn.Linear(2, 2)
    patched.forward = lambda x: x
    reasons = {
        "aicf has no op for Masked": Masked(2, 2),
        "its class acts on being subclassed": Final(2, 2),
        "its forward was replaced": patched,
        "it uses in_proj_weight, in_proj_bias itself": nn.MultiheadAttention(2, 1),
        "it is parametrized": nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)),
        "its parameters are not made yet": nn.LazyLinear(2),
        "it normalises over several axes": nn.LayerNorm((2, 2)),
        "its parameters are torch.complex64": nn.Linear(2, 2, dtype=torch.complex64),
    }
    report = accelerate(nn.Sequential(*reasons.values()))
    assert report.replaced == {}
    assert [report.left[str(i)] for i in range(len(reasons))] == list(reasons)


class Formula(nn.Module):
    def __init__(self, function, parameters=0):
        super().__init__()
        self.function, self.eps = function, 1e-6
        for name in "wb"[:parameters]:
            setattr(self, name, nn.Parameter(torch.ones(8)))

    def forward(self, x):
        return self.function(self, x)


def mean_square(x):
    return x.square().mean(-1, keepdim=True)


def unit_rows(x, eps):
    return x * (mean_square(x) + eps).rsqrt()


class Straight(torch.autograd.Function):
    forward = staticmethod(lambda _, x: functional.silu(x))
    backward = staticmethod(lambda _, grad: grad)


FORMULAS = [
    ("gelu", 0, lambda _, x: x * (1 + torch.erf(x / math.sqrt(2))) / 2),
    ("gelu_tanh", 0, lambda _, x: x * torch.sigmoid(1.5957691216 * (x + 0.044715 * x**3))),
    ("silu", 0, lambda _, x: x * x.sigmoid()),
    ("rms_norm", 0, lambda m, x: x / (mean_square(x) + m.eps).sqrt()),
    ("rms_norm", 1, lambda m, x: m.w * (x * (mean_square(x.float()) + m.eps).rsqrt()).to(x.dtype)),
    ("rms_norm", 1, lambda m, x: (1 + m.w) * x * (mean_square(x) + m.eps).rsqrt()),
    ("layer_norm", 2, lambda m, x: functional.layer_norm(x, m.w.shape, m.w, m.b, m.eps)),
    ("gelu", 0, lambda m, x: x if m.training else functional.gelu(x)),
    ("gelu", 0, lambda _, x: functional.gelu(x.float())),
    ("layer_norm", 2, lambda m, x: functional.layer_norm(x, m.w.shape, m.b, m.w, m.eps)),
    # Near misses
    (None, 0, lambda _, x: x * torch.sigmoid(1.702 * x)),
    (None, 0, lambda _, x: functional.gelu(x).clamp(max=1e4)),
    (None, 0, lambda _, x: functional.gelu(x) if len(x) > 4 else x),
    (None, 0, lambda _, x: functional.silu(x, inplace=True)),
    (None, 0, lambda _, x: Straight.apply(x)),
    (None, 1, lambda m, x: m.w * x / (mean_square(x).sqrt() + m.eps)),
    (None, 1, lambda m, x: m.w * x * (x.square().mean(1, keepdim=True) + m.eps).rsqrt()),
]


@pytest.mark.parametrize(("op", "parameters", "function"), FORMULAS)
def test_recognises_a_formula_by_what_it_computes(op, parameters, function):
    model = Formula(function, parameters).eval()
    ours, report = pair_of(model)
    x = torch.randn(3, 8, 8).mT * 1e-3
    assert report.replaced.get("") == op
    assert len(ops_of(ours, x)) == (op is not None)
    assert_same(ours, model, x)
    ours.eps = model.eps = 1.0
    assert_same(ours, model, x)
    assert_same(ours.train(), model.train(), x)


def test_recognising_has_no_side_effects():
    seen = []

    class Spy(nn.Module):
        def forward(self, x):
            seen.append(x)
            return functional.gelu(x)

    model = nn.Sequential(Spy(), Formula(FORMULAS[0][2]))
    state = torch.get_rng_state()
    with torch.inference_mode():
        assert list(accelerate(model).replaced) == ["1"]
    assert not seen
    assert torch.equal(state, torch.get_rng_state())


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.act, self.mlp = nn.Linear(8, 8), nn.Linear(8, 8), nn.SiLU(), Mlp()


class Gated(Layers):
    def forward(self, x):
        gate = self.act(self.a(x))
        up = self.b(x)
        return gate * up


class Functional(Layers):
    def forward(self, x):
        for _ in range(2):
            x = functional.relu(self.a(x + 1))
        return self.b(torch.relu(self.a(x))) + x


class ReadsTheSumAgain(Layers):
    def forward(self, x):
        hidden = self.a(x)
        out = self.act(hidden)
        return out * hidden


class AddsInPlace(Layers):
    def forward(self, x):
        hidden = self.a(x)
        out = self.act(hidden)
        hidden += out
        return out


class ChangesTheInputBetween(Layers):
    def forward(self, x):
        hidden = self.a(x)
        return x.mul_(2) + self.act(hidden)


class Broadcasts(Layers):
    def forward(self, x, number=2):
        wide = x.expand(3, -1, -1)
        return self.a(x) + wide, number + self.b(x), wide + self.mlp(x)


class Shadows(Layers):
    def forward(self, x, functional=None):
        functional = nn.ModuleDict({"relu": nn.Tanh()})
        return functional.relu(self.a(x))


class Inherits(Gated):
    def forward(self, x, *, scale=3):
        self.__hidden = super().forward(x)
        return [scale * self.act(self.a(y)) for y in (x,)], self.act(self.b(self._Inherits__hidden))


@pytest.mark.parametrize(
    ("cls", "fusions"),
    [
        (Gated, ["a + act + b"]),
        (Functional, []),
        (ReadsTheSumAgain, []),
        (AddsInPlace, ["a + act"]),
        (ChangesTheInputBetween, []),
        (Broadcasts, []),
        (Shadows, []),
        (Inherits, []),
    ],
)
def test_fusion_keeps_the_meaning_of_a_forward(cls, fusions):
    model = cls().eval()
    ours, report = pair_of(model)
    assert report.fused.get("", []) == fusions
    assert_same(ours, model, torch.randn(4, 8))
