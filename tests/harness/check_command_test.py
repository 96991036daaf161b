"""`aicf check` as people and CI use it: arguments, exit codes and the three forms of its report."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

BUILD = Path(sys.argv[1]).resolve()
GALLERY = BUILD / "tests" / "gallery"
FAULTS = str(GALLERY / "gemm_faults.so")


def check(*arguments: str | Path, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    command = [str(BUILD / "bin" / "aicf"), "check", *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, errors="replace", cwd=cwd, check=False
    )


def first_finding(result: subprocess.CompletedProcess[str]) -> Any:
    return json.loads(result.stdout)["plugins"][0]["variants"][0]["findings"][0]


class CheckCommand(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def manifest(self, text: str, *plugins: str) -> Path:
        for plugin in plugins:
            shutil.copy(GALLERY / f"{plugin}.so", self.folder)
        path = self.folder / "manifest.toml"
        path.write_text(f'bundled = false\nsearch_paths = ["."]\n{text}')
        return path

    def test_a_failure_shows_its_case_element_map_and_command(self) -> None:
        result = check(FAULTS, "--only", "*/skips_tail")
        self.assertEqual(result.returncode, 1)
        for words in ("f32:1x1 f32:1x129", "out[0, 128]", "expected", "..X", "aicf check /"):
            self.assertIn(words, result.stdout)

    def test_the_printed_command_reproduces_the_finding(self) -> None:
        for fault in ("drops_nan", "ignores_strides", "breaks_in_place", "crashes"):
            with self.subTest(fault):
                found = first_finding(
                    check(FAULTS, "--only", f"*/{fault}", "--seed", "3", "--json")
                )
                again = check(*shlex.split(found["reproduce"])[2:], "--json")
                self.assertEqual(again.returncode, 1)
                for key in ("rule", "case", "first_wrong"):
                    self.assertEqual(first_finding(again)[key], found[key])

    def test_junit_is_well_formed_whatever_a_plugin_says(self) -> None:
        report = self.folder / "report.xml"
        only = ("*/correct", "*/fails_to_launch", "*/accepts_nothing")
        result = check(
            FAULTS,
            "--quick",
            "--allow-unchecked",
            "--junit",
            report,
            *(f"--only={glob}" for glob in only),
        )
        self.assertNotIn("\x1b", result.stdout)
        suite = ElementTree.parse(report).getroot()[0]
        outcomes = {case.get("name"): [child.tag for child in case] for case in suite}
        self.assertEqual(
            outcomes,
            {
                "contract": [],
                "gemm_faults/correct": [],
                "gemm_faults/fails_to_launch": ["failure"],
                "gemm_faults/accepts_nothing": ["skipped"],
            },
        )

    def test_without_arguments_it_checks_what_the_manifest_enables(self) -> None:
        manifest = self.manifest(
            "[plugins.init_crashes]\nenabled = false\n"
            "[plugins.needs_options.options]\nlicence = 1\n",
            "prints",
            "init_crashes",
            "needs_options",
            "no_reference",
        )
        result = check("--manifest", manifest, "--quick", "--json")
        verdicts = {
            plugin["name"]: plugin["verdict"] for plugin in json.loads(result.stdout)["plugins"]
        }
        self.assertEqual(
            verdicts, {"needs_options": "passed", "no_reference": "not_checked", "prints": "passed"}
        )
        self.assertEqual(result.returncode, 0)

    def assert_fails_unless_allowed(self, *arguments: str | Path) -> None:
        result = check(*arguments, "--quick", "--json")
        self.assertEqual((result.returncode, json.loads(result.stdout)["ok"]), (1, False))
        self.assertEqual(check(*arguments, "--quick", "--allow-unchecked").returncode, 0)

    def test_a_variant_that_only_picks_must_be_checked(self) -> None:
        manifest = self.manifest("", "sound", "needs_gpu")
        self.assert_fails_unless_allowed("--manifest", manifest, "--device=cpu", "--only=*/relu")

    def test_a_run_that_checks_nothing_fails(self) -> None:
        for text in ("", "[variants.'needs_gpu/relu']\nenabled = false\n"):
            with self.subTest(text):
                manifest = self.manifest(text, "needs_gpu")
                self.assert_fails_unless_allowed("--manifest", manifest, "--device=cpu")

    def test_a_plugin_is_found_by_its_name_beside_one_that_crashes(self) -> None:
        manifest = self.manifest("", "init_crashes")
        shutil.copy(GALLERY / "sound.so", self.folder / "renamed.so")
        self.assertEqual(check("sound", "--manifest", manifest, "--quick").returncode, 0)

    def test_a_bare_file_name_and_odd_bytes_in_a_path_work(self) -> None:
        name = os.fsdecode(b"it's \xff.so")
        shutil.copy(GALLERY / "sound.so", self.folder / name)
        self.assertEqual(check(name, "--quick", "--json", cwd=self.folder).returncode, 0)

    def test_a_file_that_is_no_plugin_fails(self) -> None:
        (self.folder / "empty.so").touch()
        result = check(self.folder / "empty.so")
        self.assertEqual(result.returncode, 1)
        self.assertIn("[load]", result.stdout)

    def test_a_case_need_be_valid_for_only_one_of_the_ops(self) -> None:
        result = check("--only=cpu/add", "--only=cpu/relu", "--case=f32:3", "--allow-unchecked")
        self.assertEqual(result.returncode, 0)
        self.assertIn("1 passed, 0 failed, 1 not checked", result.stdout)

    def test_bad_arguments_are_refused_with_the_cause(self) -> None:
        for arguments, cause in (
            (["./missing.so"], "missing.so"),
            (["cpuu"], "did you mean 'cpu'"),
            (["cpu", "--only", "cpu/ad"], "cpu/add"),
            (["cpu", "--device", "sm_90"], "sm_90"),
            (["cpu", "--timeout", "0"], "timeout"),
            (["cpu", "--case", "f32:x"], "f32:x"),
            (["cpu", "--only", "cpu/relu", "--case", "f32:3 f32:3"], "one input too many"),
            (["--only", "*/gemm", "--case", "f32:2x3 f32:4x5", "--allow-unchecked"], "f32[4,5]"),
            (["cpu", "--case", "f32:3", "--data", "loud"], "special"),
        ):
            with self.subTest(arguments):
                result = check(*arguments)
                self.assertEqual(result.returncode, 3)
                self.assertIn(cause, result.stderr)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
