"""Each diagnosis of `aicf doctor`, but for those of NVIDIA's libraries, which tests/driver has."""

import contextlib
import ctypes
import unittest

from sandbox import BUILD, Sandbox, main

HAS_GPU_PLUGINS = (BUILD / "lib/aicf/plugins/attention.so").exists()


class Doctor(Sandbox):
    device = ""

    def setUp(self) -> None:
        super().setUp()
        self.use_mocks()
        self.environment["LD_LIBRARY_PATH"] = str(BUILD / "tests/driver")
        self.environment["AICF_MOCK_CUDA_INIT"] = "100"  # no GPU

    def problem(self, options: str = "") -> str:
        """The only one, which the text and the JSON must agree on."""
        report = self.json(f"doctor {options}", 1)
        self.assertFalse(report["ok"])
        [problem] = report["problems"]
        line = f"{problem['subject']}: {problem['message']}"
        result = self.aicf(f"doctor {options}", 1)
        self.assertTrue(result.stdout.endswith(f"problem: {line}\n1 problem\n"), result.stdout)
        self.assertEqual(result.stderr, "")
        return line

    def test_it_tells_what_it_found(self) -> None:
        self.use_mocks("[plugins.second]\nenabled = false\n")
        self.aicf("tune relu f32:8 --seconds 0.001")
        report = self.json("doctor")
        self.assertEqual(f"aicf {report['version']}\n", self.aicf("--version").stdout)
        self.assertEqual(report["prefix"], str(BUILD))
        self.assertEqual(report["manifest"], str(self.folder / "manifest.toml"))
        plugins = {"serving": ["first"], "unavailable": [], "disabled": ["second"]}
        self.assertEqual(report["plugins"], plugins)
        self.assertEqual(
            report["cache"], {"path": f"{self.folder}/cache", "tuned": 1, "shipped": 0}
        )

    def test_a_machine_without_a_gpu_is_healthy_unless_one_is_asked_for(self) -> None:
        del self.environment["AICF_MANIFEST"]
        self.assertRegex(self.aicf("doctor").stdout, "found no GPU.*CUDA_VISIBLE_DEVICES")
        self.assertIn("there is no cuda:", self.problem("--device cuda"))
        self.aicf("doctor --device gpu", 3)

    def test_without_a_driver_it_says_which_to_install(self) -> None:
        del self.environment["LD_LIBRARY_PATH"]
        with contextlib.suppress(OSError):
            ctypes.CDLL("libcuda.so.1")
            self.skipTest("this machine has a driver")
        self.assertRegex(self.aicf("doctor").stdout, r"not installed.*install one for CUDA \d\d")

    def test_a_driver_that_does_not_start(self) -> None:
        self.environment["AICF_MOCK_CUDA_INIT"] = "803"
        self.assertRegex(self.problem(), "did not start: CUDA error 803; install a driver")

    @unittest.skipUnless(HAS_GPU_PLUGINS, "it was built without CUDA")
    def test_a_gpu_is_listed_and_an_old_driver_is_one_problem(self) -> None:
        del self.environment["AICF_MOCK_CUDA_INIT"]
        self.use_manifest("discover = false\n[plugins.attention]\n[plugins.cpu]\n")
        report = self.json("doctor")
        gpu = {"device": "cuda:0", "model": "Mock GPU", "compute_capability": 90}
        self.assertEqual((report["driver_cuda"], report["gpus"]), ("99.0", [gpu]))
        self.assertEqual(report["plugins"]["serving"], ["attention", "cpu"])
        self.environment["AICF_MOCK_CUDA_VERSION"] = "11080"
        self.assertIn("too old, for CUDA 11.8; update the driver", self.problem())
        self.assertEqual(self.json("doctor", 1)["plugins"]["unavailable"], ["attention"])

    @unittest.skipUnless(HAS_GPU_PLUGINS, "it was built without CUDA")
    def test_a_gpu_that_is_too_old_for_the_bundled_kernels(self) -> None:
        del self.environment["AICF_MOCK_CUDA_INIT"]
        self.environment["AICF_MOCK_CUDA_SM"] = "80"
        self.assertTrue(self.json("doctor")["ok"])
        self.environment["AICF_MOCK_CUDA_SM"] = "75"
        self.assertIn("need sm_80 or later, so they do not run on cuda:0 (sm_75)", self.problem())

    @unittest.skipIf(HAS_GPU_PLUGINS, "it was built with CUDA")
    def test_a_gpu_that_this_build_cannot_use(self) -> None:
        del self.environment["AICF_MOCK_CUDA_INIT"]
        self.assertIn("built without CUDA, so it has no GPU kernels; install", self.problem())

    def test_a_broken_manifest_is_named_and_the_rest_is_still_examined(self) -> None:
        for text, cause in (
            ("bundled = \n", "manifest.toml:1"),
            ("bundeld = true\n", "did you mean 'bundled'"),
            ("[plugins.absent]\nrequired = true\n", "'absent' was not found"),
        ):
            self.use_manifest(text)
            self.assertRegex(self.problem(), f"^manifest: .*{cause}.*correct the file")
            self.assertIn("cpu", self.json("doctor", 1)["plugins"]["serving"])
        self.assertRegex(self.problem("--manifest none.toml"), "^manifest: .*none.toml")

    def test_a_misspelt_name_and_a_manifest_that_loads_nothing(self) -> None:
        self.use_mocks("[plugins.frist]\n")
        self.assertIn("did you mean 'first'", self.problem())
        self.use_manifest("bundled = false\n")
        self.assertIn("there are none; check the manifest's", self.problem())

    def test_a_missing_folder_or_tuning_file_names_the_setting(self) -> None:
        for key in ("search_paths", "tuning_caches"):
            self.use_manifest(f"{key} = ['absent']\n")
            self.assertRegex(self.problem(), f"^settings: .*absent.*correct the manifest's `{key}`")

    def test_a_plugin_that_is_refused(self) -> None:
        self.write("other.so", "no library")
        self.assertRegex(self.problem("--plugin other.so"), "^--plugin: .*no ELF header")
        (self.folder / "plugins/cli_second.so").chmod(0o777)
        self.assertRegex(self.problem(), "cli_second.so: it is writable by everyone.*chmod o-w")
        self.assertEqual(self.json("doctor", 1)["plugins"]["serving"], ["first"])

    def test_a_plugin_that_crashes_as_it_starts(self) -> None:
        library = (BUILD / "tests/gate/suspect.so").read_bytes()
        none, fault = (b"FAULT=%s" % name for name in (b"none".ljust(12, b"\0"), b"init_crashes"))
        (self.folder / "plugins/suspect.so").write_bytes(library.replace(none, fault))
        self.assertRegex(self.problem(), "suspect.so: .*`init` crashed.*fix and rebuild it")

    def test_a_barred_variant_until_the_cure_is_followed(self) -> None:
        self.environment["MOCK_HALF"] = "1"
        self.aicf("check first --only first/half --case f32:8", 1)
        self.assertRegex(self.problem(), "^first: first/half is barred.*`aicf cache clear`")
        self.aicf("cache clear")
        self.aicf("doctor")

    def test_a_cache_that_cannot_be_written(self) -> None:
        self.use_mocks(gate="off")
        self.write("cache", "a file in the way")
        self.assertRegex(self.problem(), "^cache: cannot make .*set AICF_CACHE_DIR")
        self.environment["AICF_CACHE_DIR"] = "/proc/self"  # which not even root can write to
        self.assertRegex(self.problem(), "^cache: cannot .*set AICF_CACHE_DIR")

    def test_a_damaged_tuning_cache(self) -> None:
        self.aicf("tune relu f32:8 --seconds 0.001")
        with open(self.json("cache show")["path"], "a", encoding="utf-8") as cache:
            cache.write("no entry\n")
        self.assertIn("the next `aicf tune` removes them", self.problem())


main()
