"""Arguments, errors, ops that plugins add, and threads."""

import inspect
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import aicf
from aicf import TensorType

X = np.ones((2, 2))

MISTAKES = [
    (lambda: aicf.run(), TypeError, "op's name is missing"),
    (lambda: aicf.run(X), TypeError, "op's name must be a str"),
    (lambda: aicf.run("gem", X, X), ValueError, "did you mean 'gemm'"),
    (lambda: aicf.run("add\0", X, X), ValueError, "null character"),
    (lambda: aicf.run("\udc80"), UnicodeError, "surrogate"),
    (lambda: aicf.run("add", X), TypeError, "add: b is missing"),
    (lambda: aicf.add(None, X), TypeError, "add: a is missing"),
    (lambda: aicf.run("add", *[X] * 100), TypeError, "100 inputs are given, and it has 2"),
    (lambda: aicf.run("add", X, X, a=X), TypeError, "a is given twice"),
    (lambda: aicf.run("gemm", X, X, bais=X), TypeError, "did you mean 'bias'"),
    (lambda: aicf.add(X, np.ones(3)), ValueError, r"f64\[2,2\].*f64\[3\]"),
    (lambda: aicf.add(X, X.astype("f4")), ValueError, "one dtype"),
    (lambda: aicf.gemm(X, X, activation="gleu"), ValueError, "did you mean 'gelu'"),
    (lambda: aicf.gemm(X, X, activation=1), TypeError, "activation must be a str"),
    (lambda: aicf.gemm(X, X, alpha="2"), TypeError, "alpha must be a float"),
    (lambda: aicf.gemm(X, X, alpha=1j), TypeError, "complex"),
    (lambda: aicf.gemm(X, X, allow_tf32="no"), TypeError, "True or False"),
    (lambda: aicf.softmax(X, 2), ValueError, "axis"),
    (lambda: aicf.softmax(X, 1.0), TypeError, "axis must be an int"),
    (lambda: aicf.reduce(X, axis=(0, 1)), TypeError, "axis must be an int, not tuple"),
    (lambda: aicf.reduce(X, axis=1 << 64), ValueError, "out of range"),
    (lambda: aicf.reduce(X, axis=-(1 << 63)), ValueError, "out of range"),
    (lambda: aicf.cast(X, "f17"), ValueError, "unknown dtype 'f17'"),
    (lambda: aicf.cast(X, float), ValueError, "32 bits in PyTorch and 64 in NumPy"),
    (lambda: aicf.add(X, X, variant=3), TypeError, "variant must be a str"),
    (lambda: aicf.add(X, X, variant="cpu/ad"), ValueError, "cpu/add"),
    (lambda: aicf.infer("relu", 3), TypeError, "a dtype and a shape"),
    (lambda: aicf.infer("relu", TensorType("f32", (-1,))), ValueError, "length -1"),
    (lambda: aicf.infer("relu", TensorType("f32", 3)), TypeError, "not iterable"),
    (lambda: aicf.explain("add f32:2 f32:2", device="tpu"), ValueError, "tpu"),
    (lambda: aicf.explain(""), ValueError, "op"),
    (lambda: aicf.tune("add f32:2 f32:2", seconds=-1), ValueError, "seconds"),
    (lambda: aicf.tune("add f32:2 f32:2", device="sm_90"), ValueError, "sm_90"),
    (lambda: aicf.import_tuning("missing.aicf-tune"), ValueError, "missing.aicf-tune"),
    (lambda: aicf.read_workload(3), TypeError, "PathLike"),
    (lambda: aicf.configure(plugins="one.so"), TypeError, "list of files"),
    (lambda: aicf.configure(deterministic="yes"), ValueError, "batch_invariant"),
]


@pytest.mark.parametrize(("call", "error", "message"), MISTAKES)
def test_a_mistake_raises_with_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_defaults_in_the_signatures_are_the_ops_own():
    for op in (op for op in aicf.ops() if op.name.removeprefix("aicf.") in aicf.__all__):
        parameters = inspect.signature(getattr(aicf, op.name.removeprefix("aicf."))).parameters
        assert all(parameters[field.name].default == field.default for field in op.attributes)


def test_a_keyword_may_be_made_at_run_time():
    assert aicf.run("gemm", X, X, **{"ALPHA".lower(): 3}).tolist() == [[6, 6]] * 2


def test_numpy_scalars_serve_as_attributes():
    assert aicf.gemm(X, X, alpha=np.float32(0.25)).tolist() == [[0.5, 0.5]] * 2
    assert aicf.reduce(X, axis=np.int64(0)).tolist() == [2, 2]


def test_a_forced_variant_that_does_not_fit_is_an_error_and_no_fallback():
    assert aicf.gemm(X, X, variant="cpu/gemm_direct").tolist() == [[2, 2]] * 2
    with pytest.raises(NotImplementedError, match="cpu/reduce_columns"):
        aicf.reduce(np.ones(9), variant="cpu/reduce_columns")


def test_calls_that_differ_in_one_thing_get_their_own_outputs():
    for _ in range(2):
        for rows in range(300):
            x = np.ones((rows, 2), np.float32)
            assert aicf.reduce(x, axis=0).shape == (2,)
            assert aicf.reduce(x, axis=1).shape == (rows,)
            assert aicf.run("relu", x).shape == (rows, 2)
            assert aicf.run("reduce", x).shape == ()
            assert aicf.run("reduce", x.astype(np.float64)).dtype == np.float64


def test_inference_carries_unknown_lengths():
    tokens = TensorType("bf16", (None, 7, 64))
    weight = torch.empty(64, 32, dtype=torch.bfloat16, device="meta")
    assert aicf.infer("gemm", tokens, weight, out_dtype=np.float32) == [
        TensorType("f32", (None, 7, 32))
    ]


def test_an_op_from_a_plugin_is_called_like_any_other(examples, device):
    gate, up = torch.linspace(-3, 3, 24, device=device).reshape(2, 3, 4)
    expected = torch.nn.functional.silu(gate) * up
    torch.testing.assert_close(aicf.run("example.swiglu", gate, up=up), expected)

    cache = torch.zeros(3, 5, 4, device=device)
    slots = torch.tensor([2, 0, 1], dtype=torch.int32, device=device)
    assert aicf.run("example.kv_cache_update", cache, up, slots, position=3) is None
    assert torch.equal(cache[slots, 3], up)


def test_an_op_may_have_several_outputs_and_a_list(probe):
    x = np.zeros(2)
    first, second = aicf.run("probe.split", x, shift=np.full(1, 5.0), terms=(10, 20))
    assert (first.tolist(), second.tolist()) == ([31, 31], [5, 5])
    assert aicf.run("probe.split", x, second=second)[1] is second
    assert aicf.run("probe.split", x, out=(first, None))[0] is first
    assert (first.tolist(), second.tolist()) == ([1, 1], [0, 0])
    with pytest.raises(TypeError, match="a tuple of its 2 outputs"):
        aicf.run("probe.split", x, out=first)
    with pytest.raises(ValueError, match="8 values at most"):
        aicf.run("probe.split", x, terms=[1] * 9)


def test_an_in_out_operand_must_be_writable(probe):
    with pytest.raises(ValueError, match="flags is read-only"):
        aicf.run("probe.meet", np.frombuffer(bytes(8), np.int32))


def test_a_failed_launch_is_a_runtime_error(probe):
    with pytest.raises(RuntimeError, match="nobody came"):
        aicf.run("probe.meet", np.array([0, -1], np.int32))


def test_python_runs_and_may_even_configure_while_a_kernel_does(probe):
    flags = np.zeros(2, np.int32)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(aicf.run, "probe.meet", flags)
        while flags[0] == 0 and not call.done():
            time.sleep(0.001)
        aicf.configure()
        flags[1] = 1
        assert call.result() is None


def test_threads_call_at_once(probe):
    start = threading.Barrier(4)

    def work(value):
        x = torch.full((50,), float(value))
        start.wait()
        return {aicf.run("probe.split", x)[0][-1].item() for _ in range(200)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [{1}, {2}, {3}, {4}]


def test_the_interpreter_exits_while_threads_call(python, probe):
    program = """
        import os, sys, threading, time, numpy, aicf
        os.environ["AICF_LOG"] = "error"  # the op has no reference, which draws a warning
        aicf.configure(plugins=sys.argv[1:])
        def work(op, x=numpy.ones(1000)):
            while True:
                aicf.run(op, x)
        for op in ["relu", "probe.split"] * 2:
            threading.Thread(target=work, args=[op], daemon=True).start()
        time.sleep(0.1)
        print("leaving")
    """
    for _ in range(3):
        assert python(program, probe) == "leaving"


def test_a_forked_child_calls(python):
    program = """
        import multiprocessing, warnings, numpy, aicf
        warnings.simplefilter("ignore", DeprecationWarning)
        x = numpy.ones((300, 300))
        aicf.gemm(x, x)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply(aicf.gemm, (x, x))[0, 0])
    """
    assert python(program) == "300.0"
