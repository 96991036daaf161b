"""Packs a wheel, installs it where there is nothing else, and uses it outside the checkout."""

import json
import os
import subprocess
import sys
import venv
from importlib.metadata import entry_points
from pathlib import Path

import pytest

import aicf

HERE = Path(__file__).resolve().parent


def run(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


@pytest.fixture(scope="module")
def home(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel") / "größe und mehr"
    venv.create(folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    settings = [f"-Ccmake.source-dir={HERE / 'prebuilt'}", f"-Ccmake.define.BUILD={build}"]
    offline = ["--no-build-isolation", "--no-index"]
    run(*pip[:3], "wheel", *offline, *settings, "-w", folder, HERE.parents[1])
    run(*pip, "install", "--no-index", *folder.glob("aicf-*.whl"))
    return folder


@pytest.fixture(scope="module")
def package(home):
    return Path(run(home / "bin/python", "-c", "import aicf; print(aicf.prefix())", cwd=home))


def test_it_holds_the_same_variants_and_its_types(home, package):
    assert package.is_relative_to(home)
    assert (package / "py.typed").exists() and (package / "_native.pyi").exists()
    program = "import aicf; print(aicf.__version__, *(variant.id for variant in aicf.variants()))"
    expected = [aicf.__version__, *(variant.id for variant in aicf.variants())]
    assert run(home / "bin/python", "-c", program, cwd=home).split() == expected
    assert (package.parent / f"aicf-{aicf.__version__}.dist-info").exists()


def test_it_names_the_same_compile_backend_as_the_build_folder(home):
    program = (
        "from importlib.metadata import entry_points as e; "
        "print(e(group='torch_dynamo_backends')['aicf'].value)"
    )
    built = entry_points(group="torch_dynamo_backends")["aicf"].value
    assert run(home / "bin/python", "-c", program, cwd=home) == built


def test_the_extension_needs_its_own_library_and_no_framework(package):
    needs = run("ldd", *package.glob("_native.*.so"))
    assert f"libaicf.so.1 => {package}/lib/" in needs
    assert not any(name in needs for name in ("libtorch", "libc10", "libcuda"))


def test_its_command_and_sdk_make_a_plugin_that_it_loads(home, package):
    listing = json.loads(run(home / "bin/aicf", "list", "--json", cwd=home))
    assert all(Path(plugin["path"]).is_relative_to(package) for plugin in listing["plugins"])
    run(home / "bin/aicf", "new", "mine", "--op", "relu", "--lang", "c", cwd=home)
    run("cmake", "-S", "mine", "-B", "out", "-G", "Ninja", cwd=home)
    run("cmake", "--build", "out", cwd=home)
    program = "import aicf; print(bool(aicf.check('out/mine.so', quick=True)))"
    assert run(home / "bin/python", "-c", program, cwd=home) == "True"
