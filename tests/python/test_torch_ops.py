"""torch.ops.aicf: registration, gradients, tracing and graphs."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

import aicf
from aicf import torch as ops

ACTIVATIONS = {
    "none": lambda x: x,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
}

# The op, its inputs' shapes, its attributes, and the same in PyTorch.
CASES = [
    ("add", [(3, 1), (2, 1, 4)], {}, torch.add),
    ("sub", [(2, 3), (3,)], {}, torch.sub),
    ("mul", [(), (2, 3)], {}, torch.mul),
    ("relu", [(2, 3)], {}, functional.relu),
    ("silu", [(2, 3)], {}, functional.silu),
    ("gelu", [(2, 3)], {}, functional.gelu),
    ("gelu", [(2, 3)], {"approximate": "tanh"}, ACTIVATIONS["gelu_tanh"]),
    ("cast", [(2, 3)], {}, torch.clone),
    ("gemm", [(2, 1, 3, 4), (2, 4, 2)], {}, torch.matmul),
    *(
        (
            "gemm",
            [(3, 4), (4, 2), (3, 1), (2,)],
            {"alpha": 0.5, "beta": -2.0, "activation": name},
            lambda a, b, c, bias, f=f: f(0.5 * a @ b - 2 * c + bias),
        )
        for name, f in ACTIVATIONS.items()
    ),
    ("gemm", [(3, 4), (4, 2), None, (2,)], {}, lambda a, b, _, bias: a @ b + bias),
    ("reduce", [(2, 3)], {}, torch.sum),
    ("reduce", [(2, 3)], {"kind": "mean", "axis": 0}, lambda x: x.mean(0)),
    ("reduce", [(2, 3)], {"kind": "max", "axis": -1, "keepdim": True}, lambda x: x.amax(-1, True)),
    ("reduce", [(2, 3)], {"kind": "min"}, torch.amin),
    ("softmax", [(2, 3)], {"axis": 0}, lambda x: x.softmax(0)),
    ("rms_norm", [(2, 5)], {"eps": 0.1}, lambda x: functional.rms_norm(x, [5], eps=0.1)),
    ("rms_norm", [(2, 5), (5,)], {}, lambda x, w: functional.rms_norm(x, [5], w, 1e-5)),
    ("layer_norm", [(2, 5)], {"eps": 0.1}, lambda x: functional.layer_norm(x, [5], eps=0.1)),
    ("layer_norm", [(2, 5), (5,), (5,)], {}, lambda x, *p: functional.layer_norm(x, [5], *p)),
    ("layer_norm", [(2, 5), None, (5,)], {}, lambda x, *p: functional.layer_norm(x, [5], *p)),
]
each_case = pytest.mark.parametrize(("name", "shapes", "attributes", "reference"), CASES)


def random_inputs(shapes, device="cpu", dtype=torch.float32):
    torch.manual_seed(0)
    options = {"device": device, "dtype": dtype, "requires_grad": True}
    return [None if shape is None else torch.randn(shape, **options) for shape in shapes]


def with_gradients(function, inputs):
    out = function(*inputs)
    weights = torch.arange(out.numel(), device=out.device).cos().view(out.shape).to(out.dtype)
    return out, torch.autograd.grad(out, [x for x in inputs if x is not None], weights)


@each_case
def test_passes_opcheck(device, name, shapes, attributes, reference):
    inputs = tuple(random_inputs(shapes, device))
    torch.library.opcheck(getattr(torch.ops.aicf, name).default, inputs, attributes)


@each_case
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_values_and_gradients_are_pytorchs(device, dtype, name, shapes, attributes, reference):
    inputs = random_inputs(shapes, device, dtype)
    ours = with_gradients(lambda *x: getattr(ops, name)(*x, **attributes), inputs)
    wide = [None if x is None else x.double() for x in inputs]
    tolerance = 1e-5 if dtype == torch.float32 else 2e-2
    assert {x.dtype for x in (ours[0], *ours[1])} == {dtype}
    torch.testing.assert_close(
        ours, with_gradients(reference, wide), check_dtype=False, rtol=tolerance, atol=tolerance
    )


@each_case
def test_has_second_derivatives(name, shapes, attributes, reference):
    inputs = random_inputs(shapes, dtype=torch.float64)
    assert torch.autograd.gradgradcheck(lambda *x: getattr(ops, name)(*x, **attributes), inputs)


@each_case
def test_has_forward_derivatives(name, shapes, attributes, reference):
    x, *others = (None if x is None else x.detach() for x in random_inputs(shapes))
    ours = torch.func.jacfwd(lambda x: getattr(ops, name)(x, *others, **attributes))(x)
    torch.testing.assert_close(ours, torch.func.jacfwd(lambda x: reference(x, *others))(x))


@pytest.mark.parametrize("trace", [torch.jit.trace, lambda f, x: make_fx(f)(x)])
def test_a_tracer_sees_the_ops_and_the_plain_calls_refuse_it(trace):
    x = torch.tensor([-5.0, 5.0])
    assert trace(lambda x: ops.relu(x), torch.ones(2))(x).tolist() == [0, 5]
    with pytest.raises(ValueError, match="being traced"):
        trace(lambda x: aicf.relu(x), x)


def test_a_plain_call_refuses_a_tangent():
    with forward_ad.dual_level(), pytest.raises(ValueError, match="has a tangent"):
        aicf.relu(forward_ad.make_dual(torch.ones(2), torch.ones(2)))


def test_pytorchs_wish_for_determinism_holds_for_every_way_to_call(probe):
    model, x = torch.nn.ReLU(), torch.randn(777)
    ops.accelerate(model)

    def calls_of_loose_variant():
        for relu in aicf.relu, ops.relu, model:
            assert torch.equal(relu(x), x.relu())
        return sum(variant.calls for variant in aicf.variants() if variant.id == "probe/loose")

    torch.use_deterministic_algorithms(True)
    try:
        assert calls_of_loose_variant() == 0
    finally:
        torch.use_deterministic_algorithms(False)
    assert calls_of_loose_variant() == 3


def test_an_old_pytorch_is_refused(python):
    program = """
        import torch
        torch.__version__ = "2.5.1+cu124"
        try:
            import aicf.torch
        except ImportError as error:
            print(error)
    """
    assert "needs PyTorch 2.6 or later, and this is 2.5.1" in python(program)


def test_gradients_cross_dtypes(device):
    a, b = random_inputs([(3, 4), (4, 2)], device, torch.bfloat16)

    def ours(a, b):
        return ops.cast(ops.gemm(a, b, out_dtype=torch.float32), torch.float64)

    expected = with_gradients(lambda a, b: (a.float() @ b.float()).double(), [a, b])
    torch.testing.assert_close(with_gradients(ours, [a, b]), expected, rtol=1e-2, atol=1e-5)
    torch.library.opcheck(ops.gemm, (a, b), {"out_dtype": torch.float32})
    torch.library.opcheck(ops.cast, (a, torch.float32))


@pytest.mark.skipif(torch.__version__ < "2.9", reason="its DLPack has no fp8")
def test_scales_of_fp8_factors_have_gradients():
    a, b, *scales = random_inputs([(3, 16), (16, 2), (3,), (1,)])
    a, b = (x.detach().to(torch.float8_e4m3fn) for x in (a, b))
    ours = with_gradients(
        lambda *s: ops.gemm(a, b, None, None, *s, out_dtype=torch.float32), scales
    )
    expected = with_gradients(lambda s, t: (a.float() * s[:, None]) @ (b.float() * t), scales)
    torch.testing.assert_close(ours, expected)


def test_ties_share_the_gradient_of_a_maximum():
    x = torch.tensor([1.0, 3.0, 3.0], requires_grad=True)
    ops.reduce(x, "max").backward()
    assert x.grad.tolist() == [0, 0.5, 0.5]


def test_a_frozen_weight_keeps_no_input_for_backward():
    (x,) = random_inputs([(3, 4)])
    weight, saved = torch.randn(4, 2), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        ops.gemm(x, weight).sum().backward()
    assert [t.shape for t in saved] == [weight.shape]
    torch.testing.assert_close(x.grad, weight.sum(1).expand(3, 4))


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_broken_contract_raises_with_the_shapes(device):
    with pytest.raises(ValueError, match=r"\[3,4\].*\[5,2\]"):
        ops.gemm(torch.ones(3, 4, device=device), torch.ones(5, 2, device=device))


def test_a_variant_can_be_forced():
    assert ops.relu(-torch.ones(1), variant="cpu/relu").item() == 0
    with pytest.raises((ValueError, NotImplementedError), match="no/such"):
        ops.relu(torch.ones(1), variant="no/such")


def block(x, weight, bias):
    hidden = ops.gemm(ops.layer_norm(x), weight, bias=bias, activation="gelu")
    return ops.reduce(ops.mul(ops.softmax(ops.add(hidden, bias)), hidden), "mean", axis=0)


def test_one_compiled_graph_serves_every_length(device):
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(block, backend=backend, dynamic=True, fullgraph=True)
    for rows, stance in (5, "default"), (9, "fail_on_recompile"), (33, "fail_on_recompile"):
        inputs = random_inputs([(rows, 16), (16, 8), (8,)], device)
        with torch.compiler.set_stance(stance), aicf.record() as problems:
            result = with_gradients(compiled, inputs)
        assert f"layer_norm f32:{rows}x16" in problems
        torch.testing.assert_close(result, with_gradients(block, inputs))


@pytest.mark.gpu
@pytest.mark.parametrize("captured_by", ["graph", "reduce-overhead"])
@torch.no_grad()
def test_a_cuda_graph_replays_with_new_inputs(captured_by):
    # Rows of 1001 elements are unaligned, so the GEMM needs workspace.
    inputs = random_inputs([(64, 1001), (1001, 72), (72,)], "cuda", torch.bfloat16)
    if captured_by == "graph":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            out = block(*inputs)
    compiled = torch.compile(block, mode="reduce-overhead", fullgraph=True)
    for _ in range(4):
        inputs[0].normal_()
        if captured_by == "graph":
            graph.replay()
        else:
            out = compiled(*inputs)
        assert torch.equal(out, block(*inputs))
