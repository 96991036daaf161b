"""The commands on a GPU. These check results, and never a time."""

import subprocess
import sys

from sandbox import BUILD, Sandbox, main

SKIPPED = 77
GEMM = "gemm bf16:256x512 bf16:384x512.T bias=bf16:384"


class OnTheGpu(Sandbox):
    device = "cuda"

    def test_the_next_family_serves_when_one_is_disabled(self) -> None:
        manifest = ""
        family = ""
        while family != "naive":
            self.use_manifest(manifest)
            family = self.json(f"run {GEMM} --verify")["variant"].split("/")[0]
            self.assertNotIn(f"[plugins.{family}]", manifest)
            manifest += f"[plugins.{family}]\nenabled = false\n"

    def test_bench_races_against_cublas_and_against_a_sweep(self) -> None:
        for problem, baseline in (
            (GEMM, "cublas"),
            ("add f32:100003+1 f32:100003", "bandwidth"),
            ("add f32:4096 f32:4096 out=@a", "bandwidth"),
        ):
            [case] = self.json(f"bench {problem} --seconds 0.01")["cases"]
            self.assertEqual(case["baseline"], baseline)
            for figure in ("speedup", "compile_time_us", "first_call_time_us", "host_time_us"):
                self.assertGreater(case[figure], 0, figure)
            self.assertEqual([c for c in case["candidates"] if c["fate"] == "wrong"], [])

    def test_bench_races_attention_against_cudnn(self) -> None:
        if not any(p["name"] == "cudnn" and p["available"] for p in self.json("list")["plugins"]):
            self.skipTest("cuDNN is missing")
        problem = "attention bf16:1x4x96x64 bf16:1x2x160x64 bf16:1x2x160x64 --attr causal=true"
        [case] = self.json(f"bench {problem} --seconds 0.01")["cases"]
        self.assertEqual(case["baseline_variant"], "cudnn/attention")
        self.assertGreater(case["speedup"], 0)

    def test_the_tuned_winner_serves(self) -> None:
        [case] = self.json(f"tune {GEMM} --seconds 0.01")["cases"]
        self.assertEqual(self.json(f"run {GEMM} --verify")["variant"], case["variant"])


if __name__ == "__main__":
    probe = [str(BUILD / "bin/aicf"), "explain", "relu", "f32:1", "--device", "cuda"]
    if subprocess.run(probe, capture_output=True, check=False).returncode != 0:
        print("skipped: this suite needs a GPU")
        sys.exit(SKIPPED)
    main()
