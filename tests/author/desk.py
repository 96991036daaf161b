"""An author's empty folder, with an installed aicf on the PATH. The one argument is its prefix."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

PREFIX = Path(sys.argv[1]).resolve()
AICF = PREFIX / "bin/aicf"
HAS_NVCC = "CUDACXX" in os.environ
HAS_JIT = (PREFIX / "lib/aicf/plugins/jit.so").exists()
HAS_GPU = (
    subprocess.run(
        [AICF, "explain", "relu", "f32:1", "--device", "cuda"], capture_output=True, check=False
    ).returncode
    == 0
)


def code_blocks(markdown: str, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", markdown, re.MULTILINE | re.DOTALL)


class Desk(unittest.TestCase):
    def setUp(self) -> None:
        os.umask(0o022)
        self.folder = Path(tempfile.mkdtemp()).resolve()
        self.addCleanup(shutil.rmtree, self.folder)
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("AICF_")}
        self.environment["AICF_CACHE_DIR"] = str(self.folder / ".cache")
        self.environment["PATH"] = f"{AICF.parent}{os.pathsep}{os.environ['PATH']}"

    def shell(self, script: str, status: int = 0) -> str:
        """Standard output, and then standard error."""
        result = subprocess.run(
            ["bash", "-ec", script.replace(" && ", "\n")],  # -e overlooks a failure before &&
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            check=False,
        )
        output = result.stdout + result.stderr
        self.assertEqual(result.returncode, status, f"{script}\n{output}")
        return output

    def json(self, command: str) -> Any:
        return json.JSONDecoder().raw_decode(self.shell(command + " --json"))[0]


def main() -> None:
    unittest.main(module="__main__", argv=sys.argv[:1] + sys.argv[2:])
