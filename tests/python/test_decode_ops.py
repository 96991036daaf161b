"""The ops of a decode step against plain PyTorch and Transformers' processors."""

import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from transformers.generation import logits_process

import aicf

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
GROUP = 32


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_close(result, exact):
    """Within a few roundings of the largest element."""
    assert result.shape == exact.shape
    slack = torch.finfo(result.dtype).eps * (32 if result.dtype == torch.float32 else 3)
    assert (result.double() - exact).abs().max() <= slack * exact.abs().max()


def normed(x, gain, eps=1e-5, offset=0):
    return F.rms_norm(x.double(), x.shape[-1:], offset + gain.double(), eps)


def layer(op, name, shape, kind, like):
    """A weight as a call takes it, and its values in float64."""
    if kind == "float":
        weight = torch.randn(shape).to(like) / 8
        return {name: weight}, weight.double()
    prefix = "" if name == "weight" else name.removesuffix("_weight") + "_"
    scales = (torch.rand(shape[0], shape[1] // GROUP) / 32).to(like)
    named = {f"{prefix}scales": scales, "group": GROUP}
    if kind == "fp8":
        named[name] = torch.randn(shape).to(like.device, torch.float8_e4m3fn)
        values = named[name].double()
    else:
        codes = torch.randint(16, shape, dtype=torch.uint8, device=like.device)
        zeros = torch.randint(16, scales.shape, dtype=torch.uint8, device=like.device)
        named[name] = aicf.pack(op, name, codes[:, ::2] | codes[:, 1::2] << 4)
        named[f"{prefix}zeros"] = zeros
        values = codes.double() - zeros.repeat_interleave(GROUP, 1)
    return named, values * scales.double().repeat_interleave(GROUP, 1)


@pytest.fixture(params=["float", "u4", "fp8"])
def kind(request):
    if request.param == "fp8" and torch.__version__ < "2.9":
        pytest.skip("its DLPack has no fp8")
    return request.param


@pytest.fixture(params=DTYPES, ids=str)
def normal(request, device):
    return lambda *shape: torch.randn(shape).to(device, request.param)


def test_project_adds_to_its_residual_in_place(normal, kind):
    x, gain, bias, residual = normal(3, 128), normal(128), normal(48), normal(3, 48)
    named, weight = layer("aicf.project", "weight", (48, 128), kind, x)
    result = aicf.run("aicf.project", x, gain=gain, eps=0.5, gain_offset=1, **named)
    assert_close(result, normed(x, gain, 0.5, 1) @ weight.T)
    exact = residual.double() + x.double() @ weight.T + bias
    aicf.run(
        "aicf.project", x, residual=residual, bias=bias, out=residual, constant=("weight",), **named
    )
    assert_close(residual, exact)


def test_norm_gated(normal, kind):
    x, gain = normal(3, 128), normal(128)
    (gates, gate), (ups, up) = (
        layer("aicf.norm_gated", name, (48, 128), kind, x) for name in ("gate", "up")
    )
    n = normed(x, gain)
    for name, activation in {"silu": F.silu, "gelu": F.gelu}.items():
        result = aicf.run("aicf.norm_gated", x, gain, activation=name, **gates | ups)
        assert_close(result, activation(n @ gate.T) * (n @ up.T))


@pytest.mark.parametrize("turned", [64, 16])
def test_norm_qkv_writes_one_slot_of_each_row_that_has_one(normal, kind, turned):
    x, gain, q_gain, k_gain, v_bias = (
        normal(4, 128),
        normal(128),
        normal(64),
        normal(64),
        normal(128),
    )
    named, heads = {}, {}
    for name, count in {"q": 4, "k": 2, "v": 2}.items():
        given, weight = layer("aicf.norm_qkv", f"{name}_weight", (count * 64, 128), kind, x)
        named |= given
        heads[name] = (normed(x, gain) @ weight.T).view(4, count, 64)
    cos, sin = normal(6, turned), normal(6, turned)
    k_cache, v_cache = normal(4, 2, 5, 64), normal(5, 4, 2, 64).permute(1, 2, 0, 3)
    keys, values = k_cache.double(), v_cache.double()
    positions, lengths = torch.tensor([[3, 99, -1, 0], [1, 5, 6, 0]]).to(x.device, torch.int32)

    def rotated(head):
        first, second = head[..., :turned].chunk(2, -1)
        rows = positions.clamp(0, 5)
        front = (
            head[..., :turned] * cos[rows, None] + torch.cat([-second, first], -1) * sin[rows, None]
        )
        return torch.cat([front, head[..., turned:]], -1)

    for row, slot in (0, 0), (1, 4):
        keys[row, :, slot] = rotated(normed(heads["k"], k_gain))[row]
        values[row, :, slot] = heads["v"][row] + v_bias.view(2, 64)
    named |= {"cos": cos, "sin": sin, "positions": positions, "lengths": lengths}
    named |= {"q_gain": q_gain, "k_gain": k_gain, "v_bias": v_bias}
    q = aicf.run("aicf.norm_qkv", x, gain, k_cache=k_cache, v_cache=v_cache, **named)
    assert_close(q, rotated(normed(heads["q"], q_gain))[:, :, None])
    assert_close(k_cache, keys)
    assert_close(v_cache, values)
    assert torch.equal(k_cache[2:].double(), keys[2:])


def test_norm_adds_to_its_residual_in_place(normal):
    x, gain, residual = normal(3, 2304), normal(2304), normal(3, 2304)
    exact = residual + normed(x, gain, 1e-6, 1)
    aicf.run("aicf.norm", x, gain, residual, eps=1e-6, gain_offset=1, out=residual)
    assert_close(residual, exact)


@pytest.mark.parametrize("normalize", [False, True])
def test_route(normal, normalize):
    logits = normal(5, 128)
    logits[0] = 1
    indices, weights = aicf.run("aicf.route", logits, top=8, normalize=normalize)
    shares, order = logits.double().softmax(-1).sort(stable=True, descending=True)
    assert indices.tolist() == order[:, :8].tolist()
    assert_close(weights, F.normalize(shares[:, :8], p=1) if normalize else shares[:, :8])


def processed(logits, history, penalty=1.0, temperature=1.0, top_k=0, top_p=1.0):
    scores = logits_process.RepetitionPenaltyLogitsProcessor(penalty)(history, logits.float())
    scores = logits_process.TemperatureLogitsWarper(temperature)(history, scores)
    if top_k:
        scores = logits_process.TopKLogitsWarper(top_k)(history, scores)
    return logits_process.TopPLogitsWarper(top_p)(history, scores) if top_p < 1 else scores


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"temperature": 0.6, "penalty": 1.3},
        {"top_k": 1},
        {"top_k": 50},
        {"top_k": 3000},
        {"top_k": 10**6, "top_p": 0.3},
        {"top_p": 0.0},
        {"top_p": 0.9, "temperature": 0.6},
        {"top_k": 20, "top_p": 0.8, "temperature": 0.7, "penalty": 1.05},
    ],
    ids=str,
)
def test_a_seed_gives_the_tokens_of_transformers(device, settings, monkeypatch):
    if device == "cpu":  # where the order of equal elements is otherwise arbitrary
        monkeypatch.setattr(torch, "sort", partial(torch.sort, stable=True))
    # Coarse logits, so that ties lie across every threshold.
    logits = (torch.randn(48, 5003, device=device) * 4).round().div(2).bfloat16()
    logits[:, 100:900] = -math.inf
    history = logits.topk(40).indices[:, ::2]
    seen = torch.zeros_like(logits, dtype=torch.bool).scatter_(1, history, True)
    scores = processed(logits, history, **settings)
    assert torch.equal(
        aicf.run("aicf.next_token", logits, seen, **settings),
        processed(logits, history, settings.get("penalty", 1.0)).argmax(-1),
    )
    torch.manual_seed(1)
    expected = torch.multinomial(scores.softmax(-1), 1)[:, 0]
    torch.manual_seed(1)
    noise = torch.empty_like(scores).exponential_()
    assert (
        aicf.run("aicf.next_token", logits, seen, noise, **settings).tolist() == expected.tolist()
    )


@pytest.mark.parametrize("settings", [{}, {"top_k": 2}, {"top_p": 0.5}], ids=str)
def test_a_row_with_no_distribution_gives_its_argmax(device, settings):
    logits = torch.randn(3, 700, device=device)
    logits[0, [300, 5, 600]] = torch.tensor([math.nan, math.inf, math.nan], device=device)
    logits[1, [400, 699]] = math.inf
    logits[2] = -math.inf
    for noise in None, torch.empty_like(logits).exponential_():
        assert aicf.run("aicf.next_token", logits, None, noise, **settings).tolist() == [
            300,
            400,
            0,
        ]


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [("penalty", 2, 0), ("temperature", 2, math.nan), ("top_k", 2, -1), ("top_p", 0.5, 1.5)],
)
def test_a_bad_setting_is_refused_also_once_the_call_is_cached(device, name, good, bad):
    logits = torch.randn(1, 9, device=device)
    for _ in range(2):
        with pytest.raises((ValueError, RuntimeError), match=name):
            aicf.run("aicf.next_token", logits, **{name: bad})
        aicf.run("aicf.next_token", logits, **{name: good})


def test_advance(normal):
    table = normal(6, 24)
    token, ends = (torch.tensor(x, device=table.device) for x in ([4, 2, 5], [9, 2]))
    tokens = torch.full((3, 3), -1, device=table.device).T
    positions, lengths = torch.tensor([[7, 0, 1], [0, 2, 3]]).to(table.device, torch.int32)
    finished = torch.tensor([True, False, False], device=table.device)
    seen = torch.zeros(3, 6, dtype=torch.bool, device=table.device)
    x = aicf.run(
        "aicf.advance",
        token,
        table,
        tokens,
        positions,
        lengths,
        ends,
        finished,
        seen,
        pad=1,
        scale=3,
    )
    assert torch.equal(x, table[[1, 2, 5]] * 3)
    assert tokens.tolist() == [[1, -1, -1], [-1, -1, 2], [-1, -1, -1]]
    assert (positions.tolist(), lengths.tolist()) == ([8, 1, 2], [1, 3, 4])
    assert finished.tolist() == [True, True, False]
    assert seen.nonzero().tolist() == [[0, 1], [1, 2], [2, 5]]
