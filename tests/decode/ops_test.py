"""The ops of the decode plugin, as the checker and the race see them.

Usage: ops_test.py BUILD_FOLDER
"""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BUILD = Path(sys.argv[1])
PLAIN = BUILD / "tests/plugins/decode/plain_layers.so"


def aicf(words):
    """With its own cache, since a wrong variant is barred, and without the gate's long check."""
    with tempfile.TemporaryDirectory() as cache:
        manifest = Path(cache, "manifest.toml")
        manifest.write_text("gate = 'off'")
        command = [BUILD / "bin/aicf", *words, "--device", "cpu", "--json", "--manifest", manifest]
        environment = os.environ | {"AICF_CACHE_DIR": cache}
        result = subprocess.run(command, capture_output=True, check=False, env=environment)
    return json.loads(result.stdout)


class Ops(unittest.TestCase):
    def assert_only_wrong_ones_fail(self, problem):
        report = aicf(["bench", *problem.split(), "--plugin", PLAIN, "--seconds", "0.001"])
        fates = {each["id"]: each["fate"] for each in report["cases"][0]["candidates"]}
        right = {name for name in fates if name.startswith("decomposed") or "right" in name}
        self.assertEqual(len(right), 3)
        wrong = {name for name, fate in fates.items() if fate == "wrong"}
        self.assertEqual(wrong, {name for name in fates if name.startswith("plain")} - right)

    def test_the_bound_of_project(self):
        self.assert_only_wrong_ones_fail(
            "aicf.project bf16:3x32 bf16:64x32 gain=bf16:32 residual=bf16:3x64 bias=bf16:64 "
            "gain_offset=1"
        )

    def test_the_bound_of_norm_gated(self):
        self.assert_only_wrong_ones_fail(
            "aicf.norm_gated bf16:8x256 bf16:256 u4:64x256%1 u4:64x256%1 "
            "gate_scales=bf16:64x2 up_scales=bf16:64x2 gate_zeros=u8:64x2 gain_offset=1"
        )

    def test_the_bound_of_norm_qkv_where_its_elements_are_sampled(self):
        self.assert_only_wrong_ones_fail(
            "aicf.norm_qkv bf16:33x128 bf16:128 bf16:512x128 bf16:64x128 bf16:64x128 bf16:9x32 "
            "bf16:9x32 i32:33 i32:33 bf16:33x1x8x64 bf16:33x1x8x64 k_gain=bf16:64 gain_offset=1"
        )

    def test_an_intermediate_that_overflows_only_when_rounded_leaves_its_results_open(self):
        case = (
            "f16:1x1 f16:1 u4:18x1 u4:18x1 u4:18x1 f16:1x18 f16:1x18 i32:1 i32:1 f16:1x1x1x18 "
            "f16:1x1x1x18 q_scales=f16:18x1 k_scales=f16:18x1 v_scales=f16:18x1"
        )
        report = aicf(["check", PLAIN, "--only", "*qkv_right*", "--case", case, "--data", "large"])
        self.assertEqual(report["passed"], 2)

    def test_the_variants_for_the_cpu_agree_with_their_references(self):
        self.assertEqual(aicf(["check", "decode", "--quick", "--only", "*_cpu"])["passed"], 5)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
