"""Checks that each folder includes and links only the folders that it may use.

Usage: check_folders.py CHECKOUT LINK_EDGES

CMake writes LINK_EDGES, as link_edges.txt in the build folder.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each folder may use those that stand before it here, as far as LIMITS allows.
CORE = [f"core/{layer}" for layer in ("model", "store", "gate", "select", "dispatch", "api")]
ORDER = [
    *("abi", "base", "sdk", "plugins", "ops", "platform", "formats", "loader"),
    *("core/include", *CORE, "core", "harness", "cli", "bench", "python/native", "python"),
]
LIMITS = {
    "plugins": {"abi", "base", "sdk"},
    "ops": {"abi", "base", "sdk"},
    "platform": {"abi", "base"},
    "formats": {"abi", "base", "platform"},
    "core/include": {"abi"},
    "python/native": {"abi", "base", "core/include"},  # kernels are called through the public API
}
# The host does without the SDK, which is for authors. Benchmarks have kernels of their own.
SDK_USERS = {"plugins", "ops", "bench"}
SOURCE_SUFFIXES = {".c", ".h", ".cpp", ".hpp", ".cu", ".cuh"}
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')
# What the headers that callers include must not drag in.
PRIVATE_LIBRARY = re.compile(r"cuda|nvtx|boost/|toml\+\+/|fmt/|nlohmann/|CLI/|xxhash")
PUBLIC_TO_CALLERS = ("abi/include", "core/include", "harness/include")


def owner_of(path: Path) -> str:
    """The folder that a path within the checkout belongs to. A plugin or a layer is its own."""
    is_nested = path.parts[:1] in (("plugins",), ("core",)) or path.is_relative_to("python/native")
    return "/".join(path.parts[: 2 if is_nested else 1])


def may_use(user: str, used: str) -> bool:
    kind = "plugins" if user.startswith("plugins") else user
    if used == user or kind not in ORDER:
        return True
    if used.startswith("plugins"):
        return kind == "bench"  # which fits their cost models
    if used == "sdk" and kind not in SDK_USERS:
        return False
    return used in LIMITS.get(kind, ORDER[: ORDER.index(kind)])


def resolve(root: Path, source: Path, name: str) -> Path | None:
    """The file in the checkout that an #include names, if any."""
    for folder in (root / source.parent, root, *root.glob("*/include")):
        file = (folder / name).resolve()
        if file.is_file() and file.is_relative_to(root):
            return file.relative_to(root)
    return None


def include_fault(root: Path, source: Path, name: str) -> str | None:
    header = resolve(root, source, name)
    if any(source.is_relative_to(folder) for folder in PUBLIC_TO_CALLERS):
        is_private = PRIVATE_LIBRARY.match(name) if header is None else header.parts[1] != "include"
        if is_private:
            return f"a public header may not include {name}"
    if header is not None and not may_use(owner_of(source), owner_of(header)):
        return f"{owner_of(source)}/ may not use {owner_of(header)}/, but includes {name}"
    return None


def include_faults(root: Path) -> Iterator[str]:
    files = (file for folder in ORDER for file in (root / folder).rglob("*"))
    for file in sorted({file for file in files if file.suffix in SOURCE_SUFFIXES}):
        source = file.relative_to(root)
        if source.parts[0] == "core" and owner_of(source) not in ORDER:
            yield f"{source}: it belongs in one of the layers of core/"
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
            match = INCLUDE.match(line)
            if match and (fault := include_fault(root, source, match[1])):
                yield f"{source}:{number}: {fault}"


def link_faults(edges: Path) -> Iterator[str]:
    for line in edges.read_text(encoding="utf-8").splitlines():
        folder, target, library_folder, library = line.split("\t")
        user, used = owner_of(Path(folder)), owner_of(Path(library_folder))
        if used and not may_use(user, used):  # third-party libraries are defined at the top
            yield f"{folder}: {user}/ may not use {used}/, but {target} links {library}"


def main(checkout: str, edges: str) -> int:
    faults = [*include_faults(Path(checkout).resolve()), *link_faults(Path(edges))]
    print("\n".join(faults) or "Each folder uses only what it may")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
