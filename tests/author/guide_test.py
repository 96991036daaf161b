"""Follows the guide's first steps for C++ callers and for kernel authors, word for word."""

import re
import shlex
import unittest
from pathlib import Path

from desk import HAS_GPU, HAS_NVCC, Desk, main

GUIDE = Path(__file__).resolve().parents[2] / "docs/guide"


def as_commands(language: str, block: str) -> str:
    if language != "sh":  # a file, whose first line is a comment with its name
        return f"printf %s {shlex.quote(block)} > {block.split()[1]}\n"
    block = re.sub(r"^(.*)# fails$", r"if \1; then exit 1; fi", block, flags=re.MULTILINE)
    # Ctrl-C, once the first round is over.
    return re.sub(
        r"^(aicf watch .*)$", r"sed '/waiting/q' <(exec \1); kill $!", block, flags=re.MULTILINE
    )


class Guide(Desk):
    def follow(self, page: str, until: str) -> str:
        text, _rest = (GUIDE / page).read_text(encoding="utf-8").split(until)
        blocks = re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
        return self.shell("".join(as_commands(*block) for block in blocks))

    def test_the_first_call_prints_the_product(self) -> None:
        self.assertIn("\n-2 4 -2 13\n", self.follow("cpp.md", until="## On a GPU"))

    @unittest.skipIf(HAS_GPU and not HAS_NVCC, "with a GPU, it needs nvcc")
    def test_every_step_does_what_it_says(self) -> None:
        output = self.follow("kernels.md", until="## Skip the build")
        for sign in (
            r" passed, 0 failed, 0 not checked",
            r"speedup \d",
            r"FAILED my_gemm/f32",
            r"reproduce .*aicf check",
            r"this build +my_gemm/f32",
            r"incumbent",
            r"square/loop +passed",
            r"bandwidth/",
        ):
            found = re.search(sign, output)
            assert found, f"{sign} is not in:\n{output}"
            output = output[found.end() :]


if __name__ == "__main__":
    main()
