"""The ops that the example plugins add, served by the command on its default device.

Usage: example_ops_test.py BUILD_FOLDER
"""

import json
import subprocess
import sys
import unittest
from pathlib import Path
from typing import Any

BUILD = Path(sys.argv[1])
PROBLEMS = {
    "swiglu": "example.swiglu bf16:16x1000 bf16:1000x16.T",
    "kv_cache": "example.kv_cache_update f16:8x32x64 f16:4x64 i32:4 --attr position=7",
}


def aicf(words: str, *more: str | Path) -> subprocess.CompletedProcess[str]:
    command = [BUILD / "bin/aicf", *words.split(), *more]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def library(plugin: str) -> Path:
    return BUILD / "examples" / f"{plugin}.so"


class ExampleOps(unittest.TestCase):
    def report(self, words: str, *more: str | Path) -> Any:
        result = aicf(words, *more, "--json")
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return json.loads(result.stdout)

    def test_run_serves_them_only_when_their_plugin_is_loaded(self) -> None:
        for plugin, problem in PROBLEMS.items():
            report = self.report(f"run {problem} --verify --plugin", library(plugin))
            self.assertRegex(report["variant"], f"^{plugin}/")
            self.assertNotEqual(aicf(f"run {problem}").returncode, 0)

    def test_bench_verifies_and_times_them(self) -> None:
        for plugin, problem in PROBLEMS.items():
            (case,) = self.report(f"bench {problem} --plugin", library(plugin))["cases"]
            self.assertRegex(case["variant"], f"^{plugin}/")
            self.assertTrue(case["verified"])

    def test_check_passes_them(self) -> None:
        for plugin in PROBLEMS:
            result = aicf("check --allow-unchecked", library(plugin))
            self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
            self.assertRegex(result.stdout, f"{plugin}/cpu +passed")

    def test_their_contracts_refuse_with_the_shapes(self) -> None:
        for plugin, problem in {
            "swiglu": "example.swiglu f32:4x8 f32:4x9",
            "kv_cache": "example.kv_cache_update f32:2x3x8 f32:4x9 i32:4",
        }.items():
            result = aicf(f"run {problem} --plugin", library(plugin))
            self.assertEqual(result.returncode, 3)
            self.assertIn("f32[4,9]", result.stderr)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
