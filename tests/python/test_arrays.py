"""Sharing arrays with each framework, and refusing those that cannot be shared."""

import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
import torch

import aicf


def test_numpy_views_are_read_and_written_where_they_lie():
    x = np.arange(24.0).reshape(4, 6)
    for view in (
        x,
        x.T,
        x[::-1, ::-2],
        x[1:, 1:],
        np.broadcast_to(x[0], (3, 6)),
        x[:0],
        x[0, 0, ...],
    ):
        result = aicf.add(view, view)
        assert type(result) is np.ndarray and result.flags.owndata and result.flags.writeable
        np.testing.assert_array_equal(result, 2 * view, strict=True)
    memory = np.zeros((6, 8))
    aicf.cast(x, out=memory[::-1, ::2].T)
    np.testing.assert_array_equal(memory[::-1, ::2].T, x)
    assert not memory[:, 1::2].any()


def test_a_call_works_in_place(device):
    x = torch.arange(-3.0, 3.0, device=device)
    assert aicf.relu(x, out=x) is x
    assert x.tolist() == [0, 0, 0, 0, 1, 2]


def test_an_array_may_have_many_dimensions():
    x = torch.arange(6.0).reshape([2] + [1] * 200 + [3])
    assert aicf.mul(x, x).flatten().tolist() == [0, 1, 4, 9, 16, 25]


def test_the_first_array_decides_the_type_of_the_result():
    array, tensor = np.ones(3, np.float32), torch.ones(3)
    assert type(aicf.add(array, tensor)) is np.ndarray
    assert type(aicf.add(tensor, array)) is torch.Tensor


def test_a_result_is_an_ordinary_tensor(device):
    result = aicf.relu(torch.ones(3, device=device))
    assert result.resize_(1000)[:3].tolist() == [1, 1, 1]


@pytest.mark.parametrize("dtype", ["f16", "float16", np.float16, np.dtype("f2"), torch.half])
def test_a_dtype_has_many_spellings(dtype):
    assert aicf.cast(np.ones(2), dtype).dtype == np.float16


def test_a_cast_takes_its_dtype_from_its_output():
    assert aicf.cast(np.array([2049.0]), out=np.empty(1, np.float16)).tolist() == [2048]


@pytest.mark.parametrize("make", [np.ones, torch.ones])
def test_a_call_keeps_no_reference(make, probe):
    x = make(4)
    before = sys.getrefcount(x)
    results = [weakref.ref(result) for result in aicf.run("probe.split", x)]
    with pytest.raises(ValueError):
        aicf.add(x, make(5))
    gc.collect()
    assert sys.getrefcount(x) == before
    assert [result() for result in results] == [None, None]


def test_a_tensor_that_requires_grad_is_taken_only_where_no_gradient_is_lost():
    weight = torch.nn.Parameter(torch.ones(2))
    with pytest.raises(ValueError, match="b requires grad.*aicf.torch"):
        aicf.add(torch.ones(2), weight)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert aicf.add(weight, weight, out=torch.empty(2)).tolist() == [2, 2]


def test_autograd_notices_that_a_saved_tensor_was_overwritten():
    factor = torch.ones(2)
    loss = (torch.ones(2, requires_grad=True) * factor).sum()
    aicf.add(factor, factor, out=factor)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_workspace_comes_from_the_framework(probe):
    tracemalloc.start()  # which sees NumPy's allocations, and not aicf's own
    aicf.run("probe.split", np.ones(4))
    left, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert left < 1 << 20 <= peak


def test_a_pytorch_without_the_shortcuts_works_too(python, device):
    program = """
        import sys, torch, aicf
        torch.Tensor.__dlpack_c_exchange_api__ = None
        del torch._C._dynamo.guards._empty_strided_cpu
        x = torch.arange(6, dtype=torch.bfloat16, device=sys.argv[1]).reshape(2, 3)[:, 1:]
        print(aicf.add(x, x.T).tolist())
    """
    assert python(program, device) == "[[2.0, 6.0], [6.0, 10.0]]"


def test_importing_it_imports_no_framework(python):
    program = "import sys, aicf; print({'torch', 'numpy', 'cupy'} & set(sys.modules))"
    assert python(program) == "set()"


def test_the_pytorch_part_is_imported_when_it_is_named():
    assert aicf.__getattr__("torch") is sys.modules["aicf.torch"]
    assert not hasattr(aicf, "tensorflow")


def without_memory(offset):
    tensor = torch.ones(4)[offset:]
    tensor.untyped_storage().resize_(0)
    return tensor


def fake():
    with torch._subclasses.FakeTensorMode():
        return torch.ones(4)


UNUSABLE = {
    "complex": (lambda: np.ones(4, complex), "dtype complex128"),
    "integers": (lambda: np.ones(4, np.int32), "i32"),
    "objects": (lambda: np.ones(4, object), "DLPack"),
    "text": (lambda: np.array(["a"]), "DLPack"),
    "big-endian": (lambda: np.ones(4, ">f4"), "byte order"),
    "packed field": (lambda: np.ones(4, "u1,f4")["f1"], "strides"),
    "misaligned": (lambda: np.ones(17, np.uint8)[1:].view(np.float32), "address"),
    "masked": (lambda: np.ma.masked_less(np.arange(4.0), 2), "mask"),
    "another fp8": (lambda: torch.ones(4).to(torch.float8_e4m3fnuz), "float8_e4m3fnuz"),
    "meta": (lambda: torch.ones(4, device="meta"), "meta"),
    "sparse": (lambda: torch.ones(4).to_sparse(), "storage"),
    "nested": (lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]), "DLPack"),
    "lazily negated": (lambda: torch.ones(4, dtype=torch.cfloat).conj().imag, "resolve_neg"),
    "fake": (fake, "no memory|DLPack"),
    "freed": (lambda: without_memory(0), "no memory|DLPack"),
    "freed view": (lambda: without_memory(1), "no memory|DLPack"),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", UNUSABLE)
def test_an_array_that_cannot_be_used_is_refused_with_the_cause(kind):
    make, cause = UNUSABLE[kind]
    with pytest.raises(ValueError, match=f"relu: .*({cause})"):
        aicf.relu(make())


@pytest.mark.parametrize(
    "value", [1, 2.5, [1.0], "x", b"1234", np.float32(1), np.ndarray, object()]
)
def test_what_is_no_array_is_a_type_error(value):
    x = np.ones(1)
    with pytest.raises(TypeError, match="add: b must be a NumPy, PyTorch or CuPy array"):
        aicf.add(x, value)
    with pytest.raises(TypeError, match="add: out must be"):
        aicf.add(x, x, out=value)


def test_a_bad_output_is_refused_and_left_as_it_was():
    memory = np.ones(5)
    x, read_only = memory[:4], np.zeros(4)
    read_only.flags.writeable = False
    for out, cause in (
        (read_only, "out is read-only"),
        (np.zeros(4, np.float32), r"f32\[4\]"),
        (np.zeros(3), r"f64\[3\]"),
        (memory[1:], "partly overlaps"),
        (torch.zeros(1, dtype=torch.float64).expand(4), "overlaps itself"),
    ):
        before = out.tolist()
        with pytest.raises(ValueError, match=cause):
            aicf.add(x, x, out=out)
        assert out.tolist() == before
    assert aicf.add(read_only, x).tolist() == [1, 1, 1, 1]


def test_an_output_that_cannot_be_made_is_an_error():
    with pytest.raises(ValueError, match="bf16, which NumPy does not have"):
        aicf.cast(np.ones(2), "bf16")
    long = np.broadcast_to(np.ones(1), (1 << 40,))
    with pytest.raises(ValueError, match="too (large|many)"):
        aicf.add(long, long[:, None])
    with pytest.raises(MemoryError):
        aicf.add(long, long[: 1 << 15, None])
