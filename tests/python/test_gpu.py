"""Streams, graphs, workspace and CuPy."""

import numpy as np
import pytest
import torch

import aicf

pytestmark = pytest.mark.gpu

LONG = 1 << 24  # a sum of so many needs workspace
BUSY_CYCLES = 100_000_000


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def test_a_call_is_ordered_on_pytorchs_current_stream():
    x = torch.zeros(1000, device="cuda")
    aicf.add(x, x.fill_(1))  # loading a kernel may wait for the device
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(BUSY_CYCLES)
        x.fill_(2)
        assert aicf.add(x, x).tolist() == [4] * 1000


def test_workspace_is_pytorchs_and_is_given_back():
    x, out = torch.ones(LONG, device="cuda"), torch.empty((), device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    aicf.reduce(x, out=out)
    assert torch.cuda.max_memory_allocated() > before == torch.cuda.memory_allocated()
    assert out.item() == LONG


def test_graphs_replay_side_by_side_even_after_their_context_has_gone(configure):
    configure()
    inputs = [torch.zeros(LONG, device="cuda") for _ in range(2)]
    graphs, sums = [torch.cuda.CUDAGraph() for _ in inputs], []
    for graph, x in zip(graphs, inputs, strict=True):
        with torch.cuda.graph(graph):  # the first also prepares its plans while capturing
            sums.append(aicf.reduce(aicf.add(x, x)))
    configure()
    streams = [torch.cuda.Stream() for _ in inputs]
    for turn in range(10):
        for index, graph in enumerate(graphs):
            with torch.cuda.stream(streams[index]):
                inputs[index].fill_(2.0 ** (turn + index))
                graph.replay()
        torch.cuda.synchronize()
        assert [total.item() for total in sums] == [LONG * 2 ** (turn + 1 + i) for i in range(2)]


def test_tuning_is_refused_in_a_capture_and_leaves_it_whole():
    x, graph = torch.ones(8, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(ValueError, match="capturing"):
            aicf.tune("add", x, x)
        y = aicf.add(x, x)
    graph.replay()
    assert y.tolist() == [2] * 8


def test_arrays_on_two_devices_are_refused():
    on_gpu = torch.ones(2, device="cuda")
    for on_cpu in (torch.ones(2), torch.ones(2).pin_memory(), np.ones(2, np.float32)):
        for call in (aicf.add, lambda a, b: aicf.relu(a, out=b)):
            for pair in ((on_gpu, on_cpu), (on_cpu, on_gpu)):
                with pytest.raises(ValueError, match="cuda:0.*cpu|cpu.*cuda:0"):
                    call(*pair)


def test_running_out_of_memory_is_pytorchs_error():
    long = torch.ones(1, device="cuda").expand(1 << 20)
    with pytest.raises(torch.OutOfMemoryError):
        aicf.add(long, long[:, None])


def test_cupy_views_are_read_where_they_lie(cupy):
    x = cupy.asarray(np.arange(24, dtype=np.float32).reshape(4, 6))
    for view in (x, x.T, x[::-1, ::-2], x[1:, 1:], x[:0]):
        result = aicf.add(view, view)
        assert type(result) is cupy.ndarray
        np.testing.assert_array_equal(result.get(), 2 * view.get(), strict=True)
    np.testing.assert_array_equal(aicf.gemm(x, x.T).get(), x.get() @ x.get().T)


def test_a_call_is_ordered_on_cupys_current_stream(cupy):
    x = cupy.asarray(np.zeros(LONG, np.float32))
    tensor = torch.from_dlpack(x).fill_(0)
    aicf.reduce(x)
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(BUSY_CYCLES)
            tensor.fill_(1)
        assert aicf.reduce(x).get() == LONG


@pytest.mark.parametrize("framework", ["cupy", "torch"])
def test_a_replay_of_cupys_capture_leaves_later_arrays_alone(cupy, framework):
    stream = cupy.cuda.Stream(non_blocking=True)

    def full(shape, value):
        if framework == "cupy":
            return cupy.full(shape, value, np.float32)
        return torch.full(shape, value, dtype=torch.float32, device="cuda")

    with stream, torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
        x, total = full((LONG,), 1), full((), 0)
        aicf.reduce(x, out=total)
        stream.begin_capture()
        aicf.reduce(x, out=total)
        graph = stream.end_capture()
        later = [full((128 << i % 6,), 7) for i in range(256)]
        total *= 0
        graph.launch(stream)
        assert float(total) == LONG
        assert all(bool((array == 7).all()) for array in later)


def test_workspace_in_pytorchs_capture_is_from_the_graphs_pool():
    x, out = torch.ones(LONG, device="cuda"), torch.empty((), device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        aicf.reduce(x, out=out)
        torch.cuda.reset_peak_memory_stats()
        aicf.reduce(x, out=out)
        assert torch.cuda.max_memory_allocated() > torch.cuda.memory_allocated()


def test_gpu_arrays_of_two_frameworks_are_refused(cupy):
    with pytest.raises(TypeError, match="b is from CuPy, but the call is on PyTorch's stream"):
        aicf.add(torch.ones(2, device="cuda"), cupy.empty(2, np.float32))
