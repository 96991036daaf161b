"""Triton kernels and .cu kernels in .py files. What is recorded and exported needs no GPU."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

import aicf

pytest.importorskip("triton")
pytestmark = pytest.mark.skipif(
    not (aicf.prefix() / "lib/aicf/plugins/jit.so").exists(), reason="needs the jit plugin"
)

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/python"
FITTING = ("chosen", "outranked")

# Launchers in the ways that people write them.
IDIOMS = """
import aicf, torch, triton, triton.language as tl

@aicf.op("mine.affine", "x: T[..., n], gain?: T[n], shift: float = 1 runtime, "
         "finish: none|relu = none -> out: T[..., n]; T: f16")
def affine(x, gain, shift, finish):
    y = x.float() * (1 if gain is None else gain) + shift
    return y.relu() if finish == "relu" else y

@triton.heuristics({"EVEN": lambda given: given["n"] % 256 == 0})
@triton.jit
def add_rows(x, gain, out, stride, n, shift, FINISH: tl.constexpr, EVEN: tl.constexpr):
    row, at = tl.program_id(0), tl.program_id(1) * 256 + tl.arange(0, 256)
    inside = (at < n) | EVEN
    y = tl.load(x + row * stride + at, inside).to(tl.float32)
    y = (y if gain is None else y * tl.load(gain + at, inside)) + shift
    tl.store(out + row * n + at, tl.maximum(y, 0) if FINISH == "relu" else y, inside)

@triton.jit
def accumulate(pair, count):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.atomic_add(pair[1] + at, tl.load(pair[0] + at, at < count), at < count)

@triton.jit
def shift_tiles(x, out, rows, n, shift):
    source = tl.make_tensor_descriptor(x, [rows, n], [n, 1], [16, 64])
    target = tl.make_tensor_descriptor(out, [rows, n], [n, 1], [16, 64])
    at = [tl.program_id(0) * 16, tl.program_id(1) * 64]
    target.store(at, source.load(at).to(tl.float32) + shift)

class Affine(torch.autograd.Function):
    @staticmethod
    def forward(context, x, gain, shift, finish):
        assert x.is_cuda and x.device.type == "cuda"
        rows = x.reshape(-1, x.size(-1))
        out = torch.empty(rows.size(0), rows.shape[1], dtype=x.dtype, device="cuda")
        grid = lambda given: (rows.shape[0], triton.cdiv(given["n"], 256))
        add_rows[grid](rows, gain, out, rows.stride(0), x.shape[-1], shift, FINISH=finish)
        context.save_for_backward(x)
        return out.view(x.shape)

@aicf.kernel(affine)
def through_autograd(x, gain, shift, finish):
    return Affine.apply(x, gain, shift, finish)

@aicf.kernel(affine)
def in_three_steps(x, shift):
    out = x.new_zeros(x.shape)
    part = Affine.apply(x.cuda().contiguous(), None, shift, "none")
    accumulate[(triton.cdiv(x.numel(), 256),)]((part, out), x.numel())
    return out

@aicf.kernel(affine)
def by_descriptors(x, shift, out):
    n = x.shape[-1]
    assert n % 8 == 0 and x.data_ptr() % 16 == 0 and out.data_ptr() % 16 == 0
    rows = x.numel() // n
    shift_tiles[(triton.cdiv(rows, 16), triton.cdiv(n, 64))](x, out, rows, n, shift)
"""


def command(line, *words, status=0):
    words = [aicf.prefix() / "bin/aicf", *line.split(), *words]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def edited(folder, name, *changes):
    text = (EXAMPLES / name).read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (folder / name).write_text(text)
    return folder / name


def objections(problem, plugin):
    """By variant of the plugin: "" if it takes the problem."""
    candidates = aicf.explain(problem, device="sm_90").candidates
    own = [each for each in candidates if each.id.startswith(plugin + "/")]
    return {each.id.partition("/")[2]: each.reason * (each.fate not in FITTING) for each in own}


def test_each_autotuned_configuration_is_a_variant_that_declines_as_its_launcher_does(configure):
    configure(plugins=[EXAMPLES / "matmul.py", EXAMPLES / "softmax.py"])
    fitting = objections("gemm f16:100x30 f16:50x30.T", "matmul")
    assert fitting["matmul.128x256x64-w8-s3"] == "" and list(fitting.values()) == [""] * 4
    for problem, plugin, objection in (
        ("gemm f32:8x8 f32:8x8", "matmul", "matmul.py:59: assert a.dtype == b.dtype"),
        ("gemm f16:8x8 f16:8x8 alpha=2", "matmul", "does not understand alpha"),
        ("gemm f16:8x8 f16:8x8@8,-1", "matmul", "negative stride"),
        ("gemm f16:65536x65536 f16:65536x8", "matmul", "too large for offsets of 32 bits"),
        ("example.softmax f16:8x40000", "softmax", "a row must fit in a block"),
        ("example.softmax f16:8x9.T", "softmax", "it does not read x.stride(1)"),
        ("example.softmax f16:8x9@16,1 scale=2", "softmax", ""),
    ):
        for reason in objections(problem, plugin).values():
            assert objection in reason and bool(reason) == bool(objection), problem


def test_an_export_serves_the_problems_for_which_triton_would_compile_the_same(tmp_path, configure):
    for file, problem in (
        ("matmul.py", "gemm f16:256x256 f16:256x256.T"),
        ("softmax.py", "example.softmax bf16:64x1000"),
    ):
        command(
            f"export {problem} --device sm_90 --plugin", EXAMPLES / file, "-o", tmp_path / "out"
        )
    description = next((tmp_path / "out").glob("matmul*.toml")).read_text()
    assert description.count("i32(") == 5  # of seven integers, two strides of 1 are compiled in
    configure("plugins.jit.options.kernel_paths = ['out']")
    for problem, is_served in (
        ("gemm f16:4096x512 f16:1024x512.T", True),
        ("gemm f16:4096x512 f16:512x1024", False),
        ("gemm f16:4096x520 f16:1024x520.T", False),
        ("gemm f16:2x256x256 f16:2x256x256.T", False),
        ("example.softmax bf16:5x513 scale=3", True),
        ("example.softmax bf16:5x500", False),
        ("example.softmax bf16:5x1025", False),
    ):
        assert list(map(bool, objections(problem, "jit").values())) == [not is_served], problem


def test_launchers_are_taken_as_people_write_them(tmp_path, configure):
    (file := tmp_path / "mine.py").write_text(IDIOMS)
    configure(plugins=[file])
    assert list(objections("mine.affine f16:2x3x64 shift=2", "mine").values()) == [""] * 3
    line = "export mine.affine f16:2x3x512 gain=f16:512 finish=relu --device sm_90 --plugin"
    command(line, file, "-o", tmp_path / "out")
    configure("plugins.jit.options.kernel_paths = ['out']")
    for rest, is_served in (
        ("f16:9x9x256 gain=f16:256 finish=relu shift=3", True),
        ("f16:9x9x272 gain=f16:272 finish=relu", False),
        ("f16:9x9x256 gain=f16:256", False),
        ("f16:9x9x256 finish=relu", False),
    ):
        assert list(map(bool, objections(f"mine.affine {rest}", "jit").values())) == [not is_served]
    if torch.cuda.is_available():
        report = aicf.check(file)
        assert len(report.passed) == 3, report


def test_an_export_says_what_it_cannot_hold(tmp_path):
    file = edited(tmp_path, "softmax.py", ("n, scale, block", "n, scale * 1.0, block"))
    line = "export example.softmax f16:8x8 scale=2 --device sm_90 -o"
    assert "cannot fix scale" in command(line, tmp_path / "out", "--plugin", file, status=2)
    file = edited(tmp_path, "softmax.py", ("tl.max(scores)", "tl.mux(scores)"))
    output = command(line, tmp_path / "out", "--plugin", file, status=2)
    assert "does not compile, near line 29" in output and "mux" in output
    assert not (tmp_path / "out").exists()


def test_a_cu_kernel_takes_its_description_from_the_signature(tmp_path, configure):
    (tmp_path / "shift.cu").write_text(
        "// __global__ void old(int x) {}\n"
        "__global__ void __launch_bounds__(max(1, 256)) shift(const T* __restrict__ x,\n"
        "    const float* bias, T* out, int rows, int64_t n, float amount, int side) {}"
    )
    text = """if True:
        import aicf
        @aicf.op("mine.shift", "x: T[..., n], bias?: f32[n], gain?: f32[n], amount: float = 1, "
                 "side: left|right = left, unused: int = 0 -> out: T[..., n]; T: f16|bf16")
        def shift(x): return x
        aicf.jit_kernel(shift, "shift.cu", grid="rows", block="B", constants={"B": 128})
    """
    (tmp_path / "mine.py").write_text(text)
    configure(plugins=[tmp_path / "mine.py"])
    for problem, objection in (
        ("bf16:2x3x5 bias=f32:5 amount=2 side=right", ""),
        ("f16:5", ""),
        ("f16:5 gain=f32:5", "does not understand gain"),
        ("f16:5 unused=1", "does not understand unused"),
    ):
        assert objections(f"mine.shift {problem}", "mine") == {"shift": objection}
    (tmp_path / "mine.py").write_text(text.replace('"rows"', '"rowz"'))
    configure(plugins=[tmp_path / "mine.py"])
    assert "did you mean 'rows'" in objections("mine.shift f16:5", "mine")["shift"]


def test_a_cu_file_is_a_plugin_if_it_has_a_description(tmp_path):
    kernels = EXAMPLES.parent / "jit/kernels"
    assert "add/add.BLOCK_N-256" in command("check --allow-unchecked --quick", kernels / "add.cu")
    alone = shutil.copy(kernels / "add.cu", tmp_path)
    assert "there is no add.toml beside it" in command("check", alone, status=1)


@pytest.mark.parametrize("op", ["add", "relu", "gemm", "softmax", "rms_norm", "mine.square"])
def test_a_new_triton_project_takes_its_own_cases(tmp_path, op):
    project = tmp_path / "mine"
    body = json.loads(command(f"new --lang triton --json --op {op}", project))["body"]
    assert body == ("empty" if op == "rms_norm" else "formula")
    problem = aicf.read_workload(project / "cases.toml")[-1]
    variant = re.search(r"mine/launch\S*", command("list --plugin", project / "mine.py"))[0]
    command(f"explain {problem} --device sm_90 --variant", variant, "--plugin", project / "mine.py")
    if torch.cuda.is_available():
        command("check", project / "mine.py", status=int(body == "empty"))


def test_a_new_op_in_c_passes_its_check(tmp_path):
    project = tmp_path / "my"
    assert "the new op mine.square" in command("new --op mine.square --lang c", project)
    for words in (["-S", project, "-B", project / "build"], ["--build", project / "build"]):
        subprocess.run(["cmake", *words], check=True, capture_output=True)
    manifest = project / "plugin_manifest.toml"
    assert "my/f32  passed" in command(
        "check --quick --manifest", manifest, project / "build/my.so"
    )


def test_a_new_op_with_a_cu_kernel_needs_no_description(tmp_path):
    project = tmp_path / "my"
    files = json.loads(command("new --op mine.square --lang jit --json", project))["files"]
    assert files == ["README.md", "cases.toml", "my.cu", "my.py", "plugin_manifest.toml"]
    command("explain mine.square f16:9x3 --device sm_90 --manifest", project / files[-1])
    if torch.cuda.is_available():
        command("check", project / "my.py")


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["softmax", "matmul", "causal_attention"])
def test_the_examples_pass(name):
    assert aicf.check(EXAMPLES / f"{name}.py")


@pytest.mark.gpu
@pytest.mark.parametrize(
    "change",
    [
        (
            "total = total * decay",
            "result = result.to(values.dtype).to(tl.float32)\n        total = total * decay",
        ),
        (
            "tl.minimum(first + QUERIES, n), KEYS)",
            "tl.maximum(1, tl.minimum(first + QUERIES, n) - KEYS), KEYS)",
        ),
        ("math.sqrt(d)\n", "math.sqrt(d) * 1.1\n"),
    ],
    ids=["16-bit accumulator", "dropped last block", "wrong scale"],
)
def test_a_subtly_wrong_attention_fails(tmp_path, change):
    report = aicf.check(edited(tmp_path, "causal_attention.py", change))
    assert list(report.failed) == ["causal_attention/flash"]


@pytest.mark.gpu
def test_an_imported_op_is_compiled_whole_and_captured(python):
    program = """
        import sys, torch, aicf
        sys.path.insert(0, sys.argv[1])
        from softmax import scaled_softmax
        x = torch.randn(33, 1000, dtype=torch.bfloat16, device="cuda")
        compiled = torch.compile(lambda x: scaled_softmax(x, scale=0.5), fullgraph=True)
        torch.testing.assert_close(compiled(x), scaled_softmax.reference(x, 0.5))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = scaled_softmax(x[:7, :100], scale=2.0)
        graph.replay()
        torch.testing.assert_close(y, scaled_softmax.reference(x[:7, :100], 2.0))
        print([each.calls for each in aicf.variants() if each.id == "softmax/row_per_block"])
    """
    assert python(program, EXAMPLES) == "[2]"
