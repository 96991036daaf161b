from typing import Any

from aicf._types import Array, StrPath

version: str
recordings: list[dict[str, None]]

def run(
    op: str,
    /,
    *inputs: Array | None,
    out: Array | tuple[Array | None, ...] | None = None,
    variant: str | None = None,
    **named: object,
) -> Any: ...
def describe(op: str, /, *inputs: Array | None, **named: object) -> tuple[str, str]: ...
def infer(
    op: str, /, *inputs: object, **named: object
) -> list[tuple[str, tuple[int | None, ...]]]: ...
def configure(
    manifest: str | None,
    plugins: list[str],
    cache_dir: StrPath | None,
    determinism: int,
    live: bool,
    watch: bool,
    /,
) -> None: ...
def reload() -> None: ...
def variants() -> list[tuple[str, str, str, bool, int, int]]: ...
def explain(
    problem: str, device: str, variant: str, /
) -> tuple[str, str, str | None, str, list[tuple[str, str, str]]]: ...
def tune(
    problem: str, device: str, seconds: float, again: bool, /
) -> tuple[str, str | None, float]: ...
def export_tuning(path: StrPath, /) -> int: ...
def import_tuning(path: StrPath, /) -> int: ...
def read_workload(path: StrPath, /) -> list[str]: ...
def write_workload(path: StrPath, problems: list[str], /) -> None: ...
