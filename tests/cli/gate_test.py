"""What the command shows of the gate."""

import shutil

from sandbox import BUILD, Sandbox, main


class Gate(Sandbox):
    def drop(self, fault, manifest=""):
        (self.folder / "plugins").mkdir(mode=0o755, exist_ok=True)
        library = (BUILD / "tests/gate/suspect.so").read_bytes()
        file = self.folder / "plugins/suspect.so"
        patch = f"FAULT={fault}".encode().ljust(32, b"\0")
        file.write_bytes(library.replace(b"FAULT=none".ljust(32, b"\0"), patch))
        file.chmod(0o755)
        self.use_manifest('bundled = false\nsearch_paths = ["plugins"]\n' + manifest)

    def test_list_shows_a_quarantined_library_and_why(self):
        self.drop("init_crashes")
        self.assertIn("quarantined: in a child process, its `init` crashed", self.aicf("list").stdout)
        listing = self.json("list")
        self.assertEqual(listing["plugins"], [])
        self.assertTrue(listing["skipped"][0]["quarantined"])

    def test_list_shows_what_a_live_process_has_quarantined(self):
        self.drop("wrong")
        self.assertEqual(self.json("list")["plugins"][0]["quarantined"], [])
        self.drop("wrong", 'gate = "check"')
        self.aicf("run relu f32:8", status=2)
        self.drop("wrong")
        self.assertIn(
            "quarantined in live mode: suspect/first failed the quick check",
            self.aicf("list").stdout,
        )
        self.assertEqual(self.json("list")["plugins"][0]["quarantined"][0]["id"], "suspect/first")

    def test_only_the_bundled_plugins_are_exempt_and_the_gate_needs_the_command(self):
        self.drop("init_crashes")
        bundled = self.folder / "lib/aicf/plugins"
        shutil.copytree(self.folder / "plugins", bundled)
        shutil.copy(BUILD / "lib/aicf/plugins/cpu.so", bundled)
        for library in (BUILD / "lib").glob("libaicf*.so*"):
            shutil.copy(library, self.folder / "lib")
        (self.folder / "bin").mkdir()
        command = shutil.copy(BUILD / "bin/aicf", self.folder / "bin/renamed")
        self.use_manifest("")
        self.assertIn("cannot start", self.json("list", program=command)["skipped"][0]["reason"])
        shutil.copy(command, self.folder / "bin/aicf")
        listing = self.json("list", program=command)
        self.assertEqual([plugin["name"] for plugin in listing["plugins"]], ["cpu"])
        self.assertIn("`init` crashed", listing["skipped"][0]["reason"])


if __name__ == "__main__":
    main()
