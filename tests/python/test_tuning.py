"""Explaining, recording, tuning and checking."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import aicf

GEMM = "gemm f32:48x64 f32:32x64.T"


def test_arrays_and_text_name_the_same_problem(device):
    a, b = torch.ones(48, 64, device=device), torch.ones(32, 64, device=device)
    explanation = aicf.explain("gemm", a, b.T, alpha=2)
    assert explanation == aicf.explain(explanation.problem, device=a.device)
    assert explanation.problem.endswith("alpha=2")
    assert explanation.device == str(a.device)
    chosen, *others = explanation.candidates
    assert (chosen.id, chosen.fate) == (explanation.variant, "chosen")
    assert others and all(other.reason in str(explanation) for other in others)


def test_explain_follows_a_forced_variant():
    explanation = aicf.explain(GEMM, device="cpu", variant="cpu/gemm_direct")
    assert (explanation.variant, explanation.rule) == ("cpu/gemm_direct", "forced")


def test_the_manifest_decides_what_serves(configure):
    configure('[variants."*/add"]\nenabled = false')
    assert aicf.explain("add f32:2 f32:2").variant is None
    assert not any(variant.enabled for variant in aicf.variants() if variant.id == "cpu/add")
    with pytest.raises(NotImplementedError, match="disabled at .*manifest.toml:"):
        aicf.add(np.ones(2), np.ones(2))


def test_a_bad_manifest_leaves_the_plugins_serving(probe, configure):
    with pytest.raises(ValueError, match="manifest.toml:1"):
        configure('discover = "no"')
    assert aicf.run("probe.split", np.zeros(1))[0] == 1


def test_a_record_holds_each_problem_once_and_becomes_a_workload(tmp_path):
    a, b = np.ones((48, 64), np.float32), np.ones((32, 64), np.float32)
    with aicf.record() as outer:
        with aicf.record() as inner:
            kept = [aicf.gemm(a.copy(), b.T) for _ in range(9)]
        aicf.relu(kept[0], out=kept[0])
        aicf.relu(a[:0])
    aicf.silu(a)
    assert inner == [GEMM]
    assert outer == [GEMM, "relu f32:48x32 out=@x"]
    aicf.write_workload(tmp_path / "größe.toml", outer)
    assert aicf.read_workload(tmp_path / "größe.toml") == outer


def test_a_winner_serves_here_and_wherever_it_is_imported(configure, tmp_path, device):
    configure()
    assert aicf.explain(GEMM, device=device).rule == "priority"
    tuned = aicf.tune(GEMM, device=device, seconds=0.01)
    assert tuned.time_us > 0
    assert aicf.tune(GEMM, device=device) == tuned
    assert aicf.export_tuning(tmp_path / "winners") == 1

    configure(cache_dir=tmp_path / "another")
    assert aicf.import_tuning(tmp_path / "winners") == 1
    explanation = aicf.explain(GEMM, device=device)
    assert (explanation.variant, explanation.rule) == (tuned.variant, "tuned")


def test_tuning_a_call_in_place_leaves_its_data(configure, device):
    configure()
    x = torch.ones(100, device=device)
    aicf.tune("add", x, x, out=x, seconds=0.01)
    assert aicf.explain("add", x, x, out=x).rule == "tuned"
    assert x.tolist() == [1] * 100


def test_an_empty_problem_has_no_winner():
    assert aicf.tune("relu f32:0").variant is None


def test_check_passes_a_configured_plugin(build, configure):
    configure(plugins=[build / "examples/swiglu.so"])
    report = aicf.check("swiglu", only="*/cpu", quick=True)
    assert report
    assert (report.passed, report.failed) == (["swiglu/cpu"], {})


def test_check_outlives_a_plugin_that_crashes(build):
    report = aicf.check(build / "tests/gallery/init_crashes.so", quick=True)
    assert not report
    assert "init_crashes: init crashed" in str(report)
    with pytest.raises(ValueError, match="did you mean 'cpu'"):
        aicf.check("cpuu")


def test_the_module_is_the_command():
    command = [sys.executable, "-m", "aicf", "explain", *GEMM.split(), "--device=cpu", "--json"]
    printed = json.loads(subprocess.check_output(command))
    assert printed["variant"] == aicf.explain(GEMM, device="cpu").variant
