"""Swapping a plugin while Python calls it."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import aicf

MANIFEST = 'search_paths = ["plugins"]\n'


@pytest.fixture
def drop_in(build, tmp_path):
    (tmp_path / "plugins").mkdir()
    file = tmp_path / "plugins/probe.so"
    return lambda number: shutil.copy(build / f"tests/python/probe_{number}.so", file)


def serving_build():
    return aicf.run("probe.split", np.zeros(1))[0].item()


def test_freeing_what_is_unused_leaves_the_plugins_serving():
    x = np.ones(4, np.float32)
    aicf.add(x, x)
    aicf.free_unused()
    assert aicf.add(x, x).tolist() == [2] * 4


def test_an_op_comes_changes_and_goes(configure, drop_in):
    configure(MANIFEST)
    for number in (1, 2, 1):
        file = drop_in(number)
        aicf.reload()
        assert serving_build() == number
    [counted] = [variant for variant in aicf.variants() if variant.id == "probe/split"]
    assert (counted.op, counted.calls, counted.failures) == ("probe.split", 3, 0)
    file.unlink()
    aicf.reload()
    with pytest.raises(ValueError, match="probe.split"):
        serving_build()


def test_configuring_again_takes_up_a_rebuilt_plugin(configure, drop_in):
    for number in (1, 2, 1):
        file = drop_in(number)
        configure(plugins=[file])
        assert serving_build() == number
        file.unlink()  # as a linker does


def test_what_is_broken_raises_and_the_old_build_serves(configure, drop_in, tmp_path):
    file = drop_in(1)
    configure(MANIFEST, live=True)
    file.write_bytes(file.read_bytes()[:1000])
    with pytest.raises(RuntimeError, match="probe.so"):
        aicf.reload()
    (tmp_path / "manifest.toml").write_text("[")
    with pytest.raises(ValueError, match="manifest.toml:1"):
        aicf.reload()
    assert serving_build() == 1


def test_threads_call_through_swaps(configure, drop_in):
    drop_in(1)
    configure(MANIFEST, live=True)
    done = threading.Event()

    def work():
        seen = {serving_build()}
        while not done.is_set():
            seen.add(serving_build())
        return seen

    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(work) for _ in range(2)]
        try:
            for number in [2, 1] * 5:
                drop_in(number)
                aicf.reload()
                assert serving_build() == number
        finally:
            done.set()
        assert all(worker.result() <= {1, 2} for worker in workers)


def test_the_watcher_reloads_unasked(configure, drop_in):
    drop_in(1)
    configure(MANIFEST, watch=True)
    drop_in(2)
    deadline = time.monotonic() + 60
    while serving_build() == 1 and time.monotonic() < deadline:
        time.sleep(0.02)
    assert serving_build() == 2
