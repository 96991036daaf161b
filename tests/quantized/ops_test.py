"""The ops of the quantized plugin, as the checker sees them.

Usage: ops_test.py BUILD_FOLDER
"""

import json
import subprocess
import sys
import unittest
from pathlib import Path

BUILD = Path(sys.argv[1])


def verdicts(plugin, *options):
    command = [BUILD / "bin/aicf", "check", plugin, "--device", "cpu", "--json", *options]
    report = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    variants = report["plugins"][0]["variants"]
    return {variant["id"].split("/")[1]: variant["verdict"] for variant in variants}


class Ops(unittest.TestCase):
    def test_the_bound_of_experts_passes_right_layers_and_fails_wrong_ones(self):
        found = verdicts(BUILD / "tests/plugins/quantized/plain_experts.so", "--quick")
        right = dict.fromkeys(["right_exact", "right_rounding"], "passed")
        wrong = ["swapped_halves", "dropped_term", "narrow_sums", "wrapped_index"]
        self.assertEqual(found, right | dict.fromkeys(wrong, "failed"))

    def test_quantize_agrees_with_its_reference(self):
        self.assertEqual(verdicts("quantized", "--quick")["quantize_cpu"], "passed")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
