"""Dtypes, names and files as people type and save them, in the command and in Python."""

import json
import os
import shlex
import struct
import subprocess
import sys
import traceback

import numpy as np
import pytest
import safetensors.torch
import torch

import aicf
import aicf.torch

INTEGERS = [getattr(torch, f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
FLOATS += [torch.float8_e4m3fn, torch.float8_e5m2]
ODD_NAME = '-it\'s "größe" $(1); `2`'


@pytest.fixture
def run(tmp_path):
    """`aicf run` in the test's folder. It gives what was printed."""

    def run(*words, status=0):
        command = [aicf.prefix() / "bin/aicf", "run", "--device=cpu", *words]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stderr
        return result.stdout + result.stderr

    return run


@pytest.fixture
def values_of(run, tmp_path):
    def values_of(operand):
        run("-o", "out.npy", "--", "cast", operand, "dtype=f64")
        return np.load(tmp_path / "out.npy").tolist()

    return values_of


def test_each_name_in_pytorch_and_numpy_gives_the_dtype_that_it_has_there():
    def own_name(dtype):
        return aicf.infer("cast", np.ones(1), dtype=dtype)[0].dtype

    for name, dtype in vars(torch).items():
        if isinstance(dtype, torch.dtype) and dtype in [*INTEGERS, *FLOATS, torch.bool]:
            assert own_name(f"torch.{name}".upper()) == own_name(dtype)
            assert aicf.cast(torch.ones(1), f"torch.{name}").dtype == dtype
    signed = "byte", "short", "intc", "longlong"
    for name in "half", "single", "double", "bool_", *signed, *(f"u{x}" for x in signed):
        assert aicf.cast(np.ones(1), f"np.{name}").dtype == getattr(np, name)
        assert aicf.cast(np.ones(1), getattr(np, name)).dtype == getattr(np, name)


def test_a_problem_is_the_same_however_it_is_spelt(run):
    own = "gemm bf16:4x8 bf16:2x8.T out_dtype=f32"
    typed = "gemm BFloat16:4X8 torch.bfloat16[2, 8].T out_dtype=fp32"
    assert aicf.explain(typed, device="cpu").problem == own
    assert json.loads(run("--json", *typed.split()))["problem"] == own
    shown = "gemm(bf16[4,8], bf16[8,2], bias=f32[2], alpha=2)"
    assert shown in run("--variant=cpu/add", shown, status=2)


def test_matmul_and_linear_lead_to_gemm(run):
    assert "did you mean 'gemm'?" in run("matmul", "f32:2x2", "f32:2x2", status=3)
    with pytest.raises(ValueError, match=r"did you mean 'gemm'\?"):
        aicf.run("linear", np.ones((2, 2)), np.ones((2, 2)))
    for module in aicf, aicf.torch:
        with pytest.raises(AttributeError) as error:
            module.matmul  # noqa: B018
        assert traceback.format_exception(error.value)[-1].endswith("did you mean 'gemm'?\n")


def test_cast_gives_pytorchs_results_between_any_two_dtypes(device):
    fractions = torch.tensor([0, -0.0, 0.4, 1, 2.5, 3.9, 100.7])
    # The last but one is a tie in f32 only after it has been rounded to f64.
    whole = torch.tensor(
        [0, 1, -1, 256, -129, 65520, 2**31, -(2**63), 2**60 + 2**36 + 1, 2**63 - 1]
    )
    for source in [*INTEGERS, *FLOATS, torch.bool]:
        x = (fractions if source in FLOATS else whole).to(source)
        for target in [*INTEGERS, torch.bool, *(FLOATS if source not in FLOATS else [])]:
            got, expected = aicf.cast(x.to(device), target).cpu(), x.to(target)
            if target in FLOATS:
                got, expected = got.double(), expected.double()
            np.testing.assert_array_equal(got, expected, strict=True, err_msg=f"{source} {target}")


@pytest.mark.parametrize("dtype", INTEGERS)
def test_cast_saturates_what_pytorch_leaves_undefined(device, dtype):
    x = torch.tensor([2.0**64, torch.inf, -(2.0**64), torch.nan], device=device)
    limits = torch.iinfo(dtype)
    assert aicf.cast(x, dtype).tolist() == [limits.max, limits.max, limits.min, 0]


def test_a_tensor_of_any_dtype_comes_from_a_safetensors_file(tmp_path, values_of):
    x = torch.arange(6).view(2, 3)
    tensors = {f"layer.{dtype}": x.to(dtype) for dtype in [*INTEGERS, *FLOATS, torch.bool]}
    tensors |= {"größe 1/x:0": torch.tensor(1.5), "empty": torch.ones(0, 3)}
    safetensors.torch.save_file(tensors, tmp_path / "my model.safetensors", {"format": "pt"})
    for name, tensor in tensors.items():
        assert values_of(f"my model.safetensors:{name}") == tensor.double().tolist()
    assert values_of("my model.safetensors:layer.torch.bfloat16.T") == x.T.tolist()
    safetensors.torch.save_file({"x": x.bfloat16().view(torch.int16)}, tmp_path / "a.safetensors")
    assert values_of("bfloat16:a.safetensors") == x.tolist()


def test_packed_weights_and_indices_come_from_safetensors_as_from_npy(tmp_path, run):
    tensors = {"a": torch.randn(5, 8), "ends": torch.tensor([2, 5], dtype=torch.int32)}
    tensors |= {"w": torch.randint(256, (2, 3, 4), dtype=torch.uint8), "s": torch.rand(2, 3, 1)}
    safetensors.torch.save_file(tensors, tmp_path / "m.safetensors")
    a, ends, w, scales = (f"m.safetensors:{name}" for name in tensors)
    run("gemm_grouped", a, w, ends, f"scales={scales}", "--verify", "-o", "y.npy")
    expected = aicf.gemm_grouped(tensors["a"], tensors["w"], tensors["ends"], scales=tensors["s"])
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), expected)


def test_a_missing_tensor_is_answered_with_near_names(tmp_path, run):
    names = [f"layers.{i}.{part}.weight" for i in range(12) for part in ("q_proj", "up_proj")]
    safetensors.torch.save_file({x: torch.ones(1) for x in names}, tmp_path / "m.safetensors")
    for typed in "layers.7.up_porj.weight", "7.up_proj":
        message = run("relu", f"m.safetensors:{typed}", status=3)
        assert f"no tensor '{typed}'; it has 'layers.7.up_proj.weight', " in message
    assert "name a tensor" in run("relu", "m.safetensors", status=3)


def with_header(header, data=b"1234"):
    text = (header if isinstance(header, str) else json.dumps({"x": header})).encode()
    return struct.pack("<Q", len(text)) + text + data


def test_only_the_named_tensor_is_read(tmp_path, values_of):
    huge = {"dtype": "U8", "shape": [2**40], "data_offsets": [4, 4 + 2**40]}
    small = {"dtype": "U8", "shape": [4], "data_offsets": [0, 4]}
    file = tmp_path / "m.safetensors"
    file.write_bytes(with_header(json.dumps({"huge": huge, "small": small}), bytes(range(4))))
    os.truncate(file, file.stat().st_size + 2**40)  # which takes no room
    assert values_of("m.safetensors:small") == [0, 1, 2, 3]
    file.unlink()


ENTRY = {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}
BROKEN = {
    "it is empty": b"",
    "truncated within its header": with_header(ENTRY)[:20],
    "it is truncated: it should have": with_header(ENTRY)[:-1],
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\n",
    "not a .safetensors file": b"<!DOCTYPE html>",
    "the limit is 16777216": struct.pack("<Q", 2**63) + b"{}",
    "more than 32 deep": with_header('{"x":' + "[" * 1_000_000),
    "not JSON": with_header('{"x": }'),
    "'shape' must list": with_header(ENTRY | {"shape": [-1]}),
    "overflows": with_header(ENTRY | {"shape": [2**32, 2**32]}),
    "takes 8 bytes, but is given 4": with_header(ENTRY | {"shape": [2]}),
    "a start and an end": with_header(ENTRY | {"data_offsets": [4, 0]}),
    "'C64' is not one of aicf's": with_header(ENTRY | {"dtype": "C64"}),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_safetensors_file_is_refused_with_the_cause(tmp_path, run, cause):
    (tmp_path / "m.safetensors").write_bytes(BROKEN[cause])
    assert cause in run("relu", "m.safetensors:x", status=3)


def convert(run, folder, name):
    line = run("--", "relu", name, status=3).splitlines()[-1]
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    subprocess.run(line, shell=True, cwd=folder, env=os.environ | {"PATH": path}, check=True)


def test_the_printed_line_converts_a_checkpoint(tmp_path, run, values_of):
    weight = torch.nn.Parameter(torch.arange(6.0).view(2, 3).bfloat16())
    torch.save({"step": 3, "model": {"w": weight, "tied": [weight.T]}}, tmp_path / f"{ODD_NAME}.pt")
    convert(run, tmp_path, f"{ODD_NAME}.pt")
    assert values_of(f"{ODD_NAME}.pt.safetensors:model.w") == weight.tolist()
    assert values_of(f"{ODD_NAME}.pt.safetensors:model.tied.0") == weight.T.tolist()


@pytest.mark.parametrize("name", ["x.pth", "pytorch_model.bin"])
def test_the_printed_line_converts_a_lone_tensor(tmp_path, run, values_of, name):
    torch.save(torch.arange(9)[2:4], tmp_path / name)
    convert(run, tmp_path, name)
    assert values_of(f"{name}.safetensors") == [2, 3]


def test_a_tensor_of_a_folder_is_pointed_to_its_shard(run):
    assert "name the shard" in run("relu", "my model:lm_head.weight", status=3)


def test_integers_are_printed_in_full(tmp_path, run):
    values = [16842753, 2**63 - 1, -(2**63), 2**53 + 1]
    np.save(tmp_path / "i.npy", np.array(values))
    assert run("cast", "i.npy", "dtype=i64").split()[-4:] == [str(value) for value in values]


@pytest.mark.parametrize("shape", ["3\N{MULTIPLICATION SIGN}5", "3*5", str(torch.Size([3, 5]))])
def test_a_pasted_shape_is_understood(run, shape):
    assert json.loads(run("relu", f"f32:{shape}", "--json"))["problem"] == "relu f32:3x5"


def test_a_workload_is_not_written_under_a_models_name(tmp_path):
    with pytest.raises(ValueError, match=r"name it \.toml"):
        aicf.write_workload(tmp_path / "w.json", ["relu f32:4"])
    assert not (tmp_path / "w.json").exists()


def test_the_printed_line_unpacks_an_archive(tmp_path, run, values_of):
    np.savez_compressed(tmp_path / f"{ODD_NAME}.npz", a=np.arange(3))
    convert(run, tmp_path, f"{ODD_NAME}.npz:a")
    assert values_of(f"{ODD_NAME}.npz.d/a.npy") == [0, 1, 2]


@pytest.mark.parametrize(
    "name", ["out.pt", "out.SafeTensors", "out.npz", "out.safetensors:w", "out.bin"]
)
def test_a_result_is_not_written_under_another_formats_name(tmp_path, run, name):
    too_large = "f32:1000000x1000000"  # so that any work would end with another message
    assert "name it out.npy" in run("relu", too_large, "-o", name, status=3)
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize("name", ["my data", ODD_NAME, "a\\b\tc"])
def test_any_path_survives_a_workloads_round_trip(tmp_path, name):
    folder = tmp_path / name
    folder.mkdir()
    np.save(folder / "a.npy", np.ones((2, 3), np.float32))
    safetensors.torch.save_file({"b 1": torch.ones(4, 3)}, folder / "m.safetensors")
    (folder / "w.toml").write_text('[[case]]\nop="gemm"\ninputs=["a.npy", "m.safetensors:b 1.T"]')
    problems = aicf.read_workload(folder / "w.toml")
    assert shlex.split(problems[0]) == ["gemm", f"{folder}/a.npy", f"{folder}/m.safetensors:b 1.T"]
    aicf.write_workload(tmp_path / "again.toml", problems)
    assert aicf.read_workload(tmp_path / "again.toml") == problems
    assert aicf.tune(problems[0], device="cpu", seconds=0.001).problem == problems[0]
