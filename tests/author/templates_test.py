"""Every op's project compiles without a warning. Those with a formula are right, and the rest say
that they have none."""

import re
import unittest
from pathlib import Path

from desk import HAS_GPU, HAS_JIT, HAS_NVCC, PREFIX, Desk, code_blocks, main

BLEND = Path(__file__).resolve().parents[1] / "examples/blend.c"
WARNINGS = "-Wall -Wextra -Wpedantic -Wshadow -Werror"
INCLUDE = f"-I'{PREFIX}/include'"
SHARED = f"cc -std=c11 -O2 -shared -fPIC {INCLUDE}"


class Templates(Desk):
    def setUp(self) -> None:
        super().setUp()
        self.shell(f"mkdir ops && {SHARED} '{BLEND}' -o ops/blend.so")
        self.environment["AICF_PLUGIN_PATH"] = str(self.folder / "ops")

    def write_projects(self, language: str) -> dict[str, str]:
        """The kind of each kernel's body, by the project's name."""
        bodies = {}
        for op in self.json("aicf list")["ops"]:
            name = "my_" + op.replace(".", "_")
            bodies[name] = self.json(f"aicf new {name} --op {op} --lang {language}")["body"]
        self.assertEqual(list(bodies.values()).count("formula"), 12)
        self.assertIn("my_test_blend", bodies)
        return bodies

    def join_sources(self, names: list[str], suffix: str) -> str:
        """As one file, so that the SDK's headers are compiled once."""
        texts = [(self.folder / name / f"{name}.{suffix}").read_text() for name in names]
        lines = re.findall(r"(?m)^#include .*", "".join(texts))
        for name, text in zip(names, texts, strict=True):
            lines.append(f"namespace {name} {{\n{text.partition('AICF_DEFINE_PLUGIN')[0]}}}")
        (self.folder / f"each.{suffix}").write_text("\n".join(lines) + "\n")
        return f"each.{suffix}"

    def assert_cases_fit(self, name: str, options: str = "") -> None:
        cases = (self.folder / name / "cases.toml").read_text()
        found = re.findall(r'op = "(.*)"\ninputs = \[(.*)\]\n(?:attrs = \{(.*)\})?', cases)
        self.assertTrue(found, name)
        for op, inputs, attributes in found:
            words = f"{inputs} {attributes}".replace(",", "").replace(" = ", "=")
            candidates = self.json(f"aicf explain {op} {words} {options}")["candidates"]
            ours = [c for c in candidates if re.search(rf"\b{name}\b", c["id"])]
            self.assertTrue(any(c["priority"] for c in ours), ours)

    def test_c(self) -> None:
        bodies = self.write_projects("c")
        for name in bodies:
            self.shell(f"{SHARED} {WARNINGS} {name}/{name}.c -o {name}.so -lm")
        for name in "my_aicf_experts", "my_aicf_quantize":  # C has no type for their results
            self.assertEqual(bodies.pop(name), "empty")
        for name in "norm_qkv", "project", "norm_gated":  # only the host computes their references
            self.assertEqual(bodies.pop(f"my_aicf_{name}"), "empty")
        self.assertEqual(set(bodies.values()), {"formula", "reference"})
        # `bench` compares with the reference, at a fraction of what `check` costs.
        files = " ".join(f"{name}/cases.toml" for name in bodies)
        (self.folder / "each.toml").write_text("gate = 'off'\nsearch_paths = ['.']\n")
        options = "--manifest each.toml --only 'my_*' --baseline none --seconds 0.001"
        cases = self.json(f"aicf bench {files} {options} --device cpu")["cases"]
        self.assertEqual({case["variant"] for case in cases}, {f"{name}/f32" for name in bodies})
        self.assertTrue(all(case["verified"] for case in cases))
        report = self.json("aicf check ./my_add.so ./my_reduce.so ./my_layer_norm.so --device cpu")
        self.assertEqual(report["passed"], 3)

    def test_cpp(self) -> None:
        source = self.join_sources(list(self.write_projects("cpp")), "cpp")
        self.shell(f"c++ -std=c++20 -fsyntax-only {WARNINGS} {INCLUDE} {source}")

    def test_the_reference_stands_in_until_the_kernel_is_written(self) -> None:
        del self.environment["AICF_PLUGIN_PATH"]
        output = self.shell("aicf new mine --op test.blend --lang c --plugin ops/blend.so")
        self.assertIn("still to be written", output)
        steps = code_blocks((self.folder / "mine/README.md").read_text(), "sh")[0]
        self.assertIn("1 passed, 0 failed", self.shell("cd mine\n" + steps))

        source = self.folder / "mine/mine.c"
        text = source.read_text().replace("kKernelIsWritten = 0", "kKernelIsWritten = 1")
        check = "cd mine\n" + steps.partition("aicf bench")[0]
        source.write_text(text)
        self.assertIn("FAILED mine/f32", self.shell(check, status=1))
        body = """for (int64_t i = 0; i < x_0; ++i) out[i] = (float)((mode + 1) * (
            x[i] * (double)count + y[i] + eps + (double)steps + (shift ? shift[i] : 0)));"""
        source.write_text(text.replace("// TODO: write the kernel.", body))
        self.assertIn("1 passed, 0 failed", self.shell(check))

    @unittest.skipUnless(HAS_NVCC, "needs nvcc")
    def test_cuda(self) -> None:
        bodies = self.write_projects("cuda")
        self.assertEqual(set(bodies.values()), {"formula", "empty"})
        source = self.join_sources(list(bodies), "cu")
        self.shell(f"$CUDACXX -std=c++20 -ptx -arch=sm_90 -Werror=all-warnings {INCLUDE} {source}")
        for name in ("my_sub", "my_layer_norm") if HAS_GPU else ():
            steps = code_blocks((self.folder / name / "README.md").read_text(), "sh")[0]
            self.assertIn("3 passed, 0 failed", self.shell(f"cd {name}\n{steps}"))

    @unittest.skipUnless(HAS_JIT, "needs the jit plugin")
    def test_jit(self) -> None:
        bodies = self.write_projects("jit")
        for name in bodies:  # one choice of constants
            description = self.folder / name / f"kernels/{name}.toml"
            text = re.sub(r"= \[(\d+), \d+\]", r"= \1", description.read_text())
            description.write_text(text)
        options = f"[plugins.jit.options]\nkernel_paths = {[f'{n}/kernels' for n in bodies]}\n"
        (self.folder / "each.toml").write_text("gate = 'off'\n" + options)
        self.environment["AICF_MANIFEST"] = str(self.folder / "each.toml")
        for name in bodies:
            self.assert_cases_fit(name, "--device sm_90")
        if HAS_GPU:
            written = [f"--only jit/{name}" for name in bodies if bodies[name] == "formula"]
            self.assertEqual(self.json(f"aicf check jit {' '.join(written)}")["passed"], 12)
            self.shell("aicf check jit --only jit/my_aicf_rope", status=1)
            return
        self.shell("sed -i 's/^dtypes = .*/dtypes = [\"f32\"]/' my_*/kernels/*.toml")
        (self.folder / "each.toml").write_text(f"gate = 'off'\n{options}precompile = ['sm_90']\n")
        log = self.shell("AICF_LOG=debug aicf list")
        self.assertEqual(log.count("jit: compiled "), len(bodies), log)
        self.assertNotRegex(log, "jit: compiling")


if __name__ == "__main__":
    main()
