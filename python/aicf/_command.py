"""The `aicf` command that the package holds, and checking plugins through it."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from aicf import _context
from aicf._types import StrPath

INVALID_ARGUMENT = 3


def prefix() -> Path:
    """The folder that holds the library, the plugins and the SDK, for CMAKE_PREFIX_PATH."""
    return Path(__file__).parent


def command() -> str:
    return str(prefix() / "bin" / "aicf")


def main() -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(command(), [command(), *sys.argv[1:]])


@dataclass(frozen=True)
class CheckReport:
    """It is true if the check passed. Plugins and variants go by their names and ids."""

    ok: bool
    passed: list[str]
    failed: dict[str, str]  # what was wrong, and how to see it again
    not_checked: dict[str, str]  # why not

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        counts = f"{len(self.passed)} passed, {len(self.failed)} failed"
        lines = [f"{name}: {why}" for name, why in self.failed.items()]
        return "\n".join([*lines, f"{counts}, {len(self.not_checked)} not checked"])


def check(
    *plugins: StrPath,
    only: str | None = None,
    device: object = None,
    seed: int = 0,
    quick: bool = False,
) -> CheckReport:
    """Runs `aicf check` on library files or plugin names, by default on every enabled plugin.

    Kernels run in child processes, so one that crashes or hangs only fails.
    """
    options = [*_context.command_options, f"--seed={seed}", *(["--quick"] if quick else [])]
    options += [f"--{k}={v}" for k, v in {"only": only, "device": device}.items() if v is not None]
    result = subprocess.run(
        [command(), "check", "--json", *options, "--", *plugins],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if not result.stdout:
        error = ValueError if result.returncode == INVALID_ARGUMENT else RuntimeError
        raise error(result.stderr.strip().removeprefix("aicf: "))
    sys.stderr.write(result.stderr)
    return read_report(json.loads(result.stdout))


def read_report(fields: dict[str, Any]) -> CheckReport:
    report = CheckReport(fields["ok"], passed=[], failed={}, not_checked={})
    for plugin in fields["plugins"]:
        if plugin["findings"]:
            report.failed[plugin["name"] or plugin["path"]] = describe(plugin["findings"])
        for variant in plugin["variants"]:
            if variant["verdict"] == "passed":
                report.passed.append(variant["id"])
            elif variant["verdict"] == "failed":
                report.failed[variant["id"]] = describe(variant["findings"])
            else:
                report.not_checked[variant["id"]] = variant["reason"]
    return report


def describe(findings: list[dict[str, Any]]) -> str:
    lines = (finding[key] for finding in findings for key in ("message", "reproduce"))
    return "\n  ".join(line for line in lines if line)
