"""Run these with PYTHONPATH=build/python."""

import os
import subprocess
import sys
import textwrap

import pytest
import torch

import aicf


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("there is no GPU")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.umask(0o022)  # aicf refuses plugins that everyone can write to
    os.environ["AICF_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def build():
    """The build folder that the package comes from."""
    return (aicf.prefix() / "lib").resolve().parent


@pytest.fixture
def configure(tmp_path):
    """aicf.configure for one test, with an empty cache, and with the manifest given as text."""

    def configure(manifest=None, **options):
        if manifest is not None:
            options["manifest"] = tmp_path / "manifest.toml"
            options["manifest"].write_text(manifest)
        aicf.configure(**{"cache_dir": tmp_path / "cache", **options})

    yield configure
    aicf.configure()


@pytest.fixture
def probe(build, configure):
    file = build / "tests/python/probe_1.so"
    configure(plugins=[file])
    return file


@pytest.fixture
def examples(build, configure):
    """With the cache that all tests share, so that these plugins are checked only once."""
    files = [build / "examples/swiglu.so", build / "examples/kv_cache.so"]
    configure(plugins=files, cache_dir=None)


@pytest.fixture
def python():
    """Runs a program in a new interpreter, which must end well, and gives what it printed."""

    def python(program, *arguments):
        command = [sys.executable, "-c", textwrap.dedent(program), *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.strip()

    return python


@pytest.fixture
def attention_type(device, monkeypatch):
    """The device and dtype in which aicf takes attention of any size, and reads any mask."""
    from aicf.torch._eager.attention import masks
    from aicf.torch._fusion import policy

    monkeypatch.setattr(policy, "CPU_ATTENTION_PRODUCTS", 1 << 40)
    monkeypatch.setattr(policy, "FEW_QUERIES", 1 << 40)  # so that it takes any bias
    monkeypatch.setattr(policy, "capability_of", lambda _gpu: (9, 0))
    monkeypatch.setattr(masks, "LEAST_SCORES_TO_READ", 0)
    return {"device": device, "dtype": torch.bfloat16 if device == "cuda" else torch.float32}


@pytest.fixture
def rewritten():
    """torch.compile with the pass of the backend "aicf", but without Inductor's slow compiler."""
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch.aot_autograd import make_boxed_func
    from torch._guards import detect_fake_mode
    from torch._inductor.decomposition import select_decomp_table
    from torch._inductor.fx_passes.joint_graph import constant_fold_uniform_value
    from torch._inductor.fx_passes.post_grad import view_to_reshape
    from torch._inductor.virtualized import V

    from aicf.torch._compiled.rewriting import rewrite

    def compiler(graph, inputs):
        with V.set_fake_mode(detect_fake_mode(inputs)):
            constant_fold_uniform_value(graph)
        view_to_reshape(graph)
        rewrite(graph.graph)
        graph.graph.lint()
        graph.recompile()
        return make_boxed_func(graph)

    def rewritten(function, **options):
        torch.compiler.reset()
        backend = aot_autograd(fw_compiler=compiler, decompositions=select_decomp_table())
        return torch.compile(function, backend=backend, fullgraph=True, **options)

    return rewritten


@pytest.fixture
def little_room(monkeypatch):
    """generate() has to grow its cache every few steps."""
    from aicf.torch._generate.cache import Store

    monkeypatch.setattr(Store, "room", lambda _store, _length: 4)
