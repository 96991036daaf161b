"""Which variant serves a problem, and finding the fastest.

A problem is a line in the command's input syntax: "gemm bf16:16x4096 bf16:6144x4096.T alpha=2".
"""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from aicf import _native
from aicf._arrays import pytorch_is_capturing
from aicf._types import Input, StrPath


@dataclass(frozen=True)
class Candidate:
    id: str
    fate: str  # as `aicf explain` names it: "chosen", "outranked", "unsupported" and so on
    reason: str


@dataclass(frozen=True)
class Explanation:
    problem: str
    device: str
    variant: str | None  # None if no variant runs the problem, or it is empty
    rule: str
    candidates: list[Candidate]

    def __str__(self) -> str:
        choice = f"{self.variant} (rule: {self.rule})" if self.variant else "nothing runs"
        width = max((len(candidate.id) for candidate in self.candidates), default=0)
        rows = [f"  {c.id:{width}}  {c.fate:11}  {c.reason}" for c in self.candidates]
        return "\n".join([f"{self.problem} on {self.device}: {choice}", *rows])


@dataclass(frozen=True)
class Tuned:
    problem: str
    variant: str | None  # None if the problem is empty
    time_us: float


def locate(
    problem: str, inputs: tuple[Input, ...], named: dict[str, object], device: object
) -> tuple[str, str]:
    """A problem's text and its device's name, from either of the ways to give them."""
    arrays_device = ""
    if inputs or named:
        problem, arrays_device = _native.problem_of(problem, *inputs, **named)
    return problem, arrays_device if device is None else str(device)


def explain(
    problem: str,
    /,
    *inputs: Input,
    device: object = None,
    variant: str | None = None,
    **named: object,
) -> Explanation:
    """Which variant a call would choose, and why each of the others lost. It runs nothing.

    Give a problem, or the arguments of `run`. `device` is "cpu", "cuda:N", a torch.device, or a GPU
    that need not be here, such as "sm_90". By default it is the arrays', or else the first GPU if
    there is one.
    """
    text, where = locate(problem, inputs, named, device)
    text, where, chosen, rule, candidates = _native.explain(text, where, variant or "")
    return Explanation(text, where, chosen, rule, [Candidate(*fields) for fields in candidates])


def tune(
    problem: str,
    /,
    *inputs: Input,
    device: object = None,
    seconds: float = 0.1,
    again: bool = False,
    **named: object,
) -> Tuned:
    """Races the variants, and stores the fastest right one, which serves from the next call on.

    The problem and device are given as for `explain`. It works in buffers of its own, and waits for
    the device. `again` also retimes variants whose stored times are current.
    """
    text, where = locate(problem, inputs, named, device)
    if where != "cpu" and pytorch_is_capturing():
        raise ValueError(f"{text} cannot be tuned while the stream is capturing")
    return Tuned(*_native.tune(text, where, seconds, again))


@contextlib.contextmanager
def record() -> Iterator[list[str]]:
    """Gives a list that, after the block, holds the distinct problems of every thread's calls.

    One stands for nearby batch sizes. Each states what its index vectors first held.
    """
    problems: list[str] = []
    recording = _native.start_recording()
    try:
        yield problems
    finally:
        problems.extend(_native.stop_recording(recording))


def read_workload(path: StrPath, *, device: object = None) -> list[str]:
    """The problems of a workload file, or of a model's config.json or its folder.

    A model's are the calls that it makes on `device`, which is given as for `explain`.
    """
    return _native.read_workload(path, "" if device is None else str(device))


def write_workload(path: StrPath, problems: Iterable[str]) -> None:
    """Writes a file for `aicf tune` and `aicf bench`."""
    if isinstance(problems, str):
        raise TypeError("problems must be a list of problems, not a str")
    _native.write_workload(path, list(problems))


def export_tuning(path: StrPath) -> int:
    """Writes every tuned problem to one file, and returns how many there are."""
    return _native.export_tuning(path)


def import_tuning(path: StrPath) -> int:
    """Adds an exported file's winners to the tuning cache, and returns how many there are."""
    return _native.import_tuning(path)
