"""Runs clang-tidy on every core, over the given files that a build compiles.

Usage: tidy.py BUILD_FOLDER FILE...

Where TIDY_CACHE names a folder, a file is skipped if it has passed with the same flags and the same
headers of this project.

Headers are covered through the files that include them. clang does not understand nvcc's command
lines, so those of .cu files are rewritten.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)', re.MULTILINE)


def meaningful_flags(words: list[str], folder: Path) -> list[str]:
    """The flags that decide what the source means: macros, include paths and the standard."""
    flags: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--options-file":
            flags += meaningful_flags(shlex.split((folder / next(rest)).read_text()), folder)
        elif word in ("-isystem", "-include"):
            flags += [word, next(rest)]
        elif word.startswith("-isystem="):
            flags += word.split("=", 1)
        elif word.startswith(("-D", "-U", "-I", "-std=", "-m", "-fopenmp")):
            flags.append(word)
    return flags


def cuda_flags(nvcc: Path) -> list[str]:
    toolkit = nvcc.resolve().parent.parent
    return [
        "-xcuda",
        "--cuda-host-only",
        f"--cuda-path={toolkit}",
        f"-isystem{toolkit}/include/cccl",
        "-Wno-unknown-cuda-version",
    ]


@functools.cache
def included_by(file: Path, folders: tuple[Path, ...]) -> list[Path]:
    names = INCLUDE.findall(file.read_text(encoding="utf-8"))
    candidates = (folder / name for name in names for folder in (file.parent, *folders))
    return [path.resolve() for path in candidates if path.is_file()]


def state_of(file: Path, flags: list[str], folder: Path) -> str:
    """A hash of all that decides the verdict, whichever checkout the file is in."""
    folders = tuple(folder / flag[2:] for flag in flags if flag.startswith("-I"))
    files, pending = {file}, [file]
    while pending:
        found = {path for path in included_by(pending.pop(), folders) if path not in files}
        files |= found
        pending += found
    files |= {CHECKOUT / ".clang-tidy", CHECKOUT / "scripts/requirements.txt"}
    state = hashlib.sha256(repr([file, flags]).replace(str(CHECKOUT), "").encode())
    for path in sorted(files):
        state.update(path.read_bytes())
    return state.hexdigest()


def tidy(entry: dict[str, str]) -> subprocess.CompletedProcess[str]:
    folder = Path(entry["directory"])
    words = shlex.split(entry["command"])
    flags = meaningful_flags(words, folder)
    nvcc = next((Path(word) for word in words if Path(word).name == "nvcc"), None)
    if nvcc is not None:
        flags += cuda_flags(nvcc)
    command = ["clang-tidy", "--quiet", entry["file"], "--", *flags]
    cache = os.environ.get("TIDY_CACHE")
    record = Path(cache, state_of(Path(entry["file"]), flags, folder)) if cache else None
    if record is not None and record.exists():
        return subprocess.CompletedProcess(command, 0)
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if record is not None and result.returncode == 0:
        record.parent.mkdir(parents=True, exist_ok=True)
        record.touch()
    return result


def files_of(entry: dict[str, str]) -> list[Path]:
    """One, unless it is a unit that cmake/Unity.cmake has made of several."""
    file = Path(entry["file"]).resolve()
    if file.parent.name != "unity":
        return [file]
    return [(file.parent / name).resolve() for name in re.findall('"(.*)"', file.read_text())]


def main(build: str, *files: str) -> int:
    database = json.loads(Path(build, "compile_commands.json").read_text())
    wanted = {Path(file).resolve() for file in files}
    by_file = {
        file: entry | {"file": str(file)}
        for entry in reversed(database)
        for file in files_of(entry)
    }
    entries = [by_file[file] for file in sorted(wanted & by_file.keys())]
    failures = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for result in pool.map(tidy, entries):
            if result.returncode != 0:
                failures += 1
                print(result.stdout or result.stderr, end="", flush=True)
    print(f"clang-tidy passed {len(entries) - failures} of {len(entries)} files")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
