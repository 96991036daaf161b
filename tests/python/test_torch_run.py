"""aicf.torch.run: a plugin's ops under autograd and torch.compile."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import aicf
from aicf.torch import run


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()


def graphs_for(function, calls, backend="aot_eager"):
    """How many graphs serve the calls. The function also tells the shapes that the tracer saw."""

    def with_shapes(*inputs):
        outputs = torch.utils._pytree.tree_leaves(function(*inputs))
        return outputs, [x.new_zeros(x.shape) for x in outputs]

    counter = CompileCounterWithBackend(backend)
    compiled = torch.compile(with_shapes, backend=counter, fullgraph=True, dynamic=True)
    for inputs in calls:
        torch.testing.assert_close(compiled(*inputs), with_shapes(*inputs), rtol=0, atol=0)
    return counter.frame_count


def matrices(*shapes):
    return [(torch.randn(shape),) for shape in shapes]


def test_the_signature_gives_symbolic_shapes(probe):
    def pool(x, tail):
        named = {"gain": 0.5, "negate": True, "dtype": torch.float16, "terms": (1, 5)}
        return (
            run("probe.pool", x, width=3, variant="probe/pool", **named),
            run("probe.pool", x, tail=tail, rounding="down", width=None, constant=("x",)),
        )

    calls = [(torch.ones(m, n), torch.ones(m, 2 * n)) for m, n in [(3, 7), (5, 12), (9, 200)]]
    assert graphs_for(pool, calls) == 1
    first, second = pool(*calls[0])
    assert (first.dtype, first.tolist()) == (torch.float16, [[-3] * 3] * 3)
    assert second.tolist() == [[100] * 17] * 3


def test_an_in_out_operand_may_be_absent_and_attributes_may_have_pytorchs_own_names(probe):
    def keep(x):
        residual = torch.zeros_like(x)
        run("probe.keep", x, residual, mode=1, keys=2)
        return residual, run("probe.keep", x), run("probe.keep", x, residual=None)

    assert graphs_for(keep, matrices((3,), (7,))) == 1
    assert [x.tolist() for x in keep(torch.ones(2))] == [[1, 1]] * 3


def test_pairs_in_bytes_have_symbolic_shapes(probe):
    calls = [(torch.randint(256, shape, dtype=torch.uint8),) for shape in [(3, 4), (5, 9)]]
    assert graphs_for(lambda x: run("probe.mirror", x), calls) == 1


def test_an_op_without_a_signature_may_have_several_outputs(probe):
    def split(x):
        return run("probe.split", x, torch.full((1,), 5.0), terms=[2, 3])

    assert graphs_for(split, matrices((3, 4), (7, 5), (6, 6))) == 1
    assert [x.item() for x in split(torch.zeros(1))] == [6, 5]


@pytest.mark.parametrize(
    ("rule", "graphs"),
    [("times", 1), ("flat", 1), ("half", 1), ("joined", 1), ("capped", 3), ("padded", 3)],
)
def test_a_shape_that_no_formula_fits_is_compiled_for_each_length(probe, rule, graphs):
    calls = matrices((3, 8), (5, 8), (4, 13), (7, 150))
    assert graphs_for(lambda x: run("probe.resize", x, rule=rule), calls) == graphs


def test_reduce_is_symbolic_even_in_a_length_that_depends_on_data():
    def total(x):
        return run("reduce", x[x[:, 0] > 0], axis=1), run("reduce", x, axis=0, keepdim=True)

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        assert graphs_for(total, matrices((9, 4), (20, 7))) == 1


def test_examples_compile_with_inductor_and_update_in_place(examples, device):
    @torch.compile(fullgraph=True, dynamic=True)
    def step(cache, gate, up, slots, position):
        values = run("example.swiglu", gate, up=up)
        assert run("example.kv_cache_update", cache, values, slots, position=position) is None
        return values

    cache = torch.zeros(6, 9, 4, device=device)
    for tokens, position, stance in (3, 2, "default"), (5, 7, "fail_on_recompile"):
        gate, up = (torch.randn(tokens, 4, device=device) for _ in range(2))
        slots = torch.arange(tokens, dtype=torch.int32, device=device).flip(0)
        with torch.compiler.set_stance(stance):
            values = step(cache, gate, up, slots, position)
        torch.testing.assert_close(values, torch.nn.functional.silu(gate) * up)
        assert torch.equal(cache[slots, position], values)


@pytest.mark.parametrize("compiles", [False, True])
def test_an_op_without_gradients_raises_in_backward(examples, compiles):
    def gated(x):
        return run("example.swiglu", x, x) + x

    def cached(x):
        cache = x.new_zeros(2, 1, 3)
        run("example.kv_cache_update", cache, x, torch.arange(2, dtype=torch.int32))
        return cache + x.sum()

    for function, op in (gated, "swiglu"), (cached, "kv_cache_update"):
        x = torch.ones(2, 3, requires_grad=True)
        expected = function(x.detach())
        out = torch.compile(function, backend="aot_eager", fullgraph=True, disable=not compiles)(x)
        assert torch.equal(out, expected)
        with pytest.raises(RuntimeError, match=f"example.{op} has no gradient"):
            out.sum().backward()
    with pytest.raises(RuntimeError, match="has no gradient"):
        torch.func.grad(lambda x: gated(x).sum())(torch.ones(2))
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="has no gradient"):
        gated(forward_ad.make_dual(torch.ones(2), torch.ones(2)))


def test_only_a_redefinition_compiles_anew(build, configure):
    counter = CompileCounterWithBackend("aot_eager")

    @torch.compile(backend=counter, fullgraph=True, dynamic=True)
    def length(x):
        return x.new_zeros(run("probe.resize", x).shape)

    for number, graphs in (1, 1), (1, 1), (2, 2), (1, 2):
        configure(plugins=[build / f"tests/python/probe_{number}.so"])
        assert length(torch.ones(3, 5)).shape == (3, 5 * (number + 1))
        assert counter.frame_count == graphs


def test_built_in_and_bundled_ops_are_their_own_torch_ops(device):
    dtype = torch.float64 if device == "cpu" else torch.float32  # rotary/cuda has no f64
    q, k, cos, sin = (
        torch.randn(shape, dtype=dtype, device=device, requires_grad=True)
        for shape in [(2, 2, 3, 4), (2, 1, 3, 4), (1, 3, 4), (2, 3, 4)]
    )

    def rotate(*inputs):
        return [run("relu", x) for x in run("aicf.rope", *inputs)]

    targets = {node.target for node in make_fx(rotate)(q, k, cos, sin).graph.nodes}
    assert {torch.ops.aicf.rope.default, torch.ops.aicf.relu.default} <= targets
    if dtype == torch.float64:
        assert torch.autograd.gradcheck(
            aicf.torch.rope, (q, k, cos, sin), check_forward_ad=True, fast_mode=True
        )
    torch.library.opcheck(torch.ops.aicf.rope.default, (q, k, cos, sin))


def test_a_mistake_raises_with_its_cause(probe):
    x = torch.ones(2, 2)
    with pytest.raises(ValueError, match="did you mean 'probe.pool'"):
        run("probe.pol", x)
    with pytest.raises(RuntimeError, match="widht"):
        run("probe.pool", x, widht=2)
    with pytest.raises(ValueError, match=r"x is f32\[2,2\] and tail is f32\[3,1\]"):
        run("probe.pool", x.to("meta"), torch.ones(3, 1, device="meta"))
