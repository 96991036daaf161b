"""Runs the built programs as a user would, in a folder that lasts as long as one test."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

BUILD = Path(sys.argv[1]).resolve()
FOR_WINDOWS = (BUILD / "bin/aicf.exe").exists()
LIBRARY, PROGRAM = (".dll", ".exe") if FOR_WINDOWS else (".so", "")
EMULATOR = ["wine"] if FOR_WINDOWS and sys.platform != "win32" else []


class Sandbox(unittest.TestCase):
    device = "cpu"

    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="aicf-tëst-試-"))
        self.addCleanup(shutil.rmtree, self.folder)
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("AICF_")}
        self.environment["AICF_CACHE_DIR"] = str(self.folder / "cache")

    def write(self, name: str, text: str) -> None:
        (self.folder / name).write_text(text, encoding="utf-8")

    def use_manifest(self, text: str) -> None:
        self.write("manifest.toml", text)
        self.environment["AICF_MANIFEST"] = str(self.folder / "manifest.toml")

    def use_mocks(self, more_manifest: str = "", gate: str = "load") -> None:
        """Loads the plugins `first` and `second`, and no others, without the gate's long check."""
        if not (self.folder / "plugins").exists():
            shutil.copytree(BUILD / "tests/plugins/cli", self.folder / "plugins")
        self.use_manifest(
            f'gate = "{gate}"\nbundled = false\nsearch_paths = ["plugins"]\n' + more_manifest
        )

    def run_program(
        self, program: str, words: str, status: int = 0
    ) -> subprocess.CompletedProcess[str]:
        device = [] if "--device" in words or not self.device else ["--device", self.device]
        result = subprocess.run(
            [*EMULATOR, f"{BUILD / 'bin' / program}{PROGRAM}", *words.split(), *device],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
        self.assertEqual(result.returncode, status, f"{words}\n{result.stdout}{result.stderr}")
        return result

    def aicf(self, words: str, status: int = 0) -> subprocess.CompletedProcess[str]:
        return self.run_program("aicf", words, status)

    def json(self, words: str, status: int = 0, program: str = "aicf") -> Any:
        return json.loads(self.run_program(program, words + " --json", status).stdout)


def main() -> None:
    unittest.main(module="__main__", argv=sys.argv[:1] + sys.argv[2:])
