"""Gathers the licences of what is compiled into a wheel, from the environment that builds it.

Usage: wheel_notices.py FOLDER
"""

import json
import shutil
import sys
from importlib.metadata import distribution
from pathlib import Path

# The CUDA runtime's licence also covers NVIDIA's headers from the toolkit.
FROM_CONDA = (
    *("cli11", "cuda-cudart-static", "fmt", "libboost-headers", "nlohmann_json"),
    *("tomlplusplus", "xxhash"),
)
FROM_PIP = ("nanobind", "nvidia-cudnn-frontend")


def gather(folder: Path) -> None:
    for name in FROM_CONDA:
        [record] = Path(sys.prefix).glob(f"conda-meta/{name}-[0-9]*.json")
        package = Path(json.loads(record.read_bytes())["extracted_package_dir"])
        shutil.copytree(package / "info/licenses", folder / name)
    for name in FROM_PIP:
        package_info = f"{name.replace('-', '_')}-{distribution(name).version}.dist-info"
        shutil.copytree(installed(name, package_info) / "licenses", folder / name)
    shutil.copytree(Path(sys.prefix, "share/licenses/libstdc++"), folder / "libstdc++")

    # nanobind holds this library, whose licence is only in the comment that opens its header.
    header = installed("nanobind", "nanobind/ext/robin_map/include/tsl/robin_map.h").read_text()
    (folder / "nanobind/LICENSE.robin-map").write_text(header[: header.index("#ifndef")])


def installed(package: str, file: str) -> Path:
    return Path(str(distribution(package).locate_file(file)))


if __name__ == "__main__":
    gather(Path(sys.argv[1]))
