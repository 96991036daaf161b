"""Compilation through NVRTC and its disk cache, which `precompile` reaches without a GPU."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from studio import Studio, compilations, main


class Compiling(Studio):
    def setUp(self) -> None:
        super().setUp()
        self.use_options(precompile=["sm_90"], include_paths=["include"])

    def log(self) -> str:
        return self.aicf("list --device cpu").stderr

    def entries(self) -> list[Path]:
        return sorted((self.folder / "cache/plugins/jit").glob("*"))

    def error(self) -> str:
        return self.verdicts("relu f32:8", status=2)["jit/relu"]

    def test_the_examples_compile_without_a_warning(self) -> None:
        self.use_examples("*")
        log = self.log()
        self.assertEqual(len(compilations(log)), 3 * 3 + 2 * 3 + 2 * 3 + 2 * 2)
        self.assertNotRegex(log, "warning|error")

    def test_each_part_of_the_key_recompiles_and_nothing_else_does(self) -> None:
        (self.folder / "include/deep").mkdir(parents=True)
        self.write("include/deep/outer.cuh", '#pragma once\n#include "inner.cuh"\n')
        self.write("include/deep/inner.cuh", "#include <deep/outer.cuh>\nconstexpr int kA = 1;\n")
        self.write("kernels/inner.cuh", "#include <cstdint>\nconstexpr std::int64_t kB = kA;\n")
        self.add_kernel(options=["-DONE"])
        includes = '#include <deep/outer.cuh>\n#include "inner.cuh"\nstatic_assert(kB > 0);\n'
        self.edit("kernels/relu.cu", "__global__", includes + "__global__")
        self.assertEqual(compilations(self.log()), ["relu"])
        for file, old, new, recompiles in (
            ("kernels/relu.cu", "i < n", "n > i", True),
            ("include/deep/inner.cuh", "kA = 1", "kA = 2", True),
            ("kernels/relu.toml", "BLOCK = 128", "BLOCK = 64", True),
            ("kernels/relu.toml", "-DONE", "-DTWO", True),
            ("kernels/relu.toml", '"f32"', '"f64"', True),
            ("manifest.toml", "sm_90", "sm_80", True),
            ("kernels/relu.toml", "version", "# a remark\nversion", False),
        ):
            self.edit(file, old, new)
            self.assertEqual(compilations(self.log()), ["relu"] * recompiles, new)
        shutil.move(self.kernels, self.folder / "moved é")
        self.edit("manifest.toml", '["kernels"]', '["moved é"]')
        self.assertIn("found relu for f64 on sm_80 in the cache", self.log())

    def test_an_error_has_the_authors_file_and_line_and_costs_one_variant(self) -> None:
        self.add_kernel(BLOCK=[64, 128])
        self.write("kernels/limit.cuh", '\ufeff\r\n\r\nstatic_assert(BLOCK < 99, "too wide");\r\n')
        self.edit("kernels/relu.cu", "__global__", '#include "limit.cuh"\n__global__')
        verdicts = self.verdicts("relu f32:8")
        self.assertEqual(verdicts["jit/relu.BLOCK-64"], "")
        self.assertIn(f"{self.kernels}/limit.cuh(3): error", verdicts["jit/relu.BLOCK-128"])
        self.add_kernel()
        self.edit("kernels/relu.cu", "i < n", "i < m")
        self.assertIn(f'{self.kernels}/relu.cu(3): error: identifier "m" is', self.error())

    def test_arguments_must_match_the_kernels_parameters(self) -> None:
        for arguments, message in (
            (["x", "out"], "the kernel does not have 2 parameters"),
            (["x", "out", "n", "n"], "the kernel does not have 4 parameters"),
            (["x", "out", "i32(n)"], "parameter 3 of the kernel must be int, to take `i32(n)`"),
            (["x", "out", "f64(n)"], "parameter 3 of the kernel must be double"),
            (["x", "n", "n"], "parameter 2 of the kernel must be int64_t"),
            (["span(x)", "out", "n"], "parameter 1 of the kernel must be tile::Span<float>"),
        ):
            self.add_kernel(arguments=arguments)
            self.assertRegex(self.error(), r"relu.toml\(6\): error")
            self.assertIn(message, self.error())
        self.add_kernel(kernel="rellu")
        self.assertIn('relu.toml(10): error: identifier "rellu" is undefined', self.error())

    def test_a_corrupt_entry_is_compiled_and_written_again(self) -> None:
        self.add_kernel()
        self.log()
        [entry] = self.entries()
        good = entry.read_bytes()
        for bad in (b"", good[:40], good[:-1], good[:900] + bytes([good[900] ^ 1]) + good[901:]):
            entry.write_bytes(bad)
            self.assertEqual(compilations(self.log()), ["relu"])
            self.assertEqual(entry.read_bytes(), good)

    def test_the_cache_drops_what_was_used_longest_ago(self) -> None:
        self.use_options(precompile=["sm_90"], cache_mib=1)
        self.add_kernel()
        self.log()
        [used] = self.entries()
        old, recent = (used.with_name(f"{name}.kernel") for name in ("old", "recent"))
        for age, file in enumerate((used, old, recent)):
            if file != used:
                file.write_bytes(bytes(600_000))
            os.utime(file, (age, age))
        self.add_kernel("relu2", kernel="relu", BLOCK=64)
        self.assertEqual(compilations(self.log()), ["relu2"])
        self.assertEqual([file.exists() for file in (used, old, recent)], [True, False, True])

    def test_eight_processes_share_the_cache(self) -> None:
        self.add_kernel(BLOCK=[64, 128])
        with ThreadPoolExecutor(8) as pool:
            for log in pool.map(lambda _: self.log(), range(8)):
                self.assertNotRegex(log, "warning|error")
        self.assertEqual(len(self.entries()), 2)
        self.assertEqual(compilations(self.log()), [])

    def test_a_cache_that_cannot_be_written_costs_one_warning(self) -> None:
        self.add_kernel(BLOCK=[64, 128])
        (self.folder / "cache/plugins").mkdir(parents=True)
        self.write("cache/plugins/jit", "a file in the way")
        self.assertEqual(self.log().count("compiled kernels are not kept"), 1)
        self.assertEqual(set(self.verdicts("relu f32:8").values()), {""})


if __name__ == "__main__":
    main()
