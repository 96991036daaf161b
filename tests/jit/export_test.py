"""The export of Triton kernels, which needs no GPU."""

import importlib.util
import shutil
import sys

from studio import EXAMPLES, SKIPPED, Studio, export_triton, main

NORM = "rms_norm bf16:8x{0} weight=bf16:{0}"


class Export(Studio):
    def test_each_choice_of_constants_becomes_a_cubin_that_needs_no_compiler(self) -> None:
        result = export_triton(EXAMPLES / "triton/triton_rms_norm.toml", self.kernels)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.use_options(nvrtc="absent")
        small, large = (f"jit/triton_rms_norm.BLOCK_N-{block}" for block in (1024, 4096))
        expected = {small: "needs columns <= BLOCK_N", large: ""}
        self.assertEqual(self.verdicts(NORM.format(2048)), expected)
        verdicts = self.verdicts(NORM.format(512) + " --device sm_80", status=2)
        self.assertEqual(verdicts[small], "needs sm_90a")
        text = (self.kernels / "triton_rms_norm.BLOCK_N-1024.toml").read_text()
        self.assertIn('"f32(eps)", 0, 0]', text)
        self.assertIn("block = 128", text)

    def test_a_kernel_may_take_packed_weights_and_attributes(self) -> None:
        self.write(
            "quantized.py",
            "import triton\n@triton.jit\ndef quantized(a, weight, scales, out, group): pass\n",
        )
        self.write(
            "quantized.toml",
            """version = 1
            op = "gemm_quantized"
            source = "quantized.py"
            inputs = ["a: f16[m, k]", "weight: u4[n, k]", "scales: f16[n, ceil_div(k, group)]"]
            outputs = ["out: f16[m, n]"]
            arguments = ["a", "weight", "scales", "out", "i32(group)"]
            grid = "m"
            """,
        )
        result = export_triton(self.folder / "quantized.toml", self.kernels)
        self.assertEqual(result.returncode, 0, result.stderr)
        verdicts = self.verdicts("gemm_quantized f16:3x256 u4:8x256 f16:8x2")
        self.assertEqual(verdicts, {"jit/quantized": ""})

    def test_mistakes_are_named_and_nothing_is_written(self) -> None:
        for old, new, message in (
            ('"out", "n"]', '"out"]', "3 arguments for the kernel's a, b, out, n"),
            ("BLOCK_N = 1024", "", "[constants] lacks the kernel's BLOCK_N"),
            ('kernel = "add"', 'kernel = "ad"', "has no kernel `ad`"),
            ("grid =", "block = 1\ngrid =", "leave `block` out"),
        ):
            shutil.copytree(EXAMPLES / "triton", self.folder / "source", dirs_exist_ok=True)
            self.edit("source/triton_add.toml", old, new)
            result = export_triton(self.folder / "source/triton_add.toml", self.kernels)
            self.assertEqual(result.returncode, 3, result.stderr)
            self.assertIn(message, result.stderr)
            self.assertEqual(list(self.kernels.iterdir()), [])


if __name__ == "__main__":
    if importlib.util.find_spec("triton") is None:
        print("skipped: this suite needs Triton")
        sys.exit(SKIPPED)
    main()
