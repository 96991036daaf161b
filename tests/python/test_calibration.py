"""Calibrated tolerances, on kernels that PyTorch imitates: right ones, and subtly wrong ones."""

import math

import numpy
import pytest
import torch

from aicf._authoring import Op
from aicf._script.calls import IN, OUT, Call
from aicf._script.reference import Reference

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}


def noise(shape, dtype, generator):
    """As the checker's."""
    magnitudes = 2 ** (5 * torch.rand(shape, generator=generator) - 4)
    return (magnitudes * torch.randn(shape, generator=generator).sign()).to(DTYPES[dtype])


def passes(reference, kernel, shapes, dtype, seed, data=lambda x: x):
    generator = torch.manual_seed(seed)
    inputs = {name: data(noise(shape, dtype, generator)) for name, shape in shapes.items()}
    got = kernel(*inputs.values()).to(DTYPES[dtype])
    operands = [
        [name, IN if name in inputs else OUT, 0, dtype, list(x.shape), list(x.stride()), 256]
        for name, x in (inputs | {"out": got}).items()
    ]
    call = Call({"operands": operands, "attributes": [], "device": [0, 0, 0], "sweeping": False})
    blobs = [x.view(torch.uint8).numpy().tobytes() for x in inputs.values()]
    op = Op("mine.op", "", reference, [], {}, None, "")
    values, bound = Reference(op).compute(call, blobs, "full")["out"]
    exact = torch.from_numpy(values).reshape(got.shape)
    assert exact.isfinite().all()
    low, high = ((exact + side * bound).to(got.dtype) for side in (-1, 1))
    return bool(((low <= got) & (got <= high)).all())


def blocked_product(a, b, accumulator=torch.float32, dropped=0, scale=1.0):
    total = torch.zeros(len(a), b.shape[1], dtype=accumulator)
    for start in range(0, len(b) - dropped, 32):
        total = (total + a[:, start : start + 32].float() @ b[start : start + 32].float()).to(
            accumulator
        )
    return total * scale


def flash(q, k, v, accumulator=torch.float32, dropped=0, scale=1.0):
    peak, total, result = torch.tensor(-math.inf), 0, 0
    for start in range(0, len(k) - dropped, 32):
        scores = q.float() @ k[start : start + 32].float().T * (scale / math.sqrt(q.shape[1]))
        higher = torch.maximum(peak, scores.amax(1, keepdim=True))
        weights, decay = (scores - higher).exp(), (peak - higher).exp()
        part = weights.to(v.dtype).float() @ v[start : start + 32].float()
        result = (result * decay + part).to(accumulator)
        total, peak = total * decay + weights.sum(1, keepdim=True), higher
    return result / total


def product(a, b):
    return torch.matmul(a, b)


def numpy_product(a, b):
    return numpy.matmul(a, b)


def attention(q, k, v):
    return torch.softmax(q @ k.T / math.sqrt(q.shape[1]), -1) @ v


def upcast_attention(q, k, v):
    return torch.softmax(q.float() @ k.float().T / math.sqrt(q.shape[1]), -1) @ v.float()


def shapes_for(kernel, rows, length):
    if kernel is flash:
        return {"q": (rows, 16), "k": (length, 16), "v": (length, rows)}
    return {"a": (rows, length), "b": (length, rows)}


PAIRS = [
    (product, blocked_product),
    (numpy_product, blocked_product),
    (attention, flash),
    (upcast_attention, flash),
]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("reference", "kernel"), PAIRS)
def test_right_kernels_pass_on_20_seeds(reference, kernel, dtype):
    kinds = [lambda x: x, lambda x: x * 8, lambda x: x.abs() / 2, lambda x: x / 256]
    for seed in range(20):
        for rows, length in ((1, 3), (2, 70), (24, 300)):
            shapes = shapes_for(kernel, rows, length)
            assert passes(reference, kernel, shapes, dtype, seed, kinds[seed % 4]), (seed, shapes)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("reference", "kernel"), PAIRS)
@pytest.mark.parametrize("fault", ["accumulator", "dropped", "scale"])
def test_wrong_kernels_fail(reference, kernel, dtype, fault):
    value = {"accumulator": DTYPES["f16" if dtype == "f32" else dtype], "dropped": 32, "scale": 1.1}
    shapes = shapes_for(kernel, 24, 4096 if fault == "accumulator" else 256)
    for seed in range(3):
        wrong = lambda *inputs: kernel(*inputs, **{fault: value[fault]})  # noqa: E731
        assert not passes(reference, wrong, shapes, dtype, seed)


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_positive_data_shows_a_16_bit_accumulator_beside_far_larger_results(dtype):
    """As the first rows of causal attention are, which average few values."""

    def reference(q, k, v):
        return torch.cat([v[:8], attention(q, k, v)])

    for accumulator in (torch.float32, DTYPES[dtype]):
        kernel = lambda q, k, v: torch.cat([v[:8], flash(q, k, v, accumulator)])  # noqa: B023, E731
        shapes = {"q": (64, 16), "k": (2048, 16), "v": (2048, 64)}
        is_right = passes(reference, kernel, shapes, dtype, 0, torch.rand_like)
        assert is_right == (accumulator == torch.float32)
