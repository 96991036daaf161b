"""Where cuBLAS, NVRTC and cuDNN are found, when they are loaded, and what their absence costs."""

import ctypes
import json
import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "cli"))
from sandbox import BUILD, Sandbox, main

DRIVER = BUILD / "tests/driver"
MAJOR = int(sys.argv.pop(2))
SUFFIX = "" if MAJOR >= 13 else f"-cu{MAJOR}"
CUBLAS, NVRTC, CUDNN = f"libcublas.so.{MAJOR}", f"libnvrtc.so.{MAJOR}", "libcudnn.so.9"
HAS_CUDNN = (BUILD / "lib/aicf/plugins/cudnn.so").exists()
GEMM = "gemm f32:64x64 f32:64x64"
NO_DEVICE = "100"


class Package(Sandbox):
    """aicf as pip installs it, on the mock driver."""

    def setUp(self) -> None:
        super().setUp()
        self.prefix = self.folder / "site-packages/aicf"
        files = [BUILD / "bin/aicf", *BUILD.glob("lib/libaicf*")]
        for name in ("cublas", "cudnn", "jit", "bandwidth"):
            files += [*BUILD.glob(f"lib/aicf/plugins/{name}.so"), *BUILD.glob(f"lib/aicf/*/{name}")]
        for file in files:
            copy = self.prefix / file.relative_to(BUILD)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy, follow_symlinks=False)
        self.environment["LD_LIBRARY_PATH"] = str(DRIVER)

    def call(self, words: str, *program: str) -> subprocess.CompletedProcess[str]:
        command = [*(program or [self.prefix / "bin/aicf"]), *words.split()]
        return subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            check=False,
            text=True,
        )

    def report(self, words: str = "doctor") -> dict:
        return json.loads(self.call(words + " --json").stdout)

    def found(self, name: str) -> dict:
        return next(each for each in self.report()["libraries"] if each["name"] == name)

    def problems(self) -> dict[str, str]:
        return {each["subject"]: each["message"] for each in self.report()["problems"]}

    def put(self, folder: str, name: str) -> str:
        (self.folder / folder).mkdir(parents=True, exist_ok=True)
        return str(shutil.copy(DRIVER / "libmock_nvidia.so", self.folder / folder / name))

    def hide(self, name: str) -> None:
        """This machine has the library, so aicf is made to look for one of another name."""
        library = (self.prefix / "lib/libaicf.so").resolve()
        stem = name.rstrip("0123456789").encode()
        library.write_bytes(library.read_bytes().replace(stem + b"\0", stem.upper() + b"\0"))

    def loaded_by(self, words: str) -> list[list[str]]:
        """For each process, the files of cuBLAS and NVRTC that it loaded."""
        logs = self.folder / "logs"
        shutil.rmtree(logs, ignore_errors=True)
        logs.mkdir()
        self.environment |= {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(logs / "of")}
        self.call(words)
        texts = [log.read_text(encoding="utf-8") for log in logs.iterdir()]
        self.assertRegex("".join(texts), "calling init: .*/cublas.so")
        return [re.findall(r"calling init: (.*/lib(?:cublas|nvrtc)\w*\.so.*)", t) for t in texts]

    def test_neither_cublas_nor_nvrtc_is_loaded_until_a_gpu_needs_it(self) -> None:
        self.assertEqual(self.loaded_by(f"explain {GEMM} --device sm_90"), [[]])
        [files] = self.loaded_by(f"run {GEMM} --variant cublas/lt_0")
        self.assertEqual([Path(file).name for file in files], [f"libcublasLt.so.{MAJOR}", CUBLAS])
        self.environment["AICF_MOCK_CUDA_INIT"] = NO_DEVICE
        for words in ("list", "check cublas"):
            self.assertFalse(any(self.loaded_by(words)), words)

    def test_the_real_cublas_has_every_function_that_the_plugin_asks_for(self) -> None:
        library = ctypes.CDLL(self.found("cuBLAS")["path"])
        source = Path(__file__).parents[2] / "plugins/cublas/library.cpp"
        names = re.findall(r"FORWARD\((cublas\w+)", source.read_text(encoding="utf-8"))
        self.assertIn("cublasCreate_v2", names)
        for name in names:
            self.assertTrue(hasattr(library, name), name)

    def test_each_place_outranks_those_after_it(self) -> None:
        self.assertNotIn(str(self.folder), self.found("cuBLAS")["path"])
        self.environment["CONDA_PREFIX"] = str(self.folder / "conda")
        self.environment["CUDA_HOME"] = str(self.folder / "toolkit")
        self.environment.pop("CUDA_PATH", None)
        self.environment["LD_LIBRARY_PATH"] += f":{self.folder}/named"
        pip = ("site-packages/nvidia/cublas/lib", f"site-packages/nvidia/cu{MAJOR}/lib")
        for folder in ("conda/lib", "toolkit/lib64", "named", *pip):
            path = self.put(folder, CUBLAS)
            self.assertEqual(
                self.found("cuBLAS"), {"name": "cuBLAS", "version": "99.1.2", "path": path}
            )
        self.environment["LD_PRELOAD"] = self.put("torch", CUBLAS)
        self.assertEqual(self.found("cuBLAS")["path"], self.environment["LD_PRELOAD"])

    def test_a_loaded_copy_counts_by_whichever_link_it_was_opened(self) -> None:
        file = Path(self.put("own", f"{CUBLAS}.1.2"))
        for link in (CUBLAS, "libcublas.so"):
            file.with_name(link).symlink_to(file.name)
        for opened in (file, file.with_name("libcublas.so")):
            self.environment["LD_PRELOAD"] = str(opened)
            self.assertEqual(self.found("cuBLAS")["path"], str(file.with_name(CUBLAS)))

    def test_nothing_comes_from_the_working_directory_or_from_beside_a_plain_install(self) -> None:
        self.prefix = self.prefix.rename(self.folder / "aicf")
        for folder in (".", "lib", "nvidia/cublas/lib"):
            self.put(folder, CUBLAS)
        self.environment |= {"LD_LIBRARY_PATH": f"{DRIVER}::.:lib", "CUDA_HOME": "."}
        self.assertNotEqual(self.found("cuBLAS")["version"], "99.1.2")
        (self.prefix / "__init__.py").touch()  # as after `pip install --target`
        self.assertEqual(self.found("cuBLAS")["version"], "99.1.2")

    def test_a_worker_uses_the_copy_that_its_parent_has_loaded(self) -> None:
        torch = self.put("torch", CUBLAS)
        program = self.prefix / "bin/aicf"
        linker = re.search(rb"/lib\w*/ld-linux[\w.-]+", program.read_bytes())[0].decode()
        real = program.rename(self.prefix / "bin/real")
        self.write(str(program), f"#!/bin/sh\n'{real}' doctor --json > seen_by_worker\n")
        program.chmod(0o755)
        self.write("m.toml", "[plugins.jit.options]\ncache_mib = 1\n")  # a worker tries options
        self.call("list --manifest m.toml", linker, "--preload", torch, str(real))
        seen = json.loads((self.folder / "seen_by_worker").read_bytes())
        self.assertEqual(seen["libraries"][0]["path"], torch)

    def test_without_cublas_its_plugin_alone_is_out_of_service(self) -> None:
        self.hide(CUBLAS)
        cure = f"run `pip install nvidia-cublas{SUFFIX}`"
        plugins = {plugin["name"]: plugin for plugin in self.report("list")["plugins"]}
        self.assertIn(cure, plugins["cublas"]["reason"])
        self.assertTrue(plugins["bandwidth"]["available"])
        candidates = {each["id"]: each for each in self.report(f"explain {GEMM}")["candidates"]}
        self.assertIn(cure, candidates["cublas/gemm"]["reason"])
        self.assertEqual([each["subject"] for each in self.report()["problems"]].count("cublas"), 1)
        self.assertIn(cure, self.problems()["cublas"])
        self.assertIn("cublas", self.report()["plugins"]["unavailable"])

    def test_a_required_plugin_that_lacks_its_library_is_an_error(self) -> None:
        self.use_manifest("version = 1\n[plugins.cublas]\nrequired = true\n")
        self.assertEqual(self.call("list").returncode, 0)
        self.hide(CUBLAS)
        result = self.call("list")
        self.assertNotEqual(result.returncode, 0)
        self.assertRegex(result.stderr, "required plugin .cublas. needs cuBLAS.*pip install")

    def test_without_a_gpu_no_library_is_missed(self) -> None:
        for name in (CUBLAS, NVRTC, CUDNN):
            self.hide(name)
        self.environment["AICF_MOCK_CUDA_INIT"] = NO_DEVICE
        for words in ("list", "doctor", "check cublas --allow-unchecked"):
            result = self.call(words)
            self.assertEqual((result.returncode, result.stderr), (0, ""), result.stdout)
        self.assertRegex(self.call("doctor").stdout, "note: cublas: .*pip install")

    def test_a_library_that_is_cut_short_is_named_and_crashes_nothing(self) -> None:
        path = Path(self.put("site-packages/nvidia/cublas/lib", CUBLAS))
        for size, cause in ((5000, "truncated"), (0, "empty")):
            path.write_bytes(path.read_bytes()[:size])
            self.assertIn(f"{path} cannot be loaded: it is {cause}", self.problems()["cublas"])
            self.assertIn(cause, self.call(f"run {GEMM} --variant cublas/lt_0").stderr)

    def test_nvrtc_and_the_headers_come_from_two_packages(self) -> None:
        cure = f"pip install nvidia-cuda-nvrtc{SUFFIX} nvidia-cuda-runtime{SUFFIX}`"
        path = self.put("site-packages/nvidia/cuda_nvrtc/lib", NVRTC)
        self.assertEqual(self.found("NVRTC"), {"name": "NVRTC", "version": "99.1", "path": path})
        self.assertRegex(self.problems()["jit"], f"needs CUDA's headers.*{cure}")
        self.put("site-packages/nvidia/cuda_runtime/include", "cuda_fp16.h")
        self.assertNotIn("jit", self.problems())
        self.hide(NVRTC)
        self.assertRegex(self.problems()["jit"], f"needs NVRTC.*{cure}")

    @unittest.skipUnless(HAS_CUDNN, "the cudnn plugin was not built")
    def test_a_cudnn_that_is_too_old_or_missing_is_silent_and_names_the_cure(self) -> None:
        self.put("site-packages/nvidia/cudnn/lib", CUDNN)
        self.assertEqual(self.found("cuDNN")["version"], "9.1.0")
        self.assertRegex(self.problems()["cudnn"], f"9.10.2 or later.*-U nvidia-cudnn-cu{MAJOR}")
        self.assertEqual(self.call("list").stderr, "")
        self.assertIn("unavailable: needs cuDNN 9.10.2", self.call("list").stdout)
        self.hide(CUDNN)
        self.assertIn(f"pip install nvidia-cudnn-cu{MAJOR}", self.problems()["cudnn"])


main()
