"""`scaled_dot_product_attention` after accelerate and in compiled graphs, against PyTorch's own."""

import copy
import os
import pickle
import random

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import aicf
from aicf.torch import accelerate, restore, usage
from aicf.torch._eager.attention import masks

SEED = int(os.environ.get("AICF_TEST_SEED", "0"))
# Of the norm of a difference, as a share of the exact result's. The output and the weights are each
# rounded once.
TOLERANCES = {torch.float32: 1e-5, torch.float16: 2**-10, torch.bfloat16: 2**-7}


@pytest.fixture(autouse=True)
def without_gradients():
    torch.manual_seed(SEED)
    with torch.no_grad():
        yield


class Attend(nn.Module):
    def forward(self, *inputs, **named):
        return functional.scaled_dot_product_attention(*inputs, **named)


def accelerated(module=None):
    module = Attend() if module is None else module
    accelerate(module)
    return module


def in_f64(value):
    if not isinstance(value, torch.Tensor):
        return value
    return value.to("cpu", torch.float64 if value.is_floating_point() else value.dtype)


def assert_right(result, function, *inputs, **named):
    exact = function(*map(in_f64, inputs), **{key: in_f64(x) for key, x in named.items()})
    assert result.shape == exact.shape
    assert (in_f64(result) - exact).norm() <= TOLERANCES[result.dtype] * exact.norm()


def attention_in(problems):
    return [problem for problem in problems if problem.startswith("attention")]


def heads_of(where, *shape, tokens_first=False):
    if not tokens_first or len(shape) < 3:
        return torch.randn(shape, **where)
    return torch.randn(*shape[:-3], shape[-2], shape[-3], shape[-1], **where).transpose(-2, -3)


def random_call(rng, where):
    if where["device"] == "cuda":
        where = where | {"dtype": rng.choice([torch.float16, torch.bfloat16])}
    leading = rng.choice([(2,), (1,), (3,), (2,), (), (2, 3)])
    shared = tuple(rng.choice([n, n, n, 1]) for n in leading)
    kv_heads, group = rng.randint(1, 3), rng.choice([1, 1, 3, 4])
    queries, d = rng.choice([1, 2, 9, 70]), rng.choice([8, 32, 64])
    keys, dv = queries + rng.choice([0, 0, 5, 130]), rng.choice([d, d, 16])
    q = heads_of(where, *leading, kv_heads * group, queries, d, tokens_first=rng.random() < 0.5)
    k, v = (heads_of(where, *shared, kv_heads, keys, n, tokens_first=d == 32) for n in (d, dv))
    named = {"scale": rng.choice([None, 0.2]), "enable_gqa": group > 1 and (kv_heads > 1 or d == 8)}
    kind = rng.choice(["none", "causal", "bool", "float"])
    if kind == "causal":
        named["is_causal"] = True
    elif kind != "none":
        lengths = [rng.choice([n, 1]) for n in q.shape[:-1]][-rng.choice([1, 2, 5]) :]
        seen = torch.rand(*lengths, keys, device=where["device"]) < 0.7
        bias = torch.randn(seen.shape, **where).where(seen, -torch.inf)
        named["attn_mask"] = seen if kind == "bool" else bias
    return (q, k, v), named


def test_random_calls_agree_and_keep_pytorchs_strides(attention_type):
    rng, module = random.Random(SEED), accelerated()
    for count in range(1, 151):
        inputs, named = random_call(rng, attention_type)
        result = module(*inputs, **named)
        assert usage(module)[""] == (count, {})
        assert_right(result, scaled_dot_product_attention, *inputs, **named)
        with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True):  # spares cuDNN's plans
            theirs = scaled_dot_product_attention(*inputs, **named)
        for length, *strides in zip(result.shape, result.stride(), theirs.stride(), strict=True):
            assert length == 1 or strides[0] == strides[1]


def test_a_single_query_with_its_batch_within_its_heads_keeps_pytorchs_strides(attention_type):
    q = heads_of(attention_type, 3, 2, 1, 64).transpose(0, 1)
    k = heads_of(attention_type, 2, 3, 5, 64)
    module = accelerated()
    assert module(q, k, k).stride()[:2] == scaled_dot_product_attention(q, k, k).stride()[:2]
    assert usage(module)[""].served == 1


def test_random_compiled_calls_agree(attention_type, rewritten):
    rng, served = random.Random(SEED), 0
    for _ in range(25):
        inputs, named = random_call(rng, attention_type)
        with aicf.record() as problems:
            result = rewritten(Attend())(*inputs, **named)
        if attention_in(problems):
            served += 1
            assert_right(result, scaled_dot_product_attention, *inputs, **named)
    assert served >= 3


def test_a_row_that_sees_no_key_is_zero(attention_type):
    q = heads_of(attention_type, 1, 2, 5, 64)
    mask = torch.ones(5, 5, dtype=torch.bool, device=q.device).tril(-2)
    module = accelerated()
    assert not module(q, q, q, mask)[:, :, :2].any()
    assert usage(module)[""].served == 1


def test_rows_that_are_not_aligned_are_served(attention_type):
    q, k, v = heads_of(attention_type, 3, 2, 2, 9, 65)[..., 1:]
    module = accelerated()
    assert_right(module(q, k, v), scaled_dot_product_attention, q, k, v)
    assert usage(module)[""].served == 1


def test_autocast_narrows_the_operands(device, attention_type):
    q, k, v = torch.randn(3, 1, 2, 9, 64, device=device)
    module, bias = accelerated(), torch.randn(9, 9, device=device)
    with torch.autocast(device, torch.bfloat16), aicf.record() as problems:
        result = module(q, k, v.bfloat16(), bias)
    assert problems[0].startswith("attention bf16")
    assert_right(result, scaled_dot_product_attention, *(x.bfloat16() for x in (q, k, v, bias)))


def test_what_aicf_cannot_or_should_not_run_is_left_with_a_reason():
    module, q = accelerated(), torch.randn(1, 2, 5, 8)
    large, few = torch.randn(1, 4, 256, 64), q[:, :, :3]
    for inputs, named in [
        ((q, q, q), {"dropout_p": 0.5}),
        ((q, few, few), {"is_causal": True}),
        ((large, large, large), {}),
    ]:
        results = []
        for function in module, scaled_dot_product_attention:
            torch.manual_seed(1)
            results.append(function(*inputs, **named))
        assert torch.equal(*results)
    with sdpa_kernel(SDPBackend.MATH):
        module(q, q, q)
    torch.func.vmap(module)(q, q, q)
    assert usage(module)[""] == (
        0,
        {
            "its dropout is at work": 1,
            "it is causal, with more queries than keys": 1,
            "PyTorch is as fast here": 1,
            "one of PyTorch's kernels has been chosen": 1,
            "a mode, a tracer or a transform has to see the call": 1,
        },
    )


def test_a_wrong_call_gets_pytorchs_own_error():
    q = torch.randn(1, 4, 5, 8)
    for inputs in (q, q[:, :2], q[:, :2]), (q, q.double(), q), (q, q, q, torch.ones(5, 6) > 0):
        with pytest.raises(RuntimeError) as theirs:
            scaled_dot_product_attention(*inputs)
        with pytest.raises(RuntimeError) as ours:
            accelerated()(*inputs)
        assert str(ours.value) == str(theirs.value)


def test_gradients_are_pytorchs(attention_type, rewritten):
    q, k, v = heads_of(attention_type, 3, 2, 2, 9, 64).requires_grad_()
    with torch.enable_grad(), aicf.record() as problems:
        q.requires_grad_()
        expected, *results = (
            torch.autograd.grad(function(q, k, v, is_causal=True).sin().sum(), q)
            for function in (Attend(), accelerated(), rewritten(Attend()))
        )
    torch.testing.assert_close(results, [expected] * 2)
    assert not problems


def attend(x):
    return scaled_dot_product_attention(x, x, x)


class ByHelper(nn.Module):
    def forward(self, x):
        return torch.relu(attend(x)) + torch.nn.functional.scaled_dot_product_attention(x, x, x)


class ByMethod(nn.Module):
    def inner(self, x):
        return scaled_dot_product_attention(x, x, x)

    def forward(self, x):
        return self.inner(x)


def test_calls_are_found_through_functions_and_the_rest_are_reported():
    plain = nn.Sequential(ByHelper(), ByMethod())
    model, x = copy.deepcopy(plain), torch.randn(1, 2, 5, 8)
    report = accelerate(model)
    assert report.replaced == {"0": "attention"}
    assert report.left == {"1": "it calls attention outside its forward"}
    torch.testing.assert_close(model(x), plain(x))
    assert usage(model)["0"].served == 2


class ByCompiler(nn.Module):
    def forward(self, x):
        named = {"scale": 0.5} if "scale" in scaled_dot_product_attention.__doc__ else {}
        compiled = torch.compile(scaled_dot_product_attention, backend="eager", fullgraph=True)
        return compiled(x, x, x, **named)


def test_a_forward_may_inspect_and_compile_the_function():
    x = torch.randn(1, 2, 5, 8)
    expected = scaled_dot_product_attention(x, x, x, scale=0.5)
    assert torch.equal(accelerated(ByCompiler())(x), expected)


class WithClosure(nn.Module):
    def forward(self, x):
        x = functional.scaled_dot_product_attention(x, x, x)
        return torch.cond(x.isfinite().all(), lambda x: torch.sin(x), lambda x: -x, (x,))


def test_a_forward_may_give_dynamo_a_closure():
    x = torch.randn(1, 2, 5, 8)
    torch.testing.assert_close(accelerated(WithClosure())(x), attend(x).sin())


def test_multihead_attention_is_served():
    plain, x = nn.MultiheadAttention(16, 2).eval(), torch.randn(5, 3, 16)
    module, padding = accelerated(copy.deepcopy(plain)), torch.arange(5) > torch.arange(3)[:, None]
    torch.testing.assert_close(*(m(x, x, x, padding, False)[0] for m in (module, plain)))
    assert usage(module)[""].served == 1


def test_a_later_patch_takes_effect(monkeypatch):
    module, q = accelerated(), torch.randn(1, 2, 5, 8)
    module(q, q, q)
    monkeypatch.setattr(functional, "scaled_dot_product_attention", lambda q, k, v: q + k + v)
    torch.testing.assert_close(module(q, q, q), 3 * q)


def test_a_copy_is_accelerated_and_a_pickle_or_a_restored_module_is_not():
    module, q = accelerated(), torch.randn(1, 2, 5, 8)
    twin, pickled = copy.deepcopy(module), pickle.dumps(module)
    restore(module)
    assert b"aicf" not in pickled
    for each, count in (twin, 1), (pickle.loads(pickled), 0), (module, 0):
        with aicf.record() as problems:
            each(q, q, q)
        assert len(problems) == count


def test_it_shows_in_the_profiler():
    module, q = accelerated(), torch.randn(1, 2, 5, 8)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        module(q, q, q)
    assert "aicf::attention" in {event.name for event in profile.events()}


def random_mask(rng, batch, queries, keys):
    rows, columns = torch.arange(queries)[:, None], torch.arange(keys)
    mask = torch.ones(batch, 1, queries, keys, dtype=torch.bool)
    shift = rng.choice([keys - queries, keys - queries, 0, -2, keys - queries + 2])
    if rng.random() < 0.7:
        mask &= columns <= rows + shift
    if rng.random() < 0.3:
        mask &= columns > rows + shift - rng.randint(1, keys)
    for own in mask:
        for hidden in columns < rng.randint(0, keys), columns >= rng.randint(0, keys):
            own &= ~hidden | (rng.random() < 0.7)
        own[..., rng.randrange(keys)] &= rng.random() < 0.9
    if rng.random() < 0.15:
        mask[0, 0, rng.randrange(queries), rng.randrange(keys)] ^= True
    return mask


def test_what_is_read_from_a_random_mask_shows_the_same_keys(device):
    rng, kinds = random.Random(SEED), set()
    for _ in range(400):
        queries, keys = rng.randint(1, 9), rng.randint(1, 14)
        mask = random_mask(rng, rng.choice([1, 3]), queries, keys).to(device)
        if rng.random() < 0.25:
            mask = torch.where(mask, 0.0, rng.choice([torch.finfo().min, -3.0]))
        visible = masks.read(mask, 3, queries, has_sinks=False)
        # With equal scores and these values, the output is the weights.
        q, v = torch.zeros(3, 1, queries, keys), torch.eye(keys).expand(3, 1, -1, -1)
        on_cpu = {key: x.cpu() if torch.is_tensor(x) else x for key, x in visible._asdict().items()}
        assert_right(aicf.attention(q, v, v, **on_cpu), scaled_dot_product_attention, q, v, v, mask)
        kinds.add((visible.mask is None, visible.mask is mask, visible.causal, visible.window > 0))
    assert len(kinds) == 7


def test_a_mask_is_read_once_in_a_pass_and_again_after_a_change(monkeypatch):
    monkeypatch.setattr(masks, "LEAST_SCORES_TO_READ", 0)
    q, mask = torch.zeros(1, 1, 12, 8), torch.ones(1, 1, 12, 12, dtype=torch.bool).tril()
    one, two, three = object(), object(), object()
    first = masks.visible_through(mask, q, 12, one, False)
    assert first == masks.CAUSAL
    assert masks.visible_through(mask, q, 12, two, False) is first
    mask[..., 0] = False
    assert masks.visible_through(mask, q, 12, three, False).k_starts == 1
    mask.data[..., 1] = False  # unnoticed, as the writes of a CUDA graph are
    assert masks.visible_through(mask, q, 12, three, False).k_starts == 2
    key = id(mask)
    del mask
    assert key not in masks.readings


def test_the_reading_of_a_decoding_step_ends_with_its_mask(configure):
    configure(deterministic="batch_invariant")
    mask = torch.tensor([[[[True, False, True]]]])
    visible = masks.visible_through(mask, torch.zeros(1, 1, 1, 8), 3, object(), False)
    assert torch.equal(visible.mask, mask)
    key = id(mask)
    del mask, visible
    assert key not in masks.readings


def causal(i, j, shift):
    return j <= i + shift


def by_triangles(i, j, shift):
    ones = torch.ones(len(i), len(j), dtype=torch.bool, device=j.device)
    return ones.tril(shift) & ones.triu(shift - 2)


# Each mask's maker, and what the op must be called with.
BANDS = [
    (causal, "causal=true"),
    (lambda i, j, shift: (i + shift >= j) & (j > i + shift - 4), "causal=true window=4"),
    (by_triangles, "causal=true window=3"),
    (lambda i, j, shift: causal(i, j, shift) & (j % 3 != 1), "mask=bool:20 causal=true"),
    (lambda i, j, shift: causal(i, j, shift - 1), "mask=bool:9x20"),
    (lambda i, j, shift: causal(i, j, 0), "mask=bool:9x20"),
    (lambda i, j, shift: causal(i, j, shift) | (j == 19), "mask=bool:9x20"),
    (lambda i, j, shift: j > i + shift - 4, "mask=bool:9x20"),
    (lambda i, j, shift: (i >= 0) & (j < shift + len(i)), ""),
]


@pytest.mark.parametrize(
    ("maker", "expected", "dynamic"),
    [(*x, False) for x in BANDS] + [(*x, True) for x in BANDS[1:5]],
)
def test_a_compiled_mask_is_read_from_its_steps_and_no_head_is_repeated(
    maker, expected, dynamic, attention_type, rewritten
):
    def function(q, k, v):
        i, j = (torch.arange(x.shape[2], device=x.device) for x in (q, k))
        k = k.repeat_interleave(3, 1)
        v = v.transpose(1, 2).repeat_interleave(3, 2).transpose(1, 2)
        return scaled_dot_product_attention(q, k, v, maker(i[:, None], j, len(j) - len(i)))

    q, (k, v) = heads_of(attention_type, 4, 6, 9, 64), heads_of(attention_type, 2, 4, 2, 20, 64)
    for x in (q, k, v) if dynamic else ():
        torch._dynamo.maybe_mark_dynamic(x, 2)
    compiled = rewritten(function)
    with aicf.record() as problems:
        assert_right(compiled(q, k, v), function, q, k, v)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        compiled(q, k, v)
    assert not [x.name for x in profile.events() if "scaled_dot" in x.name or "clone" in x.name]
    (problem,) = problems
    _, _, k_type, v_type, *others = problem.split()
    assert ":4x2x20x64" in k_type and ":4x2x20x64" in v_type
    assert " ".join(others) == expected


def test_a_compiled_decoding_step_reads_only_the_live_keys(attention_type, rewritten):
    q, (k, v) = heads_of(attention_type, 4, 2, 1, 64), heads_of(attention_type, 2, 4, 2, 600, 64)
    mask = torch.zeros(4, 1, 1, 600, dtype=torch.bool, device=q.device)
    mask[0, ..., :50] = mask[1, ..., 100:300] = mask[1, ..., 310:320] = mask[2, ..., 599:] = True
    poisoned = v.clone()
    poisoned[0, :, 50:] = poisoned[1, :, :100] = poisoned[3] = torch.nan
    result = rewritten(Attend())(q, k, poisoned, mask)
    assert_right(result, scaled_dot_product_attention, q, k, v, mask)


def spelt_out(q, k, v, sinks):
    scores = 3 * torch.tanh(q @ k.mT * 0.2 / 3)
    seen = torch.ones(9, 9, dtype=torch.bool, device=q.device).tril().triu(-3)
    scores = scores + torch.where(seen, q.new_zeros(()), torch.finfo(q.dtype).min)
    column = sinks.view(1, -1, 1, 1).expand(len(q), -1, 9, 1)
    weights = torch.cat([scores, column], -1).softmax(-1)[..., :-1]
    return weights @ v, weights


def test_a_compiled_formula_is_replaced_unless_its_weights_are_needed(attention_type, rewritten):
    inputs = *heads_of(attention_type, 3, 2, 2, 9, 64), heads_of(attention_type, 2)
    with aicf.record() as problems:
        rewritten(spelt_out)(*inputs)
    assert not attention_in(problems)
    with aicf.record() as problems:
        result = rewritten(lambda *x: spelt_out(*x)[0])(*inputs)
    assert "sinks=" in problems[0] and "softcap=3" in problems[0]
    assert_right(result, lambda *x: spelt_out(*x)[0], *inputs)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 1, 3), (2, 0, 1, 3), (1, 0, 2, 3)])
@pytest.mark.parametrize("is_formula", [False, True])
def test_a_compiled_result_keeps_its_layout(order, is_formula, attention_type, rewritten):
    def function(q, k, v, sinks):
        out = spelt_out(q, k, v, sinks)[0] if is_formula else scaled_dot_product_attention(q, k, v)
        return out.as_strided((2, 2, 4, 64), out.stride())

    q, k, v = heads_of(attention_type, 3, 2, 2, 9, 64)
    q = q.permute(order).contiguous().permute(*map(order.index, range(4)))
    inputs = q, k, v, heads_of(attention_type, 2)
    with aicf.record() as problems:
        assert_right(rewritten(function)(*inputs), function, *inputs)
    assert attention_in(problems)


def test_a_compiled_result_is_written_where_its_copy_would_be(attention_type, rewritten):
    def function(*inputs):
        return spelt_out(*inputs)[0].transpose(1, 2).contiguous()

    inputs = *heads_of(attention_type, 3, 2, 2, 9, 64), heads_of(attention_type, 2)
    compiled = rewritten(function)
    assert_right(compiled(*inputs), function, *inputs)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        assert compiled(*inputs).is_contiguous()
    assert "aten::clone" not in {event.name for event in profile.events()}


def test_pytorch_stands_in_when_no_variant_is_left(rewritten, configure):
    inputs = *torch.randn(3, 2, 2, 9, 8), torch.randn(2)
    compiled = rewritten(lambda *x: spelt_out(*x)[0])
    compiled(*inputs)
    configure('[variants."*"]\nenabled = false')
    with pytest.warns(UserWarning, match="PyTorch stands in"):
        assert_right(compiled(*inputs), lambda *x: spelt_out(*x)[0], *inputs)


@pytest.mark.gpu
def test_a_gpu_call_that_pytorch_runs_faster_is_left():
    module = accelerated()
    for dtype, length in (torch.float32, 64), (torch.float16, 20), (torch.float16, 512):
        q = torch.randn(1, 2, 9, length, device="cuda", dtype=dtype)
        module(q, q, q)
    q = q[..., :64]
    module(q, q, q, q[..., :9].contiguous())
    assert usage(module)[""] == (0, {"PyTorch is as fast here": 4})
