"""What the command shows of the gate."""

import shutil
import unittest

from sandbox import BUILD, FOR_WINDOWS, LIBRARY, PROGRAM, Sandbox, main


class Gate(Sandbox):
    def drop(self, fault: str, manifest: str = "") -> None:
        (self.folder / "plugins").mkdir(mode=0o755, exist_ok=True)
        library = (BUILD / f"tests/gate/suspect{LIBRARY}").read_bytes()
        file = self.folder / f"plugins/suspect{LIBRARY}"
        patch = f"FAULT={fault}".encode().ljust(64, b"\0")
        file.write_bytes(library.replace(b"FAULT=none".ljust(64, b"\0"), patch))
        file.chmod(0o755)
        self.use_manifest('bundled = false\nsearch_paths = ["plugins"]\n' + manifest)

    def test_list_shows_a_quarantined_library_and_why(self) -> None:
        self.drop("init_crashes")
        self.assertIn(
            "quarantined: in a child process, its `init` crashed", self.aicf("list").stdout
        )
        listing = self.json("list")
        self.assertEqual(listing["plugins"], [])
        self.assertTrue(listing["skipped"][0]["quarantined"])

    def test_a_wrong_kernel_does_not_serve_and_list_says_why(self) -> None:
        self.drop("first_only wrong")
        self.assertEqual(self.json("list")["plugins"][0]["quarantined"], [])
        self.assertEqual(self.json("run relu f32:8")["variant"], "suspect/second")
        self.assertIn("quarantined: suspect/first is barred: [values]", self.aicf("list").stdout)
        self.assertEqual(self.json("list")["plugins"][0]["quarantined"][0]["id"], "suspect/first")

    def test_a_failed_check_bars_the_build_until_the_cache_is_cleared(self) -> None:
        self.drop("first_only only_at=12347 wrong")
        self.assertEqual(self.json("run relu f32:8")["variant"], "suspect/first")
        self.aicf("check suspect --only suspect/first --case f32:12347", status=1)
        self.aicf("check suspect --only suspect/first")
        self.assertEqual(self.json("run relu f32:8")["variant"], "suspect/second")
        forced = self.json("run relu f32:8 --variant suspect/first")
        self.assertEqual(forced["variant"], "suspect/first")
        self.aicf("cache clear")
        self.assertEqual(self.json("run relu f32:8")["variant"], "suspect/first")

    def write_lengths(self, *lengths: int) -> None:
        cases = (f'[[case]]\nop = "relu"\ninputs = ["f32:{length}"]\n' for length in lengths)
        self.write("cases.toml", "".join(cases))

    def test_bench_names_a_kernel_that_crashes_or_hangs_and_finishes_the_other_cases(self) -> None:
        self.write_lengths(100, 12347, 200)
        for fault, words in (("crashes", "it "), ("exits", "exit code 0"), ("hangs", "within")):
            self.drop(f"first_only only_at=12347 launch_{fault}", "gate_timeout = 4")
            cases = self.json("bench cases.toml --seconds 0.01", status=1)["cases"]
            first = [next(c for c in case["candidates"] if "first" in c["id"]) for case in cases]
            self.assertGreater(first[0]["time_us"], 0)
            self.assertEqual([entry["fate"] for entry in first[1:]], ["crashed", "barred"])
            self.assertIn(words, first[1]["reason"])
            self.assertEqual([case["variant"] for case in cases[1:]], ["suspect/second"] * 2)

    def test_what_tune_finds_at_one_length_bars_the_build_at_all(self) -> None:
        self.write_lengths(12347, 100)
        for fault in ("wrong", "overruns", "launch_crashes"):
            self.drop(f"first_only only_at=12347 {fault}")
            tuned = self.aicf("tune cases.toml --seconds 0.01")
            self.assertIn("suspect/first", tuned.stderr)
            self.assertRegex(tuned.stdout, r"\[2/2\] relu f32:100: suspect/second")
            self.assertEqual(self.json("run relu f32:12400")["variant"], "suspect/second")

    def test_the_cache_shows_that_a_winner_is_barred(self) -> None:
        self.drop("only_at=12347 wrong")
        self.aicf("tune relu f32:100 --seconds 0.01")
        self.aicf("check suspect --case f32:12347", status=1)
        self.assertEqual(self.json("cache show")["entries"][0]["state"], "barred")

    def test_a_kernel_with_stale_state_wins_no_race(self) -> None:
        self.drop("remembers")
        self.assertIn("is barred: [stale]", self.aicf("tune relu f32:64", status=1).stderr)
        self.assertIsNone(self.json("cache show")["entries"][0]["variant"])

    def test_what_run_verify_finds_bars_the_build(self) -> None:
        self.drop("first_only only_at=12347 wrong")
        self.aicf("run relu f32:12347 --variant suspect/first --verify", status=1)
        self.assertEqual(self.json("run relu f32:8")["variant"], "suspect/second")

    def test_a_passed_check_is_not_repeated(self) -> None:
        self.drop("none")
        self.aicf("check suspect --only suspect/first")
        self.environment["AICF_LOG"] = "info"
        log = self.aicf("run relu f32:8").stderr
        self.assertIn("gate: verifying", log)
        self.assertNotIn("gate: checking", log)

    def test_the_cache_can_be_cleared_though_a_required_plugin_is_quarantined(self) -> None:
        self.drop("init_crashes", "[plugins.suspect]\nrequired = true")
        self.aicf("list", status=3)
        self.aicf("cache clear")
        self.assertEqual((self.folder / "cache/verdicts-1.tsv").read_bytes(), b"")

    def test_only_the_bundled_plugins_are_exempt_and_the_gate_needs_the_command(self) -> None:
        self.drop("init_crashes")
        bundled = self.folder / "lib/aicf/plugins"
        shutil.copytree(self.folder / "plugins", bundled)
        shutil.copy(BUILD / f"lib/aicf/plugins/cpu{LIBRARY}", bundled)
        (self.folder / "bin").mkdir()
        for library in (*BUILD.glob("lib/libaicf*.so*"), *BUILD.glob("bin/*.dll")):
            shutil.copy(library, self.folder / library.parent.name)
        command = str(self.folder / "bin/renamed")
        shutil.copy(BUILD / f"bin/aicf{PROGRAM}", command + PROGRAM)
        self.use_manifest("")
        self.assertIn("cannot start", self.json("list", program=command)["skipped"][0]["reason"])
        shutil.copy(command + PROGRAM, self.folder / f"bin/aicf{PROGRAM}")
        listing = self.json("list", program=command)
        self.assertEqual([plugin["name"] for plugin in listing["plugins"]], ["cpu"])
        self.assertIn("`init` crashed", listing["skipped"][0]["reason"])

    @unittest.skipIf(FOR_WINDOWS, "Windows has no such modes")
    def test_an_install_that_everyone_may_write_to_keeps_its_plugins(self) -> None:
        for part in (
            "bin/aicf",
            "lib/libaicf.so.1",
            "lib/libaicf_harness.so",
            "lib/aicf/plugins/cpu.so",
        ):
            (self.folder / part).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(BUILD / part, self.folder / part)
        for path in self.folder.rglob("*"):
            path.chmod(0o777)
        self.use_manifest("")
        answer = self.json("run relu f32:8", program=str(self.folder / "bin/aicf"))
        self.assertEqual(answer["variant"], "cpu/relu")


if __name__ == "__main__":
    main()
