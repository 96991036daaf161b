"""No output option destroys a file that was not meant to go."""

import os
import subprocess

from sandbox import BUILD, Sandbox, main

WORKLOAD = '[[case]]\nop = "relu"\ninputs = ["f32:8"]\n'
# Each command up to its output file, and how what it writes starts.
WRITERS = {
    "run relu f32:8 -o": b"\x93NUMPY",
    "bench relu f32:8 --seconds 0.001 --html": b"<!doctype html>",
    "check first --only first/whole --case f32:8 --junit": b"<?xml",
    "cache export": b"aicf-tuning-1",
}


class Outputs(Sandbox):
    def setUp(self) -> None:
        super().setUp()
        self.use_mocks()
        self.aicf("tune relu f32:8 --seconds 0.001")

    def shell(self, line: str) -> bytes:
        command = f"aicf() {{ '{BUILD}/bin/aicf' \"$@\" --device cpu; }}; {line}"
        return subprocess.check_output(["sh", "-c", command], cwd=self.folder, env=self.environment)

    def contents(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    def assert_refused(self, words: str, name: str, why: str) -> None:
        before = self.contents(name)
        result = self.aicf(words, 3)
        self.assertIn(why, result.stderr)
        self.assertEqual((result.stdout, self.contents(name)), ("", before))

    def test_a_stream_is_added_to(self) -> None:
        for words, start in WRITERS.items():
            for target in ("/dev/stdout >> log", "/dev/fd/3 3>> log", "log 2>> log"):
                with self.subTest(f"{words} {target}"):
                    self.write("log", "before\n")
                    self.shell(f"aicf {words} {target}")
                    self.assertTrue(self.contents("log").startswith(b"before\n"))
                    self.assertIn(start, self.contents("log"))

    def test_what_is_printed_around_a_report_keeps_its_place(self) -> None:
        self.shell("{ echo a; aicf bench relu f32:8 --html /dev/stdout; echo z; } > log")
        self.assertRegex(self.contents("log"), rb"(?s)^a\nrelu f32:8\n.*<!doctype.*</html>\s*z\n$")

    def test_an_array_or_an_export_is_all_that_a_pipe_gets(self) -> None:
        for words in ("run relu f32:8 -o", "cache export"):
            (self.folder / "file").unlink(missing_ok=True)
            self.aicf(f"{words} file")
            self.assertEqual(self.shell(f"aicf {words} /dev/stdout"), self.contents("file"))

    def test_only_a_file_of_the_same_kind_is_replaced(self) -> None:
        self.write("a.toml", WORKLOAD)
        self.write("notes", "precious")
        self.write("pom.xml", '<?xml version="1.0"?>\n<project/>\n')
        (self.folder / "link.html").symlink_to("notes")
        others = ["a.toml", "notes", "pom.xml", "link.html", "plugins/cli_second.so"]
        for index, words in enumerate(WRITERS):
            self.write(f"out{index}", "")
            self.aicf(f"{words} out{index}")
            self.aicf(f"{words} out{index}")
            for name in others:
                with self.subTest(f"{words} {name}"):
                    self.assert_refused(f"{words} {name}", name, "it holds")
            others.append(f"out{index}")

    def test_an_input_is_replaced_only_by_its_own_update(self) -> None:
        self.use_manifest("")
        self.aicf("run add f32:8 f32:8 -o x.npy")
        (self.folder / "soft.npy").symlink_to("x.npy")
        os.link(self.folder / "x.npy", self.folder / "hard.npy")
        for name in ("x.npy", "./soft.npy", "hard.npy"):
            self.assert_refused(f"run relu x.npy -o {name}", "x.npy", "input")
        self.assert_refused("cache export cache/tuning-1.tsv", "cache/tuning-1.tsv", "input")
        before = self.contents("x.npy")
        self.aicf("run add x.npy f32:8 out=@a -o x.npy")
        self.assertNotEqual(self.contents("x.npy"), before)

    def test_a_missing_folder_is_refused_before_the_work(self) -> None:
        for words in WRITERS:
            result = self.aicf(f"{words} missing/file", 3)
            self.assertEqual(result.stdout, "")
            self.assertIn("missing/file", result.stderr)

    def test_a_record_does_not_replace_the_output_of_its_program(self) -> None:
        self.environment["AICF_RECORD"] = "/dev/stdout"
        self.shell("aicf run relu f32:8 > log 2> errors")
        self.assertRegex(self.contents("log"), rb"^(first|second)/whole on cpu")
        self.assertIn(b"cannot be recorded", self.contents("errors"))


if __name__ == "__main__":
    main()
