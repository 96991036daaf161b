"""What follows from an op's description: its text, generated files, 4-bit and packed inputs."""

import dataclasses
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import aicf
from aicf import TensorType

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(str(CHECKOUT / "scripts/generate.py"))


def test_the_generated_files_are_current(generator, configure, capsys):
    assert generator["main"]("--check") == 0, capsys.readouterr().out


def test_a_new_op_needs_nothing_written_by_hand(generator, probe):
    op = dataclasses.replace(aicf.describe("probe.pool"), name="pool")
    files = generator["files_of"]([op])
    assert all("pool" in text for text in files.values())
    assert "AICF_POOL_ROUNDING_UP, AICF_DTYPE_NONE" in files["abi/include/aicf/builtin_ops.h"]
    functions = {}
    exec(files["python/aicf/_ops.py"].replace('"pool"', '"probe.pool"'), functions)
    out = np.empty((2, 2), np.float16)
    functions["pool"](np.ones((2, 5)), rounding="down", terms=[3, 4], out=out)
    assert out.tolist() == [[7, 7]] * 2


def test_an_op_describes_itself():
    op = aicf.describe("gemm_quantized")
    assert op.signature.startswith("a: A[m, k], weight: W[n, k], ")
    assert [x.name for x in op.operands if not x.optional] == ["a", "weight", "scales", "out"]
    defaults = {attribute.name: attribute.default for attribute in op.attributes}
    assert defaults == {"group": 128, "group_rows": 1, "activation": "none", "out_dtype": None}
    assert (op.sizes, op.batch_sizes) == (("m", "n", "k"), ("m",))
    assert [(each.name, each.input) for each in op.formats] == [("u4_tiles", "weight")]
    assert all(statement in str(op) for statement in op.statements)
    assert op in aicf.ops()
    with pytest.raises(dataclasses.FrozenInstanceError):
        op.name = "other"
    with pytest.raises(ValueError, match="did you mean 'gemm'"):
        aicf.describe("gem")


def test_an_op_without_a_signature_gets_one(probe):
    assert aicf.describe("probe.split").signature == (
        "x: any[?], shift?: any[?] host, terms: ints = [] -> first: any[?], second: any[?]"
    )
    assert "flags: any[?] inout" in str(aicf.describe("probe.meet"))


def test_the_bundled_op_has_a_function():
    q, table = np.array([[[[1.0, 2.0]]]]), np.ones((1, 1, 2))
    assert [x.ravel().tolist() for x in aicf.rope(q, 2 * q, table, table)] == [[-1, 3], [-2, 6]]


def test_bytes_stand_for_pairs(probe):
    x = np.array([[0x21, 0x43, 0], [0x65, 0x87, 0]], np.uint8)[::-1, :2]
    expected = [[0x78, 0x56], [0x34, 0x12]]
    assert aicf.run("probe.mirror", x).tolist() == expected
    out = np.zeros((2, 3), np.uint8)
    aicf.run("probe.mirror", x, out=out[:, 1:])
    assert out.tolist() == [[0, *row] for row in expected]
    assert aicf.infer("probe.mirror", TensorType("u8", (None, 2))) == [TensorType("u8", (None, 2))]
    assert aicf.explain("probe.mirror", x.copy()).problem.startswith("probe.mirror u4:2x4")
    with pytest.raises(ValueError, match="pairs of u4, so its last stride must be 1, not 2"):
        aicf.run("probe.mirror", np.zeros((2, 2), np.uint8).T)
    with pytest.raises(ValueError, match="needs a dimension"):
        aicf.run("probe.mirror", np.zeros((), np.uint8))
    with pytest.raises(ValueError, match="even last length"):
        aicf.infer("probe.mirror", TensorType("u4", (2, 3)))


def test_packing_is_undone(device):
    weight = torch.randint(256, (21, 50), dtype=torch.uint8, device=device)[:, 5:]
    packed = aicf.pack("gemm_quantized", "weight", weight)
    assert (packed.dtype, packed.shape, packed.data.device) == ("u4", (21, 90), weight.device)
    assert torch.equal(aicf.unpack(packed), weight)
    from_numpy = aicf.pack("gemm_quantized", "weight", weight.cpu().numpy(), format="u4_tiles")
    assert from_numpy.data.tolist() == packed.data.tolist()
    a, scales = torch.ones(3, 90, device=device), torch.ones(21, 1, device=device)
    assert "u4:21x90" in aicf.explain("gemm_quantized", a, packed, scales).problem
    assert "%1" in aicf.explain("gemm_quantized", a, packed, scales).problem
    assert aicf.infer("gemm_quantized", a, packed, scales) == [TensorType("f32", (3, 21))]


def test_a_mistake_in_packing_raises_with_its_cause():
    weight, a, scales = np.zeros((4, 8), np.uint8), np.ones((1, 16)), np.ones((4, 1))
    packed = aicf.pack("gemm_quantized", "weight", weight)
    short = dataclasses.replace(packed, data=packed.data[:-1])
    for call, message in [
        (lambda: aicf.pack("gemm_quantized", "a", a), "no format for 'a'; it has one for weight"),
        (lambda: aicf.pack("gemm_quantized", "weight", weight, "u4_tile"), "did you mean"),
        (lambda: aicf.pack("gemm_quantized", "weight", a), "cannot be in the format u4_tiles"),
        (lambda: aicf.relu(packed), "was packed as the weight of gemm_quantized"),
        (lambda: aicf.gemm_quantized(a, short, scales), "must be a contiguous u8"),
        (lambda: aicf.unpack(short), "must be a contiguous u8"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_inputs_that_are_named_constant_reach_the_kernel_so(probe):
    x = np.ones((1, 2))
    for constant, mark in (None, 0), (("tail",), 200), (["x", "tail"], 300):
        assert aicf.run("probe.pool", x, x, constant=constant)[0, 0] == mark
    with pytest.raises(ValueError, match="did you mean 'tail'"):
        aicf.run("probe.pool", x, constant=("tale",))
    with pytest.raises(TypeError, match="a tuple or list of names, not str"):
        aicf.run("probe.pool", x, constant="x")


def test_explain_states_what_index_vectors_hold(device):
    a, weight = torch.ones(9, 8, device=device), torch.ones(3, 4, 8, device=device)
    ends = torch.tensor([2, 2, 7], dtype=torch.int32, device=device)
    assert aicf.explain("gemm_grouped", a, weight, ends).problem.endswith("~2,2,7")
    with pytest.raises(ValueError, match="ends"):
        aicf.explain("gemm_grouped", a, weight, ends.flip(0))
