"""The command on a driver that is older than the CUDA that the plugins were built with."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "cli"))
from sandbox import BUILD, Sandbox, main

CURE = r"built with CUDA \d+, and the NVIDIA driver is too old, for CUDA 11\.8; update the driver"


class OldDriver(Sandbox):
    device = ""

    def setUp(self) -> None:
        super().setUp()
        self.environment["LD_LIBRARY_PATH"] = str(BUILD / "tests/driver")
        self.environment["AICF_MOCK_CUDA_VERSION"] = "11080"

    def test_every_gpu_variant_is_unavailable_with_the_cure(self) -> None:
        plugins = {plugin["name"]: plugin for plugin in self.json("list")["plugins"]}
        for name in ("attention", "naive", "streaming", "tensor_core", "cublas"):
            self.assertRegex(plugins[name]["reason"], CURE)
        for plugin in plugins.values():
            for variant in plugin["variants"]:
                self.assertEqual(variant["available"], variant["device"] == "cpu", variant["id"])

    def test_a_call_on_the_gpu_is_refused_with_the_cure(self) -> None:
        self.assertRegex(self.aicf("explain relu f32:64 --device cuda", 2).stdout, CURE)

    def test_the_default_device_is_the_cpu(self) -> None:
        self.assertEqual(self.json("explain relu f32:64")["device"], "cpu")

    def test_a_newer_driver_serves(self) -> None:
        self.environment["AICF_MOCK_CUDA_VERSION"] = "99000"
        self.assertTrue(all(plugin["available"] for plugin in self.json("list")["plugins"]))


main()
