"""Every op's template, in every language, builds without a warning, passes and can be raced."""

import os
import re
import unittest

from desk import HAS_GPU, HAS_JIT, HAS_NVCC, Desk, main

WARNINGS = "-Wall -Wextra -Wpedantic -Wshadow -Werror"


class Templates(Desk):
    def write_projects(self, language: str) -> list[str]:
        names = {f"my_{op}": op for op in self.json("aicf list")["ops"] if "." not in op}
        self.assertIn("my_gemm", names)
        for name, op in names.items():
            self.shell(f"aicf new {name} --op {op} --lang {language}")
        return list(names)

    def build(self, language: str, cmake_language: str, *options: str) -> list[str]:
        """As the parts of one project, so that CMake examines the compilers only once."""
        names = self.write_projects(language)
        lines = ["cmake_minimum_required(VERSION 3.22)", f"project(each {cmake_language})"]
        lines += [f"add_subdirectory({name})" for name in names]
        (self.folder / "CMakeLists.txt").write_text("\n".join(lines))
        self.shell(
            f"cmake -B build -G Ninja -DCMAKE_LIBRARY_OUTPUT_DIRECTORY=$PWD/out {' '.join(options)}"
            f" && cmake --build build -j {os.cpu_count()}"
        )
        self.environment["AICF_PLUGIN_PATH"] = str(self.folder / "out")
        return names

    def assert_right_and_raced(self, names: list[str], plugins: list[str], device: str) -> None:
        report = self.json(f"aicf check {' '.join(plugins)} --device {device}")
        self.assertGreaterEqual(report["passed"], len(names))
        files = " ".join(f"{name}/cases.toml" for name in names)
        only = " ".join(f"--only {plugin}" for plugin in plugins)
        races = self.json(f"aicf bench {files} {only} --seconds 0.001 --device {device}")
        for case in races["cases"]:
            self.assertIn(f"my_{case['problem'].split()[0]}", case["variant"])

    def assert_ready_for_a_gpu(self, names: list[str], plugins: list[str]) -> None:
        if HAS_GPU:
            self.assert_right_and_raced(names, plugins, "cuda")
        for name in names:
            op = name.removeprefix("my_")
            attributes = "axis=-1" if op == "reduce" else ""
            cases = (self.folder / name / "cases.toml").read_text()
            for inputs in re.findall(r"inputs = \[(.*)\]", cases):
                explain = f"aicf explain {op} {inputs.replace(',', '')} {attributes} --device sm_90"
                ours = [c for c in self.json(explain)["candidates"] if name in c["id"]]
                self.assertTrue(any(c["fate"] in ("chosen", "outranked") for c in ours), ours)

    def test_c(self) -> None:
        names = self.build("c", "C", f"-DCMAKE_C_FLAGS='{WARNINGS}'")
        self.assert_right_and_raced(names, names, "cpu")

    def test_cpp(self) -> None:
        names = self.build("cpp", "CXX", f"-DCMAKE_CXX_FLAGS='{WARNINGS}'")
        self.assert_right_and_raced(names, names, "cpu")

    @unittest.skipUnless(HAS_NVCC, "needs nvcc")
    def test_cuda(self) -> None:
        one_gpu = "" if HAS_GPU else "-DAICF_CUDA_ARCHITECTURES=90-real"
        names = self.build("cuda", "CXX CUDA", "-DCMAKE_CUDA_FLAGS=-Werror=all-warnings", one_gpu)
        self.assert_ready_for_a_gpu(names, names)

    @unittest.skipUnless(HAS_JIT, "needs the jit plugin")
    def test_jit(self) -> None:
        names = self.write_projects("jit")
        folders = [f"{name}/kernels" for name in names]
        (self.folder / "each.toml").write_text(
            f"[plugins.jit.options]\nkernel_paths = {folders}\n"
            + ("" if HAS_GPU else "precompile = ['sm_90']\n")
        )
        self.environment["AICF_MANIFEST"] = str(self.folder / "each.toml")
        self.assert_ready_for_a_gpu(names, ["jit"])


if __name__ == "__main__":
    main()
