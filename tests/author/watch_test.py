"""`aicf watch` on a project from `aicf new`, which is edited and rebuilt under it."""

import json
import queue
import subprocess
import threading
import unittest
from typing import Any

from desk import HAS_GPU, HAS_JIT, HAS_NVCC, PREFIX, Desk, main

PATIENCE = 120
RACED = 54321  # a length that the checker does not try
PROBLEM = f"relu f32:{RACED}"


class Watching(Desk):
    def start(self, arguments: str) -> None:
        watch = subprocess.Popen(
            ["aicf", "watch", "--seconds", "0.01", *arguments.split()],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.lines: queue.Queue[str] = queue.Queue()

        def read() -> None:
            with watch:
                for line in watch.stdout or ():
                    self.lines.put(line)
            self.lines.put("")

        reader = threading.Thread(target=read)
        reader.start()
        self.addCleanup(reader.join)
        self.addCleanup(watch.terminate)

    def round_as_text(self) -> str:
        text = ""
        while "waiting" not in (line := self.lines.get(timeout=PATIENCE)):
            self.assertNotEqual(line, "", f"the watch ended after:\n{text}")
            text += line
        return text

    def round(self, *kinds: str) -> list[Any]:
        events = [json.loads(line) for line in self.round_as_text().splitlines()]
        self.assertEqual([event["event"] for event in events], list(kinds), events)
        return events

    def edit(self, file: str, old: str, new: str) -> None:
        text = (self.folder / file).read_text()
        self.assertIn(old, text)
        (self.folder / file).write_text(text.replace(old, new))


class OnTheCpu(Watching):
    def setUp(self) -> None:
        super().setUp()
        self.shell("aicf new mine --op relu --lang c")
        quick_to_check = "  if (element_count(out) > 100000) return AICF_UNSUPPORTED;\n"
        self.edit(
            "mine/mine.c", "  if (!out->contiguous)", quick_to_check + "  if (!out->contiguous)"
        )

    def build(self, *, in_kernel: str = "", at_load: str = "") -> None:
        source = (self.folder / "mine/mine.c").read_text()
        source = source.replace("int64_t n) {", "int64_t n) {" + in_kernel)
        source += f"__attribute__((constructor)) static void at_load(void) {{ {at_load} }}"
        headers = "#include <stdlib.h>\n#include <unistd.h>\n"
        (self.folder / "edited.c").write_text(headers + source)
        self.shell(f"cc -O2 -shared -fPIC -I'{PREFIX}/include' edited.c -o mine/mine.so")

    def test_each_good_build_races_the_last_good_one_and_the_incumbent(self) -> None:
        self.build(in_kernel=f"if (n == {RACED}) usleep(20000);")
        self.start(f"{PROBLEM} --plugin mine/mine.so --json")
        check, race = self.round("check", "race")
        self.assertEqual((check["verdict"], race["variant"]), ("passed", "mine/f32"))
        self.assertRegex(race["incumbent"]["variant"], "^cpu/")
        self.assertLess(race["incumbent"]["speedup"], 1)
        self.assertIsNone(race["last_build"])

        self.build(in_kernel="n -= n > 1;")
        [check] = self.round("check")
        [variant] = check["report"]["plugins"][0]["variants"]
        self.assertEqual(
            (check["verdict"], variant["findings"][0]["rule"]), ("failed", "unwritten")
        )

        self.build()
        _, race = self.round("check", "race")
        self.assertGreater(race["last_build"]["speedup"], 2)

    def test_no_kind_of_bad_build_ends_the_loop(self) -> None:
        self.build(at_load="abort();")
        self.start(f"{PROBLEM} --plugin mine/mine.so --timeout 3")
        self.assertRegex(self.round_as_text(), "FAILED .*crashed")

        for fault, report in (
            ("abort();", r"FAILED mine/f32 \[crash\]"),
            (f"if (n == {RACED}) abort();", "FAILED +mine/f32: it crashed"),
            (f"if (n == {RACED}) pause();", f"FAILED racing mine on {PROBLEM} hung"),
            (f"if (n == {RACED}) return;", "FAILED +mine/f32 wrong"),
        ):
            self.build(in_kernel=fault)
            self.assertRegex(self.round_as_text(), report)

        self.shell("truncate -s 1000 mine/mine.so")
        self.assertRegex(self.round_as_text(), "FAILED .*mine.so")

        self.build(in_kernel=f"if (n == {RACED}) usleep(20000);")
        self.assertNotIn("last build", self.round_as_text())  # none has been right so far
        self.build()
        self.assertRegex(self.round_as_text(), r"(?s)1 passed.*last build .*x faster.*incumbent")

    def test_it_waits_for_a_first_build_and_races_it_on_a_sample(self) -> None:
        self.start("--plugin mine/mine.so --json")
        self.round()
        self.build()
        _, race = self.round("check", "race")
        self.assertRegex(race["problem"], "^relu f32:")

    def test_it_outlives_a_broken_manifest_and_sees_a_library_dropped_in(self) -> None:
        self.shell("""echo 'search_paths = ["mine"]' > manifest.toml""")
        self.edit("mine/cases.toml", "1024x1024", "100x100")
        self.start("mine/cases.toml --manifest manifest.toml --json")
        self.round()
        self.edit("manifest.toml", "search_paths", "serach_paths")
        [error] = self.round("error")
        self.assertIn("did you mean 'search_paths'", error["message"])
        self.edit("manifest.toml", "serach_paths", "search_paths")
        self.build()
        self.round("check", "race")

    def test_bad_arguments_end_it_at_once(self) -> None:
        for arguments, cause in (
            ("rellu f32:8", "did you mean 'relu'"),
            ("missing.toml", "missing.toml"),
            ("--manifest missing.toml", "missing.toml"),
            ("--device sm_90", "only describes a GPU"),
            ("--seconds 0", "seconds"),
            ("--timeout 0", "timeout"),
            ("--attr eps=1", "--attr"),
        ):
            self.assertIn(cause, self.shell(f"timeout {PATIENCE} aicf watch {arguments}", status=3))


@unittest.skipUnless(HAS_JIT, "needs the jit plugin")
class JitSources(Watching):
    def test_only_the_kernel_whose_source_changed_is_judged_again(self) -> None:
        self.shell("aicf new mine --op relu --lang jit")
        self.shell("aicf new other --op add --lang jit && cp other/kernels/* mine/kernels")
        self.start("--manifest mine/plugin_manifest.toml --json")
        self.round_as_text()
        self.edit("mine/kernels/mine.cu", "x < 0 ? 0 : x", "x <= 0 ? 0 : x")
        check = self.round(*(("check", "race") if HAS_GPU else ("check",)))[0]
        self.assertEqual(check["verdict"], "passed" if HAS_GPU else "not_checked")
        self.assertEqual(
            [variant["id"] for variant in check["report"]["plugins"][0]["variants"]],
            ["jit/mine.PER_THREAD-4", "jit/mine.PER_THREAD-8"],
        )


@unittest.skipUnless(HAS_GPU, "needs a GPU")
class OnTheGpu(Watching):
    @unittest.skipUnless(HAS_JIT, "needs the jit plugin")
    def test_a_jit_source_that_does_not_compile_and_then_is_slower(self) -> None:
        self.shell("aicf new mine --op relu --lang jit")
        self.edit("mine/kernels/mine.toml", '"f32", "f16", "bf16"', '"f32"')
        self.start("relu f32:4000000 --manifest mine/plugin_manifest.toml")
        self.assertRegex(self.round_as_text(), "incumbent +streaming/")
        self.edit("mine/kernels/mine.cu", "  return x <", "  oops; return x <")
        self.assertRegex(self.round_as_text(), r"(?s)FAILED.*mine\.cu\(\d+\).*oops")
        self.edit("mine/kernels/mine.cu", "oops;", "__nanosleep(20000);")
        self.assertRegex(self.round_as_text(), "last build .*x slower")

    @unittest.skipUnless(HAS_NVCC, "needs nvcc")
    def test_a_fault_on_the_gpu_does_not_end_the_loop(self) -> None:
        self.shell("aicf new mine --op relu --lang cuda")
        self.edit(
            "mine/mine.cu", "  float results", f"  if (n == {RACED}) __trap();\n  float results"
        )
        self.shell("cmake -S mine -B build && cmake --build build")
        self.start(f"{PROBLEM} --plugin build/mine.so")
        self.assertRegex(self.round_as_text(), "(?s)3 passed.*FAILED mine/f32 failed on the device")
        self.edit("mine/mine.cu", "__trap();", "__syncwarp();")
        self.shell("cmake --build build")
        self.assertRegex(self.round_as_text(), "this build +mine/f32")


if __name__ == "__main__":
    main()
