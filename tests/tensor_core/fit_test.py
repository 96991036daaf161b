"""Runs bench/gemm_model/fit.py on the stored surveys. Usage: fit_test.py BUILD"""

import gzip
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
FIT, COSTS = "bench/gemm_model/fit.py", "plugins/tensor_core/costs.hpp"
SURVEYS = CHECKOUT / "bench/gemm_model"


def share_of_best(root, *arguments):
    command = [sys.executable, root / FIT, "--build", sys.argv[1], *arguments]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return float(re.search(r"([\d.]+) of the best", output)[1])


class Fit(unittest.TestCase):
    def test_the_constants_choose_well_on_a_card_and_shapes_that_they_were_not_fitted_to(self):
        self.assertGreater(share_of_best(CHECKOUT, SURVEYS / "h200.tsv.gz"), 0.955)

    def test_a_fit_repairs_a_wrong_constant(self):
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            for name in (FIT, COSTS):
                (root / name).parent.mkdir(parents=True)
                shutil.copy(CHECKOUT / name, root / name)
            costs = (root / COSTS).read_text(encoding="utf-8")
            costs = re.sub(r"double per_stage = [^;]+", "double per_stage = 2000", costs)
            (root / COSTS).write_text(costs, encoding="utf-8")
            lines = gzip.decompress((SURVEYS / "h100.tsv.gz").read_bytes()).splitlines()
            part = root / "part.tsv.gz"
            part.write_bytes(gzip.compress(b"\n".join(lines[:41])))

            before = share_of_best(root, part)
            share_of_best(root, "--fit", part, part)
            self.assertGreater(share_of_best(root, part), max(0.95, before + 0.02))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
