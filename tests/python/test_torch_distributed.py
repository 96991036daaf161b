"""Tuning that two CPU ranks split over gloo."""

import json
import os
import subprocess
import sys

import pytest

import aicf
import aicf.torch

PROBLEMS = [f"gemm f32:{m}x32 f32:32x16" for m in (1, 2, 3, 4, 5)]

# Each rank has its own cache, and a part of the problems. It writes down what happened.
RANK = """
import json, pathlib, sys, warnings
import torch.distributed as dist
import aicf, aicf.torch

folder, rank, problems = pathlib.Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
aicf.configure(cache_dir=folder / f"cache{rank}")
seen = {"timed": []}
alone = aicf.tune
aicf.tune = lambda problem, **named: seen["timed"].append(problem) or alone(problem, **named)

def tune(workload):
    try:
        return [vars(tuned) for tuned in aicf.torch.tune(workload, device="cpu", seconds=0.002)]
    except (ValueError, RuntimeError) as error:
        return f"{type(error).__name__}: {error}"

alone(problems[rank], device="cpu", seconds=0.002)  # an earlier result that only this rank has
seen["results"] = tune(problems[rank:])
seen["share"] = list(seen["timed"])
seen["rules"] = [aicf.explain(problem, device="cpu").rule for problem in problems]
aicf.export_tuning(folder / f"export{rank}")
seen["cache"] = sorted((folder / f"export{rank}").read_text().splitlines())

seen["bad problem"] = tune(["relu f32:7", "add f32:2 f32:3"])
seen["kept"] = aicf.explain("relu f32:7", device="cpu").rule
seen["bad file"] = tune(folder / "missing.toml" if rank else problems)

if rank:
    (folder / "other.toml").write_text('[variants."*"]\\nenabled = false')
    aicf.configure(manifest=folder / "other.toml", cache_dir=folder / "cache1")
with warnings.catch_warnings(record=True) as caught:
    tune(problems[:1])
seen["warnings"] = [str(warning.message) for warning in caught]
dist.destroy_process_group()
print(json.dumps(seen))
"""


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", RANK, folder, str(rank), *PROBLEMS],
            env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in range(2)
    ]
    try:
        outputs = [process.communicate(timeout=180)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]
    return [json.loads(output.splitlines()[-1]) for output in outputs]


def test_each_problem_is_timed_by_one_rank(ranks):
    assert [rank["share"] for rank in ranks] == [PROBLEMS[0::2], PROBLEMS[1::2]]


def test_every_rank_ends_with_the_same_winners(ranks):
    assert [tuned["problem"] for tuned in ranks[0]["results"]] == PROBLEMS
    assert ranks[1]["results"] == ranks[0]["results"][1:]
    assert ranks[0]["rules"] == ranks[1]["rules"] == ["tuned"] * 5
    assert ranks[0]["cache"] == ranks[1]["cache"]


def test_a_failure_on_one_rank_raises_on_all_and_loses_no_winner(ranks):
    for failure, cause in ("bad problem", "f32[3]"), ("bad file", "missing.toml"):
        assert ranks[0][failure].startswith("RuntimeError: tuning failed on rank 1: ")
        assert ranks[1][failure].startswith("ValueError")
        assert cause in ranks[0][failure]
    assert [rank["kept"] for rank in ranks] == ["tuned", "tuned"]


def test_ranks_that_cannot_choose_alike_are_told(ranks):
    for rank in ranks:
        assert "ranks [1] choose other variants than rank 0" in rank["warnings"][0]


def test_a_lone_process_tunes_a_workload_file(configure, tmp_path, device):
    configure()
    aicf.write_workload(tmp_path / "work.toml", PROBLEMS[:2])
    results = aicf.torch.tune(tmp_path / "work.toml", device=device, seconds=0.002)
    assert [tuned.problem for tuned in results] == PROBLEMS[:2]
    assert aicf.explain(PROBLEMS[1], device=device).variant == results[1].variant
