"""The plugins that the process has loaded."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from aicf import _native
from aicf._types import StrPath

DETERMINISM = {False: 0, True: 1, "batch_invariant": 2}

# What makes the `aicf` command load the same plugins as this process.
command_options: list[str] = []


@dataclass(frozen=True)
class Variant:
    id: str
    op: str
    device: str  # "cpu" or "cuda"
    enabled: bool
    calls: int
    failures: int


def configure(
    *,
    manifest: StrPath | None = None,
    plugins: Iterable[StrPath] = (),
    cache_dir: StrPath | None = None,
    deterministic: bool | Literal["batch_invariant"] = False,
    live: bool = False,
    watch: bool = False,
) -> None:
    """Loads the plugins afresh, for all threads. If that fails, the old ones go on serving.

    `plugins` are library files to load besides the manifest's. What is left out takes its default,
    as in a process that never calls this: AICF_MANIFEST and AICF_CACHE_DIR apply. With `live`,
    plugins run from private copies, so that their files may be overwritten. `watch` implies it, and
    reloads on each change.
    """
    if deterministic not in DETERMINISM:
        raise ValueError(
            f'deterministic is True, False or "batch_invariant", not {deterministic!r}'
        )
    if isinstance(plugins, str):
        raise TypeError("plugins must be a list of files, not a str")
    manifest = None if manifest is None else absolute(manifest)
    files = [absolute(file) for file in plugins]
    _native.configure(
        manifest, files, cache_dir, DETERMINISM[deterministic], bool(live), bool(watch)
    )
    command_options[:] = [f"--plugin={file}" for file in files]
    if manifest is not None:
        command_options.append(f"--manifest={manifest}")


def absolute(path: StrPath) -> str:
    return os.path.join(os.getcwd(), os.path.expanduser(path))


def reload() -> None:
    """Takes up the manifest and the plugins as they are now, while other threads go on calling.

    A bad manifest raises ValueError, and changes nothing. A plugin that fails raises RuntimeError:
    its old build goes on serving, and the other changes take effect.
    """
    _native.reload()


def free_unused() -> None:
    """Frees replaced GPU plugins, and dropped plans that may hold device memory.

    Like torch.cuda.empty_cache(), it may wait for the GPU, and other threads' launches with it.
    """
    _native.free_unused()


def variants() -> list[Variant]:
    """Every loaded variant, in the order of their ids."""
    return [Variant(*fields) for fields in _native.variants()]
