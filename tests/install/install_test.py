"""Installs aicf, moves the tree, and uses it as another project would, outside the checkout.

Usage: install_test.py CMAKE BUILD_FOLDER CC CXX [SANITIZERS]
"""

import filecmp
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
CMAKE, BUILD, CC, CXX = sys.argv[1:5]
LINK_FLAGS = [f"-fsanitize={names}" for names in sys.argv[5:]]

scratch = tempfile.TemporaryDirectory()
WORK = Path(scratch.name).resolve()
PREFIX = WORK / "moved größe"
AICF = PREFIX / "bin/aicf"


def run(*command: str | Path, **variables: str) -> str:
    environment = os.environ | {"CC": CC, "CXX": CXX} | variables
    result = subprocess.run(command, cwd=WORK, env=environment, capture_output=True, check=False)
    if result.returncode != 0:
        raise AssertionError(f"{command} failed:\n{(result.stdout + result.stderr).decode()}")
    return os.fsdecode(result.stdout)


def copy(source: Path) -> Path:
    return Path(shutil.copytree(source, WORK / source.name))


def build(project: Path) -> Path:
    folder = project / "build"
    options = [f"-DCMAKE_PREFIX_PATH={PREFIX}", f"-DCMAKE_EXE_LINKER_FLAGS={' '.join(LINK_FLAGS)}"]
    run(CMAKE, "-S", project, "-B", folder, "-G", "Ninja", *options)
    run(CMAKE, "--build", folder)
    return folder


def plugins(*options: str | Path) -> dict[str, str]:
    listing = json.loads(run(AICF, "list", "--json", *options))
    return {plugin["name"]: plugin["path"] for plugin in listing["plugins"]}


def installed_binaries() -> list[Path]:
    """Relative to the prefix, and so to the build folder too."""
    return [file.relative_to(PREFIX) for file in [*PREFIX.glob("bin/*"), *PREFIX.rglob("*.so")]]


def setUpModule() -> None:
    os.umask(0o022)
    run(CMAKE, "--install", BUILD, "--prefix", WORK / "installed")
    (WORK / "installed").rename(PREFIX)


def tearDownModule() -> None:
    scratch.cleanup()


class MovedInstall(unittest.TestCase):
    def test_the_command_finds_its_plugins_even_through_a_link(self) -> None:
        self.assertEqual(plugins()["cpu"], str(PREFIX / "lib/aicf/plugins/cpu.so"))
        (WORK / "link").symlink_to(AICF)
        self.assertEqual(run(WORK / "link", "list", "--json"), run(AICF, "list", "--json"))

    def test_it_has_the_plugins_of_the_build(self) -> None:
        built = {file.stem for file in Path(BUILD, "lib/aicf/plugins").glob("*.so")}
        self.assertEqual(set(plugins()), built)

    def test_the_demo_builds_every_binary_that_is_installed(self) -> None:
        [targets] = re.findall(r"installed=\((.*)\)", (CHECKOUT / "scripts/demo.sh").read_text())
        if not Path(BUILD, "build.ninja").exists():
            self.skipTest("the demo builds with Ninja")
        graph = run("ninja", "-C", BUILD, "-t", "graph", *targets.split())
        for file in installed_binaries():
            self.assertTrue(f'[label="{file}"]' in graph, file)

    def test_nothing_refers_to_the_checkout_or_the_first_prefix(self) -> None:
        for file in [*PREFIX.rglob("*.cmake"), *PREFIX.rglob("*.pc")]:
            for place in (CHECKOUT, WORK):
                self.assertNotIn(str(place), file.read_text(), file)
        for file in [AICF, *PREFIX.rglob("*.so")]:
            self.assertNotIn(BUILD, run("readelf", "--dynamic", file), file)

    def test_installing_changes_no_binary_so_timings_stay_current(self) -> None:
        for file in installed_binaries():
            self.assertTrue(filecmp.cmp(BUILD / file, PREFIX / file, shallow=False), file)

    def test_no_binary_of_the_build_takes_libraries_from_the_working_directory(self) -> None:
        for file in installed_binaries():
            dynamic = run("readelf", "--dynamic", BUILD / file)
            for folders in re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", dynamic):
                for folder in folders.split(":"):
                    self.assertRegex(folder, r"^(/|\$ORIGIN)", file)

        decoy = WORK / "libstdc++.so.6"
        decoy.write_text("not a library")
        self.addCleanup(decoy.unlink)
        self.assertEqual(run(Path(BUILD, "bin/aicf"), "--version"), run(AICF, "--version"))

    def test_libaicf_needs_no_plugin_and_no_cuda_library(self) -> None:
        dynamic = run("readelf", "--dynamic", PREFIX / "lib/libaicf.so").splitlines()
        needed = " ".join(line for line in dynamic if "(NEEDED)" in line)
        self.assertIn("libc.so", needed)
        self.assertNotRegex(needed, r"libcu|libnv|blas|\[(?!lib|ld)")

    def test_a_cxx_caller_runs_a_gemm_on_bundled_plugins_and_on_one_in_c(self) -> None:
        caller = build(copy(HERE / "caller")) / "caller"
        self.assertRegex(run(caller), r"^11 by (cpu|blas)/")

        project = copy(HERE / "plugin")
        shutil.copy(CHECKOUT / "tests/abi/v1_0/plugin.c", project)
        self.assertEqual(run(caller, build(project) / "old.so"), "11 by old/gemm\n")

    def test_a_c_caller_builds_with_pkg_config(self) -> None:
        def ask(*options: str) -> str:
            return run("pkg-config", *options, "aicf", PKG_CONFIG_PATH="plain/lib/pkgconfig")

        (WORK / "plain").symlink_to(PREFIX)  # pkg-config mangles names that are not ASCII
        flags = shlex.split(ask("--cflags", "--libs"))
        run(CC, shutil.copy(HERE / "caller/main.c", WORK), *flags, *LINK_FLAGS, "-o", "version")
        self.assertEqual(run("./version", LD_LIBRARY_PATH="plain/lib"), ask("--modversion"))

    def test_a_bundled_plugin_builds_alone(self) -> None:
        library = build(copy(CHECKOUT / "plugins/bandwidth")) / "bandwidth.so"
        self.assertEqual(plugins("--plugin", library)["bandwidth"], str(library))
        exported = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library)
        self.assertEqual(exported.split(), ["aicf_plugin_entry"])


class BareMachine(unittest.TestCase):
    def test_configuring_names_all_missing_packages_in_one_command(self) -> None:
        no_headers = [f"-DCMAKE_FIND_ROOT_PATH={WORK}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
        options = ["-G", "Ninja", "-DAICF_CUDA=OFF", "-DAICF_TESTS=OFF", *no_headers]
        with self.assertRaises(AssertionError) as failure:
            run(CMAKE, "-S", CHECKOUT, "-B", "bare", *options)
        self.assertIn(
            " sudo apt install libboost-dev libcli11-dev libfmt-dev nlohmann-json3-dev"
            " libtomlplusplus-dev libxxhash-dev\n",
            str(failure.exception),
        )


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
