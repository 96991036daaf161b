"""Ops and kernels in .py files. The kernels are tvm-ffi functions, which need no GPU."""

import json
import os
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest
import torch

import aicf

tvm_ffi = pytest.importorskip("tvm_ffi")

HEAD = """\
import numpy, torch, tvm_ffi
import aicf
module = tvm_ffi.load_module({library!r})
"""
SCALE = """
@aicf.op("mine.scale", "x: f32[m, n], factor: float = 2 runtime -> out: f32[m, n]")
def scale(x, factor):
    return torch.mul(x, factor)

@aicf.kernel(scale, device="cpu")
def plain(x, factor):
    out = torch.zeros_like(x)
    module.add_scaled(x, out, factor)
    return out
"""
LARGEST = """
def is_a_place(x, places):
    assert torch.equal(x.gather(1, places[:, None])[:, 0], x.amax(1)), "a smaller one"

@aicf.op("mine.largest", "x: float32[m, n] -> values: FP32[m], places: torch.long[m]; n > 0",
         validate=is_a_place)
def largest(x):
    return torch.max(x, dim=1)

@aicf.kernel(largest, device="cpu")
def last(x, values, places):
    module.last_largest(x, values, places, 0)
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    file = tmp_path_factory.mktemp("ffi") / "kernels.so"
    source = Path(__file__).with_name("ffi_kernels.c")
    includes = [f"-I{folder}" for folder in tvm_ffi.libinfo.include_paths()]
    linked = tvm_ffi.libinfo.find_libtvm_ffi()
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-O1", *includes, source, linked, "-o", file], check=True
    )
    return file


@pytest.fixture
def write(tmp_path, library):
    def write(text, name="mine.py"):
        file = tmp_path / name
        file.write_text(HEAD.format(library=str(library)) + textwrap.dedent(text))
        return file

    return write


def command(*words, status=0):
    done = subprocess.run([aicf.prefix() / "bin/aicf", *words], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_a_file_is_checked_and_the_report_says_how(write):
    output = command("check", write(SCALE))
    assert "mine/plain  passed" in output and "calibrated from the reference" in output


def test_a_wrong_kernel_fails_and_never_serves(write, configure):
    file = write(SCALE.replace("out, factor)", "out, factor * 1.001)"))
    assert "FAILED mine/plain [" in command("check", file, "--quick", status=1)
    configure(plugins=[file], cache_dir=None)
    with pytest.raises(NotImplementedError, match="mine/plain"):
        aicf.run("mine.scale", torch.ones(3, 4))


def test_importing_a_file_makes_its_op_callable_and_compilable(write, python):
    file = write(SCALE)
    program = """
        import sys, torch, aicf
        sys.path.insert(0, sys.argv[1])
        from mine import scale
        x = torch.randn(5, 7)
        model = lambda x: scale(x, factor=3.0) + 1
        compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
        torch.testing.assert_close(compiled(x), x * 3 + 1)
        aicf.configure()
        for factor in (0.5, 4.0, 0.5):
            assert (scale(x.numpy(), factor=factor) == x.numpy() * factor).all()
        print([each.calls for each in aicf.variants() if each.id == "mine/plain"])
    """
    assert python(program, file.parent) == "[3]"


def test_the_manifest_names_a_file_and_discovery_runs_none(write, tmp_path):
    write(SCALE)
    write("open(__file__ + '.ran', 'w')", "other.py")
    manifest = tmp_path / "manifest.toml"
    manifest.write_text("search_paths = ['.']\n[plugins.mine]\npath = 'mine.py'\n")
    assert "mine/plain" in command("list", "--manifest", manifest)
    assert not (tmp_path / "other.py.ran").exists()


def test_the_reference_is_the_baseline(write):
    file = write(SCALE.replace("torch.mul", "numpy.multiply"))
    report = json.loads(command("bench", "mine.scale", "f32:64x64", "--plugin", file, "--json"))
    assert (
        report["cases"][0]["baseline_variant"] == "reference/eager"
        and report["cases"][0]["speedup"] > 0
    )
    assert "mine/plain" in command("tune", "mine.scale", "f32:64x64", "--plugin", file)


def test_a_validator_takes_any_right_answer_and_no_other(write):
    ties = ["--case", "f32:40x9", "--data", "flat"]
    strict = write(LARGEST.replace("validate=is_a_place", ""))
    assert "places differs from the reference" in command("check", strict, *ties, status=1)
    command("check", write(LARGEST), *ties)
    wrong = write(LARGEST.replace("places, 0)", "places, 1)"))
    assert "the validator refuses its results" in command("check", wrong, "--quick", status=1)
    wrong.write_text(wrong.read_text() + "\n")  # so that it is not barred already
    raced = command("bench", "mine.largest", "f32:40x9", "--plugin", wrong, status=1)
    assert "AssertionError: a smaller one" in raced
    picky = write(LARGEST.replace("x.amax(1)", "x.amin(1)"))
    assert "it refuses the reference's own results" in command("check", picky, *ties, status=1)


def test_a_generator_makes_the_inputs_that_cannot_be_noise(write):
    file = write("""
        @aicf.op("mine.take", "table: f32[n], ids: i32[m] -> out: f32[m]; n > 0",
            inputs={"ids": lambda table, ids: numpy.random.randint(len(table), size=ids.shape)})
        def take(table: numpy.ndarray, ids):
            return table[ids]

        @aicf.kernel(take, device="cpu")
        def loop(table, ids, out):
            module.take(table, ids, out)
    """)
    assert aicf.check(file, quick=True).passed == ["mine/loop"]


def test_a_built_in_op_gets_a_kernel_of_several_steps_with_scratch_memory(write):
    file = write("""
        @aicf.kernel("add", device="cpu")
        def by_halves(a, b, out):
            assert a.dtype == b.dtype == torch.float32 and a.shape == b.shape
            both = torch.zeros(2, *a.shape, device=a.device)
            out.zero_()
            for x, half in zip((a, b), both):
                module.add_scaled(x, half, -1.0)
                module.add_scaled(half, out, -1.0)
    """)
    assert aicf.check(file, quick=True).passed == ["mine/by_halves"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("raise KeyError('oops')", "failed: mine.py:7: KeyError: 'oops'"),
        ("return torch.zeros(1, 2, 3)", "failed: it returned the shape [1, 2, 3] for out"),
        ("return x, x", "failed: it returned 2 values"),
        ("import os; os.abort()", "failed: its Python process ended"),
        ("while True: pass", "did not finish within 3 s"),
    ],
)
def test_a_faulty_reference_is_named_and_the_kernel_is_not_blamed(write, body, cause):
    file = write(SCALE.replace("return torch.mul(x, factor)", body))
    output = command("check", file, "--timeout", "3", status=1)
    assert f"not checked  the reference of mine.scale {cause}" in output
    assert "barred" not in command("list", "--plugin", file)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def scale(x, factor):", "def scale(x, factor)", "SyntaxError"),
        ("f32[m, n], factor", "f32[m, n, factor", "mine.py:5: the signature of mine.scale"),
        ("kernel(scale,", "kernel('ad',", "did you mean 'add'"),
        ("plain(x, factor)", "plain(x, facter)", "it takes `facter`, and the op has only"),
        ("def plain(", "@staticmethod\ndef plain(", "goes on the function that launches"),
        ("zeros_like", "zeros_lik", "mine.py:11: AttributeError"),
        ("return out", "return out + 1", "PyTorch's `add` would compute or copy"),
        ("return out", "return None", "the launcher must take or return out"),
        ("add_scaled(x, out, factor)", "refuse()", "ValueError: not today"),
    ],
)
def test_a_mistake_in_the_file_is_named(write, old, new, message):
    assert message in command("check", write(SCALE.replace(old, new)), "--quick", status=1)


def test_without_python_only_that_file_fails(write, monkeypatch):
    monkeypatch.setenv("AICF_PYTHON", "/no/python")
    assert "cannot start /no/python" in command("list", "--plugin", write(SCALE), status=3)
    command("run", "add", "f32:3", "f32:3")
    monkeypatch.setenv("AICF_PYTHON", shutil.which("true"))
    assert "cannot import aicf" in command("list", "--plugin", write(SCALE), status=3)


def test_a_reload_takes_up_an_edited_helper_unless_that_breaks_the_kernel(write, configure):
    helper = write("SIGN = 1.0", "helper.py")
    text = "import helper\n" + SCALE.replace("out, factor)", "out, factor * helper.SIGN)")
    configure(plugins=[write(text)], manifest="gate = 'load'")
    x = torch.ones(2, 2)
    assert aicf.run("mine.scale", x).sum() == 8
    write("SIGN = -1.", helper.name)
    aicf.reload()
    assert aicf.run("mine.scale", x).sum() == -8
    write("SIGN = ", helper.name)
    with pytest.raises(RuntimeError, match="SyntaxError"):
        aicf.reload()
    assert aicf.run("mine.scale", torch.ones(3, 3)).sum() == -18


def test_a_forked_child_gets_a_python_process_of_its_own(write, configure):
    configure(plugins=[write(SCALE)], manifest="gate = 'load'")
    assert aicf.run("mine.scale", torch.ones(2, 2)).sum() == 8
    if (child := os.fork()) == 0:
        os._exit(int(aicf.run("mine.scale", torch.ones(3, 3)).sum()))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 18
    assert aicf.run("mine.scale", torch.ones(4, 4)).sum() == 32


def test_watch_follows_the_file(write):
    narrow = SCALE.replace("    out = torch", "    assert x.shape == (64, 64)\n    out = torch")
    file = write(narrow)
    words = [aicf.prefix() / "bin/aicf", "watch", "--plugin", file, "--seconds", "0.01"]
    with subprocess.Popen(["timeout", "60", *words], stdout=subprocess.PIPE, text=True) as watch:
        try:
            assert any("this build" in line for line in watch.stdout)
            write(narrow.replace("out, factor)", "out, -factor)"))
            assert any("FAILED mine/plain [values]" in line for line in watch.stdout)
        finally:
            watch.terminate()


@pytest.mark.parametrize("finder", ["check --quick", "bench mine.scale f32:9x9 --plugin"])
def test_mending_a_reference_lifts_the_bars_that_it_caused(write, finder):
    definition, _, kernel = SCALE.partition("@aicf.kernel(scale,")
    op = write(definition.replace("mul", "add"), "op.py")
    file = write(f"@aicf.kernel('mine.scale',{kernel}# {finder}")
    command(*finder.split(), file, "--plugin", op, status=1)
    assert "barred" in command("list", "--plugin", file, "--plugin", op)
    write(definition, op.name)
    assert "barred" not in command("list", "--plugin", file, "--plugin", op)
