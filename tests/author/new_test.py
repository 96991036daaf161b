"""What `aicf new` writes and refuses, and that its advice can be followed to the letter."""

import os
import shlex
import shutil
import unittest

from desk import AICF, HAS_GPU, HAS_JIT, HAS_NVCC, PREFIX, Desk, code_blocks, main


class Refusals(Desk):
    def contents(self) -> dict[str, bytes | None]:
        return {
            str(path): path.read_bytes() if path.is_file() else None
            for path in self.folder.rglob("*")
        }

    def assert_refused(self, arguments: str, cause: str) -> None:
        before = self.contents()
        self.assertIn(cause, self.shell(f"aicf new {arguments}", status=3))
        self.assertEqual(self.contents(), before)

    def test_one_file_in_the_way_stops_all_of_them(self) -> None:
        self.shell("mkdir mine && echo precious > mine/mine.c")
        self.assert_refused("mine --lang c", "mine/mine.c exists")

    def test_a_dangling_link_is_not_written_through(self) -> None:
        self.shell("mkdir mine && ln -s elsewhere mine/README.md")
        self.assert_refused("mine", "README.md exists")

    def test_a_failure_halfway_leaves_nothing(self) -> None:
        self.shell("mkdir mine && touch mine/kernels")
        self.assert_refused("mine --lang jit", "cannot make the folder")

    def test_an_unknown_op_or_language_gets_the_nearest(self) -> None:
        self.assert_refused("mine --op gem", "did you mean 'gemm'")
        self.assert_refused("mine --op aicf.rop", "did you mean 'aicf.rope'")
        self.assert_refused("mine --lang cude", "did you mean 'cuda'")

    def test_a_name_that_would_fail_later_is_refused_now(self) -> None:
        for name in ("'my kernel'", "a.b", "größe", "x" * 65, "./-x", "..", "/"):
            self.assert_refused(name, "cannot name a plugin")
        self.assert_refused("''", "empty")
        self.assert_refused("cpu", "a bundled plugin")
        self.assert_refused("all", "CMake keeps")


class Projects(Desk):
    def test_a_folder_with_other_files_may_be_used(self) -> None:
        project = self.json("mkdir mine && cd mine && echo kept > notes && aicf new . --lang c")
        self.assertEqual((project["name"], project["op"]), ("mine", "add"))
        self.assertCountEqual(os.listdir(project["path"]), [*project["files"], "notes"])

    def test_the_default_language_suits_the_machine(self) -> None:
        self.assertEqual(self.json("aicf new mine")["lang"], "cuda" if HAS_GPU else "cpp")

    def test_the_printed_steps_work_from_an_odd_prefix_that_is_not_on_the_path(self) -> None:
        moved = shutil.copytree(PREFIX, self.folder / "größe @op@ 2", symlinks=True)
        self.environment["PATH"] = os.environ["PATH"]
        if shutil.which("aicf"):
            self.skipTest("another aicf is on the PATH")
        command = shlex.quote(str(moved / AICF.relative_to(PREFIX)))
        steps = self.shell(f"{command} new 'my kernels/test' --lang c").split("race it:\n")[1]
        self.assertRegex(self.shell(steps), r"(?s)1 passed, 0 failed.*test/f32 .*speedup \d")

    @unittest.skipUnless(HAS_NVCC, "needs nvcc")
    def test_check_builds_a_cu_file_that_is_a_whole_plugin(self) -> None:
        self.shell("aicf new 'my kernels/mine' --lang cuda")
        check = "aicf check 'my kernels/mine/mine.cu' --allow-unchecked"
        self.assertIn("mine/f16", self.shell(check))
        self.shell("echo oops >> 'my kernels/mine/mine.cu'")
        self.assertIn("mine.cu does not build", self.shell(check, status=1))

    def follow_readme(self, language: str) -> str:
        self.shell(f"aicf new my-gemm --op gemm --lang {language}")
        start, _watch, serve = code_blocks((self.folder / "my-gemm/README.md").read_text(), "sh")
        output = self.shell("cd my-gemm\n" + start + serve)
        self.assertRegex(output, r"(?s) passed, 0 failed, 0 not checked.*speedup \d")
        return output

    def test_the_readme_in_cpp(self) -> None:
        self.assertIn("my-gemm/f32", self.follow_readme("cpp"))

    @unittest.skipUnless(HAS_GPU and HAS_NVCC, "needs a GPU and nvcc")
    def test_the_readme_in_cuda(self) -> None:
        self.assertRegex(self.follow_readme("cuda"), "my-gemm/bf16 .* cublas/")

    @unittest.skipUnless(HAS_GPU and HAS_JIT, "needs a GPU and the jit plugin")
    def test_the_readme_in_jit(self) -> None:
        self.assertRegex(self.follow_readme("jit"), "jit/my-gemm.* cublas/")


if __name__ == "__main__":
    main()
