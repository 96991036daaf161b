"""aicf bench, tune and cache, and the benchmark programs."""

import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sandbox import Sandbox, main

QUICK = "--seconds 0.002"


def workload(*inputs: str) -> str:
    return "".join(f'[[case]]\nop = "relu"\ninputs = ["{text}"]\n' for text in inputs)


class Benching(Sandbox):
    def test_json_compares_the_best_outside_the_baseline_with_the_best_inside(self) -> None:
        self.use_mocks()
        self.write("two.toml", workload("f32:64", "f32:128"))
        report = self.json(f"bench two.toml --baseline first {QUICK}")
        small, large = report["cases"]
        self.assertTrue(report["device"])
        self.assertEqual((small["variant"], small["bytes"]), ("second/whole", 512))
        self.assertEqual(small["dispatch_variant"], "first/whole")
        self.assertAlmostEqual(small["speedup"], small["baseline_time_us"] / small["time_us"])
        self.assertAlmostEqual(report["geomean_speedup"] ** 2, small["speedup"] * large["speedup"])

    def test_what_is_paid_once_is_shown_apart_and_the_cpu_has_no_host_time(self) -> None:
        self.use_mocks()
        self.assertRegex(
            self.aicf(f"bench relu f32:64 {QUICK}").stdout, "compile +first call +time"
        )
        [case] = self.json(f"bench relu f32:64 {QUICK}")["cases"]
        for figures in (case, *case["candidates"]):
            self.assertGreaterEqual(figures["compile_time_us"], 0)
            self.assertGreater(figures["first_call_time_us"], 0)
            self.assertIsNone(figures["host_time_us"])

    def test_a_wrong_variant_fails_the_command_and_gets_no_time(self) -> None:
        self.use_mocks()
        self.environment["MOCK_HALF"] = "1"
        self.assertIn("first/half is wrong", self.aicf(f"bench relu f32:64 {QUICK}", 1).stderr)
        [case] = self.json(f"bench relu f32:64 --only first/half {QUICK}", 1)["cases"]
        self.assertEqual((case["variant"], case["candidates"][0]["fate"]), (None, "barred"))

    def test_the_default_baseline_is_the_vendors_library_or_else_a_sweep(self) -> None:
        plugins = [plugin["name"] for plugin in self.json("list")["plugins"]]
        [gemm] = self.json(f"bench gemm f32:8x16 f32:16x4 {QUICK}")["cases"]
        self.assertEqual(gemm["baseline"], "blas" if "blas" in plugins else "bandwidth")
        self.assertEqual(gemm["flops"], 2 * 8 * 16 * 4)
        [add] = self.json(f"bench add f32:1000 f32:1000 {QUICK}")["cases"]
        self.assertTrue(add["variant"].startswith("cpu/"))
        self.assertTrue(add["baseline_variant"].startswith("bandwidth/"))

    def test_a_case_that_nothing_runs_does_not_stop_the_others(self) -> None:
        self.use_mocks()
        self.write("mixed.toml", workload("f16:8", "f32:8"))
        bad, good = self.json(f"bench mixed.toml {QUICK} --html page.html", 2)["cases"]
        self.assertIn("needs dense f32", bad["error"])
        self.assertIn(good["variant"], (self.folder / "page.html").read_text())

    def test_bad_arguments_are_refused_before_any_race(self) -> None:
        self.write("bad.toml", workload("f32:8") + '[[case]]\nop = "add"\ninputs = ["f32:8"]\n')
        self.write("empty.toml", "")
        for command in ("bench", "tune"):
            for words, message in (
                ("bad.toml", "bad.toml:4"),
                ("empty.toml", "no [[case]]"),
                ("missing.toml", "missing.toml"),
                ("bad.toml --attr alpha=2", "--attr"),
                ("relu f32:8 --seconds 0", "seconds"),
                ("relu f32:8 --seconds nan", "seconds"),
            ):
                result = self.aicf(f"{command} {words}", 3)
                self.assertIn(message, result.stderr)
                self.assertEqual(result.stdout, "")

    def test_the_bundled_workloads_are_valid(self) -> None:
        self.use_mocks()  # nothing fits, so the cases are validated and not run
        files = list((Path(__file__).parents[2] / "bench/workloads").glob("gemm_*.toml"))
        self.assertTrue(files)
        for file in files:
            self.write(file.name, file.read_text())
            self.assertTrue(self.json(f"bench {file.name}", 2)["cases"])

    def test_the_benchmark_programs_make_the_problems_that_they_are_asked_for(self) -> None:
        [gemm] = self.json(f"8x4x16 --layout tn {QUICK}", program="aicf_gemm_bench")["cases"]
        self.assertEqual(gemm["problem"], "gemm f32:16x8.T f32:16x4")
        cases = self.json(f"64 --dtype f16 {QUICK}", program="aicf_eltwise_bench")["cases"]
        self.assertEqual([case["problem"] for case in cases], ["add f16:64 f16:64", "relu f16:64"])
        self.assertIn("MxNxK", self.run_program("aicf_gemm_bench", "8x4", 3).stderr)


class Tuning(Sandbox):
    def setUp(self) -> None:
        super().setUp()
        self.use_mocks()

    def test_a_wrong_favourite_stops_serving_and_explain_says_why(self) -> None:
        self.environment["MOCK_HALF"] = "1"
        self.assertEqual(self.json("run relu f32:64")["variant"], "first/half")
        [case] = self.json(f"tune relu f32:64 {QUICK}")["cases"]
        self.assertEqual(self.json("run relu f32:64 --verify")["variant"], case["variant"])
        self.assertRegex(self.aicf("explain relu f32:64").stdout, r"first/half +wrong")

    def test_a_variant_that_fails_to_launch_gets_a_warning_with_its_reason(self) -> None:
        self.environment |= {"MOCK_HALF": "1", "MOCK_HALF_FAILS": "1"}
        for command in ("tune", "bench"):
            warnings = self.aicf(f"{command} relu f32:64 {QUICK}").stderr
            self.assertRegex(warnings, r"first/half failed on relu f32:64: .*MOCK_HALF_FAILS")

    def test_an_interrupted_run_keeps_its_work_and_resumes(self) -> None:
        self.write("three.toml", workload("f32:8", "f32:16", "f32:32"))
        self.use_mocks(gate="off")  # so that the kernel interrupts the command itself
        self.environment["MOCK_INTERRUPT_AT_LENGTH"] = "32"
        self.aicf(f"tune three.toml {QUICK}", -signal.SIGTERM)
        del self.environment["MOCK_INTERRUPT_AT_LENGTH"]
        cases = self.json(f"tune three.toml {QUICK}")["cases"]
        self.assertEqual([len(case["raced"]) for case in cases], [0, 0, 2])

    def test_eight_tuners_at_once_lose_no_entry(self) -> None:
        for tuner in range(8):
            self.write(f"{tuner}.toml", workload(*(f"f32:{tuner + 1}x{n}" for n in range(2, 7))))
        commands = [f"tune {tuner}.toml --again {QUICK}" for tuner in range(8)]  # no buckets
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self.aicf, commands))
        self.assertEqual(len(self.json("cache show")["entries"]), 40)

    def test_a_rebuilt_winner_is_stale_until_it_is_tuned_again(self) -> None:
        winner = self.json(f"tune relu f32:8 {QUICK}")["cases"][0]["variant"]
        library = next((self.folder / "plugins").glob(f"cli_{winner.split('/')[0]}.*"))
        library.write_bytes(library.read_bytes() + b"\0")
        self.assertEqual(self.json("cache show")["entries"][0]["state"], "stale")
        self.assertIn(winner, self.json(f"tune relu f32:8 {QUICK}")["cases"][0]["raced"])
        self.assertEqual(self.json("cache show")["entries"][0]["state"], "current")

    def test_record_tune_ship_and_explain(self) -> None:
        self.environment["AICF_RECORD"] = str(self.folder / "model.toml")
        self.aicf("run relu f32:8x8")
        del self.environment["AICF_RECORD"]
        self.aicf(f"tune model.toml {QUICK}")
        self.assertEqual(self.json("cache export model.tuning"), {"exported": 1})
        self.assertEqual(self.json("cache clear"), {"cleared": 1})
        self.assertEqual(self.json("explain relu f32:8x8")["rule"], "priority")

        self.use_mocks('tuning_caches = ["model.tuning"]')
        self.assertEqual(self.json("explain relu f32:8x8")["rule"], "tuned")
        self.assertEqual(self.json("explain relu f32:9x8")["rule"], "nearest_tuned")
        self.assertEqual(self.json("cache show")["entries"][0]["source"], "shipped")

        self.use_mocks()
        self.assertEqual(self.json("cache import model.tuning"), {"imported": 1})
        self.assertEqual(self.json("explain relu f32:8x8")["rule"], "tuned")
        self.assertIn("model.toml", self.aicf("cache import model.toml", 3).stderr)

    def test_winners_that_cannot_be_stored_fail_the_command(self) -> None:
        self.write("cache", "a file where the folder should be")
        [case] = self.json(f"tune relu f32:8 {QUICK}", 1)["cases"]
        self.assertFalse(case["stored"])


if __name__ == "__main__":
    main()
