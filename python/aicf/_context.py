"""The plugins that the process has loaded."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from aicf import _native
from aicf._types import StrPath

DETERMINISM = {False: 0, True: 1, "batch_invariant": 2}

# What makes the `aicf` command load the same plugins as this process.
command_options: list[str] = []
# The last arguments of `configure`, and the imported files that declare ops or kernels.
chosen: dict[str, Any] = {}
imported: dict[str, int] = {}

# For the plugins that are written in Python, here and in child processes.
if sys.executable:
    os.environ["AICF_PYTHON"] = sys.executable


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

    `plugins` are files to load besides the manifest's. What is left out takes its default,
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
    cache_dir = None if cache_dir is None else absolute(cache_dir)
    every_file = [*files, *filter(os.path.exists, imported)]
    _native.configure(
        manifest, every_file, cache_dir, DETERMINISM[deterministic], bool(live), bool(watch)
    )
    chosen.update(manifest=manifest, plugins=files, cache_dir=cache_dir)
    chosen.update(deterministic=deterministic, live=live, watch=watch)
    command_options[:] = [f"--plugin={file}" for file in every_file]
    if manifest is not None:
        command_options.append(f"--manifest={manifest}")


def adopt(file: str) -> None:
    """Loads a file that is being imported as a plugin, unless it has been, as it is now."""
    written = os.stat(file).st_mtime_ns
    if imported.get(file) == written:
        return
    imported[file] = written
    try:
        configure(**chosen)
    except BaseException:
        del imported[file]
        raise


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
