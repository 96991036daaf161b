"""attention, gemm_quantized and gemm_grouped against plain PyTorch in float64, on seeded cases.

AICF_TEST_SEED picks other cases.
"""

import itertools
import math
import os
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import aicf
import aicf.torch

CASES = 40
FLOATS = [torch.float64, torch.float32, torch.float32, torch.float16, torch.bfloat16]
FP8 = torch.float8_e4m3fn
ACTIVATIONS = {
    "none": lambda x: x,
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "silu": F.silu,
}
has_fp8 = pytest.mark.skipif(torch.__version__ < "2.9", reason="its DLPack has no fp8")


class Case(random.Random):
    def __init__(self, name):
        super().__init__(name)
        self.name = name
        self.generator = torch.Generator().manual_seed(self.getrandbits(32))

    def maybe(self, chance=0.5):
        return self.random() < chance

    def normal(self, shape, dtype, size=1.0):
        """With its dimensions in any order in memory."""
        order = self.sample(range(len(shape)), len(shape)) if self.maybe(0.3) else range(len(shape))
        values = torch.randn(shape, generator=self.generator, dtype=torch.float64) * size
        return torch.empty_permuted(shape, list(order), dtype=dtype).copy_(values)

    def integers(self, shape, end):
        return torch.randint(end, shape, generator=self.generator, dtype=torch.uint8)

    def check(self, function, named, device, exact, magnitude, dtypes):
        """The result may be off by a few roundings of the terms that make it up."""
        moved = {k: x.to(device) if torch.is_tensor(x) else x for k, x in named.items()}
        result = function(**moved).cpu()
        assert (result.dtype, result.shape) == (dtypes[0], exact.shape), self.name
        slack = max(torch.finfo(x).eps * (2 if x.itemsize == 2 else 64) for x in dtypes)
        bound = slack * magnitude + torch.finfo(dtypes[0]).tiny * (magnitude > 0)
        assert ((result.double() - exact).abs() <= bound).all(), self.name


def cases(name):
    seed = os.environ.get("AICF_TEST_SEED", "0")
    return (Case(f"{name}, seed {seed}, case {index}") for index in range(CASES))


def indices(values):
    return torch.tensor(values, dtype=torch.int32)


def attend(q, k, v, first, end, mask, sinks, scale=None, causal=False, window=0, softcap=0.0):
    """One sequence. Gives its result, and the sum of the magnitudes of each element's terms."""
    group = len(q) // len(k)
    k, v = (x[:, first:end].double().repeat_interleave(group, 0) for x in (k, v))
    scores = q.double() @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
    if mask is not None:
        mask = mask[..., first:end]
        scores = scores.masked_fill(~mask, -math.inf) if mask.dtype == torch.bool else scores + mask
    behind = torch.arange(end - q.shape[1], end)[:, None] - torch.arange(first, end)
    if causal or window:
        scores = scores.masked_fill(behind < 0, -math.inf)
    if window:
        scores = scores.masked_fill(behind >= window, -math.inf)
    if sinks is not None:
        scores = torch.cat([scores, sinks.double()[:, None, None].expand(-1, q.shape[1], 1)], -1)
    weights = scores.softmax(-1).nan_to_num(0)[..., : end - first]
    return weights @ v, weights @ v.abs()


def paged(case, k, v, starts, ends, page):
    """Shuffled pages, with spare ones of NaN. Those that hold no live key are all one of them."""
    batch, width = len(k), k.shape[2] // page
    spare, *order = case.sample(range(batch * width + 3), batch * width + 1)
    table = indices(order).view(batch, width)
    pools = [
        x.new_full((batch * width + 3, x.shape[1], page, x.shape[3]), math.nan) for x in (k, v)
    ]
    for i, j in itertools.product(range(batch), range(width)):
        if max(starts[i], j * page) >= min(ends[i], (j + 1) * page):
            table[i, j] = spare
        for pool, x in zip(pools, (k, v), strict=True):
            pool[table[i, j]] = x[i, :, j * page : (j + 1) * page]
    return {"k": pools[0], "v": pools[1], "page_table": table}


@pytest.mark.parametrize("is_paged", [False, True], ids=["dense", "paged"])
@pytest.mark.parametrize("is_ragged", [False, True], ids=["even", "ragged"])
def test_attention_agrees_with_pytorch(device, is_paged, is_ragged):
    for case in cases(f"attention {is_paged} {is_ragged}"):
        dtype, batch, heads = case.choice(FLOATS), case.randint(1, 3), case.randint(1, 2)
        q_heads = heads * case.choice([1, 2, 3, 7])
        d, dv = case.choice([(8, 8), (20, 12), (64, 64), (5, 33), (128, 128)])
        page = case.choice([1, 4, 16])
        keys = page * case.randint(1, 9) if is_paged else case.choice([1, 7, 33, 70, 150])
        counts = [case.choice([0, 1, 2, 5, 19]) for _ in range(batch)]
        counts = counts if is_ragged else [counts[0] or 40] * batch
        offsets = [0, *itertools.accumulate(counts)]
        q_shape = (1, q_heads, offsets[-1], d) if is_ragged else (batch, q_heads, counts[0], d)
        q = case.normal(q_shape, dtype)
        k, v = (case.normal((batch, heads, keys, length), dtype) for length in (d, dv))

        named, starts, ends = {}, [0] * batch, [keys] * batch
        if case.maybe(0.7):
            ends = [case.choice([0, keys, *case.choices(range(keys), k=4)]) for _ in ends]
            named["k_lengths"] = indices(ends)
        if case.maybe(0.4):
            starts = [case.randint(0, end) for end in ends]
            named["k_starts"] = indices(starts)
        for i, x in itertools.product(range(batch), (k, v)):
            x[i, :, : starts[i]] = x[i, :, ends[i] :] = math.nan

        scores_shape, mask = (*q_shape[:3], keys), None
        if case.maybe(0.4):
            shape = [n if case.maybe(0.7) else 1 for n in scores_shape][case.randint(0, 2) :]
            added = case.normal(shape, case.choice([dtype, torch.float32]))
            named["mask"] = (
                added > -0.5 if case.maybe() else added.masked_fill(added < -1, -math.inf)
            )
            mask = named["mask"].expand(scores_shape)
        sinks = case.normal((q_heads,), torch.float32) if case.maybe(0.3) else None
        drawn = {"scale": 0.11, "causal": True, "window": case.choice([1, 3, 20]), "softcap": 1.5}
        attributes = {name: value for name, value in drawn.items() if case.maybe(0.4)}

        exact, magnitude = torch.zeros(2, *q_shape[:3], dv, dtype=torch.float64)
        for i in range(batch):
            at = (0, slice(None), slice(offsets[i], offsets[i + 1])) if is_ragged else (i,)
            own_mask = None if mask is None else mask[at]
            exact[at], magnitude[at] = attend(
                q[at], k[i], v[i], starts[i], ends[i], own_mask, sinks, **attributes
            )
        named |= {"q": q, "k": k, "v": v, "sinks": sinks, **attributes}
        named |= paged(case, k, v, starts, ends, page) if is_paged else {}
        named |= {"q_offsets": indices(offsets)} if is_ragged else {}
        case.check(aicf.attention, named, device, exact, magnitude, [dtype])


@pytest.mark.parametrize(
    "wrong",
    [
        {"k_lengths": [9, 2]},
        {"k_lengths": [2, -1]},
        {"k_starts": [-1, 0]},
        {"page_table": [[0], [2]]},
        {"page_table": [[-1], [0]]},
        {"q_offsets": [0, 3, 2]},
        {"q_offsets": [0, 1, 4]},
    ],
    ids=str,
)
def test_the_cpu_refuses_a_wrong_index_of_attention(wrong):
    ((name, values),) = wrong.items()
    q, k = torch.ones(1 if name == "q_offsets" else 2, 1, 3, 4), torch.ones(2, 1, 8, 4)
    with pytest.raises(ValueError, match=name):
        aicf.attention(q, k, k, **{name: indices(values)})


@pytest.mark.parametrize("ends", [[3, 2], [-1, 2], [2, 5]], ids=str)
def test_the_cpu_refuses_wrong_ends(ends):
    with pytest.raises(ValueError, match="ends"):
        aicf.gemm_grouped(torch.ones(4, 8), torch.ones(2, 3, 8), indices(ends))


def in_pairs(nibbles):
    return nibbles[..., 0::2] | nibbles[..., 1::2] << 4


def spread(groups, shape, rows, columns):
    """Each group's value at each of its elements."""
    whole = groups.double().repeat_interleave(rows, -2).repeat_interleave(columns, -1)
    return whole[..., : shape[-2], : shape[-1]]


def draw_factors(case, weights, experts=()):
    """The arguments that the two ops share, the real values of a and of the weight, and dtypes."""
    m, n = case.choice([1, 2, 9, 37]), case.choice([1, 7, 16, 50])
    k = case.choice([2, 46, 128, 200, 384])
    group, rows = case.choice([16, 32, 128, 4096]), case.choice([1, 1, 4, 128])
    narrow = weights == "fp8" and case.maybe()
    dtype = torch.bfloat16 if narrow else case.choice(FLOATS)
    shape, groups = (*experts, n, k), (*experts, -(-n // rows), -(-k // group))

    named = {"a": case.normal((m, k), FP8 if narrow else dtype)}
    a = named["a"].double()
    if narrow:
        named["a_scales"] = case.normal((m, groups[-1]), torch.float32)
        a = a * spread(named["a_scales"], a.shape, 1, group)
    if weights == "float":
        named["weight"] = case.normal(shape, dtype, 0.1)
        w = named["weight"].double()
    else:
        stored = case.integers(shape, 16) if weights == "u4" else case.normal(shape, FP8, 4)
        named |= {"weight": in_pairs(stored) if weights == "u4" else stored}
        named |= {"scales": case.normal(groups, torch.float32 if narrow else dtype, 0.02)}
        named |= {"group": group} if group != 128 else {}
        named |= {"group_rows": rows} if rows != 1 else {}
        zeros = 8 if weights == "u4" else 0
        if case.maybe():
            named["zeros"] = case.integers(groups, 16)
            zeros = spread(named["zeros"], shape, rows, group)
        w = (stored.double() - zeros) * spread(named["scales"], shape, rows, group)
    named["activation"] = case.choice(list(ACTIVATIONS))
    named["out_dtype"] = case.choice([None, None, torch.float32, torch.float16])
    return named, a, w, [named["out_dtype"] or dtype, dtype]


@pytest.mark.parametrize("weights", ["u4", pytest.param("fp8", marks=has_fp8)])
def test_gemm_quantized_agrees_with_pytorch(device, weights):
    for case in cases(f"gemm_quantized {weights}"):
        named, a, w, dtypes = draw_factors(case, weights)
        total, magnitude = a @ w.T, a.abs() @ w.abs().T
        for name in "bias", "c":
            if case.maybe():
                shape = case.choice([total.shape, total.shape[1:], (len(a), 1)])
                named[name] = case.normal(shape, case.choice([dtypes[0], torch.float32]))
                total, magnitude = total + named[name], magnitude + named[name].abs()
        exact = ACTIVATIONS[named["activation"]](total)
        case.check(aicf.gemm_quantized, named, device, exact, magnitude, dtypes)
        if weights == "u4":
            named["weight"] = aicf.pack("gemm_quantized", "weight", named["weight"].to(device))
            case.check(aicf.gemm_quantized, named, device, exact, magnitude, dtypes)


@pytest.mark.parametrize("weights", ["float", "u4", pytest.param("fp8", marks=has_fp8)])
def test_gemm_grouped_agrees_with_pytorch(device, weights):
    for case in cases(f"gemm_grouped {weights}"):
        experts = case.choice([1, 3, 8])
        named, a, w, dtypes = draw_factors(case, weights, (experts,))
        ends = sorted(case.choice([len(a), *case.choices(range(len(a) + 1), k=3)]) for _ in w)
        bias = torch.zeros(w.shape[:2])
        if case.maybe():
            named["bias"] = case.normal(case.choice([bias.shape, bias.shape[1:]]), dtypes[0])
            bias = named["bias"].expand(bias.shape)
        exact, magnitude = torch.zeros(2, len(a), w.shape[1], dtype=torch.float64)
        for expert, (begin, end) in enumerate(itertools.pairwise([0, *ends])):
            total = a[begin:end] @ w[expert].T + bias[expert]
            exact[begin:end] = ACTIVATIONS[named["activation"]](total)
            magnitude[begin:end] = a[begin:end].abs() @ w[expert].abs().T + bias[expert].abs()
            if begin == end:
                named["weight" if weights == "float" else "scales"][expert] = math.nan
        named["a"][ends[-1] :] = math.nan
        named["ends"] = indices(ends)
        case.check(aicf.gemm_grouped, named, device, exact, magnitude, dtypes)


def test_one_compiled_graph_serves_every_length(device):
    def layer(x, weight, scales, k, lengths):
        q = aicf.torch.gemm_quantized(x, weight, scales, group=16, constant=("weight",))
        return aicf.torch.attention(q.view(len(x), 2, 1, -1), k, k, k_lengths=lengths, causal=True)

    case = Case("compiled")
    compiled = torch.compile(layer, backend="aot_eager", dynamic=True, fullgraph=True)
    for rows, stance in (3, "default"), (7, "fail_on_recompile"):
        inputs = [torch.randn(rows, 32), case.integers((12, 16), 256), torch.rand(12, 2)]
        inputs += [torch.randn(rows, 1, rows + 2, 6), indices(range(rows))]
        inputs = [x.to(device) for x in inputs]
        with torch.compiler.set_stance(stance):
            assert torch.equal(compiled(*inputs), layer(*inputs))


def test_growing_lengths_are_recorded_as_a_few_problems():
    q, cache = np.ones((1, 1, 1, 2), np.float32), np.ones((1, 1, 2000, 2), np.float32)
    with aicf.record() as problems:
        for length in range(1, 2001):
            k = cache[:, :, :length]
            aicf.attention(q, k, k, k_lengths=np.array([length], np.int32))
    stated = [int(problem.rpartition("~")[2]) for problem in problems]
    assert len(problems) <= 40
    assert all(f"f32:1x1x{n}x2" in problem for n, problem in zip(stated, problems, strict=True))
    assert all(later <= 1.5 * n + 1 for n, later in itertools.pairwise([*stated, 2000]))


def test_a_record_keeps_the_first_values_and_the_tuner_the_callers(device, configure):
    configure()
    q, k = torch.ones(2, 1, 1, 8, device=device), torch.ones(2, 1, 64, 8, device=device)
    with aicf.record() as problems:
        for lengths in [50, 7], [51, 8]:
            aicf.attention(q, k, k, k_lengths=indices(lengths).to(device))
    (problem,) = problems
    assert problem.endswith("k_lengths=i32:2~50,7")
    tuned = aicf.tune("attention", q, k, k, k_lengths=indices([60, 3]).to(device), seconds=0.01)
    assert tuned.problem.endswith("~60,3")


@pytest.mark.parametrize("rows", [1, 16, 300])
def test_a_constant_weight_gives_the_same_bits(device, rows):
    case = Case("constant")
    weight = aicf.pack("gemm_quantized", "weight", case.integers((96, 2048), 256).to(device))
    x, scales = torch.randn(rows, 4096).bfloat16(), torch.rand(32, 96).bfloat16().T
    inputs = x.to(device), weight, scales.to(device)
    early = aicf.gemm_quantized(*inputs, constant=("weight",))
    assert torch.equal(early, aicf.gemm_quantized(*inputs))


@has_fp8
def test_quantised_rows_fill_the_range_and_keep_their_faults(device):
    x = torch.randn(5, 400, generator=Case("rows").generator).bfloat16()
    x[0, :128], x[1, 7], x[2, 130], x[3, 399] = 0, 3e38, math.inf, math.nan
    codes, scales = (each.float().cpu() for each in aicf.run("aicf.quantize", x.to(device)))
    assert scales.isnan().nonzero().tolist() == [[1, 2], [3, 3]]
    assert codes[1, 7] == 448
    assert not codes[0, :128].any()
    largest = F.pad(codes[4].abs(), (0, 112)).view(4, 128).amax(1)
    assert largest.tolist() == [448] * 4
    restored = codes[4] * scales[:, 4].repeat_interleave(128)[:400]
    torch.testing.assert_close(restored, x[4].float(), rtol=2**-4, atol=scales[:, 4].max() * 2**-10)
