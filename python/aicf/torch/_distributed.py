"""Tuning that the ranks of a process group split among them."""

import contextlib
import os
import platform
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist

import aicf
from aicf._types import StrPath

T = TypeVar("T")


def tune(
    workload: StrPath | Iterable[str],
    *,
    device: torch.device | str | None = None,
    group: Any = None,
    seconds: float = 0.1,
    again: bool = False,
) -> list[aicf.Tuned]:
    """Tunes a workload file, a config.json or a list of problems, and returns each one's result.

    Every rank of `group`, by default of the whole job, calls it. Ranks with the same device model
    split their problems among them, and all store all the winners. Without a process group this
    process tunes alone. `device` is by default the current GPU, or else the CPU.

    If any rank fails, all raise, and the winners that were found are kept.
    """
    ranks = Ranks(group)
    problems: list[str] = []
    model = ""
    with ranks.noting_failure():
        where = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        if where.type == "cuda" and where.index is None:
            where = torch.device("cuda", torch.cuda.current_device())
        model = device_model(where)
        is_file = isinstance(workload, str | os.PathLike)
        problems = aicf.read_workload(workload, device=where) if is_file else list(workload)  # type: ignore[arg-type]
    everyone = ranks.gather((model, problems))
    ranks.raise_failures()
    peers = [rank for rank, (theirs, _) in enumerate(everyone) if theirs == model]
    wanted = list(dict.fromkeys(problem for rank in peers for problem in everyone[rank][1]))

    # Starting from the same entries, ranks need only exchange what is new to end with the same.
    known = ranks.share_entries(peers, leave_out=set())
    share = {}
    for problem in wanted[peers.index(ranks.own) :: len(peers)]:
        with ranks.noting_failure():
            share[problem] = aicf.tune(problem, device=where, seconds=seconds, again=again)
    ranks.share_entries(peers, leave_out=known)

    shares = ranks.gather(share)
    ranks.raise_failures()
    results = {problem: tuned for rank in peers for problem, tuned in shares[rank].items()}

    choices = ranks.gather([aicf.explain(problem, device=where).variant for problem in wanted])
    if unlike := [rank for rank in peers if choices[rank] != choices[peers[0]]]:
        warnings.warn(
            f"aicf: ranks {unlike} choose other variants than rank {peers[0]}; "
            "give them the same plugin files and manifest",
            stacklevel=2,
        )
    return [results[problem] for problem in problems]


def device_model(device: torch.device) -> str:
    if device.type == "cuda":
        return str(torch.cuda.get_device_name(device))
    capabilities: Any = getattr(torch.cpu, "get_capabilities", dict)()
    return str(capabilities.get("cpu_name") or platform.machine())


class Ranks:
    """A process group, or this process alone. A rank that fails stays in step with the others."""

    def __init__(self, group: Any) -> None:
        self.group = group
        joined = dist.is_available() and dist.is_initialized()
        self.own = dist.get_rank(group) if joined else 0
        self.count = dist.get_world_size(group) if joined else 1
        self.failure: Exception | None = None
        if self.own < 0:
            raise ValueError("this rank is not in the group")

    def gather(self, value: T) -> list[T]:
        values = [value] * self.count
        if self.count > 1:
            dist.all_gather_object(values, value, group=self.group)
        return values

    @contextlib.contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failure = self.failure or error

    def raise_failures(self) -> None:
        messages = self.gather(None if self.failure is None else str(self.failure))
        if self.failure is not None:
            raise self.failure
        for rank, message in enumerate(messages):
            if message is not None:
                raise RuntimeError(f"tuning failed on rank {rank}: {message}")

    def share_entries(self, peers: list[int], leave_out: set[bytes]) -> set[bytes]:
        """Stores the peers' tuning entries, in one order on all of them, and returns those."""
        if self.count == 1:
            return set()
        own: list[bytes] = []
        with self.noting_failure(), tempfile.TemporaryDirectory() as folder:
            aicf.export_tuning(Path(folder, "own"))
            own = Path(folder, "own").read_bytes().splitlines(keepends=True)
        everyone = self.gather([entry for entry in own if entry not in leave_out])
        entries = [entry for rank in peers for entry in everyone[rank]]
        with self.noting_failure(), tempfile.TemporaryDirectory() as folder:
            Path(folder, "all").write_bytes(b"".join(entries))
            aicf.import_tuning(Path(folder, "all"))
        self.gather(None)  # ranks may share a cache folder, so none goes on while another writes
        return set(entries)
