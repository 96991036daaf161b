"""Packed inputs in aicf.torch, and aicf.torch.quantize on plain modules."""

import copy
import io

import pytest
import torch
from torch import nn

import aicf
from aicf.torch import accelerate, quantize
from aicf.torch._quantized.matrix import require_fp8
from aicf.torch._quantized.tiles import from_tiles, to_tiles

KINDS = [("int4", 32), ("int4", 64), ("int4", 128), ("int4", None), ("fp8", 128), ("fp8", None)]


@pytest.fixture(autouse=True)
def fresh(request):
    if "fp8" in request.node.name:
        try:
            require_fp8()
        except NotImplementedError as error:
            pytest.skip(str(error))
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.fixture
def where(device):
    return {"device": device, "dtype": torch.bfloat16 if device == "cuda" else torch.float32}


def distance(ours, theirs):
    return float((ours.float() - theirs.float()).norm() / theirs.float().norm())


def assert_near(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert distance(ours, theirs) <= (1e-5 if ours.dtype == torch.float32 else 0.01)


def model_of(**where):
    """Its second layer has a short last group, and neither fills its tiles."""
    layers = nn.Linear(256, 168), nn.SiLU(), nn.Linear(168, 40, bias=False)
    return nn.Sequential(*layers).to(**where)


def twins_of(kind, group=128, **where):
    """A quantised model, and a plain one with the values that it stands for."""
    ours = model_of(**where)
    theirs = copy.deepcopy(ours)
    quantize(ours, kind, group)
    for i in 0, 2:
        theirs[i].weight.data = ours[i].weight
    return ours, theirs


@pytest.mark.parametrize("shape", [(16, 64), (48, 256), (5, 6), (41, 200)])
def test_tiles_are_those_of_aicf_pack(shape, device):
    codes = torch.randint(16, shape, dtype=torch.uint8, device=device)
    packed = aicf.pack("gemm_quantized", "weight", codes[:, ::2] | codes[:, 1::2] << 4)
    assert torch.equal(to_tiles(codes), packed.data)
    assert torch.equal(from_tiles(packed.data, *shape), codes)


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_packed_inputs_go_through_torch_library(backend, where):
    device = where["device"]
    stack = torch.randint(256, (2, 40, 128), dtype=torch.uint8, device=device)
    scales = torch.rand(2, 40, 2, **where)
    one = aicf.pack("gemm_quantized", "weight", stack[0])
    both = aicf.pack("gemm_grouped", "weight", stack)
    ends = torch.tensor([2, 3], dtype=torch.int32, device=device)

    def ours(x, one):
        first = aicf.torch.gemm_quantized(x, one, scales[0])
        return first, aicf.torch.run("gemm_grouped", x, weight=both, ends=ends, scales=scales)

    if backend:
        ours = torch.compile(ours, backend=backend, fullgraph=True, dynamic=True)
    for rows in 3, 7:
        x = torch.randn(rows, 256, **where)
        first, second = ours(x, one)
        assert torch.equal(first, aicf.gemm_quantized(x, one, scales[0]))
        assert torch.equal(second, aicf.gemm_grouped(x, both, ends, scales))
    with pytest.raises(ValueError, match="was packed as the weight of gemm_grouped"):
        aicf.torch.gemm_quantized(x, both, scales[0])


@pytest.mark.parametrize(("kind", "group"), KINDS)
@torch.no_grad()
def test_a_layer_multiplies_by_weights_near_its_own(kind, group, where):
    ours, theirs = twins_of(kind, group, **where)
    torch.manual_seed(0)
    original = model_of(**where)
    # Uniform weights, in steps of 1/7.5 of their range or with three bits of mantissa.
    for i in 0, 2:
        assert (
            0 < distance(theirs[i].weight, original[i].weight) < {"int4": 0.07, "fp8": 0.03}[kind]
        )
    for shape in (256,), (1, 256), (2, 9, 256):
        x = torch.randn(shape, **where)
        assert_near(ours(x), theirs(x))
    x = torch.randn(256, 5, **where).T
    assert_near(ours(x), theirs(x))
    assert ours(x[:0]).shape == (0, 40)


@pytest.mark.parametrize("kind", ["int4", "fp8"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_zero_tiny_and_huge_weights_stay_finite(kind, dtype):
    layer = nn.Linear(128, 384, dtype=dtype)
    layer.weight.data[:128] = 0
    layer.weight.data[128:256] *= 1e-6
    layer.weight.data[256:] *= 4e4
    weight = layer.weight.detach().float()
    quantize(layer, kind)
    assert not layer.weight[:128].any()
    assert (layer.dequantize() - weight)[128:256].abs().max() <= 1e-7
    assert distance(layer.weight, weight) < 0.07


@pytest.mark.parametrize(
    ("kind", "operands"),
    [("int4", "u4:168x256%1 bf16:2x168.T bias"), ("fp8", "f8e4m3:168x256 f32:2x2 bias")],
)
@torch.no_grad()
def test_the_kernels_get_the_layouts_that_they_are_fast_on(kind, operands, device):
    model, _ = twins_of(kind, device=device, dtype=torch.bfloat16)
    with aicf.record() as problems:
        model[0](torch.randn(4, 256, device=device, dtype=torch.bfloat16))
    assert operands in problems[0]


@pytest.mark.parametrize("group", [64, 128, None])
def test_four_bits_take_at_most_28_hundredths_of_the_memory(group):
    layer = nn.Linear(1024, 512, bias=False, dtype=torch.bfloat16)
    before = layer.weight.nbytes
    quantize(layer, "int4", group)
    held = [*layer.parameters(), *layer.buffers()]
    assert 0.25 < sum(x.untyped_storage().nbytes() for x in held) / before <= 0.28


@pytest.mark.parametrize("kind", ["int4", "fp8"])
@torch.no_grad()
def test_copies_and_moves_compute_the_same(kind, where):
    model, _ = twins_of(kind, dtype=where["dtype"])
    other = model_of(dtype=where["dtype"])
    quantize(other, kind)
    other.load_state_dict(model.state_dict())
    assert all(x.is_contiguous() for x in model.state_dict().values())
    torch.save(model, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    copies = other, copy.deepcopy(model), loaded
    x = torch.randn(3, 256, **where)
    expected = model.to(where["device"])(x)
    for each in copies:
        assert torch.equal(each.to(where["device"])(x), expected)

    values = model[0].dequantize()
    model.half()
    assert torch.equal(model[0].dequantize(), values)
    assert model[0].weight.dtype == model[0].bias.dtype == torch.float16
    assert distance(model(x.half()), expected) < 0.01


@pytest.mark.parametrize(
    ("kind", "backend"), [("int4", "eager"), ("fp8", "aot_eager"), ("int4", "aicf")]
)
@torch.no_grad()
def test_one_compiled_graph_serves_every_row_count(kind, backend, where):
    model, _ = twins_of(kind, **where)
    compiled = torch.compile(model[0], backend=backend, fullgraph=True, dynamic=True)
    compiled(torch.randn(2, 3, 256, **where))
    with torch._dynamo.config.patch(error_on_recompile=True):
        for rows in 5, 100:
            x = torch.randn(2, rows, 256, **where)
            assert torch.equal(compiled(x), model[0](x))


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_a_forward_pass_may_record_gradients_and_a_backward_pass_says_why_not(backend, where):
    ours, theirs = twins_of("int4", **where)
    if backend:
        ours = torch.compile(ours, backend=backend, fullgraph=True)
    x = torch.randn(3, 256, **where, requires_grad=True)
    out = ours(x)
    assert_near(out.detach(), theirs(x).detach())
    with pytest.raises(RuntimeError, match="quantized_linear has no gradient"):
        out.sum().backward()


@torch.no_grad()
def test_autocast_hooks_and_accelerate_go_on_working(device):
    model, seen = model_of(device=device), []
    model[0].register_forward_hook(lambda _module, _inputs, out: seen.append(out.dtype))
    accelerate(model)
    x = torch.randn(3, 256, device=device)
    before = model(x)
    quantize(model, "int4")
    after = model(x)
    assert 0.01 < distance(after, before) < 0.15
    assert "quantised" in accelerate(model).left["0"]
    assert_near(model(x), after)
    with torch.autocast(device, torch.bfloat16):
        assert distance(model(x), after) < 0.02
    assert seen == [torch.float32] * 3 + [torch.bfloat16]


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["int4", "fp8"])
@pytest.mark.parametrize("rows", [1, 200])
@torch.no_grad()
def test_a_cuda_graph_follows_its_input(kind, rows):
    model, plain = twins_of(kind, device="cuda", dtype=torch.bfloat16)
    x = torch.randn(rows, 256, device="cuda", dtype=torch.bfloat16)
    model(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = model(x)
    x.normal_()
    graph.replay()
    assert torch.equal(out, model(x))
    # Many rows are rounded to fp8 in both layers, by up to 1/16 and about 0.027 on the whole.
    assert distance(out, plain(x)) < (0.06 if (kind, rows) == ("fp8", 200) else 0.01)


def test_it_says_what_it_leaves():
    names = "body", "kept", "tied", "patched", "lm_head"
    model = nn.ModuleDict({name: nn.Linear(64, 64) for name in names})
    model["embedding"], model["attention"] = nn.Embedding(64, 64), nn.MultiheadAttention(64, 2)
    model["tied"].weight = model["embedding"].weight
    model["patched"].forward = lambda x: x
    report = quantize(model, "int4", skip=["ke*"])
    assert report.replaced == {"body": "int4"}
    assert report.left == {
        "kept": "it is skipped",
        "tied": "its weight is tied",
        "patched": "its forward was replaced",
        "lm_head": "it is a head",
        "attention.out_proj": "MultiheadAttention reads its weight and never calls it",
    }


def test_bad_input_is_named_and_changes_nothing():
    model = model_of()
    for arguments, named, message in (
        (["int8"], {}, "'int8'"),
        (["int4", 48], {}, "32, 64, 128, or None for a row, not 48"),
        (["fp8", 64], {}, "128, or None for a row, not 64"),
        (["int4"], {"skip": ["head"]}, "'head', which names no module"),
        (["int4"], {"skip": ["0", "2"]}, "nothing to quantise"),
    ):
        with pytest.raises(ValueError, match=message):
            quantize(model, *arguments, **named)
    with pytest.raises(TypeError, match="not str"):
        quantize("model", "int4")
    with pytest.raises(ValueError, match="meta device"):
        quantize(model_of(device="meta"), "int4")
    model[2].weight.data[3, 5] = torch.nan
    with pytest.raises(ValueError, match="weight of 2 holds a NaN"):
        quantize(model, "int4")
    assert type(model[0]) is nn.Linear

    quantize(model, "int4", skip=["2"])
    with pytest.raises(ValueError, match="quantised already"):
        quantize(model, "int4")
    with pytest.raises(ValueError, match=r"rows of 256, and its input is \[2, 255\]"):
        model(torch.randn(2, 255))
