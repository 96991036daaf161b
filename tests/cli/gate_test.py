"""What the command shows of the gate."""

import shutil

from sandbox import BUILD, LIBRARY, PROGRAM, Sandbox, main


class Gate(Sandbox):
    def drop(self, fault: str, manifest: str = "") -> None:
        (self.folder / "plugins").mkdir(mode=0o755, exist_ok=True)
        library = (BUILD / f"tests/gate/suspect{LIBRARY}").read_bytes()
        file = self.folder / f"plugins/suspect{LIBRARY}"
        patch = f"FAULT={fault}".encode().ljust(32, b"\0")
        file.write_bytes(library.replace(b"FAULT=none".ljust(32, b"\0"), patch))
        file.chmod(0o755)
        self.use_manifest('bundled = false\nsearch_paths = ["plugins"]\n' + manifest)

    def test_list_shows_a_quarantined_library_and_why(self) -> None:
        self.drop("init_crashes")
        self.assertIn(
            "quarantined: in a child process, its `init` crashed", self.aicf("list").stdout
        )
        listing = self.json("list")
        self.assertEqual(listing["plugins"], [])
        self.assertTrue(listing["skipped"][0]["quarantined"])

    def test_list_shows_what_a_live_process_has_quarantined(self) -> None:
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

    def test_only_the_bundled_plugins_are_exempt_and_the_gate_needs_the_command(self) -> None:
        self.drop("init_crashes")
        bundled = self.folder / "lib/aicf/plugins"
        shutil.copytree(self.folder / "plugins", bundled)
        shutil.copy(BUILD / f"lib/aicf/plugins/cpu{LIBRARY}", bundled)
        (self.folder / "bin").mkdir()
        for library in (*BUILD.glob("lib/libaicf*.so*"), *BUILD.glob("bin/*.dll")):
            shutil.copy(library, self.folder / library.parent.name)
        command = str(self.folder / "bin/renamed")
        shutil.copy(BUILD / f"bin/aicf{PROGRAM}", command + PROGRAM)
        self.use_manifest("")
        self.assertIn("cannot start", self.json("list", program=command)["skipped"][0]["reason"])
        shutil.copy(command + PROGRAM, self.folder / f"bin/aicf{PROGRAM}")
        listing = self.json("list", program=command)
        self.assertEqual([plugin["name"] for plugin in listing["plugins"]], ["cpu"])
        self.assertIn("`init` crashed", listing["skipped"][0]["reason"])


if __name__ == "__main__":
    main()
