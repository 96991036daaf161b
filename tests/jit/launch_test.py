"""Kernels of the jit plugin on a GPU. These check results, and never a time."""

import importlib.util
import json
import re
import subprocess
import sys
import unittest

from studio import BUILD, EXAMPLES, SKIPPED, Studio, compilations, export_triton, main

LENGTHS = (1, 127, 1024, 100003, 1048576)
ADDS = sorted(f"add.BLOCK_N-{block}" for block in (256, 1024, 4096))
CLAMP_PTX = """\
.version 7.0
.target sm_80
.address_size 64
.visible .entry clamp(.param .u64 x, .param .u64 out) {
  .reg .u64 from, to, offset;
  .reg .u32 index;
  .reg .f32 value;
  ld.param.u64 from, [x];
  ld.param.u64 to, [out];
  mov.u32 index, %ctaid.x;
  mul.wide.u32 offset, index, 4;
  add.u64 from, from, offset;
  add.u64 to, to, offset;
  ld.f32 value, [from];
  max.NaN.f32 value, value, 0.0;
  st.f32 [to], value;
}
"""


def probe() -> subprocess.CompletedProcess[bytes]:
    words = ["explain", "relu", "f32:1", "--device", "cuda", "--json"]
    return subprocess.run([str(BUILD / "bin/aicf"), *words], capture_output=True, check=False)


class OnTheGpu(Studio):
    device = "cuda"

    def write_lengths(self) -> None:
        cases = (f'[[case]]\nop = "add"\ninputs = ["f16:{n}", "f16:{n}"]\n' for n in LENGTHS)
        self.write("lengths.toml", "".join(cases))

    def test_add_is_exact_for_each_tile_size_and_later_processes_compile_nothing(self) -> None:
        import numpy as np

        self.use_examples("add.*")
        first = self.aicf("bench add f16:64 f16:64 --baseline none --seconds 0.001")
        self.assertEqual(compilations(first.stderr), ADDS)

        for n in LENGTHS:
            a, b = (np.random.default_rng(n).normal(size=(2, n)) * 100).astype(np.float16)
            np.save(self.folder / f"a{n}.npy", a)
            np.save(self.folder / f"b{n}.npy", b)
            for name in ADDS:
                result = self.aicf(f"run add a{n}.npy b{n}.npy --variant jit/{name} -o c{n}.npy")
                self.assertEqual(np.load(self.folder / f"c{n}.npy").tobytes(), (a + b).tobytes())
                self.assertEqual(compilations(result.stderr), [])

    def test_one_compilation_serves_every_length_without_a_disk_cache(self) -> None:
        self.use_examples("add.*")
        self.use_options(cache_mib=0)
        self.write_lengths()
        result = self.aicf("bench lengths.toml --baseline none --seconds 0.001")
        self.assertEqual(compilations(result.stderr), ADDS)

    def test_an_edit_to_a_source_or_a_header_recompiles_and_makes_the_tuning_stale(self) -> None:
        self.add_kernel(BLOCK=[64, 128])
        self.write("kernels/zero.cuh", "constexpr int kZero = 0;\n")
        self.edit("kernels/relu.cu", "__global__", '#include "zero.cuh"\n__global__')
        for file, old in (("zero.cuh", "= 0"), ("relu.cu", "i < n"), ("relu.cu", "x[i] <")):
            result = self.aicf("tune relu f32:5000 --seconds 0.001")
            self.assertEqual(compilations(result.stderr), ["relu.BLOCK-128", "relu.BLOCK-64"])
            self.assertIn("current", self.aicf("cache show").stdout)
            self.edit(f"kernels/{file}", old, f"{old} /* edited */")
            self.assertIn("stale", self.aicf("cache show").stdout)

    def test_a_compile_error_takes_out_its_variant_alone_and_is_not_tried_again(self) -> None:
        self.use_examples("add.*")
        self.edit("kernels/add.cu", "namespace", "static_assert(BLOCK_N != 1024);\nnamespace")
        self.write_lengths()
        result = self.aicf("run add f16:9 f16:9 --verify --json")
        self.assertEqual(json.loads(result.stdout)["variant"], "jit/add.BLOCK_N-256")
        self.assertIn(f"{self.kernels}/add.cu(4): error", result.stderr)
        result = self.aicf("bench lengths.toml --baseline none --seconds 0.001")
        self.assertEqual(result.stderr.count("failed to compile"), 1)

    def test_the_examples_pass_check(self) -> None:
        self.use_examples("*")
        report = self.aicf("check jit --allow-unchecked").stdout
        passed = len(re.findall(r"jit/\S+ +passed", report))
        self.assertEqual(passed, 7 if "needs sm_90a" in report else 9, report)

    @unittest.skipUnless(importlib.util.find_spec("triton"), "it needs Triton")
    def test_exported_triton_kernels_pass_check_without_nvrtc(self) -> None:
        for description in (EXAMPLES / "triton").glob("*.toml"):
            self.assertEqual(export_triton(description, self.kernels).stderr, "")
        self.use_options(nvrtc="absent")
        if "needs sm_90a" in self.aicf("explain add f32:1 f32:1", status=2).stdout:
            self.skipTest("they were exported for sm_90a")
        report = self.aicf("check jit").stdout
        self.assertEqual(len(re.findall(r"jit/triton_\S+ +passed", report)), 3, report)

    def test_ptx_runs_and_a_wrong_signature_is_refused_before_any_launch(self) -> None:
        self.write("kernels/clamp.ptx", CLAMP_PTX)
        good: dict[str, object] = {
            "source": "clamp.ptx",
            "kernel": "clamp",
            "architecture": "sm_80",
            "grid": "n",
        }
        good |= {"block": 1, "arguments": ["x", "out"]}
        self.describe("relu", good)
        self.aicf("run relu f32:1000 --verify")
        for changes, message in (
            ({"arguments": ["x"]}, "relu.toml:6: there are 1 arguments, but the kernel has 2"),
            ({"arguments": ["x", "i32(n)"]}, "'i32(n)' has 4 bytes, but parameter 2"),
            ({"kernel": "clam"}, "clamp.ptx has no kernel named clam"),
        ):
            self.describe("relu", good | changes)
            self.assertIn(message, self.aicf("run relu f32:1000", status=1).stderr)

    def test_matrices_floats_optional_operands_and_workspace_reach_the_kernel(self) -> None:
        self.add_kernel(
            "gemm",
            """#include <aicf/tile/global.cuh>
            using aicf::tile::GlobalMatrix;
            __global__ void gemm(GlobalMatrix a, GlobalMatrix b, GlobalMatrix bias, T* out,
                                 float alpha, float* sums) {
              const int row = blockIdx.y, column = blockIdx.x, at = row * gridDim.x + column;
              sums[at] = 0;
              for (int i = 0; i < a.columns; ++i) sums[at] += a[{row, i}] * b[{i, column}];
              out[at] = alpha * sums[at] + (bias.data ? bias[{0, column}] : 0);
            }""",
            op="gemm",
            inputs=["a: T[m, k] strided", "b: T[k, n] strided", "bias: T[n] optional"],
            outputs=["out: T[m, n]"],
            understands=["alpha"],
            arguments=["matrix(a)", "matrix(b)", "matrix(bias)", "out", "f32(alpha)", "workspace"],
            grid=["n", "m"],
            block=1,
            workspace="4 * m * n",
        )
        self.aicf("run gemm f32:2x5x33 f32:7x33.T --verify")
        self.aicf("run gemm f32:33x5.T f32:33x7 bias=f32:7 alpha=-2.5 --verify")

    def test_a_kernel_serves_the_op_of_another_plugin(self) -> None:
        self.add_kernel(
            "swiglu",
            """__global__ void swiglu(const T* gate, const T* up, T* out) {
              const int i = blockIdx.x;
              out[i] = gate[i] / (1 + expf(-gate[i])) * up[i];
            }""",
            op="example.swiglu",
            inputs=["gate: T[n]", "up: T[n]"],
            arguments=["gate", "up", "out"],
            grid="n",
            block=1,
        )
        plugin = BUILD / "examples/swiglu.so"
        self.aicf(
            f"run example.swiglu f32:4x9 f32:4x9 --verify --variant jit/swiglu --plugin {plugin}"
        )

    def test_the_attributes_of_a_plugins_op_are_read_at_each_launch(self) -> None:
        self.add_kernel(
            "blend",
            """__global__ void blend(const T* x, const double* y, const T* shift, T* out,
                                     double eps, int count, int64_t steps, int factor) {
              const int i = blockIdx.x;
              const double sum = double(x[i]) * count + y[i] + eps + steps;
              out[i] = (sum + (shift ? shift[i] : 0)) * factor;
            }""",
            op="test.blend",
            inputs=["shift: T[n] optional", "y: f64[n]", "x: T[n]"],
            understands=["eps", "count", "steps", "mode=twice"],
            arguments=[
                "x",
                "y",
                "shift",
                "out",
                "f64(eps)",
                "i32(count)",
                "steps",
                "i32(mode + 1)",
            ],
            grid="n",
            block=1,
        )
        report = self.aicf(f"check jit --plugin {BUILD / 'tests/plugins/examples/blend.so'}").stdout
        self.assertRegex(report, "jit/blend +passed")

    def test_the_attribute_struct_reaches_the_kernel(self) -> None:
        self.add_kernel(
            "normalise",
            """struct Attributes { uint32_t struct_size; double eps; };
            __global__ void normalise(const T* x, T* out, Attributes attributes) {
              const float value = x[blockIdx.x];
              out[blockIdx.x] = value / sqrtf(value * value + float(attributes.eps));
            }""",
            op="rms_norm",
            inputs=["x: T[rows, 1]"],
            outputs=["out: T[rows, 1]"],
            understands=["eps"],
            arguments=["x", "out", "attributes"],
            grid="rows",
            block=1,
        )
        self.aicf("run rms_norm f32:50x1 eps=0.5 --verify")


if __name__ == "__main__":
    if probe().returncode != 0:
        print("skipped: this suite needs a GPU")
        sys.exit(SKIPPED)
    main()
