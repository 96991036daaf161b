"""aicf list, describe, run and explain."""

import re
import shutil
import struct

from sandbox import BUILD, LIBRARY, Sandbox, main


class Listing(Sandbox):
    def test_json_gives_plugins_variants_and_skipped_files(self) -> None:
        self.use_mocks('[variants."first/half"]\nenabled = false')
        self.write(f"plugins/broken{LIBRARY}", "not a library")
        listing = self.json("list")
        self.assertEqual([plugin["name"] for plugin in listing["plugins"]], ["first", "second"])
        self.assertEqual(
            [(v["id"], v["op"], v["enabled"]) for v in listing["plugins"][0]["variants"]],
            [("first/half", "relu", False), ("first/whole", "relu", True)],
        )
        [skipped] = listing["skipped"]
        self.assertTrue(skipped["path"].endswith(f"broken{LIBRARY}"))
        self.assertIn(skipped["reason"], self.aicf("list").stdout)

    def test_a_disabled_variant_shows_its_line(self) -> None:
        self.use_mocks('[variants."first/half"]\nenabled = false')
        self.assertRegex(self.aicf("list").stdout, r"first/half.*disabled at \S*manifest.toml:5")

    def test_list_gives_a_tactic_a_row_only_where_it_differs(self) -> None:
        self.use_mocks("[variants.'*/tactics#2']\nenabled = false")
        shutil.copy(BUILD / f"tests/gallery/model_faults{LIBRARY}", self.folder / "plugins")
        rows = re.findall(r"/(tactics\S*) +(\(\d tactics\))?", self.aicf("list").stdout)
        self.assertEqual(rows, [("tactics", "(3 tactics)"), ("tactics#2", "")])


class Running(Sandbox):
    def test_a_printed_call_is_the_same_problem_when_it_is_pasted(self) -> None:
        for problem in (
            "gemm f32:16x64 f32:96x64.T",
            "gemm f32:16x64@80,1 f32:64x96+2 out=f32:96x16.T alpha=2",
            "add f32:4x6 f32:4x6@0,1 out=@a",
        ):
            printed = self.aicf(f"explain {problem}").stdout.split(" on cpu")[0]
            pasted = self.json("explain " + printed.replace("(", " ").removesuffix(")"))["problem"]
            self.assertEqual(pasted, self.json(f"explain {problem}")["problem"])

    def test_a_model_in_the_wrong_place_is_told_so(self) -> None:
        (self.folder / "model").mkdir()
        self.write("model/config.json", "{}")
        for words, message in (
            ("bench model dtype=bf16", "'dtype=bf16' does not go with a workload file or a model"),
            ("bench model/model.safetensors", "give a model's folder or config.json"),
            ("check model/config.json", "is no workload file"),
        ):
            self.assertIn(message, self.aicf(words, 3).stderr)

    def save(self, name: str, shape: tuple[int, ...], values: list[float]) -> None:
        header = repr({"descr": "<f4", "fortran_order": False, "shape": shape}).ljust(117) + "\n"
        data = struct.pack(f"<{len(values)}f", *values)
        (self.folder / name).write_bytes(b"\x93NUMPY\1\0\x76\0" + header.encode() + data)

    def load(self, name: str) -> list[float]:
        data = (self.folder / name).read_bytes()
        start = 10 + int.from_bytes(data[8:10], "little")
        return [value for (value,) in struct.iter_unpack("<f", data[start:])]

    def test_a_linear_layer_from_files_to_a_file(self) -> None:
        self.save("x.npy", (2, 3), [1, 2, 3, 4, 5, 6])
        self.save("w.npy", (2, 3), [1, 0, -1, 2, 2, 2])
        self.save("b.npy", (2,), [1, 0.5])
        self.aicf("run gemm x.npy --attr activation=relu w.npy.T bias=b.npy alpha=2 -o y.npy")
        self.assertEqual(self.load("y.npy"), [0, 24.5, 0, 60.5])

    def test_without_a_file_it_prints_the_variant_and_a_short_view(self) -> None:
        self.save("x.npy", (100, 100), [float(i) for i in range(10000)])
        lines = self.aicf("run relu x.npy").stdout.splitlines()
        self.assertTrue(lines[0].startswith("cpu/"))
        self.assertEqual(lines[2].split(), ["0", "1", "2", "...", "97", "98", "99"])
        self.assertEqual(lines[-1].split()[-1], "9999")
        self.assertEqual(len(lines), 9)

    def test_scalars_empty_tensors_and_in_place_calls_run(self) -> None:
        self.assertIsNone(self.json("run add f32:0x4 f32:4 --verify")["variant"])
        for problem in ("relu f32:scalar", "gemm f32:2x0 f32:0x3", "add f32:5 f32:5 out=@a"):
            self.assertIn("agrees", self.aicf(f"run {problem} --verify").stdout)

    def test_the_seed_decides_the_inputs(self) -> None:
        first, again, other = (self.aicf(f"run add f32:4 f32:4 --seed {s}").stdout for s in "112")
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)

    def test_the_next_plugin_serves_when_one_is_disabled_or_removed(self) -> None:
        self.use_mocks()
        self.assertEqual(self.json("run relu f32:8")["variant"], "first/whole")
        self.use_mocks("[plugins.first]\nenabled = false")
        self.assertEqual(self.json("run relu f32:8 --verify")["variant"], "second/whole")
        self.use_mocks()
        next((self.folder / "plugins").glob("cli_first.*")).unlink()
        self.assertEqual(self.json("run relu f32:8 --verify")["variant"], "second/whole")

    def test_a_plugin_named_on_the_command_line_joins_the_bundled_ones(self) -> None:
        self.use_mocks()
        del self.environment["AICF_MANIFEST"]
        library = next((self.folder / "plugins").glob("cli_second.*"))
        self.assertEqual(self.json(f"run --plugin {library} relu f32:8")["variant"], "second/whole")

    def test_a_failed_run_has_its_exit_code_and_leaves_the_output_file_alone(self) -> None:
        self.use_mocks()
        self.environment["MOCK_HALF"] = "1"
        self.write("out.npy", "precious")
        for words, status, message in (
            ("relu f32:8 --verify", 1, "first/half disagrees with the reference"),
            ("relu f16:8", 2, "needs dense f32"),
            ("relu f16:8 --variant second/whole", 2, "needs dense f32"),
            ("relu f32:8 --variant second/hole", 3, "second/whole"),
            ("relo f32:8", 3, "'relu'"),
            ("relu missing.npy", 3, "missing.npy"),
            ("relu f32:8x", 3, "f32:8x"),
            ("relu f32:1000000x1000000x100", 3, "memory"),
            ("add f32:3 f32:4", 3, "add"),
            ("relu f32:8 --attr slope=2", 3, "slope"),
            ("relu f32:8 --seed -1", 3, "--seed"),
            ("relu f32:8 --fast", 3, "--fast"),
            ("relu f32:8 --device sm_90", 3, "explain"),
            ("relu f32:8 --device tpu", 3, "tpu"),
            ("relu f32:8 --manifest missing.toml", 3, "missing.toml"),
            ("relu f32:8 -o second.npy", 3, "1 result"),
        ):
            with self.subTest(words):
                result = self.aicf(f"run {words} -o out.npy", status)
                self.assertIn(message, result.stderr)
                self.assertEqual(result.stdout, "")
                self.assertEqual((self.folder / "out.npy").read_text(), "precious")


class Explaining(Sandbox):
    def test_each_candidate_has_its_fate(self) -> None:
        self.use_mocks('[variants."second/half"]\nenabled = false')
        answer = self.json("explain relu f32:8")
        self.assertEqual((answer["variant"], answer["rule"]), ("first/whole", "priority"))
        self.assertEqual(
            [(candidate["id"], candidate["fate"]) for candidate in answer["candidates"]],
            [
                ("first/whole", "chosen"),
                ("second/whole", "outranked"),
                ("first/half", "unsupported"),
                ("second/half", "disabled"),
            ],
        )

    def test_a_plugin_cannot_send_escape_codes_to_the_terminal(self) -> None:
        self.use_mocks()
        self.assertIn("MOCK_HALF is ?[31m", self.aicf("explain relu f32:8").stdout)
        self.assertIn("MOCK_HALF is ?[31m", self.aicf("run relu f16:8", 2).stderr)

    def test_a_gpu_that_is_not_here_can_be_explained(self) -> None:
        has_gpu_plugins = "naive" in [plugin["name"] for plugin in self.json("list")["plugins"]]
        answer = self.json("explain add f32:8 f32:8 --device sm_90", 0 if has_gpu_plugins else 2)
        self.assertEqual(answer["device"], "sm_90")
        self.assertEqual(answer["variant"] is not None, has_gpu_plugins)


class Describing(Sandbox):
    def test_without_an_op_each_gets_a_line(self) -> None:
        names = self.json("list")["ops"]
        lines = self.aicf("describe").stdout.splitlines()
        self.assertEqual([line.partition("(")[0] for line in lines], names)
        self.assertIn("add(a, b): a + b", lines)
        self.assertEqual([op["name"] for op in self.json("describe")["ops"]], names)

    def test_a_built_in_op_has_its_signature_defaults_and_formats(self) -> None:
        op = self.json("describe gemm_quantized")
        self.assertTrue(op["signature"].startswith("a: A[m, k], weight: W[n, k]"))
        self.assertEqual(op["operands"][1]["dtypes"], ["f8e4m3", "u4"])
        self.assertEqual([(f["id"], f["operand"]) for f in op["formats"]], [(1, "weight")])
        text = self.aicf("describe gemm_quantized").stdout
        for line in (r"group +int += 128", r"c +in +C\[m, n\] .* optional alias", "m +varying"):
            self.assertRegex(text, rf"\n  {line} *\n")

    def test_a_plugins_op_needs_no_signature(self) -> None:
        shutil.copy(BUILD / f"tests/plugins/examples/blend{LIBRARY}", self.folder)
        words = f"describe test.blend --plugin ./blend{LIBRARY}"
        op = self.json(words)
        self.assertEqual((op["plugin"], op["signature"], len(op["samples"])), ("blend", None, 2))
        self.assertEqual([o["name"] for o in op["operands"] if o["optional"]], ["shift"])
        self.assertEqual([a["default"] for a in op["attributes"]], ["0.5", "3", "0", "once"])
        self.assertRegex(self.aicf(words).stdout, r"mode +once\|twice += once")

    def test_an_unknown_op_gets_the_nearest(self) -> None:
        self.assertIn("'softmax'", self.aicf("describe sofmax", 3).stderr)


class Help(Sandbox):
    def test_every_command_has_help(self) -> None:
        for command in (
            "list",
            "run",
            "explain",
            "bench",
            "tune",
            "cache export",
            "cache import",
            "describe",
        ):
            text = self.aicf(f"{command} --help").stdout
            self.assertIn(f"  aicf {command}", text)
            self.assertIn("--manifest", text)

    def test_a_misspelt_command_gets_the_nearest_one(self) -> None:
        self.assertIn("'list'", self.aicf("lst", 3).stderr)
        self.assertIn("'export'", self.aicf("cache exprot", 3).stderr)


if __name__ == "__main__":
    main()
