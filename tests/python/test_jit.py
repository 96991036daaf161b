"""Kernels of the jit plugin that are edited while a process calls them."""

import shutil
from pathlib import Path

import pytest
import torch

import aicf

pytestmark = pytest.mark.gpu

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/jit/kernels"
VARIANT = "jit/add.BLOCK_N-1024"


@pytest.fixture
def edit(tmp_path, configure):
    def edit(name, old, new):
        text = (EXAMPLES / name).read_text().replace("[256, 1024, 4096]", "[1024]")
        assert old in text
        (tmp_path / "kernels" / name).write_text(text.replace(old, new))

    (tmp_path / "kernels").mkdir()
    shutil.copy(EXAMPLES / "add.cu", tmp_path / "kernels")
    edit("add.toml", "", "")
    configure('plugins.jit.options.kernel_paths = ["kernels"]')
    return edit


def adds_right(variant=VARIANT):
    a, b = torch.randn(2, 5000, dtype=torch.float16, device="cuda")
    return torch.equal(aicf.add(a, b, variant=variant), a + b)


def test_the_first_call_compiles_the_source_as_it_was_when_loaded(edit):
    edit("add.cu", "p + q", "p - q")
    assert adds_right()


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("add.cu", "p + q", "p - q"),
        ("add.cu", "p + q", "p + r"),
        ("add.toml", "grid =", "gird ="),
        ("add.toml", "[constants]", "[constants"),
    ],
)
def test_a_bad_edit_leaves_the_earlier_kernel_serving(edit, file, old, new):
    assert adds_right()
    edit(file, old, new)
    with pytest.raises(RuntimeError, match="jit/add"):
        aicf.reload()
    assert adds_right()


def test_a_graph_outlives_the_kernel_that_it_compiled_and_captured(edit):
    a, b, out = torch.randn(3, 5000, dtype=torch.float16, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        aicf.add(a, b, out=out, variant=VARIANT)
    edit("add.toml", "[1024]", "[512]")
    aicf.reload()
    assert VARIANT not in [variant.id for variant in aicf.variants()]
    assert adds_right("jit/add.BLOCK_N-512")
    graph.replay()
    assert torch.equal(out, a + b)


@pytest.mark.parametrize(("formula", "calls"), [("p + q", 1), ("p - q", 0)])
def test_a_first_call_in_a_capture_waits_for_the_verdict(edit, configure, formula, calls):
    edit("add.cu", "p + q", formula)
    configure('plugins.jit.options.kernel_paths = ["kernels"]\nvariants."jit/*".priority = 9')
    a, b = torch.randn(2, 5000, dtype=torch.float16, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = aicf.add(a, b)
    graph.replay()
    assert torch.equal(out, a + b)
    assert sum(variant.calls for variant in aicf.variants() if variant.id == VARIANT) == calls
